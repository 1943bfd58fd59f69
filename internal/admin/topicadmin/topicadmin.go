// Package topicadmin creates and describes topics, and waits until one can be used.
package topicadmin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// The highest versions that this package sends; Kafka 4 still takes them.
const (
	metadataVersion         = 7
	createTopicsVersion     = 3
	createPartitionsVersion = 1
	describeConfigsVersion  = 1
)

// ErrNoTopic says that a topic does not exist and the brokers will not create it.
var ErrNoTopic = errors.New("the topic does not exist")

// Create asks the controller for a topic, which takes Kafka 0.10.1 or later.
// If it exists, the error matches znodes.ErrTopicExists.
func Create(ctx context.Context, c *broker.Cluster, t znodes.NewTopic) error {
	if err := t.Check(); err != nil {
		return err
	}
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = t.Name, int32(t.Partitions), int16(t.ReplicationFactor)
	for key, value := range t.Config {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	err := onController(ctx, c, func(conn *broker.Conn) error {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics, req.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{topic}, int32(c.Timeout().Milliseconds()/2)
		resp, err := broker.Send[*kmsg.CreateTopicsResponse](conn, req, createTopicsVersion)
		if err != nil || len(resp.Topics) == 0 {
			return err
		}
		return explained(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
	if errors.Is(err, kafka.TopicAlreadyExists) {
		err = znodes.ErrTopicExists
	}
	if err != nil {
		return fmt.Errorf("create topic %q: %w", t.Name, err)
	}
	return nil
}

// Grow raises the number of a topic's partitions, which takes Kafka 1.0 or later.
func Grow(ctx context.Context, c *broker.Cluster, topic string, partitions int) error {
	err := onController(ctx, c, func(conn *broker.Conn) error {
		req := kmsg.NewPtrCreatePartitionsRequest()
		req.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(partitions)}}
		req.TimeoutMillis = int32(c.Timeout().Milliseconds() / 2)
		resp, err := broker.Send[*kmsg.CreatePartitionsResponse](conn, req, createPartitionsVersion)
		if err != nil || len(resp.Topics) == 0 {
			return err
		}
		return explained(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("give topic %q %d partitions: %w", topic, partitions, err)
	}
	return nil
}

// onController makes a change through the controller, wherever that has moved.
func onController(ctx context.Context, c *broker.Cluster, change func(*broker.Conn) error) error {
	for backoff, start := new(retry.Backoff), time.Now(); ; {
		controller, err := findController(ctx, c)
		if err == nil {
			err = c.Call(ctx, controller, change)
		}
		if errors.Is(err, kafka.RequestTimedOut) { // it is accepted, and has no leaders yet
			return nil
		}
		if !errors.Is(err, kafka.NotController) || time.Since(start) >= c.Timeout() || !backoff.Wait(ctx) {
			return err
		}
	}
}

func findController(ctx context.Context, c *broker.Cluster) (string, error) {
	return askAny(ctx, c, func(conn *broker.Conn) (string, error) {
		if _, err := conn.Pick(kmsg.CreateTopics, createTopicsVersion); err != nil {
			return "", err
		}
		m, err := metadata(conn, []kmsg.MetadataRequestTopic{})
		if err != nil {
			return "", err
		}
		for _, b := range m.Brokers {
			if b.NodeID == m.ControllerID {
				return address(b), nil
			}
		}
		return "", kafka.NotController
	})
}

// explained adds the broker's own words to an error code.
func explained(code int16, message *string) error {
	err := broker.CodeError(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w - %s", err, *message)
	}
	return err
}

// Ensure makes brokers that create topics on demand create this one, as a JVM
// producer's first request does, and waits until it has a leader.
func Ensure(ctx context.Context, c *broker.Cluster, topic string) error {
	// Some versions call a topic unknown while they are creating it.
	const creation = 2 * time.Second
	for backoff, start := new(retry.Backoff), time.Now(); ; {
		m, err := askAny(ctx, c, func(conn *broker.Conn) (*kmsg.MetadataResponse, error) {
			return metadata(conn, []kmsg.MetadataRequestTopic{{Topic: &topic}})
		})
		if err != nil {
			return err
		}
		if len(m.Topics) != 1 {
			return errors.New("the broker left the topic out of its answer")
		}
		for _, p := range m.Topics[0].Partitions {
			if p.Leader >= 0 {
				return nil
			}
		}
		switch code := kafka.Code(m.Topics[0].ErrorCode); code {
		case kafka.NoError, kafka.LeaderNotAvailable:
		case kafka.UnknownTopicOrPartition:
			if time.Since(start) > creation {
				return ErrNoTopic
			}
		default:
			return broker.CodeError(code)
		}
		if time.Since(start) > c.Timeout() || !backoff.Wait(ctx) {
			return errors.New("no partition has a leader")
		}
	}
}

// AwaitLeaders waits until each of a topic's partitions is being served. It
// gives up once no further one has got a leader for the Cluster's Timeout.
func AwaitLeaders(ctx context.Context, c *broker.Cluster, topic string, partitions int) error {
	all := make([]kafka.TopicPartition, partitions)
	for p := range all {
		all[p] = kafka.TopicPartition{Topic: topic, Partition: int32(p)}
	}
	most, advanced := 0, time.Now()
	for backoff := new(retry.Backoff); ; {
		served, err := c.ListOffsets(ctx, all, kafka.Latest, broker.ReadUncommitted)
		if len(served) > most {
			most, advanced = len(served), time.Now()
		}
		if err == nil || broker.Fatal(err) || time.Since(advanced) > c.Timeout() || !backoff.Wait(ctx) {
			return err
		}
	}
}

// metadata lets the broker create the topics that it names. Nil asks about all,
// and so does an empty list before Kafka 0.10.
func metadata(conn *broker.Conn, topics []kmsg.MetadataRequestTopic) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = topics, len(topics) > 0
	return broker.Send[*kmsg.MetadataResponse](conn, req, metadataVersion)
}

func address(b kmsg.MetadataResponseBroker) string {
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// askAny returns a good answer from any one broker.
func askAny[T any](ctx context.Context, c *broker.Cluster, ask func(*broker.Conn) (T, error)) (answer T, err error) {
	var once sync.Once
	err = c.AnyBroker(ctx, func(conn *broker.Conn) error {
		got, err := ask(conn)
		if err == nil {
			once.Do(func() { answer = got })
		}
		return err
	})
	return answer, err
}
