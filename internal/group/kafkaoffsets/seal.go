package kafkaoffsets

import (
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Seal is the metadata beside the offsets of a group that was rolled back to
// ZooKeeper. The coordinator takes it only while the group has no members
// there, so whoever joins later finds it, even without a way to ZooKeeper.
const Seal = "zkconsumer:membership=zookeeper"

// ErrSealed keeps a member under the coordinator from reading beside the
// members in ZooKeeper.
var ErrSealed = errors.New("the group has been rolled back to ZooKeeper, so this member reads nothing under the coordinator: " +
	"it needs zookeeper.connect and a way to ZooKeeper (see zkconsumer migrate status). " +
	"If zkconsumer migrate move has taken the group to another cluster instead, it needs that cluster's address")

// Sealed reports whether any of the entries carries the Seal.
func Sealed(entries map[kafka.TopicPartition]Entry) bool {
	for _, entry := range entries {
		if entry.Metadata == Seal {
			return true
		}
	}
	return false
}
