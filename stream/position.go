package stream

import (
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/queue"
)

// TopicPartition names a partition: struct{ Topic string; Partition int32 }.
// It prints as "orders-3".
type TopicPartition = kafka.TopicPartition

// Offsets holds, for each partition, the next offset to read.
type Offsets = map[TopicPartition]int64

// Position is a place in some partitions, noted now to be given to the
// connector's Commit later. It remembers the ownership that it was noted under,
// and is refused once that is over. It never changes; the zero value is empty.
type Position queue.Position

// Offsets returns the offsets that the position stands for. It leaves out a seek
// to either end of a log that had not been looked up, which Commit still stores.
func (p Position) Offsets() Offsets {
	points := queue.Position(p).Points()
	offsets := make(Offsets, len(points))
	for _, point := range points {
		if point.Offset >= 0 {
			offsets[point.Segment.Partition().Claim().TopicPartition] = point.Offset
		}
	}
	return offsets
}
