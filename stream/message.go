package stream

import (
	"context"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/queue"
)

// Header is one header of a message: struct{ Key string; Value []byte }.
type Header = kafka.Header

// Message is one message of one partition.
type Message struct {
	Topic     string
	Partition int32
	// LogAppendTime says that the broker set Timestamp, not the producer.
	LogAppendTime bool
	peeked        bool
	Offset        int64
	// Key and Value belong to the application and stay valid. Null is nil, which
	// differs from empty. They share memory with their neighbours in a fetch, so
	// clone a few bytes that you keep for long.
	Key, Value []byte
	// Timestamp is zero for a message that has none, as all before Kafka 0.10.
	Timestamp time.Time
	Headers   []Header

	run    *queue.Run
	offset int64 // Offset, safe from the application's changes
}

func (m *Message) setFirst(taken []records.Record, run *queue.Run) { m.set(&taken[0], run) }

func (m *Message) set(r *records.Record, run *queue.Run) {
	claim := run.Partition().Claim()
	m.Topic, m.Partition, m.run = claim.Topic, claim.Partition, run
	m.Offset, m.offset = r.Offset, r.Offset
	m.Key, m.Value, m.Headers = r.Key, r.Value, r.Headers
	m.LogAppendTime = r.LogAppendTime
	if r.Timestamp < 0 {
		m.Timestamp = time.Time{}
	} else {
		m.Timestamp = time.UnixMilli(r.Timestamp)
	}
}

// TopicPartition returns the message's partition.
func (m Message) TopicPartition() TopicPartition {
	return TopicPartition{Topic: m.Topic, Partition: m.Partition}
}

// Ack marks the message done. Any goroutine may call it, in any order and more
// than once; it does no I/O. It returns [ErrNotOwner] if it comes too late, and
// the message is then delivered again unless it was committed.
func (m Message) Ack() error {
	if m.run == nil {
		return queue.ErrNoStream
	}
	return m.run.Ack(m.offset)
}

// Context ends when the message's partition is lost, or when its handover or
// the shutdown has stopped waiting for messages in hand. Work on the message
// can stop then, for it will not be committed, unless it is done already. Do not
// give up work that goes on after an ack or commit, or under ack.mode=delivery:
// no handover waits for it, and the message does not come again.
func (m Message) Context() context.Context {
	if m.run == nil {
		return context.Background()
	}
	return m.run.Context()
}

// Position returns the place just after the message. Committing it declares
// done this message and all before it in its partition. For a message from Peek,
// which consumes nothing, it is the place just before.
func (m Message) Position() Position {
	if m.run == nil {
		return Position{}
	}
	mark := queue.Mark{Run: m.run, Offset: m.offset + 1}
	if m.peeked {
		mark.Offset--
	}
	return Position(queue.NewPosition([]queue.Mark{mark}))
}
