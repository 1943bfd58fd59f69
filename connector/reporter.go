package connector

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxReports bounds the errors that wait for a slow OnError.
	maxReports = 1 << 14
	// repeatAfter is how long an error stays unreported after one with the same text.
	repeatAfter = 10 * time.Second
)

// OffsetResetError tells OnError that a partition's position was outside its
// log, so that reading went on where auto.offset.reset says. If To is above
// From, the messages between were never delivered.
type OffsetResetError struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Error names the partition and both offsets.
func (e *OffsetResetError) Error() string {
	return fmt.Sprintf("offset %d is outside the log of topic %s partition %d; reading goes on at %d (auto.offset.reset)",
		e.From, e.Topic, e.Partition, e.To)
}

// reporter carries errors to the logger and OnError, in order, on a goroutine
// of its own: whoever reports never waits for the application.
type reporter struct {
	log     *slog.Logger
	onError func(error)
	wake    trigger
	done    chan struct{}

	mu      sync.Mutex
	queued  []error
	dropped int
	closed  bool
	recent  map[string]bool // the texts reported since the time in since
	since   time.Time
	last    error
}

func newReporter(log *slog.Logger, onError func(error)) *reporter {
	return &reporter{log: log, onError: onError, wake: newTrigger(), done: make(chan struct{})}
}

// report queues trouble that may last, unless it was just reported.
func (r *reporter) report(err error) {
	text := err.Error()
	r.mu.Lock()
	if time.Since(r.since) > repeatAfter || len(r.recent) > maxReports {
		r.recent, r.since = map[string]bool{}, time.Now()
	}
	repeated := r.recent[text]
	r.recent[text] = true
	r.mu.Unlock()
	if !repeated {
		r.event(err)
	}
}

// event queues something that counts each time it happens.
func (r *reporter) event(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = err
	if len(r.queued) < maxReports {
		r.queued = append(r.queued, err)
	} else {
		r.dropped++
	}
	r.wake.fire()
}

func (r *reporter) lastError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

func (r *reporter) start() {
	go func() {
		defer close(r.done)
		for closed := false; !closed; {
			<-r.wake
			var batch []error
			batch, closed = r.take()
			for _, err := range batch {
				r.log.Warn(err.Error())
				if r.onError != nil {
					r.onError(err)
				}
			}
		}
	}()
}

func (r *reporter) take() (batch []error, closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch = r.queued
	if r.dropped > 0 {
		batch = append(batch, fmt.Errorf("%d more errors were dropped, because OnError is too slow", r.dropped))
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
	r.wake.fire()
	select {
	case <-r.done:
	case <-time.After(shutdownWait):
	}
}
