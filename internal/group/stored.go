package group

import (
	"errors"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Stored is what a Store knows of one partition. The zero value says that the
// group has no offset for it.
type Stored struct {
	kafka.Position
	// Found says that there is an offset.
	Found bool
	// Vanished says that there is none although the group has read the partition
	// before, as when Kafka has expired it. Reading then starts at the beginning.
	Vanished bool
	// Err is why it is not known whether there is one.
	Err error
}

// Unread returns the same result for every partition: err, or no offset if err is nil.
func Unread(partitions []kafka.TopicPartition, err error) map[kafka.TopicPartition]Stored {
	stored := make(map[kafka.TopicPartition]Stored, len(partitions))
	for _, tp := range partitions {
		stored[tp] = Stored{Err: err}
	}
	return stored
}

// Offsets returns the offsets that were found, and the first few different
// causes for which others could not be read.
func Offsets(stored map[kafka.TopicPartition]Stored) (map[kafka.TopicPartition]int64, error) {
	const most = 5
	offsets := make(map[kafka.TopicPartition]int64, len(stored))
	var causes []error
	for _, tp := range kafka.Sorted(stored) {
		s := stored[tp]
		switch {
		case s.Found:
			offsets[tp] = s.Offset
		case s.Err == nil, len(causes) == most:
		case !slices.ContainsFunc(causes, func(err error) bool { return err.Error() == s.Err.Error() }):
			causes = append(causes, s.Err)
		}
	}
	return offsets, errors.Join(causes...)
}
