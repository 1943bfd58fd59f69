package znodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Topic maps each partition of a topic to the brokers that hold its replicas.
type Topic map[int32][]int32

// Partitions returns the partition numbers in order.
func (t Topic) Partitions() []int32 { return slices.Sorted(maps.Keys(t)) }

// DecodeTopic reads a topic's node, in any version.
func DecodeTopic(data []byte) (Topic, error) {
	var node struct {
		Partitions map[string][]int32 `json:"partitions"`
	}
	if err := json.Unmarshal(data, &node); err != nil {
		return nil, fmt.Errorf("unreadable topic node: %w", err)
	}
	if node.Partitions == nil {
		return nil, errors.New(`the topic node has no "partitions" object`)
	}
	t := make(Topic, len(node.Partitions))
	for name, replicas := range node.Partitions {
		partition, err := ParseNumber(name)
		if err != nil {
			return nil, fmt.Errorf("unreadable topic node: %w", err)
		}
		t[partition] = replicas
	}
	return t, nil
}

// EncodeTopic writes a topic's node in version 1, which every broker reads.
func EncodeTopic(t Topic) []byte {
	b := []byte(`{"version":1,"partitions":{`)
	for i, partition := range t.Partitions() {
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, `"%d":[`, partition)
		for j, replica := range t[partition] {
			if j > 0 {
				b = append(b, ',')
			}
			b = fmt.Appendf(b, "%d", replica)
		}
		b = append(b, ']')
	}
	return append(b, "}}"...)
}

// NoLeader is the Leader of a partition that has none.
const NoLeader int32 = -1

// PartitionState is what the controller has decided about one partition.
type PartitionState struct {
	Leader      int32   `json:"leader"`
	LeaderEpoch int32   `json:"leader_epoch"`
	ISR         []int32 `json:"isr"`
}

// DecodePartitionState reads the node at PartitionStatePath.
func DecodePartitionState(data []byte) (PartitionState, error) {
	state := PartitionState{Leader: NoLeader}
	if err := json.Unmarshal(data, &state); err != nil {
		return PartitionState{Leader: NoLeader}, fmt.Errorf("unreadable partition state: %w", err)
	}
	return state, nil
}
