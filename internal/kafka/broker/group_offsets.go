package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// NoLeaderEpoch is the LeaderEpoch of an offset that has none.
const NoLeaderEpoch = -1

// ErrCannotListOffsets is the answer to ListGroupOffsets before Kafka 0.10.2.
var ErrCannotListOffsets = fmt.Errorf("%w: listing a group's offsets needs Kafka 0.10.2", ErrUnsupported)

var errNotInAnswer = errors.New("the coordinator left the partition out of its answer")

// GroupOffset is what the coordinator keeps for one partition.
type GroupOffset struct {
	// Offset is negative if there is none.
	Offset int64
	// LeaderEpoch is that of the message before Offset. It is kept from Kafka 2.1 on.
	LeaderEpoch int32
	Metadata    string
	// Err is why the coordinator did not tell.
	Err error
}

// GroupOffsets asks the coordinator for a result for each partition. With stable
// it refuses those that an open transaction is about to change.
func (c *Conn) GroupOffsets(group string, partitions []kafka.TopicPartition, stable bool) (map[kafka.TopicPartition]GroupOffset, error) {
	req := &kmsg.OffsetFetchRequest{Group: group, RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{}}
	for i, tp := range partitions {
		if i == 0 || partitions[i-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: tp.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, tp.Partition)
	}
	offsets, err := c.fetchGroupOffsets(req)
	missing := GroupOffset{Err: errNotInAnswer}
	if errors.Is(err, kafka.GroupIDNotFound) {
		missing = GroupOffset{Offset: -1, LeaderEpoch: NoLeaderEpoch}
	} else if err != nil {
		return nil, err
	}
	for _, tp := range partitions {
		if _, ok := offsets[tp]; !ok {
			offsets[tp] = missing
		}
	}
	return offsets, nil
}

// ListGroupOffsets asks the coordinator for all of a group's offsets.
func (c *Conn) ListGroupOffsets(group string) (map[kafka.TopicPartition]GroupOffset, error) {
	if version, _ := c.Max(kmsg.OffsetFetch.Int16()); version == 1 {
		return nil, ErrCannotListOffsets
	}
	offsets, err := c.fetchGroupOffsets(&kmsg.OffsetFetchRequest{Group: group})
	if errors.Is(err, kafka.GroupIDNotFound) {
		err = nil
	}
	return offsets, err
}

func (c *Conn) fetchGroupOffsets(req *kmsg.OffsetFetchRequest) (map[kafka.TopicPartition]GroupOffset, error) {
	if version, _ := c.Max(kmsg.OffsetFetch.Int16()); version < 1 { // version 0 reads ZooKeeper
		return nil, fmt.Errorf("%w: offsets in Kafka need 0.8.2", ErrUnsupported)
	}
	resp, err := Send[*kmsg.OffsetFetchResponse](c, req, 7)
	if err != nil {
		return nil, err
	}
	offsets := map[kafka.TopicPartition]GroupOffset{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			offsets[kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = GroupOffset{
				Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orEmpty(p.Metadata), Err: CodeError(p.ErrorCode),
			}
		}
	}
	return offsets, CodeError(resp.ErrorCode)
}

// CommitGroupOffsets sends offsets to the coordinator, and returns the reason for
// each that it did not take. A retention above zero replaces the broker's own
// rule of expiry; the requests that can say so have no room for a leader epoch.
func (c *Conn) CommitGroupOffsets(m GroupMember, offsets map[kafka.TopicPartition]GroupOffset, retention time.Duration) (map[kafka.TopicPartition]error, error) {
	const brokerDecides = -1
	req := &kmsg.OffsetCommitRequest{
		Group: m.Group, Generation: m.Generation, MemberID: m.ID, InstanceID: m.instanceID(), RetentionTimeMillis: brokerDecides,
	}
	limit := int16(7)
	if retention > 0 {
		req.RetentionTimeMillis, limit = retention.Milliseconds(), 4
	}
	refused := make(map[kafka.TopicPartition]error, len(offsets))
	for i, tp := range kafka.Sorted(offsets) {
		if i == 0 || req.Topics[len(req.Topics)-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: tp.Topic})
		}
		topic, offset := &req.Topics[len(req.Topics)-1], offsets[tp]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: tp.Partition, Offset: offset.Offset, Timestamp: brokerDecides, LeaderEpoch: offset.LeaderEpoch, Metadata: &offset.Metadata,
		})
		refused[tp] = errNotInAnswer
	}
	resp, err := Send[*kmsg.OffsetCommitResponse](c, req, limit)
	if err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			if refused[tp] = CodeError(p.ErrorCode); p.ErrorCode == 0 {
				delete(refused, tp)
			}
		}
	}
	return refused, nil
}
