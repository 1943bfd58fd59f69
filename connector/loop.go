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
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// loop is the one goroutine that changes what the member owns. It works in
// rounds, each of which compares what it holds with what it should hold, so it
// needs no record of why it was woken.
type loop struct {
	*parts
	joins chan joinRequest

	claims    claims
	sub       *group.Subscription // nil until the first join
	withdrawn bool                // it has left the group because its handler is stuck
	cutShort  error               // what Shutdown's deadline has left unfinished
}

// joinRequest asks the loop to enter the group, or to change the subscription.
type joinRequest struct {
	ctx    context.Context
	sub    group.Subscription
	result chan error
}

func newLoop(p *parts) *loop { return &loop{parts: p, joins: make(chan joinRequest), claims: claims{}} }

// run returns when shutdown begins.
func (l *loop) run() {
	const key = "rebalance"
	defer l.problems.Clear(key)
	pause := newBackoff()
	var again <-chan time.Time
	for l.running.Err() == nil {
		select {
		case request := <-l.joins:
			request.result <- l.enter(request)
		case <-l.wake:
		case <-again:
		case <-l.running.Done():
			return
		}
		if l.sub == nil {
			continue
		}
		err := l.round()
		if err == nil {
			l.problems.Clear(key)
		} else if l.running.Err() == nil {
			l.problems.Raise(key, classify(fmt.Errorf("rebalance, to be tried again: %w", err), problem.Group))
		}
		again = pause.After(err)
		l.progress.Send()
	}
}

// enter joins the group, first handing over the topics that the new subscription lacks.
func (l *loop) enter(request joinRequest) error {
	held := map[string]bool{}
	for tp := range l.claims {
		held[tp.Topic] = true
	}
	covered, err := topicfilter.Expand(request.sub, slices.Collect(maps.Keys(held)), l.settings.ExcludeInternal)
	if err != nil {
		return err
	}
	if left := l.claims.where(func(claim *group.Claim) bool { return covered[claim.Topic] == 0 }); len(left) > 0 {
		if err := l.handOver(left, l.settings.ReleaseTimeout); err != nil {
			l.problems.Tell(classify(err, problem.Group))
		}
	}
	ctx, cancel := either(request.ctx, l.running)
	defer cancel()
	return l.join(ctx, request.sub)
}

func (l *loop) join(ctx context.Context, sub group.Subscription) error {
	l.share(func(s *sharedState) { s.served, s.settled = false, false })
	if err := l.backend.membership.Join(ctx, sub); err != nil {
		return err
	}
	l.sub, l.withdrawn = &sub, false
	return nil
}

// round brings what the member holds in line with its target: first all that
// must go, so that peers wait no longer than need be, then all that is free.
func (l *loop) round() error {
	began, changed := time.Now(), false
	defer func() {
		if changed {
			l.meters.Rebalanced(time.Since(began))
		}
	}()
	for l.running.Err() == nil {
		if lost := l.claims.where((*group.Claim).Lost); len(lost) > 0 {
			changed = true
			if err := l.dropLost(lost); err != nil {
				return err
			}
		}
		if stuck := l.shared().stuck; stuck != nil {
			changed = changed || len(l.claims) > 0
			return l.withdraw(stuck)
		}
		target, err := l.target()
		if err != nil {
			return err
		}
		leaving := l.claims.beyond(target.Assignment)
		if len(leaving) == 0 {
			held := len(l.claims)
			err := errors.Join(l.claim(l.claims.lacking(target.Assignment)), l.open())
			changed = changed || len(l.claims) > held
			l.share(func(s *sharedState) {
				s.served = !target.Pending
				s.opened = s.served && err == nil
				s.settled = s.opened && len(l.claims) == len(target.Assignment)
			})
			return err
		}
		changed = true
		if err := l.handOver(leaving, target.ReleaseTimeout); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) target() (target group.Target, err error) {
	ctx, cancel := l.step()
	defer cancel()
	if l.withdrawn {
		err = l.join(ctx, *l.sub)
	}
	if err == nil {
		target, err = l.backend.membership.Reconcile(ctx)
	}
	l.share(func(s *sharedState) {
		if s.failed = err != nil; !s.failed {
			s.target = target
			s.served = s.served && !target.Pending
		}
		s.settled = s.settled && !s.failed && s.served && len(target.Assignment) == len(l.claims)
	})
	return target, err
}

// withdraw hands everything over and leaves the group, until the handler is back.
func (l *loop) withdraw(stuck *stuckHandler) error {
	if l.withdrawn && !l.shared().failed {
		return nil
	}
	timeout := min(l.shared().target.ReleaseTimeout, l.settings.ReleaseTimeout)
	l.share(func(s *sharedState) { s.target, s.served, s.settled = group.Target{Pending: true}, false, false })
	for _, o := range l.owned.live() {
		if stuck.streams[o.Queue()] {
			o.Freeze() // it has been waited for long enough
		}
	}
	if all := l.claims.beyond(nil); len(all) > 0 {
		if err := l.handOver(all, timeout); err != nil {
			l.problems.Tell(classify(err, problem.Group))
		}
	}
	ctx, cancel := l.step()
	defer cancel()
	l.withdrawn = true
	err := l.backend.membership.Withdraw(ctx)
	l.share(func(s *sharedState) { s.failed = err != nil })
	return err
}
