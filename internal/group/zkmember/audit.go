package zkmember

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// maxWakes bounds how often JVM peers are woken for one spell of trouble:
	// each time, every one of them stops and rebalances.
	maxWakes = 3
	// maxAuditPeriod keeps reports timely when peers retry slowly.
	maxAuditPeriod = 15 * time.Second
)

// alarm is a timer whose zero value is stopped.
type alarm struct{ timer *time.Timer }

func (a *alarm) set(d time.Duration, ring func()) {
	a.stop()
	a.timer = time.AfterFunc(d, ring)
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// auditor times the look at the owner nodes that is taken when a group should
// have settled, and then again at the same period.
type auditor struct {
	alarm    alarm
	next     time.Time
	revision revision
	changed  time.Time // when revision did
	members  []string
	wakes    int
}

// giveUpTime is how long after its last trigger a JVM peer has stopped trying.
func giveUpTime(opts *Options) time.Duration {
	return opts.PeerBackoff*time.Duration(opts.PeerRetries) + time.Second
}

func auditPeriod(opts *Options) time.Duration {
	return min(max(giveUpTime(opts), time.Second), maxAuditPeriod)
}

func (a *auditor) schedule(opts *Options) {
	a.next = time.Now().Add(auditPeriod(opts))
	a.alarm.set(auditPeriod(opts), opts.Events.Wake)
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
	if p.revision == a.revision {
		return false
	}
	ids := make([]string, len(p.members))
	for i, member := range p.members {
		ids[i] = member.ID
	}
	// Every change but our own wake begins another spell. The last one may have ended
	// well, with no audit since to see that.
	if !slices.Equal(ids, a.members) || p.revision.topics != a.revision.topics || p.revision.topicCount != a.revision.topicCount {
		a.members, a.wakes = ids, 0
	}
	a.revision, a.changed = p.revision, time.Now()
	a.schedule(opts)
	return true
}

// audit wakes JVM peers that have given up rebalancing. One member does it for all.
func (m *Member) audit(ctx context.Context, s *session) error {
	var idle []string
	if s.plan.first && s.plan.hasJVM {
		if time.Since(m.auditor.changed) < giveUpTime(&m.opts) {
			return nil
		}
		gaps, err := m.hasGaps(ctx, s)
		if err != nil {
			return err
		}
		if !gaps {
			m.auditor.wakes = 0
		} else if owners, err := znodes.Owners(ctx, s.zk, m.opts.Group); err == nil {
			idle = s.plan.idlePeers(owners)
		} else {
			return err
		}
	}
	return m.wakePeers(ctx, s, idle)
}

// hasGaps reports whether some partition has no owner, at one request a topic.
func (m *Member) hasGaps(ctx context.Context, s *session) (bool, error) {
	names := slices.Collect(maps.Keys(s.plan.topics))
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = m.opts.Group.TopicOwners(name)
	}
	for i, node := range s.zk.ExistsAll(ctx, paths) {
		if unlessMissing(node.Err) != nil {
			return false, node.Err
		}
		if int(node.Stat.NumChildren) < len(s.plan.topics[names[i]].partitions) {
			return true, nil
		}
	}
	return false, nil
}

func (m *Member) wakePeers(ctx context.Context, s *session, idle []string) error {
	if len(idle) > 0 && m.auditor.wakes == maxWakes {
		m.raise(keyIdlePeers, problem.Notice, fmt.Errorf("JVM members %q leave their share unowned, although they were woken %d times: see their logs, and check that "+
			"their partition.assignment.strategy, and the partition.assignment.dialect of their version, agree with this member's %v", idle, maxWakes, m.opts.Rule))
		return nil
	}
	if m.opts.Events.Problems.Clear(keyIdlePeers); len(idle) == 0 {
		return nil
	}
	m.auditor.wakes++
	m.tell(fmt.Errorf("JVM members %q seem to have given up rebalancing; waking them (%d of %d)", idle, m.auditor.wakes, maxWakes))
	return m.reregister(ctx, s)
}
