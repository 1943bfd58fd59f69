//go:build unix

package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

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

const cooperative = "cooperative-sticky"

func TestCoordinator(t *testing.T) {
	if *faultsFlag == 0 && os.Getenv("ZKCONSUMER_ALL_VERSIONS") == "" {
		t.Skip("it is slow: make chaos runs it")
	}
	t.Parallel()
	cluster := withCoordinator.Get(t)
	client := broker.NewCluster(broker.Options{}, broker.Seeds(cluster.Addrs()...))
	defer client.Close()
	newRun(t, scenario{
		cluster: cluster,
		backend: inKafka{client},
		static:  true,
		groups: []map[string]string{
			{"auto.offset.reset": "smallest", "partition.assignment.strategy": "range"},
			{"auto.offset.reset": "largest", "partition.assignment.strategy": "roundrobin"},
			{"auto.offset.reset": "largest", "partition.assignment.strategy": cooperative},
		},
		groupFaults:  append(slices.Clone(memberFaults), fault[*group]{"static restart", 4, (*group).restartStatic}),
		serverFaults: brokerFaults,
	}, seed(t)).play(*faultsFlag)
}

// restartStatic ends a static member, cleanly or not, and starts another in its place.
func (g *group) restartStatic(ctx context.Context) error {
	i := slices.IndexFunc(g.live, func(m *member) bool { return m.instance != "" })
	if i < 0 {
		if err := errors.Join(g.drop(g.pick()).leave(ctx), g.joinAs(fmt.Sprint("instance", len(g.all)))); err != nil {
			return err
		}
		i = len(g.live) - 1
	}
	m := g.live[i]
	if err := g.awaitListed(ctx, m, true); err != nil {
		return err
	}
	if g.drop(m); g.random.IntN(2) == 0 {
		m.kill()
	} else if err := m.leave(ctx); err != nil {
		return err
	}
	return g.joinAs(m.instance)
}

// inKafka is the backend of a group under the coordinator. A member's name is its client id, unless it is static.
type inKafka struct{ client *broker.Cluster }

func (inKafka) properties(g *group, m *member) (map[string]string, error) {
	for _, b := range g.cluster.Brokers {
		link, err := m.route(b.Switch.Target())
		if err != nil {
			return nil, err
		}
		b.Switch.Divert(m.name, link)
	}
	properties := map[string]string{
		"bootstrap.servers": g.cluster.Bootstrap(), "group.id": g.name, "client.id": m.name,
		"session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "heartbeat.interval.ms": "200",
		"metadata.max.age.ms": "500", "offsets.channel.backoff.ms": "500",
	}
	if m.instance != "" {
		properties["group.instance.id"] = m.instance
	}
	return properties, nil
}

func (g *group) nameOf(clientID, instance string, at time.Time) string {
	if instance == "" {
		return clientID
	}
	return g.nameAt(instance, at)
}

func (k inKafka) members(ctx context.Context, g *group) (names []string, err error) {
	described, err := kafkamember.Describe(ctx, k.client, g.name)
	for _, m := range described.Members {
		names = append(names, g.nameOf(m.ClientID, m.InstanceID, time.Now()))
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
	r := generations{group: g, names: map[string]string{}, owners: map[int32]holder{}}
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
	group      *group
	generation int32
	names      map[string]string // by member id
	owners     map[int32]holder
	ledger     []history.Entry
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
		return r.assign(record, value)
	}
	return nil
}

// assign applies one record of the group. A new generation of an eager group ends
// every claim. Otherwise a claim lasts until another member gets the partition: a
// cooperative member hands over after the generation that takes it away, and the
// return of a static member is recorded without a new generation.
func (r *generations) assign(record *kgo.Record, value kmsg.GroupMetadataValue) error {
	next, present := map[int32]holder{}, map[string]bool{}
	for _, m := range value.Members {
		present[m.MemberID] = true
		var assignment kmsg.ConsumerMemberAssignment
		if len(m.Assignment) > 0 {
			if err := assignment.ReadFrom(m.Assignment); err != nil {
				return err
			}
		}
		name := r.name(m, record.Timestamp)
		for _, topic := range assignment.Topics {
			for _, p := range topic.Partitions {
				next[p] = holder{name, m.MemberID, record.LeaderEpoch}
			}
		}
	}
	endsAll := value.Generation != r.generation && r.group.settings["partition.assignment.strategy"] != cooperative
	r.generation = value.Generation
	for _, p := range slices.Sorted(maps.Keys(r.owners)) {
		owner := r.owners[p]
		if successor, given := next[p]; !endsAll && present[owner.memberID] && (!given || successor.memberID == owner.memberID) {
			delete(next, p)
			continue
		}
		// The log does not say why a member is gone, so only one that is still there,
		// under the same coordinator, is held to a clean handover.
		kind := history.Expire
		if present[owner.memberID] && owner.coordinator == record.LeaderEpoch {
			kind = history.Release
		}
		r.ledger = append(r.ledger, history.Entry{Kind: kind, Partition: p, Member: owner.name, At: record.Timestamp})
		delete(r.owners, p)
	}
	for _, p := range slices.Sorted(maps.Keys(next)) {
		r.owners[p] = next[p]
		r.ledger = append(r.ledger, history.Entry{Kind: history.Claim, Partition: p, Member: next[p].name, At: record.Timestamp})
	}
	return nil
}

// name goes by when a member id was first recorded, which is while its process was the instance's latest.
func (r *generations) name(m kmsg.GroupMetadataValueMember, at time.Time) string {
	if r.names[m.MemberID] == "" {
		instance := ""
		if m.InstanceID != nil {
			instance = *m.InstanceID
		}
		r.names[m.MemberID] = r.group.nameOf(m.ClientID, instance, at)
	}
	return r.names[m.MemberID]
}
