package connector

import (
	"context"
	"fmt"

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
	h, err := c.owned(partition)
	if err != nil {
		return fmt.Errorf("seek: %w", err)
	}
	return h.MoveTo(offset)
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
	held := make([]*holding, len(partitions))
	for i, tp := range partitions {
		var err error
		if held[i], err = c.owned(tp); err != nil {
			return err
		}
	}
	for _, h := range held {
		h.SetPaused(paused)
	}
	return nil
}

func (c *ZookeeperConsumerConnector) owned(tp stream.TopicPartition) (*holding, error) {
	if c.committer.open.Err() != nil {
		return nil, stream.ErrClosed
	}
	return c.holdings.owned(tp)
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
