package fetch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

func TestEveryFetchVersion(t *testing.T) {
	for version := range int16(maxVersion + 2) {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				s := newScript(t, version, 2, 6)
				var seen atomic.Int64
				q := s.rig(t, feed.Options{
					FetchSize: 1000, Fetchers: 2, OnResponse: func(r feed.Response) { seen.Add(int64(r.Bytes)) },
				}).roomy()
				var sinks []*sink
				for p := range s.logs {
					s.fill(p, 50, 100)
					sinks = append(sinks, q.add(p, int64(p)))
				}
				for p, sink := range sinks {
					sink.reach(50)
					s.fill(p, 20, 100)
					sink.reach(70)
					sink.awaitEnd(70)
				}
				eventually(t, "responses to be counted", func() bool { return seen.Load() > int64(s.read(&s.served)) })
			})
		})
	}
}

func TestResets(t *testing.T) {
	for _, c := range []struct {
		name                string
		start, policy, want int64
		err                 error
	}{
		{"earliest", kafka.Earliest, 0, 4, nil},
		{"latest", kafka.Latest, kafka.Earliest, 10, nil},
		{"below the log", 2, kafka.Earliest, 4, nil},
		{"below the log, to its end", 2, kafka.Latest, 10, nil},
		{"beyond the log", 99, kafka.Earliest, 4, nil},
		{"no policy", 99, 0, 99, kafka.OffsetOutOfRange},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				s := newScript(t, 0, 1, 1)
				s.fill(0, 10, 1)
				s.do(func() { s.logs[0].first = 4 })
				got := s.rig(t, feed.Options{Reset: c.policy}).roomy().add(0, c.start).ended()
				if got.offset != c.want || !errors.Is(got.err, c.err) {
					t.Errorf("got %+v, want %d and %v", got, c.want, c.err)
				}
			})
		})
	}
}

func TestOversizedMessageFailsOnlyItsPartition(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 2, 1, 2)
		s.fill(0, 3, 10)
		s.fill(0, 1, 100_000)
		s.fill(1, 1, 50_000-26) // fits exactly
		q := s.rig(t, feed.Options{FetchSize: 50_000}).queue(100_000)
		large, other := q.add(0, 0), q.add(1, 0)
		got := large.ended()
		if got.offset != 3 || large.next.Load() != 3 || !errors.Is(got.err, records.ErrTooLarge) ||
			!strings.Contains(got.err.Error(), "fetch.message.max.bytes (50000)") {
			t.Errorf("got %+v after offset %d", got, large.next.Load())
		}
		s.fill(1, 1, 10)
		other.reach(2)
	})
}

func TestOversizedMessagesArriveFromNewerBrokers(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 3, 1, 4)
		s.fill(0, 2000, 100) // always has data, and would always be first
		for p := 1; p < 4; p++ {
			s.fill(p, 1, 10)
			s.fill(p, 2, 5000)
		}
		s.network.To(s.addrs[0]).SetLatency(time.Millisecond)
		r := s.rig(t, feed.Options{FetchSize: 200})
		q := r.roomy()
		busy := q.add(0, 0)
		for _, sink := range []*sink{q.add(1, 0), q.add(2, 0), q.add(3, 0)} {
			sink.reach(3)
		}
		busy.reach(2000)
		if r.Close(); slices.ContainsFunc(q.chunks[100:], func(c queued) bool { return c.sink != busy }) {
			t.Error("the oversized messages had to wait for another partition's backlog")
		}
	})
}

func TestDamagedOffsetIsNotSkippedTo(t *testing.T) {
	simulate(t, func(t *testing.T) {
		for _, damaged := range []int64{3, 5} { // amid the log, and at its end
			s := newScript(t, 0, 1, 1)
			s.fill(0, 6, 10)
			s.do(func() { binary.BigEndian.PutUint64(s.logs[0].data[s.logs[0].starts[damaged]:], 1000) })
			sink := s.rig(t, feed.Options{Reset: kafka.Latest}).roomy().add(0, 0)
			if got := sink.ended(); got.offset != damaged || sink.next.Load() != damaged || !errors.Is(got.err, records.ErrCorrupt) {
				t.Errorf("offset %d damaged: got %+v after offset %d", damaged, got, sink.next.Load())
			}
		}
	})
}

func TestReadCommitted(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 11, 1, 1)
		s.fill(0, 10, 10)
		s.do(func() {
			s.logs[0].stable = 6
			s.logs[0].aborted = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7, FirstOffset: 2}}
		})
		sink := s.rig(t, feed.Options{ReadCommitted: true}).roomy().add(0, 0)
		sink.reach(6)
		if got := sink.last.Load().Aborted; sink.end.Load() != 6 || !slices.Equal(got, []feed.Aborted{{ProducerID: 7, FirstOffset: 2}}) {
			t.Errorf("got end %d and aborted %v", sink.end.Load(), got)
		}
		eventually(t, "a long poll", func() bool { return s.read(&s.polling) > 0 })
	})
}

