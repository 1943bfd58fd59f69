package fetch

import (
	"fmt"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Old brokers keep only the last mention of a topic, and a request's memory is reused.
func TestRequestNamesEachTopicOnce(t *testing.T) {
	t.Parallel()
	var req request
	var e encoder
	for _, c := range []struct{ topics, want string }{
		{"babca", "b:0:2 a:1:4 c:3 "},
		{"ac", "a:0 c:1 "},
	} {
		req.reset(&fetchConn{}, time.Time{})
		for i, name := range c.topics {
			req.partitions = append(req.partitions, partitionRequest{TopicPartition: kafka.TopicPartition{Topic: string(name), Partition: int32(i)}})
		}
		got := ""
		for _, topic := range e.encode(&req, 0, broker.ReadUncommitted).Topics {
			got += topic.Topic
			for _, part := range topic.Partitions {
				got += fmt.Sprint(":", part.Partition)
				if a := e.find(&req, 0, partitionKey{topicKey{name: topic.Topic}, part.Partition}); a != &req.partitions[part.Partition] {
					t.Errorf("the answer for %s-%d would go astray", topic.Topic, part.Partition)
				}
			}
			got += " "
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
