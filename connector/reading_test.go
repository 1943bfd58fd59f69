package connector_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Flume and NiFi use a timeout of a few milliseconds as a poll, and commit each batch.
func TestShortTimeoutAsPoll(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		s := b.join("a", noAutoCommit, "consumer.timeout.ms=1").streams[0]
		_, err := s.NextBatch(b.ctx, 10)
		b.wantError(err, stream.ErrTimeout)
		b.fill(25)
		for taken := 0; taken < 25; {
			batch, err := s.NextBatch(b.ctx, 10)
			if errors.Is(err, stream.ErrTimeout) {
				continue
			}
			b.check(err)
			taken += len(batch)
			_, err = s.Commit(b.ctx)
			b.check(err)
			b.wantOffsets(map[int32]int64{0: int64(taken)})
		}
	})
}

// kafka-rest peeks to keep to a byte budget, and reports what it committed.
func TestPeekKeepsToAByteBudget(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.Produce(topic, 0, "1234", "5678", "too much")
		a := b.join("a", noAutoCommit)
		for offset, budget := int64(0), 10; ; offset++ {
			m, err := a.streams[0].Peek(b.ctx)
			b.check(err)
			if budget -= len(m.Value); budget < 0 {
				break
			}
			a.next(offset)
		}
		if written, err := a.CommitOffsets(b.ctx); err != nil || written[tp(0)] != 2 {
			t.Errorf("committed %v, %v", written, err)
		}
	})
}

// NiFi pools its streams among threads, one for each partition of the topic.
func TestStreamsPooledAmongGoroutines(t *testing.T) {
	simulate(t, 3, func(t *testing.T, b *bench) {
		b.fill(20)
		a := b.configure("a").create()
		partitions, err := a.Partitions(b.ctx, topic)
		if err != nil || !slices.Equal(partitions, []int32{0, 1, 2}) {
			t.Fatalf("got the partitions %v, %v", partitions, err)
		}
		streams, err := a.CreateMessageStreams(b.ctx, map[string]int{topic: len(partitions)})
		b.check(err)
		pool := make(chan *stream.KafkaStream, len(partitions))
		for _, s := range streams[topic] {
			pool <- s
		}
		var tasks sync.WaitGroup
		for range 60 {
			tasks.Go(func() {
				s := <-pool
				m, err := s.Next(b.ctx)
				record(a, &a.handled, m)
				if err = errors.Join(err, m.Ack()); err != nil {
					t.Error(err)
				}
				if m.Offset < 19 {
					pool <- s
				}
			})
		}
		tasks.Wait()
		b.wantEachOnce(a)
	})
}

// Graylog pauses for any length of time between hasNext and next.
func TestRebalanceDoesNotWaitAfterHasNext(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.Produce(topic, 1, "moves")
		a := b.join("a", "rebalance.release.timeout.ms=3600000")
		if ok, err := a.streams[0].HasNext(b.ctx); !ok {
			t.Fatal(err)
		}
		b.join("z").next(0)
		b.Produce(topic, 0, "stays")
		if m := a.next(0); m.Partition != 0 {
			t.Errorf("got a message of partition %d, which has left", m.Partition)
		}
	})
}

func TestSeekPauseAndResume(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(10)
		a := b.configure("a")
		a.cfg.OnAssigned = func(_ context.Context, partitions []stream.TopicPartition) {
			if err := a.Seek(partitions[0], 7); err != nil {
				t.Error(err)
			}
		}
		before := a.start(1).next(7)
		b.waitOffsets(map[int32]int64{0: 7})

		b.check(a.Seek(tp(0), connector.Earliest))
		b.check(a.next(0).Ack())
		b.waitOffsets(map[int32]int64{0: 1})
		_, err := a.Commit(b.ctx, before.Position())
		b.wantError(err, stream.ErrNotOwner)

		b.check(a.Pause(tp(0)))
		a.wantNothing()
		want := connector.Status{MemberID: "g_a", State: connector.StateStable, Partitions: []connector.PartitionStatus{
			{Topic: topic, Next: 1, Done: 1, End: 10, Lag: 9, Paused: true},
		}}
		if got := a.Status(); !reflect.DeepEqual(got, want) {
			t.Errorf("the status is %+v, want %+v", got, want)
		}
		b.check(a.Resume(tp(0)))
		a.next(1)

		b.wantError(a.Seek(tp(5), 0), stream.ErrNotOwner)
		b.wantError(a.Pause(tp(0), tp(5)), stream.ErrNotOwner)
		b.wantText(a.Seek(tp(0), -3), "-3")
		a.next(2)
	})
}

