package connector

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// maxReports bounds the problems that wait for a slow OnError.
const maxReports = 1 << 14

// reporter carries problems to the logger, the meters and OnError, in order, on
// a goroutine of its own: whoever tells of one never waits for the application.
type reporter struct {
	log     *slog.Logger
	onError func(error)
	wake    retry.Signal
	done    chan struct{}

	mu      sync.Mutex
	queued  []problem.Problem
	dropped int
	closed  bool
	recent  map[string]bool // the texts told since the time in since
	since   time.Time
	last    error
}

func newReporter(log *slog.Logger, onError func(error)) *reporter {
	return &reporter{log: log, onError: onError, wake: retry.NewSignal(), done: make(chan struct{})}
}

// tell queues a problem, unless its like was just told. A change of position
// counts each time.
func (r *reporter) tell(p problem.Problem) {
	text := p.Error()
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= problem.RepeatAfter || len(r.recent) > maxReports {
		r.recent, r.since = map[string]bool{}, time.Now()
	}
	if r.recent[text] && p.Kind != problem.Position {
		return
	}
	r.recent[text], r.last = true, forOnError(p)
	if len(r.queued) < maxReports {
		r.queued = append(r.queued, p)
	} else {
		r.dropped++
	}
	r.wake.Send()
}

// forOnError leaves an *OffsetResetError bare, for programs that assert its type.
func forOnError(p problem.Problem) error {
	if reset, ok := p.Err.(*OffsetResetError); ok { //nolint:errorlint // only a bare one
		return reset
	}
	return new(exportProblem(p))
}

func (r *reporter) lastError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func (r *reporter) start(m *meters.Set) {
	go func() {
		defer close(r.done)
		for closed := false; !closed; {
			<-r.wake
			var batch []problem.Problem
			batch, closed = r.take()
			for _, p := range batch {
				m.Told(p.Kind)
				r.log.LogAttrs(context.Background(), slog.LevelWarn, p.Error(), attributes(p)...)
				if r.onError != nil {
					r.onError(forOnError(p))
				}
			}
		}
	}()
}

// attributes has the topic and the partition wherever a problem has only one.
func attributes(p problem.Problem) []slog.Attr {
	attrs := []slog.Attr{slog.String("kind", string(p.Kind)), slog.Time("since", p.Since)}
	n := len(p.Partitions)
	if n > 0 && p.Partitions[0].Topic == p.Partitions[n-1].Topic {
		attrs = append(attrs, slog.String("topic", p.Partitions[0].Topic))
	}
	switch {
	case n == 1:
		attrs = append(attrs, slog.Int("partition", int(p.Partitions[0].Partition)))
	case n > 1:
		attrs = append(attrs, slog.String("partitions", kafka.Brief(p.Partitions)))
	}
	return attrs
}

func (r *reporter) take() (batch []problem.Problem, closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch = r.queued
	if r.dropped > 0 {
		err := fmt.Errorf("%d more errors were dropped, because OnError is too slow", r.dropped)
		batch = append(batch, problem.Problem{Kind: problem.Notice, Since: time.Now(), Err: err})
	}
	r.queued, r.dropped = nil, 0
	return batch, r.closed
}

// close delivers what is queued. The wait is bounded, because OnError may be
// the caller of Shutdown.
func (r *reporter) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.wake.Send()
	select {
	case <-r.done:
	case <-time.After(shutdownWait):
	}
}
