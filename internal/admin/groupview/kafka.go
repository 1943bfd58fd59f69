package groupview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zkconsumer/zkconsumer/internal/admin/commitlog"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// groupsAtOnce is also how many connections a broker may get.
const groupsAtOnce = 8

// Index says which groups the brokers know, so that they need not be asked about
// each of thousands.
type Index struct {
	Meta *broker.Metadata
	// Coordinates says that the brokers can coordinate groups, as from Kafka 0.9.
	Coordinates bool
	// Log has the end of the offsets topic, and LogErr says why not all of it.
	Log    *commitlog.Log
	LogErr error
	// Err says why some groups may be missing.
	Err error
	// Quick settles, on brokers that cannot list a group's offsets, for those in
	// the topics that the group is known to read.
	Quick bool

	listed map[string]string
	// listsAll says that listed has every group with offsets, and that the brokers
	// can list those. That is so from Kafka 0.10.2 on.
	listsAll bool
}

// ReadIndex fails if no broker answers. With a log, it brings that up to date;
// otherwise it reads one only if the brokers cannot list their groups.
func (src Source) ReadIndex(ctx context.Context, log *commitlog.Log) (*Index, error) {
	meta, err := src.Brokers.Metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	x := &Index{Meta: meta, Log: log}
	var listErr error
	if x.listed, listErr = src.Brokers.Groups(ctx); errors.Is(listErr, broker.ErrUnsupported) {
		listErr = nil
	} else {
		x.Coordinates = len(meta.Brokers) > 0
	}
	x.listsAll = listErr == nil && src.Brokers.AnyBroker(ctx, func(conn *broker.Conn) error {
		if version, _ := conn.Max(kmsg.OffsetFetch.Int16()); version < 2 {
			return broker.ErrUnsupported
		}
		return nil
	}) == nil
	x.Err = listErr
	for _, p := range meta.Partitions[broker.OffsetsTopic] {
		x.Err = errors.Join(x.Err, x.requireLeader(p))
		if x.Err != nil {
			break
		}
	}
	if log == nil {
		x.Log = new(commitlog.Log)
	}
	if log != nil || !x.listsAll {
		x.LogErr = x.Log.Update(ctx, src.Brokers, meta)
	}
	return x, ctx.Err()
}

func (x *Index) requireLeader(partition int32) error {
	tp := kafka.TopicPartition{Topic: broker.OffsetsTopic, Partition: partition}
	if _, led := x.Meta.Leaders[tp]; !led {
		return fmt.Errorf("%v has no leader, so its groups have no coordinator", tp)
	}
	return nil
}

// Groups lists the groups that may have members or offsets in Kafka.
func (x *Index) Groups() []string {
	ids := slices.Collect(maps.Keys(x.listed))
	if !x.listsAll {
		ids = slices.AppendSeq(ids, x.Log.Groups())
	}
	return ids
}

// ReadKafka fills in what the brokers hold of the groups, after ReadZooKeeper.
// Trouble goes into each group. The index may be nil.
func (src Source) ReadKafka(ctx context.Context, groups []*Group, x *Index) {
	var indexErr error
	if x == nil && len(groups) > groupsAtOnce {
		x, indexErr = src.ReadIndex(ctx, nil)
	}
	if len(groups) > groupsAtOnce {
		// Otherwise each group in turn would wait out a timeout of its own.
		var stop context.CancelFunc
		ctx, stop = retry.WithSilenceTimeout(ctx, src.Brokers.Timeout()+time.Second)
		defer stop()
	}
	var pool errgroup.Group
	pool.SetLimit(groupsAtOnce)
	for _, g := range groups {
		if g.Kafka = (InKafka{Err: indexErr}); indexErr == nil {
			pool.Go(func() error {
				g.Kafka.Err = src.readKafka(ctx, g, x)
				return nil
			})
		}
	}
	_ = pool.Wait()
}

func (src Source) readKafka(ctx context.Context, g *Group, x *Index) (err error) {
	k, describe := &g.Kafka, true
	var partitions []kafka.TopicPartition // nil stands for all
	if x != nil {
		n := len(x.Meta.Partitions[broker.OffsetsTopic])
		if n > 0 {
			if err := x.requireLeader(commitlog.PartitionOf(g.ID, n)); err != nil {
				return err
			}
		}
		k.ProtocolType, describe = x.listed[g.ID]
		if !describe && (x.listsAll || n == 0 && x.Err == nil) {
			return nil
		}
		if describe = describe || x.Err != nil; !x.listsAll {
			partitions = x.candidates(g)
		}
	}
	if partitions == nil {
		k.Offsets, err = kafkaoffsets.ReadAll(ctx, src.Brokers, g.ID)
	} else {
		k.Offsets, err = kafkaoffsets.Read(ctx, src.Brokers, g.ID, partitions)
	}
	if err == nil {
		k.Sealed, err = src.sealed(ctx, g)
	}
	if err == nil && describe {
		k.Description, err = kafkamember.Describe(ctx, src.Brokers, g.ID)
	}
	if err == nil && k.State == kafkamember.Dead && k.Exists() {
		err = src.Brokers.OnCoordinator(ctx, g.ID, func(conn *broker.Conn) error { return describeModern(conn, g) })
	}
	return err
}

