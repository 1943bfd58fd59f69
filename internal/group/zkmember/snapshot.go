package zkmember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// snapshot is the group as last read.
type snapshot struct {
	members  []peer // in order of id
	topics   map[string]topic
	revision revision
}

// revision changes with whatever makes a JVM peer rebalance.
type revision struct {
	members, topics int64 // the zxids of the latest changes
	topicCount      int
}

// peer is a member, this one included.
type peer struct {
	assign.Member
	ours       bool  // it is no JVM consumer
	registered int64 // zxid
	// unusable says why its registration cannot be read or evaluated. It then has no streams.
	unusable error
}

type topic struct {
	partitions       []int32
	created, changed int64 // zxids; zero if an ACL hides them
	// unreadable says why it has no partitions.
	unreadable error
}

// read takes a snapshot.
func (m *Member) read(ctx context.Context, s *session) (snapshot, error) {
	ids, err := s.cache.list(ctx, m.opts.Group.IDs())
	if err != nil {
		return snapshot{}, err
	}
	members, subscribed, err := m.readMembers(ctx, s, ids.Children)
	if err != nil {
		return snapshot{}, err
	}
	var names, paths []string
	for name := range subscribed {
		if _, known := s.topics[name]; known || znodes.CheckTopic(name) == nil { // a peer may name what cannot be a topic
			names, paths = append(names, name), append(paths, znodes.TopicPath(name))
		}
	}
	snap := snapshot{members: members, topics: make(map[string]topic, len(names)), revision: revision{members: ids.Stat.Pzxid}}
	nodes, err := s.cache.get(ctx, paths...)
	for i, node := range nodes {
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		t, known := s.topics[names[i]]
		if !known || t.changed != node.Stat.Mzxid || t.unreadable != nil || node.Err != nil {
			t = decodeTopic(node)
		}
		snap.topics[names[i]] = t
		snap.revision.topics = max(snap.revision.topics, t.changed)
	}
	snap.revision.topicCount = len(snap.topics)
	return snap, err
}

func decodeTopic(node zksession.Node) topic {
	replicas, err := znodes.DecodeTopic(node.Data)
	if node.Err != nil {
		err = node.Err
	}
	return topic{partitions: replicas.Partitions(), created: node.Stat.Czxid, changed: node.Stat.Mzxid, unreadable: err}
}

// readMembers also returns the topics that any member subscribes to, as keys.
func (m *Member) readMembers(ctx context.Context, s *session, ids []string) (members []peer, subscribed map[string]int, err error) {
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
	nodes, err := s.cache.get(ctx, paths...)
	if err != nil {
		return nil, nil, err
	}
	subscribed = map[string]int{}
	expanded := map[string]peer{} // by subscription, which most members have in common
	for i, node := range nodes {
		if ids[i] == self {
			node = zksession.Node{Data: s.registration, Stat: zksession.Stat{Czxid: m.joined}}
		} else if errors.Is(node.Err, zksession.ErrNoNode) {
			delete(s.cache.nodes, paths[i]) // it has left, and ids are seldom used again
			continue
		}
		registration, unusable := znodes.DecodeRegistration(node.Data)
		if node.Err != nil {
			unusable = node.Err
		}
		p := peer{unusable: unusable}
		if unusable == nil {
			key := fmt.Sprintf("%#v", registration.Subscription)
			var seen bool
			if p, seen = expanded[key]; !seen {
				if p, err = m.expand(ctx, s, registration.Subscription); err != nil {
					return nil, nil, err
				}
				expanded[key] = p
				maps.Copy(subscribed, p.Streams)
			}
		}
		p.ID, p.Order, p.ours, p.registered = ids[i], registration.Order, registration.Ours, node.Stat.Czxid
		members = append(members, p)
	}
	m.matcher.Forget()
	return members, subscribed, nil
}

// expand returns a peer that has only the streams of a subscription, or the reason
// why it can have none.
func (m *Member) expand(ctx context.Context, s *session, sub group.Subscription) (p peer, err error) {
	var topics zksession.Node
	if sub.Pattern != group.Static {
		if topics, err = s.cache.list(ctx, znodes.TopicsPath); err != nil {
			return p, err
		}
	}
	p.Streams, p.unusable = m.matcher.Expand(ctx, sub, topics.Children, m.opts.ExcludeInternal)
	return p, ctx.Err()
}
