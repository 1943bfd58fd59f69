package connector_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/fetchermgr"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/stream"
)

// These tests measure the process, so none of them runs beside another test.

const mib = 1 << 20

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go at the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// expanding is a topic whose partitions each fit one fetch, and grow a thousandfold.
type expanding struct{ partitions, batches, messages, size int }

// serve returns a function that configures a new group on a cluster with the topic.
func (e expanding) serve(b *bench) func(group string) *connector.Config {
	network := memnet.New()
	zk, err := fakezk.StartOn(network.Listen)
	b.check(err)
	b.t.Cleanup(zk.Close)
	brokers, err := fakekafka.StartWith(zk, fakekafka.Options{Brokers: 1, Listen: network.Listen})
	b.check(err)
	b.t.Cleanup(brokers.Close)
	b.check(brokers.CreateTopic(topic, e.partitions))
	batch, value := make([]records.Record, e.messages), make([]byte, e.size)
	for i := range batch {
		batch[i].Value = value
	}
	for i := range e.partitions * e.batches {
		_, err := brokers.AppendBatch(tp(int32(i%e.partitions)), recordstest.Gzip, batch...)
		b.check(err)
	}
	return func(group string) *connector.Config {
		cfg := connector.NewConfig(zk.Addr(), group)
		cfg.Dial = network.Dial
		b.check(cfg.Set("auto.offset.reset", "smallest"))
		return cfg
	}
}

// reading is one group that reads two partitions until its context ends.
type reading struct {
	*bench
	cfg    *connector.Config
	handle func(...stream.Message)
}

// onStreams gives each partition a stream, and each stream a goroutine.
func (r reading) onStreams(read func(*stream.KafkaStream)) {
	c, err := connector.Create(r.ctx, r.cfg)
	r.check(err)
	defer c.Abort()
	streams, err := c.CreateMessageStreams(r.ctx, map[string]int{topic: 2})
	r.check(err)
	var readers sync.WaitGroup
	for _, s := range streams[topic] {
		readers.Go(func() { read(s) })
	}
	readers.Wait()
}

var runnerOptions = runner.Options{Topics: []string{topic}, Workers: 2, MaxBytes: 8 * mib}

// waysOfReading has, for each, how many streams it uses, and what it may hold beside them.
var waysOfReading = map[string]struct {
	streams, beside int
	batches         bool
	read            func(reading)
}{
	"Next": {streams: 2, read: func(r reading) {
		r.onStreams(func(s *stream.KafkaStream) {
			for m, err := s.Next(r.ctx); err == nil; m, err = s.Next(r.ctx) {
				r.handle(m)
			}
		})
	}},
	"a decoded loop into a channel": {streams: 2, read: func(r reading) {
		r.check(r.cfg.Set("ack.mode", "manual"))
		work := make(chan stream.Message)
		defer close(work)
		go func() {
			for m := range work {
				r.handle(m)
				_ = m.Ack()
			}
		}()
		r.onStreams(func(s *stream.KafkaStream) {
			for d, err := range stream.Decode(s.Messages(r.ctx), stream.Bytes, stream.Bytes) {
				if err == nil {
					work <- d.Message
				}
			}
		})
	}},
	"NextBatch": {streams: 2, batches: true, read: func(r reading) {
		r.onStreams(func(s *stream.KafkaStream) {
			for batch, err := s.NextBatch(r.ctx, 5000); err == nil; batch, err = s.NextBatch(r.ctx, 5000) {
				r.handle(batch...)
			}
		})
	}},
	"Poll": {streams: 1, batches: true, read: func(r reading) {
		c, err := connector.NewConsumer(r.cfg)
		r.check(err)
		r.check(c.Subscribe(r.ctx, []string{topic}, nil))
		for batch, err := c.Poll(r.ctx, time.Minute); err == nil; batch, err = c.Poll(r.ctx, time.Minute) {
			r.handle(batch...)
		}
		_ = c.Close(r.ctx)
	}},
	"runner.Each": {streams: 1, batches: true, beside: (8 + 2*4) * mib, read: func(r reading) { // MaxBytes, and two calls
		_ = runner.Each(r.ctx, r.cfg, runnerOptions, func(_ context.Context, m stream.Message) error {
			r.handle(m)
			return nil
		})
	}},
	"runner.Batches": {streams: 1, batches: true, beside: (8 + 2*8) * mib, read: func(r reading) {
		_ = runner.Batches(r.ctx, r.cfg, runnerOptions, func(_ context.Context, batch []stream.Message) error {
			r.handle(batch...)
			return nil
		})
	}},
	"fetchermgr": {streams: 1, read: func(r reading) {
		c, err := fetchermgr.Open(r.ctx, r.cfg)
		r.check(err)
		defer c.Close()
		for partition := range int32(2) {
			_, end, err := c.Bounds(r.ctx, tp(partition))
			r.check(err)
			for m, err := range c.Read(r.ctx, tp(partition), 0, end) {
				r.check(err)
				r.handle(m)
			}
		}
	}},
}

