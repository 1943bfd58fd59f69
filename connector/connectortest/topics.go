package connectortest

import (
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/stream"
)

// CreateTopic creates a topic that every broker replicates. Broker 1 leads
// partition 0, broker 2 partition 1, and so on in a cycle.
func (c *Cluster) CreateTopic(topic string, partitions int) {
	c.tb.Helper()
	c.check(c.kafka.CreateTopic(topic, partitions))
}

// GrowTopic adds partitions to a topic until it has the given number.
func (c *Cluster) GrowTopic(topic string, partitions int) {
	c.tb.Helper()
	c.check(c.kafka.GrowTopic(topic, partitions))
}

// Produce appends one message without a key for each value.
func (c *Cluster) Produce(topic string, partition int32, values ...string) {
	c.tb.Helper()
	for _, value := range values {
		c.ProduceMessage(stream.Message{Topic: topic, Partition: partition, Value: []byte(value)})
	}
}

// ProduceMessage appends a copy of m to the partition that m names, and returns
// its offset. It uses m's key, value, headers and timestamp, which is the
// present time if zero. It works even while the partition has no leader.
func (c *Cluster) ProduceMessage(m stream.Message) int64 {
	c.tb.Helper()
	if len(m.Headers) > 0 && c.era == fakekafka.Kafka08 {
		c.check(errors.New("a message cannot have headers on Kafka 0.8.2"))
		return 0
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = time.Now()
	}
	offset, err := c.kafka.Append(m.TopicPartition(), records.Record{
		Key: m.Key, Value: m.Value, Headers: m.Headers, Timestamp: m.Timestamp.UnixMilli(),
	})
	c.check(err)
	return offset
}

// Messages returns a copy of all that is in a topic, by partition and offset,
// whoever produced it. They are not deliveries, so there is nothing to ack.
func (c *Cluster) Messages(topic string) []stream.Message {
	c.tb.Helper()
	var all []stream.Message
	for _, p := range c.partitions(topic) {
		stored, err := c.kafka.Messages(partitionOf(topic, p))
		c.check(err)
		for _, r := range stored {
			m := stream.Message{Topic: topic, Partition: p, Offset: r.Offset, Key: r.Key, Value: r.Value, Headers: r.Headers}
			if r.Timestamp >= 0 {
				m.Timestamp = time.UnixMilli(r.Timestamp)
			}
			all = append(all, m)
		}
	}
	return all
}

// EndOffsets returns the offset that each partition's next message will get.
func (c *Cluster) EndOffsets(topic string) map[int32]int64 {
	c.tb.Helper()
	ends := map[int32]int64{}
	for _, p := range c.partitions(topic) {
		_, end, err := c.kafka.Bounds(partitionOf(topic, p))
		c.check(err)
		ends[p] = end
	}
	return ends
}

func (c *Cluster) partitions(topic string) []int32 {
	c.tb.Helper()
	partitions := c.kafka.Partitions(topic)
	if len(partitions) == 0 {
		c.check(fmt.Errorf("topic %q does not exist", topic))
	}
	return partitions
}

func partitionOf(topic string, partition int32) stream.TopicPartition {
	return stream.TopicPartition{Topic: topic, Partition: partition}
}
