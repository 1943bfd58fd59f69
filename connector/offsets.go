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
// Like every commit it returns the offsets that it wrote, also beside an error,
// and returns [stream.ErrClosed] after shutdown.
func (c *ZookeeperConsumerConnector) CommitOffsets(ctx context.Context) (stream.Offsets, error) {
	return c.committer.explicit(ctx, c.marks)
}

// Position returns what CommitOffsets would store now, to be committed later.
func (c *ZookeeperConsumerConnector) Position() stream.Position {
	return stream.Position(queue.NewPosition(c.marks()))
}

func (c *ZookeeperConsumerConnector) marks() []queue.Mark {
	var marks []queue.Mark
	for _, q := range c.streamSet().all() {
		marks = append(marks, q.Marks()...)
	}
	return marks
}

// Commit stores positions noted earlier, the highest where several name one
// partition, and declares done the messages below them. With ack.mode=manual it
// stops at the first unacked message. It may move an offset back. The part of a
// position whose partition has since left the member, or had a seek, is refused
// with [stream.ErrNotOwner]; the rest is written.
func (c *ZookeeperConsumerConnector) Commit(ctx context.Context, positions ...stream.Position) (stream.Offsets, error) {
	var marks []queue.Mark
	for _, position := range positions {
		marks = append(marks, queue.Position(position).Marks()...)
	}
	return c.committer.explicit(ctx, func() []queue.Mark { return marks })
}

// CommitAt is Commit for offsets of the application's own choosing, each the
// next to read. It moves no stream. If the member does not hold one of the
// partitions, nothing is written.
func (c *ZookeeperConsumerConnector) CommitAt(ctx context.Context, offsets stream.Offsets) (stream.Offsets, error) {
	var marks []queue.Mark
	for _, tp := range kafka.Sorted(offsets) {
		if offsets[tp] < 0 {
			return nil, fmt.Errorf("commit %v: the offset is %d, but must not be negative", tp, offsets[tp])
		}
		h, err := c.owned(tp)
		if err != nil {
			return nil, fmt.Errorf("commit: %w", err)
		}
		marks = append(marks, h.At(offsets[tp]))
	}
	return c.committer.explicit(ctx, func() []queue.Mark { return marks })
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
		partitions = partitionsOf(c.holdings.live())
	}
	ctx, cancel := either(ctx, c.committer.open)
	defer cancel()
	return group.Offsets(c.backend.store.Read(ctx, partitions))
}
