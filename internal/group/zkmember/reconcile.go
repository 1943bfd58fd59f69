package zkmember

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Reconcile mends the member's own nodes, and returns its assignment in the group
// as it now stands.
func (m *Member) Reconcile(ctx context.Context) (group.Target, error) {
	pending := group.Target{Pending: true, ReleaseTimeout: m.opts.ReleaseTimeout}
	s := m.current()
	if s == nil {
		m.forgetGroup()
		return pending, nil
	}
	if m.sub.Streams == nil {
		return pending, m.stayOut(ctx, s)
	}
	registered, err := m.reconcile(ctx, s)
	if errors.Is(err, errIDTaken) {
		m.raise(keyIDTaken, problem.Group, err)
		return pending, nil
	}
	m.opts.Events.Problems.Clear(keyIDTaken)
	switch {
	case errors.Is(err, zksession.ErrEnded):
		s.lease.End() // so that the claims count as lost, not as handed over
		return pending, nil
	case err != nil || !registered:
		return pending, err
	}
	return s.plan.target, nil
}

func (m *Member) reconcile(ctx context.Context, s *session) (registered bool, err error) {
	due := m.auditor.due(&m.opts)
	if due && s.cache.forgetHidden() {
		s.plan = nil
	}
	if err := m.removeLeftovers(ctx, s); err != nil {
		return false, err
	}
	if registered, err := m.register(ctx, s); !registered {
		return false, err
	}
	if s.plan == nil {
		if err := m.replan(ctx, s); err != nil {
			return false, err
		}
	}
	changed := m.auditor.observe(s.plan, &m.opts)
	if due || changed {
		m.blocked.reasons = nil
	}
	m.listBlocked(ctx, s)
	if due && !changed {
		if err := m.audit(ctx, s); err != nil {
			m.tell(fmt.Errorf("check the group's owners: %w", err))
		}
	}
	m.prune(ctx, s, due && !changed)
	return true, nil
}

// replan reads the group and works out the assignment.
func (m *Member) replan(ctx context.Context, s *session) error {
	snap, err := m.read(ctx, s)
	if err != nil {
		return err
	}
	for name := range s.topics {
		if _, ok := snap.topics[name]; !ok {
			s.pruned, s.pruneSoon = false, true
		}
	}
	s.plan, s.topics = decide(snap, &m.opts), snap.topics
	m.opts.Events.Problems.Replace(keysPlan, s.plan.problems)
	m.warnOfCloseSize(s)

	// A topic can be deleted and created again between two rounds. Its claims end
	// without a commit, and the next ones find that the stored offsets are older.
	for _, claim := range s.held() {
		if now, ok := snap.topics[claim.Topic]; ok && now.created != 0 && now.created != claim.TopicCreated {
			claim.Lose()
			m.opts.Events.Wake()
		}
	}
	return nil
}

// prune removes the nodes that deleted topics have left below owners and epochs.
// Each member tries once it has released its own partitions, so the last one
// succeeds. The group's first member also tries at each audit until nothing is
// left, for the topics that a JVM peer held longer or that went while the group was
// down. A failure costs only some empty nodes, and is not reported.
func (m *Member) prune(ctx context.Context, s *session, audit bool) {
	if s.pruned || !s.pruneSoon && (!audit || !s.plan.first) {
		return
	}
	inUse := func(topic string) bool { _, ok := s.topics[topic]; return ok }
	if !slices.ContainsFunc(s.held(), func(claim *group.Claim) bool { return !inUse(claim.Topic) }) {
		s.pruned, s.pruneSoon = znodes.Prune(ctx, s.zk, m.opts.Group, inUse), false
	}
}

// refresh applies the watches that have fired. Owner nodes decide nothing.
func (m *Member) refresh(s *session) {
	owners := m.opts.Group.Owners() + "/"
	if slices.ContainsFunc(s.cache.refresh(), func(path string) bool { return !strings.HasPrefix(path, owners) }) {
		s.plan = nil
	}
}
