// Command bare is a yardstick, not a client: one goroutine fetches into a new
// buffer, then walks and checksums plain messages of format 0 in place.
package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/bench/internal/wire"
)

func main() { job.Main(read) }

func read(ctx context.Context, j job.Job, _ <-chan struct{}) error {
	conn, err := wire.Dial(ctx, j.Broker)
	if err != nil {
		return err
	}
	asks := make([]kmsg.FetchRequestTopicPartition, j.Partitions)
	for i := range asks {
		asks[i].Partition, asks[i].PartitionMaxBytes = int32(i), job.FetchSize
	}
	request := &kmsg.FetchRequest{
		ReplicaID: -1, MinBytes: 1, MaxWaitMillis: int32(job.FetchWait.Milliseconds()),
		Topics: []kmsg.FetchRequestTopic{{Topic: j.Topic, Partitions: asks}},
	}
	tally := job.NewTally(j)
	for {
		var response kmsg.FetchResponse
		if err := conn.Ask(request, &response); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		for _, p := range response.Topics[0].Partitions {
			if p.ErrorCode != 0 {
				return fmt.Errorf("partition %d: error code %d", p.Partition, p.ErrorCode)
			}
			if err := walk(p.RecordBatches, &asks[p.Partition], tally); err != nil {
				return err
			}
		}
	}
}

// walk reads messages that have no key.
func walk(data []byte, ask *kmsg.FetchRequestTopicPartition, tally *job.Tally) error {
	const lengthAt, checksumAt, magicAt, valueAt = 8, 12, 16, 26
	for len(data) >= checksumAt {
		size := checksumAt + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		offset := int64(binary.BigEndian.Uint64(data))
		if crc32.ChecksumIEEE(data[magicAt:size]) != binary.BigEndian.Uint32(data[checksumAt:]) {
			return fmt.Errorf("partition %d: wrong checksum at offset %d", ask.Partition, offset)
		}
		tally.Handle(ask.Partition, offset, data[valueAt:size])
		ask.FetchOffset, data = offset+1, data[size:]
	}
	return nil
}
