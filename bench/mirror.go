package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/bench/internal/wire"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// mirrorMakerTuning lifts the defaults that would hold its producer back.
var mirrorMakerTuning = []string{"acks=-1", "batch.size=262144", "linger.ms=5", "send.buffer.bytes=1048576"}

func startTarget(ctx context.Context, v realcluster.Version) (*realcluster.Cluster, error) {
	return realcluster.Start(ctx, realcluster.Options{Version: v, JVM: fairJVM, Properties: map[string]string{"socket.receive.buffer.bytes": "1048576"}})
}

// mirror copies a topic from 0.8.2.1 to 1.1.1, to which MirrorMaker can write too.
func mirror(ctx context.Context, r *rig) (*table, error) {
	data, err := r.newTopic(ctx, "mirror", shape{messages: r.scaled(5e6)})
	if err != nil {
		return nil, err
	}
	target, err := startTarget(ctx, realcluster.Kafka11)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	// A first copy by each does not count. A broker that has just started spends as
	// much on compiling its code as on taking the messages.
	for _, reader := range r.chosen(ours, jvm) {
		if err := r.copy(ctx, reader, data, target, newTable("")); err != nil {
			return nil, fmt.Errorf("%s: %w", reader, err)
		}
	}
	t := newTable(data.describe() + ", copied to 1.1.1")
	err = r.inTurn([]string{ours, jvm}, func(reader string) error { return r.copy(ctx, reader, data, target, t) })
	t.atLeast("rate over MirrorMaker's", t.ratio(rate, jvm), 3)
	t.atMost(memory, t.median(ours, memory), 128)
	return t, err
}

func (r *rig) mirrorCommand(ctx context.Context, reader string, data *topic, target *realcluster.Cluster) (*exec.Cmd, error) {
	consumer := []string{"zookeeper.connect=" + r.cluster.Connect(), "group.id=" + r.name("group"), "auto.offset.reset=smallest"}
	producer := []string{"bootstrap.servers=" + target.Bootstrap()}
	if reader == jvm {
		consumer, producer = slices.Concat(consumer, jvmTuning), slices.Concat(producer, mirrorMakerTuning)
	}
	args := []string{"--whitelist", data.name}
	for flag, lines := range map[string][]string{"consumer.config": consumer, "producer.config": producer} {
		path := filepath.Join(r.dir, flag)
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--"+flag, path)
	}
	if reader == ours {
		return exec.Command(filepath.Join(r.dir, "zkconsumer"), append([]string{"mirror"}, args...)...), nil
	}
	return realcluster.Tool{Version: data.version, Class: "kafka.tools.MirrorMaker", Args: append(args, "--new.producer"), JVM: fairJVM}.Command(ctx)
}

// copy times a mirror from the target's first message to its last, and then deletes
// the copies.
func (r *rig) copy(ctx context.Context, reader string, data *topic, target *realcluster.Cluster, t *table) error {
	if err := target.CreateTopic(ctx, realcluster.Topic{Name: data.name, Partitions: data.partitions}); err != nil {
		return err
	}
	syscall.Sync() // or the kernel would write the last run's log out during this one
	before, err := brokersCPU(r.cluster, target)
	if err != nil {
		return err
	}
	cmd, err := r.mirrorCommand(ctx, reader, data, target)
	if err != nil {
		return err
	}
	cmd.Stdout = io.Discard
	p, err := startProcess(ctx, cmd)
	if err != nil {
		return err
	}
	defer p.stop()
	elapsed, peak, err := watchCopies(ctx, p, target, data)
	if p.stop(); err != nil {
		return fmt.Errorf("%w\n%s", err, p.stderr.Bytes())
	}
	after, err := brokersCPU(r.cluster, target)
	if err != nil {
		return err
	}
	t.add(reader, rate, data.count()/elapsed.Seconds()/1e6)
	t.add(reader, cpu, float64(p.totalCPU())/data.count())
	t.add(reader, "brokers' "+cpu, float64(after-before)/data.count())
	t.add(reader, memory, peak)
	if reader == ours {
		_, err = r.onBoth(ctx, target, "mirror", "verify", "--whitelist", data.name)
	}
	return errors.Join(err, deleteTopic(ctx, target, data.name))
}

