//go:build unix

package mirror

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/test/load"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

const partitions = 6

// road is one topic under load, two groups that read it, and its mirrors.
type road struct {
	pair
	topic, binary string

	mu   sync.Mutex
	read map[string]map[int32][]string // values, by group and partition
}

// Two JVM groups leave 0.8 while producers write and mirrors die. One goes on with
// Kafka's Java consumer and one with ours. Each reads every message once, in order.
func TestRunbook(t *testing.T) {
	r := &road{pair: newPair(t), read: map[string]map[int32][]string{"to-java": {}, "to-go": {}}}
	r.topic, r.binary = r.source.NewTopic(t, partitions), filepath.Join(rig.Build(t, "../..", "./cmd/zkconsumer"), "zkconsumer")
	record := func(m realcluster.Message) { r.record(m.Member, m.Partition, m.Value) }
	oldHost := realcluster.NewHost(t, realcluster.HostOptions{Version: realcluster.Kafka08, OnMessage: record})
	newHost := realcluster.NewHost(t, realcluster.HostOptions{Version: realcluster.Kafka41, OnMessage: record})
	startOld := func(group string) error {
		return oldHost.Start(t.Context(), realcluster.Member{Name: group, Topics: []string{r.topic}, Properties: map[string]string{
			"group.id": r.topic + group, "zookeeper.connect": r.source.Connect(), "auto.offset.reset": "smallest",
			"zookeeper.session.timeout.ms": "30000", "rebalance.backoff.ms": "100",
		}})
	}
	flow := load.Start(t, r.source, load.Options{Topic: r.topic, Partitions: partitions, Burst: 10 * partitions, Period: 20 * time.Millisecond})
	rig.Check(t, startOld("to-java"))
	rig.Check(t, startOld("to-go"))

	first, second := r.startMirror(), r.startMirror()
	r.awaitCopying()
	rig.Check(t, first.Kill())
	third := r.startMirror()
	r.awaitCopying()
	rig.Check(t, second.Signal(syscall.SIGSTOP))
	r.awaitCopying()
	rig.Check(t, second.Signal(syscall.SIGCONT))
	r.awaitCopying()
	r.awaitReading("to-java", "to-go")

	// With no mirror at work the groups get ahead of the target, so the move must wait.
	rig.Check(t, second.Kill())
	rig.Check(t, third.Kill())
	move := "migrate move --group " + r.topic + "to-java," + r.topic + "to-go"
	r.run(1, move, "still active")
	r.awaitReading("to-java", "to-go")
	rig.Check(t, oldHost.Shutdown(t.Context(), "to-java", "to-go"))
	r.run(1, move, "the mirror has copied")
	fourth := r.startMirror()
	r.run(0, move+" --wait", "moved")
	if err := startOld("to-go"); err == nil {
		t.Error("a JVM straggler has started on the source")
	}

	rig.Check(t, newHost.Start(t.Context(), realcluster.Member{Name: "to-java", Topics: []string{r.topic}, Properties: map[string]string{
		"group.id": r.topic + "to-java", "bootstrap.servers": r.target.Bootstrap(), "auto.offset.reset": "none",
	}}))
	r.startOurs("to-go")
	r.awaitReading("to-java", "to-go")
	r.run(0, "mirror verify --whitelist "+r.topic, "No difference")
	rig.Check(t, fourth.Kill())

	flow.Stop()
	r.run(0, "mirror --until-drained --whitelist "+r.topic+" --group "+r.topic, "caught up")
	acks := flow.Acks()
	r.run(0, "mirror verify --whitelist "+r.topic, fmt.Sprintf(" %d messages are equal", len(acks)))
	r.wantEverything(acks)
	t.Logf("%d messages", len(acks))
}

func (r *road) record(group string, partition int32, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read[group][partition] = append(r.read[group][partition], value)
}

func (r *road) values(group string, partition int32) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.read[group][partition]
}

func (r *road) startMirror() *os.Process {
	var out output
	cmd := exec.CommandContext(r.Context(), r.binary, r.args("mirror --whitelist "+r.topic+" --group "+r.topic+" --consumer-property zookeeper.session.timeout.ms=2000")...)
	cmd.Stdout, cmd.Stderr = &out, &out
	rig.Check(r.T, cmd.Start())
	r.Cleanup(func() {
		if err := cmd.Wait(); cmd.ProcessState.Exited() || r.Failed() || strings.Contains(out.String(), "DATA RACE") {
			r.Errorf("a mirror ended with %v:\n%s", err, out.String())
		}
	})
	return cmd.Process
}

// awaitCopying waits until the target has more than the source has now, in every
// partition, which no dead or frozen mirror can have brought about.
func (r *road) awaitCopying() {
	r.Helper()
	goals, err := r.source.EndOffsets(r.Context(), r.topic)
	rig.Check(r.T, err)
	rig.Await(r.T, func() error {
		ends, err := r.target.EndOffsets(r.Context(), r.topic)
		for p, goal := range goals {
			if ends[p] <= goal {
				return fmt.Errorf("the target ends at %v, not beyond %v: %w", ends, goals, err)
			}
		}
		return nil
	})
}

// awaitReading waits until the groups have read more than the source has now.
func (r *road) awaitReading(groups ...string) {
	r.Helper()
	goals, err := r.source.EndOffsets(r.Context(), r.topic)
	rig.Check(r.T, err)
	for _, group := range groups {
		for p, goal := range goals {
			rig.Await(r.T, func() error {
				n := int64(len(r.values(group, p)))
				return rig.Unless(n > goal, "%s has read %d messages of partition %d, not more than %d", group, n, p, goal)
			})
		}
	}
}

func (r *road) startOurs(group string) {
	cfg := connector.NewConfig("", r.topic+group)
	rig.Check(r.T, cfg.Set("bootstrap.servers", r.target.Bootstrap()))
	c, err := connector.Create(r.Context(), cfg)
	rig.Check(r.T, err)
	var reader sync.WaitGroup
	r.Cleanup(func() {
		c.Abort()
		reader.Wait()
	})
	streams, err := c.CreateMessageStreams(r.Context(), map[string]int{r.topic: 1})
	rig.Check(r.T, err)
	reader.Go(func() {
		for m, err := range streams[r.topic][0].Messages(context.Background()) {
			if err != nil {
				r.Error(err)
				return
			}
			r.record(group, m.Partition, string(m.Value))
		}
	})
}

func (r *road) wantEverything(acks []load.Ack) {
	want, wantCopies := map[int32][]string{}, map[int32][]string{}
	for _, ack := range acks {
		want[ack.Partition] = append(want[ack.Partition], ack.Value)
		wantCopies[ack.Partition] = append(wantCopies[ack.Partition], ack.Value+" 1:"+strconv.FormatInt(ack.Offset, 10))
	}
	copies := r.readTarget(r.topic)
	for p := range int32(partitions) {
		var got []string
		for _, c := range copies[p] {
			got = append(got, string(c.Value)+" "+string(c.Headers[0].Value))
		}
		if !slices.Equal(got, wantCopies[p]) {
			r.Errorf("the %d copies in partition %d are not the %d messages that were produced", len(got), p, len(want[p]))
		}
		for _, group := range []string{"to-java", "to-go"} {
			rig.Await(r.T, func() error {
				return rig.Unless(len(r.values(group, p)) >= len(want[p]), "%s has not read all of partition %d", group, p)
			})
			if got := r.values(group, p); !slices.Equal(got, want[p]) {
				r.Errorf("the %d messages that %s has read in partition %d are not the %d that were produced", len(got), group, p, len(want[p]))
			}
		}
	}
}
