//go:build unix

package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

var withCoordinator = realcluster.ShareFunc(func(ctx context.Context) (*realcluster.Cluster, error) {
	return realcluster.StartForCoordinator(ctx, realcluster.Options{Version: realcluster.Kafka41, Proxied: true})
})

func TestCoordinator(t *testing.T) {
	cluster := withCoordinator.Get(t)
	client := broker.NewCluster(broker.Options{}, broker.Seeds(cluster.Addrs()...))
	defer client.Close()
	newRun(t, scenario{
		cluster: cluster,
		backend: inKafka{client},
		groups: []map[string]string{
			{"auto.offset.reset": "smallest", "partition.assignment.strategy": "range"},
			{"auto.offset.reset": "largest", "partition.assignment.strategy": "roundrobin"},
		},
		groupFaults:  memberFaults,
		serverFaults: brokerFaults,
	}, seed(t)).play(*faultsFlag)
}

// inKafka is the backend of a group under the coordinator. A member's name is its client id.
type inKafka struct{ client *broker.Cluster }

func (inKafka) properties(g *group, m *member) (map[string]string, error) {
	for _, b := range g.cluster.Brokers {
		link, err := m.route(b.Switch.Target())
		if err != nil {
			return nil, err
		}
		b.Switch.Divert(m.name, link)
	}
	return map[string]string{
		"bootstrap.servers": g.cluster.Bootstrap(), "group.id": g.name, "client.id": m.name,
		"session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "heartbeat.interval.ms": "200",
		"metadata.max.age.ms": "500", "offsets.channel.backoff.ms": "500",
	}, nil
}

func (k inKafka) members(ctx context.Context, g *group) (names []string, err error) {
	described, err := kafkamember.Describe(ctx, k.client, g.name)
	for _, m := range described.Members {
		names = append(names, m.ClientID)
	}
	return names, err
}

func (k inKafka) offsets(ctx context.Context, g *group) (map[int32]int64, error) {
	stored, err := kafkaoffsets.ReadAll(ctx, k.client, g.name)
	offsets := map[int32]int64{}
	for tp, offset := range stored {
		offsets[tp.Partition] = offset
	}
	return offsets, err
}

// ledger replays the offsets topic, which has one partition. It holds each
// commit, without its writer, and each generation's assignment.
func (inKafka) ledger(ctx context.Context, g *group) ([]history.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, err := g.cluster.EndOffsets(ctx, broker.OffsetsTopic)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(g.cluster.Addrs()...), kgo.ConsumeTopics(broker.OffsetsTopic))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	r := generations{group: g, owners: map[int32]holder{}}
	for next := int64(0); next < ends[0]; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if err := r.apply(record); err != nil {
				return nil, fmt.Errorf("offset %d of %s: %w", record.Offset, broker.OffsetsTopic, err)
			}
			next = record.Offset + 1
		}
	}
	return r.ledger, nil
}

// generations turns the records of the offsets topic into a group's ledger.
type generations struct {
	group  *group
	owners map[int32]holder
	ledger []history.Entry
}

type holder struct {
	name, memberID string
	coordinator    int32 // the leader epoch under which it got the partition
}

func (r *generations) apply(record *kgo.Record) error {
	const groupKey = 2
	switch version := binary.BigEndian.Uint16(record.Key); {
	case version < groupKey:
		var key kmsg.OffsetCommitKey
		var value kmsg.OffsetCommitValue
		if err := errors.Join(key.ReadFrom(record.Key), value.ReadFrom(record.Value)); err != nil || key.Group != r.group.name {
			return err
		}
		r.ledger = append(r.ledger, history.Entry{Kind: history.Commit, Partition: key.Partition, Offset: value.Offset, At: record.Timestamp})
	case version == groupKey:
		var key kmsg.GroupMetadataKey
		var value kmsg.GroupMetadataValue
		if err := errors.Join(key.ReadFrom(record.Key), value.ReadFrom(record.Value)); err != nil || key.Group != r.group.name {
			return err
		}
		r.end(record, value.Members)
		return r.begin(record, value.Members)
	}
	return nil
}

// end closes every claim. The log does not say why a member is gone, so only one
// that rejoined under the same coordinator is held to a clean handover.
func (r *generations) end(record *kgo.Record, next []kmsg.GroupMetadataValueMember) {
	for _, p := range slices.Sorted(maps.Keys(r.owners)) {
		owner, kind := r.owners[p], history.Expire
		rejoined := slices.ContainsFunc(next, func(m kmsg.GroupMetadataValueMember) bool { return m.MemberID == owner.memberID })
		if rejoined && owner.coordinator == record.LeaderEpoch {
			kind = history.Release
		}
		r.ledger = append(r.ledger, history.Entry{Kind: kind, Partition: p, Member: owner.name, At: record.Timestamp})
	}
	clear(r.owners)
}

func (r *generations) begin(record *kgo.Record, members []kmsg.GroupMetadataValueMember) error {
	for _, m := range members {
		var assignment kmsg.ConsumerMemberAssignment
		if len(m.Assignment) > 0 {
			if err := assignment.ReadFrom(m.Assignment); err != nil {
				return err
			}
		}
		for _, topic := range assignment.Topics {
			for _, p := range topic.Partitions {
				r.owners[p] = holder{m.ClientID, m.MemberID, record.LeaderEpoch}
				r.ledger = append(r.ledger, history.Entry{Kind: history.Claim, Partition: p, Member: m.ClientID, At: record.Timestamp})
			}
		}
	}
	return nil
}
