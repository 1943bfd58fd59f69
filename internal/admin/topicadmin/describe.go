package topicadmin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Topic is where a topic's partitions are.
type Topic struct {
	Name string `json:"topic"`
	// Config has the topic's own settings. It is nil if they are not known.
	Config     map[string]string `json:"config"`
	Partitions []Partition       `json:"partitions"`
}

// Partition is one partition of a Topic.
type Partition struct {
	ID int32 `json:"partition"`
	// Leader is -1 if there is none.
	Leader int32 `json:"leader"`
	// Available says that the leader is running.
	Available bool    `json:"available"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
}

// UnderReplicated reports whether a replica is out of sync.
func (p Partition) UnderReplicated() bool { return len(p.ISR) < len(p.Replicas) }

// FromZooKeeper describes those of the topics that exist, in the order given.
// What can be read is returned beside an error about the rest.
func FromZooKeeper(ctx context.Context, s *zksession.Session, names []string) ([]Topic, error) {
	brokers, err := znodes.Brokers(ctx, s)
	if errors.Is(err, znodes.ErrNoBrokers) {
		err = nil
	}
	problems := []error{err}
	var paths []string
	for _, name := range names {
		paths = append(paths, znodes.TopicPath(name), znodes.TopicConfigPath(name))
	}
	var topics []Topic
	var partitions []kafka.TopicPartition
	nodes := s.GetAll(ctx, paths)
	for i, name := range names {
		node, configNode := nodes[2*i], nodes[2*i+1]
		replicas, err := znodes.DecodeTopic(node.Data)
		if err = cmp.Or(node.Err, err); err != nil {
			if !errors.Is(err, zksession.ErrNoNode) {
				problems = append(problems, fmt.Errorf("topic %q: %w", name, err))
			}
			continue
		}
		t := Topic{Name: name}
		if t.Config, err = decodeConfig(configNode); err != nil {
			problems = append(problems, fmt.Errorf("the settings of topic %q: %w", name, err))
		}
		for _, id := range replicas.Partitions() {
			t.Partitions = append(t.Partitions, Partition{ID: id, Leader: znodes.NoLeader, Replicas: replicas[id], ISR: []int32{}})
			partitions = append(partitions, kafka.TopicPartition{Topic: name, Partition: id})
		}
		topics = append(topics, t)
	}
	states, err := znodes.PartitionStates(ctx, s, partitions)
	if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
		return nil, err
	}
	for _, t := range topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if state, ok := states[kafka.TopicPartition{Topic: t.Name, Partition: p.ID}]; ok {
				p.Leader, p.ISR = state.Leader, append(p.ISR, state.ISR...)
				p.Available = slices.ContainsFunc(brokers, func(b znodes.Broker) bool { return b.ID == p.Leader })
			}
		}
	}
	return topics, errors.Join(append(problems, err)...)
}

func decodeConfig(node zksession.Node) (map[string]string, error) {
	if errors.Is(node.Err, zksession.ErrNoNode) {
		return map[string]string{}, nil
	}
	stored := struct{ Config map[string]string }{map[string]string{}}
	if err := cmp.Or(node.Err, json.Unmarshal(node.Data, &stored)); err != nil {
		return nil, err
	}
	return stored.Config, nil
}

// Layout is one broker's view of the whole cluster.
type Layout struct {
	// ClusterID is empty before Kafka 0.10.1.
	ClusterID string
	// Brokers is empty on a 0.8 cluster that has no topic.
	Brokers []broker.Node
	// Topics is in order of name, and has no Config.
	Topics []Topic
}

// ReadLayout asks a broker about itself and its peers and, with topics, about
// every topic. It creates nothing.
func ReadLayout(ctx context.Context, c *broker.Cluster, topics bool) (Layout, error) {
	which := []kmsg.MetadataRequestTopic{}
	if topics {
		which = nil
	}
	m, err := askAny(ctx, c, func(conn *broker.Conn) (*kmsg.MetadataResponse, error) { return metadata(conn, which) })
	if err != nil {
		return Layout{}, err
	}
	var l Layout
	if m.ClusterID != nil {
		l.ClusterID = *m.ClusterID
	}
	for _, b := range m.Brokers {
		l.Brokers = append(l.Brokers, broker.Node{ID: b.NodeID, Addr: address(b)})
	}
	for _, described := range m.Topics {
		if described.Topic == nil || len(described.Partitions) == 0 {
			continue
		}
		t := Topic{Name: *described.Topic}
		for _, p := range described.Partitions {
			t.Partitions = append(t.Partitions, Partition{
				ID: p.Partition, Leader: p.Leader, Available: p.Leader >= 0,
				Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...),
			})
		}
		slices.SortFunc(t.Partitions, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
		l.Topics = append(l.Topics, t)
	}
	slices.SortFunc(l.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return l, nil
}

// FromBrokers is FromZooKeeper for sorted names and a cluster that is reached
// through its brokers. Before Kafka 0.11 they do not tell a topic's settings.
func FromBrokers(ctx context.Context, c *broker.Cluster, names []string) ([]Topic, error) {
	l, err := ReadLayout(ctx, c, true)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(l.Topics, func(t Topic) bool {
		_, wanted := slices.BinarySearch(names, t.Name)
		return !wanted
	})
	configs, err := describeConfigs(ctx, c, names)
	for i, t := range topics {
		if entries, ok := configs[t.Name]; ok {
			topics[i].Config = ownSettings(entries)
		}
	}
	if errors.Is(err, broker.ErrUnsupported) {
		err = nil
	}
	return topics, err
}

type configEntry = kmsg.DescribeConfigsResponseResourceConfig

func ownSettings(entries []configEntry) map[string]string {
	own := map[string]string{}
	for _, e := range entries {
		// Before Kafka 1.1 an answer has no Source, and says only what is a default.
		if e.Value != nil && (e.Source == kmsg.ConfigSourceDynamicTopicConfig || e.Source <= 0 && !e.IsDefault) {
			own[e.Name] = *e.Value
		}
	}
	return own
}

func describeConfigs(ctx context.Context, c *broker.Cluster, topics []string) (map[string][]configEntry, error) {
	const perRequest = 500 // each topic adds about a kilobyte to the answer
	configs := map[string][]configEntry{}
	var problems []error
	for some := range slices.Chunk(topics, perRequest) {
		resp, err := askAny(ctx, c, func(conn *broker.Conn) (*kmsg.DescribeConfigsResponse, error) {
			req := kmsg.NewPtrDescribeConfigsRequest()
			for _, topic := range some {
				req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
			}
			return broker.Send[*kmsg.DescribeConfigsResponse](conn, req, describeConfigsVersion)
		})
		if err != nil {
			return configs, fmt.Errorf("read the topics' settings: %w", err)
		}
		for _, r := range resp.Resources {
			if err := explained(r.ErrorCode, r.ErrorMessage); err != nil {
				problems = append(problems, fmt.Errorf("read the settings of topic %q: %w", r.ResourceName, err))
			} else {
				configs[r.ResourceName] = r.Configs
			}
		}
	}
	return configs, broker.Summary(problems)
}

// Settings returns the settings in force for each topic, the brokers' defaults
// included. Before Kafka 0.11 the error matches broker.ErrUnsupported.
func Settings(ctx context.Context, c *broker.Cluster, topics []string) (map[string]map[string]string, error) {
	configs, err := describeConfigs(ctx, c, topics)
	settings := map[string]map[string]string{}
	for topic, entries := range configs {
		settings[topic] = map[string]string{}
		for _, e := range entries {
			if e.Value != nil {
				settings[topic][e.Name] = *e.Value
			}
		}
	}
	return settings, err
}

// MaxMessageBytes returns the size of the largest batch that a topic takes, or
// 0 if neither the brokers nor ZooKeeper, which may be nil, will tell.
func MaxMessageBytes(ctx context.Context, c *broker.Cluster, s *zksession.Session, topic string) int {
	const key = "max.message.bytes"
	configs, _ := describeConfigs(ctx, c, []string{topic})
	var text string
	for _, e := range configs[topic] {
		if e.Name == key && e.Value != nil {
			text = *e.Value
		}
	}
	if text == "" && s != nil {
		own, _ := decodeConfig(s.GetAll(ctx, []string{znodes.TopicConfigPath(topic)})[0])
		text = own[key]
	}
	limit, _ := strconv.Atoi(text)
	return limit
}
