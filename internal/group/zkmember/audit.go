package zkmember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// maxWakes bounds how often JVM peers are woken for one spell of trouble:
	// each time, every one of them stops and rebalances.
	maxWakes = 3
	// maxAuditPeriod keeps reports timely when peers retry slowly.
	maxAuditPeriod = 15 * time.Second
)

// auditor times the look at the owner nodes that is taken when a group should
// have settled, and then again at the same period.
type auditor struct {
	timer   *time.Timer
	next    time.Time
	stamp   stamp
	changed time.Time // when stamp did
	members []string
	wakes   int
}

// giveUpTime is how long after its last trigger a JVM peer has stopped trying.
func giveUpTime(opts *Options) time.Duration {
	return opts.PeerBackoff*time.Duration(opts.PeerRetries) + time.Second
}

func (a *auditor) schedule(opts *Options) {
	period := min(max(giveUpTime(opts), time.Second), maxAuditPeriod)
	a.stop()
	a.next, a.timer = time.Now().Add(period), time.AfterFunc(period, opts.Events.Wake)
}

func (a *auditor) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// due reports whether a period has passed, and if so starts the next.
func (a *auditor) due(opts *Options) bool {
	if time.Now().Before(a.next) {
		return false
	}
	a.schedule(opts)
	return true
}

// observe reports whether the group has changed, and if so starts the period anew.
func (a *auditor) observe(p *plan, opts *Options) bool {
	if p.stamp == a.stamp {
		return false
	}
	a.stamp, a.changed = p.stamp, time.Now()
	a.schedule(opts)
	ids := make([]string, len(p.members))
	for i, member := range p.members {
		ids[i] = member.ID
	}
	if !slices.Equal(ids, a.members) {
		a.members, a.wakes = ids, 0
	}
	return true
}

// audit reports claims that stay blocked, and wakes JVM peers that have given up.
func (m *Member) audit(ctx context.Context, t *term) error {
	p, g := t.plan, m.opts.Group
	blocked := map[string][]kafka.TopicPartition{}
	for _, tp := range kafka.Sorted(p.target.Assignment) {
		if node, ok := t.mirror.known(g.Owner(tp)); ok && node.Stat.EphemeralOwner != t.zk.ID() {
			holder := memberOf(string(node.Data))
			blocked[holder] = append(blocked[holder], tp)
		}
	}
	var gaps bool
	if p.waker && time.Since(m.auditor.changed) >= giveUpTime(&m.opts) {
		var err error
		if gaps, err = m.hasGaps(ctx, t); err != nil {
			return err
		}
		if !gaps {
			m.auditor.wakes = 0
		}
	}
	if len(blocked) == 0 && !gaps {
		return nil
	}
	owners, err := znodes.Owners(ctx, t.zk, g)
	if err != nil {
		return err
	}
	for _, holder := range slices.Sorted(maps.Keys(blocked)) {
		m.opts.Events.Report(fmt.Errorf("still waiting for %s, held by %q, %s", kafka.Brief(blocked[holder]), holder, p.diagnose(holder, owners, m.opts.Rule)))
	}
	if gaps {
		return m.wakePeers(ctx, t, p.sleepers(owners))
	}
	return nil
}

// hasGaps reports whether some partition has no owner, at one request a topic.
func (m *Member) hasGaps(ctx context.Context, t *term) (bool, error) {
	names := slices.Collect(maps.Keys(t.plan.topics))
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = m.opts.Group.TopicOwners(name)
	}
	for i, node := range t.zk.ExistsAll(ctx, paths) {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			return false, node.Err
		}
		if int(node.Stat.NumChildren) < len(t.plan.topics[names[i]].partitions) {
			return true, nil
		}
	}
	return false, nil
}

func (m *Member) wakePeers(ctx context.Context, t *term, sleepers []string) error {
	if len(sleepers) == 0 {
		return nil
	}
	if m.auditor.wakes == maxWakes {
		m.opts.Events.Report(fmt.Errorf("JVM members %q leave their share unowned, although they were woken %d times: see their logs, and check that their partition.assignment.strategy, and the partition.assignment.dialect of their version, agree with this member's %v",
			sleepers, maxWakes, m.opts.Rule))
		return nil
	}
	m.auditor.wakes++
	m.opts.Events.Report(fmt.Errorf("JVM members %q seem to have given up rebalancing; waking them (%d of %d)", sleepers, m.auditor.wakes, maxWakes))
	return m.reregister(ctx, t)
}

// diagnose says why a holder may be keeping partitions that we count as ours.
func (p *plan) diagnose(holder string, owners map[kafka.TopicPartition]string, ours assign.Rule) string {
	if !slices.ContainsFunc(p.members, func(member peer) bool { return member.ID == holder }) {
		return "which is not a registered member"
	}
	held := maps.Clone(owners)
	maps.DeleteFunc(held, func(_ kafka.TopicPartition, thread string) bool { return memberOf(thread) != holder })
	members, partitions := p.assignable()
	var rules []string
	for _, rule := range assign.Explain(members, partitions, held) {
		rules = append(rules, rule.String())
	}
	if len(rules) == 0 {
		return "which is slow to release, or sees other topics (compare exclude.internal.topics)"
	}
	return fmt.Sprintf("which seems to compute another assignment: what it holds fits %s, while this member has %v", strings.Join(rules, " or "), ours)
}

// memberOf returns the consumer id in an owner node, or all of a foreign one.
func memberOf(thread string) string {
	if id, _, ok := znodes.SplitThreadID(thread); ok {
		return id
	}
	return thread
}
