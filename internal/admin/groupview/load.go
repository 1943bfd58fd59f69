package groupview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Source is a cluster to read from.
type Source struct {
	// ZK is nil for a cluster that is reached through its brokers alone.
	ZK        *zksession.Session
	Brokers   *broker.Cluster
	Isolation broker.Isolation
}

// inZooKeeper is what ZooKeeper holds of a group.
type inZooKeeper struct {
	exists  bool
	topics  []string // that were ever claimed
	offsets map[kafka.TopicPartition]znodes.StoredOffset
	owners  map[kafka.TopicPartition]string
	members []znodes.Member
	marker  znodes.StoredMarker
	err     error
}

// inKafka is what the brokers hold of a group.
type inKafka struct {
	reachable bool
	offsets   map[kafka.TopicPartition]int64
	kafkamember.Description
	err error
}

// Load reads a group, for the given topics or else for all that it has claimed
// or committed. It fails only if there is nothing to show.
func (src Source) Load(ctx context.Context, group string, topics []string) (*View, error) {
	var k inKafka
	var wg sync.WaitGroup
	wg.Go(func() { k = src.readKafka(ctx, group) })
	z := src.readZooKeeper(ctx, znodes.Group(group), topics)
	// The partitions are listed now, in case the brokers use up the deadline.
	partitions, partitionsErr := src.zooKeeperPartitions(ctx, topics, z)
	wg.Wait()
	if !z.exists && len(k.offsets) == 0 && len(k.Members) == 0 {
		if err := errors.Join(z.err, k.err); err != nil {
			return nil, fmt.Errorf("cannot find the consumer group '%s': %w", group, err)
		}
		return nil, fmt.Errorf("the consumer group '%s' %w", group, znodes.ErrNoGroup)
	}

	v := &View{Group: group, Rows: []Row{}, Members: []Member{}, Problems: []string{}, Notes: []string{}}
	v.problem(z.err)
	if k.err != nil {
		v.problem(fmt.Errorf("cannot ask the brokers, so any offsets kept in Kafka are not shown: %w", k.err))
	}
	named := len(topics) > 0
	if !named {
		topics = slices.Concat(z.allTopics(), k.allTopics())
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	if src.ZK == nil || !named && len(k.allTopics()) > 0 && ctx.Err() == nil {
		partitions, partitionsErr = src.Partitions(ctx, topics)
	}
	v.problem(partitionsErr)
	for _, topic := range topics {
		switch {
		case len(partitions[topic]) > 0 || partitionsErr != nil:
		case named:
			v.problem(fmt.Errorf("the topic '%s' does not exist", topic))
		default:
			v.Notes = append(v.Notes, fmt.Sprintf("the group has read the topic '%s', which does not exist", topic))
		}
		for _, p := range partitions[topic] {
			v.Rows = append(v.Rows, Row{Topic: topic, Partition: p})
		}
	}
	if phase := z.marker.Phase; phase.Switching() || phase.RollingBack() {
		v.Notes = append(v.Notes, z.marker.Elsewhere(znodes.Group(group)).Error())
	}
	v.addOffsets(z, k)
	v.addMembers(z, k)
	if k.reachable {
		src.addLag(ctx, v)
	}
	return v, nil
}

func (src Source) readZooKeeper(ctx context.Context, g znodes.Group, topics []string) (z inZooKeeper) {
	if src.ZK == nil {
		return z
	}
	if z.exists, _, z.err = src.ZK.Exists(ctx, g.Root()); !z.exists {
		return z
	}
	var errs [5]error
	z.marker, errs[4] = znodes.ReadMarker(ctx, src.ZK, g)
	z.offsets, errs[0] = znodes.Offsets(ctx, src.ZK, g, topics...)
	z.owners, errs[1] = znodes.Owners(ctx, src.ZK, g)
	z.members, errs[2] = znodes.Members(ctx, src.ZK, g)
	if z.topics, _, errs[3] = src.ZK.Children(ctx, g.Owners()); errors.Is(errs[3], zksession.ErrNoNode) {
		errs[3] = nil
	}
	if z.err = errors.Join(errs[:]...); z.err != nil {
		z.err = cmp.Or(ctx.Err(), src.ZK.Err(), z.err)
	}
	return z
}

func (src Source) readKafka(ctx context.Context, group string) (k inKafka) {
	used, err := src.Brokers.MayKnowGroup(ctx, group)
	if k.reachable, k.err = err == nil, err; err != nil || !used {
		return k
	}
	if k.offsets, k.err = kafkaoffsets.ReadAll(ctx, src.Brokers, group); k.err == nil {
		k.Description, k.err = kafkamember.Describe(ctx, src.Brokers, group)
	}
	return k
}

func (src Source) zooKeeperPartitions(ctx context.Context, topics []string, z inZooKeeper) (map[string][]int32, error) {
	if src.ZK == nil {
		return nil, nil
	}
	if len(topics) == 0 {
		topics = z.allTopics()
	}
	return znodes.Partitions(ctx, src.ZK, topics...)
}

// Partitions lists the partitions of those of the topics that exist.
func (src Source) Partitions(ctx context.Context, topics []string) (map[string][]int32, error) {
	if src.ZK != nil {
		return znodes.Partitions(ctx, src.ZK, topics...)
	}
	if len(topics) == 0 {
		return nil, nil
	}
	meta, err := src.Brokers.Metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	return meta.Partitions, meta.Err()
}

func topicSet[V any](set map[string]bool, m map[kafka.TopicPartition]V) map[string]bool {
	for tp := range m {
		set[tp.Topic] = true
	}
	return set
}

func (z inZooKeeper) allTopics() []string {
	set := topicSet(map[string]bool{}, z.offsets)
	for _, topic := range z.topics {
		set[topic] = true
	}
	return slices.Sorted(maps.Keys(set))
}

func (k inKafka) allTopics() []string {
	set := topicSet(map[string]bool{}, k.offsets)
	for _, m := range k.Members {
		for _, tp := range m.Partitions {
			set[tp.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

func (v *View) addOffsets(z inZooKeeper, k inKafka) {
	shown := map[string]int32{} // the highest partition of each topic
	for i := range v.Rows {
		r := &v.Rows[i]
		shown[r.Topic] = r.Partition
		stored, inZK := z.offsets[r.TopicPartition()]
		v.problem(stored.Err)
		r.Damaged = stored.Err != nil
		if offset, ok := k.offsets[r.TopicPartition()]; ok && !z.marker.KafkaIsStale() {
			r.Offset, r.Store = &offset, Kafka
		} else if inZK && !z.marker.Phase.Switched() && !r.Damaged && stored.Offset >= 0 {
			r.Offset, r.Store = &stored.Offset, ZooKeeper
		}
	}
	for _, tp := range kafka.Sorted(z.offsets) {
		if last, ok := shown[tp.Topic]; ok && tp.Partition > last {
			v.Notes = append(v.Notes, fmt.Sprintf("ZooKeeper has an offset for %v, which does not exist", tp))
		}
	}
}

func (v *View) addMembers(z inZooKeeper, k inKafka) {
	type owner struct{ thread, member string }
	owners, counts := map[kafka.TopicPartition]owner{}, map[string]int{}
	for tp, thread := range z.owners {
		member := thread
		if cut := strings.LastIndexByte(thread, '-'); cut > 0 {
			member = thread[:cut]
		}
		owners[tp] = owner{thread, member}
		counts[member]++
	}
	for _, m := range z.members {
		v.problem(m.Err)
		v.Members = append(v.Members, Member{ID: m.ID, Subscription: append([]string{}, m.Order...), Partitions: counts[m.ID]})
	}
	for _, m := range k.Members {
		v.State = k.State
		for _, tp := range m.Partitions {
			owners[tp] = cmp.Or(owners[tp], owner{m.ID, m.ID})
		}
		v.Members = append(v.Members, Member{
			ID: m.ID, Subscription: append([]string{}, m.Topics...), Partitions: len(m.Partitions), Host: m.Host, ClientID: m.ClientID,
		})
	}
	if v.State != "" && v.State != kafkamember.Stable {
		v.Notes = append(v.Notes, "the group is rebalancing, so its owners are not known")
	}
	for i := range v.Rows {
		o := owners[v.Rows[i].TopicPartition()]
		v.Rows[i].Owner, v.Rows[i].Member = o.thread, o.member
	}
}

// addLag comes after the offsets are read, so that progress meanwhile cannot make a lag negative.
func (src Source) addLag(ctx context.Context, v *View) {
	if len(v.Rows) == 0 {
		return
	}
	partitions := make([]kafka.TopicPartition, len(v.Rows))
	for i, r := range v.Rows {
		partitions[i] = r.TopicPartition()
	}
	ends, err := src.Brokers.ListOffsets(ctx, partitions, kafka.Latest, src.Isolation)
	v.problem(err)
	for i := range v.Rows {
		r := &v.Rows[i]
		end, ok := ends[partitions[i]]
		if !ok {
			continue
		}
		if r.LogEnd = &end; r.Offset == nil {
			continue
		}
		r.Lag = new(end - *r.Offset)
		v.TotalLag += max(*r.Lag, 0)
		if *r.Lag < 0 && src.Isolation == broker.ReadUncommitted {
			v.Notes = append(v.Notes, fmt.Sprintf("the offset of %v is past the end of its log", partitions[i]))
		}
	}
}

// Leaders returns the brokers that lead the view's partitions, in order of id.
func (src Source) Leaders(ctx context.Context, v *View) ([]broker.Node, error) {
	var topics []string
	for _, r := range v.Rows {
		topics = append(topics, r.Topic)
	}
	if len(topics) == 0 {
		return nil, nil
	}
	leaders, err := src.Brokers.Leaders(ctx, slices.Compact(topics))
	nodes := slices.SortedFunc(maps.Values(leaders), func(a, b broker.Node) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(nodes), err
}
