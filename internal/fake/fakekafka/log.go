package fakekafka

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

type partition struct {
	name          kafka.TopicPartition
	replicas, isr []int32
	leader, epoch int32
	epochs        []epochStart // ascending

	log        []batch
	first, end int64 // the first batch may begin below first
	// watermark counts only while lagging. Otherwise it is the end.
	lagging   bool
	watermark int64
	// transactionAt counts only while inTransaction.
	inTransaction bool
	transactionAt int64
	// producers has the last batches of each idempotent producer, the newest last.
	producers map[int64][]appended
}

// epochStart is where a leader epoch began.
type epochStart struct {
	epoch  int32
	offset int64
}

// batch is what a broker stores and serves as one piece. The slices are never
// changed.
type batch struct {
	records []records.Record
	firstID int64
	format  recordstest.Format
	data    []byte // in that format
	corrupt bool
}

func (b batch) base() int64 { return b.records[0].Offset }

func (p *partition) highWatermark() int64 {
	if p.lagging {
		return max(p.watermark, p.first)
	}
	return p.end
}

// find returns the index of the batch that holds offset, or the log's length.
func (p *partition) find(offset int64) int {
	return sort.Search(len(p.log), func(i int) bool { return p.log[i].base()+int64(len(p.log[i].records)) > offset })
}

// batchStart rounds an offset down to the start of its batch.
func (p *partition) batchStart(offset int64) int64 {
	if i := p.find(offset); i < len(p.log) {
		return p.log[i].base()
	}
	return offset
}

func (p *partition) checkOffset(offset int64) error {
	if offset < p.first || offset > p.end {
		return fmt.Errorf("offset %d is outside the log of %s, which runs from %d to %d", offset, p.name, p.first, p.end)
	}
	return nil
}

// store appends copies of recs as one batch. Format 0 has no batches but
// compressed ones, and no timestamps or headers.
func (c *Cluster) store(p *partition, codec recordstest.Codec, recs []records.Record) {
	if len(recs) == 0 {
		return
	}
	format := recordstest.Format{Magic: c.traits.magic, Codec: codec, LeaderEpoch: p.epoch}
	if format.Magic == 0 && codec == recordstest.None && len(recs) > 1 {
		c.storeEach(p, recs)
		return
	}
	b := batch{firstID: c.lastMessage + 1, format: format}
	for _, r := range recs {
		if format.Magic == 0 {
			r.Timestamp, r.Headers = -1, nil
		}
		r.Offset = p.end
		b.records = append(b.records, cloneRecord(r))
		p.end++
		c.lastMessage++
	}
	b.data = format.Append(nil, b.records...)
	p.log = append(p.log, b)
	c.wakeFetches(p)
}

func (c *Cluster) storeEach(p *partition, recs []records.Record) {
	for i := range recs {
		c.store(p, recordstest.None, recs[i:i+1])
	}
}

func cloneRecord(r records.Record) records.Record {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i].Value = bytes.Clone(h.Value)
	}
	return r
}

// with calls fn on a partition while the cluster is locked.
func (c *Cluster) with(tp kafka.TopicPartition, fn func(*partition) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.topics[tp.Topic].partition(tp.Partition)
	if p == nil {
		return fmt.Errorf("topic %q has no partition %d", tp.Topic, tp.Partition)
	}
	return fn(p)
}

// Append adds messages to a log, leader or no leader, each in a batch of its
// own. It returns the offset that the first one got.
func (c *Cluster) Append(tp kafka.TopicPartition, recs ...records.Record) (base int64, err error) {
	err = c.with(tp, func(p *partition) error {
		base = p.end
		c.storeEach(p, recs)
		return nil
	})
	return base, err
}

// AppendBatch is Append for messages that share one batch.
func (c *Cluster) AppendBatch(tp kafka.TopicPartition, codec recordstest.Codec, recs ...records.Record) (base int64, err error) {
	err = c.with(tp, func(p *partition) error {
		base = p.end
		c.store(p, codec, recs)
		return nil
	})
	return base, err
}

// Message is a message in a log.
type Message struct {
	records.Record
	// ID counts the cluster's messages from 1 in the order of their writing.
	// Unlike an offset, it is never given again after a truncation or in a
	// later life of the topic.
	ID          int64
	LeaderEpoch int32
}

