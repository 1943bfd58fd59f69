// Package queue is the inside of a stream: the bounded queue of chunks that
// fetchers fill, the hand-out of their messages, and the record of which
// offsets are done. It does no I/O and starts no goroutine.
//
// One mutex per Queue guards the queue and all its partitions. The reader takes
// it once per hand-out, or per run of a loop (run.go); others take it once per
// chunk, ack or commit. Checksums and decompression run on the reader's goroutine
// with the mutex released.
package queue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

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
var ErrNoStream = errors.New("this stream or message did not come from a connector; a runner's handler finishes its message by returning nil")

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
	// MaxPending holds delivery back in AckManual: the stream's when that many
	// messages are unacked, a partition's when that many follow its oldest unacked one.
	MaxPending      int
	MaxDecompressed int
	// Buffers, if set, takes back the memory of chunks that are done.
	Buffers *feed.Buffers
	// StoreStart keeps a partition from delivering at a position that it has not
	// reached by reading, until Stored is called for it.
	StoreStart bool
	// OnStart tells of such a position.
	OnStart func()
	// OnJump tells that reading goes on elsewhere than at from.
	OnJump func(tp kafka.TopicPartition, from int64, to feed.Jump)
	// OnFetched counts the bytes of each chunk.
	OnFetched func(topic string, bytes int)
	// OnDelivered counts messages, a few hundred at a time.
	OnDelivered func(topic string, n int)
	// InCallback, if set, reports whether its caller runs beside the reader, and so
	// cannot know how far that is.
	InCallback func() bool
	// Commit stores the points of queues on behalf of a stream.
	Commit func(context.Context, ...*Queue) (map[kafka.TopicPartition]int64, error)
}

// Queue is one stream.
type Queue struct {
	opts       Options
	maxUnacked int // MaxPending where it applies
	budget     feed.Budget
	wake       chan struct{} // tells a waiting reader to look again

	mutex      sync.Mutex // taken only by lock
	closed     bool
	partitions map[*Partition]struct{}
	items      []item // items[first:] are queued
	first      int
	aside      map[*sink]time.Time // the sinks that have items set aside, and since when
	openAside  int                 // the sum of theirs
	cursor     cursor
	opened     int64 // bytes that the cursor has opened or decompressed, ever
	run        run
	loans      []loan

	busy      bool // a call has released the mutex to wait or decode
	looping   bool // a Messages loop is running
	abandoned bool // the reader went away without finishing what it holds
	timer     *time.Timer

	unacked int           // messages of all segments that are handed out and not done
	spare   []pending     // an empty list for the next segment that has none
	inHand  []*Segment    // in AckNext, the segments that the next read finishes
	settled chan struct{} // closed when messages finish; nil while nobody waits

	forfeited    map[kafka.TopicPartition]struct{} // see Forfeited
	forfeitsTold bool

	// For Stalls: whether there was a read or an ack since it last looked.
	active, ackedSinceLook bool
	stillSince             time.Time
	lateAck                *Message
}

// New returns an empty queue with no partitions.
func New(opts Options) *Queue {
	q := &Queue{
		opts: opts, maxUnacked: math.MaxInt, wake: make(chan struct{}, 1),
		partitions: map[*Partition]struct{}{}, aside: map[*sink]time.Time{}, forfeited: map[kafka.TopicPartition]struct{}{},
	}
	if opts.Mode == AckManual {
		q.maxUnacked = opts.MaxPending
	}
	q.budget.Add(opts.Bytes)
	return q
}

// Close ends delivery for good. Messages in hand can still be finished.
func (q *Queue) Close() {
	q.lock()
	defer q.unlock()
	q.closed = true
	for p := range q.partitions {
		p.stop()
	}
	q.items, q.first, q.loans = nil, 0, nil
	if !q.busy {
		q.dropCursor()
	}
	q.signal()
	q.announce()
}

// Len returns the number of queued chunks.
func (q *Queue) Len() int {
	q.lock()
	defer q.unlock()
	return len(q.items) - q.first
}

// item is a chunk, or something that must reach the reader in order with them.
type item struct {
	sink  *sink
	chunk feed.Chunk
	// With err set, chunk.From is the offset that cannot be read.
	err error
	// jump, if set, is where to go on.
	jump *feed.Jump
	// cursor, if set, is how far the chunk was read before it was set aside.
	cursor *cursor
}

// itemOverhead keeps a queue of tiny chunks as bounded as one of large chunks.
const itemOverhead = 128

func (it item) cost() int64 {
	if it.chunk.Loan != nil {
		return int64(len(*it.chunk.Loan)) + itemOverhead
	}
	return int64(cap(it.chunk.Data)) + itemOverhead
}

func (it item) deliverable() bool { return it.sink.deliverable() }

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
	if room := q.budget.Add(it.cost()); room > 0 && (room <= it.cost() || q.budget.Awaited.Load()) {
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
