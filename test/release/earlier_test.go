package release

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// restore returns a cluster in virtual time that holds a sample, and two more messages.
func restore(t *testing.T, s Sample) *connectortest.Cluster {
	ctx, cluster := t.Context(), connectortest.New(t, connectortest.InMemory())
	cluster.CreateTopic(SampleName, 6)
	cluster.Produce(SampleName, 0, make([]string, s.Next+2)...)
	zk := must(zksession.Dial(ctx, zksession.Options{Connect: cluster.ZooKeeperAddr(), SessionTimeout: time.Minute, Dial: cluster.Dial}))(t)
	defer zk.Close()
	for _, path := range slices.Sorted(maps.Keys(s.Nodes)) {
		rig.Check(t, zk.EnsurePath(ctx, path))
		must(zk.Set(ctx, path, []byte(s.Nodes[path]), zksession.AnyVersion))(t)
	}
	brokers := broker.NewCluster(broker.Options{Dial: cluster.Dial}, broker.Seeds(cluster.BrokerAddrs()...))
	defer brokers.Close()
	entries := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for _, c := range s.Commits {
		entries[kafka.TopicPartition{Topic: SampleName, Partition: c.Partition}] = kafkaoffsets.Entry{Offset: c.Offset, Metadata: c.Metadata}
	}
	if failed := kafkaoffsets.Replace(ctx, brokers, SampleName, entries, func() error { return nil }); len(failed) > 0 {
		t.Fatal(failed)
	}
	return cluster
}

// firstMessage starts a member that would skip to the end if it found no offset.
func firstMessage(t *testing.T, cfg *connector.Config) (stream.Message, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	rig.Check(t, cfg.Set("auto.offset.reset", "largest"))
	c := must(connector.Create(ctx, cfg))(t)
	defer c.Abort()
	streams, err := c.CreateMessageStreams(ctx, map[string]int{SampleName: 1})
	if err != nil {
		return stream.Message{}, err
	}
	return streams[SampleName][0].Next(ctx)
}

func TestGroupResumesFromEveryPhaseThatAReleaseHasLeft(t *testing.T) {
	t.Parallel()
	var samples []Sample
	rig.Check(t, json.Unmarshal([]byte(readFile(t, "test/release/testdata/migration-1.json")), &samples))
	if len(samples) != 7 {
		t.Fatalf("%d samples", len(samples))
	}
	for _, s := range samples {
		t.Run(s.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if m, err := firstMessage(t, restore(t, s).Config(SampleName)); err != nil || m.Offset != s.Next {
					t.Errorf("resumed at %d, %v; want %d", m.Offset, err, s.Next)
				}
			})
			synctest.Test(t, func(t *testing.T) {
				m, err := firstMessage(t, restore(t, s).KafkaConfig(SampleName))
				if s.Name == "switched" && (err != nil || m.Offset != s.Next) || s.Name == "rolled back" && err == nil {
					t.Errorf("a member without ZooKeeper got the offset %d, %v", m.Offset, err)
				}
			})
		})
	}
}

// The programs are the last release's, and the library is today's.
func TestExamplesOfTheLastReleaseRunUnchanged(t *testing.T) {
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("it builds three programs, and interrupts them")
	}
	t.Parallel()
	const examples = "./testdata/examples-1/"
	bin, cluster := rig.Build(t, ".", examples+"group", examples+"batchsink", examples+"workerpool"), connectortest.New(t)
	cluster.CreateTopic("orders", 2)
	cluster.Produce("orders", 1, "tea")
	for name, want := range map[string]string{
		"group": "1\t0\ttea\n", "batchsink": "tea\n", "workerpool": fmt.Sprintf("%x\ttea\n", sha256.Sum256([]byte("tea"))),
	} {
		dir := t.TempDir()
		properties, path := filepath.Join(dir, "consumer.properties"), filepath.Join(dir, "output")
		writeFile(t, properties, fmt.Sprintf("zookeeper.connect=%s\ngroup.id=%s\nauto.offset.reset=smallest\nauto.commit.interval.ms=100\n", cluster.ZooKeeperAddr(), name))
		out := must(os.Create(path))(t)
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, name), properties, "orders")
		if name == "batchsink" {
			cmd.Args = append(cmd.Args, path)
		}
		var log strings.Builder
		cmd.Stdout, cmd.Stderr = out, &log
		rig.Check(t, cmd.Start())
		cluster.WaitCommitted(name, "orders")
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait(), out.Close()); err != nil {
			t.Errorf("%s: %v\n%s", name, err, &log)
		}
		if got := string(must(os.ReadFile(path))(t)); got != want {
			t.Errorf("%s wrote %q, want %q", name, got, want)
		}
	}
}