// The handler takes a second of virtual time for 8 MiB, so whatever reads ahead has
// gone as far as it will by each measurement.
func TestMemoryIsBoundedInBytesOnEveryWayOfReading(t *testing.T) {
	for shape, e := range map[string]expanding{
		"large messages": {partitions: 2, batches: 10, messages: 1, size: 4 * mib},
		"large batches":  {partitions: 2, batches: 1, messages: 640, size: mib / 16},
	} {
		synctest.Test(t, func(t *testing.T) {
			configure := e.serve(&bench{t: t})
			for name, way := range waysOfReading {
				// The formula of docs/guarantees.md, with the default settings.
				perStream := (3 + 1 + 1 + 9) * mib
				if way.batches {
					perStream += 8 * mib
				}
				bound := int64(way.streams*perStream + way.beside)
				most := mostAlive(t, e, configure(strings.ReplaceAll(name, " ", "-")), way.read)
				if most < mib || most > bound {
					t.Errorf("%s, %s: %d MiB were alive, want at most %d", shape, name, most/mib, bound/mib)
				}
			}
		})
	}
}

// mostAlive reads the whole topic, and returns by how much the heap grew at most.
func mostAlive(t *testing.T, e expanding, cfg *connector.Config, read func(reading)) (most int64) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var handled atomic.Int64
	before, all := liveBytes(), int64(e.partitions*e.batches*e.messages)
	go func() {
		defer cancel()
		for handled.Load() < all && ctx.Err() == nil {
			time.Sleep(time.Second)
			synctest.Wait()
			most = max(most, liveBytes()-before)
		}
	}()
	read(reading{&bench{t: t, ctx: ctx}, cfg, func(messages ...stream.Message) {
		time.Sleep(time.Duration(len(messages)*e.size) * time.Second / (8 * mib))
		handled.Add(int64(len(messages)))
		runtime.KeepAlive(messages)
	}})
	if <-ctx.Done(); handled.Load() != all {
		t.Fatalf("%d of %d messages were read", handled.Load(), all)
	}
	return most
}

// Each partition is left in the middle of a batch that has been decompressed.
func TestMemoryDoesNotGrowWithPausedPartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, b := expanding{partitions: 16, batches: 1, messages: 512, size: 8 << 10}, &bench{t: t, ctx: t.Context()}
		m := &member{b: b, cfg: e.serve(b)(group)}
		b.check(m.cfg.Set("ack.mode", "manual"))
		before := liveBytes()
		m.start(1)
		for range e.partitions {
			b.check(m.Pause(m.next(0).TopicPartition()))
		}
		if grown := liveBytes() - before; grown > (3+1+1+9+8)*mib {
			t.Errorf("%d MiB are alive", grown/mib)
		}
		for partition := range int32(e.partitions) {
			b.check(m.Resume(tp(partition)))
			b.check(m.Pause(m.next(1).TopicPartition()))
		}
	})
}
