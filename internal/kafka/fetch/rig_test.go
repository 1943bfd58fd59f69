package fetch

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// never is a wait that no test outlasts: what passes did not depend on its end.
const never = time.Hour

// rig is a Manager and what it has reported.
type rig struct {
	*Manager
	t testing.TB

	mu      sync.Mutex
	reports []error
}

// simulate runs a test in virtual time.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, test)
}

func (s *script) rig(t testing.TB, opts feed.Options) *rig {
	return newRig(t, s.network, s.addrs, opts)
}

func newRig(t testing.TB, network *memnet.Network, addrs []string, opts feed.Options) *rig {
	r := &rig{t: t}
	opts.Problems = problem.NewBoard(func(p problem.Problem) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reports = append(r.reports, &p)
	})
	cluster := broker.NewCluster(broker.Options{Timeout: never, Dial: network.Dial}, broker.Seeds(addrs...))
	r.Manager = New(cluster, opts)
	t.Cleanup(func() {
		r.Close()
		cluster.Close()
	})
	return r
}

func (r *rig) reported() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.reports)
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// queue stands for a stream. Its chunks hold their room until they are taken.
type queue struct {
	*rig
	budget feed.Budget

	mu         sync.Mutex
	chunks     []queued
	held, peak int
}

type queued struct {
	sink *sink
	size int
}

func (r *rig) queue(size int64) *queue {
	q := &queue{rig: r}
	q.budget.Add(size)
	return q
}

func (r *rig) roomy() *queue { return r.queue(1 << 40) }

// take waits for a chunk, frees its room and returns its sink.
func (q *queue) take() *sink {
	q.t.Helper()
	var first queued
	eventually(q.t, "a chunk", func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		if len(q.chunks) == 0 {
			return false
		}
		first, q.chunks = q.chunks[0], q.chunks[1:]
		q.held -= first.size
		return true
	})
	if room := q.budget.Add(int64(first.size)); room > 0 && (room <= int64(first.size) || q.budget.Awaited.Load()) {
		q.Wake()
	}
	return first.sink
}

func (q *queue) add(partition int, start int64) *sink {
	return q.addTo(kafka.TopicPartition{Topic: topic, Partition: int32(partition)}, start)
}

func (q *queue) addTo(tp kafka.TopicPartition, start int64) *sink {
	s := &sink{q: q, tp: tp, start: start}
	s.next.Store(start)
	s.end.Store(-1)
	q.Add(s)
	return s
}

// sink fails the test unless it gets every offset once and in order.
type sink struct {
	q         *queue
	tp        kafka.TopicPartition
	start     int64
	closed    atomic.Bool
	next, end atomic.Int64
	last      atomic.Pointer[feed.Chunk]
	outcome   atomic.Pointer[outcome]
}

// outcome is a Reset, or a Fail if it has an error.
type outcome struct {
	offset int64
	err    error
}

func (s *sink) Partition() kafka.TopicPartition { return s.tp }
func (s *sink) Start() kafka.Position           { return kafka.Position{Offset: s.start} }
func (s *sink) Budget() *feed.Budget            { return &s.q.budget }
func (s *sink) Closed() bool                    { return s.closed.Load() }
func (s *sink) SetEnd(offset int64)             { s.end.Store(offset) }
func (s *sink) Reset(jump feed.Jump)            { s.Fail(jump.To.Offset, nil) }

func (s *sink) Fail(offset int64, err error) {
	if s.outcome.Swap(&outcome{offset, err}) != nil {
		s.q.t.Errorf("%s was ended twice", s.tp)
	}
}

func (s *sink) Push(c feed.Chunk) {
	if len(c.Data) == 0 {
		return
	}
	var reader records.Reader
	reader.Reset(c)
	next, recs := s.next.Load(), make([]records.Record, 16)
	for err := error(nil); !errors.Is(err, io.EOF); {
		var n int
		if n, err = reader.Read(recs); err != nil && !errors.Is(err, io.EOF) {
			s.q.t.Errorf("%s: %v", s.tp, err)
			return
		}
		for _, rec := range recs[:n] {
			if rec.Offset != next {
				s.q.t.Errorf("%s: got offset %d, want %d", s.tp, rec.Offset, next)
			}
			next = rec.Offset + 1
		}
	}
	if c.From != s.next.Load() || c.Next != next || s.outcome.Load() != nil {
		s.q.t.Errorf("%s: unexpected chunk from %d to %d", s.tp, c.From, c.Next)
	}
	q := s.q
	q.mu.Lock()
	defer q.mu.Unlock()
	q.chunks = append(q.chunks, queued{s, len(c.Data)})
	q.held += len(c.Data)
	q.peak = max(q.peak, q.held)
	q.budget.Add(-int64(len(c.Data)))
	s.last.Store(&c)
	s.next.Store(next)
}

func (s *sink) reach(offset int64) {
	s.q.t.Helper()
	eventually(s.q.t, "data of "+s.tp.String(), func() bool { return s.next.Load() >= offset || s.outcome.Load() != nil })
	if s.next.Load() != offset {
		s.q.t.Fatalf("%s is at %d, want %d; outcome %+v", s.tp, s.next.Load(), offset, s.outcome.Load())
	}
}

func (s *sink) awaitEnd(offset int64) {
	s.q.t.Helper()
	eventually(s.q.t, "the log end of "+s.tp.String(), func() bool { return s.end.Load() == offset })
}

func (s *sink) ended() outcome {
	s.q.t.Helper()
	eventually(s.q.t, "a reset or failure of "+s.tp.String(), func() bool { return s.outcome.Load() != nil })
	return *s.outcome.Load()
}
