package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// PlanOffsetDeletion plans to remove some of a group's offsets from Kafka. topics
// is as in a ResetRequest. The coordinator refuses those that a member subscribes to.
func PlanOffsetDeletion(src groupview.Source, g *groupview.Group, topics map[string][]int32) (*Deletion, error) {
	if err := errors.Join(g.Require(), requireNoneInZooKeeper(g), g.Kafka.Err); err != nil {
		return nil, err
	}
	going := *g
	going.Kafka.Offsets = map[kafka.TopicPartition]int64{}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		before := len(going.Kafka.Offsets)
		for tp, offset := range g.Kafka.Offsets {
			if tp.Topic == topic && (topics[topic] == nil || slices.Contains(topics[topic], tp.Partition)) {
				going.Kafka.Offsets[tp] = offset
			}
		}
		if found := len(going.Kafka.Offsets) - before; found == 0 || found < len(slices.Compact(slices.Sorted(slices.Values(topics[topic])))) {
			return nil, fmt.Errorf("the group '%s' has no offset in Kafka for the topic '%s', or for one of those partitions; --delete --topic removes offsets from ZooKeeper", g.ID, topic)
		}
		for _, m := range g.Kafka.Members {
			if slices.Contains(m.Topics, topic) {
				return nil, refuseMembers(g.ID, []string{m.ID})
			}
		}
	}
	d := &Deletion{Group: g.ID, InKafka: true, src: src, group: g, partitions: kafka.Sorted(going.Kafka.Offsets)}
	var saved backup.Backup
	saved.Add(&going, groupview.Kafka)
	d.show(&saved)
	return d, nil
}

// Partitions lists those of PlanOffsetDeletion.
func (d *Deletion) Partitions() []kafka.TopicPartition { return d.partitions }

// CheckBrokers fails if the coordinator is too old for the deletion.
func (d *Deletion) CheckBrokers(ctx context.Context) error {
	if !d.InKafka {
		return nil
	}
	key, needs := kmsg.DeleteGroups, "1.1"
	if !d.Whole {
		key, needs = kmsg.OffsetDelete, "2.4"
	}
	return d.src.Brokers.OnCoordinator(ctx, d.Group, func(conn *broker.Conn) error {
		if _, ok := conn.Max(key.Int16()); !ok {
			return fmt.Errorf("%w: deleting from the group '%s' in Kafka needs Kafka %s; the brokers drop a stopped group themselves after offsets.retention.minutes", broker.ErrUnsupported, d.Group, needs)
		}
		return nil
	})
}

func (d *Deletion) deleteInKafka(ctx context.Context) error {
	err := d.src.Brokers.OnCoordinator(ctx, d.Group, func(conn *broker.Conn) error {
		if d.Whole {
			return deleteGroup(conn, d.Group)
		}
		return deleteOffsets(conn, d.Group, d.partitions)
	})
	switch {
	case err == nil, errors.Is(err, kafka.GroupIDNotFound): // also after a reply that was lost
		return nil
	case errors.Is(err, kafka.NonEmptyGroup), errors.Is(err, kafka.GroupSubscribedToTopic):
		return fmt.Errorf("cannot change the group '%s' because %w: one has just joined", d.Group, ErrActive)
	}
	return fmt.Errorf("delete from the group '%s' in Kafka: %w", d.Group, err)
}

func deleteGroup(conn *broker.Conn, group string) error {
	resp, err := broker.Send[*kmsg.DeleteGroupsResponse](conn, &kmsg.DeleteGroupsRequest{Groups: []string{group}}, 1)
	if err != nil {
		return err
	}
	if len(resp.Groups) != 1 {
		return errors.New("the coordinator left the group out of its answer")
	}
	return broker.CodeError(resp.Groups[0].ErrorCode)
}

func deleteOffsets(conn *broker.Conn, group string, partitions []kafka.TopicPartition) error {
	req := &kmsg.OffsetDeleteRequest{Group: group}
	for i, tp := range partitions {
		if i == 0 || partitions[i-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetDeleteRequestTopic{Topic: tp.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: tp.Partition})
	}
	resp, err := broker.Send[*kmsg.OffsetDeleteResponse](conn, req, 0)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if err := broker.CodeError(p.ErrorCode); err != nil {
				return fmt.Errorf("%s-%d: %w", topic.Topic, p.Partition, err)
			}
		}
	}
	return broker.CodeError(resp.ErrorCode)
}
