// Package fleet fills a real cluster with groups of every kind and in every state,
// keeps them moving, and says what zkconsumer inventory should make of each.
//
// A thousand JVMs do not fit on one machine, so the members are registrations and
// coordinator sessions that this package holds itself.
package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const (
	// backlog is how many messages partition 0 of each topic starts with, and
	// perTick how many the busy one gets each time.
	backlog, perTick = 1000, 20
	// trimmedTo is where retention has cut the trimmed topic.
	trimmedTo = 600
)

// Options describes a fleet.
type Options struct {
	// Groups is their number. Zero makes one of each case.
	Groups int
	// Partitions is the number of offsets of each group.
	Partitions int
	// Tick is how often messages arrive and the groups commit.
	Tick time.Duration
}

// Row is what the inventory says of a group.
type Row struct {
	Group, Kind, Store, Verdict string
	Members, Partitions         int
}

// Fleet is the running groups.
type Fleet struct {
	Options
	// Built is when the last offset was stored that is never written again.
	Built time.Time

	cluster *realcluster.Cluster
	zk      *zksession.Session
	brokers *broker.Cluster
	prefix  string
	groups  []*group
	stop    context.CancelFunc
	running sync.WaitGroup
	err     error // of the goroutine in running
}

// cases pairs each kind and store with each verdict that the cluster allows.
func cases(v realcluster.Version) (all []Row) {
	kinds := []Row{
		{Kind: "jvm", Store: "zookeeper", Members: 1}, {Kind: "zkconsumer", Store: "zookeeper", Members: 1}, {Kind: "mixed", Store: "zookeeper", Members: 2},
		{Kind: "offsets only", Store: "zookeeper"}, {Kind: "storm", Store: "zookeeper"},
		{Kind: "offsets only", Store: "kafka"}, {Kind: "jvm", Store: "kafka", Members: 1}, {Kind: "other client", Store: "kafka", Members: 1},
	}
	for _, verdict := range []string{"keeping up", "falling behind", "stalled", "losing data", "abandoned"} {
		for _, c := range kinds {
			switch c.Verdict = verdict; {
			case verdict == "abandoned" && c.Members > 0:
			case verdict == "losing data" && !v.AtLeast(realcluster.Kafka11): // no request deletes messages
			case c.Kind == "other client" && !v.AtLeast(realcluster.Kafka09):
			default:
				all = append(all, c)
			}
		}
	}
	all = append(all, Row{Kind: "console", Store: "zookeeper", Verdict: "abandoned"})
	if v == realcluster.Kafka41 {
		return slices.DeleteFunc(all, func(c Row) bool { return c.Store == "zookeeper" || c.Kind == "jvm" })
	}
	return all
}

// Start builds a fleet whose topics begin with prefix. The caller must Close it.
func Start(ctx context.Context, c *realcluster.Cluster, prefix string, opts Options) (_ *Fleet, err error) {
	f := &Fleet{Options: opts, cluster: c, prefix: prefix, stop: func() {}}
	f.brokers = broker.NewCluster(broker.Options{ClientID: "fleet", Version: string(c.Version)}, broker.Seeds(c.Addrs()...))
	defer func() {
		if err != nil {
			err = errors.Join(err, f.Close())
		}
	}()
	if c.ZooKeeper != nil {
		if f.zk, err = zksession.Dial(ctx, zksession.Options{Connect: c.Connect(), SessionTimeout: time.Minute}); err != nil {
			return nil, err
		}
	}
	if err := f.createTopics(ctx); err != nil {
		return nil, err
	}
	all := cases(c.Version)
	for i := range max(opts.Groups, len(all)) {
		g := &group{Fleet: f, Row: all[i%len(all)]}
		if g.Group, g.Partitions = fmt.Sprintf("%s-%04d", prefix, i), opts.Partitions; g.Kind == "console" {
			g.Group = fmt.Sprint("console-consumer-", i)
		}
		if err := g.create(ctx); err != nil {
			return nil, fmt.Errorf("create %s: %w", g.Group, err)
		}
		f.groups = append(f.groups, g)
	}
	f.Built = time.Now()
	ctx, f.stop = context.WithCancel(ctx)
	f.running.Go(func() {
		for n := int64(1); f.err == nil && retry.Sleep(ctx, f.Tick); n++ {
			if err := f.tick(ctx, n); ctx.Err() == nil {
				f.err = err
			}
		}
	})
	return f, nil
}

func (f *Fleet) createTopics(ctx context.Context) error {
	for _, name := range []string{"-busy", "-trimmed"} {
		if err := f.cluster.CreateTopic(ctx, realcluster.Topic{Name: f.prefix + name, Partitions: f.Partitions}); err != nil {
			return err
		}
		if _, err := f.cluster.Produce(ctx, realcluster.Batch{Topic: f.prefix + name, Records: realcluster.Numbered(0, 0, backlog)}); err != nil {
			return err
		}
	}
	if !f.cluster.Version.AtLeast(realcluster.Kafka11) {
		return nil
	}
	return f.brokers.Call(ctx, f.cluster.Addrs()[0], func(conn *broker.Conn) error {
		resp, err := broker.Send[*kmsg.DeleteRecordsResponse](conn, &kmsg.DeleteRecordsRequest{TimeoutMillis: 20000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: f.prefix + "-trimmed", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: trimmedTo}}},
		}}, 1)
		if err != nil {
			return err
		}
		return broker.CodeError(resp.Topics[0].Partitions[0].ErrorCode)
	})
}

func (f *Fleet) tick(ctx context.Context, n int64) error {
	busy := kafka.TopicPartition{Topic: f.prefix + "-busy"}
	offsets, err := f.cluster.Produce(ctx, realcluster.Batch{Topic: busy.Topic, Records: realcluster.Numbered(0, 0, perTick)})
	if err != nil {
		return err
	}
	var ops []zksession.Op
	for _, g := range f.groups {
		own, err := g.tick(ctx, n, offsets[perTick-1]+1)
		if ops = append(ops, own...); err != nil {
			return fmt.Errorf("commit for %s: %w", g.Group, err)
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return f.zk.Sequence(ctx, nil, ops)
}

// Close stops the groups, and says if they could not be kept moving.
func (f *Fleet) Close() error {
	f.stop()
	f.running.Wait()
	f.brokers.Close()
	if f.zk != nil {
		f.zk.Close()
	}
	return f.err
}

// Want returns what should be said of each group, once Built is longer ago than
// --stalled-after and --abandoned-after. Both must be well above the Tick.
func (f *Fleet) Want() map[string]Row {
	want := map[string]Row{}
	for _, g := range f.groups {
		want[g.Group] = g.Row
	}
	return want
}

// Compare holds the output of inventory --json against want. Other groups may be in it.
func Compare(output string, want map[string]Row) error {
	missing := maps.Clone(want)
	var wrong []error
	for line := range strings.Lines(output) {
		var got Row
		if err := json.Unmarshal([]byte(line), &got); err != nil {
			return err
		}
		if row, ok := want[got.Group]; ok && got != row {
			wrong = append(wrong, fmt.Errorf("want %+v, got %s", row, strings.TrimSpace(line)))
		}
		delete(missing, got.Group)
	}
	for _, row := range missing {
		wrong = append(wrong, fmt.Errorf("want %+v, got nothing", row))
	}
	if len(wrong) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d groups are wrong:\n%w", len(wrong), len(want), errors.Join(wrong[:min(len(wrong), 8)]...))
}
