// Package retry holds the one way to pause, to back off, to wake a goroutine
// and to bound a wait on a server.
package retry

import (
	"cmp"
	"context"
	"time"
)

// Sleep pauses, and reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Backoff is a pause that doubles from Min to Max, which default to 20 ms and 1 s.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, cmp.Or(b.Min, 20*time.Millisecond)), cmp.Or(b.Max, time.Second))
	return b.last
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next pause, and reports false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// After is for a loop that selects: it returns when to try again after a
// failure. After a success it resets b and returns nil, which never fires.
func (b *Backoff) After(err error) <-chan time.Time {
	if err == nil {
		b.Reset()
		return nil
	}
	return time.After(b.Next())
}

// Signal wakes one goroutine. Signals that it has not yet taken count as one.
type Signal chan struct{}

// NewSignal returns a Signal that is not set.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait takes a signal, and reports false if ctx has ended.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
