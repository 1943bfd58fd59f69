package retry

import (
	"context"
	"sync"
	"time"
)

// WithSilenceTimeout returns a context that ends with context.DeadlineExceeded
// once limit has passed without a call of Progress on it or on a context made
// from it. So it bounds the wait for a silent server, not the amount of work.
func WithSilenceTimeout(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	w := &watchdog{Context: parent, limit: limit, last: time.Now()}
	w.outer, _ = parent.Value(watchdogKey{}).(*watchdog)
	w.ended, w.end = context.WithCancelCause(parent)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, w.check)
	return w, func() {
		w.end(nil)
		w.timer.Stop()
	}
}

// Progress says that a server has done a part of the work that ctx bounds. Call
// it for an answer that brings the end nearer, never for one that will be asked
// for again: a loop of refusals must still time out.
func Progress(ctx context.Context) {
	w, _ := ctx.Value(watchdogKey{}).(*watchdog)
	for ; w != nil; w = w.outer {
		w.mu.Lock()
		w.last = time.Now()
		w.mu.Unlock()
	}
}

type watchdogKey struct{}

// watchdog takes its values from its parent, not from ended. Otherwise contexts
// made from it would find ended and copy its error, which is always Canceled.
type watchdog struct {
	context.Context
	ended context.Context
	end   context.CancelCauseFunc
	outer *watchdog
	limit time.Duration

	mu    sync.Mutex
	last  time.Time
	timer *time.Timer
}

func (w *watchdog) check() {
	w.mu.Lock()
	left := w.limit - time.Since(w.last)
	if left > 0 && w.ended.Err() == nil {
		w.timer.Reset(left)
	}
	w.mu.Unlock()
	if left <= 0 {
		w.end(context.DeadlineExceeded)
	}
}

func (w *watchdog) Done() <-chan struct{} { return w.ended.Done() }

func (w *watchdog) Err() error {
	if context.Cause(w.ended) == context.DeadlineExceeded { //nolint:errorlint // only check's own cause
		return context.DeadlineExceeded
	}
	return w.ended.Err()
}

// AfterFunc spares each context made from w a goroutine.
func (w *watchdog) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(w.ended, f) }

func (w *watchdog) Value(key any) any {
	if key == (watchdogKey{}) {
		return w
	}
	return w.Context.Value(key)
}
