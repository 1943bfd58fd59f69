package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupcheck"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Support is what every live broker can do.
type Support struct {
	Offsets     bool `json:"offsets"`     // from 0.8.2
	Coordinator bool `json:"coordinator"` // from 0.9
}

func (g Group) support(ctx context.Context) (Support, error) {
	meta, err := g.Brokers.Metadata(ctx, []string{})
	if err != nil {
		return Support{}, err
	}
	all := Support{Offsets: len(meta.Brokers) > 0, Coordinator: len(meta.Brokers) > 0}
	for _, node := range meta.Brokers {
		err := g.Brokers.Call(ctx, node.Addr, func(conn *broker.Conn) error {
			_, offsets := conn.Max(kmsg.FindCoordinator.Int16())
			_, groups := conn.Max(kmsg.JoinGroup.Int16())
			all = Support{Offsets: all.Offsets && offsets, Coordinator: all.Coordinator && groups}
			return nil
		})
		if err != nil {
			return Support{}, fmt.Errorf("broker %d: %w", node.ID, err)
		}
	}
	return all, nil
}

// planSwitch checks all that can be checked while the members still read.
func (g Group) planSwitch(ctx context.Context, old znodes.Marker) (next znodes.Marker, ids []string, err error) {
	members, err := znodes.Members(ctx, g.ZK, g.ID)
	if err != nil {
		return next, nil, err
	}
	if len(members) == 0 {
		return next, nil, refuse("the group '%s' has no members in ZooKeeper; start them, or use copy-offsets for a stopped group", g.ID)
	}
	next = znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: storageOf(members[0])}
	if obstacle := switchObstacle(members, next.Storage); obstacle != "" {
		return next, nil, refuse("%s", obstacle)
	}
	if err := g.checkCoordinator(ctx); err != nil {
		return next, nil, err
	}
	if next.Baseline, err = g.zooKeeperBaseline(ctx); err != nil {
		return next, nil, err
	}
	next.Baseline = lowest(old.Baseline, next.Baseline)
	_, damage, err := g.readStores(ctx, next.Baseline)
	if damage != nil && next.Storage != znodes.KafkaStorage {
		err = refuse("mend these offsets first: %w", damage)
	}
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return next, ids, err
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

// zooKeeperBaseline counts, for each subscribed topic, the partitions that are
// older than its first claim, first offset and oldest reader, as a claim does.
func (g Group) zooKeeperBaseline(ctx context.Context) (map[string]int32, error) {
	snap, err := groupcheck.Load(ctx, g.ZK, g.ID)
	if err != nil {
		return nil, err
	}
	var paths []string
	readers := map[string][]string{}
	for _, m := range snap.Members {
		paths = append(paths, g.ID.Member(m.ID))
		for topic := range m.Streams {
			readers[topic] = append(readers[topic], g.ID.Member(m.ID))
		}
	}
	for topic := range readers {
		paths = append(paths, g.ID.TopicEpochs(topic), g.ID.TopicOffsets(topic))
		for _, p := range snap.Partitions[topic] {
			paths = append(paths, znodes.PartitionStatePath(kafka.TopicPartition{Topic: topic, Partition: p}))
		}
	}
	created := map[string]int64{}
	for i, node := range g.ZK.ExistsAll(ctx, paths) {
		created[paths[i]] = node.Stat.Czxid
		if errors.Is(node.Err, zksession.ErrNoNode) {
			created[paths[i]] = math.MaxInt64
		} else if node.Err != nil {
			return nil, node.Err
		}
	}
	baseline := map[string]int32{}
	for topic, members := range readers {
		since := min(created[g.ID.TopicEpochs(topic)], created[g.ID.TopicOffsets(topic)])
		for _, path := range members {
			since = min(since, created[path])
		}
		baseline[topic] = 0
		for _, p := range snap.Partitions[topic] {
			if created[znodes.PartitionStatePath(kafka.TopicPartition{Topic: topic, Partition: p})] < since {
				baseline[topic] = p + 1
			}
		}
	}
	return baseline, nil
}

func (g Group) planRollback(ctx context.Context, old znodes.Marker) (next znodes.Marker, ids []string, err error) {
	d, err := g.settledInKafka(ctx)
	if err != nil {
		return next, nil, err
	}
	if obstacle := rollbackObstacle(d); obstacle != "" {
		return next, nil, refuse("%s, so it cannot follow", obstacle)
	}
	next = znodes.Marker{Phase: znodes.LeavingKafka, Storage: old.Storage, Baseline: maps.Clone(old.Baseline)}
	for _, m := range d.Members {
		next.Baseline = lowest(next.Baseline, m.Baseline)
		ids = append(ids, consumerID(m))
	}
	return next, slices.Compact(ids), nil
}

// settledInKafka waits out a rebalance, during which members are only names.
func (g Group) settledInKafka(ctx context.Context) (kafkamember.Description, error) {
	for {
		d, err := kafkamember.Describe(ctx, g.Brokers, string(g.ID))
		if err != nil || d.State == kafkamember.Stable || len(d.Members) == 0 {
			return d, err
		}
		if !retry.Sleep(ctx, commandPause) {
			return d, refuse("the group keeps rebalancing: %w", ctx.Err())
		}
	}
}

// consumerID is the name that a member which follows the marker has in ZooKeeper.
func consumerID(m kafkamember.MemberDescription) string {
	_, id, _ := strings.Cut(string(m.UserData), " ")
	return id
}
