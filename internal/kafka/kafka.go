// Package kafka holds the few words that every other package shares.
package kafka

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Earliest and Latest stand for the two ends of a partition's log wherever an
// offset is expected. They have the values that the protocol gives them.
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// TopicPartition names one partition of one topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name as Kafka writes it, such as "orders-3".
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders by topic, then by partition number.
func Compare(a, b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Sorted returns the keys of m in the order of Compare.
func Sorted[V any](m map[TopicPartition]V) []TopicPartition {
	return slices.SortedFunc(maps.Keys(m), Compare)
}

// Header is one header of a message in format 2.
type Header struct {
	Key   string
	Value []byte
}

// Brief names partitions for a log line or an error, the first few in full.
func Brief(partitions []TopicPartition) string {
	const most = 12
	names := make([]string, 0, most)
	for _, tp := range partitions[:min(len(partitions), most)] {
		names = append(names, tp.String())
	}
	text := strings.Join(names, ", ")
	if len(partitions) > most {
		text += " and " + strconv.Itoa(len(partitions)-most) + " more"
	}
	return text
}
