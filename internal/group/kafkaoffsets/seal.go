package kafkaoffsets

import (
	"context"
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Seal is the metadata beside the offsets of a group that was rolled back to
// ZooKeeper. The coordinator takes it only while the group has no members
// there, so whoever joins later finds it, even without a way to ZooKeeper.
const Seal = "zkconsumer:membership=zookeeper"

// ErrSealed keeps a member under the coordinator from reading beside the
// members in ZooKeeper.
var ErrSealed = errors.New("the group has been rolled back to ZooKeeper, so this member reads nothing under the coordinator: " +
	"it needs zookeeper.connect and a way to ZooKeeper (see zkconsumer migrate status)")

// None is the offset of an Entry that stands for no offset.
const None = -1

// Inspect returns offsets with their metadata, and entries that have metadata
// and no offset.
func Inspect(ctx context.Context, cluster *broker.Cluster, groupID string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]Entry, error) {
	return query{partitions: partitions, blanks: true}.run(ctx, cluster, groupID)
}

// Replace is Write for whole entries, in which None erases an offset. Nothing
// is sent once allow returns an error.
func Replace(ctx context.Context, cluster *broker.Cluster, groupID string, entries map[kafka.TopicPartition]Entry, allow func() error) map[kafka.TopicPartition]error {
	w := write{groupID: groupID, entries: entries, erases: true, allow: func(kafka.TopicPartition) error { return allow() }}
	return w.fromOutside(ctx, cluster)
}

// Sealed reports whether any of the entries carries the Seal.
func Sealed(entries map[kafka.TopicPartition]Entry) bool {
	for _, entry := range entries {
		if entry.Metadata == Seal {
			return true
		}
	}
	return false
}
