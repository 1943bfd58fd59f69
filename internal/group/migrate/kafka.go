package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// What a migration asks of the brokers, from outside the group. No other file
// of this package knows how they keep members and offsets.

// errSealed is what a member under the coordinator gets after a rollback.
var errSealed = kafkaoffsets.ErrSealed

// Support is what every live broker can do.
type Support struct {
	Offsets     bool `json:"offsets"`     // from 0.8.2
	Coordinator bool `json:"coordinator"` // from 0.9
}

func (g Group) support(ctx context.Context) (Support, error) {
	meta, err := g.Brokers.Metadata(ctx, []string{})
	if err != nil {
		return Support{}, err
	}
	all := Support{Offsets: len(meta.Brokers) > 0, Coordinator: len(meta.Brokers) > 0}
	for _, node := range meta.Brokers {
		err := g.Brokers.Call(ctx, node.Addr, func(conn *broker.Conn) error {
			_, offsets := conn.Max(kmsg.FindCoordinator.Int16())
			_, groups := conn.Max(kmsg.JoinGroup.Int16())
			all = Support{Offsets: all.Offsets && offsets, Coordinator: all.Coordinator && groups}
			return nil
		})
		if err != nil {
			return Support{}, fmt.Errorf("broker %d: %w", node.ID, err)
		}
	}
	return all, nil
}

// offsetsRetention returns the coordinator's offsets.retention.minutes, or "" if
// it does not say: before Kafka 0.11, or to a user who may not ask.
func (g Group) offsetsRetention(ctx context.Context) (minutes string) {
	const name = "offsets.retention.minutes"
	node, err := g.Brokers.Coordinator(ctx, broker.Group, string(g.ID))
	if err != nil {
		return ""
	}
	req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(node.ID), ConfigNames: []string{name}},
	}}
	_ = g.Brokers.Call(ctx, node.Addr, func(conn *broker.Conn) error {
		resp, err := broker.Send[*kmsg.DescribeConfigsResponse](conn, req, 1)
		if err != nil {
			return err
		}
		for _, resource := range resp.Resources {
			for _, config := range resource.Configs {
				if config.Name == name && config.Value != nil {
					minutes = *config.Value
				}
			}
		}
		return nil
	})
	return minutes
}

// coordinatorMember is a member under the coordinator. During a rebalance its
// kind is unknown, and only its id and host are given.
type coordinatorMember struct {
	id, host string
	kind     Kind
	// follows says that it follows the marker. consumerID is then its name in ZooKeeper.
	follows    bool
	consumerID string
	topics     []string
	partitions []kafka.TopicPartition
	baseline   map[string]int32
}

// userData is what a member that follows the marker puts into its subscription.
func userData(consumerID string) []byte { return []byte(feature + " " + consumerID) }

// coordinatorMembers also reports whether they are in a rebalance.
func (g Group) coordinatorMembers(ctx context.Context) (members []coordinatorMember, rebalancing bool, err error) {
	d, err := kafkamember.Describe(ctx, g.Brokers, string(g.ID))
	rebalancing = len(d.Members) > 0 && d.State != kafkamember.Stable
	for _, m := range d.Members {
		member := coordinatorMember{id: m.ID, host: m.Host, kind: OtherClient, topics: m.Topics, partitions: m.Partitions, baseline: m.Baseline}
		if m.Ours {
			member.kind, member.follows = Ours, slices.Contains(strings.Fields(string(m.UserData)), feature)
			_, member.consumerID, _ = strings.Cut(string(m.UserData), " ")
		} else if rebalancing {
			member.kind = UnknownKind
		}
		members = append(members, member)
	}
	return members, rebalancing, err
}

func (g Group) leftInKafka(ctx context.Context) (left remaining, err error) {
	members, rebalancing, err := g.coordinatorMembers(ctx)
	if !rebalancing {
		left.obstacle = rollbackObstacle(members)
	}
	for _, m := range members {
		left.who = append(left.who, m.id)
	}
	return left, err
}

// topicsInKafka lists the topics for which Kafka has offsets of the group.
func (g Group) topicsInKafka(ctx context.Context) ([]string, error) {
	offsets, err := kafkaoffsets.ReadAll(ctx, g.Brokers, string(g.ID))
	topics := map[string]bool{}
	for tp := range offsets {
		topics[tp.Topic] = true
	}
	return slices.Collect(maps.Keys(topics)), err
}

// readKafka fills in what Kafka has for the partitions of s.
func (g Group) readKafka(ctx context.Context, s *stores) error {
	s.kafka, s.sealed = positions{}, map[kafka.TopicPartition]bool{}
	if known, err := g.Brokers.MayKnowGroup(ctx, string(g.ID)); !known {
		return err
	}
	entries, err := kafkaoffsets.Inspect(ctx, g.Brokers, string(g.ID), s.partitions)
	for tp, entry := range entries {
		s.kafka[tp] = kafka.Position{Offset: entry.Offset, Landmark: entry.Landmark}
		if entry.Metadata == kafkaoffsets.Seal {
			s.sealed[tp] = true
		}
	}
	return err
}

// replaceInKafka writes positions, with the seal or without. It asks allow before each request.
func (g Group) replaceInKafka(ctx context.Context, writes positions, seal bool, allow func() error) error {
	entries := make(map[kafka.TopicPartition]kafkaoffsets.Entry, len(writes))
	for tp, at := range writes {
		entry := kafkaoffsets.Entry{Offset: at.Offset, Landmark: at.Landmark}
		if seal {
			entry.Metadata = kafkaoffsets.Seal
		}
		entries[tp] = entry
	}
	failed := kafkaoffsets.Replace(ctx, g.Brokers, string(g.ID), entries, allow)
	if len(failed) == 0 {
		return nil
	}
	first := kafka.Sorted(failed)[0]
	if errors.Is(failed[first], errOvertaken) {
		return failed[first]
	}
	return fmt.Errorf("%d were not written to Kafka; %v: %w", len(failed), first, failed[first])
}