// brokersCPU is what the clusters' only brokers have used so far.
func brokersCPU(source, target *realcluster.Cluster) (time.Duration, error) {
	here, err1 := cpuOf(source.Brokers[0].Pid())
	there, err2 := cpuOf(target.Brokers[0].Pid())
	return here + there, errors.Join(err1, err2)
}

// deleteTopic returns when the topic is gone.
func deleteTopic(ctx context.Context, c *realcluster.Cluster, name string) error {
	conn, err := wire.Dial(ctx, c.Addrs()[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	var response kmsg.DeleteTopicsResponse
	if err := conn.Ask(&kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: 60_000}, &response); err != nil {
		return err
	}
	if code := response.Topics[0].ErrorCode; code != 0 {
		return fmt.Errorf("delete the topic %s: error code %d", name, code)
	}
	// The broker answers before the controller has tidied up.
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if found, _, err := c.Znodes().Conn.Exists(c.Znodes().Path("/admin/delete_topics/" + name)); err != nil || !found {
			return err
		}
	}
	return ctx.Err()
}

func watchCopies(ctx context.Context, p *process, target *realcluster.Cluster, data *topic) (elapsed time.Duration, peak float64, err error) {
	conn, err := wire.Dial(ctx, target.Addrs()[0])
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close()
	ends := kmsg.ListOffsetsRequestTopic{Topic: data.name}
	for id := range int32(data.partitions) {
		ends.Partitions = append(ends.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: id, Timestamp: -1})
	}
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		var response kmsg.ListOffsetsResponse
		peak, err = p.peakMB()
		if err := errors.Join(err, conn.Ask(&kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{ends}}, &response)); err != nil {
			return 0, 0, err
		}
		var copies float64
		for _, partition := range response.Topics[0].Partitions {
			copies += float64(partition.Offset)
		}
		switch {
		case copies > data.count():
			return 0, 0, errOtherMessages
		case copies == data.count():
			return time.Since(began), peak, nil
		case copies == 0:
			began = time.Now()
		}
	}
}

// onBoth runs one of our commands on the rig's cluster and a target.
func (r *rig) onBoth(ctx context.Context, target *realcluster.Cluster, args ...string) (string, error) {
	args = append(args, "--zookeeper", r.cluster.Connect(), "--target-bootstrap-server", target.Bootstrap())
	out, err := exec.CommandContext(ctx, filepath.Join(r.dir, "zkconsumer"), args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", args, err, out)
	}
	return string(out), nil
}

// move times the whole command for a group that has read a different share of
// each of 1,000 partitions.
func move(ctx context.Context, r *rig) (*table, error) {
	const seconds = "seconds"
	data, err := r.newTopic(ctx, "move", shape{partitions: 1000, messages: r.scaled(2e6)})
	if err != nil {
		return nil, err
	}
	target, err := startTarget(ctx, realcluster.Kafka41)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	if _, err := r.onBoth(ctx, target, "mirror", "--until-drained", "--whitelist", data.name); err != nil {
		return nil, err
	}
	t := newTable(data.describe() + ", a group moved to 4.1.1")
	err = r.inTurn([]string{ours}, func(string) error {
		group, want := r.name("group"), ""
		for p := range data.partitions {
			offset := strconv.FormatInt(data.random.Int64N(data.length+1), 10)
			if err := r.cluster.Znodes().Put(fmt.Sprintf("/consumers/%s/offsets/%s/%d", group, data.name, p), offset); err != nil {
				return err
			}
			want += fmt.Sprintf(" %s %s %d %s %[4]s moved", group, data.name, p, offset) // both logs begin at 0
		}
		began := time.Now()
		out, err := r.onBoth(ctx, target, "migrate", "move", "--group", group)
		if t.add(ours, seconds, time.Since(began).Seconds()); err == nil && !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			err = fmt.Errorf("the group got other offsets:\n%s", out)
		}
		return err
	})
	t.atMost(seconds, t.median(ours, seconds), 5)
	return t, err
}
