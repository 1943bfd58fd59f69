package migration

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/load"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const partitions = 6

var kafka11 = realcluster.Share(realcluster.Options{
	Version: realcluster.Kafka11, Properties: map[string]string{"group.initial.rebalance.delay.ms": "0"},
})

func TestMain(m *testing.M) {
	// These tests mostly wait. The command line overrides this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(realcluster.Wrap(m))
}

type properties map[string]string

type delivery struct {
	load.Ack
	member string
	at     time.Time
}

// group has a topic of the same name, and records what its members deliver.
type group struct {
	*testing.T
	cluster *realcluster.Cluster
	name    string
	load    *load.Load

	mu         sync.Mutex
	deliveries []delivery
	reports    []string
}

func newGroup(t *testing.T) *group {
	t.Parallel()
	c := kafka11.Get(t)
	return &group{T: t, cluster: c, name: c.NewTopic(t, partitions)}
}

func (g *group) startLoad() {
	g.load = load.Start(g, g.cluster, load.Options{Topic: g.name, Partitions: partitions, Burst: partitions, Period: 25 * time.Millisecond})
}

func (g *group) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g *group) await(what string, done func() bool) {
	g.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		g.mu.Lock()
		ok, reports := done(), g.reports
		g.mu.Unlock()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			g.Fatalf("timed out waiting for %s; the members reported %q", what, reports)
		}
	}
}

func (g *group) awaitReport(text string) {
	g.Helper()
	g.await("the report "+text, func() bool { return strings.Contains(strings.Join(g.reports, "\n"), text) })
}

func (g *group) oldFile() properties {
	return properties{"group.id": g.name, "zookeeper.connect": g.cluster.Connect(), "auto.offset.reset": "smallest", "zookeeper.session.timeout.ms": "20000"}
}

func (g *group) newFile() properties {
	return properties{"group.id": g.name, "bootstrap.servers": g.cluster.Bootstrap(), "auto.offset.reset": "earliest", "heartbeat.interval.ms": "200"}
}

func (p properties) with(more properties) properties {
	maps.Copy(p, more)
	return p
}

func (g *group) record(member string, partition int32, offset int64, value string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deliveries = append(g.deliveries, delivery{load.Ack{Partition: partition, Offset: offset, Value: value}, member, time.Now()})
}

// start runs one of our members in the background, and returns its Shutdown.
func (g *group) start(name string, file properties) (stop func()) {
	g.Helper()
	return g.startAfter(name, file, func(*connector.ZookeeperConsumerConnector) {})
}

// startAfter calls before between Create and the creation of streams.
func (g *group) startAfter(name string, file properties, before func(*connector.ZookeeperConsumerConnector)) (stop func()) {
	g.Helper()
	cfg, err := connector.ReadConfig(strings.NewReader(""))
	g.must(err)
	for key, value := range file {
		g.must(cfg.Set(key, value))
	}
	cfg.OnError = func(err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reports = append(g.reports, name+": "+err.Error())
	}
	c, err := connector.Create(g.Context(), cfg)
	g.must(err)
	before(c)
	var reader sync.WaitGroup
	reader.Go(func() {
		streams, err := c.CreateMessageStreams(context.Background(), map[string]int{g.name: 1})
		if err != nil {
			cfg.OnError(err)
			return
		}
		for m, err := range streams[g.name][0].Messages(context.Background()) {
			if err != nil {
				g.Errorf("%s: %v", name, err)
				return
			}
			g.record(name, m.Partition, m.Offset, string(m.Value))
		}
	})
	stop = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := c.Shutdown(ctx); err != nil {
			g.Logf("%s: %v", name, err)
		}
		reader.Wait()
	})
	g.Cleanup(stop)
	return stop
}

// awaitFlow waits for new messages from every partition and each named member.
func (g *group) awaitFlow(members ...string) {
	g.Helper()
	since := time.Now()
	g.await(fmt.Sprint("delivery by ", members), func() bool {
		flowing, by := map[int32]bool{}, map[string]bool{}
		for _, d := range g.deliveries {
			if d.at.After(since) {
				flowing[d.Partition], by[d.member] = true, true
			}
		}
		for _, member := range members {
			if !by[member] {
				return false
			}
		}
		return len(flowing) == partitions
	})
}

// run runs the command on the group, and returns all that it printed.
func (g *group) run(line string) (string, bool) {
	var stdout, stderr strings.Builder
	args := append(strings.Fields(line), "--zookeeper", g.cluster.Connect(), "--group", g.name)
	status := cli.Run(g.Context(), args, cli.Env{Stdout: &stdout, Stderr: &stderr})
	return stdout.String() + stderr.String(), status == 0
}

func (g *group) expect(succeeds bool, line, text string) {
	g.Helper()
	if out, ok := g.run(line); ok != succeeds || !strings.Contains(out, text) {
		g.Fatalf("%s: success is %t, want %t and %q in:\n%s", line, ok, succeeds, text, out)
	}
}

// awaitEveryMessage ends the load.
func (g *group) awaitEveryMessage() {
	g.Helper()
	g.load.Stop()
	acks := g.load.Acks()
	g.await("every message", func() bool {
		seen := map[load.Ack]bool{}
		for _, d := range g.deliveries {
			seen[d.Ack] = true
		}
		for _, ack := range acks {
			if !seen[ack] {
				return false
			}
		}
		return len(acks) > 0
	})
}

// expectEveryMessage ends the load. Our members must not repeat each other.
func (g *group) expectEveryMessage() {
	g.Helper()
	g.awaitEveryMessage()
	g.mu.Lock()
	defer g.mu.Unlock()
	last := map[int32]delivery{}
	for _, d := range g.deliveries {
		if strings.HasPrefix(d.member, "jvm") {
			continue
		}
		if before, ok := last[d.Partition]; ok && d.Offset <= before.Offset {
			g.Fatalf("%s delivered %+v after %s had delivered offset %d; reports: %q", d.member, d.Ack, before.member, before.Offset, g.reports)
		}
		last[d.Partition] = d
	}
	g.Logf("%d messages in %d deliveries, none lost", len(g.load.Acks()), len(g.deliveries))
}
