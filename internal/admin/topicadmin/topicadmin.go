// Package topicadmin creates topics through the brokers, and waits until a
// topic can be used.
package topicadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// The highest versions that this package sends; Kafka 4 still takes them.
const (
	metadataVersion     = 7
	createTopicsVersion = 3
)

// ErrNoTopic says that a topic does not exist and the brokers will not create it.
var ErrNoTopic = errors.New("the topic does not exist")

// Create asks the controller for a topic, which takes Kafka 0.10.1 or later.
// If it exists, the error matches znodes.ErrTopicExists.
func Create(ctx context.Context, c *broker.Cluster, t znodes.NewTopic) error {
	if err := t.Check(); err != nil {
		return err
	}
	detail := &sarama.TopicDetail{
		NumPartitions: int32(t.Partitions), ReplicationFactor: int16(t.ReplicationFactor),
		ConfigEntries: make(map[string]*string, len(t.Config)),
	}
	for key, value := range t.Config {
		detail.ConfigEntries[key] = &value
	}
	for backoff := new(retry.Backoff); ; {
		err := askController(ctx, c, t.Name, detail)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, sarama.ErrNotController) && backoff.Wait(ctx):
			continue
		case errors.Is(err, sarama.ErrTopicAlreadyExists):
			err = znodes.ErrTopicExists
		}
		return fmt.Errorf("create topic %q: %w", t.Name, err)
	}
}

func askController(ctx context.Context, c *broker.Cluster, topic string, detail *sarama.TopicDetail) error {
	var controller string
	err := onAnyBroker(ctx, c, func(conn *broker.Conn) error {
		if _, err := conn.Pick(kmsg.CreateTopics, createTopicsVersion); err != nil {
			return err
		}
		m, err := metadata(conn)
		if err != nil {
			return err
		}
		for _, b := range m.Brokers {
			if b.ID() == m.ControllerID {
				controller = b.Addr()
				return nil
			}
		}
		return sarama.ErrNotController
	})
	if err != nil {
		return err
	}
	return c.Call(ctx, controller, func(conn *broker.Conn) error {
		version, err := conn.Pick(kmsg.CreateTopics, createTopicsVersion)
		if err != nil {
			return err
		}
		reply, err := conn.CreateTopics(&sarama.CreateTopicsRequest{
			Version: version, TopicDetails: map[string]*sarama.TopicDetail{topic: detail}, Timeout: c.Timeout() / 2,
		})
		if err != nil {
			return err
		}
		// A timeout means that the topic is accepted and has no leaders yet.
		if e := reply.TopicErrors[topic]; e != nil && e.Err != sarama.ErrNoError && e.Err != sarama.ErrRequestTimedOut {
			return e
		}
		return nil
	})
}

// Ensure makes brokers that create topics on demand create this one, as a JVM
// producer's first request does, and waits until it has a leader.
func Ensure(ctx context.Context, c *broker.Cluster, topic string) error {
	// Some versions call a topic unknown while they are creating it.
	const creation = 2 * time.Second
	start := time.Now()
	for backoff := new(retry.Backoff); ; {
		var state *sarama.TopicMetadata
		err := onAnyBroker(ctx, c, func(conn *broker.Conn) error {
			m, err := metadata(conn, topic)
			if err != nil {
				return err
			}
			if len(m.Topics) != 1 {
				return sarama.ErrIncompleteResponse
			}
			state = m.Topics[0]
			return nil
		})
		if err != nil {
			return err
		}
		for _, p := range state.Partitions {
			if p.Leader >= 0 {
				return nil
			}
		}
		switch state.Err {
		case sarama.ErrNoError, sarama.ErrLeaderNotAvailable:
		case sarama.ErrUnknownTopicOrPartition:
			if time.Since(start) > creation {
				return ErrNoTopic
			}
		default:
			return broker.CodeError(state.Err)
		}
		if !backoff.Wait(ctx) {
			return fmt.Errorf("no partition has a leader: %w", ctx.Err())
		}
	}
}

// AwaitLeaders waits until each of a topic's partitions is being served.
func AwaitLeaders(ctx context.Context, c *broker.Cluster, topic string, partitions int) error {
	all := make([]kafka.TopicPartition, partitions)
	for p := range all {
		all[p] = kafka.TopicPartition{Topic: topic, Partition: int32(p)}
	}
	for backoff := new(retry.Backoff); ; {
		_, err := c.ListOffsets(ctx, all, kafka.Latest, broker.ReadUncommitted)
		if err == nil || broker.Fatal(err) || !backoff.Wait(ctx) {
			return err
		}
	}
}

func metadata(conn *broker.Conn, topics ...string) (*sarama.MetadataResponse, error) {
	version, err := conn.Pick(kmsg.Metadata, metadataVersion)
	if err != nil {
		return nil, err
	}
	return conn.GetMetadata(&sarama.MetadataRequest{Version: version, Topics: topics, AllowAutoTopicCreation: len(topics) > 0})
}

func onAnyBroker(ctx context.Context, c *broker.Cluster, fn func(*broker.Conn) error) error {
	_, addrs, err := c.SaramaConfig(ctx)
	for _, addr := range addrs {
		failure := c.Call(ctx, addr, fn)
		if failure == nil {
			return nil
		}
		err = cmp.Or(err, failure)
	}
	return cmp.Or(err, sarama.ErrOutOfBrokers)
}
