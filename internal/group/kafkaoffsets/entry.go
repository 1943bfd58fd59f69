package kafkaoffsets

import (
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// None is the offset of an Entry that stands for no offset.
const None = -1

// landmarkMark begins the landmark in the stored text, after any other metadata.
const landmarkMark = ";zkconsumer:at="

// Entry is what the brokers keep for one partition.
type Entry struct {
	Offset int64
	// Metadata is the text beside the offset, without the landmark.
	Metadata string
	// Landmark has only a leader epoch if another client committed the offset.
	Landmark kafka.Landmark
}

// encode keeps the Seal as it is, because the first release knows it only by
// its exact text, and would otherwise read beside the members in ZooKeeper.
func (e Entry) encode() broker.GroupOffset {
	stored := broker.GroupOffset{Offset: e.Offset, LeaderEpoch: broker.NoLeaderEpoch, Metadata: e.Metadata}
	if text := e.Landmark.Encode(); text != "" && e.Metadata != Seal {
		stored.Metadata += landmarkMark + text
	}
	// Other clients take the epoch for that of the message before the offset. An
	// older one, from a batch further back, would look to them like a truncation.
	if l := e.Landmark; l.HasEpoch && (!l.HasEntry || l.Offset >= e.Offset-1) {
		stored.LeaderEpoch = l.LeaderEpoch
	}
	return stored
}

func decode(stored broker.GroupOffset) Entry {
	metadata, text, _ := strings.Cut(stored.Metadata, landmarkMark)
	e := Entry{Offset: stored.Offset, Metadata: metadata, Landmark: kafka.DecodeLandmark(text)}
	if e.Landmark == (kafka.Landmark{}) && stored.Offset >= 0 && stored.LeaderEpoch >= 0 {
		e.Landmark = kafka.Landmark{HasEpoch: true, LeaderEpoch: stored.LeaderEpoch}
	}
	return e
}
