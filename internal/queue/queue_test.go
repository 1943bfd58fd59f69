package queue

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

const (
	room      = 4000
	chunkSize = 20 // messages
)

// endless is a queue whose fetchers have messages without end.
type endless struct {
	*Queue
	partitions []*Partition
	sinks      []feed.Sink
	next       map[feed.Sink]int64
	fetched    int // messages
}

func newEndless(mode AckMode, partitions int) *endless {
	e := &endless{next: map[feed.Sink]int64{}}
	e.Queue = New(Options{
		Source: e, Mode: mode, Timeout: 2 * keepAside, Bytes: room, MaxPending: 30,
		OnStart: func() {}, OnFetched: func(string, int) {}, OnDelivered: func(string, int) {},
	})
	lease := group.NewLease()
	lease.Renew(time.Now().Add(1000 * time.Hour))
	for n := range int32(partitions) {
		p := e.Queue.Add(group.NewClaim(lease, kafka.TopicPartition{Partition: n}, 0), kafka.Position{})
		p.Open()
		e.partitions = append(e.partitions, p)
	}
	return e
}

func (e *endless) Wake() {}

func (e *endless) Add(s feed.Sink) { e.sinks, e.next[s] = append(e.sinks, s), s.Start().Offset }

// fetch fills the room, giving the sinks turns.
func (e *endless) fetch() {
	for e.sinks = slices.DeleteFunc(e.sinks, feed.Sink.Closed); len(e.sinks) > 0 && e.budget.Room() > 0; e.fetched += chunkSize {
		s := e.sinks[0]
		from := e.next[s]
		e.sinks, e.next[s] = append(e.sinks[1:], s), from+chunkSize
		data := recordstest.Format{}.Append(nil, recordstest.Values(from, make([]string, chunkSize)...)...)
		s.Push(feed.Chunk{Data: slices.Clip(data), From: from, Next: from + chunkSize})
	}
}

type taken struct {
	segment *Segment
	offset  int64
}

func (m taken) partition() int32 { return m.segment.partition.claim.Partition }

func (e *endless) read(t *testing.T, limit int) (batch []taken) {
	e.fetch()
	err := e.Take(t.Context(), limit, func(recs []records.Record, s *Segment) {
		for _, rec := range recs {
			batch = append(batch, taken{s, rec.Offset})
		}
	})
	if err != nil && !errors.Is(err, ErrTimeout) {
		t.Fatal(err)
	}
	return batch
}

func TestShortPausesCostNoSecondFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, delivered := newEndless(AckNext, 3), 0
		for i := 0; delivered < 10000; i++ {
			p := e.partitions[i%3]
			p.SetPaused(true)
			delivered += len(e.read(t, 7))
			p.SetPaused(false)
		}
		if e.fetched > delivered*12/10 {
			t.Errorf("fetched %d messages to deliver %d", e.fetched, delivered)
		}
	})
}

func TestLongPauseLeavesItsRoomToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, delivered := newEndless(AckNext, 2), 0
		e.partitions[0].SetPaused(true)
		for range 100 {
			delivered += len(e.read(t, chunkSize))
		}
		if delivered < 90*chunkSize || len(e.aside) > 0 {
			t.Errorf("the other partition gave %d messages; %d sinks keep chunks aside", delivered, len(e.aside))
		}
	})
}

// The model knows, for each partition, the next offset and which are not done.
func TestRandomUseKeepsOrderDoneOffsetsAndRoom(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			const partitions = 3
			random := rand.New(rand.NewPCG(seed, 0))
			mode := []AckMode{AckManual, AckNext}[seed%2]
			e := newEndless(mode, partitions)
			var next [partitions]int64
			var paused [partitions]bool
			var open []taken
			goBack := func(n int32, to, giveUpFrom int64) {
				next[n] = to
				open = slices.DeleteFunc(open, func(m taken) bool { return m.partition() == n && m.offset >= giveUpFrom })
			}
			must := func(err error) {
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
			for range 1500 {
				n := random.Int32N(partitions)
				switch action := random.IntN(100); {
				case action < 25:
					if mode == AckNext {
						open = nil
					}
					for _, m := range e.read(t, 1+random.IntN(12)) {
						if n := m.partition(); m.offset != next[n] || paused[n] {
							t.Fatalf("seed %d: partition %d (paused: %t) gave %d, want %d", seed, n, paused[n], m.offset, next[n])
						}
						next[m.partition()]++
						open = append(open, m)
					}
				case action < 30:
					paused[n] = !paused[n]
					e.partitions[n].SetPaused(paused[n])
				case action < 31:
					to := random.Int64N(500)
					must(e.partitions[n].MoveTo(to))
					goBack(n, to, 0)
				case len(open) == 0:
				case action < 33:
					m := open[random.IntN(len(open))]
					must(m.segment.PutBack(m.offset))
					goBack(m.partition(), m.offset, m.offset)
				default:
					i := random.IntN(len(open))
					must(open[i].segment.Ack(open[i].offset))
					open = slices.Delete(open, i, i+1)
				}
				done := next
				for _, m := range open {
					done[m.partition()] = min(done[m.partition()], m.offset)
				}
				for n, p := range e.partitions {
					if got := p.State().Done; got != done[n] || e.unacked != len(open) {
						t.Fatalf("seed %d: partition %d is done to %d, want %d; %d are unacked, want %d", seed, n, got, done[n], e.unacked, len(open))
					}
				}
			}
			for _, p := range e.partitions {
				p.Freeze()
			}
			if e.read(t, 1); e.budget.Room() != room {
				t.Errorf("seed %d: the empty queue has room for %d bytes", seed, e.budget.Room())
			}
		})
	}
}

func TestFailedCommitIsNotTriedAgainWithALowerOffset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEndless(AckNext, 1)
		m := e.read(t, 1)[0]
		position := CommitPoint{m.segment, m.offset + 1}
		first, _ := position.Resolve()
		e.partitions[0].Freeze()
		if second, err := position.Resolve(); err != nil || second != first || first != position {
			t.Errorf("the tries write %d and %d (%v)", first.Offset, second.Offset, err)
		}
	})
}
