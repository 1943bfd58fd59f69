package zkmember

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// maxBlockedQuietly bounds how long a partition waits for its last owner before that is a problem.
const maxBlockedQuietly = 10 * time.Second

// blocked is the partitions of the assignment whose owner node is someone else's.
type blocked struct {
	since   map[kafka.TopicPartition]time.Time
	reasons map[string]string // by holder; each costs a reading of all owner nodes
	alarm   alarm             // rings when the next one has waited too long
}

// listBlocked brings the list of problems up to date with the partitions that have
// been blocked for longer than a rebalance should take.
func (m *Member) listBlocked(ctx context.Context, s *session) {
	b, now := &m.blocked, time.Now()
	patience := min(auditPeriod(&m.opts), maxBlockedQuietly)
	since, overdue := map[kafka.TopicPartition]time.Time{}, map[string][]kafka.TopicPartition{}
	var next time.Duration
	for tp := range s.plan.target.Assignment {
		node, ok := s.cache.known(m.opts.Group.Owner(tp))
		if !ok || node.Stat.EphemeralOwner == s.zk.ID() {
			continue
		}
		if since[tp], ok = b.since[tp]; !ok {
			since[tp] = now
		}
		if left := patience - now.Sub(since[tp]); left <= 0 {
			holder := memberOf(string(node.Data))
			overdue[holder] = append(overdue[holder], tp)
		} else if next == 0 || left < next {
			next = left
		}
	}
	if b.alarm.stop(); next > 0 {
		b.alarm.set(next, m.opts.Events.Wake)
	}

	var owners map[kafka.TopicPartition]string
	reasons, problems := map[string]string{}, map[string]problem.Problem{}
	for holder, partitions := range overdue {
		if reasons[holder] = b.reasons[holder]; reasons[holder] == "" {
			if owners == nil {
				owners, _ = znodes.Owners(ctx, s.zk, m.opts.Group) // what it can read will do for a hint
			}
			reasons[holder] = s.plan.diagnose(holder, owners, m.opts.Rule)
		}
		slices.SortFunc(partitions, kafka.Compare)
		problems[holder] = problem.Problem{
			Kind: problem.Blocked, Partitions: partitions, Since: since[partitions[0]],
			Err: fmt.Errorf("still waiting for %s, held by %q, %s", kafka.Brief(partitions), holder, reasons[holder]),
		}
	}
	b.since, b.reasons = since, reasons
	m.opts.Events.Problems.Replace(keysBlocked, problems)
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
