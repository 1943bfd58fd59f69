package versions

import (
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

func testMigration(t *testing.T, c *realcluster.Cluster) {
	scenario.PlayMigration(t, scenario.Servers{Cluster: c})
}

// From Kafka 2.1 on, the offsets of a group that has had members under the
// coordinator expire by how long it has had none. Two groups leave it in turn:
// the first by a rollback, after which it goes on committing to Kafka, and the
// second by stopping. Only the second one's offsets may expire, and its next
// member must not take it for a new group.
func testRolledBackOffsetsDoNotExpire(t *testing.T, c *realcluster.Cluster) {
	migrate := func(g *rig.Group, move string) string {
		var out strings.Builder
		args := []string{"migrate", move, "--zookeeper", c.Connect(), "--group", g.Name}
		if cli.Run(rig.Context(t), args, cli.Env{Stdout: &out, Stderr: &out}) != 0 {
			t.Fatalf("%s: %s", move, &out)
		}
		return out.String()
	}
	brokers := broker.NewCluster(broker.Options{}, broker.Seeds(c.Addrs()...))
	defer brokers.Close()
	topic := c.NewTopic(t, 1)
	inKafka := func(g *rig.Group) int64 {
		offsets, err := kafkaoffsets.ReadAll(rig.Context(t), brokers, g.Name)
		rig.Check(t, err)
		return offsets[kafka.TopicPartition{Topic: topic}]
	}

	back, stopped := rig.NewGroup(t, c, topic), rig.NewGroup(t, c, topic)
	back.Fill(5)
	a, b := back.Join("a", 1, "offsets.storage=kafka", "dual.commit.enabled=false").Read(), stopped.Join("b", 1).Read()
	migrate(back, "switch")
	migrate(back, "rollback")
	if out := migrate(stopped, "switch"); !strings.Contains(out, "offsets.retention.minutes (1 on these brokers)") {
		t.Errorf("the switch gave no warning:\n%s", out)
	}
	back.Fill(5)
	a.AwaitDeliveries(10)
	b.AwaitDeliveries(10)
	a.Leave()
	b.Leave()
	for deadline := time.Now().Add(time.Minute + rig.Patience); inKafka(stopped) != 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("the stopped group's offsets have not expired")
		}
	}
	if offset := inKafka(back); offset != 10 {
		t.Errorf("the rolled-back group has the offset %d, want 10", offset)
	}
	stopped.Fill(5)
	b = stopped.Join("b", 1, "auto.offset.reset=largest").Read()
	b.AwaitDeliveries(15)
	wantDelivered(t, b, 0, span(0, 15))
}
