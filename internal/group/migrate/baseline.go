package migrate

import (
	"context"
	"errors"
	"maps"
	"math"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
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
// older than its first claim, first offset and oldest reader, as a claim does.
func (g Group) zooKeeperBaseline(ctx context.Context, z zooKeeperGroup) (map[string]int32, error) {
	var paths []string
	for _, m := range z.members {
		paths = append(paths, g.ID.Member(m.ID))
	}
	for topic := range z.readers {
		paths = append(paths, g.ID.TopicEpochs(topic), g.ID.TopicOffsets(topic))
	}
	for _, tp := range z.partitions {
		paths = append(paths, znodes.PartitionStatePath(tp))
	}
	created := map[string]int64{}
	for i, node := range g.ZK.ExistsAll(ctx, paths) {
		created[paths[i]] = node.Stat.Czxid
		if errors.Is(node.Err, zksession.ErrNoNode) {
			created[paths[i]] = math.MaxInt64
		} else if node.Err != nil {
			return nil, node.Err
		}
	}
	baseline, since := map[string]int32{}, map[string]int64{}
	for topic, members := range z.readers {
		baseline[topic], since[topic] = 0, min(created[g.ID.TopicEpochs(topic)], created[g.ID.TopicOffsets(topic)])
		for _, m := range members {
			since[topic] = min(since[topic], created[g.ID.Member(m.ID)])
		}
	}
	for _, tp := range z.partitions {
		if created[znodes.PartitionStatePath(tp)] < since[tp.Topic] {
			baseline[tp.Topic] = tp.Partition + 1
		}
	}
	return baseline, nil
}
