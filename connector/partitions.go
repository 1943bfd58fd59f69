package connector

import (
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/stream"
)

// The ends of a partition's log, for Seek.
const (
	Earliest = kafka.Earliest
	Latest   = kafka.Latest
)

// Seek makes offset, or Earliest or Latest, the next to be delivered from a
// partition that the member holds. Messages of it that are not done are given
// up, and their acks and positions refused. The next commit stores the new
// position, even if it is lower. An offset outside the log is treated as
// auto.offset.reset says. To seek before the first delivery, call it in OnAssigned.
func (c *ZookeeperConsumerConnector) Seek(partition stream.TopicPartition, offset int64) error {
	if offset < Earliest {
		return fmt.Errorf("seek in %v: %d is neither an offset nor Earliest or Latest", partition, offset)
	}
	o, err := c.require(partition)
	if err != nil {
		return fmt.Errorf("seek: %w", err)
	}
	return o.MoveTo(offset)
}

// SeekToTime is Seek to the first message whose timestamp is t or later, or to the
// end if there is none. Where brokers or messages have no timestamps, as before
// Kafka 0.10.1, it goes to the start of a log segment at or before t.
func (c *ZookeeperConsumerConnector) SeekToTime(ctx context.Context, partition stream.TopicPartition, t time.Time) error {
	o, err := c.require(partition)
	if err != nil {
		return fmt.Errorf("seek: %w", err)
	}
	offsets, err := c.offsetsAt(ctx, []stream.TopicPartition{partition}, max(t.UnixMilli(), 0))
	offset, found := offsets[partition]
	if !found {
		return fmt.Errorf("seek in %v: %w", partition, err)
	}
	return o.MoveTo(offset)
}

// Skip gives up the corrupt or oversized message that a [*stream.Error] names,
// so that its partition goes on after it. Unlike a Seek it gives up nothing
// else: earlier messages that are not done must still be finished. It fails
// unless the partition is held up at that offset.
func (c *ZookeeperConsumerConnector) Skip(partition stream.TopicPartition, offset int64) error {
	o, err := c.require(partition)
	if err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	return o.Skip(offset)
}

// Pause stops delivery from partitions that the member holds, until Resume or
// until they leave the member. If one is not held, none is paused.
func (c *ZookeeperConsumerConnector) Pause(partitions ...stream.TopicPartition) error {
	return c.setPaused(partitions, true)
}

// Resume lets paused partitions go on where they stopped.
func (c *ZookeeperConsumerConnector) Resume(partitions ...stream.TopicPartition) error {
	return c.setPaused(partitions, false)
}

func (c *ZookeeperConsumerConnector) setPaused(partitions []stream.TopicPartition, paused bool) error {
	held := make([]*owned, len(partitions))
	for i, tp := range partitions {
		var err error
		if held[i], err = c.require(tp); err != nil {
			return err
		}
	}
	for _, o := range held {
		o.SetPaused(paused)
	}
	return nil
}

func (p *parts) require(tp stream.TopicPartition) (*owned, error) {
	if p.committer.open.Err() != nil {
		return nil, stream.ErrClosed
	}
	return p.owned.require(tp)
}

// Partitions returns a topic's partition numbers in order, whoever owns them,
// and none if the topic does not exist.
func (c *ZookeeperConsumerConnector) Partitions(ctx context.Context, topic string) ([]int32, error) {
	if c.running.Err() != nil {
		return nil, stream.ErrClosed
	}
	if err := checkTopic(topic); err != nil {
		return nil, err
	}
	ctx, cancel := either(ctx, c.running)
	defer cancel()
	return c.backend.membership.Partitions(ctx, topic)
}