// Fill appends one batch of n messages whose values are their ids, so that a
// consumer's deliveries can be matched with them through IDOf.
func (c *Cluster) Fill(tp kafka.TopicPartition, n int) (added []Message, err error) {
	err = c.with(tp, func(p *partition) error {
		base, recs := p.end, make([]records.Record, n)
		for i := range recs {
			recs[i] = records.Record{Timestamp: time.Now().UnixMilli(), Value: strconv.AppendInt(nil, c.lastMessage+1+int64(i), 10)}
		}
		c.store(p, recordstest.None, recs)
		added = p.messagesFrom(base)
		return nil
	})
	return added, err
}

// IDOf returns the id of a message that Fill wrote, or 0 for a value that is no id.
func IDOf(value []byte) int64 {
	id, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0
	}
	return id
}

// Messages returns a copy of all that is in a log.
func (c *Cluster) Messages(tp kafka.TopicPartition) (all []Message, err error) {
	err = c.with(tp, func(p *partition) error {
		all = p.messagesFrom(p.first)
		return nil
	})
	return all, err
}

func (p *partition) messagesFrom(offset int64) (all []Message) {
	for _, b := range p.log[p.find(offset):] {
		for i, r := range b.records {
			if r.Offset >= offset {
				all = append(all, Message{cloneRecord(r), b.firstID + int64(i), b.format.LeaderEpoch})
			}
		}
	}
	return all
}

// Bounds returns a log's first offset and the one after its last.
func (c *Cluster) Bounds(tp kafka.TopicPartition) (first, end int64, err error) {
	err = c.with(tp, func(p *partition) error {
		first, end = p.first, p.end
		return nil
	})
	return first, end, err
}

// TruncateBefore drops the messages below offset, as retention does.
func (c *Cluster) TruncateBefore(tp kafka.TopicPartition, offset int64) error {
	return c.with(tp, func(p *partition) error {
		if err := p.checkOffset(offset); err != nil {
			return err
		}
		p.log, p.first = slices.Delete(p.log, 0, p.find(offset)), offset
		for len(p.epochs) > 1 && p.epochs[1].offset <= offset {
			p.epochs = p.epochs[1:]
		}
		p.epochs[0].offset = max(p.epochs[0].offset, offset)
		c.wakeFetches(p)
		return nil
	})
}

// TruncateFrom drops the messages at and above offset and begins a new leader
// epoch, as an unclean election does. Later messages take their offsets. A
// batch goes whole, so the log may end below offset: see Bounds. The leader stays,
// but drops the connections that fetch, as the old one would by going down.
func (c *Cluster) TruncateFrom(tp kafka.TopicPartition, offset int64) error {
	return c.with(tp, func(p *partition) error {
		if err := p.checkOffset(offset); err != nil {
			return err
		}
		p.end = max(p.first, p.batchStart(offset))
		p.log = slices.Delete(p.log, p.find(offset), len(p.log))
		for id, known := range p.producers {
			p.producers[id] = slices.DeleteFunc(known, func(a appended) bool { return a.offset >= p.end })
		}
		if p.leader != noLeader {
			for conn := range c.brokers[p.leader-1].conns {
				if conn.fetched {
					conn.hangUp()
				}
			}
		}
		return c.beginEpoch(p, p.leader)
	})
}

// Corrupt makes the batch that holds offset fail its checksum, until Repair.
func (c *Cluster) Corrupt(tp kafka.TopicPartition, offset int64) error {
	return c.setCorrupt(tp, offset, true)
}

// Repair undoes Corrupt.
func (c *Cluster) Repair(tp kafka.TopicPartition, offset int64) error {
	return c.setCorrupt(tp, offset, false)
}

func (c *Cluster) setCorrupt(tp kafka.TopicPartition, offset int64, corrupt bool) error {
	return c.with(tp, func(p *partition) error {
		if offset < p.first || offset >= p.end {
			return fmt.Errorf("%s has no message at offset %d: its log runs from %d to %d", tp, offset, p.first, p.end)
		}
		p.log[p.find(offset)].corrupt = corrupt
		return nil
	})
}
