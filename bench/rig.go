package main

import (
	"cmp"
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
	ours     = "ours"
	borrowed = "borrowed" // ours, with message.buffers=borrowed
	jvm      = "jvm"
	sarama   = "sarama"
	franz    = "franz"
	bare     = "bare"
	kcat     = "kcat"
)

var allReaders = []string{ours, borrowed, jvm, sarama, franz, bare, kcat, each, eachWorkers, inBatches, parallel}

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
	servers servers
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
	r.dropCluster()
	_ = os.RemoveAll(r.dir)
}

// servers describes a cluster. Zero means one broker of 0.8.2.1.
type servers struct {
	version realcluster.Version
	brokers int
	// proxied puts a proxy before each broker, which can delay its traffic.
	proxied bool
	tls     bool
}

// tlsListener is the name of the listener that readers use if there is TLS.
const tlsListener = "SSL"

// use makes sure that the cluster is as described.
func (r *rig) use(ctx context.Context, s servers) (err error) {
	s.version, s.brokers = cmp.Or(s.version, realcluster.Kafka08), max(s.brokers, 1)
	if r.cluster != nil && r.servers == s {
		return nil
	}
	r.dropCluster()
	opts := realcluster.Options{
		Version: s.version, Brokers: s.brokers, Proxied: s.proxied, JVM: fairJVM,
		ZooKeeper:  realcluster.ZooKeeperOptions{JVM: fairJVM, Config: map[string]string{"forceSync": "yes", "preAllocSize": ""}},
		Properties: map[string]string{"auto.create.topics.enable": "false", "zookeeper.session.timeout.ms": "60000"},
	}
	if s.tls {
		opts.Listeners = []realcluster.Listener{{Name: tlsListener}}
		opts.Properties["ssl.keystore.type"], opts.Properties["ssl.keystore.location"] = "PEM", r.keyFile()
		if err := writeIdentity(r.keyFile(), r.trustFile()); err != nil {
			return err
		}
	}
	r.servers = s
	r.cluster, err = realcluster.Start(ctx, opts)
	return err
}

func (r *rig) dropCluster() {
	if r.cluster != nil {
		r.cluster.Close()
		r.cluster = nil
	}
}

func (r *rig) keyFile() string   { return filepath.Join(r.dir, "key.pem") }
func (r *rig) trustFile() string { return filepath.Join(r.dir, "certificate.pem") }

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
	j := job.Job{
		Mode: mode, ZooKeeper: r.cluster.Connect(), Broker: r.cluster.Addrs()[0], Version: string(r.cluster.Version),
		Group: r.name("group"), Topic: t.name, Partitions: t.partitions, Backlog: t.length, Streams: job.Streams,
	}
	if t.hot {
		for p := 1; p < t.partitions; p++ {
			j.Ignored = append(j.Ignored, int32(p))
		}
	}
	if r.servers.tls {
		j.Broker, j.Trust = r.cluster.Brokers[0].ListenerAddr(tlsListener), r.trustFile()
	}
	return j
}

// start sets a reader to work.
func (r *rig) start(ctx context.Context, reader string, j job.Job) (*process, error) {
	if reader == parallel {
		return startParallel(ctx, j)
	}
	if reader == jvm {
		args := []string{
			string(j.Mode), j.Topic, fmt.Sprint(j.Streams), fmt.Sprint(j.Partitions - len(j.Ignored)), fmt.Sprint(j.Backlog), fmt.Sprint(j.Live),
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
	if reader == borrowed {
		reader, j.Borrowed = ours, true
	}
	program := runnerProgram(reader, &j)
	order, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, exec.Command(filepath.Join(r.dir, program), string(order)))
}
