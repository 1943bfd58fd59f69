package fakekafka

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

type partition struct {
	name          kafka.TopicPartition
	replicas, isr []int32
	leader, epoch int32
	first         int64 // the offset of log[0]
	log           []records.Record
}

func (p *partition) end() int64 { return p.first + int64(len(p.log)) }

// append stores copies of recs and returns the first one's offset.
func (p *partition) append(recs []records.Record) int64 {
	base := p.end()
	for _, r := range recs {
		r.Offset, r.Key, r.Value = p.end(), bytes.Clone(r.Key), bytes.Clone(r.Value)
		r.Headers = slices.Clone(r.Headers)
		for i, h := range r.Headers {
			r.Headers[i].Value = bytes.Clone(h.Value)
		}
		p.log = append(p.log, r)
	}
	return base
}

func (p *partition) checkOffset(offset int64) error {
	if offset < p.first || offset > p.end() {
		return fmt.Errorf("offset %d is outside the log of %s, which runs from %d to %d", offset, p.name, p.first, p.end())
	}
	return nil
}

// with calls fn on a partition while the cluster is locked.
func (c *Cluster) with(tp kafka.TopicPartition, fn func(*partition) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.topics[tp.Topic][tp.Partition]
	if p == nil {
		return fmt.Errorf("topic %q has no partition %d", tp.Topic, tp.Partition)
	}
	return fn(p)
}

// Partitions returns a topic's partitions in order; none if it does not exist.
func (c *Cluster) Partitions(topic string) []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.topics[topic]))
}

// Append adds messages to a log, leader or no leader, and returns the offset
// that the first one got.
func (c *Cluster) Append(tp kafka.TopicPartition, recs ...records.Record) (base int64, err error) {
	err = c.with(tp, func(p *partition) error {
		base = p.append(recs)
		c.wakeFetches()
		return nil
	})
	return base, err
}

// Bounds returns a log's first offset and the one after its last.
func (c *Cluster) Bounds(tp kafka.TopicPartition) (first, end int64, err error) {
	err = c.with(tp, func(p *partition) error {
		first, end = p.first, p.end()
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
		p.log, p.first = slices.Clone(p.log[offset-p.first:]), offset
		c.wakeFetches()
		return nil
	})
}

// TruncateFrom drops the messages at and above offset, as an unclean leader
// election does. Later messages take their offsets.
func (c *Cluster) TruncateFrom(tp kafka.TopicPartition, offset int64) error {
	return c.with(tp, func(p *partition) error {
		if err := p.checkOffset(offset); err != nil {
			return err
		}
		p.log = slices.Clone(p.log[:offset-p.first])
		c.wakeFetches()
		return nil
	})
}
