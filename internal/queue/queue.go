// Package queue is the inside of a stream: the bounded queue of chunks that
// fetchers fill, the hand-out of their messages, and the record of which
// offsets are done. It does no I/O and starts no goroutine.
//
// One mutex per Queue guards the queue and all its partitions. The reader takes
// it once per hand-out; others take it once per chunk, ack or commit. Checksums
// and decompression run on the reader's goroutine with the mutex released.
package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// The errors that package stream exports under the same names.
var (
	ErrClosed        = errors.New("the consumer is shut down")
	ErrTimeout       = errors.New("no message came within consumer.timeout.ms")
	ErrConcurrentUse = errors.New("the stream is already being read: give each goroutine a stream of its own, and call only Peek inside a Messages loop")
)

// ErrNoStream refuses the use of a zero value.
var ErrNoStream = errors.New("this stream or message did not come from a connector")

// MessageError is a message that cannot be read.
type MessageError struct {
	Topic     string
	Partition int32
	Offset    int64
	Err       error
}

func (f *MessageError) Error() string {
	return fmt.Sprintf("topic %s partition %d offset %d: %v", f.Topic, f.Partition, f.Offset, f.Err)
}

func (f *MessageError) Unwrap() error { return f.Err }

// AckMode says when a message is done.
type AckMode int

// The values of the property ack.mode.
const (
	AckNext AckMode = iota
	AckManual
	AckDelivery
)

// Options configure a Queue. The functions must be set; those other than
// Commit may run under the queue's mutex and must not block.
type Options struct {
	Source feed.Source
	Mode   AckMode
	// Timeout bounds each wait for a message; negative means no bound.
	Timeout time.Duration
	// Bytes is the room for queued chunks.
	Bytes int64
	// MaxPending holds delivery back in AckManual.
	MaxPending      int
	MaxDecompressed int
	// HoldStart keeps a partition whose offset was just looked up from
	// delivering until Stored is called for it.
	HoldStart bool
	// OnReset tells of a looked-up offset. From is negative for a starting offset.
	OnReset func(tp kafka.TopicPartition, from, to int64)
	// OnFetched counts the bytes of each chunk.
	OnFetched func(topic string, bytes int)
	// OnDelivered counts messages, a few hundred at a time.
	OnDelivered func(topic string, n int)
	// Commit writes marks on behalf of the stream.
	Commit func(context.Context, func() []Mark) (map[kafka.TopicPartition]int64, error)
}

// Queue is one stream.
type Queue struct {
	opts   Options
	budget feed.Budget
	wake   chan struct{} // tells a waiting reader to look again

	mu         sync.Mutex
	closed     bool
	partitions map[*Partition]struct{}
	items      []item // items[first:] are queued
	first      int
	cursor     cursor
	leaseCache group.LeaseCache

	busy      bool // a call has released the mutex to wait or decode
	looping   bool // a Messages loop is running
	abandoned bool // the reader went away without finishing what it holds
	asked     bool // the reader has called since Stalled last did
	timer     *time.Timer

	pending int           // messages of all runs, from each one's oldest unfinished
	spare   []pending     // an empty list for the next run that has none
	inHand  []*Run        // in AckNext, the runs that the next ask finishes
	settled chan struct{} // closed when messages finish; nil while nobody waits
}

// New returns an empty queue with no partitions.
func New(opts Options) *Queue {
	q := &Queue{opts: opts, wake: make(chan struct{}, 1), partitions: map[*Partition]struct{}{}}
	q.cursor.reader.MaxDecompressed = opts.MaxDecompressed
	q.budget.Add(opts.Bytes)
	return q
}

// Close ends delivery for good. Messages in hand can still be finished.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for p := range q.partitions {
		p.stop()
	}
	q.items, q.first = nil, 0
	if !q.busy {
		q.dropCursor()
	}
	q.signal()
	q.announce()
}

// Len returns the number of queued chunks.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items) - q.first
}

// Stall is a reason why a stream that has messages delivers none.
type Stall int

// The results of Stalled.
const (
	Flowing Stall = iota
	Unread
	Unacked
)

// Stalled reports whether messages have waited since the call before this one.
func (q *Queue) Stalled() Stall {
	q.mu.Lock()
	defer q.mu.Unlock()
	asked := q.asked
	waiting := q.cursor.ready() || slices.ContainsFunc(q.items[q.first:], item.live)
	q.asked = !waiting // a stall is counted from the first check that finds messages
	switch {
	case asked || !waiting:
		return Flowing
	case q.room() == 0:
		return Unacked
	case q.busy:
		return Flowing
	default:
		return Unread
	}
}

// item is a chunk, or something that must reach the reader in order with them.
type item struct {
	sink  *sink
	chunk feed.Chunk
	// With err set, chunk.From is the offset that cannot be read.
	err error
	// With reset set, chunk.Next is where to go on.
	reset bool
}

// itemOverhead keeps a queue of tiny chunks as bounded as one of large chunks.
const itemOverhead = 128

func (it item) cost() int64 { return int64(cap(it.chunk.Data)) + itemOverhead }

func (it item) live() bool { return it.sink.live() }

func (q *Queue) push(it item) {
	if q.first > 0 && len(q.items) == cap(q.items) {
		q.items, q.first = slices.Delete(q.items, 0, q.first), 0
	}
	q.items = append(q.items, it)
	it.sink.outstanding++
	q.budget.Add(-it.cost())
	q.signal()
}

func (q *Queue) pop() item {
	it := q.items[q.first]
	q.items[q.first] = item{}
	q.first++
	if room := q.budget.Add(it.cost()); room > 0 && room <= it.cost() {
		q.opts.Source.Wake()
	}
	return it
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// announce wakes those who wait for messages to be finished.
func (q *Queue) announce() {
	if q.settled != nil {
		close(q.settled)
		q.settled = nil
	}
}
