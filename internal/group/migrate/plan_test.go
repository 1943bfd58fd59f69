package migrate

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var onePartition = kafka.TopicPartition{Topic: "t"}

func storesWith(inZooKeeper, inKafka kafka.Position) stores {
	return stores{[]kafka.TopicPartition{onePartition}, positions{onePartition: inZooKeeper}, positions{onePartition: inKafka}, nil, map[kafka.TopicPartition]bool{}}
}

// copyOnce does what one copier does that dies after the given number of its two writes.
func (s stores) copyOnce(m znodes.Marker, writes int) (nothingLeft bool) {
	toZooKeeper, toKafka := planCopy(m, s)
	if writes > 0 {
		maps.Copy(s.zooKeeper, toZooKeeper)
	}
	for tp, at := range toKafka {
		if writes > 1 {
			s.kafka[tp], s.sealed[tp] = at, m.Phase.RollingBack()
		}
	}
	return len(toZooKeeper)+len(toKafka) == 0
}

func TestPlanCopy(t *testing.T) {
	const on, back = znodes.CopyingToKafka, znodes.CopyingToZooKeeper
	for _, c := range []struct {
		phase         znodes.Phase
		storage       znodes.Storage
		before, after [2]int64 // in ZooKeeper and in Kafka
	}{
		{on, zooKeeperStorage, [2]int64{5, 9}, [2]int64{5, 5}},
		{on, zooKeeperStorage, [2]int64{5, 2}, [2]int64{5, 5}},
		{on, zooKeeperStorage, [2]int64{none, 2}, [2]int64{none, none}},
		{on, kafkaStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{on, dualStorage, [2]int64{9, 5}, [2]int64{9, 9}},
		{on, dualStorage, [2]int64{5, 9}, [2]int64{9, 9}},
		{back, dualStorage, [2]int64{9, 5}, [2]int64{5, 5}},
		{back, zooKeeperStorage, [2]int64{9, none}, [2]int64{9, none}},
	} {
		s := storesWith(kafka.Position{Offset: c.before[0]}, kafka.Position{Offset: c.before[1]})
		s.copyOnce(znodes.Marker{Phase: c.phase, Storage: c.storage}, 2)
		got := [2]int64{s.zooKeeper.get(onePartition).Offset, s.kafka.get(onePartition).Offset}
		if got != c.after || s.sealed[onePartition] != (c.phase == back) {
			t.Errorf("%+v: got %+v", c, s)
		}
	}
}

func TestCopiersThatDieChangeNothingAboutTheResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	position := func() (at kafka.Position) {
		if at.Offset = random.Int64N(4) - 1; at.Offset != none && random.IntN(2) == 0 {
			at.Landmark = kafka.Landmark{HasEntry: true, Checksum: random.Uint32(), HasEpoch: true, LeaderEpoch: random.Int32()}
		}
		return at
	}
	for range 2000 {
		m := znodes.Marker{
			Phase:   []znodes.Phase{znodes.CopyingToKafka, znodes.CopyingToZooKeeper}[random.IntN(2)],
			Storage: []znodes.Storage{zooKeeperStorage, kafkaStorage, dualStorage}[random.IntN(3)],
		}
		inZooKeeper, inKafka := position(), position()
		want := inKafka
		if m.Phase == znodes.CopyingToKafka && (m.Storage == zooKeeperStorage || m.Storage == dualStorage && inZooKeeper.Offset > inKafka.Offset) {
			want = inZooKeeper
		}
		s := storesWith(inZooKeeper, inKafka)
		for range 3 {
			s.copyOnce(m, random.IntN(3))
		}
		s.copyOnce(m, 2)
		got := s.kafka.get(onePartition)
		if m.Phase.RollingBack() && want.Offset != none {
			got = s.zooKeeper.get(onePartition)
		}
		if got.Offset != want.Offset || want.Landmark.HasEntry && got != want || !s.copyOnce(m, 0) {
			t.Fatalf("%+v, from %+v and %+v: got %+v, want %+v", m, inZooKeeper, inKafka, s, want)
		}
	}
}

// After a rollback the seal takes the landmark's place in Kafka, and ZooKeeper may have missed the last commit.
func TestSwitchKeepsTheLandmarkOfAnOffsetThatLags(t *testing.T) {
	landmark := kafka.Landmark{HasEntry: true, Offset: 4, Checksum: 7}
	for writes := range 3 {
		s := storesWith(kafka.Position{Offset: 5, Landmark: landmark}, kafka.Position{Offset: 6})
		s.sealed[onePartition] = true
		m := znodes.Marker{Phase: znodes.CopyingToKafka, Storage: dualStorage}
		s.copyOnce(m, writes)
		s.copyOnce(m, 2)
		if got := s.kafka.get(onePartition); got != (kafka.Position{Offset: 6, Landmark: landmark}) {
			t.Errorf("after a copier that made %d writes: %+v", writes, got)
		}
	}
}
