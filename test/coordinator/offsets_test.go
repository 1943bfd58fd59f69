package coordinator

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

const (
	inKafka = "offsets.storage=kafka"
	notDual = "dual.commit.enabled=false"
)

func (r rig) wantStored(s *scenario.Scene, kafka, zooKeeper map[int32]int64) {
	s.Helper()
	if got := r.inKafkaStore(s); !maps.Equal(got, kafka) {
		s.Errorf("Kafka has %v, want %v", got, kafka)
	}
	if got, err := r.real.Znodes().Offsets(s.Topic, s.Topic); err != nil || !maps.Equal(got, zooKeeper) {
		s.Errorf("ZooKeeper has %v, %v; want %v", got, err, zooKeeper)
	}
}

// mixedGroup passes partitions from a JVM member to ours and back. Only the
// handovers commit, so each side must read what the other wrote.
func (r rig) mixedGroup(t *testing.T) {
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: r.real.Version})
	play := func(t *testing.T, dual string, inZooKeeper map[int32]int64) {
		s := scenario.NewScene(t, r.inZooKeeper())
		s.CreateTopic(2)
		jvm := realcluster.Member{Name: s.Topic, Topics: []string{s.Topic}, Properties: map[string]string{
			"zookeeper.connect": r.real.Connect(), "group.id": s.Topic, "auto.offset.reset": "smallest",
			"offsets.storage": "kafka", "dual.commit.enabled": dual, "auto.commit.interval.ms": "3600000",
			"zookeeper.session.timeout.ms": "30000", "rebalance.backoff.ms": "200", "rebalance.max.retries": "300",
		}}
		s.Produce(10)
		jvm.Properties["consumer.id"] = "a" // first, so that it keeps partition 0
		check(t, host.Start(r.ctx, jvm))
		expectEachOnce(s, host, 2, 10)

		ours := s.Join(inKafka, "dual.commit.enabled="+dual, "consumer.id=b", scenario.NoTimedCommit)
		awaitShare(t, ours, 1)
		s.Produce(10)
		expectEachOnce(s, host, 2, 20)
		if n := ours.Handled.Load(); n != 10 {
			t.Errorf("our member handled %d messages, want 10", n)
		}

		s.Leave(ours)
		s.Produce(10)
		expectEachOnce(s, host, 2, 30)
		check(t, host.Shutdown(r.ctx, jvm.Name))

		s.Produce(10)
		ours = s.Join(inKafka, "dual.commit.enabled="+dual, scenario.NoTimedCommit)
		expectEachOnce(s, host, 2, 40)
		s.Leave(ours)
		r.wantStored(s, map[int32]int64{0: 40, 1: 40}, inZooKeeper)
	}
	together(t, tests{
		"dual":       func(t *testing.T) { play(t, "true", map[int32]int64{0: 40, 1: 40}) },
		"Kafka only": func(t *testing.T) { play(t, "false", nil) },
	})
}

// idleOffsetsSurvive lets the broker expire the offset of a partition that has
// nothing new. The member's next commit must bring it back.
func (r rig) idleOffsetsSurvive(t *testing.T) {
	s := scenario.NewScene(t, r.inZooKeeper())
	s.CreateTopic(1)
	s.Produce(10)
	m := s.Join(inKafka, notDual, scenario.NoTimedCommit)
	s.ExpectAllOnce()
	_, err := m.CommitOffsets(r.ctx)
	check(t, err)

	shortLived := &kmsg.OffsetCommitRequest{Group: s.Topic, Generation: -1, RetentionTimeMillis: 1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: s.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 10}}},
	}}
	check(t, r.cluster.OnCoordinator(r.ctx, s.Topic, func(conn *broker.Conn) error {
		_, err := broker.Send[*kmsg.OffsetCommitResponse](conn, shortLived, 2)
		return err
	}))
	scenario.Eventually(t, "the offset to expire", func() bool { return len(r.inKafkaStore(s)) == 0 })

	s.Leave(m)
	s.Produce(10)
	s.AwaitCommits(s.Join(inKafka, notDual))
	s.ExpectAllOnce()
}

// dualTakesTheHigher starts from what commits leave that reached only one store.
func (r rig) dualTakesTheHigher(t *testing.T) {
	s := scenario.NewScene(t, r.inZooKeeper())
	s.CreateTopic(4)
	s.Produce(10)
	for _, err := range kafkaoffsets.Write(r.ctx, r.cluster, s.Topic, offsets{
		{Topic: s.Topic, Partition: 0}: 7, {Topic: s.Topic, Partition: 1}: 2, {Topic: s.Topic, Partition: 2}: 5,
	}) {
		check(t, err)
	}
	for partition, offset := range map[string]string{"0": "3", "1": "8", "3": "4"} {
		check(t, r.real.Znodes().Put("/consumers/"+s.Topic+"/offsets/"+s.Topic+"/"+partition, offset))
	}
	m := s.Join(inKafka)
	for partition, first := range []int64{7, 8, 5, 4} {
		s.Expect(int32(partition), scenario.Span(first, 10))
	}
	s.Leave(m)
	ends := map[int32]int64{0: 10, 1: 10, 2: 10, 3: 10}
	r.wantStored(s, ends, ends)
}

// failedCommitIsReported leaves the cluster without its broker.
func (r rig) failedCommitIsReported(t *testing.T) {
	s := scenario.NewScene(t, r.inZooKeeper())
	s.CreateTopic(1)
	s.Produce(10)
	m := s.Join(inKafka, scenario.NoTimedCommit, "offsets.channel.backoff.ms=10", "offsets.channel.socket.timeout.ms=1000")
	s.ExpectAllOnce()
	r.real.Brokers[0].Kill()
	written, err := m.CommitOffsets(r.ctx)
	if err == nil || len(written) > 0 {
		t.Fatalf("without a broker, the commit wrote %v, %v", written, err)
	}
	contains(t, err.Error(), s.Topic+"-0", "not committed")
	if err := m.Shutdown(r.ctx); err == nil || m.Status().State != connector.StateClosed {
		t.Errorf("Shutdown gave %v, and the state %s", err, m.Status().State)
	}
	if got, err := r.real.Znodes().Offsets(s.Topic, s.Topic); err != nil || got[0] != 0 {
		t.Errorf("ZooKeeper has %v, %v, which Kafka never took", got, err)
	}
}
