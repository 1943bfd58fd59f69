package migrate

import (
	"context"
	"errors"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Once the members have left their side, nobody reads until the move is over. So
// all that could hold it up is checked here, while they still read.

var errNoMembers = errors.New("has no members in ZooKeeper")

// prepareSwitch completes the marker that begins a switch, and returns the members' ids.
func (g Group) prepareSwitch(ctx context.Context, next *znodes.Marker) (ids []string, err error) {
	z, err := g.readZooKeeperGroup(ctx)
	if err != nil {
		return nil, err
	}
	if len(z.members) == 0 {
		return nil, refuse("the group '%s' %w; start them, or use copy-offsets for a stopped group", g.ID, errNoMembers)
	}
	next.Storage = storageOf(z.members[0])
	if obstacle := switchObstacle(z.members, next.Storage); obstacle != "" {
		return nil, refuse("%s", obstacle)
	}
	if err := g.checkCoordinator(ctx); err != nil {
		return nil, err
	}
	if err := g.checkOwners(ctx, z); err != nil {
		return nil, err
	}
	baseline, err := g.zooKeeperBaseline(ctx, z)
	if err != nil {
		return nil, err
	}
	next.Baseline = lowest(next.Baseline, baseline)
	_, damage, err := g.readStores(ctx, next.Baseline)
	if err == nil && damage != nil && next.Storage != znodes.KafkaStorage {
		err = refuse("mend these offsets first: %w", damage)
	}
	for _, m := range z.members {
		ids = append(ids, m.ID)
	}
	return ids, err
}

// checkOwners refuses a registration that nobody is behind, and an owner that is
// alive and no member, because the switch would wait for them.
func (g Group) checkOwners(ctx context.Context, z zooKeeperGroup) error {
	if obstacle := leftoverRegistration(z.members); obstacle != "" {
		return refuse("%s", obstacle)
	}
	known := map[int64]bool{0: true}
	for _, m := range z.members {
		known[m.Session] = true
	}
	for _, tp := range kafka.Sorted(z.owners) {
		o := z.owners[tp]
		if known[o.session] {
			continue
		}
		// It may be a member that has just left.
		found, stat, err := g.ZK.Exists(ctx, g.ID.Owner(tp))
		if err != nil {
			return err
		}
		if found && stat.EphemeralOwner == o.session {
			return refuse("%q owns %v, but is not registered as a member and would not follow; stop it", o.thread, tp)
		}
	}
	return nil
}

// checkCoordinator also makes the brokers create their offsets topic, which
// would otherwise lengthen the pause.
func (g Group) checkCoordinator(ctx context.Context) error {
	support, err := g.support(ctx)
	if err != nil {
		return err
	}
	if !support.Coordinator {
		return refuse("the brokers are too old: a group coordinator needs Kafka 0.9 or later on all of them")
	}
	if _, err := g.Brokers.Coordinator(ctx, broker.Group, string(g.ID)); err != nil {
		return refuse("%w", err)
	}
	left, err := g.leftInKafka(ctx)
	if err == nil && len(left.who) > 0 {
		return refuse("the coordinator already has a group '%s', with the member %s", g.ID, left.who[0])
	}
	return err
}

// ExpiryWarning says what a switched group has to fear that one in ZooKeeper has not.
func (g Group) ExpiryWarning(ctx context.Context) string {
	limit := "by default 1440 before Kafka 2.0"
	if minutes := g.offsetsRetention(ctx); minutes != "" {
		limit = minutes + " on these brokers"
	}
	return "Kafka deletes the offsets of a group that is stopped for longer than offsets.retention.minutes (" + limit + "). " +
		"Members with zookeeper.connect then read from the beginning, and report it. Members without it cannot tell the group from a new one: " +
		"give them auto.offset.reset=earliest, or they will skip the backlog"
}

// prepareRollback completes the marker that begins a rollback, and returns the
// members' consumer ids.
func (g Group) prepareRollback(ctx context.Context, next *znodes.Marker) (ids []string, err error) {
	members, err := g.settledMembers(ctx)
	if err != nil {
		return nil, err
	}
	if obstacle := rollbackObstacle(members); obstacle != "" {
		return nil, refuse("%s, so it cannot follow", obstacle)
	}
	var topics []string
	for _, m := range members {
		next.Baseline = lowest(next.Baseline, m.baseline)
		ids, topics = append(ids, m.consumerID), append(topics, m.topics...)
	}
	if err := g.checkLeftovers(ctx, topics); err != nil {
		return nil, err
	}
	_, _, err = g.readStores(ctx, next.Baseline) // a damaged offset node is written over
	return slices.Compact(ids), err
}

// checkLeftovers refuses persistent nodes that would keep the members from some
// partitions of these topics, once they are back in ZooKeeper.
func (g Group) checkLeftovers(ctx context.Context, topics []string) error {
	z, err := g.readZooKeeperGroup(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if obstacle := leftoverRegistration(z.readers[topic]); obstacle != "" {
			return refuse("%s", obstacle)
		}
	}
	for _, tp := range kafka.Sorted(z.owners) {
		if z.owners[tp].session == 0 && slices.Contains(topics, tp.Topic) {
			return refuse("the owner node %s belongs to no session, and must be deleted", g.ID.Owner(tp))
		}
	}
	return nil
}

// settledMembers waits out a rebalance, during which members are only names.
func (g Group) settledMembers(ctx context.Context) ([]coordinatorMember, error) {
	for {
		members, rebalancing, err := g.coordinatorMembers(ctx)
		if err != nil || !rebalancing {
			return members, err
		}
		if !retry.Sleep(ctx, commandPause) {
			return nil, refuse("the group keeps rebalancing: %w", ctx.Err())
		}
	}
}
