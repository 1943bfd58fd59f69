package connector_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

// paddedValue fills most of a fetch of 1,000 bytes.
func paddedValue(offset int64) string { return fmt.Sprint(offset, strings.Repeat(".", 600)) }

// withBuffers gives test a stream of 20 padded values, and a way to read on in vain.
func withBuffers(t *testing.T, buffers, ackMode string, test func(t *testing.T, s *stream.KafkaStream, askForMore func())) {
	synctest.Test(t, func(t *testing.T) {
		cluster := connectortest.New(t, connectortest.InMemory())
		cluster.CreateTopic("t", 1)
		for offset := range int64(20) {
			cluster.Produce("t", 0, paddedValue(offset))
		}
		cfg := cluster.Config("g")
		for key, value := range map[string]string{
			"message.buffers": buffers, "ack.mode": ackMode, "fetch.message.max.bytes": "1000", "auto.offset.reset": "smallest",
		} {
			if err := cfg.Set(key, value); err != nil {
				t.Fatal(err)
			}
		}
		c, err := connector.Create(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Abort()
		streams, err := c.CreateMessageStreams(t.Context(), map[string]int{"t": 1})
		if err != nil {
			t.Fatal(err)
		}
		test(t, streams["t"][0], func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = streams["t"][0].Next(ctx)
		})
	})
}

func intact(m stream.Message) bool { return string(m.Value) == paddedValue(m.Offset) }

func TestBorrowedValueLastsUntilItIsDoneAndTheStreamIsReadAgain(t *testing.T) {
	for _, buffers := range []string{"own", "borrowed", "poisoned"} {
		for _, ackMode := range []string{"next", "manual", "delivery"} {
			withBuffers(t, buffers, ackMode, func(t *testing.T, s *stream.KafkaStream, askForMore func()) {
				var all []stream.Message
				for len(all) < 20 {
					batch, err := s.NextBatch(t.Context(), 3)
					if err != nil {
						t.Fatal(err)
					}
					time.Sleep(time.Second) // the fetchers use what they can
					all = append(all, batch...)
					if ackMode == "manual" {
						batch = all
					}
					for _, m := range batch {
						if !intact(m) {
							t.Fatalf("%s, %s: offset %d has become %.10q while in hand", buffers, ackMode, m.Offset, m.Value)
						}
					}
				}
				_ = stream.Ack(all)
				askForMore()
				last := all[len(all)-1]
				if poisoned := len(bytes.Trim(last.Value, "\xdb")) == 0; poisoned != (buffers == "poisoned") || buffers == "own" && !intact(all[0]) {
					t.Errorf("%s, %s: the values have become %.10q and %.10q", buffers, ackMode, all[0].Value, last.Value)
				}
			})
		}
	}
}
