package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// stepTimeout bounds each exchange with the group or the offset store, so
	// that one silent server cannot hold up the next handover for long.
	stepTimeout = 10 * time.Second

	// Work that fails is tried again after a pause that doubles between these.
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
)

// backoff times the retries of one job.
type backoff struct{ pause time.Duration }

// after returns when to try again, and nil after a success.
func (b *backoff) after(err error) <-chan time.Time {
	if err == nil {
		b.pause = 0
		return nil
	}
	b.pause = min(max(2*b.pause, firstRetry), lastRetry)
	return time.After(b.pause)
}

// claims is what the member holds, whether or not it is being read yet. Only
// the loop touches it.
type claims map[kafka.TopicPartition]*group.Claim

// where returns the claims that satisfy f, in order.
func (cs claims) where(f func(*group.Claim) bool) []*group.Claim {
	found := claims{}
	for tp, claim := range cs {
		if f(claim) {
			found[tp] = claim
		}
	}
	ordered := make([]*group.Claim, 0, len(found))
	for _, tp := range kafka.Sorted(found) {
		ordered = append(ordered, found[tp])
	}
	return ordered
}

// beyond returns the claims that are not in shares, or not for the same stream.
func (cs claims) beyond(shares group.Assignment) []*group.Claim {
	return cs.where(func(claim *group.Claim) bool {
		n, ok := shares[claim.TopicPartition]
		return !ok || n != claim.Stream
	})
}

// lacking returns the part of shares that is not held.
func (cs claims) lacking(shares group.Assignment) group.Assignment {
	lacking := group.Assignment{}
	for tp, n := range shares {
		if cs[tp] == nil {
			lacking[tp] = n
		}
	}
	return lacking
}

// loop is the one goroutine that changes what the member owns. It returns when
// shutdown begins.
func (c *ZookeeperConsumerConnector) loop() {
	var (
		joined bool
		pause  backoff
		retry  <-chan time.Time
	)
	for c.running.Err() == nil {
		select {
		case request := <-c.joins:
			err := c.enter(request)
			joined = joined || err == nil
			request.result <- err
		case <-c.wake:
		case <-retry:
		case <-c.running.Done():
			return
		}
		if !joined {
			continue
		}
		err := c.round()
		if err != nil && c.running.Err() == nil {
			c.reporter.report(fmt.Errorf("rebalance, to be tried again: %w", err))
		}
		retry = pause.after(err)
		c.progress.fire()
	}
}

// enter joins the group, first handing over the topics that the new subscription lacks.
func (c *ZookeeperConsumerConnector) enter(request join) error {
	held := map[string]bool{}
	for tp := range c.claims {
		held[tp.Topic] = true
	}
	covered, err := topicfilter.Expand(request.sub, slices.Collect(maps.Keys(held)), c.settings.ExcludeInternal)
	if err != nil {
		return err
	}
	if left := c.claims.where(func(claim *group.Claim) bool { return covered[claim.Topic] == 0 }); len(left) > 0 {
		if err := c.handOver(left, c.settings.ReleaseTimeout); err != nil {
			c.reporter.report(err)
		}
	}
	c.observe(func(v *view) { v.served = false })
	ctx, cancel := either(request.ctx, c.running)
	defer cancel()
	return c.backend.membership.Join(ctx, request.sub)
}

// round brings what the member holds in line with its target: first all that
// must go, so that peers wait no longer than need be, then all that is free.
func (c *ZookeeperConsumerConnector) round() error {
	began, changed := time.Now(), false
	defer func() {
		if changed {
			c.meters.Rebalanced(time.Since(began))
		}
	}()
	for c.running.Err() == nil {
		if lost := c.claims.where((*group.Claim).Lost); len(lost) > 0 {
			changed = true
			if err := c.lose(lost); err != nil {
				return err
			}
		}
		target, err := c.target()
		if err != nil {
			return err
		}
		leaving := c.claims.beyond(target.Assignment)
		if len(leaving) == 0 {
			held := len(c.claims)
			err := errors.Join(c.claim(c.claims.lacking(target.Assignment)), c.open())
			changed = changed || len(c.claims) > held
			c.observe(func(v *view) { v.served = v.served || !target.Pending })
			return err
		}
		changed = true
		if err := c.handOver(leaving, target.ReleaseTimeout); err != nil {
			return err
		}
	}
	return nil
}

func (c *ZookeeperConsumerConnector) target() (group.Target, error) {
	ctx, cancel := c.step()
	defer cancel()
	target, err := c.backend.membership.Reconcile(ctx)
	c.observe(func(v *view) {
		if v.failed = err != nil; !v.failed {
			v.target = target
		}
	})
	return target, err
}

// step returns the context for one exchange, which silence or shutdown may end.
func (c *ZookeeperConsumerConnector) step() (context.Context, context.CancelFunc) {
	return retry.WithSilenceTimeout(c.running, stepTimeout)
}
