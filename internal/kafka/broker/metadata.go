package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// OffsetsTopic is where the brokers keep groups and their offsets.
const OffsetsTopic = "__consumer_offsets"

const (
	transactionsTopic = "__transaction_state"
	metadataVersion   = 12
)

// Metadata is one broker's view of the cluster.
type Metadata struct {
	// Brokers is in order of id. A 0.8 cluster without a topic lists none.
	Brokers []Node
	// Partitions has the sorted partitions of each topic that exists.
	Partitions map[string][]int32
	// Leaders leaves out partitions that have no leader.
	Leaders map[kafka.TopicPartition]Node
	// Epochs has each partition's leader epoch, from Kafka 2.4 on. Earlier brokers
	// give none, or may give a stale one during a reassignment.
	Epochs map[kafka.TopicPartition]int32
	// TopicIDs has the id of each topic that has one, from Kafka 2.8 on.
	TopicIDs map[string][16]byte
	// Errors has the topics that may exist but were not described.
	Errors map[string]error
}

// Err sums up Errors.
func (m *Metadata) Err() error {
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(m.Errors)) {
		errs = append(errs, m.Errors[topic])
	}
	return Summary(errs)
}

// Metadata asks a live broker about topics; nil means all. Nothing is cached.
func (c *Cluster) Metadata(ctx context.Context, topics []string) (*Metadata, error) {
	first, err := c.askMetadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	return c.checked(ctx, first, topics).Metadata, nil
}

// Ping returns once a broker has answered. It starts no new attempt after
// patience has passed, or after a Fatal error.
func (c *Cluster) Ping(ctx context.Context, patience time.Duration) error {
	var backoff retry.Backoff
	for start := time.Now(); ; {
		_, err := c.askMetadata(ctx, []string{})
		if !Transient(err) || time.Since(start) >= patience {
			return err
		}
		if !backoff.Wait(ctx) {
			return interrupted(ctx, err)
		}
	}
}

// Leaders returns the leader of each partition of topics that has one. Leaders
// returned beside an error are good.
func (c *Cluster) Leaders(ctx context.Context, topics []string) (map[kafka.TopicPartition]Node, error) {
	m, err := c.Metadata(ctx, append([]string{}, topics...))
	if err != nil {
		return nil, err
	}
	return m.Leaders, m.Err()
}

// Topics lists all topics in order, internal ones included.
func (c *Cluster) Topics(ctx context.Context) ([]string, error) {
	m, err := c.Metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(m.Partitions)), nil
}

// Partitions lists a topic's partitions in order, none if it does not exist.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]int32, error) {
	m, err := c.Metadata(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	return m.Partitions[topic], m.Err()
}

func readMetadata(conn *Conn, topics []string) (opinion, error) {
	version, err := conn.Pick(kmsg.Metadata, metadataVersion)
	if err != nil {
		return opinion{}, err
	}
	req := kmsg.NewPtrMetadataRequest()
	// Naming a missing topic creates it before version 4. Kafka 1.1 does that to
	// its own topics even when told not to.
	risky := len(topics) > 0 && (version < 4 || slices.Contains(topics, OffsetsTopic) || slices.Contains(topics, transactionsTopic))
	if topics != nil && !risky {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
		for i := range topics {
			req.Topics[i].Topic = &topics[i]
		}
	}
	resp, err := Send[*kmsg.MetadataResponse](conn, req, version)
	if err != nil {
		return opinion{}, err
	}
	if version > 0 && len(resp.Brokers) == 0 {
		return opinion{}, errors.New("it has no metadata yet")
	}
	return opinion{conn.wire.addr, digest(resp, topics)}, nil
}

func digest(resp *kmsg.MetadataResponse, topics []string) *Metadata {
	m := &Metadata{
		Partitions: map[string][]int32{},
		Leaders:    map[kafka.TopicPartition]Node{},
		Epochs:     map[kafka.TopicPartition]int32{},
		TopicIDs:   map[string][16]byte{},
		Errors:     map[string]error{},
	}
	nodes := map[int32]Node{}
	for _, b := range resp.Brokers {
		nodes[b.NodeID] = Node{ID: b.NodeID, Addr: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))}
	}
	m.Brokers = slices.SortedFunc(maps.Values(nodes), func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	wanted := map[string]bool{}
	for _, topic := range topics {
		wanted[topic] = true
	}
	for _, topic := range resp.Topics {
		if topic.Topic == nil || topics != nil && !wanted[*topic.Topic] || kafka.Code(topic.ErrorCode) == kafka.UnknownTopicOrPartition {
			continue
		}
		name := *topic.Topic
		if len(topic.Partitions) == 0 {
			if err := CodeError(topic.ErrorCode); err != nil {
				m.Errors[name] = fmt.Errorf("topic %s: %w", name, err)
			}
			continue
		}
		if topic.TopicID != [16]byte{} {
			m.TopicIDs[name] = topic.TopicID
		}
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: name, Partition: p.Partition}
			m.Partitions[name] = append(m.Partitions[name], p.Partition)
			// A partition's error may only mean that a follower is down.
			if node, ok := nodes[p.Leader]; ok {
				m.Leaders[tp] = node
			}
			if resp.Version >= 9 && p.LeaderEpoch >= 0 {
				m.Epochs[tp] = p.LeaderEpoch
			}
		}
		slices.Sort(m.Partitions[name])
	}
	return m
}
