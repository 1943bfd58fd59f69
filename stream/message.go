package stream

import (
	"cmp"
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
	// clone a few bytes that you keep for long. With message.buffers=borrowed they,
	// and the headers' values, last only until the message is done and its stream is
	// read again.
	Key, Value []byte
	// Timestamp is zero for a message that has none, as all before Kafka 0.10.
	Timestamp time.Time
	Headers   []Header

	segment *queue.Segment
	offset  int64 // Offset, safe from the application's changes
}

func (m *Message) setFirst(taken []records.Record, segment *queue.Segment) { m.set(&taken[0], segment) }

func (m *Message) set(r *records.Record, segment *queue.Segment) {
	claim := segment.Partition().Claim()
	m.Topic, m.Partition, m.segment = claim.Topic, claim.Partition, segment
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
	if m.segment == nil {
		return queue.ErrNoStream
	}
	return m.segment.Ack(m.offset)
}

// Ack acks several messages, at less cost than one by one. It returns the first
// error, and still acks those that it can.
func Ack(messages []Message) (first error) {
	for len(messages) > 0 {
		segment, n := messages[0].segment, 1
		for n < len(messages) && messages[n].segment == segment {
			n++
		}
		err := queue.ErrNoStream
		if segment != nil {
			err = segment.AckAll(n, func(i int) int64 { return messages[i].offset })
		}
		first, messages = cmp.Or(first, err), messages[n:]
	}
	return first
}

// Owned reports whether the member can be sure that it still owns the message's
// partition. While ZooKeeper or the coordinator is out of reach it cannot, and a
// stream delivers nothing. Workers with many messages in hand should then wait
// too, until Owned is true again or the message's Context has ended.
func (m Message) Owned() bool {
	return m.segment != nil && m.segment.Context().Err() == nil && m.segment.Partition().Claim().Lease().Valid()
}

// PutBack has the message delivered again, and with it all that followed it in
// its partition. Call it when you could not handle the message, before you read
// on: in the default ack mode the next read would otherwise finish it. Earlier
// messages are not touched; acks and positions of the later ones are refused.
//
// The message is fetched anew and comes without delay, so pause before you read
// on. Any goroutine may call PutBack. It returns [ErrNotOwner] if the partition
// has left the member or had a seek; the message then comes again unless it was
// committed or the seek passed it.
func (m Message) PutBack() error {
	if m.segment == nil {
		return queue.ErrNoStream
	}
	return m.segment.PutBack(m.offset)
}

// Context ends when the message's partition is lost, or when its handover or
// the shutdown has stopped waiting for messages in hand. Work on the message
// can stop then, for it will not be committed, unless it is done already. Do not
// give up work that goes on after an ack or commit, or under ack.mode=delivery:
// no handover waits for it, and the message does not come again.
func (m Message) Context() context.Context {
	if m.segment == nil {
		return context.Background()
	}
	return m.segment.Context()
}

// Position returns the place just after the message. Committing it declares
// done this message and all before it in its partition. For a message from Peek,
// which consumes nothing, it is the place just before.
func (m Message) Position() Position {
	if m.segment == nil {
		return Position{}
	}
	point := queue.CommitPoint{Segment: m.segment, Offset: m.offset + 1}
	if m.peeked {
		point.Offset--
	}
	return Position(queue.NewPosition([]queue.CommitPoint{point}))
}
