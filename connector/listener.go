package connector

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

type callback = func(context.Context, []stream.TopicPartition)

// callbackKey marks the context that a callback is given. Its value is the listener.
type callbackKey struct{}

// listener runs the application's callbacks for the loop, one at a time. Each
// runs on a goroutine of its own, so that the loop can go on without one that
// hangs, or that waits for the loop by calling Shutdown.
type listener struct {
	*parts
	onAssigned, onRevoking, onRevoked, onLost callback
	onStart                                   func(context.Context, []stream.TopicPartition) (stream.Offsets, error)
	timeout                                   time.Duration

	last atomic.Pointer[call]
}

// call is one run of a callback.
type call struct {
	name       string
	partitions []stream.TopicPartition
	began      time.Time
	goroutine  atomic.Uint64
	done       chan struct{}
	hurried    retry.Signal // it has called Shutdown, or someone has called Abort
	givenUp    bool         // shutdown has stopped waiting for it; only the loop uses this
}

func newListener(cfg *Config, p *parts) *listener {
	return &listener{
		parts: p, timeout: max(p.settings.ReleaseTimeout, time.Second),
		onAssigned: cfg.OnAssigned, onRevoking: cfg.OnRevoking, onRevoked: cfg.OnRevoked, onLost: cfg.OnLost, onStart: cfg.StartAt,
	}
}

func (l *listener) startAt(partitions []stream.TopicPartition) (stream.Offsets, error) {
	if l.onStart == nil {
		return nil, nil
	}
	var offsets stream.Offsets
	var failure error
	f := func(ctx context.Context, partitions []stream.TopicPartition) {
		offsets, failure = l.onStart(ctx, partitions)
	}
	if err := l.run(l.running, "StartAt", f, partitions, nil); err != nil {
		return nil, err
	}
	return offsets, failure
}

func (l *listener) assigned(partitions []stream.TopicPartition) error {
	return l.run(l.running, "OnAssigned", l.onAssigned, partitions, nil)
}

func (l *listener) lost(partitions []stream.TopicPartition) {
	_ = l.run(l.running, "OnLost", l.onLost, partitions, nil) // the watchdog tells of one that hangs
}

// revoking shares its time with the wait for messages that follows it, and is
// left out if there is none.
func (l *listener) revoking(ctx context.Context, partitions []stream.TopicPartition) {
	if ctx.Err() == nil {
		l.runBounded(ctx, "OnRevoking", l.onRevoking, partitions)
	}
}

func (l *listener) revoked(partitions []stream.TopicPartition) {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	l.runBounded(ctx, "OnRevoked", l.onRevoked, partitions)
}

// runBounded waits no longer than ctx lasts, because other members wait too.
func (l *listener) runBounded(ctx context.Context, name string, f callback, partitions []stream.TopicPartition) {
	if l.run(ctx, name, f, partitions, ctx.Done()) != nil && !l.last.Load().givenUp {
		l.problems.Tell(problem.Problem{Kind: problem.Stuck, Partitions: partitions, Err: fmt.Errorf(
			"%s did not return within %v (rebalance.release.timeout.ms); the handover goes on without it", l.last.Load().name, l.timeout)})
	}
}

// run fails if f, or the callback before it, has not returned.
func (l *listener) run(ctx context.Context, name string, f callback, partitions []stream.TopicPartition, limit <-chan struct{}) error {
	if f == nil {
		return nil
	}
	if before := l.underWay(); before != nil {
		if err := l.wait(ctx, before, limit); err != nil {
			return err
		}
	}
	next := &call{name: name, partitions: partitions, began: time.Now(), done: make(chan struct{}), hurried: retry.NewSignal()}
	l.last.Store(next)
	mine := slices.Clone(partitions) // the callback may change it
	go func() {
		defer close(next.done)
		next.goroutine.Store(goroutineID())
		f(context.WithValue(ctx, callbackKey{}, l), mine)
	}()
	return l.wait(ctx, next, limit)
}

// wait gives up at the limit, when the call counts as stuck, or shutdownWait
// after ctx has ended or the call was hurried.
func (l *listener) wait(ctx context.Context, c *call, limit <-chan struct{}) error {
	var grace, stuck <-chan time.Time
	if l.settings.StuckTimeout > 0 {
		stuck = time.After(l.settings.StuckTimeout - time.Since(c.began))
	}
	hung := concerning(problem.Stuck, c.partitions, fmt.Errorf("%s has not returned", c.name))
	for ended := ctx.Done(); !c.givenUp; {
		select {
		case <-c.done:
			return nil
		case <-limit:
			return hung
		case <-stuck:
			return hung
		case <-grace:
			c.givenUp = true
		case <-ended:
			ended = nil
		case <-c.hurried:
		}
		if grace == nil {
			grace = time.After(shutdownWait)
		}
	}
	return hung
}

// underWay returns the call that has not returned, if there is one.
func (l *listener) underWay() *call {
	c := l.last.Load()
	if c == nil {
		return nil
	}
	select {
	case <-c.done:
		return nil
	default:
		return c
	}
}

// isCaller reports whether the caller is a callback, or acts for one by its context.
func (l *listener) isCaller(ctx context.Context) bool {
	c := l.underWay()
	return c != nil && (ctx.Value(callbackKey{}) == l || c.goroutine.Load() == goroutineID())
}

// hurry bounds the wait for the callback that is running.
func (l *listener) hurry() {
	if c := l.underWay(); c != nil {
		c.hurried.Send()
	}
}
