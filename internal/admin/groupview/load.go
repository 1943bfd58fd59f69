package groupview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Load reads groups, for the given topics or else for all that each has claimed
// or committed. It returns those that exist, beside an error about the others.
func (src Source) Load(ctx context.Context, ids, topics []string) ([]*View, error) {
	groups := src.NewGroups(ids...)
	if err := src.ReadZooKeeper(ctx, groups); err != nil {
		return nil, err
	}
	_, unreachable := src.Brokers.Metadata(ctx, []string{})
	if unreachable == nil {
		src.ReadKafka(ctx, groups, nil)
	}
	var views []*View
	var missing []error
	for _, g := range groups {
		g.Kafka.Err = cmp.Or(unreachable, g.Kafka.Err)
		if err := g.Require(); err != nil {
			missing = append(missing, err)
		} else {
			views = append(views, src.view(ctx, g, topics))
		}
	}
	if unreachable == nil {
		src.addLag(ctx, views)
	}
	if err := ctx.Err(); err != nil {
		return nil, cmp.Or(unreachable, err)
	}
	return views, errors.Join(missing...)
}

func (src Source) view(ctx context.Context, g *Group, topics []string) *View {
	v := &View{Group: g.ID, Rows: []Row{}, Members: []Member{}, Problems: []string{}, Notes: []string{}, Source: g}
	v.problem(g.ZooKeeper.Err)
	v.problem(g.ZooKeeper.Strays)
	if g.Kafka.Err != nil {
		v.problem(fmt.Errorf("cannot ask the brokers, so any offsets kept in Kafka are not shown: %w", g.Kafka.Err))
	}
	named := len(topics) > 0
	if !named {
		topics = g.Topics()
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	partitions, partitionsErr := src.Partitions(ctx, topics)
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
	if marker := g.ZooKeeper.Marker; marker.Phase.Switching() || marker.Phase.RollingBack() {
		v.Notes = append(v.Notes, marker.Elsewhere(znodes.Group(g.ID)).Error())
	}
	v.addOffsets(g)
	var owners map[kafka.TopicPartition]string
	if len(g.ZooKeeper.Claimed) > 0 {
		var err error
		owners, err = znodes.Owners(ctx, src.ZK, znodes.Group(g.ID))
		v.problem(err)
	}
	v.addMembers(g, owners)
	return v
}

// Partitions lists the partitions of those of the topics that exist.
func (src Source) Partitions(ctx context.Context, topics []string) (map[string][]int32, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	if src.ZK != nil {
		return znodes.Partitions(ctx, src.ZK, slices.DeleteFunc(slices.Clone(topics), func(t string) bool { return !FitsZooKeeper(t) })...)
	}
	meta, err := src.Brokers.Metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	return meta.Partitions, meta.Err()
}

func (v *View) addOffsets(g *Group) {
	offsets := g.Offsets()
	shown := map[string]int32{} // the highest partition of each topic
	for i := range v.Rows {
		r := &v.Rows[i]
		shown[r.Topic] = r.Partition
		damage := g.ZooKeeper.Offsets[r.TopicPartition()].Err
		v.problem(damage)
		r.Damaged = damage != nil
		if o, ok := offsets[r.TopicPartition()]; ok {
			r.Offset, r.Store = &o.Value, o.Store
			if o.Other >= 0 && o.Other != o.Value {
				r.OtherOffset = &o.Other
			}
		}
	}
	for _, tp := range kafka.Sorted(g.ZooKeeper.Offsets) {
		if last, ok := shown[tp.Topic]; ok && tp.Partition > last {
			v.Notes = append(v.Notes, fmt.Sprintf("ZooKeeper has an offset for %v, which does not exist", tp))
		}
	}
	if text := g.Disagreement(offsets); text != "" {
		v.Notes = append(v.Notes, text)
	}
}

func (v *View) addMembers(g *Group, threads map[kafka.TopicPartition]string) {
	type owner struct{ thread, member string }
	owners, counts := map[kafka.TopicPartition]owner{}, map[string]int{}
	for tp, thread := range threads {
		member, _, ok := znodes.SplitThreadID(thread)
		if !ok {
			member = thread
		}
		owners[tp] = owner{thread, member}
		counts[member]++
	}
	for _, m := range g.ZooKeeper.Members {
		v.problem(m.Err)
		v.Members = append(v.Members, Member{ID: m.ID, Subscription: append([]string{}, m.Order...), Partitions: counts[m.ID]})
	}
	for _, m := range g.Kafka.Members {
		v.State = g.Kafka.State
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

// Bounds are the two ends of a partition's log.
type Bounds struct{ Start, End int64 }

// Unread splits what lies after an offset into messages that can still be read,
// and those that retention has deleted. The lag is negative past the end.
func (b Bounds) Unread(offset int64) (lag, lost int64) {
	return b.End - max(offset, b.Start), max(b.Start-offset, 0)
}

// ReadBounds returns what the leaders have answered, also beside an error.
func (src Source) ReadBounds(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]Bounds, error) {
	starts, startErr := src.Brokers.ListOffsets(ctx, partitions, kafka.Earliest, src.Isolation)
	ends, endErr := src.Brokers.ListOffsets(ctx, slices.Collect(maps.Keys(starts)), kafka.Latest, src.Isolation)
	bounds := make(map[kafka.TopicPartition]Bounds, len(ends))
	for tp, end := range ends {
		bounds[tp] = Bounds{min(starts[tp], end), end}
	}
	return bounds, cmp.Or(startErr, endErr)
}

// addLag comes after the offsets are read, so that progress meanwhile cannot make a lag negative.
func (src Source) addLag(ctx context.Context, views []*View) {
	var partitions []kafka.TopicPartition
	for _, v := range views {
		for _, r := range v.Rows {
			partitions = append(partitions, r.TopicPartition())
		}
	}
	bounds, err := src.ReadBounds(ctx, partitions)
	for _, v := range views {
		complete := true
		for i := range v.Rows {
			b, ok := bounds[v.Rows[i].TopicPartition()]
			if complete = complete && ok; ok {
				v.setLag(&v.Rows[i], b, src.Isolation)
			}
		}
		if !complete {
			v.problem(err)
		}
	}
}

func (v *View) setLag(r *Row, b Bounds, isolation broker.Isolation) {
	if r.LogStart, r.LogEnd = b.Start, &b.End; r.Offset == nil {
		return
	}
	lag, lost := b.Unread(*r.Offset)
	r.Lag, r.Lost = &lag, lost
	v.TotalLag += max(lag, 0)
	if lost > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("the log of %v starts at %d, after the offset %d: retention has deleted %d messages that the group had not read",
			r.TopicPartition(), b.Start, *r.Offset, lost))
	}
	// Under read_committed an open transaction holds the end back.
	if r.PastEnd = lag < 0 && isolation == broker.ReadUncommitted; r.PastEnd {
		v.Notes = append(v.Notes, fmt.Sprintf("the offset of %v is past the end of its log, so auto.offset.reset will decide where the group goes on", r.TopicPartition()))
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
