package kafkaoffsets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// ErrGroupActive refuses a write from outside a group that has members under
// the coordinator.
var ErrGroupActive = errors.New("the group has members under Kafka's coordinator, which takes offsets only from them")

// commitBatch keeps a commit, which the broker appends as one batch, under the
// default limit of 1 MB even with the longest names.
const commitBatch = 1000

// author is who a commit comes from.
type author struct {
	generation int32
	memberID   string
}

var outsider = author{generation: -1}

// Write stores offsets from outside the group, and returns the reason for each
// that is not known to be written. The coordinator refuses it while the group
// has members there; it knows nothing of members in ZooKeeper.
func Write(ctx context.Context, cluster *broker.Cluster, groupID string, offsets map[kafka.TopicPartition]int64) map[kafka.TopicPartition]error {
	entries := make(map[kafka.TopicPartition]Entry, len(offsets))
	for tp, offset := range offsets {
		entries[tp] = Entry{Offset: offset}
	}
	return write{groupID: groupID, entries: entries, allow: func(kafka.TopicPartition) error { return nil }}.fromOutside(ctx, cluster)
}

// write is one commit by one author.
type write struct {
	groupID string
	author
	entries map[kafka.TopicPartition]Entry
	// erases lets negative offsets through.
	erases bool
	// allow is asked just before each sending.
	allow func(kafka.TopicPartition) error
}

// fromOutside runs the write for someone who is not in the group.
func (w write) fromOutside(ctx context.Context, cluster *broker.Cluster) map[kafka.TopicPartition]error {
	w.author = outsider
	return w.run(func(send func(*broker.Conn) error) error { return cluster.OnCoordinator(ctx, w.groupID, send) })
}

// run leaves finding the coordinator, and trying again, to deliver.
func (w write) run(deliver func(send func(*broker.Conn) error) error) map[kafka.TopicPartition]error {
	failed := map[kafka.TopicPartition]error{}
	var unreachable error // once one batch has given up, the rest do not wait too
	for open := range slices.Chunk(kafka.Sorted(w.entries), commitBatch) {
		if open = w.admit(open, failed); len(open) > 0 && unreachable == nil {
			unreachable = deliver(func(conn *broker.Conn) (err error) {
				open, err = w.send(conn, w.admit(open, failed), failed)
				return err
			})
		}
		for _, tp := range open {
			failed[tp] = unreachable
		}
	}
	return failed
}

// admit drops the partitions that may not be sent.
func (w write) admit(partitions []kafka.TopicPartition, failed map[kafka.TopicPartition]error) []kafka.TopicPartition {
	return slices.DeleteFunc(partitions, func(tp kafka.TopicPartition) bool {
		err := w.allow(tp)
		if offset := w.entries[tp].Offset; err == nil && offset < 0 && !w.erases {
			err = fmt.Errorf("the offset %d is negative", offset)
		}
		if err != nil {
			failed[tp] = err
		}
		return err != nil
	})
}

// send notes final refusals in failed, and returns the partitions that are
// still open, with the reason.
func (w write) send(conn *broker.Conn, partitions []kafka.TopicPartition, failed map[kafka.TopicPartition]error) (open []kafka.TopicPartition, reason error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	version, err := conn.Pick(kmsg.OffsetCommit, 7)
	if err != nil {
		return partitions, err
	}
	const brokerDecides = -1
	req := &sarama.OffsetCommitRequest{
		Version: version, ConsumerGroup: w.groupID, RetentionTime: brokerDecides,
		ConsumerGroupGeneration: w.generation, ConsumerID: w.memberID,
	}
	var timestamp int64 // only version 1 has one
	if version == 1 {
		timestamp = brokerDecides
	}
	for _, tp := range partitions {
		const noLeaderEpoch = -1
		req.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, w.entries[tp].Offset, noLeaderEpoch, timestamp, w.entries[tp].Metadata)
	}
	resp, err := conn.CommitOffset(req)
	if err != nil {
		return partitions, err
	}
	for _, tp := range partitions {
		code, answered := resp.Errors[tp.Topic][tp.Partition]
		switch err := broker.CodeError(code); {
		case !answered:
			failed[tp] = errLeftOut
		case broker.Transient(err):
			open, reason = append(open, tp), err
		case w.author == outsider && (notMember(err) || code == sarama.ErrRebalanceInProgress):
			failed[tp] = ErrGroupActive
		case err != nil:
			failed[tp] = err
		}
	}
	return open, reason
}

func notMember(err error) bool {
	return errors.Is(err, sarama.ErrUnknownMemberId) || errors.Is(err, sarama.ErrIllegalGeneration)
}
