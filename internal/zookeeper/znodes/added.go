package znodes

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Added returns those of the partitions that were created after the group began to
// read their topic. Without a stored offset they are read from their beginning.
//
// A group began with the earliest of the topic's first claim, its first stored
// offset, and the registration of its oldest live reader. registered gives the last
// of these for each topic, as a transaction id. ZooKeeper's own order of events
// decides, so a member that starts just after a topic has grown knows it too.
func Added(ctx context.Context, s *zksession.Session, g Group, registered map[string]int64, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]bool, error) {
	topics := slices.Collect(maps.Keys(registered))
	var paths []string
	for _, topic := range topics {
		paths = append(paths, TopicPath(topic), g.TopicEpochs(topic), g.TopicOffsets(topic))
	}
	nodes := s.ExistsAll(ctx, paths)
	if err := unanswered(nodes); err != nil {
		return nil, err
	}
	began := map[string]int64{} // for the topics whose node has changed since
	for i, topic := range topics {
		since := registered[topic]
		for _, trace := range nodes[3*i+1 : 3*i+3] {
			if trace.Err == nil {
				since = min(since, trace.Stat.Czxid)
			}
		}
		if nodes[3*i].Stat.Mzxid > since {
			began[topic] = since
		}
	}

	var doubtful []kafka.TopicPartition
	paths = nil
	for _, tp := range partitions {
		if _, changed := began[tp.Topic]; changed {
			doubtful, paths = append(doubtful, tp), append(paths, PartitionStatePath(tp))
		}
	}
	nodes = s.ExistsAll(ctx, paths)
	added := map[kafka.TopicPartition]bool{}
	for i, tp := range doubtful {
		if nodes[i].Err != nil || nodes[i].Stat.Czxid > began[tp.Topic] {
			added[tp] = true
		}
	}
	return added, unanswered(nodes)
}

// unanswered returns the first error other than that a node is missing.
func unanswered(nodes []zksession.Node) error {
	for _, node := range nodes {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			return node.Err
		}
	}
	return nil
}
