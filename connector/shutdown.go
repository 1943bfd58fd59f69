package connector

import (
	"context"
	"errors"
	"time"
)

const (
	// shutdownWait is how long a shutdown waits for the application's code, when
	// nothing says otherwise. That code may be the caller itself.
	shutdownWait = 2 * time.Second
	// leaveTimeout bounds the goodbye to the group, after which the server
	// frees the claims when the session expires.
	leaveTimeout = 3 * time.Second
)

// Shutdown ends the streams, waits for the messages in hand or unacked, calls
// OnRevoked, commits if auto-commit is on, and leaves the group. Queued messages
// are dropped; the next owner reads them. When it returns, the connector's
// goroutines and connections are gone. The error says that the last commit or
// the goodbye failed.
//
// The context bounds only the wait for messages, which is 2 s if it has no
// deadline. The commit and the goodbye have their own deadlines, so a context
// that is already cancelled loses neither. Any goroutine may call Shutdown, any
// number of times. Called from a reader it waits out that reader's message in
// hand, unless that is acked; a callback that is running is given 2 s.
func (c *ZookeeperConsumerConnector) Shutdown(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shutdownWait)
		defer cancel()
	}
	defer context.AfterFunc(ctx, c.stopWaiting)()
	c.halt()
	<-c.done
	return c.leaveErr
}

// Abort leaves the group at once, without a commit and without waiting for
// messages in hand. It calls OnLost, not OnRevoked. What was not committed is
// delivered again. Otherwise it is like Shutdown, which it also cuts short.
func (c *ZookeeperConsumerConnector) Abort() {
	c.aborted.Store(true)
	c.committer.close()
	for _, h := range c.holdings.live() {
		h.Claim().Lose()
	}
	c.stopWaiting()
	c.halt()
	<-c.done
}

func (c *ZookeeperConsumerConnector) halt() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	for _, q := range c.streamSet().all() {
		q.Close()
	}
	c.listener.hurry()
}

// leave hands everything over. Closing the membership frees the claims and
// tells the peers in one step.
func (c *ZookeeperConsumerConnector) leave() error {
	all := c.claims.beyond(nil)
	if c.aborted.Load() {
		for _, claim := range all {
			claim.Lose()
		}
	}
	err := c.finish(c.patient, all)
	if c.aborted.Load() {
		err = nil
	}
	c.committer.close()
	c.forget(all)
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	return errors.Join(err, c.backend.membership.Close(ctx))
}
