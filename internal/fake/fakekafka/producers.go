package fakekafka

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

// This file has idempotent producers, all in one epoch, and compaction, which
// must keep their marks.

const (
	magicAt, producerAt, sequenceAt, recordsAt = 16, 43, 53, 61
	// remembered is how many of a producer's batches a leader knows again.
	remembered = 5
)

// producer is who wrote a batch, and the sequence number of its first message.
type producer struct {
	id       int64 // -1 for none
	sequence int32
}

type appended struct {
	sequence, count   int32
	offset, timestamp int64
}

func producerOf(batch []byte) producer {
	if len(batch) < recordsAt || batch[magicAt] != 2 {
		return producer{id: -1}
	}
	return producer{int64(binary.BigEndian.Uint64(batch[producerAt:])), int32(binary.BigEndian.Uint32(batch[sequenceAt:]))}
}

func (p producer) sign(batch []byte) {
	if p.id >= 0 {
		binary.BigEndian.PutUint64(batch[producerAt:], uint64(p.id))
		binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(p.sequence))
		recordstest.Seal(batch)
	}
}

// storeOnce appends recs if their sequence number is the producer's next.
func (c *Cluster) storeOnce(p *partition, from producer, recs []records.Record, out *kmsg.ProduceResponseTopicPartition) {
	known, count := p.producers[from.id], int32(len(recs))
	switch same := slices.IndexFunc(known, func(a appended) bool { return a.sequence == from.sequence && a.count == count }); {
	case same >= 0:
		out.BaseOffset, out.LogAppendTime = known[same].offset, known[same].timestamp
	case len(known) == 0 && from.sequence != 0 && c.opts.Era == Kafka11:
		out.ErrorCode = kerr.UnknownProducerID.Code
	case len(known) > 0 && from.sequence != known[len(known)-1].sequence+known[len(known)-1].count:
		out.ErrorCode = kerr.OutOfOrderSequenceNumber.Code
	case count > 0:
		if p.producers == nil {
			p.producers = map[int64][]appended{}
		}
		p.producers[from.id] = append(known[max(len(known)+1-remembered, 0):], appended{from.sequence, count, p.end, recs[count-1].Timestamp})
		out.BaseOffset = p.end
		c.store(p, recordstest.None, recs)
		from.sign(p.log[len(p.log)-1].data)
	}
}

// ForgetProducers drops what a leader knows of sequence numbers, as
// producer.id.expiration.ms does.
func (c *Cluster) ForgetProducers(tp kafka.TopicPartition) error {
	return c.with(tp, func(p *partition) error {
		p.producers = nil
		return nil
	})
}

// Compact drops each message whose key comes again later in the log.
func (c *Cluster) Compact(tp kafka.TopicPartition) error {
	return c.with(tp, func(p *partition) error {
		latest := map[string]int64{}
		for _, m := range p.messagesFrom(p.first) {
			latest[string(m.Key)] = m.Offset
		}
		var log []batch
		for _, b := range p.log {
			for i, r := range b.records {
				if latest[string(r.Key)] != r.Offset {
					continue
				}
				kept := batch{records: b.records[i : i+1], firstID: b.firstID + int64(i), format: b.format, data: b.format.Append(nil, r)}
				from := producerOf(b.data)
				from.sequence += int32(i)
				from.sign(kept.data)
				log = append(log, kept)
			}
		}
		p.log = log
		return nil
	})
}

// BeginTransaction keeps all that is appended from now on from read_committed
// readers, until commit is called. No marker is written.
func (c *Cluster) BeginTransaction(tp kafka.TopicPartition) (commit func() error, err error) {
	set := func(open bool) error {
		return c.with(tp, func(p *partition) error {
			p.inTransaction, p.transactionAt = open, p.end
			return nil
		})
	}
	return func() error { return set(false) }, set(true)
}

// readableEnd is where the log ends for a request's isolation level.
func (p *partition) readableEnd(isolation int8) int64 {
	if p.inTransaction && isolation > 0 {
		return max(min(p.transactionAt, p.highWatermark()), p.first)
	}
	return p.highWatermark()
}
