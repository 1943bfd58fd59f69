package offsetnodes

import (
	"context"
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// A group that commits only to Kafka has no offset nodes. Once Kafka has expired its
// offsets, nothing would tell it from a new group. So it leaves an empty landmark
// node for each partition that it has committed.

// NoteCommitted leaves that sign for partitions that have been claimed, and
// returns those that now have it.
func NoteCommitted(ctx context.Context, s *zksession.Session, g znodes.Group, partitions []kafka.TopicPartition) (noted []kafka.TopicPartition) {
	var missing []kafka.TopicPartition
	var groups [][]zksession.Op
	found, _ := EverCommitted(ctx, s, g, partitions) // the writes fail too
	for _, tp := range partitions {
		if found[tp] {
			noted = append(noted, tp)
		} else {
			missing, groups = append(missing, tp), append(groups, []zksession.Op{put(g.Landmark(tp), nil, false)})
		}
	}
	for i, result := range s.Batch(ctx, groups) {
		if result.Err == nil {
			noted = append(noted, missing[i])
		}
	}
	return noted
}

// EverCommitted returns the partitions that have the sign.
func EverCommitted(ctx context.Context, s *zksession.Session, g znodes.Group, partitions []kafka.TopicPartition) (found map[kafka.TopicPartition]bool, err error) {
	paths := make([]string, len(partitions))
	for i, tp := range partitions {
		paths[i] = g.Landmark(tp)
	}
	found = map[kafka.TopicPartition]bool{}
	for i, node := range s.ExistsAll(ctx, paths) {
		if found[partitions[i]] = node.Err == nil; !errors.Is(node.Err, zksession.ErrNoNode) && err == nil {
			err = failure(node)
		}
	}
	return found, err
}
