// Package groupcheck judges whether a ZooKeeper group has finished rebalancing,
// and says why not. Load only reads; Check does no I/O.
package groupcheck

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Snapshot is what ZooKeeper says of a group.
type Snapshot struct {
	Group string
	// Members has every registration, with wildcards expanded. An unreadable one
	// has nil Streams.
	Members    []assign.Member
	Owners     map[kafka.TopicPartition]string
	Partitions map[string][]int32
	// Damage names what could not be read.
	Damage []error
}

// Load reads a group, which must exist. Its reads are not one transaction, so
// it may show a rebalance half done.
func Load(ctx context.Context, s *zksession.Session, g znodes.Group) (Snapshot, error) {
	if err := znodes.RequireGroup(ctx, s, g); err != nil {
		return Snapshot{}, err
	}
	members, err := znodes.Members(ctx, s, g)
	if err != nil {
		return Snapshot{}, err
	}
	topics, err := znodes.Topics(ctx, s)
	if err != nil {
		return Snapshot{}, err
	}
	snap := Snapshot{Group: string(g)}
	damaged := func(err error) {
		if err != nil {
			snap.Damage = append(snap.Damage, err)
		}
	}
	snap.Owners, err = znodes.Owners(ctx, s, g)
	damaged(err)

	wanted := map[string]bool{}
	for tp := range snap.Owners {
		wanted[tp.Topic] = true
	}
	// Members do not publish exclude.internal.topics, so owners are the only sign.
	topics = slices.DeleteFunc(topics, func(t string) bool { return topicfilter.IsInternal(t) && !wanted[t] })
	var matcher topicfilter.Matcher
	for _, m := range members {
		streams, err := expand(ctx, &matcher, m, topics)
		damaged(err)
		for topic := range streams {
			wanted[topic] = true
		}
		snap.Members = append(snap.Members, assign.Member{ID: m.ID, Streams: streams, Order: m.Order})
	}
	snap.Partitions, err = znodes.Partitions(ctx, s, slices.Sorted(maps.Keys(wanted))...)
	damaged(err)
	return snap, cmp.Or(ctx.Err(), s.Err())
}

func expand(ctx context.Context, matcher *topicfilter.Matcher, m znodes.Member, topics []string) (map[string]int, error) {
	if m.Err != nil {
		return nil, fmt.Errorf("%w; no JVM member can rebalance until it is gone", m.Err)
	}
	streams, err := matcher.Expand(ctx, m.Subscription, topics, false)
	if err != nil {
		return nil, fmt.Errorf("member %q: %w", m.ID, err)
	}
	if streams == nil {
		streams = map[string]int{}
	}
	return streams, nil
}
