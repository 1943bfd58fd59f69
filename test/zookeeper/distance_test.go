package zookeeper

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Time is virtual, so the limits count round trips and not the speed of the machine.
func TestNewGroupFarFromZooKeeper(t *testing.T) {
	for _, tc := range []struct {
		topics, partitions int
		roundTrip, limit   time.Duration
	}{
		{150, 1, 80 * time.Millisecond, 5 * time.Second},
		{140, 100, 100 * time.Millisecond, 30 * time.Second},
		{30, 100, 700 * time.Millisecond, 2 * time.Minute}, // each step outlasts every timeout
	} {
		t.Run(fmt.Sprint(tc.topics*tc.partitions, " partitions at ", tc.roundTrip), func(t *testing.T) {
			if testing.Short() && tc.partitions > 1 {
				t.Skip("takes seconds")
			}
			synctest.Test(t, func(t *testing.T) {
				network := memnet.New()
				zk, err := fakezk.StartOn(network.Listen)
				check(t, err)
				defer zk.Close()
				brokers, err := fakekafka.StartWith(zk, fakekafka.Options{Brokers: 1, Era: fakekafka.Kafka08, Listen: network.Listen})
				check(t, err)
				defer brokers.Close()
				var all []kafka.TopicPartition
				for i := range tc.topics {
					topic := fmt.Sprint("topic-", i)
					check(t, brokers.CreateTopic(topic, tc.partitions))
					for p := range int32(tc.partitions) {
						all = append(all, kafka.TopicPartition{Topic: topic, Partition: p})
						_, err := brokers.Append(all[len(all)-1], records.Record{Value: []byte("v")})
						check(t, err)
					}
				}
				network.To(zk.Addr()).SetLatency(tc.roundTrip / 2)

				cfg := connector.NewConfig(zk.Addr(), "g")
				cfg.Dial, cfg.OnError = network.Dial, func(err error) {
					if !strings.Contains(err.Error(), "still joining") { // which is true
						t.Errorf("%.300v", err)
					}
				}
				check(t, cfg.Set("auto.offset.reset", "smallest"))
				readAll(t, cfg, len(all), tc.limit)
				for _, tp := range all {
					if offset, _ := zk.Get(znodes.Group("g").Offset(tp)); string(offset) != "1" {
						t.Fatalf("the offset of %v is %q", tp, offset)
					}
				}
			})
		})
	}
}

// readAll reads one message from each partition, commits and shuts down.
func readAll(t *testing.T, cfg *connector.Config, partitions int, limit time.Duration) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	c, err := connector.Create(ctx, cfg)
	check(t, err)
	defer c.Abort()
	streams, err := c.CreateMessageStreamsByFilter(ctx, stream.Whitelist("topic-.*"), 1)
	check(t, err)
	seen := map[stream.TopicPartition]bool{}
	for len(seen) < partitions {
		m, err := streams[0].Next(ctx)
		if err != nil {
			t.Fatalf("%d of %d partitions were read: %v", len(seen), partitions, err)
		}
		seen[m.TopicPartition()] = true
		_ = m.Ack()
	}
	t.Logf("all partitions were read after %v", time.Since(began))
	check(t, c.Shutdown(t.Context()))
	t.Logf("the member had left after %v", time.Since(began))
}
