package coordinator

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

func (r rig) javaMember(s *scenario.Scene, properties map[string]string) realcluster.Member {
	all := map[string]string{
		"bootstrap.servers": r.real.Bootstrap(), "group.id": s.Topic, "auto.offset.reset": "earliest",
		"auto.commit.interval.ms": "3600000",
	}
	maps.Copy(all, properties)
	return realcluster.Member{Name: s.Topic, Topics: []string{s.Topic}, Properties: all}
}

// shareWithJava lets each side lead the group once, under each strategy.
func (r rig) shareWithJava(t *testing.T) {
	host := modernHost.Get(t)
	play := func(t *testing.T, strategy string, javaProperties map[string]string) {
		s := scenario.NewScene(t, r.inKafka())
		s.CreateTopic(4)
		var end int64
		flow := func() {
			t.Helper()
			s.Produce(10)
			end += 10
			expectEachOnce(s, host, 4, end)
		}
		share := func(ours *scenario.Member) {
			t.Helper()
			scenario.Eventually(t, "the Java consumer's share", func() bool { return len(host.Assigned(s.Topic)) == 2 })
			awaitShare(t, ours, 2)
			before := ours.Handled.Load()
			flow()
			if n := ours.Handled.Load() - before; n != 20 {
				t.Errorf("our member handled %d of 40 messages", n)
			}
		}
		join := func() *scenario.Member {
			return s.Join("partition.assignment.strategy="+strategy, scenario.NoTimedCommit)
		}
		ours := join()
		flow()
		javaProperties["heartbeat.interval.ms"] = "200"
		check(t, host.Start(r.ctx, r.javaMember(s, javaProperties)))
		share(ours)

		s.Leave(ours)
		flow()
		ours = join()
		share(ours)

		check(t, host.Shutdown(r.ctx, s.Topic))
		flow()
		s.Leave(ours)
	}
	together(t, tests{
		"range": func(t *testing.T) { play(t, "range", map[string]string{}) },
		"roundrobin": func(t *testing.T) {
			const class = "org.apache.kafka.clients.consumer.RoundRobinAssignor"
			play(t, class, map[string]string{"partition.assignment.strategy": class})
		},
	})
}

// joinNewProtocol shares a group with a Java consumer for which the broker
// assigns: first as the one that was there, then as the newcomer.
func (r rig) joinNewProtocol(t *testing.T) {
	host := modernHost.Get(t)
	s := scenario.NewScene(t, r.inKafka())
	s.CreateTopic(2)
	ours := s.Join(scenario.NoTimedCommit)
	check(t, host.Start(r.ctx, r.javaMember(s, map[string]string{"group.protocol": "consumer"})))
	for round := int64(1); round <= 2; round++ {
		scenario.Eventually(t, "the Java consumer's share", func() bool {
			check(t, host.Err())
			return len(host.Assigned(s.Topic)) == 1
		})
		awaitShare(t, ours, 1)
		s.Produce(10)
		expectEachOnce(s, host, 2, 10*round)
		s.Leave(ours)
		if n := ours.Handled.Load(); n != 10 {
			t.Errorf("our member handled %d of 20 messages", n)
		}
		if round == 1 {
			scenario.Eventually(t, "the Java consumer to hold all", func() bool { return len(host.Assigned(s.Topic)) == 2 })
			ours = s.Join(scenario.NoTimedCommit)
		}
	}
	check(t, host.Shutdown(r.ctx, s.Topic))
}

// coordinatorKilled leaves the cluster without broker 1.
func (r rig) coordinatorKilled(t *testing.T) {
	const partitions, count = 4, 2000
	s := scenario.NewScene(t, r.inKafka())
	s.CreateTopic(partitions)
	check(t, r.real.WaitCoordinator(r.ctx))
	a, b := s.Join(), s.Join()
	s.Settle(a, b)
	s.Produce(10)
	s.AwaitCommits(a)
	check(t, r.real.WaitInSync(r.ctx, s.Topic))
	node, err := r.cluster.Coordinator(r.ctx, broker.Group, s.Topic)
	check(t, err)
	s.Produce(count)
	r.real.Brokers[node.ID].Kill()
	killed := time.Now()

	s.Produce(10)
	s.AwaitCommits(a)
	t.Logf("commits have caught up %v after the kill", time.Since(killed).Round(time.Millisecond))
	s.Leave(a)
	s.Settle(b)
	s.Produce(10)
	s.AwaitCommits(b)
	// The session outlasts the failover, so nothing repeats either.
	s.ExpectAllOnce()
	if stored := r.inKafkaStore(s); !slices.Equal(slices.Collect(maps.Values(stored)), slices.Repeat([]int64{count + 30}, partitions)) {
		t.Errorf("the new coordinator has %v", stored)
	}
}
