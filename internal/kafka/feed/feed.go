// Package feed is the joint between the fetchers and the streams' queues: a
// fetcher sees a partition only as a Sink, and a queue sees the network only
// as a Source.
package feed

import (
	"errors"
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var (
	// ErrOutOfRange fails a sink whose offset is outside the log, if
	// Options.Reset allows no reset.
	ErrOutOfRange = errors.New("the offset is outside the log")
	// ErrRecreated is in Jump.Replaced if the topic is known to be a new one.
	ErrRecreated = errors.New("the topic was deleted and created again")
	// ErrTruncated is in Jump.Replaced for any other log that has lost messages
	// which were read. Old brokers may give no sign that the whole topic is new.
	ErrTruncated = errors.New("the log was truncated or replaced")
)

// Aborted is a transaction that the broker lists as aborted.
type Aborted struct {
	ProducerID  int64
	FirstOffset int64
}

// Chunk is one partition's part of one fetch response. Its checksums are not
// verified yet and it is still compressed: the stream's reader does that work.
// A chunk without Data only brings a Landmark, for a partition that is idle.
type Chunk struct {
	// Data holds whole messages or batches. The keys and values that the application
	// keeps point into it, so it is never written again, unless it is a loan.
	Data []byte
	// Loan, if set, holds Data, and may be given back to Options.Buffers.
	Loan *[]byte
	// From is the offset that was asked for. Data may begin below it.
	From int64
	// Next is the offset that follows Data.
	Next int64
	// Aborted is filled only under read_committed.
	Aborted []Aborted
	// Landmark identifies the log in which Data was read.
	Landmark kafka.Landmark
}

// Jump tells the reader where to go on, in place of the offset that it had.
type Jump struct {
	To kafka.Position
	// Replaced is nil if the position was an end of the log, or lay outside it.
	// Otherwise it says how the log was found to differ from the one that was
	// read: the topic was created again, or the log was truncated and refilled.
	Replaced error
}

// Budget counts the bytes that one stream's queue may still take. All the
// stream's sinks share it.
type Budget struct {
	room atomic.Int64
	// Awaited is set by the Source while it wants a Wake for all room that comes
	// free, and not only for the first in a full queue.
	Awaited atomic.Bool
}

// Room returns the free bytes. The queue is full at zero or below.
func (b *Budget) Room() int64 { return b.room.Load() }

// Add changes the free bytes by n and returns the result. Only the queue calls it.
func (b *Budget) Add(n int64) int64 { return b.room.Add(n) }

// Sink takes one partition's data from one starting offset until it is closed.
// A seek, a pause or a new ownership closes it and makes another. No method
// blocks, and all are harmless once it is closed. They may call the Source.
type Sink interface {
	// Partition names what to fetch.
	Partition() kafka.TopicPartition
	// Start is where to fetch from. Its offset may be kafka.Earliest or
	// kafka.Latest, which the Source answers with Reset.
	Start() kafka.Position
	// Budget is the room in the stream that this sink fills.
	Budget() *Budget
	// Closed reports that the Source should forget the sink.
	Closed() bool
	// Push queues a chunk, even beyond the budget.
	Push(Chunk)
	// SetEnd records where the readable log ended in the latest response.
	// It is -1 once the partition cannot be fetched, and the end may have moved.
	SetEnd(offset int64)
	// Reset says where reading must go on, after a symbolic Start, an offset
	// out of range or a replaced log. The Source then forgets the sink.
	Reset(Jump)
	// Fail says that the message at offset cannot be read. The Source then
	// forgets the sink; the queue tells the reader and tries again later.
	Fail(offset int64, err error)
}

// Source fills sinks. Neither method blocks.
type Source interface {
	// Add starts fetching into a sink.
	Add(Sink)
	// Wake says that a full Budget has room again, or that a sink has closed.
	Wake()
}