func TestLagGrowsWhileNothingIsFetched(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		a := b.configure("a", "fetch.message.max.bytes=200").start(2)
		b.check(a.Pause(tp(1)))
		for _, lag := range []int64{100, 200} {
			b.fill(100)
			b.WaitFor("the lag to grow", func() bool {
				partitions := a.Status().Partitions
				return partitions[0].Lag == lag && partitions[1].Lag == lag
			})
		}
	})
}

func TestMisuseIsRefused(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		_, err := connector.Create(b.ctx, nil)
		b.wantText(err, "NewConfig")
		_, err = connector.Create(b.ctx, connector.NewConfig(b.ZooKeeperAddr(), ""))
		b.wantText(err, "group.id")
		_, err = connector.Create(b.ctx, b.configure("a", "socket.timeout.ms=10").cfg)
		b.wantText(err, "socket.timeout.ms", "fetch.wait.max.ms")

		a := b.configure("a").create()
		for want, counts := range map[string]map[string]int{
			"at least one topic": nil, "blank": {" ": 1}, "from 1": {topic: 0}, "Whitelist": {"a|b": 1},
		} {
			_, err := a.CreateMessageStreams(b.ctx, counts)
			b.wantText(err, want)
		}
		for pattern, want := range map[string]string{" ": "blank", "a(": "regular expression"} {
			_, err := a.CreateMessageStreamsByFilter(b.ctx, stream.Whitelist(pattern), 1)
			b.wantText(err, want)
		}
		if state := a.Status().State; state != connector.StateIdle || len(b.Members(group)) > 0 {
			t.Fatalf("it is %s, with members %v", state, b.Members(group))
		}
		_, err = a.CreateMessageStreams(b.ctx, map[string]int{topic: 1})
		b.check(err)
		_, err = a.CreateMessageStreamsByFilter(b.ctx, stream.Whitelist(".*"), 1)
		b.wantError(err, connector.ErrStreamsExist)
	})
}

func TestMetricsFollowTheConnector(t *testing.T) {
	b := newBench(t, 2)
	b.fill(5)
	a := b.configure("a")
	registry := metrics.NewRegistry()
	a.cfg.Metrics = registry
	b.wantEachOnce(a.start(1).read())
	b.ExpireSession(a.cfg)
	a.wantCalls("assigned [t-0 t-1]", "lost [t-0 t-1]", "assigned [t-0 t-1]")
	highest := func(name string) (n int64) {
		for key := range registry.GetAll() {
			if strings.Contains(key, "name="+name+",") {
				switch metric := registry.Get(key).(type) {
				case metrics.Gauge:
					n = max(n, metric.Value())
				case metrics.Meter:
					n = max(n, metric.Count())
				}
			}
		}
		return n
	}
	for name, want := range map[string]int64{"MessagesPerSec": 10, "OwnedPartitionsCount": 2, "SessionExpiriesPerSec": 1} {
		if got := highest(name); got != want {
			t.Errorf("%s is %d, want %d", name, got, want)
		}
	}
	if highest("ZooKeeperCommitsPerSec") < 4 || highest("BytesPerSec") == 0 {
		t.Errorf("commits or bytes were not counted: %v", registry.GetAll())
	}
	if a.shutdown(); len(registry.GetAll()) > 0 {
		t.Errorf("left behind: %v", registry.GetAll())
	}
}

func TestPausedPartitionLeavesRoomForOneThatComesLater(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(500)
		b.SetOffset(group, topic, 1, 0)
		peer := b.join("b")
		a := b.join("a", "fetch.message.max.bytes=1000")
		a.waitHolding(1)
		a.next(0)
		time.Sleep(time.Second) // the queue fills
		b.check(a.Pause(tp(0)))
		a.read()
		time.Sleep(time.Second)
		peer.shutdown()
		a.waitHandled(500)
	})
}