func TestBacklogIsBoundedAndFair(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const partitions, messages, fetchSize, budget = 300, 8, 8192, 3 * 8192
		for _, caughtUpFirst := range []bool{false, true} {
			s := newScript(t, 0, 3, partitions)
			q := s.rig(t, feed.Options{FetchSize: fetchSize, MaxWait: time.Second}).queue(budget)
			fillAll := func() {
				for p := range partitions {
					s.fill(p, messages, 4096-26)
				}
			}
			if !caughtUpFirst {
				fillAll()
			}
			var sinks []*sink
			for p := range partitions {
				sinks = append(sinks, q.add(p, 0))
			}
			if caughtUpFirst {
				for _, sink := range sinks {
					sink.awaitEnd(0)
				}
				fillAll()
			}

			turns, total := map[*sink]int{}, 0
			for slices.ContainsFunc(sinks, func(s *sink) bool { return s.next.Load() < messages }) {
				turns[q.take()]++
				if total++; total == 2*partitions && len(turns) < partitions*9/10 {
					t.Errorf("only %d partitions had a turn in two rounds", len(turns))
				}
			}
			// Each of a broker's lanes may overshoot, but no more for more partitions.
			if q.Close(); q.peak > 3*2*(budget+fetchSize) {
				t.Errorf("the queue held %d bytes on a budget of %d", q.peak, budget)
			}
			if served, size := s.read(&s.served), partitions*messages*4096; served > size*3/2 {
				t.Errorf("%d bytes were served for a backlog of %d", served, size)
			}
		}
	})
}

func TestFullStreamHoldsUpNoOther(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 2)
		r := s.rig(t, feed.Options{FetchSize: 1000, MaxWait: never})
		full := r.queue(1)
		stalled, flowing := full.add(0, 0), r.roomy().add(1, 0)
		stalled.awaitEnd(0)
		s.fill(0, 1, 900)
		stalled.reach(1)
		s.fill(0, 100, 900)
		for n := range int64(50) {
			s.fill(1, 1, 10)
			flowing.reach(n + 1)
		}
		if served := s.read(&s.served); stalled.next.Load() != 1 || served > 10_000 {
			t.Errorf("a full stream was fetched for: it is at %d, and %d bytes were served", stalled.next.Load(), served)
		}
		for stalled.next.Load() < 101 {
			full.take()
		}
	})
}

func TestNewPartitionWaitsForNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 3)
		s.do(func() { s.logs[2].leader = -1 })
		q := s.rig(t, feed.Options{MaxWait: never, LeaderBackoff: never}).roomy()
		q.add(2, 0)
		q.add(0, 0)
		eventually(t, "a long poll and a backoff", func() bool { return s.read(&s.polling) == 1 && s.read(&s.lookups) >= 2 })

		s.fill(1, 1, 10)
		late := q.add(1, 0)
		for n := range int64(5) {
			late.reach(n + 1)
			s.fill(1, 1, 10)
		}
		late.reach(6)

		// In the end one long poll covers both, and the short polls stop.
		quiet(t, s)
		s.fill(1, 1, 10)
		late.reach(7)
	})
}

// quiet waits until no request has come for a while.
func quiet(t *testing.T, s *script) {
	t.Helper()
	count, since := -1, time.Now()
	eventually(t, "requests to stop", func() bool {
		if now := s.read(&s.fetches); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > 500*time.Millisecond
	})
}

func TestNothingSpins(t *testing.T) {
	for name, bend := range map[string]func(*script){
		"idle":                     func(*script) {},
		"a broker that won't wait": func(s *script) { s.hasty = true },
		"data that never comes":    func(s *script) { s.logs[0].end = 5 },
		"a lasting error":          func(s *script) { s.logs[0].code = kafka.KafkaStorageError },
		"its own end refused":      func(s *script) { s.logs[0].code = kafka.OffsetOutOfRange },
		"garbage":                  func(s *script) { s.bend = func([]byte) []byte { return []byte("HTTP/1.1 400") } },
		"no connection for polls": func(s *script) {
			s.maxOpen = 2 // for metadata, and for catching up
			s.network.To(s.addrs[0]).SetLatency(100 * time.Microsecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				s := newScript(t, 3, 1, 1)
				s.do(func() { bend(s) })
				start := time.Now()
				s.rig(t, feed.Options{Reset: kafka.Latest, LeaderBackoff: 50 * time.Millisecond}).roomy().add(0, 0)
				eventually(t, "some requests", func() bool { return s.read(&s.fetches) >= 6 })
				if took := time.Since(start); took < 100*time.Millisecond {
					t.Errorf("6 requests in %v", took)
				}
			})
		})
	}
}

func TestClosedSinksAreLetGo(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 2)
		s.fill(1, 10, 10)
		r := s.rig(t, feed.Options{})
		polled, inLine := r.roomy().add(0, 0), r.queue(0).add(1, 0)
		polled.awaitEnd(0)
		polled.closed.Store(true)
		inLine.closed.Store(true)
		r.Wake()
		eventually(t, "all but the connection for metadata to close", func() bool { return s.read(&s.open) <= 1 })
		r.Manager.mu.Lock()
		if n := r.scheduler.partitions.len() + r.scheduler.streams.len() + r.scheduler.fetchers.len() + len(r.crews); n > 0 {
			t.Errorf("%d things are still held", n)
		}
		r.Manager.mu.Unlock()
		r.roomy().add(1, 0).reach(10)
	})
}
