package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Copy is a plan to give one store of a stopped group the offsets of the other.
type Copy struct {
	Plan
	group *groupview.Group
}

func readStopped(ctx context.Context, src groupview.Source, id string) (*groupview.Group, error) {
	groups, err := src.Read(ctx, id)
	if err != nil {
		return nil, err
	}
	return groups[0], requireStopped(groups[0])
}

// PlanCopy lists a change for every existing partition that has an offset in the
// store other than to.
func PlanCopy(ctx context.Context, src groupview.Source, group string, to groupview.Store) (*Copy, error) {
	g, err := readStopped(ctx, src, group)
	if err != nil {
		return nil, err
	}
	if marker := g.ZooKeeper.Marker; marker.Phase == znodes.InKafka {
		return nil, fmt.Errorf("%w; zkconsumer migrate rollback brings it back, stopped or running", marker.Elsewhere(znodes.Group(group)))
	}
	from := groupview.Kafka
	if to == groupview.Kafka {
		from = groupview.ZooKeeper
		for _, tp := range kafka.Sorted(g.ZooKeeper.Offsets) {
			if err := g.ZooKeeper.Offsets[tp].Err; err != nil {
				return nil, err
			}
		}
	}
	source, target := offsetsIn(g, from), offsetsIn(g, to)
	if len(source) == 0 {
		return nil, fmt.Errorf("the group '%s' has no offsets in %s", group, from)
	}
	existing, err := src.Partitions(ctx, slices.Sorted(maps.Keys(topicsWithOffsets(g))))
	if err != nil {
		return nil, err
	}
	c := &Copy{Plan{src: src}, g}
	for _, tp := range kafka.Sorted(target) {
		if _, ok := source[tp]; !ok {
			c.notef("%v has an offset only in %s, which stays at %d", tp, to, target[tp])
		}
	}
	for _, tp := range kafka.Sorted(source) {
		if _, exists := slices.BinarySearch(existing[tp.Topic], tp.Partition); exists {
			c.add(g, tp, source[tp], to == groupview.ZooKeeper, to == groupview.Kafka)
		} else {
			c.notef("left out %v, which does not exist", tp)
		}
	}
	if err := c.finish(ctx); err != nil {
		return nil, err
	}
	return c, c.addLandmarks(ctx)
}

// addLandmarks lets each copy say in which log its offset was reached.
func (c *Copy) addLandmarks(ctx context.Context) error {
	var partitions []kafka.TopicPartition
	for _, change := range c.Changes() {
		partitions = append(partitions, change.partition())
	}
	if c.zooKeeper != nil {
		entries, err := kafkaoffsets.Inspect(ctx, c.src.Brokers, c.group.ID, partitions)
		for i, tp := range partitions {
			if node := &c.zooKeeper.nodes[i]; entries[tp].Offset == node.New {
				node.Landmark = entries[tp].Landmark
			}
		}
		return err
	}
	stored := offsetnodes.Read(ctx, c.src.ZK, znodes.Group(c.group.ID), partitions)
	for i, tp := range partitions {
		if stored[tp].Err != nil {
			return stored[tp].Err
		}
		if stored[tp].Offset == c.kafka[i].New {
			c.kafka[i].landmark = stored[tp].Landmark
		}
	}
	return nil
}

// RequireNoWriters fails with ErrActive if a job writes the group's offsets
// without being a member.
func (c *Copy) RequireNoWriters(ctx context.Context) error {
	return c.requireNoWriters(ctx, []*groupview.Group{c.group})
}

// offsetsIn returns the usable offsets of one store.
func offsetsIn(g *groupview.Group, store groupview.Store) map[kafka.TopicPartition]int64 {
	if store == groupview.Kafka {
		return g.Kafka.Offsets
	}
	offsets := map[kafka.TopicPartition]int64{}
	for tp, node := range g.ZooKeeper.Offsets {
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
	if err := c.Plan.Apply(ctx); err != nil {
		return err
	}
	now, err := readStopped(ctx, c.src, c.group.ID)
	if err != nil {
		return fmt.Errorf("read them back: %w", err)
	}
	inZooKeeper := offsetsIn(now, groupview.ZooKeeper)
	for _, change := range c.Changes() {
		for _, store := range []map[kafka.TopicPartition]int64{inZooKeeper, now.Kafka.Offsets} {
			if offset, ok := store[change.partition()]; !ok || offset != change.New {
				return errors.New(change.partition().String() + " reads back differently, so something else is writing the group's offsets")
			}
		}
	}
	return nil
}
