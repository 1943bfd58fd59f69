package connector

import (
	"context"
	"errors"
	"time"
)

// shutdownWait is how long a shutdown waits for the application's code, when
// nothing says otherwise. That code may be the caller itself.
const shutdownWait = 2 * time.Second

// ErrUnfinished says that a handover or Shutdown stopped waiting for messages
// that were handed out and not done. They are not committed, so they come again.
var ErrUnfinished = errors.New("not finished in time for the handover")

// Shutdown ends the streams, waits for the messages in hand or unacked, calls
// OnRevoked, commits if auto-commit is on, and leaves the group. Queued messages
// are dropped; the next owner reads them. When it returns, the connector's
// goroutines and connections are gone. The error says that the last commit or
// the goodbye failed or, with [ErrUnfinished], that the wait ran out.
//
// The context bounds only the wait for messages, which is 2 s if it has no
// deadline. To cancel it is to ask for no more waiting, which is no error. The
// commit and the goodbye have their own limits, so a context that is already
// cancelled loses neither.
//
// Any goroutine may call Shutdown, any number of times; the wait lasts as long
// as one of the calls allows. Called from a reader it waits out that reader's
// message in hand, unless that is acked. Called from a callback it takes 2 s.
func (c *ZookeeperConsumerConnector) Shutdown(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shutdownWait)
		defer cancel()
	}
	return c.shutdown(ctx)
}

func (c *ZookeeperConsumerConnector) shutdown(ctx context.Context) error {
	defer c.allowDrain(ctx)()
	c.halt()
	if c.listener.isCaller(ctx) {
		c.listener.hurry()
	}
	<-c.done
	return c.leaveErr
}

// allowDrain keeps the wait for messages going until ctx ends.
func (p *parts) allowDrain(ctx context.Context) (stop func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainers++
	alreadyOver := ctx.Err() != nil
	return context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch p.drainers--; {
		case p.drainers > 0:
		case alreadyOver:
			p.stopDrain(nil)
		default:
			p.stopDrain(ctx.Err())
		}
	})
}

// Abort leaves the group at once, without a commit and without waiting for
// messages in hand. It calls OnLost, not OnRevoked. What was not committed is
// delivered again. Otherwise it is like Shutdown, which it also cuts short.
func (c *ZookeeperConsumerConnector) Abort() {
	c.aborted.Store(true)
	c.committer.close()
	for _, o := range c.owned.live() {
		o.Claim().Lose()
	}
	c.stopDrain(nil)
	c.halt()
	c.listener.hurry()
	<-c.done
}

func (p *parts) halt() {
	p.share(func(*sharedState) { p.stop() }) // under the mutex, so that no streams are adopted after it
	for _, q := range p.shared().streams.all() {
		q.Close()
	}
}