// sealed costs a request only for a stopped group that has come back from a switch.
func (src Source) sealed(ctx context.Context, g *Group) (bool, error) {
	z := &g.ZooKeeper
	if z.Marker.Storage == "" || z.Marker.Phase != znodes.InZooKeeper || len(z.Members) > 0 || len(g.Kafka.Offsets) == 0 {
		return false, nil
	}
	entries, err := kafkaoffsets.Inspect(ctx, src.Brokers, g.ID, kafka.Sorted(g.Kafka.Offsets))
	for _, entry := range entries {
		if entry.Metadata == kafkaoffsets.Seal {
			return true, err
		}
	}
	return false, err
}

// describeModern asks about a group of Kafka 4's own protocol, which the usual
// request calls dead whatever its members.
func describeModern(conn *broker.Conn, g *Group) error {
	resp, err := broker.Send[*kmsg.ConsumerGroupDescribeResponse](conn, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.ID}}, 0)
	if errors.Is(err, broker.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	for _, described := range resp.Groups {
		if code := kafka.Code(described.ErrorCode); code == kafka.GroupIDNotFound || code == kafka.UnsupportedVersion {
			return nil
		} else if code != kafka.NoError {
			return broker.CodeError(code)
		}
		g.Kafka.Description = kafkamember.Description{State: described.State, Strategy: described.AssignorName}
		for _, m := range described.Members {
			member := kafkamember.MemberDescription{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Topics: m.SubscribedTopics}
			for _, topic := range m.Assignment.TopicPartitions {
				if !slices.Contains(member.Topics, topic.Topic) { // matched by an expression
					member.Topics = append(member.Topics, topic.Topic)
				}
				for _, p := range topic.Partitions {
					member.Partitions = append(member.Partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: p})
				}
			}
			g.Kafka.Members = append(g.Kafka.Members, member)
		}
	}
	return nil
}

// candidates lists the partitions in which a group may have an offset, or nil for any.
func (x *Index) candidates(g *Group) []kafka.TopicPartition {
	commits, whole := x.Log.Commits(g.ID)
	if !whole && (!x.Quick || x.LogErr != nil) {
		return nil
	}
	topics := map[string]bool{}
	for tp := range commits {
		topics[tp.Topic] = true
	}
	if !whole || len(commits) > 0 {
		for _, topic := range g.Topics() {
			topics[topic] = true
		}
	}
	partitions := []kafka.TopicPartition{}
	for topic := range topics {
		for _, p := range x.Meta.Partitions[topic] {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return partitions
}

// Read reads groups from both stores. It does not turn to the brokers if ZooKeeper
// shows that they hold no group, so it then works while they are down.
func (src Source) Read(ctx context.Context, ids ...string) ([]*Group, error) {
	return src.ReadStore(ctx, "", ids...)
}

// ReadStore is Read, and leaves the brokers alone if only is ZooKeeper.
func (src Source) ReadStore(ctx context.Context, only Store, ids ...string) ([]*Group, error) {
	groups := src.NewGroups(ids...)
	if err := src.ReadZooKeeper(ctx, groups); err != nil || only == ZooKeeper {
		return groups, err
	}
	used, err := src.UsesKafka(ctx)
	if used {
		src.ReadKafka(ctx, groups, nil)
	}
	return groups, errors.Join(err, ctx.Err())
}

// UsesKafka reports false if no group has ever had members or offsets in Kafka.
func (src Source) UsesKafka(ctx context.Context) (bool, error) {
	if src.ZK == nil {
		return true, nil
	}
	found, _, err := src.ZK.Exists(ctx, znodes.TopicPath(broker.OffsetsTopic))
	return found, err
}

// ReadAll is Read for the groups in ZooKeeper, those in Kafka, or both. Groups
// returned beside an error are good.
func (src Source) ReadAll(ctx context.Context, inZooKeeper, inKafka bool, keep func(id string) bool) (groups []*Group, err error) {
	var ids []string
	if inZooKeeper && src.ZK != nil {
		if ids, err = znodes.Groups(ctx, src.ZK); err != nil {
			return nil, err
		}
	}
	used, err := src.UsesKafka(ctx)
	if err != nil {
		return nil, err
	}
	var x *Index
	var indexErr error
	if used {
		x, indexErr = src.ReadIndex(ctx, nil)
	}
	if err = indexErr; x != nil && inKafka {
		ids, err = append(ids, x.Groups()...), x.Incomplete()
	}
	groups = src.NewGroups(slices.DeleteFunc(ids, func(id string) bool { return keep != nil && !keep(id) })...)
	if err := src.ReadZooKeeper(ctx, groups); err != nil {
		return nil, err
	}
	for _, g := range groups {
		g.Kafka.Err = indexErr
	}
	if x != nil {
		src.ReadKafka(ctx, groups, x)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !inKafka {
		err = nil
	}
	return slices.DeleteFunc(groups, func(g *Group) bool { return errors.Is(g.Require(), znodes.ErrNoGroup) }), err
}

// Incomplete says why Groups may lack some.
func (x *Index) Incomplete() error {
	if x.Err == nil && !x.listsAll {
		return x.LogErr
	}
	return x.Err
}
