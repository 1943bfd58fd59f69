// Package znodes holds the layout of Kafka's znodes in one place: their paths,
// what is written in them, and plain readers that set no watch and create
// nothing. What it writes, every JVM consumer from 0.8.0 to 1.1 can read.
//
// Paths are relative to the chroot, which the session adds.
package znodes

import (
	"fmt"
	"strconv"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// The nodes whose children are the groups, the live brokers and the topics.
const (
	ConsumersPath = "/consumers"
	BrokersPath   = "/brokers/ids"
	TopicsPath    = "/brokers/topics"
)

// Group is a group id. Its methods return the paths of the group's nodes.
type Group string

// Root is the parent of all the group's nodes.
func (g Group) Root() string { return ConsumersPath + "/" + string(g) }

// IDs is the parent of the members' registrations.
func (g Group) IDs() string { return g.Root() + "/ids" }

// Member is the ephemeral node that holds one member's Registration.
func (g Group) Member(consumerID string) string { return g.IDs() + "/" + consumerID }

// Owners has one child for each topic that has been claimed.
func (g Group) Owners() string { return g.Root() + "/owners" }

// TopicOwners has one child for each claimed partition of a topic.
func (g Group) TopicOwners(topic string) string { return g.Owners() + "/" + topic }

// Owner is the ephemeral node that holds the id of the thread that reads tp.
func (g Group) Owner(tp kafka.TopicPartition) string { return partitionPath(g.Owners(), tp) }

// Offsets has one child for each topic with stored offsets.
func (g Group) Offsets() string { return g.Root() + "/offsets" }

// TopicOffsets has one child for each partition of a topic with a stored offset.
func (g Group) TopicOffsets(topic string) string { return g.Offsets() + "/" + topic }

// Offset holds the next offset to read from tp, in decimal.
func (g Group) Offset(tp kafka.TopicPartition) string { return partitionPath(g.Offsets(), tp) }

// Epochs is the parent of the epoch nodes, which JVM consumers do not know.
func (g Group) Epochs() string { return g.Root() + "/epochs" }

// TopicEpochs is the parent of one topic's epoch nodes.
func (g Group) TopicEpochs(topic string) string { return g.Epochs() + "/" + topic }

// Epoch is the empty, persistent node whose version each claim of tp raises.
func (g Group) Epoch(tp kafka.TopicPartition) string { return partitionPath(g.Epochs(), tp) }

// Landmark says in which log the offset of tp was reached. It lies below the epoch
// node, where no JVM consumer looks, and goes when that is deleted.
func (g Group) Landmark(tp kafka.TopicPartition) string { return g.Epoch(tp) + "/landmark" }

// BrokerPath is the ephemeral node of one live broker.
func BrokerPath(id int32) string { return BrokersPath + "/" + strconv.Itoa(int(id)) }

// TopicPath is the node that lists a topic's partitions and their replicas.
func TopicPath(topic string) string { return TopicsPath + "/" + topic }

// TopicConfigPath is the node that holds a topic's own settings.
func TopicConfigPath(topic string) string { return "/config/topics/" + topic }

// PartitionStatePath is the node that names a partition's leader.
func PartitionStatePath(tp kafka.TopicPartition) string {
	return TopicPath(tp.Topic) + "/partitions/" + strconv.Itoa(int(tp.Partition)) + "/state"
}

// ParseNumber reads the name of a node that stands for a partition or a broker.
// It accepts only the spelling that the paths of this package use.
func ParseNumber(name string) (int32, error) {
	n, err := strconv.ParseInt(name, 10, 32)
	if err != nil || n < 0 || strconv.FormatInt(n, 10) != name {
		return 0, fmt.Errorf("%q is not a partition or broker number", name)
	}
	return int32(n), nil
}

func partitionPath(parent string, tp kafka.TopicPartition) string {
	return parent + "/" + tp.Topic + "/" + strconv.Itoa(int(tp.Partition))
}
