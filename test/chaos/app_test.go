//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// appVariable holds an appSpec, and turns the test binary into a member.
const appVariable = "ZKCONSUMER_CHAOS_MEMBER"

// appSpec is all that a member is told.
type appSpec struct {
	Properties map[string]string
	Topic      string
	Journal    string
	// Manual makes it read batches, ack them out of order, and commit by itself.
	// Otherwise it is a plain loop under auto-commit.
	Manual bool
}

const (
	streamsPerMember = 2
	commitInterval   = 100 * time.Millisecond
)

// app is a member's application. It uses only the public API, and shuts down
// when its standard input ends.
type app struct {
	appSpec
	journal *os.File
}

func runApp(spec string) {
	var a app
	must(json.Unmarshal([]byte(spec), &a.appSpec))
	var err error
	a.journal, err = os.OpenFile(a.Journal, os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	ctx, leave := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		leave()
	}()
	cfg := a.config()
	// A member that starts while the servers are down fails, as it should.
	for ctx.Err() == nil {
		if err := a.consume(ctx, cfg); err != nil {
			cfg.Logger.Warn("application", "error", err)
			time.Sleep(commitInterval)
		}
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (a *app) config() *connector.Config {
	cfg, err := connector.ReadConfig(strings.NewReader(""))
	must(err)
	for key, value := range a.Properties {
		must(cfg.Set(key, value))
	}
	if a.Manual {
		must(cfg.Set("ack.mode", "manual"))
	} else {
		must(cfg.Set("auto.commit.interval.ms", fmt.Sprint(commitInterval.Milliseconds())))
	}
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	cfg.OnAssigned, cfg.OnRevoked, cfg.OnLost = a.listener(history.Assigned), a.listener(history.Revoked), a.listener(history.Lost)
	cfg.OnError = func(err error) {
		if reset, ok := errors.AsType[*connector.OffsetResetError](err); ok {
			a.note(history.Event{Kind: history.Reset, At: time.Now(), Message: history.Message{Partition: reset.Partition, Offset: reset.To}})
		}
	}
	return cfg
}

func (a *app) listener(kind history.EventKind) func(context.Context, []stream.TopicPartition) {
	return func(_ context.Context, partitions []stream.TopicPartition) {
		for _, tp := range partitions {
			a.note(history.Event{Kind: kind, At: time.Now(), Message: history.Message{Partition: tp.Partition}})
		}
	}
}

func (a *app) consume(ctx context.Context, cfg *connector.Config) error {
	c, err := connector.Create(ctx, cfg)
	if err != nil {
		return err
	}
	streams, err := c.CreateMessageStreams(ctx, map[string]int{a.Topic: streamsPerMember})
	if err != nil {
		c.Abort()
		return err
	}
	read := a.readLoop
	var workers sync.WaitGroup
	defer workers.Wait()
	if a.Manual {
		read = a.readBatches
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(commitInterval) {
				if _, err := c.CommitOffsets(ctx); err != nil {
					cfg.Logger.Warn("CommitOffsets", "error", err)
				}
			}
		})
	}
	for _, s := range streams[a.Topic] {
		workers.Go(func() { read(s) })
	}
	<-ctx.Done()
	patience, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return c.Shutdown(patience)
}

func (a *app) readLoop(s *stream.KafkaStream) {
	asked := time.Now()
	for m, err := range s.Messages(context.Background()) {
		must(err)
		a.took(asked, m)
		a.handle(m)
		asked = time.Now()
	}
}

func (a *app) readBatches(s *stream.KafkaStream) {
	for {
		asked := time.Now()
		batch, err := s.NextBatch(context.Background(), 8)
		if errors.Is(err, stream.ErrClosed) {
			return
		}
		must(err)
		a.took(asked, batch...)
		for _, i := range rand.Perm(len(batch)) {
			a.handle(batch[i])
			if err := batch[i].Ack(); !errors.Is(err, stream.ErrNotOwner) {
				must(err)
			}
		}
	}
}

func (a *app) took(asked time.Time, messages ...stream.Message) {
	now := time.Now()
	for _, m := range messages {
		a.note(history.Event{Kind: history.Took, Asked: asked, At: now, Message: recorded(m)})
	}
}

// handle takes long enough that faults and commits find messages in hand.
func (a *app) handle(m stream.Message) {
	work := rand.N(4 * time.Millisecond)
	if rand.N(100) == 0 {
		work = commitInterval
	}
	time.Sleep(work)
	a.note(history.Event{Kind: history.Handled, At: time.Now(), Message: recorded(m)})
}

func recorded(m stream.Message) history.Message {
	return history.Message{Partition: m.Partition, Offset: m.Offset, Value: string(m.Value)}
}

func (a *app) note(e history.Event) { must(history.Append(a.journal, e)) }
