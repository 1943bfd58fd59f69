package groupview

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Source is a cluster to read from.
type Source struct {
	// ZK is nil for a cluster that is reached through its brokers alone.
	ZK        *zksession.Session
	Brokers   *broker.Cluster
	Isolation broker.Isolation
	// Configured, if set, returns the storage that the operator's properties give
	// a group, or "". It counts where no member says.
	Configured func(group string) znodes.Storage
}

// Group is what both stores hold of one group.
type Group struct {
	ID        string
	ZooKeeper InZooKeeper
	Kafka     InKafka

	configured znodes.Storage
}

// InZooKeeper is a group's nodes.
type InZooKeeper struct {
	Exists bool
	// Root, IDs and OffsetsNode are of the group's node and two of its children.
	Root, IDs, OffsetsNode zksession.Stat
	Marker                 znodes.StoredMarker
	Members                []znodes.Member
	Offsets                map[kafka.TopicPartition]offsetnodes.Listed
	// Claimed and Committed have the topics below owners and below offsets.
	Claimed, Committed []string
	// Foreign has the nodes with data that no Kafka consumer writes.
	Foreign []ForeignNode
	// Err names what could not be read. Strays names nodes among the offsets that are none.
	Err, Strays error
}

// ForeignNode is a node that another program keeps below a group.
type ForeignNode struct {
	Path string
	Data []byte
	Stat zksession.Stat
	// Storm is set if the node is a position of Storm's Kafka spout.
	Storm *StormOffset
}

// StormOffset is the content of a spout's node partition_N.
type StormOffset struct {
	kafka.TopicPartition
	Offset int64
}

// InKafka is what the brokers hold of a group.
type InKafka struct {
	Offsets map[kafka.TopicPartition]int64
	kafkamember.Description
	// ProtocolType is "consumer" for a group that has had consumers under the
	// coordinator. It is known only through an Index.
	ProtocolType string
	// Sealed says that the group has no members in ZooKeeper, and that a rollback
	// keeps members under the coordinator from its offsets.
	Sealed bool
	Err    error
}

// Exists reports whether the brokers hold anything of the group.
func (k InKafka) Exists() bool { return len(k.Offsets)+len(k.Members) > 0 || k.ProtocolType != "" }

// NewGroups returns groups of which nothing has been read yet, in order and each once.
func (src Source) NewGroups(ids ...string) []*Group {
	groups := make([]*Group, 0, len(ids))
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		g := &Group{ID: id}
		g.ZooKeeper.Marker.Phase = znodes.InZooKeeper
		if src.Configured != nil {
			g.configured = src.Configured(id)
		}
		groups = append(groups, g)
	}
	return groups
}

// FitsZooKeeper reports whether a name can be that of one node. Kafka takes any
// name for a group, such as team/billing.
func FitsZooKeeper(name string) bool {
	return name != "" && !strings.Contains(name, "/") && zksession.CheckPath("/"+name) == nil
}

// Require fails unless the group is known to exist.
func (g *Group) Require() error {
	if g.ZooKeeper.Exists || g.Kafka.Exists() {
		return nil
	}
	if err := errors.Join(g.ZooKeeper.Err, g.Kafka.Err); err != nil {
		return fmt.Errorf("cannot find the consumer group '%s': %w", g.ID, err)
	}
	return fmt.Errorf("the consumer group '%s' %w", g.ID, znodes.ErrNoGroup)
}

// Storage says where the group keeps its offsets, by the members' own rule. It
// is "" if nothing says.
func (g *Group) Storage() znodes.Storage {
	z := &g.ZooKeeper
	storage := migrate.Evidence{
		Marker: z.Marker.Marker, Declared: migrate.DeclaredBy(z.Members),
		OnlyUnderCoordinator: len(z.Members) == 0 && len(g.Kafka.Members) > 0,
	}.InUse()
	if storage == "" {
		return g.configured
	}
	return storage
}

// Offset is the one from which a group goes on in a partition.
type Offset struct {
	// Value is negative, and Store empty, if there is none.
	Value int64
	Store Store
	// Other is the other store's offset, or negative.
	Other int64
}

