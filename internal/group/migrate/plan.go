package migrate

import (
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// positions holds offsets with their landmarks. A negative offset stands for none.
type positions map[kafka.TopicPartition]kafka.Position

func (p positions) get(tp kafka.TopicPartition) kafka.Position {
	if at, ok := p[tp]; ok && at.Offset >= 0 {
		return at
	}
	return kafka.Position{Offset: none}
}

// stores is what both stores hold for the partitions that exist.
type stores struct {
	partitions       []kafka.TopicPartition
	zooKeeper, kafka positions
	// outdated lists the partitions whose offset in ZooKeeper was of an earlier topic.
	outdated []kafka.TopicPartition
	// sealed has the partitions whose entry in Kafka carries the seal of a rollback.
	sealed map[kafka.TopicPartition]bool
}

// expired lists the partitions that have an offset in ZooKeeper and none in Kafka.
// A switch leaves both stores alike, so in a switched group Kafka has dropped them.
func (s stores) expired() (partitions []kafka.TopicPartition) {
	for _, tp := range s.partitions {
		if s.zooKeeper.get(tp).Offset != none && s.kafka.get(tp).Offset == none {
			partitions = append(partitions, tp)
		}
	}
	return partitions
}

// planCopy returns the writes that a copying phase still needs. Those to Kafka
// carry the seal in a rollback, and remove it in a switch.
//
// The offsets that the members were using win, whether the other store's are
// higher or lower. Nothing is erased in ZooKeeper: Kafka's offsets expire, and an
// older offset repeats messages where none at all could skip them.
func planCopy(m znodes.Marker, s stores) (toZooKeeper, toKafka positions) {
	toZooKeeper, toKafka = positions{}, positions{}
	storage, seal := Evidence{Marker: m}.InUse(), m.Phase.RollingBack()
	for _, tp := range s.partitions {
		inZooKeeper, inKafka := s.zooKeeper.get(tp), s.kafka.get(tp)
		want, other := kafka.Position{Offset: none}, kafka.Position{Offset: none}
		switch _, from := Choose(storage, inZooKeeper.Offset, inKafka.Offset); from {
		case znodes.ZooKeeperStorage:
			want, other = inZooKeeper, inKafka
		case znodes.KafkaStorage:
			want, other = inKafka, inZooKeeper
		}
		// Where members wrote both stores, an offset without a landmark is of the same log
		// as ZooKeeper's, even if that lags, and after the switch nothing would show that.
		if !seal && (storage == znodes.DualStorage || s.sealed[tp]) && want.Landmark == (kafka.Landmark{}) {
			if slices.Contains(s.outdated, tp) {
				want = inZooKeeper
			} else if want.Offset != none {
				want.Landmark = inZooKeeper.Landmark
			}
		}
		if want.Landmark == (kafka.Landmark{}) && other.Offset == want.Offset {
			want = other // a sealed entry has no room for a landmark, and JVM members write none
		}
		if want.Offset != none && want != inZooKeeper {
			toZooKeeper[tp] = want
		}
		if seal {
			want.Landmark = kafka.Landmark{}
		}
		if want != inKafka || seal != s.sealed[tp] {
			toKafka[tp] = want
		}
	}
	return toZooKeeper, toKafka
}
