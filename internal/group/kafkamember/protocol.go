package kafkamember

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

const protocolType = "consumer"

// noteStart is how every encoded note begins.
const noteStart = `{"zkconsumer":`

// subscriber is what a member tells the leader.
type subscriber struct {
	id, instanceID string // from the coordinator
	topics         []string
	rack           string
	// owned is what a cooperative member goes on reading during the rebalance, and
	// generation the last one that it joined, or -1.
	owned      []kafka.TopicPartition
	generation int32
	// previous is what it read before, and would like back under a sticky strategy.
	previous           []kafka.TopicPartition
	previousGeneration int32
	note               note
}

// encode returns the subscription for one strategy. The sticky ones have their
// own use for the user data, in which the note must not disturb other clients.
func (s subscriber) encode(strategy string) []byte {
	sub := kmsg.ConsumerMemberMetadata{Topics: s.topics, UserData: s.note.encode(s.topics), Generation: s.generation}
	switch strategy {
	case sticky:
		sub.UserData = s.stickyUserData(sub.UserData)
	case cooperativeSticky:
		// Java before 3.4 takes the generation from the first four bytes, and reads no further.
		sub.Version, sub.UserData = 2, append(binary.BigEndian.AppendUint32(nil, uint32(s.generation)), sub.UserData...)
		sub.OwnedPartitions = toWire[kmsg.ConsumerMemberMetadataOwnedPartition](s.owned)
	}
	if s.rack != "" {
		sub.Version, sub.Rack = 3, &s.rack
	}
	return sub.AppendTo(nil)
}

// stickyUserData lists the previous partitions. Some clients refuse bytes after
// the list, so the note goes into it, as the name of a topic with no partitions.
func (s subscriber) stickyUserData(encodedNote []byte) []byte {
	if len(encodedNote) > math.MaxInt16 {
		s.note.Baseline = nil
		encodedNote = s.note.encode(nil)
	}
	data := kmsg.StickyMemberMetadata{
		CurrentAssignment: append(toWire[kmsg.StickyMemberMetadataCurrentAssignment](s.previous), kmsg.StickyMemberMetadataCurrentAssignment{Topic: string(encodedNote)}),
		Generation:        s.previousGeneration,
	}
	return data.AppendTo(nil)
}

// decodeSubscription reads any client's subscription for a strategy.
func decodeSubscription(strategy string, data []byte) (subscriber, error) {
	if len(data) == 0 {
		return subscriber{}, nil
	}
	var sub kmsg.ConsumerMemberMetadata
	if sub.ReadFrom(data) != nil {
		sub = kmsg.ConsumerMemberMetadata{}
		if err := sub.ReadFrom(asVersion0(data)); err != nil {
			return subscriber{}, fmt.Errorf("unreadable subscription: %w", err)
		}
	}
	s := subscriber{topics: sub.Topics, owned: fromWire(sub.OwnedPartitions), generation: sub.Generation}
	encodedNote := sub.UserData
	var listed kmsg.StickyMemberMetadata
	switch {
	case strategy == cooperativeSticky && (len(sub.UserData) == 4 || len(sub.UserData) > 4 && bytes.HasPrefix(sub.UserData[4:], []byte(noteStart))):
		s.generation, encodedNote = max(s.generation, int32(binary.BigEndian.Uint32(sub.UserData))), sub.UserData[4:]
	case strategy != sticky && strategy != cooperativeSticky:
	case listed.ReadFrom(sub.UserData) == nil: // franz-go and librdkafka send this under both
		s.previous, s.previousGeneration = fromWire(listed.CurrentAssignment), listed.Generation
		s.generation = max(s.generation, listed.Generation)
		for _, topic := range listed.CurrentAssignment {
			if strings.HasPrefix(topic.Topic, noteStart) {
				encodedNote = []byte(topic.Topic)
			}
		}
	}
	s.note = decodeNote(encodedNote, s.topics)
	return s, nil
}

// asVersion0 relabels a subscription or an assignment. Later versions only
// append fields, which some clients announce and leave out.
func asVersion0(data []byte) []byte {
	data = bytes.Clone(data)
	clear(data[:min(len(data), 2)])
	return data
}

// encodeAssignment takes partitions in order.
func encodeAssignment(partitions []kafka.TopicPartition, userData []byte) []byte {
	return (&kmsg.ConsumerMemberAssignment{Topics: toWire[kmsg.ConsumerMemberAssignmentTopic](partitions), UserData: userData}).AppendTo(nil)
}

// decodeAssignment returns partitions in order, and what the leader tells of the
// baseline of the subscribed topics.
func decodeAssignment(data []byte, topics []string) ([]kafka.TopicPartition, baseline, error) {
	if len(data) == 0 {
		return nil, nil, nil
	}
	var a kmsg.ConsumerMemberAssignment
	if err := a.ReadFrom(asVersion0(data)); err != nil {
		return nil, nil, fmt.Errorf("unreadable assignment: %w", err)
	}
	return fromWire(a.Topics), decodeNote(a.UserData, topics).Baseline, nil
}

// wireTopic is the shape that every list of partitions has in the protocol.
type wireTopic = struct {
	Topic      string
	Partitions []int32
}

// toWire takes partitions in order.
func toWire[T ~wireTopic](partitions []kafka.TopicPartition) []T {
	var topics []T
	var topic wireTopic
	for i, tp := range partitions {
		topic.Topic, topic.Partitions = tp.Topic, append(topic.Partitions, tp.Partition)
		if i+1 == len(partitions) || partitions[i+1].Topic != tp.Topic {
			topics, topic = append(topics, T(topic)), wireTopic{}
		}
	}
	return topics
}

// fromWire returns partitions in order.
func fromWire[T ~wireTopic](topics []T) []kafka.TopicPartition {
	var partitions []kafka.TopicPartition
	for _, t := range topics {
		topic := wireTopic(t)
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: p})
		}
	}
	slices.SortFunc(partitions, kafka.Compare)
	return slices.Compact(partitions)
}