// Offsets returns the offset that counts in each partition that has one.
func (g *Group) Offsets() map[kafka.TopicPartition]Offset {
	storage := g.Storage()
	offsets := make(map[kafka.TopicPartition]Offset, max(len(g.ZooKeeper.Offsets), len(g.Kafka.Offsets)))
	choose := func(tp kafka.TopicPartition) {
		inZooKeeper, inKafka := int64(-1), int64(-1)
		if node, ok := g.ZooKeeper.Offsets[tp]; ok && node.Err == nil {
			inZooKeeper = node.Offset
		}
		if offset, ok := g.Kafka.Offsets[tp]; ok {
			inKafka = offset
		}
		switch value, from := migrate.Choose(storage, inZooKeeper, inKafka); from {
		case znodes.KafkaStorage:
			offsets[tp] = Offset{value, Kafka, inZooKeeper}
		case znodes.ZooKeeperStorage:
			offsets[tp] = Offset{value, ZooKeeper, inKafka}
		}
	}
	for tp := range g.ZooKeeper.Offsets {
		choose(tp)
	}
	for tp := range g.Kafka.Offsets {
		choose(tp)
	}
	for _, node := range g.ZooKeeper.Foreign {
		if s := node.Storm; s != nil && offsets[s.TopicPartition].Store == "" {
			offsets[s.TopicPartition] = Offset{s.Offset, Storm, -1}
		}
	}
	return offsets
}

// Disagreement describes, for a group whose storage nothing tells, where its two
// stores differ. offsets is the result of Offsets.
func (g *Group) Disagreement(offsets map[kafka.TopicPartition]Offset) string {
	var differing []kafka.TopicPartition
	for tp, o := range offsets {
		if o.Other >= 0 && o.Other != o.Value {
			differing = append(differing, tp)
		}
	}
	if len(differing) == 0 || g.Storage() != "" {
		return ""
	}
	first := slices.MinFunc(differing, kafka.Compare)
	return fmt.Sprintf("the two stores of the group '%s' disagree on %d of its partitions, and nothing says which it uses, so the larger offset counts: %v is at %d in ZooKeeper and %d in Kafka",
		g.ID, len(differing), first, g.ZooKeeper.Offsets[first].Offset, g.Kafka.Offsets[first])
}

// Topics lists, in order, those that the group has claimed or committed.
func (g *Group) Topics() []string {
	set := map[string]bool{}
	for _, topic := range g.ZooKeeper.Claimed {
		set[topic] = true
	}
	for tp := range g.ZooKeeper.Offsets {
		set[tp.Topic] = true
	}
	for _, node := range g.ZooKeeper.Foreign {
		if node.Storm != nil {
			set[node.Storm.Topic] = true
		}
	}
	for tp := range g.Kafka.Offsets {
		set[tp.Topic] = true
	}
	for _, m := range g.Kafka.Members {
		for _, tp := range m.Partitions {
			set[tp.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// LastWrite describes the node with an offset or foreign data that was written
// last. It is zero if there is none.
func (z *InZooKeeper) LastWrite() (last zksession.Stat) {
	for _, node := range z.Offsets {
		if node.Stat.Mzxid > last.Mzxid {
			last = node.Stat
		}
	}
	for _, node := range z.Foreign {
		if node.Stat.Mzxid > last.Mzxid {
			last = node.Stat
		}
	}
	return last
}

// MembersLeftAfter reports whether a member has come or gone since a write.
// Every change among the children of ids sets its Pzxid, and so does its creation.
func (z *InZooKeeper) MembersLeftAfter(write zksession.Stat) bool {
	return z.IDs.Pzxid > write.Mzxid
}

// NeedsZooKeeper reports whether a member under the coordinator still watches its
// group's marker. Only such a member says, in its user data, that it can roll back.
func NeedsZooKeeper(m kafkamember.MemberDescription) bool { return m.Ours && len(m.UserData) > 0 }

// Moved reports whether the group has gone to another cluster. ZooKeeper.Err says where.
func (g *Group) Moved() bool {
	_, moved := errors.AsType[*znodes.MovedError](g.ZooKeeper.Err)
	return moved
}
