package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// permanentError is trouble that waiting does not mend.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func permanent(err error) error { return permanentError{err} }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok || broker.Fatal(err)
}

// cluster is one of the two sides.
type cluster struct {
	name      string // "source" or "target"
	settings  *config.Settings
	brokers   *broker.Cluster
	isolation broker.Isolation
	// session holds the ZooKeeper session, or nil, while nobody is replacing it.
	session chan *zksession.Session
}

func newCluster(name string, s *config.Settings) *cluster {
	c := &cluster{name: name, settings: s, isolation: broker.IsolationFor(s.ReadCommitted), session: make(chan *zksession.Session, 1)}
	c.session <- nil
	if s.KafkaMembership {
		c.brokers = s.Cluster(nil, nil)
	} else {
		c.brokers = s.Cluster(nil, c.zooKeeper)
	}
	return c
}

// zooKeeper returns a session, a new one if the last has expired, or nil for a
// cluster that is reached through its brokers alone.
func (c *cluster) zooKeeper(ctx context.Context) (zk *zksession.Session, err error) {
	if c.settings.KafkaMembership {
		return nil, nil
	}
	select {
	case zk = <-c.session:
		defer func() { c.session <- zk }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if zk != nil && zk.Err() == nil {
		return zk, nil
	}
	if zk != nil {
		zk.Close()
	}
	return zksession.Dial(ctx, c.settings.ZooKeeper(nil))
}

func (c *cluster) close() {
	c.brokers.Close()
	if zk := <-c.session; zk != nil {
		zk.Close()
	}
	c.session <- nil
}

// blame says on which side an error arose.
func (c *cluster) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the %s: %w", c.name, err)
}

// partitionCounts leaves out topics that do not exist. Nil asks about all.
func (c *cluster) partitionCounts(ctx context.Context, topics []string) (map[string]int, error) {
	zk, err := c.zooKeeper(ctx)
	var partitions map[string][]int32
	switch {
	case err != nil:
	case zk == nil:
		var m *broker.Metadata
		if m, err = c.brokers.Metadata(ctx, topics); err == nil {
			partitions, err = m.Partitions, m.Err()
		}
	case topics == nil:
		if topics, err = znodes.Topics(ctx, zk); err != nil {
			break
		}
		fallthrough
	default:
		partitions, err = znodes.Partitions(ctx, zk, topics...)
	}
	counts := map[string]int{}
	for topic, ids := range partitions {
		counts[topic] = len(ids)
	}
	return counts, c.blame(err)
}

// bounds are a log's first offset and the one after its last.
type bounds struct{ start, end int64 }

func (c *cluster) bounds(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]bounds, error) {
	starts, err := c.brokers.ListOffsets(ctx, partitions, kafka.Earliest, broker.ReadUncommitted)
	if err != nil {
		return nil, c.blame(err)
	}
	ends, err := c.brokers.ListOffsets(ctx, partitions, kafka.Latest, broker.ReadUncommitted)
	all := make(map[kafka.TopicPartition]bounds, len(ends))
	for tp, end := range ends {
		all[tp] = bounds{starts[tp], end}
	}
	return all, c.blame(err)
}

// Pair is a source and a target.
type Pair struct {
	source, target *cluster
	targetID       string
}

// Open connects to both clusters. It refuses a target that is the source, or is
// older than Kafka 0.11. The caller must close the Pair.
func Open(ctx context.Context, source, target *config.Settings) (*Pair, error) {
	p := &Pair{source: newCluster("source", source), target: newCluster("target", target)}
	p.target.isolation = broker.ReadUncommitted // copies are in no transaction
	if err := p.check(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends all connections.
func (p *Pair) Close() {
	p.source.close()
	p.target.close()
}

func (p *Pair) check(ctx context.Context) error {
	source, err := topicadmin.ReadLayout(ctx, p.source.brokers, false)
	if err != nil {
		return p.source.blame(err)
	}
	target, err := topicadmin.ReadLayout(ctx, p.target.brokers, false)
	if err != nil {
		return p.target.blame(err)
	}
	p.targetID = target.ClusterID
	if same, err := p.same(ctx, source, target); err != nil {
		return err
	} else if same {
		return errors.New("the target is the source itself: both addresses lead to the same cluster")
	}
	version := int16(0)
	if len(target.Brokers) > 0 { // 0.8 lists none while it has no topic
		err = p.target.brokers.Call(ctx, target.Brokers[0].Addr, func(conn *broker.Conn) error {
			version, _ = conn.Max(kmsg.Produce.Int16())
			return nil
		})
	}
	if err == nil && version < firstBatchVersion {
		return errors.New("the target is older than Kafka 0.11, so it has neither the headers nor the idempotent writes that a mirror needs")
	}
	return p.target.blame(err)
}

// same reports whether the sides are one cluster. Equal ids alone do not prove
// it, because container images come with a fixed id, and neither do different
// addresses, because a broker can have several listeners.
func (p *Pair) same(ctx context.Context, source, target topicadmin.Layout) (bool, error) {
	if source.ClusterID != target.ClusterID {
		return false, nil
	}
	if slices.ContainsFunc(source.Brokers, func(n broker.Node) bool { return slices.Contains(target.Brokers, n) }) {
		return true, nil
	}
	here, err := p.source.brokers.Metadata(ctx, nil)
	if err != nil {
		return false, p.source.blame(err)
	}
	there, err := p.target.brokers.Metadata(ctx, nil)
	if err != nil {
		return false, p.target.blame(err)
	}
	for topic, id := range here.TopicIDs {
		if there.TopicIDs[topic] == id {
			return true, nil
		}
	}
	return false, nil
}

// choose returns the partition counts of the source's topics that pass filter.
func (p *Pair) choose(ctx context.Context, filter stream.TopicFilter) (map[string]int, error) {
	counts, err := p.source.partitionCounts(ctx, nil)
	if err != nil {
		return nil, err
	}
	sub := group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{filter.Pattern: 1}}
	if filter.Exclude {
		sub.Pattern = group.Blacklist
	}
	chosen, err := topicfilter.Expand(sub, topicsOf(counts), true)
	if err != nil {
		return nil, permanent(err)
	}
	maps.DeleteFunc(counts, func(topic string, _ int) bool { return chosen[topic] == 0 })
	return counts, nil
}

// topicsOf never returns nil, which would stand for all topics.
func topicsOf(counts map[string]int) []string {
	return append([]string{}, slices.Sorted(maps.Keys(counts))...)
}

func partitionsOf(counts map[string]int) (partitions []kafka.TopicPartition) {
	for _, topic := range topicsOf(counts) {
		for id := range counts[topic] {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: int32(id)})
		}
	}
	return partitions
}

func topicsIn(partitions []kafka.TopicPartition) []string {
	set := map[string]int{}
	for _, tp := range partitions {
		set[tp.Topic]++
	}
	return topicsOf(set)
}
