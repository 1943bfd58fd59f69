package commitlog

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

const (
	fetchVersion = 10 // the first that is sent zstd
	// A fetch asks for about what its offsets should take, within these bounds.
	bytesPerOffset, leastFetch, usualFetch, mostFetch = 256, 16 << 10, 1 << 20, 64 << 20
)

// Scan calls visit for each record of any partition from one offset up to another,
// and returns how many bytes it fetched. The record is valid only during the call.
func Scan(ctx context.Context, c *broker.Cluster, leader string, tp kafka.TopicPartition, from, to int64, visit func(*records.Record)) (fetched int, err error) {
	var reader records.Reader
	batch := make([]records.Record, 256)
	size := int32(max(min(to-from, usualFetch/bytesPerOffset)*bytesPerOffset, leastFetch))
	for from < to {
		data, err := fetch(ctx, c, leader, tp, from, size)
		if err != nil {
			return fetched, fmt.Errorf("%v at offset %d: %w", tp, from, err)
		}
		fetched += len(data)
		whole, next, err := records.Scan(data, from)
		switch {
		case err != nil:
			return fetched, fmt.Errorf("%v at offset %d: %w", tp, next, err)
		case len(data) == 0: // the rest has been compacted away
			return fetched, nil
		case whole == 0 && size >= mostFetch:
			return fetched, fmt.Errorf("%v has no whole message at offset %d", tp, from)
		case whole == 0:
			size *= 4
			continue
		}
		reader.Reset(feed.Chunk{Data: data[:whole], From: from, Next: next})
		for err == nil {
			var n int
			n, err = reader.Read(batch)
			for i := range n {
				if batch[i].Offset < to {
					visit(&batch[i])
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			return fetched, fmt.Errorf("%v at offset %d: %w", tp, reader.Offset(), err)
		}
		from = next
	}
	return fetched, nil
}

func fetch(ctx context.Context, c *broker.Cluster, leader string, tp kafka.TopicPartition, from int64, size int32) (data []byte, err error) {
	err = c.Call(ctx, leader, func(conn *broker.Conn) error {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = tp.Partition, from, size
		req := kmsg.NewPtrFetchRequest()
		req.ReplicaID, req.MaxBytes = -1, size
		req.Topics = []kmsg.FetchRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		resp, err := broker.Send[*kmsg.FetchResponse](conn, req, fetchVersion)
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errors.New("the broker left the partition out of its answer")
		}
		data = resp.Topics[0].Partitions[0].RecordBatches
		return broker.CodeError(resp.Topics[0].Partitions[0].ErrorCode)
	})
	return data, err
}
