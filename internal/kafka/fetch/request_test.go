package fetch

import (
	"fmt"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Old brokers keep only the last mention of a topic, and a request's memory is reused.
func TestRequestNamesEachTopicOnce(t *testing.T) {
	t.Parallel()
	var req request
	for _, c := range []struct{ topics, want string }{
		{"babca", "b:0:2 a:1:4 c:3 "},
		{"ac", "a:0 c:1 "},
	} {
		req.reset()
		for i, name := range c.topics {
			req.add(&partition{TopicPartition: kafka.TopicPartition{Topic: string(name), Partition: int32(i)}}, 1)
		}
		got := ""
		for _, topic := range req.build(0, broker.ReadUncommitted).Topics {
			got += topic.Topic
			for _, part := range topic.Partitions {
				got += fmt.Sprint(":", part.Partition)
				if a := req.find(0, kafka.TopicPartition{Topic: topic.Topic, Partition: part.Partition}); a != &req.asks[part.Partition] {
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
