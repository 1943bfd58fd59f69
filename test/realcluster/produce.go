package realcluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Record is a message to produce. A nil Key or Value is sent as null.
type Record struct {
	Key, Value []byte
	Headers    []sarama.RecordHeader // from 1.1.1
	Timestamp  time.Time             // from 0.10.0.1; the default is now
}

// Batch is records for one partition. They go in one request, and under one
// wrapper if compressed, so they must fit the broker's message.max.bytes.
type Batch struct {
	Topic     string
	Partition int32
	Codec     Codec
	Records   []Record
}

// Values makes one record of each string.
func Values(values ...string) []Record {
	records := make([]Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	return records
}

// Value is the value of numbered message n of a partition, such as "3-17".
func Value(partition int32, n int64) string { return fmt.Sprintf("%d-%d", partition, n) }

// Numbered makes count numbered messages of a partition, from first on.
func Numbered(partition int32, first int64, count int) []Record {
	records := make([]Record, count)
	for i := range records {
		records[i].Value = []byte(Value(partition, first+int64(i)))
	}
	return records
}

// Produce writes a batch and returns the acknowledged offset of each record.
// It waits for a leader, and repeats only what a broker refused unwritten: it
// never writes twice, but after an error the batch may be in the log.
func (c *Cluster) Produce(ctx context.Context, batch Batch) ([]int64, error) {
	request, err := c.produceRequest(batch)
	if err != nil {
		return nil, fmt.Errorf("produce to %s: %w", batch.Topic, err)
	}
	var block *sarama.ProduceResponseBlock
	var failure error // ends the attempts
	err = await(ctx, "a leader of "+batch.Topic, func() error {
		partitions, err := c.partitions(batch.Topic)
		if err != nil {
			return err
		}
		if batch.Partition < 0 || int(batch.Partition) >= len(partitions) {
			failure = sarama.ErrUnknownTopicOrPartition
			return nil
		}
		return c.Brokers[partitions[batch.Partition].Leader].call(func(conn *sarama.Broker) error {
			var response *sarama.ProduceResponse
			if response, failure = conn.Produce(request); failure != nil {
				return nil //nolint:nilerr // it may have been written, so it is not repeated
			}
			block = response.GetBlock(batch.Topic, batch.Partition)
			switch {
			case block == nil:
				failure = sarama.ErrIncompleteResponse
			case errors.Is(block.Err, sarama.ErrNotLeaderForPartition) && block.Offset < 0:
				return block.Err
			case !errors.Is(block.Err, sarama.ErrNoError):
				failure = block.Err
			}
			return nil
		})
	})
	if err = cmp.Or(err, failure); err != nil {
		return nil, fmt.Errorf("produce to %s partition %d: %w", batch.Topic, batch.Partition, err)
	}
	offsets := make([]int64, len(batch.Records))
	for i := range offsets {
		offsets[i] = block.Offset + int64(i)
	}
	return offsets, nil
}

// produceRequest uses the newest message format of the cluster's version.
func (c *Cluster) produceRequest(batch Batch) (*sarama.ProduceRequest, error) {
	var codec sarama.CompressionCodec
	if err := codec.UnmarshalText([]byte(cmp.Or(batch.Codec, None))); err != nil {
		return nil, err
	}
	switch {
	case len(batch.Records) == 0:
		return nil, errors.New("the batch is empty")
	case batch.Codec == Zstd && !c.Version.AtLeast(Kafka28):
		return nil, fmt.Errorf("there is no zstd in Kafka %s", c.Version)
	case batch.Codec == LZ4 && !c.Version.AtLeast(Kafka0100):
		return nil, errors.New("only the JVM producer writes the LZ4 framing of 0.8 and 0.9: use ProduceJVM")
	}
	request := &sarama.ProduceRequest{RequiredAcks: sarama.WaitForAll, Timeout: 25_000}
	now := time.Now()
	if !c.Version.AtLeast(Kafka11) {
		var format int8
		if c.Version.AtLeast(Kafka0100) {
			request.Version, format = 2, 1
		}
		for _, m := range messages(batch.Records, format, codec, now) {
			request.AddMessage(batch.Topic, batch.Partition, m)
		}
		return request, nil
	}
	request.Version = 3
	if c.Version.AtLeast(Kafka28) {
		request.Version = 7
	}
	request.AddBatch(batch.Topic, batch.Partition, recordBatch(batch.Records, codec, now))
	return request, nil
}

func (r Record) time(now time.Time) time.Time {
	return cmp.Or(r.Timestamp, now).Truncate(time.Millisecond)
}

func recordBatch(records []Record, codec sarama.CompressionCodec, now time.Time) *sarama.RecordBatch {
	batch := &sarama.RecordBatch{
		Version: 2, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: records[0].time(now), LastOffsetDelta: int32(len(records) - 1),
	}
	for i, r := range records {
		at := r.time(now)
		record := &sarama.Record{Key: r.Key, Value: r.Value, OffsetDelta: int64(i), TimestampDelta: at.Sub(batch.FirstTimestamp)}
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, &header)
		}
		if at.After(batch.MaxTimestamp) {
			batch.MaxTimestamp = at
		}
		batch.Records = append(batch.Records, record)
	}
	return batch
}

// messages returns records in format 0 or 1: as they are, or in one wrapper.
func messages(records []Record, format int8, codec sarama.CompressionCodec, now time.Time) []*sarama.Message {
	if codec == sarama.CompressionNone {
		plain := make([]*sarama.Message, len(records))
		for i, r := range records {
			plain[i] = &sarama.Message{Version: format, Key: r.Key, Value: r.Value, Timestamp: r.time(now)}
		}
		return plain
	}
	// sarama does not export its encoder of message sets.
	var set []byte
	for i, r := range records {
		start := len(set)
		if format == 0 {
			set = (&kmsg.MessageV0{Offset: int64(i), Key: r.Key, Value: r.Value}).AppendTo(set)
		} else {
			set = (&kmsg.MessageV1{Offset: int64(i), Magic: 1, Timestamp: r.time(now).UnixMilli(), Key: r.Key, Value: r.Value}).AppendTo(set)
		}
		entry := set[start:] // offset, size, checksum, the rest
		binary.BigEndian.PutUint32(entry[8:], uint32(len(entry)-12))
		binary.BigEndian.PutUint32(entry[12:], crc32.ChecksumIEEE(entry[16:]))
	}
	return []*sarama.Message{{Version: format, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault, Value: set, Timestamp: now}}
}
