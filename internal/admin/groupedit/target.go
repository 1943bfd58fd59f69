package groupedit

import (
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Target is where a reset goes. It never leaves a partition's log.
type Target struct {
	kind  targetKind
	value int64
}

type targetKind int

const (
	toEarliest targetKind = iota
	toLatest
	toOffset
	byShift
	toTime
)

// Earliest is the oldest message.
func Earliest() Target { return Target{kind: toEarliest} }

// Latest is the end of the log.
func Latest() Target { return Target{kind: toLatest} }

// Offset is one offset, the same in every partition.
func Offset(offset int64) Target { return Target{toOffset, offset} }

// Shift is a number of messages after the stored offset, or before it if negative.
func Shift(by int64) Target { return Target{byShift, by} }

// Time is the first message at or after t.
func Time(t time.Time) Target { return Target{toTime, max(t.UnixMilli(), 0)} }

func (t Target) resolve(ctx context.Context, src groupview.Source, partitions []kafka.TopicPartition, old stored) (map[kafka.TopicPartition]int64, []string, error) {
	if t.kind == toTime {
		return t.search(ctx, src, partitions)
	}
	starts, err := src.Brokers.ListOffsets(ctx, partitions, kafka.Earliest, src.Isolation)
	if err != nil || t.kind == toEarliest {
		return starts, nil, err
	}
	ends, err := src.Brokers.ListOffsets(ctx, partitions, kafka.Latest, src.Isolation)
	if err != nil || t.kind == toLatest {
		return ends, nil, err
	}
	offsets := map[kafka.TopicPartition]int64{}
	var notes []string
	for _, tp := range partitions {
		var from int64
		if t.kind == byShift {
			if from, err = old.current(tp); err != nil {
				return nil, nil, err
			}
		}
		// Bounding the distance rather than the sum cannot overflow.
		distance := min(max(t.value, starts[tp]-from), ends[tp]-from)
		if offsets[tp] = from + distance; distance != t.value {
			notes = append(notes, fmt.Sprintf("%v runs from %d to %d, so it goes to %d", tp, starts[tp], ends[tp], offsets[tp]))
		}
	}
	return offsets, notes, nil
}

func (t Target) search(ctx context.Context, src groupview.Source, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, []string, error) {
	found, err := src.Brokers.FindOffsets(ctx, partitions, t.value, src.Isolation)
	if err != nil {
		return nil, nil, err
	}
	offsets, coarse := map[kafka.TopicPartition]int64{}, 0
	for tp, f := range found {
		if offsets[tp] = f.Offset; f.Coarse {
			coarse++
		}
	}
	if coarse == 0 {
		return offsets, nil, nil
	}
	return offsets, []string{fmt.Sprintf("in %d of %d partitions the broker cannot search by message time (that needs Kafka 0.10.1 and "+
		"message format 0.10), so the offset is the start of a log segment: up to a whole segment (by default 1 GB or 7 days) too early",
		coarse, len(partitions))}, nil
}

// current is the offset from which a shift counts: the one that lag shows.
func (old stored) current(tp kafka.TopicPartition) (int64, error) {
	if offset, ok := old.kafka[tp]; ok && !old.marker.KafkaIsStale() {
		return offset, nil
	}
	node, ok := old.zooKeeper[tp]
	if node.Err != nil {
		return 0, fmt.Errorf("cannot shift from %w", node.Err)
	}
	if !ok || node.Offset < 0 {
		return 0, fmt.Errorf("%v has no offset to shift from", tp)
	}
	return node.Offset, nil
}
