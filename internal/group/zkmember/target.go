package zkmember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Reconcile mends the member's own nodes, and returns its share of the group as it
// now stands.
func (m *Member) Reconcile(ctx context.Context) (group.Target, error) {
	pending := group.Target{Pending: true, ReleaseTimeout: m.opts.ReleaseTimeout}
	t := m.current()
	if t == nil {
		return pending, nil
	}
	if m.sub.Streams == nil {
		return pending, m.stayOut(ctx, t)
	}
	registered, err := m.survey(ctx, t)
	switch {
	case errors.Is(err, zksession.ErrEnded):
		t.lease.End() // so that the claims count as lost, not as handed over
		return pending, nil
	case errors.Is(err, errIDTaken):
		m.opts.Events.Report(err)
		return pending, nil
	case err != nil || !registered:
		return pending, err
	}
	return t.plan.target, nil
}

func (m *Member) survey(ctx context.Context, t *term) (registered bool, err error) {
	due := m.auditor.due(&m.opts)
	if due && t.mirror.forgetHidden() {
		t.plan = nil
	}
	if err := m.sweep(ctx, t); err != nil {
		return false, err
	}
	if registered, err := m.register(ctx, t); !registered {
		return false, err
	}
	if t.plan == nil {
		s, err := m.read(ctx, t)
		if err != nil {
			return false, err
		}
		var notes []error
		t.plan, notes = decide(s, &m.opts)
		for _, note := range notes {
			m.opts.Events.Report(note)
		}
	}
	if changed := m.auditor.observe(t.plan, &m.opts); due && !changed {
		if err := m.audit(ctx, t); err != nil {
			m.opts.Events.Report(fmt.Errorf("check the group's owners: %w", err))
		}
	}
	return true, nil
}

// refresh applies the watches that have fired. Owner nodes decide nothing.
func (m *Member) refresh(t *term) {
	owners := m.opts.Group.Owners() + "/"
	if slices.ContainsFunc(t.mirror.refresh(), func(path string) bool { return !strings.HasPrefix(path, owners) }) {
		t.plan = nil
	}
}

// read takes a snapshot. What is damaged is reported and left out.
func (m *Member) read(ctx context.Context, t *term) (snapshot, error) {
	ids, err := t.mirror.list(ctx, m.opts.Group.IDs())
	if err != nil {
		return snapshot{}, err
	}
	s := snapshot{topics: map[string]topic{}, stamp: stamp{members: ids.Stat.Pzxid}}
	if s.members, err = m.readMembers(ctx, t, ids.Children); err != nil {
		return s, err
	}
	subscribed := map[string]int{}
	for _, p := range s.members {
		maps.Copy(subscribed, p.Streams)
	}
	var names, paths []string
	for name := range subscribed {
		if znodes.CheckTopic(name) == nil { // a peer may name what cannot be a topic
			names, paths = append(names, name), append(paths, znodes.TopicPath(name))
		}
	}
	nodes, err := t.mirror.get(ctx, paths...)
	for i, node := range nodes {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		replicas, err := znodes.DecodeTopic(node.Data)
		if node.Err != nil {
			err = node.Err
		}
		if err != nil {
			m.opts.Events.Report(fmt.Errorf("topic %s is not read, because %s is unreadable: %w", names[i], paths[i], err))
		}
		s.topics[names[i]] = topic{partitions: replicas.Partitions(), changed: node.Stat.Mzxid}
		s.stamp.topics = max(s.stamp.topics, node.Stat.Mzxid)
	}
	s.stamp.topicCount = len(s.topics)
	return s, err
}

func (m *Member) readMembers(ctx context.Context, t *term, ids []string) ([]peer, error) {
	// Our node may have been deleted just now. The next round writes it again,
	// so there is no cause to give everything up in this one.
	self := m.opts.ConsumerID
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == znodes.BarrierID })
	if i, found := slices.BinarySearch(ids, self); !found {
		ids = slices.Insert(ids, i, self)
	}
	paths := make([]string, len(ids))
	for i, id := range ids {
		paths[i] = m.opts.Group.Member(id)
	}
	nodes, err := t.mirror.get(ctx, paths...)
	if err != nil {
		return nil, err
	}
	var members []peer
	for i, node := range nodes {
		if ids[i] == self {
			node = zksession.Node{Data: t.registration, Stat: zksession.Stat{Czxid: m.joined}}
		} else if errors.Is(node.Err, zksession.ErrNoNode) {
			delete(t.mirror.nodes, paths[i]) // it has left, and ids are seldom used again
			continue
		}
		registration, problem := znodes.DecodeRegistration(node.Data)
		if node.Err != nil {
			problem = node.Err
		}
		p := peer{Member: assign.Member{ID: ids[i], Order: registration.Order}, ours: registration.Ours, registered: node.Stat.Czxid}
		if problem == nil {
			var topics zksession.Node
			if registration.Pattern != group.Static {
				if topics, err = t.mirror.list(ctx, znodes.TopicsPath); err != nil {
					return nil, err
				}
			}
			p.Streams, problem = topicfilter.Expand(registration.Subscription, topics.Children, m.opts.ExcludeInternal)
		}
		if problem != nil {
			p.Streams = nil
			m.opts.Events.Report(fmt.Errorf("member %q is left out of the assignment, because its registration cannot be used: %w", ids[i], problem))
		}
		members = append(members, p)
	}
	return members, nil
}
