package migrate

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestPlanCopy(t *testing.T) {
	const on, back = znodes.CopyingToKafka, znodes.CopyingToZooKeeper
	tp := kafka.TopicPartition{Topic: "t"}
	for _, c := range []struct {
		phase         znodes.Phase
		storage       znodes.Storage
		before, after [2]int64 // in ZooKeeper and in Kafka
	}{
		{on, znodes.ZooKeeperStorage, [2]int64{5, 9}, [2]int64{5, 5}},
		{on, znodes.ZooKeeperStorage, [2]int64{5, 2}, [2]int64{5, 5}},
		{on, znodes.ZooKeeperStorage, [2]int64{none, 2}, [2]int64{none, none}},
		{on, znodes.KafkaStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{on, znodes.DualStorage, [2]int64{9, 5}, [2]int64{9, 9}},
		{on, znodes.DualStorage, [2]int64{5, 9}, [2]int64{9, 9}},
		{back, znodes.DualStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{back, znodes.ZooKeeperStorage, [2]int64{9, none}, [2]int64{9, none}},
	} {
		m := znodes.Marker{Phase: c.phase, Storage: c.storage}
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
		from znodes.Phase
		left remaining
		to   znodes.Phase
	}{
		{znodes.LeavingZooKeeper, slow, znodes.LeavingZooKeeper},
		{znodes.LeavingZooKeeper, stranger, znodes.InZooKeeper},
		{znodes.LeavingZooKeeper, remaining{}, znodes.CopyingToKafka},
		{znodes.LeavingKafka, slow, znodes.LeavingKafka},
		{znodes.LeavingKafka, stranger, znodes.InKafka},
		{znodes.LeavingKafka, remaining{}, znodes.CopyingToZooKeeper},
	} {
		if next, ready := afterLeaving(znodes.Marker{Phase: c.from}, c.left); next.Phase != c.to || ready != (c.to != c.from) {
			t.Errorf("%+v: got %+v, %t", c, next, ready)
		}
	}
}
