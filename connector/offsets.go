package connector

import (
	"context"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// CommitOffsets is the JVM's commitOffsets: it declares done all that any
// stream has handed out (with ack.mode=manual, what was acked) and stores the
// offsets of every partition that the member holds. That includes a message
// that another goroutine is still handling, so with several streams use each
// stream's Commit.
//
// In a callback, which runs beside the readers, it stores only what is done.
// If a partition was lost with messages that were handed out and not committed,
// the others are stored, and the error names it and matches [stream.ErrNotOwner].
//
// Like every commit it returns the offsets that it wrote, also beside an error,
// and returns [stream.ErrClosed] after shutdown.
func (c *ZookeeperConsumerConnector) CommitOffsets(ctx context.Context) (stream.Offsets, error) {
	return c.committer.handedOut(ctx, c.shared().streams.all()...)
}

// Position returns what CommitOffsets would store now, to be committed later.
func (c *ZookeeperConsumerConnector) Position() stream.Position {
	var points []queue.CommitPoint
	for _, q := range c.shared().streams.all() {
		points = append(points, q.Noted()...)
	}
	return stream.Position(queue.NewPosition(points))
}

// Commit stores positions noted earlier, the highest where several name one
// partition, and declares done the messages below them. With ack.mode=manual it
// stops at the first unacked message. It may move an offset back. The part of a
// position whose partition has since left the member, or had a seek, is refused
// with [stream.ErrNotOwner]; the rest is written.
func (c *ZookeeperConsumerConnector) Commit(ctx context.Context, positions ...stream.Position) (stream.Offsets, error) {
	var points []queue.CommitPoint
	for _, position := range positions {
		points = append(points, queue.Position(position).Points()...)
	}
	return c.committer.explicit(ctx, points)
}

// CommitAt is Commit for offsets of the application's own choosing, each the
// next to read. It moves no stream. If the member does not hold one of the
// partitions, nothing is written.
func (c *ZookeeperConsumerConnector) CommitAt(ctx context.Context, offsets stream.Offsets) (stream.Offsets, error) {
	var points []queue.CommitPoint
	for _, tp := range kafka.Sorted(offsets) {
		if offsets[tp] < 0 {
			return nil, fmt.Errorf("commit %v: the offset is %d, but must not be negative", tp, offsets[tp])
		}
		o, err := c.require(tp)
		if err != nil {
			return nil, fmt.Errorf("commit: %w", err)
		}
		points = append(points, o.At(offsets[tp]))
	}
	return c.committer.explicit(ctx, points)
}

// Committed reads the group's stored offsets of the given partitions, whoever
// owns them, or of all that the member holds if none is given. A partition that
// has no offset is left out.
func (c *ZookeeperConsumerConnector) Committed(ctx context.Context, partitions ...stream.TopicPartition) (stream.Offsets, error) {
	if c.committer.open.Err() != nil {
		return nil, stream.ErrClosed
	}
	for _, tp := range partitions {
		if err := checkTopic(tp.Topic); err != nil {
			return nil, err
		}
	}
	if len(partitions) == 0 {
		partitions = namesOf(c.owned.live())
	}
	ctx, cancel := either(ctx, c.committer.open)
	defer cancel()
	return group.Offsets(c.backend.store.Read(ctx, partitions))
}
