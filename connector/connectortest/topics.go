package connectortest

import (
	"fmt"
	"time"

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
	if m.Timestamp.IsZero() {
		m.Timestamp = time.Now()
	}
	offset, err := c.kafka.Append(m.TopicPartition(), records.Record{
		Key: m.Key, Value: m.Value, Headers: m.Headers, Timestamp: m.Timestamp.UnixMilli(),
	})
	c.check(err)
	return offset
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
