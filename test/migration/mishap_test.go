package migration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// mark leaves the marker as a process that was killed after writing it would.
func (g *group) mark(phase znodes.Phase) {
	data := znodes.EncodeMarker(znodes.Marker{Phase: phase, Storage: znodes.ZooKeeperStorage})
	g.must(g.cluster.Znodes().Put(znodes.Group(g.name).Marker(), string(data)))
}

func TestEachStorageMovesBothWays(t *testing.T) {
	t.Parallel()
	for name, file := range map[string]properties{
		"kafka": {"offsets.storage": "kafka", "dual.commit.enabled": "false"},
		"dual":  {"offsets.storage": "kafka", "dual.commit.enabled": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t)
			g.startLoad()
			g.start("a", g.oldFile().with(file))
			g.start("b", g.oldFile().with(file))
			for _, step := range []string{"switch", "rollback", "switch"} {
				g.awaitFlow("a", "b")
				g.expect(true, "migrate "+step, "partitions: 6")
			}
			g.awaitFlow("a", "b")
			g.expectEveryMessage()
		})
	}
}

func TestEachPhaseIsFinishedByWhoeverComes(t *testing.T) {
	t.Parallel()
	for phase, command := range map[znodes.Phase]string{
		znodes.LeavingZooKeeper: "switch", znodes.CopyingToKafka: "switch",
		znodes.LeavingKafka: "rollback", znodes.CopyingToZooKeeper: "rollback",
	} {
		for _, who := range []string{"member", "command"} {
			t.Run(fmt.Sprint(phase, "/", who), func(t *testing.T) {
				g := newGroup(t)
				g.startLoad()
				stop := g.start("a", g.oldFile())
				g.awaitFlow("a")
				if phase.RollingBack() {
					g.expect(true, "migrate switch", "members: 1")
					g.awaitFlow("a")
				}
				stop()
				g.mark(phase)
				g.expect(false, "offsets reset --all-topics --to-earliest", "in the middle of a migration")
				if who == "command" {
					g.expect(true, "migrate "+command, "no members now")
					g.expect(true, "migrate status", "the stores agree")
				}
				g.start("b", g.oldFile())
				g.awaitFlow("b")
				g.expect(true, "migrate status", map[string]string{"switch": "Phase:    kafka\n", "rollback": "Phase:    zookeeper\n"}[command])
				g.expectEveryMessage()
			})
		}
	}
}

func TestMemberCutOffFromZooKeeperReadsOnAndHoldsUpARollback(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	link := faultproxy.New(t, g.cluster.Connect())
	g.start("a", g.oldFile())
	g.start("cut", g.oldFile().with(properties{"zookeeper.connect": link.Addr(), "zookeeper.session.timeout.ms": "6000"}))
	g.awaitFlow("a", "cut")
	g.expect(true, "migrate switch", "partitions: 6")
	g.awaitFlow("a", "cut")
	link.Cut()
	g.awaitReport("delivery goes on")
	// On a busy machine the deadline may pass before the command has begun.
	rig.Await(t, func() error {
		out, ok := g.run("migrate rollback --timeout 2s")
		if ok {
			t.Fatalf("the rollback did not wait: %s", out)
		}
		return rig.Unless(strings.Contains(out, "the group is in the phase leaving-kafka"), "the command said: %s", out)
	})
	g.awaitFlow("cut")
	link.Restore()
	g.expect(true, "migrate rollback", "is in ZooKeeper")
	g.awaitFlow("a", "cut")
	g.expectEveryMessage()
}

func TestMemberThatMissedTheRollbackWaitsForZooKeeper(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	link := faultproxy.New(t, g.cluster.Connect())
	g.start("a", g.oldFile())
	g.awaitFlow("a")
	g.expect(true, "migrate switch", "members: 1")
	g.startAfter("cut", g.oldFile().with(properties{"zookeeper.connect": link.Addr()}), func(c *connector.ZookeeperConsumerConnector) {
		_, err := c.Partitions(t.Context(), g.name) // so that it knows the brokers
		g.must(err)
		link.Cut()
		g.expect(true, "migrate rollback", "members: 1")
	})
	g.awaitReport("has been rolled back to ZooKeeper")
	g.await("it to leave the coordinator", func() bool { _, ok := g.run("migrate status"); return ok })
	link.Restore()
	g.awaitFlow("a", "cut")
	g.expectEveryMessage()
}

func TestCoordinatorMemberReadsNothingAfterARollback(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	g.start("a", g.oldFile())
	g.awaitFlow("a")
	g.expect(true, "migrate switch", "members: 1")
	g.expect(false, "verify", "has been switched")
	g.expect(true, "offsets export", "# zkconsumer/1 kafka")
	g.expect(true, "migrate rollback", "members: 1")
	g.awaitFlow("a")
	g.start("late", g.newFile())
	g.awaitReport("has been rolled back to ZooKeeper")
	g.expect(false, "migrate status", "is under the coordinator, although the group is not")
	g.expectEveryMessage()
}

