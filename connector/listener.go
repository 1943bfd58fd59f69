package connector

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

type callback = func(context.Context, []stream.TopicPartition)

// callbackKey marks the context that a callback is given.
type callbackKey struct{}

// listener runs the rebalance callbacks for the loop, one at a time. Each runs
// on a goroutine of its own, so that the loop can go on without one that hangs,
// or that waits for the loop by calling Shutdown.
type listener struct {
	onAssigned, onRevoked, onLost callback
	report                        func(error)
	timeout                       time.Duration

	mu   sync.Mutex
	last *call
}

// call is one run of a callback.
type call struct {
	done    chan struct{}
	hurried trigger // Shutdown was called while it ran
	givenUp bool    // shutdown has stopped waiting for it; only the loop uses this
}

func newListener(cfg *Config, report func(error), timeout time.Duration) *listener {
	return &listener{
		onAssigned: cfg.OnAssigned, onRevoked: cfg.OnRevoked, onLost: cfg.OnLost,
		report: report, timeout: max(timeout, time.Second),
	}
}

func (l *listener) assigned(running context.Context, partitions []stream.TopicPartition) {
	l.run(running, "OnAssigned", l.onAssigned, partitions, nil)
}

func (l *listener) lost(running context.Context, partitions []stream.TopicPartition) {
	l.run(running, "OnLost", l.onLost, partitions, nil)
}

// revoked is bounded, because other members wait for it.
func (l *listener) revoked(partitions []stream.TopicPartition) {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	l.run(ctx, "OnRevoked", l.onRevoked, partitions, ctx.Done())
}

func (l *listener) run(ctx context.Context, name string, f callback, partitions []stream.TopicPartition, limit <-chan struct{}) {
	if f == nil {
		return
	}
	if l.last != nil && !l.wait(ctx, l.last, "the callback before "+name, limit) {
		return
	}
	next := &call{done: make(chan struct{}), hurried: newTrigger()}
	l.mu.Lock()
	l.last = next
	l.mu.Unlock()
	go func() {
		defer close(next.done)
		f(context.WithValue(ctx, callbackKey{}, name), partitions)
	}()
	l.wait(ctx, next, name, limit)
}

// wait reports whether the call has returned. It gives up at the limit, or
// shutdownWait after ctx has ended or the call was hurried.
func (l *listener) wait(ctx context.Context, c *call, name string, limit <-chan struct{}) bool {
	var grace <-chan time.Time
	slow, ended := time.After(l.timeout), ctx.Done()
	for !c.givenUp {
		select {
		case <-c.done:
			return true
		case <-limit:
			l.report(fmt.Errorf("%s did not return within %v (rebalance.release.timeout.ms); the handover goes on without it", name, l.timeout))
			return false
		case <-slow:
			if limit == nil {
				l.report(fmt.Errorf("%s has not returned for %v; this member cannot rebalance until it does", name, l.timeout))
			}
			continue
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
	return false
}

// hurry bounds the wait for the callback that is running, which may be the caller.
func (l *listener) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last != nil {
		l.last.hurried.fire()
	}
}
