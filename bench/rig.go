package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The readers. Those in Go are named after their directories.
const (
	ours   = "ours"
	jvm    = "jvm"
	sarama = "sarama"
	franz  = "franz"
	bare   = "bare"
	kcat   = "kcat"
)

var allReaders = []string{ours, jvm, sarama, franz, bare, kcat, each, eachWorkers, inBatches, parallel}

//go:embed readers/jvm/Reader.java
var jvmSource string

var fairJVM = realcluster.JVM{Fair: true}

// jvmTuning lifts the defaults that would hold the JVM consumer back.
var jvmTuning = []string{"socket.receive.buffer.bytes=2097152", "queued.max.message.chunks=10"}

// rig holds the programs, and the one cluster that runs at a time.
type rig struct {
	options
	dir     string
	cluster *realcluster.Cluster
	names   int
}

func newRig(ctx context.Context, opts options) (*rig, error) {
	if err := realcluster.Available(); err != nil {
		return nil, err
	}
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o750); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "zkconsumer-bench-")
	if err != nil {
		return nil, err
	}
	r := &rig{options: opts, dir: dir}
	for module, packages := range map[string]string{".": "./readers/...", "..": "./cmd/zkconsumer"} {
		if out, err := exec.CommandContext(ctx, "go", "build", "-C", module, "-o", dir, packages).CombinedOutput(); err != nil {
			r.close()
			return nil, fmt.Errorf("build %s: %w\n%s", packages, err, out)
		}
	}
	return r, nil
}

func (r *rig) close() {
	if r.cluster != nil {
		r.cluster.Close()
	}
	_ = os.RemoveAll(r.dir)
}

// use makes sure that the cluster is of version v.
func (r *rig) use(ctx context.Context, v realcluster.Version) (err error) {
	if r.cluster != nil {
		if r.cluster.Version == v {
			return nil
		}
		r.cluster.Close()
	}
	r.cluster, err = realcluster.Start(ctx, realcluster.Options{
		Version: v, JVM: fairJVM,
		ZooKeeper: realcluster.ZooKeeperOptions{JVM: fairJVM, Config: map[string]string{"forceSync": "yes", "preAllocSize": ""}},
		Properties: map[string]string{
			"auto.create.topics.enable": "false", "socket.send.buffer.bytes": "1048576", "zookeeper.session.timeout.ms": "60000",
		},
	})
	return err
}

// name returns a new name for a topic or a group.
func (r *rig) name(prefix string) string {
	r.names++
	return prefix + "-" + strconv.Itoa(r.names)
}

// scaled applies -size to a count.
func (r *rig) scaled(n int) int { return max(int(float64(n)*r.size), 1) }

// chosen returns those of the readers that -readers allows.
func (r *rig) chosen(readers ...string) []string {
	return slices.DeleteFunc(slices.Clone(readers), func(name string) bool { return !slices.Contains(r.readers, name) })
}

// inTurn measures each chosen reader once a round, so that a slow spell of the
// machine falls on all alike.
func (r *rig) inTurn(readers []string, measure func(reader string) error) error {
	for range r.rounds {
		for _, reader := range r.chosen(readers...) {
			if err := measure(reader); err != nil {
				return fmt.Errorf("%s: %w", reader, err)
			}
		}
	}
	return nil
}

// job orders a new group to read all that t holds.
func (r *rig) job(mode job.Mode, t *topic) job.Job {
	return job.Job{
		Mode: mode, ZooKeeper: r.cluster.Connect(), Broker: r.cluster.Addrs()[0], Version: string(r.cluster.Version),
		Group: r.name("group"), Topic: t.name, Partitions: t.partitions, Backlog: t.length,
	}
}

// start sets a reader to work.
func (r *rig) start(ctx context.Context, reader string, j job.Job) (*process, error) {
	if reader == parallel {
		return startParallel(ctx, j)
	}
	if reader == jvm {
		args := []string{
			string(j.Mode), j.Topic, fmt.Sprint(job.Streams), fmt.Sprint(j.Partitions), fmt.Sprint(j.Backlog), fmt.Sprint(j.Live),
			"zookeeper.connect=" + j.ZooKeeper, "group.id=" + j.Group, "auto.offset.reset=smallest",
		}
		cmd, err := realcluster.Tool{
			Class: "Reader", Args: append(args, jvmTuning...), Sources: map[string]string{"Reader.java": jvmSource},
			Version: realcluster.Kafka08, JVM: fairJVM,
		}.Command(ctx)
		if err != nil {
			return nil, err
		}
		return startProcess(ctx, cmd)
	}
	if r.profiles != "" {
		j.Profile = filepath.Join(r.profiles, j.Topic+"-"+reader+".prof")
	}
	program := runnerProgram(reader, &j)
	order, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, exec.Command(filepath.Join(r.dir, program), string(order)))
}
