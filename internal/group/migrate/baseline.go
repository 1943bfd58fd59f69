package migrate

import (
	"context"
	"maps"
	"math"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// A baseline has the number of partitions that each topic had when the group
// began to read it. A later partition that has no offset is read from its
// beginning, whatever auto.offset.reset says. Each side works that out from its
// own records, so the marker carries it from one to the other.

// lowest merges baselines.
func lowest(a, b map[string]int32) map[string]int32 {
	merged := map[string]int32{}
	maps.Copy(merged, a)
	for topic, n := range b {
		if old, ok := merged[topic]; !ok || n < old {
			merged[topic] = n
		}
	}
	return merged
}

// added reports whether a partition came after the group began to read. For a
// member that has changed sides with its subscription, a topic that the marker
// lacks is one that did not exist then.
func added(m znodes.Marker, tp kafka.TopicPartition, changedSides bool) bool {
	if n, ok := m.Baseline[tp.Topic]; ok {
		return tp.Partition >= n
	}
	return changedSides && len(m.Baseline) > 0
}

// zooKeeperBaseline counts, for each subscribed topic, the partitions that are
// older than the group's beginning, by the same rule as a claim.
func (g Group) zooKeeperBaseline(ctx context.Context, z zooKeeperGroup) (map[string]int32, error) {
	baseline, registered := map[string]int32{}, map[string]int64{}
	for topic, members := range z.readers {
		baseline[topic], registered[topic] = 0, math.MaxInt64
		for _, m := range members {
			registered[topic] = min(registered[topic], m.Registered)
		}
	}
	later, err := znodes.Added(ctx, g.ZK, g.ID, registered, z.partitions)
	if err != nil {
		return nil, err
	}
	for _, tp := range z.partitions {
		if !later[tp] {
			baseline[tp.Topic] = tp.Partition + 1
		}
	}
	return baseline, nil
}
