package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Nothing that a move can store keeps another client from joining under the
// coordinator, and that client's first commit wipes out the seal. So a move notes
// the offsets with which the group left under a second name, where no client
// commits. Whoever finds the group beyond them knows that it has read on.
const (
	departurePrefix = "zkconsumer-moved-"
	departureFormat = "zkconsumer:moved=1" // the text beside those offsets
)

// exposed reports whether the group may have members that the fence does not stop.
func (g *groupState) exposed(ctx context.Context) bool {
	if g.zk == nil || g.marker.Phase.Switched() {
		return true
	}
	if len(g.inKafka) == 0 {
		return false
	}
	_, err := g.brokers.Groups(ctx)
	return !errors.Is(err, broker.ErrUnsupported)
}

func (g *groupState) noteDeparture(ctx context.Context) error {
	entries := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for tp, entry := range g.inKafka {
		entries[tp] = kafkaoffsets.Entry{Offset: entry.Offset, Metadata: departureFormat}
	}
	return g.writeDeparture(ctx, entries)
}

func (g *groupState) eraseDeparture(ctx context.Context) error {
	entries := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for tp := range g.departure(ctx, string(g.id)) {
		entries[tp] = kafkaoffsets.Entry{Offset: kafkaoffsets.None}
	}
	return g.writeDeparture(ctx, entries)
}

func (g *groupState) writeDeparture(ctx context.Context, entries map[kafka.TopicPartition]kafkaoffsets.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	failed := kafkaoffsets.Replace(ctx, g.brokers, departurePrefix+string(g.id), entries, func() error { return nil })
	for _, tp := range kafka.Sorted(failed) {
		if !errors.Is(failed[tp], kafka.UnknownTopicOrPartition) { // a deleted topic
			return fmt.Errorf("write the offsets of the group '%s%s': %w", departurePrefix, g.id, failed[tp])
		}
	}
	return nil
}

// departure returns the offsets with which a group left, or none. One who may not
// read them could not note them either, and was told so then.
func (c *cluster) departure(ctx context.Context, group string) stream.Offsets {
	offsets, err := kafkaoffsets.ReadAll(ctx, c.brokers, departurePrefix+group)
	if err != nil {
		return nil
	}
	return offsets
}

// readOn returns the offsets that a group has committed beyond those it left with.
func (c *cluster) readOn(ctx context.Context, group string) stream.Offsets {
	left := c.departure(ctx, group)
	if len(left) == 0 {
		return nil
	}
	offsets, _ := kafkaoffsets.ReadAll(ctx, c.brokers, group) // those beside an error are good
	maps.DeleteFunc(offsets, func(tp kafka.TopicPartition, offset int64) bool { return offset <= left[tp] })
	return offsets
}

func (c *cluster) errReadOn(offsets stream.Offsets) error {
	return fmt.Errorf("since it was moved away, a client has read on at the %s, in %s, so those messages may be handled on both clusters",
		c.name, kafka.Brief(kafka.Sorted(offsets)))
}

// watchStragglers reports each group that has read on here, and again whenever it
// has read further.
func (c *cluster) watchStragglers(ctx context.Context, report func(error)) {
	told := map[string]stream.Offsets{}
	for retry.Sleep(ctx, watchEvery) {
		names, err := c.brokers.Groups(ctx)
		if errors.Is(err, broker.ErrUnsupported) { // nobody can join a coordinator here
			return
		}
		for name := range names {
			group, departed := strings.CutPrefix(name, departurePrefix)
			if !departed {
				continue
			}
			if offsets := c.readOn(ctx, group); len(offsets) > 0 && !maps.Equal(offsets, told[group]) {
				told[group] = offsets
				report(fmt.Errorf("the group '%s': %w; stop that client", group, c.errReadOn(offsets)))
			}
		}
	}
}
