package migrate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// What a migration reads of the ZooKeeper side.

// owner is one owner node.
type owner struct {
	thread string
	// session is zero for a persistent node. No consumer makes one, so it is a
	// leftover, for example of a copy of the tree, and nobody reads behind it.
	session int64
}

func (g Group) owners(ctx context.Context) (map[kafka.TopicPartition]owner, error) {
	threads, err := znodes.Owners(ctx, g.ZK, g.ID)
	if err := g.ignoreStrays(ctx, err, threads != nil); err != nil {
		return nil, err
	}
	partitions := kafka.Sorted(threads)
	paths := make([]string, len(partitions))
	for i, tp := range partitions {
		paths[i] = g.ID.Owner(tp)
	}
	owners := map[kafka.TopicPartition]owner{}
	for i, node := range g.ZK.ExistsAll(ctx, paths) {
		if node.Err == nil {
			owners[partitions[i]] = owner{threads[partitions[i]], node.Stat.EphemeralOwner}
		} else if !errors.Is(node.Err, zksession.ErrNoNode) {
			return nil, node.Err
		}
	}
	return owners, nil
}

// ignoreStrays drops the error of a listing if it only names nodes that no
// consumer would have written. They are no reason to keep a group from reading.
func (g Group) ignoreStrays(ctx context.Context, err error, listed bool) error {
	if _, failed := errors.AsType[*zksession.Error](err); failed || err != nil && !listed {
		return err
	}
	return cmp.Or(ctx.Err(), g.ZK.Err())
}

func (g Group) leftInZooKeeper(ctx context.Context, storage znodes.Storage) (remaining, error) {
	members, err := znodes.Members(ctx, g.ZK, g.ID)
	left := remaining{obstacle: cmp.Or(switchObstacle(members, storage), leftoverRegistration(members))}
	for _, m := range members {
		left.who = append(left.who, m.ID)
	}
	if err != nil || len(members) > 0 {
		return left, err
	}
	// A member whose registration someone has deleted may still be reading.
	owners, err := g.owners(ctx)
	for _, o := range owners {
		if o.session != 0 {
			left.who = append(left.who, o.thread)
		}
	}
	slices.Sort(left.who)
	left.who = slices.Compact(left.who)
	return left, err
}

// zooKeeperGroup is the members in ZooKeeper, what they subscribe to, and who owns it.
type zooKeeperGroup struct {
	members []znodes.Member
	readers map[string][]znodes.Member // by topic, whether or not it exists
	// partitions are those of the subscribed topics, in order.
	partitions []kafka.TopicPartition
	owners     map[kafka.TopicPartition]owner
}

func (g Group) readZooKeeperGroup(ctx context.Context) (z zooKeeperGroup, err error) {
	// Owners come first, so that the member behind each is registered or has left.
	if z.owners, err = g.owners(ctx); err != nil {
		return z, err
	}
	if z.members, err = znodes.Members(ctx, g.ZK, g.ID); err != nil {
		return z, err
	}
	topics, err := znodes.Topics(ctx, g.ZK)
	if err != nil {
		return z, err
	}
	// Members do not publish exclude.internal.topics, so an owner is the only sign.
	topics = slices.DeleteFunc(topics, func(topic string) bool {
		return topicfilter.IsInternal(topic) && z.owners[kafka.TopicPartition{Topic: topic}].session == 0
	})
	z.readers = map[string][]znodes.Member{}
	var matcher topicfilter.Matcher
	for _, m := range z.members {
		streams, _ := matcher.Expand(ctx, m.Subscription, topics, false) // its peers also leave such a member out
		for topic := range streams {
			z.readers[topic] = append(z.readers[topic], m)
		}
	}
	if err := ctx.Err(); err != nil {
		return z, err
	}
	z.partitions, err = g.partitionsOf(ctx, slices.Collect(maps.Keys(z.readers)))
	return z, err
}

// partitionsOf lists, in order, the partitions of those topics that exist.
func (g Group) partitionsOf(ctx context.Context, topics []string) (partitions []kafka.TopicPartition, err error) {
	slices.Sort(topics)
	topics = slices.DeleteFunc(slices.Compact(topics), func(topic string) bool { return znodes.CheckTopic(topic) != nil })
	existing, err := znodes.Partitions(ctx, g.ZK, topics...)
	for _, topic := range topics {
		for _, p := range existing[topic] {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return partitions, err
}
