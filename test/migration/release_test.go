//go:build unix

package migration

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/release"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

var recordFlag = flag.String("record", "", "a `file` to fill with what the last release stores in each phase of a migration")

// earlier is a member that runs the last release.
type earlier struct {
	*os.Process
	stop func()
}

func (g *group) startEarlier(bin, name string, file properties) earlier {
	var text strings.Builder
	for key, value := range file {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	path := filepath.Join(g.TempDir(), "consumer.properties")
	g.must(os.WriteFile(path, []byte(text.String()), 0o600))
	cmd := exec.CommandContext(g.Context(), filepath.Join(bin, "group"), path, g.name)
	cmd.Stderr = g.Output()
	stdout, err := cmd.StdoutPipe()
	g.must(err)
	g.must(cmd.Start())
	var reader sync.WaitGroup
	reader.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var d delivery
			fields := strings.SplitN(lines.Text(), "\t", 3)
			if _, err := fmt.Sscan(lines.Text(), &d.Partition, &d.Offset); err != nil || len(fields) < 3 {
				g.Errorf("%s printed %q", name, lines.Text())
				continue
			}
			g.record(name, d.Partition, d.Offset, fields[2])
		}
	})
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(os.Interrupt) // the end of the test may have killed it
		reader.Wait()
		if err := cmd.Wait(); err != nil && g.Context().Err() == nil {
			g.Errorf("%s: %v", name, err)
		}
	})
	g.Cleanup(stop)
	return earlier{cmd.Process, stop}
}

// runEarlier runs the last release's migrate command.
func (g *group) runEarlier(bin string, args ...string) error {
	args = append([]string{"migrate", "--zookeeper", g.cluster.Connect(), "--group", g.name}, args...)
	out, err := exec.CommandContext(g.Context(), filepath.Join(bin, "zkconsumer"), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return err
}

// expectEachOnce is expectEveryMessage for members in other processes, whose
// lines do not arrive in the order of their deliveries.
func (g *group) expectEachOnce() {
	g.Helper()
	g.awaitEveryMessage()
	g.mu.Lock()
	defer g.mu.Unlock()
	by := map[[2]int64]string{}
	for _, d := range g.deliveries {
		place := [2]int64{int64(d.Partition), d.Offset}
		if before, repeated := by[place]; repeated {
			g.Fatalf("%s and %s both delivered %+v; reports: %q", before, d.member, d.Ack, g.reports)
		}
		by[place] = d.member
	}
}

func TestMembersOfTheLastReleaseShareAGroup(t *testing.T) {
	t.Parallel()
	kafka11.Get(t)
	bin := rig.BuildLastRelease(t, "./examples/group", "./cmd/zkconsumer")
	for name, storage := range map[string]properties{"zookeeper": {}, "dual": {"offsets.storage": "kafka"}} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t)
			g.startLoad()
			// The other member has four streams and sorts last, so that both get partitions.
			old := g.startEarlier(bin, "old", g.oldFile().with(storage).with(properties{"consumer.id": "z"}))
			g.awaitFlow("old")
			stop := g.start("new", g.oldFile().with(storage).with(properties{"consumer.id": "a"}))
			for _, step := range []string{"switch", "rollback"} {
				g.awaitFlow("old", "new")
				g.expect(true, "migrate "+step, "members: 2, partitions: 6")
			}
			for _, step := range []string{"switch", "rollback", "switch"} {
				g.awaitFlow("old", "new")
				g.must(g.runEarlier(bin, step))
			}
			g.awaitFlow("old", "new")

			// Each release in turn is the oldest member, and so the leader.
			stop()
			g.start("new 2", g.newFile())
			g.awaitFlow("old", "new 2")
			old.stop()
			g.startEarlier(bin, "old 2", g.newFile())
			g.awaitFlow("old 2", "new 2")
			g.expectEachOnce()
		})
	}
}

// TestRecord holds a group of the last release in each phase, by freezing its
// member or by taking the copier's lock, and writes down what is stored then.
func TestRecord(t *testing.T) {
	if *recordFlag == "" {
		t.Skip("give -record")
	}
	g := newGroup(t)
	bin, id := rig.BuildLastRelease(t, "./examples/group", "./cmd/zkconsumer"), znodes.Group(g.name)
	zk, err := zksession.Dial(t.Context(), zksession.Options{Connect: g.cluster.Connect(), SessionTimeout: rig.Patience})
	g.must(err)
	defer zk.Close()
	member := g.startEarlier(bin, "old", g.oldFile().with(properties{"auto.commit.interval.ms": "100"}))

	var samples []release.Sample
	var end int64
	sample := func(name string, phase znodes.Phase) {
		g.await(name, func() bool {
			marker, err := znodes.ReadMarker(t.Context(), zk, id)
			return err == nil && marker.Phase == phase
		})
		samples = append(samples, g.sample(zk, name, end))
	}
	read := func(name string, phase znodes.Phase) {
		g.cluster.Fill(t, g.name, 0, 3)
		end += 3
		g.await("a commit", func() bool {
			out, _ := g.run("lag")
			return strings.Contains(strings.Join(strings.Fields(out), " "), fmt.Sprintf(" 0 %d %d 0 ", end, end))
		})
		sample(name, phase)
	}
	move := func(command string, leaving, copying znodes.Phase) {
		g.must(member.Signal(syscall.SIGSTOP))
		if g.runEarlier(bin, command, "--timeout", "3s") == nil {
			t.Fatal("the move did not wait for the frozen member")
		}
		sample(string(leaving), leaving)
		g.must(zk.Create(t.Context(), id.Copier(), nil, zksession.Ephemeral))
		g.must(member.Signal(syscall.SIGCONT))
		sample(string(copying), copying)
		g.must(zk.Delete(t.Context(), id.Copier(), zksession.AnyVersion))
	}
	read("never switched", znodes.InZooKeeper)
	move("switch", znodes.LeavingZooKeeper, znodes.CopyingToKafka)
	read("switched", znodes.InKafka)
	move("rollback", znodes.LeavingKafka, znodes.CopyingToZooKeeper)
	read("rolled back", znodes.InZooKeeper)

	data, err := json.MarshalIndent(samples, "", "  ")
	g.must(err)
	g.must(os.WriteFile(*recordFlag, []byte(strings.ReplaceAll(string(data), g.name, release.SampleName)+"\n"), 0o600))
}

func (g *group) sample(zk *zksession.Session, name string, next int64) release.Sample {
	s := release.Sample{Name: name, Next: next, Nodes: map[string]string{}}
	for paths := []string{znodes.Group(g.name).Root()}; len(paths) > 0; paths = paths[1:] {
		data, stat, err := zk.Get(g.Context(), paths[0])
		if err != nil || stat.EphemeralOwner != 0 {
			continue // it goes with its session
		}
		s.Nodes[paths[0]] = string(data)
		children, _, err := zk.Children(g.Context(), paths[0])
		g.must(err)
		for _, child := range children {
			paths = append(paths, paths[0]+"/"+child)
		}
	}
	brokers := broker.NewCluster(broker.Options{}, broker.Seeds(g.cluster.Addrs()...))
	defer brokers.Close()
	var all []kafka.TopicPartition
	for p := range int32(partitions) {
		all = append(all, kafka.TopicPartition{Topic: g.name, Partition: p})
	}
	entries, err := kafkaoffsets.Inspect(g.Context(), brokers, g.name, all)
	g.must(err)
	for _, tp := range kafka.Sorted(entries) {
		s.Commits = append(s.Commits, release.Commit{Partition: tp.Partition, Offset: entries[tp].Offset, Metadata: entries[tp].Metadata})
	}
	return s
}
