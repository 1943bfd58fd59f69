// Package kafkaoffsets keeps a group's offsets in Kafka's offsets topic, on
// brokers from 0.8.2 on. Store and Dual serve a member; Read, ReadAll and Write
// serve operator tools.
//
// No failure is silent: an offset that is not known to be written has an error,
// and one that could not be read is never reported as absent. Every call gives
// up after the Cluster's Timeout per request.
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

// Entry is what the brokers keep for one partition.
type Entry struct {
	Offset   int64
	Metadata string
}

// Read returns a group's offsets for a tool that only looks: it does not make
// the brokers create their offsets topic, and does not wait for open
// transactions. It leaves out partitions that have no offset or do not exist.
// Offsets returned beside an error are good.
func Read(ctx context.Context, cluster *broker.Cluster, groupID string, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	return look(ctx, cluster, groupID, query{partitions: partitions})
}

// ReadAll is Read for every partition. Brokers before 0.10.2 cannot list a
// group's offsets, so there it asks about all partitions that exist.
func ReadAll(ctx context.Context, cluster *broker.Cluster, groupID string) (map[kafka.TopicPartition]int64, error) {
	offsets, err := look(ctx, cluster, groupID, query{all: true})
	if !errors.Is(err, errCannotList) {
		return offsets, err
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
	entries, err := query{partitions: partitions}.run(ctx, cluster, groupID)
	return offsetsOf(entries), errors.Join(err, m.Err())
}

func look(ctx context.Context, cluster *broker.Cluster, groupID string, q query) (map[kafka.TopicPartition]int64, error) {
	if known, err := cluster.MayKnowGroup(ctx, groupID); !known {
		return map[kafka.TopicPartition]int64{}, err
	}
	entries, err := q.run(ctx, cluster, groupID)
	return offsetsOf(entries), err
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

var (
	errCannotList = fmt.Errorf("%w: listing a group's offsets needs Kafka 0.10.2", broker.ErrUnsupported)
	errLeftOut    = errors.New("the coordinator left the partition out of its answer")
)

// query is one OffsetFetch.
type query struct {
	partitions []kafka.TopicPartition
	all        bool
	// resume says that reading will start from the answer. It then waits for
	// open transactions, and does not take "unknown partition" for "no offset":
	// a coordinator may not have heard of the partition yet.
	resume bool
	// blanks asks also for entries that have metadata and no offset.
	blanks bool
}

func (q query) run(ctx context.Context, cluster *broker.Cluster, groupID string) (map[kafka.TopicPartition]Entry, error) {
	entries := make(map[kafka.TopicPartition]Entry, len(q.partitions))
	if len(q.partitions) == 0 && !q.all {
		return entries, nil
	}
	var failures []error
	err := cluster.OnCoordinator(ctx, groupID, func(conn *broker.Conn) error {
		resp, err := q.send(conn, groupID)
		if err != nil {
			return err
		}
		failures = q.collect(resp, entries)
		if i := slices.IndexFunc(failures, broker.Transient); i >= 0 {
			return failures[i]
		}
		return nil
	})
	if err == nil {
		err = broker.Summary(failures)
	}
	if err != nil {
		return entries, fmt.Errorf("read the offsets of group %q from Kafka: %w", groupID, err)
	}
	return entries, nil
}

func (q query) send(conn *broker.Conn, groupID string) (*sarama.OffsetFetchResponse, error) {
	version, err := conn.Pick(kmsg.OffsetFetch, 7)
	switch {
	case err != nil:
		return nil, err
	case version < 1: // version 0 reads ZooKeeper
		return nil, fmt.Errorf("%w: offsets in Kafka need 0.8.2", broker.ErrUnsupported)
	case version < 2 && q.all:
		return nil, errCannotList
	}
	req := &sarama.OffsetFetchRequest{Version: version, ConsumerGroup: groupID, RequireStable: q.resume && version >= 7}
	for _, tp := range q.partitions {
		req.AddPartition(tp.Topic, tp.Partition)
	}
	resp, err := conn.FetchOffset(req)
	if err != nil {
		return nil, err
	}
	if resp.Err == sarama.ErrGroupIDNotFound {
		resp = &sarama.OffsetFetchResponse{}
		for _, tp := range q.partitions {
			resp.AddBlock(tp.Topic, tp.Partition, &sarama.OffsetFetchResponseBlock{Offset: -1})
		}
	}
	return resp, broker.CodeError(resp.Err)
}

func (q query) collect(resp *sarama.OffsetFetchResponse, entries map[kafka.TopicPartition]Entry) (failures []error) {
	partitions := q.partitions
	if q.all {
		for topic, blocks := range resp.Blocks {
			for id := range blocks {
				partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: id})
			}
		}
	}
	for _, tp := range partitions {
		switch block := resp.GetBlock(tp.Topic, tp.Partition); {
		case block == nil:
			failures = append(failures, fmt.Errorf("%s: %w", tp, errLeftOut))
		case block.Err == sarama.ErrUnknownTopicOrPartition && !q.resume:
		case block.Err != sarama.ErrNoError:
			failures = append(failures, fmt.Errorf("%s: %w", tp, broker.CodeError(block.Err)))
		case block.Offset >= 0, q.blanks && block.Metadata != "":
			entries[tp] = Entry{Offset: block.Offset, Metadata: block.Metadata}
		}
	}
	return failures
}
