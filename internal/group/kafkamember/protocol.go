package kafkamember

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

const protocolType = "consumer"

// note is what our members put in the user data of subscriptions and
// assignments. The range and roundrobin assignors of other clients ignore it.
type note struct {
	Version  int      `json:"zkconsumer"`
	Baseline baseline `json:"baseline,omitempty"`
	UserData []byte   `json:"data,omitempty"`
	// Partitions makes the subscription change when a topic grows. Otherwise the
	// coordinator answers a follower's rejoining without a rebalance.
	Partitions int `json:"partitions,omitempty"`
	// After is the member's last generation. It does the same after a loss, so
	// that new claims never share a generation, and its fence, with lost ones.
	After int32 `json:"after,omitempty"`
}

func (n note) encode() []byte {
	n.Version = 1
	data, _ := json.Marshal(n) // these types cannot fail
	return data
}

// decodeNote returns the zero note for another client's user data.
func decodeNote(data []byte) note {
	var n note
	if json.Unmarshal(data, &n) != nil || n.Version < 1 {
		return note{}
	}
	return n
}

func (n note) ours() bool { return n.Version > 0 }

// asVersion0 relabels a subscription or an assignment. Later versions only
// append fields, which we do not use and which some clients get wrong.
func asVersion0(data []byte) []byte {
	data = bytes.Clone(data)
	clear(data[:min(len(data), 2)])
	return data
}

func encodeSubscription(topics []string, n note) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics, UserData: n.encode()}).AppendTo(nil)
}

func decodeSubscription(data []byte) ([]string, note, error) {
	if len(data) == 0 {
		return nil, note{}, nil
	}
	var sub kmsg.ConsumerMemberMetadata
	if err := sub.ReadFrom(asVersion0(data)); err != nil {
		return nil, note{}, fmt.Errorf("unreadable subscription: %w", err)
	}
	return sub.Topics, decodeNote(sub.UserData), nil
}

// encodeAssignment takes partitions in order.
func encodeAssignment(partitions []kafka.TopicPartition, userData []byte) []byte {
	a := kmsg.ConsumerMemberAssignment{UserData: userData}
	for _, tp := range partitions {
		if len(a.Topics) == 0 || a.Topics[len(a.Topics)-1].Topic != tp.Topic {
			a.Topics = append(a.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: tp.Topic})
		}
		last := &a.Topics[len(a.Topics)-1]
		last.Partitions = append(last.Partitions, tp.Partition)
	}
	return a.AppendTo(nil)
}

// decodeAssignment returns partitions in order.
func decodeAssignment(data []byte) ([]kafka.TopicPartition, note, error) {
	if len(data) == 0 {
		return nil, note{}, nil
	}
	var a kmsg.ConsumerMemberAssignment
	if err := a.ReadFrom(asVersion0(data)); err != nil {
		return nil, note{}, fmt.Errorf("unreadable assignment: %w", err)
	}
	var partitions []kafka.TopicPartition
	for _, topic := range a.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: p})
		}
	}
	slices.SortFunc(partitions, kafka.Compare)
	return slices.Compact(partitions), decodeNote(a.UserData), nil
}
