package groupedit

import (
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// Target is where a reset goes. It never leaves a partition's log.
type Target struct {
	kind   targetKind
	value  int64
	listed map[string]map[kafka.TopicPartition]int64
}

type targetKind int

const (
	toEarliest targetKind = iota
	toLatest
	toOffset
	toCurrent
	byShift
	toTime
	toListed
)

// Earliest is the oldest message.
func Earliest() Target { return Target{kind: toEarliest} }

// Latest is the end of the log.
func Latest() Target { return Target{kind: toLatest} }

// Offset is one offset, the same in every partition.
func Offset(offset int64) Target { return Target{kind: toOffset, value: offset} }

// Current is the stored offset or, where there is none, the end of the log.
func Current() Target { return Target{kind: toCurrent} }

// Shift is a number of messages after the stored offset, or before it if negative.
func Shift(by int64) Target { return Target{kind: byShift, value: by} }

// Time is the first message at or after t.
func Time(t time.Time) Target { return Target{kind: toTime, value: max(t.UnixMilli(), 0)} }

// Listed is an offset for each partition of each group. It also chooses the partitions.
func Listed(entries []zkoffsets.Entry) Target {
	t := Target{kind: toListed, listed: map[string]map[kafka.TopicPartition]int64{}}
	for _, e := range entries {
		if t.listed[e.Group] == nil {
			t.listed[e.Group] = map[kafka.TopicPartition]int64{}
		}
		t.listed[e.Group][kafka.TopicPartition{Topic: e.Topic, Partition: e.Partition}] = e.Offset
	}
	return t
}

func (t Target) partitionsOf(group string) map[string][]int32 {
	topics := map[string][]int32{}
	for tp := range t.listed[group] {
		topics[tp.Topic] = append(topics[tp.Topic], tp.Partition)
	}
	return topics
}

// logs is what the brokers say of the chosen partitions.
type logs struct {
	bounds map[kafka.TopicPartition]groupview.Bounds
	found  map[kafka.TopicPartition]broker.Found // for a time
}

func (t Target) readLogs(ctx context.Context, p *Plan, partitions []kafka.TopicPartition) (l logs, err error) {
	if t.kind == toTime {
		if l.found, err = p.src.Brokers.FindOffsets(ctx, partitions, t.value, p.src.Isolation); err != nil {
			return l, err
		}
		if at := time.UnixMilli(t.value); at.After(time.Now()) {
			p.notef("%s is in the future", at.UTC().Format(time.RFC3339))
		}
	}
	coarse := 0
	for _, f := range l.found {
		if f.Coarse {
			coarse++
		}
	}
	if coarse > 0 {
		p.notef("in %d of %d partitions the broker cannot search by message time (that needs Kafka 0.10.1, and messages with timestamps), "+
			"so the offset is the start of a log segment: up to a whole segment (by default 1 GB or 7 days) too early", coarse, len(l.found))
	}
	l.bounds, err = p.src.ReadBounds(ctx, partitions)
	return l, err
}

func (t Target) resolve(p *Plan, g *groupview.Group, tp kafka.TopicPartition, old map[kafka.TopicPartition]groupview.Offset, l logs) (int64, error) {
	log, from, distance := l.bounds[tp], int64(0), t.value
	switch t.kind {
	case toEarliest:
		return log.Start, nil
	case toLatest:
		return log.End, nil
	case toTime:
		return l.found[tp].Offset, nil
	case toListed:
		distance = t.listed[g.ID][tp]
	case toCurrent, byShift:
		current, ok := old[tp]
		switch damage := g.ZooKeeper.Offsets[tp].Err; {
		case damage != nil && !g.ZooKeeper.Marker.Phase.Switched():
			return 0, fmt.Errorf("cannot shift from %w", damage)
		case !ok && t.kind == byShift:
			return 0, fmt.Errorf("%v has no offset to shift from", tp)
		case !ok:
			p.notef("%v has no offset, so it goes to the end of its log", tp)
			return log.End, nil
		}
		from = current.Value
	case toOffset:
	}
	// Bounding the distance rather than the sum cannot overflow.
	bounded := min(max(distance, log.Start-from), log.End-from)
	if bounded != distance {
		p.notef("%v runs from %d to %d, so it goes to %d", tp, log.Start, log.End, from+bounded)
	}
	return from + bounded, nil
}
