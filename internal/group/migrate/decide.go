package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// The decisions, as functions of the marker and of what was observed.

const (
	// feature is how a member says, in its registration and in its subscription's
	// user data, that it follows markers of version 1.
	feature = "migrate"
	// storageFeature is followed by a znodes.Storage.
	storageFeature = "storage="
)

// side is a membership that a member may be in.
type side int

const (
	neither side = iota
	zooKeeperSide
	kafkaSide
)

func sideOf(phase znodes.Phase) side {
	switch phase {
	case znodes.InZooKeeper:
		return zooKeeperSide
	case znodes.InKafka:
		return kafkaSide
	}
	return neither
}

// storageOf returns where a member keeps its offsets, or "" if it cannot follow a switch.
func storageOf(m znodes.Member) znodes.Storage {
	for _, f := range m.Features {
		if storage, ok := strings.CutPrefix(f, storageFeature); ok && slices.Contains(m.Features, feature) {
			return znodes.Storage(storage)
		}
	}
	return ""
}

// switchObstacle says why these members cannot all follow a switch, or "".
func switchObstacle(members []znodes.Member, storage znodes.Storage) string {
	for _, m := range members {
		switch {
		case m.Err != nil:
			return fmt.Sprintf("the registration of %s cannot be read", m.ID)
		case !m.Ours:
			return fmt.Sprintf("%s is a JVM member", m.ID)
		case storageOf(m) == "":
			return fmt.Sprintf("%s runs a release of zkconsumer that cannot follow", m.ID)
		}
	}
	for _, m := range members {
		if own := storageOf(m); own != storage {
			return fmt.Sprintf("the members differ in offsets.storage or dual.commit.enabled: %s has %s, and another %s", m.ID, own, storage)
		}
	}
	return ""
}

func follows(m kafkamember.MemberDescription) bool {
	return m.Ours && slices.Contains(strings.Fields(string(m.UserData)), feature)
}

// rollbackObstacle says why the coordinator's members cannot all follow a
// rollback, or "". During a rebalance the brokers do not say who they are.
func rollbackObstacle(d kafkamember.Description) string {
	for _, m := range d.Members {
		switch {
		case d.State != kafkamember.Stable, follows(m):
		case m.Ours:
			return fmt.Sprintf("%s (on %s) has no zookeeper.connect", m.ID, m.Host)
		default:
			return fmt.Sprintf("%s (on %s) is another client", m.ID, m.Host)
		}
	}
	return ""
}

// remaining is what is left of the side that the group is leaving.
type remaining struct {
	// who names members and owners.
	who []string
	// obstacle says why one of them will never leave.
	obstacle string
}

// afterLeaving returns the marker that follows a leaving phase, and false while
// the group has to wait. With an obstacle it goes back, so that delivery does.
func afterLeaving(m znodes.Marker, left remaining) (znodes.Marker, bool) {
	name, back, on := "switch", znodes.InZooKeeper, znodes.CopyingToKafka
	if m.Phase == znodes.LeavingKafka {
		name, back, on = "rollback", znodes.InKafka, znodes.CopyingToZooKeeper
	}
	switch {
	case left.obstacle != "":
		m.Phase, m.Reason = back, fmt.Sprintf("the %s was called off, because %s", name, left.obstacle)
	case len(left.who) == 0:
		m.Phase = on
	default:
		return m, false
	}
	return m, true
}

type (
	offsets map[kafka.TopicPartition]int64
	entries map[kafka.TopicPartition]kafkaoffsets.Entry
)

// stores is what both stores hold for the partitions that exist.
type stores struct {
	partitions []kafka.TopicPartition
	zooKeeper  offsets
	kafka      entries
}

func (s stores) get(tp kafka.TopicPartition) (inZooKeeper, inKafka int64) {
	inZooKeeper, inKafka = kafkaoffsets.None, kafkaoffsets.None
	if offset, ok := s.zooKeeper[tp]; ok {
		inZooKeeper = max(offset, inZooKeeper)
	}
	if entry, ok := s.kafka[tp]; ok {
		inKafka = max(entry.Offset, inKafka)
	}
	return inZooKeeper, inKafka
}

// planCopy returns the writes that a copying phase still needs. The offsets that
// the members were using win, whether the other store's are higher or lower.
// Nothing is erased in ZooKeeper: Kafka's offsets expire, and an older offset
// repeats messages where none at all could skip them.
func planCopy(m znodes.Marker, s stores) (toZooKeeper offsets, toKafka entries) {
	toZooKeeper, toKafka = offsets{}, entries{}
	for _, tp := range s.partitions {
		inZooKeeper, inKafka := s.get(tp)
		want, seal := inKafka, m.Phase == znodes.CopyingToZooKeeper
		switch {
		case seal:
		case m.Storage == znodes.ZooKeeperStorage:
			want = inZooKeeper
		case m.Storage == znodes.DualStorage:
			want = max(inZooKeeper, inKafka)
		}
		if want >= 0 && want != inZooKeeper {
			toZooKeeper[tp] = want
		}
		if want != inKafka || seal != (s.kafka[tp].Metadata == kafkaoffsets.Seal) {
			entry := kafkaoffsets.Entry{Offset: want}
			if seal {
				entry.Metadata = kafkaoffsets.Seal
			}
			toKafka[tp] = entry
		}
	}
	return toZooKeeper, toKafka
}

// lowest merges baselines.
func lowest(a, b map[string]int32) map[string]int32 {
	merged := map[string]int32{}
	maps.Copy(merged, a)
	for topic, n := range b {
		if old, ok := merged[topic]; !ok || n < old {
			merged[topic] = n
		}
	}
	return merged
}

// added reports whether a partition came after the group began to read. For a
// member that has moved with its subscription, a topic that the marker lacks is
// one that did not exist then.
func added(m znodes.Marker, tp kafka.TopicPartition, moved bool) bool {
	if n, ok := m.Baseline[tp.Topic]; ok {
		return tp.Partition >= n
	}
	return moved && len(m.Baseline) > 0
}
