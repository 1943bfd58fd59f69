// Package kafkaoffsets keeps a group's offsets in Kafka's offsets topic, on
// brokers from 0.8.2 on. MemberStore serves a member under the coordinator, and
// OutsideStore and Dual one in ZooKeeper. Read, ReadAll and Write serve tools.
//
// No failure is silent: an offset that is not known to be written has an error,
// and one that could not be read is never reported as absent. Many offsets go in
// several requests, and a timeout bounds the wait for each, not for all.
package kafkaoffsets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// readBatch is how many partitions one request asks about.
const readBatch = 2000

// Read returns a group's offsets for a tool that only looks: it does not make
// the brokers create their offsets topic, and does not wait for open
// transactions. It leaves out partitions that have no offset or do not exist.
// Offsets returned beside an error are good.
func Read(ctx context.Context, cluster *broker.Cluster, groupID string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	if known, err := cluster.MayKnowGroup(ctx, groupID); !known {
		return map[kafka.TopicPartition]int64{}, err
	}
	entries, err := Inspect(ctx, cluster, groupID, partitions)
	return offsetsOf(entries), err
}

// ReadAll is Read for every partition. Brokers before 0.10.2 cannot list a
// group's offsets, so there it asks about all partitions that exist.
func ReadAll(ctx context.Context, cluster *broker.Cluster, groupID string) (map[kafka.TopicPartition]int64, error) {
	if known, err := cluster.MayKnowGroup(ctx, groupID); !known {
		return map[kafka.TopicPartition]int64{}, err
	}
	var listed map[kafka.TopicPartition]broker.GroupOffset
	err := cluster.OnCoordinator(ctx, groupID, func(conn *broker.Conn) (err error) {
		listed, err = conn.ListGroupOffsets(groupID)
		return err
	})
	switch {
	case err == nil:
		entries, err := entriesOf(groupID, listed)
		return offsetsOf(entries), err
	case !errors.Is(err, broker.ErrCannotListOffsets):
		return map[kafka.TopicPartition]int64{}, readError(groupID, err)
	}
	m, err := cluster.Metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	for topic, ids := range m.Partitions {
		for _, id := range ids {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: id})
		}
	}
	entries, err := Inspect(ctx, cluster, groupID, partitions)
	return offsetsOf(entries), errors.Join(err, m.Err())
}

// Inspect returns offsets with their metadata, and entries that have metadata
// and no offset. Entries returned beside an error are good.
func Inspect(ctx context.Context, cluster *broker.Cluster, groupID string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]Entry, error) {
	results, err := fetch(ctx, cluster, groupID, partitions, false)
	entries, refusals := entriesOf(groupID, results)
	if err != nil {
		return entries, readError(groupID, err)
	}
	return entries, refusals
}

// fetch returns the coordinator's final word on each partition, and the reason
// if it has none on some. With stable it waits for open transactions.
func fetch(ctx context.Context, cluster *broker.Cluster, groupID string, partitions []kafka.TopicPartition, stable bool) (map[kafka.TopicPartition]broker.GroupOffset, error) {
	results := make(map[kafka.TopicPartition]broker.GroupOffset, len(partitions))
	for open := range slices.Chunk(slices.Compact(slices.SortedFunc(slices.Values(partitions), kafka.Compare)), readBatch) {
		err := cluster.OnCoordinator(ctx, groupID, func(conn *broker.Conn) (reason error) {
			answers, err := conn.GroupOffsets(groupID, open, stable)
			if err != nil {
				return err
			}
			open = slices.DeleteFunc(open, func(tp kafka.TopicPartition) bool {
				if err := answers[tp].Err; broker.Transient(err) {
					reason = fmt.Errorf("%s: %w", tp, err)
					return false
				}
				results[tp] = answers[tp]
				return true
			})
			return reason
		})
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// entriesOf leaves out partitions that have nothing or do not exist.
func entriesOf(groupID string, results map[kafka.TopicPartition]broker.GroupOffset) (map[kafka.TopicPartition]Entry, error) {
	entries := make(map[kafka.TopicPartition]Entry, len(results))
	var refusals []error
	for _, tp := range kafka.Sorted(results) {
		switch result := results[tp]; {
		case errors.Is(result.Err, kafka.UnknownTopicOrPartition):
		case result.Err != nil:
			refusals = append(refusals, fmt.Errorf("%s: %w", tp, result.Err))
		case result.Offset >= 0, result.Metadata != "":
			entries[tp] = decode(result)
		}
	}
	return entries, readError(groupID, broker.Summary(refusals))
}

func offsetsOf(entries map[kafka.TopicPartition]Entry) map[kafka.TopicPartition]int64 {
	offsets := make(map[kafka.TopicPartition]int64, len(entries))
	for tp, entry := range entries {
		if entry.Offset >= 0 {
			offsets[tp] = entry.Offset
		}
	}
	return offsets
}

func readError(groupID string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read the offsets of group %q from Kafka: %w", groupID, err)
}
