package migrate

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/zkgroup"
)

func TestPlanCopy(t *testing.T) {
	const none, on, back = kafkaoffsets.None, zkgroup.CopyingToKafka, zkgroup.CopyingToZooKeeper
	tp := kafka.TopicPartition{Topic: "t"}
	for _, c := range []struct {
		phase         zkgroup.Phase
		storage       zkgroup.Storage
		before, after [2]int64 // in ZooKeeper and in Kafka
	}{
		{on, zkgroup.ZooKeeperStorage, [2]int64{5, 9}, [2]int64{5, 5}},
		{on, zkgroup.ZooKeeperStorage, [2]int64{5, 2}, [2]int64{5, 5}},
		{on, zkgroup.ZooKeeperStorage, [2]int64{none, 2}, [2]int64{none, none}},
		{on, zkgroup.KafkaStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{on, zkgroup.DualStorage, [2]int64{9, 5}, [2]int64{9, 9}},
		{on, zkgroup.DualStorage, [2]int64{5, 9}, [2]int64{9, 9}},
		{back, zkgroup.DualStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{back, zkgroup.ZooKeeperStorage, [2]int64{9, none}, [2]int64{9, none}},
	} {
		m := zkgroup.Marker{Phase: c.phase, Storage: c.storage}
		s := stores{[]kafka.TopicPartition{tp}, offsets{tp: c.before[0]}, entries{tp: {Offset: c.before[1]}}}
		// A copier dies after writing Kafka, and the next one writes the rest.
		if _, toKafka := planCopy(m, s); len(toKafka) > 0 {
			s.kafka = toKafka
		}
		if toZooKeeper, _ := planCopy(m, s); len(toZooKeeper) > 0 {
			s.zooKeeper = toZooKeeper
		}
		inZooKeeper, inKafka := s.get(tp)
		if got := [2]int64{inZooKeeper, inKafka}; got != c.after || (s.kafka[tp].Metadata == kafkaoffsets.Seal) != (c.phase == back) {
			t.Errorf("%+v: got %+v", c, s)
		}
		if toZooKeeper, toKafka := planCopy(m, s); len(toZooKeeper)+len(toKafka) > 0 {
			t.Errorf("%+v: a third copier would write %v and %v", c, toZooKeeper, toKafka)
		}
	}
}

func TestAfterLeaving(t *testing.T) {
	slow, stranger := remaining{who: []string{"a"}}, remaining{who: []string{"a"}, obstacle: "a cannot follow"}
	for _, c := range []struct {
		from zkgroup.Phase
		left remaining
		to   zkgroup.Phase
	}{
		{zkgroup.LeavingZooKeeper, slow, zkgroup.LeavingZooKeeper},
		{zkgroup.LeavingZooKeeper, stranger, zkgroup.InZooKeeper},
		{zkgroup.LeavingZooKeeper, remaining{}, zkgroup.CopyingToKafka},
		{zkgroup.LeavingKafka, slow, zkgroup.LeavingKafka},
		{zkgroup.LeavingKafka, stranger, zkgroup.InKafka},
		{zkgroup.LeavingKafka, remaining{}, zkgroup.CopyingToZooKeeper},
	} {
		if next, ready := afterLeaving(zkgroup.Marker{Phase: c.from}, c.left); next.Phase != c.to || ready != (c.to != c.from) {
			t.Errorf("%+v: got %+v, %t", c, next, ready)
		}
	}
}
