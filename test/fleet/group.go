package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// group reads one topic, of which only partition 0 has messages.
type group struct {
	*Fleet
	Row
	topic  string
	author broker.GroupMember // of its commits to Kafka
}

func (g *group) create(ctx context.Context) error {
	if g.topic, g.author = g.prefix+"-busy", broker.Outsider(g.Group); g.Verdict == "losing data" {
		g.topic = g.prefix + "-trimmed"
	}
	if err := g.join(ctx); err != nil {
		return err
	}
	offsets := map[int32]int64{}
	for p := range int32(g.Partitions) {
		offsets[p] = 0
	}
	if g.Store == "kafka" {
		return g.commit(ctx, offsets)
	}
	parent := znodes.Group(g.Group).TopicOffsets(g.topic)
	if g.Kind == "storm" {
		parent = znodes.Group(g.Group).Root()
	}
	var ops []zksession.Op
	for p := range offsets {
		path, data := g.node(p, 0)
		ops = append(ops, zksession.CreateOp(path, data, zksession.Persistent))
	}
	if err := g.zk.EnsurePath(ctx, parent); err != nil {
		return err
	}
	return g.zk.Sequence(ctx, nil, ops)
}

func (g *group) node(partition int32, offset int64) (path string, data []byte) {
	if g.Kind == "storm" {
		return fmt.Sprintf("/consumers/%s/partition_%d", g.Group, partition), fmt.Appendf(nil,
			`{"topology":{"id":"t-1","name":"t"},"offset":%d,"partition":%d,"broker":{"host":"localhost","port":9092},"topic":%q}`, offset, partition, g.topic)
	}
	return fmt.Sprintf("/consumers/%s/offsets/%s/%d", g.Group, g.topic, partition), fmt.Append(nil, offset)
}

func (g *group) join(ctx context.Context) error {
	if g.Kind == "other client" {
		return g.joinCoordinator(ctx)
	}
	for i := range g.Members {
		ours := ""
		if g.Kind == "zkconsumer" || i == 1 {
			ours = `,"zkconsumer":{"version":1,"features":["migrate","storage=zookeeper"]}`
		}
		nodes := znodes.Group(g.Group)
		data := fmt.Appendf(nil, `{"version":1,"subscription":{%q:1},"pattern":"static","timestamp":"1"%s}`, g.topic, ours)
		if err := errors.Join(g.zk.EnsurePath(ctx, nodes.IDs()), g.zk.Create(ctx, nodes.Member(fmt.Sprint(g.Group, "_host-", i)), data, zksession.Ephemeral)); err != nil {
			return err
		}
	}
	return nil
}

// joinCoordinator sends no heartbeats: the session is long, and commits renew it.
func (g *group) joinCoordinator(ctx context.Context) error {
	const session = 5 * time.Minute
	if _, err := g.brokers.Coordinator(ctx, broker.Group, g.Group); err != nil {
		return err
	}
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{g.topic}}
	req := broker.JoinRequest{
		GroupMember: broker.GroupMember{Group: g.Group}, SessionTimeout: session, RebalanceTimeout: session, ProtocolType: "consumer",
		Protocols: []broker.GroupProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	joined, err := g.brokers.JoinGroup(ctx, req)
	if req.ID = joined.MemberID; errors.Is(err, kafka.MemberIDRequired) {
		joined, err = g.brokers.JoinGroup(ctx, req)
	}
	if err != nil {
		return err
	}
	g.author = broker.GroupMember{Group: g.Group, ID: joined.MemberID, Generation: joined.Generation}
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: g.topic, Partitions: []int32{0}}}}
	_, err = g.brokers.SyncGroup(ctx, g.author, map[string][]byte{joined.MemberID: assignment.AppendTo(nil)}, session)
	return err
}

// tick commits to Kafka, or returns the write to ZooKeeper. A group that is stuck
// goes on committing, as real ones do: the same offset again to Kafka, and to
// ZooKeeper that of another partition.
func (g *group) tick(ctx context.Context, n, end int64) ([]zksession.Op, error) {
	var partition int32
	var offset int64
	switch {
	case g.Verdict == "abandoned":
		return nil, nil
	case g.Verdict == "keeping up":
		offset = end
	case g.Verdict == "falling behind":
		offset = n
	case g.Store == "zookeeper":
		partition = 1
	}
	if g.Store == "kafka" {
		return nil, g.commit(ctx, map[int32]int64{partition: offset})
	}
	path, data := g.node(partition, offset)
	return []zksession.Op{zksession.SetOp(path, data, zksession.AnyVersion)}, nil
}

func (g *group) commit(ctx context.Context, offsets map[int32]int64) error {
	entries := map[kafka.TopicPartition]broker.GroupOffset{}
	for p, offset := range offsets {
		entries[kafka.TopicPartition{Topic: g.topic, Partition: p}] = broker.GroupOffset{Offset: offset, LeaderEpoch: broker.NoLeaderEpoch}
	}
	return g.brokers.OnCoordinator(ctx, g.Group, func(conn *broker.Conn) error {
		refused, err := conn.CommitGroupOffsets(g.author, entries, 0)
		for _, err := range refused {
			return err
		}
		return err
	})
}
