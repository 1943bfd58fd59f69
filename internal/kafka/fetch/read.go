package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// NoEnd is the end for a Read that follows the log for ever.
const NoEnd int64 = math.MaxInt64

// Read yields the messages of one partition from offset from up to, but without,
// offset until. It has fetchers of its own, which end with the loop, and never
// resets an offset.
//
// A *problem.Problem is trouble that has lasted some seconds: a loop that goes
// on keeps trying. Any other error is the last thing yielded, with the offset
// that could not be read in the Record.
func Read(ctx context.Context, cluster *broker.Cluster, opts feed.Options, tp kafka.TopicPartition, from, until int64) iter.Seq2[records.Record, error] {
	return func(yield func(records.Record, error) bool) {
		if from < 0 || until < 0 {
			yield(records.Record{Offset: from}, fmt.Errorf("cannot read from offset %d to %d: no offset is negative", from, until))
			return
		}
		s := &loneSink{tp: tp, start: from, arrived: retry.NewSignal()}
		opts := withDefaults(opts)
		opts.Reset, opts.Problems = 0, problem.NewBoard(s.tell)
		s.budget.Add(opts.QueueBytes)
		m := New(cluster, opts)
		defer m.Close()
		m.Add(s)

		reader := records.Reader{MaxDecompressed: opts.MaxDecompressed}
		window := make([]records.Record, 256)
		for next := from; next < until; {
			switch a := s.take(ctx, opts.Problems); {
			case a.trouble != nil:
				if !yield(records.Record{Offset: next}, a.trouble) {
					return
				}
			case a.err != nil:
				yield(records.Record{Offset: next}, a.err)
				return
			default:
				s.budget.Add(int64(len(a.chunk.Data)))
				m.Wake()
				if reader.Reset(a.chunk); !yieldChunk(ctx, &reader, window, until, yield) {
					return
				}
				next = a.chunk.Next
			}
		}
	}
}

// yieldChunk reports whether to read on.
func yieldChunk(ctx context.Context, reader *records.Reader, window []records.Record, until int64, yield func(records.Record, error) bool) bool {
	for {
		n, err := reader.Read(window)
		for _, rec := range window[:n] {
			if rec.Offset >= until {
				return false
			}
			if ctx.Err() != nil {
				yield(records.Record{Offset: rec.Offset}, ctx.Err())
				return false
			}
			if !yield(rec, nil) {
				return false
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return true
		case reader.Offset() >= until:
			return false
		case err != nil:
			yield(records.Record{Offset: reader.Offset()}, err)
			return false
		}
	}
}

// loneSink is a stream of one partition, without acks.
type loneSink struct {
	tp      kafka.TopicPartition
	start   int64
	budget  feed.Budget
	arrived retry.Signal

	mu       sync.Mutex
	arrivals []arrival
}

// arrival has one of its fields set.
type arrival struct {
	chunk   feed.Chunk
	err     error
	trouble *problem.Problem
}

func (s *loneSink) Partition() kafka.TopicPartition { return s.tp }
func (s *loneSink) Start() kafka.Position           { return kafka.Position{Offset: s.start} }
func (s *loneSink) Budget() *feed.Budget            { return &s.budget }
func (s *loneSink) Closed() bool                    { return false }
func (s *loneSink) SetEnd(int64)                    {}
func (s *loneSink) Fail(_ int64, err error)         { s.put(arrival{err: err}) }

// Reset is not called: the start is an offset, and no reset is allowed.
func (s *loneSink) Reset(feed.Jump) { s.put(arrival{err: feed.ErrOutOfRange}) }

func (s *loneSink) Push(chunk feed.Chunk) {
	s.budget.Add(-int64(len(chunk.Data)))
	s.put(arrival{chunk: chunk})
}

func (s *loneSink) tell(p problem.Problem) {
	if p.Kind == problem.Fetch {
		s.put(arrival{trouble: &p})
	}
}

func (s *loneSink) put(a arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals = append(s.arrivals, a)
	s.arrived.Send()
}

// take waits for an arrival, and has lasting trouble told again meanwhile.
func (s *loneSink) take(ctx context.Context, board *problem.Board) (a arrival) {
	for ctx.Err() == nil {
		s.mu.Lock()
		found := len(s.arrivals) > 0
		if found {
			a, s.arrivals[0] = s.arrivals[0], arrival{}
			s.arrivals = s.arrivals[1:]
		}
		s.mu.Unlock()
		if found {
			return a
		}
		select {
		case <-s.arrived:
		case <-time.After(problem.RepeatAfter):
			board.Remind()
		case <-ctx.Done():
		}
	}
	return arrival{err: ctx.Err()}
}