// The rollback also seals the partitions that have no offset to copy.
func TestStoppedGroupLeavesByCopyAfterARollback(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	stop := g.start("a", g.oldFile().with(properties{"auto.commit.enable": "false"}))
	g.awaitFlow("a")
	g.expect(true, "migrate switch", "members: 1")
	g.expect(true, "migrate rollback", "members: 1")
	stop()
	g.expect(true, "migrate status", "start the members with zookeeper.connect, then")
	g.must(g.cluster.Znodes().Put(znodes.Group(g.name).Offset(kafka.TopicPartition{Topic: g.name}), "0"))
	g.expect(true, "migrate copy-offsets --to kafka", "")
	g.start("b", g.newFile())
	g.awaitFlow("b")
}

func TestJVMMemberCallsASwitchOff(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	g.start("a", g.oldFile())
	g.awaitFlow("a")
	zk, err := zksession.Dial(context.Background(), zksession.Options{Connect: g.cluster.Connect()})
	g.must(err)
	defer zk.Close()
	registration := `{"version":1,"subscription":{"other":1},"pattern":"static"}`
	g.must(zk.Create(t.Context(), znodes.Group(g.name).Member("old"), []byte(registration), zksession.Ephemeral))
	g.mark(znodes.LeavingZooKeeper)
	g.awaitReport("the switch was called off, because old is a JVM member")
	g.awaitFlow("a")
	g.expectEveryMessage()
}

func TestUnknownMarkerMakesAMemberWait(t *testing.T) {
	g := newGroup(t)
	g.startLoad()
	g.must(g.cluster.Znodes().Put(znodes.Group(g.name).Marker(), `{"version":2}`))
	g.start("a", g.oldFile())
	g.awaitReport("needs a later release")
	if ids, err := g.cluster.Znodes().IDs(g.name); err != nil || len(ids) > 0 {
		t.Errorf("registered: %v, %v", ids, err)
	}
	g.mark(znodes.InZooKeeper)
	g.expectEveryMessage()
}

// With auto-commit off and nothing committed, no offset may appear, and the
// stale ones of an earlier life must not be read.
func TestStaleOffsetsAreErasedAndNothingIsCommittedUnasked(t *testing.T) {
	g := newGroup(t)
	id, nodes := znodes.Group(g.name), g.cluster.Znodes()
	g.must(nodes.Put(id.TopicOffsets(g.name)+"/0", "3"))
	g.cluster.Fill(t, g.name, 0, 5)
	g.expect(true, "migrate copy-offsets --to kafka", "written")
	g.must(nodes.Delete(id.Offsets()))
	g.start("a", g.oldFile().with(properties{"auto.commit.enable": "false"}))
	g.await("the backlog", func() bool { return len(g.deliveries) == 5 })
	g.expect(true, "migrate switch", "members: 1")
	g.await("the whole backlog again", func() bool { return len(g.deliveries) == 10 })
	g.expect(true, "migrate status", "0 in ZooKeeper, 0 in Kafka")
}

func TestGrownPartitionIsReadFromItsStartUnderLargest(t *testing.T) {
	g := newGroup(t)
	g.start("a", g.oldFile().with(properties{"auto.commit.enable": "false", "auto.offset.reset": "largest"}))
	g.await("the member", func() bool { owners, _ := g.cluster.Znodes().Owners(g.name, g.name); return len(owners) == partitions })
	g.must(g.cluster.GrowTopic(t.Context(), g.name, partitions+1))
	g.cluster.Fill(t, g.name, partitions, 3)
	for i, step := range []string{"status", "switch", "rollback"} {
		g.expect(true, "migrate "+step, "")
		g.await("the uncommitted messages after "+step, func() bool { return len(g.deliveries) >= 3*(i+1) })
	}
}

func TestCopyOffsets(t *testing.T) {
	g := newGroup(t)
	node := znodes.Group(g.name).TopicOffsets(g.name) + "/0"
	g.must(g.cluster.Znodes().Put(node, "7"))
	g.expect(true, "migrate copy-offsets --to kafka --dry-run", "planned")
	g.expect(true, "migrate status", "1 in ZooKeeper, 0 in Kafka")
	g.expect(true, "migrate copy-offsets --to kafka", "written")
	g.expect(true, "migrate status", "the stores agree")
	g.must(g.cluster.Znodes().Put(node, "9"))
	g.expect(false, "migrate copy-offsets --to zookeeper", "would move back")
	g.expect(true, "migrate copy-offsets --to zookeeper --allow-rewind", "written")
	if got, err := g.cluster.Znodes().Get(node); got != "7" {
		t.Errorf("the offset is %q, %v", got, err)
	}
	g.start("a", g.oldFile())
	g.await("the member", func() bool { ids, _ := g.cluster.Znodes().IDs(g.name); return strings.Join(ids, "") != "" })
	g.expect(false, "migrate copy-offsets --to kafka", "still active")
}
