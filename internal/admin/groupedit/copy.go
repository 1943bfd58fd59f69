package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// Copy is a plan to give one store of a stopped group the offsets of the other.
type Copy struct {
	Reset
	src groupview.Source
}

// PlanCopy lists a change for every existing partition that has an offset in the
// store other than to.
func PlanCopy(ctx context.Context, src groupview.Source, group string, to groupview.Store) (*Copy, error) {
	old, err := readStopped(ctx, src, group)
	if err != nil {
		return nil, err
	}
	if old.marker.Phase == znodes.InKafka {
		return nil, fmt.Errorf("%w; zkconsumer migrate rollback brings it back, stopped or running", old.marker.Elsewhere(znodes.Group(group)))
	}
	from := groupview.Kafka
	if to == groupview.Kafka {
		from = groupview.ZooKeeper
		for _, tp := range kafka.Sorted(old.zooKeeper) {
			if err := old.zooKeeper[tp].Err; err != nil {
				return nil, err
			}
		}
	}
	source, target := old.in(from), old.in(to)
	if len(source) == 0 {
		return nil, fmt.Errorf("the group '%s' has no offsets in %s", group, from)
	}
	topics := map[string]bool{}
	for tp := range source {
		topics[tp.Topic] = true
	}
	existing, err := src.Partitions(ctx, slices.Sorted(maps.Keys(topics)))
	if err != nil {
		return nil, err
	}
	c := &Copy{Reset: Reset{group: group, brokers: src.Brokers}, src: src}
	for _, tp := range kafka.Sorted(target) {
		if _, ok := source[tp]; !ok {
			c.Notes = append(c.Notes, fmt.Sprintf("%v has an offset only in %s, which stays at %d", tp, to, target[tp]))
		}
	}
	var entries []zkoffsets.Entry
	for _, tp := range kafka.Sorted(source) {
		switch {
		case !slices.Contains(existing[tp.Topic], tp.Partition):
			c.Notes = append(c.Notes, fmt.Sprintf("left out %v, which does not exist", tp))
		case to == groupview.Kafka:
			c.addKafka(tp, source[tp], old)
		default:
			entries = append(entries, zkoffsets.Entry{Group: group, Topic: tp.Topic, Partition: tp.Partition, Offset: source[tp]})
		}
	}
	if to == groupview.ZooKeeper {
		c.zooKeeper, err = PlanWrite(ctx, src.ZK, entries)
	}
	return c, err
}

// in returns the usable offsets of one store.
func (old stored) in(store groupview.Store) map[kafka.TopicPartition]int64 {
	if store == groupview.Kafka {
		return old.kafka
	}
	offsets := map[kafka.TopicPartition]int64{}
	for tp, node := range old.zooKeeper {
		if node.Err == nil && node.Offset >= 0 {
			offsets[tp] = node.Offset
		}
	}
	return offsets
}

// Rewinds lists the partitions whose offset would move back.
func (c *Copy) Rewinds() (back []kafka.TopicPartition) {
	for _, change := range c.Changes() {
		if change.Old != nil && change.New < *change.Old {
			back = append(back, change.partition())
		}
	}
	return back
}

// Apply writes the changes, and succeeds only if both stores then read back
// alike and the group is still stopped.
func (c *Copy) Apply(ctx context.Context) error {
	if err := c.Reset.Apply(ctx); err != nil {
		return err
	}
	now, err := readStopped(ctx, c.src, c.group)
	if err != nil {
		return fmt.Errorf("read them back: %w", err)
	}
	inZooKeeper := now.in(groupview.ZooKeeper)
	for _, change := range c.Changes() {
		for _, store := range []map[kafka.TopicPartition]int64{inZooKeeper, now.kafka} {
			if offset, ok := store[change.partition()]; !ok || offset != change.New {
				return errors.New(change.partition().String() + " reads back differently, so something else is writing the group's offsets")
			}
		}
	}
	return nil
}
