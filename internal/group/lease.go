package group

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// origin turns instants into durations, which fit an atomic and cost one
// reading of the monotonic clock.
var origin = time.Now()

// Lease is the time until which the server cannot have expired one session.
// It may lapse and be renewed any number of times, until it is ended.
type Lease struct {
	until atomic.Int64 // nanoseconds from origin
	// onFakeClock is set under testing/synctest, where time can pass without any
	// tick of the processor. Such a clock gives no monotonic reading.
	onFakeClock bool
	ctx         context.Context
	end         context.CancelFunc

	mu      sync.Mutex
	renewed chan struct{}
}

// NewLease returns a lease that is not valid until its first Renew.
func NewLease() *Lease {
	ctx, end := context.WithCancel(context.Background())
	now := time.Now()
	l := &Lease{onFakeClock: now == now.Round(0), ctx: ctx, end: end, renewed: make(chan struct{})} //nolint:staticcheck // == sees the monotonic reading, which Equal ignores
	l.until.Store(math.MinInt64)
	return l
}

// Valid reads the clock on every call, because a flag set by a timer is stale
// in a process that has just been thawed. It does not look at End: claims do.
func (l *Lease) Valid() bool { return l.validFor(0) }

func (l *Lease) validFor(d time.Duration) bool { return int64(time.Since(origin)+d) < l.until.Load() }

// Renew extends the lease. Count until from when the request was sent.
func (l *Lease) Renew(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until.Store(max(l.until.Load(), int64(until.Sub(origin))))
	close(l.renewed)
	l.renewed = make(chan struct{})
}

// Renewed returns a channel that the next Renew closes. Take it before Valid.
func (l *Lease) Renewed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewed
}

// End loses every claim on the lease.
func (l *Lease) End() { l.end() }
