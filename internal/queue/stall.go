package queue

import (
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Message names one message.
type Message struct {
	kafka.TopicPartition
	Offset int64
}

// Reason is what the application has left undone.
type Reason int

// The reasons of a Stall.
const (
	// Unread: the stream has messages, queued or in hand, and nobody reads on.
	Unread Reason = iota
	// AtLimit: the message is unacked, and MaxPending stops delivery behind it.
	AtLimit
	// PassedOver: the message is unacked although later ones are acked.
	PassedOver
	// Unacked: the message is unacked, which by itself is in order.
	Unacked
)

// Stall is something that has not moved since an earlier call of Stalls.
type Stall struct {
	Reason Reason
	Since  time.Time
	// Oldest is the message that is waited for, if one is.
	Oldest *Message
	// Partitions are those that it concerns.
	Partitions []kafka.TopicPartition
}

// sighting is when something was first seen as it is now.
type sighting struct {
	segment *Segment
	offset  int64
	since   time.Time
}

// Stalls compares the queue with what the last call saw, and returns what has
// stood still for at least d. Its times are as exact as its calls are frequent;
// in return, no hand-out reads the clock for it.
func (q *Queue) Stalls(now time.Time, d time.Duration) (stalls []Stall) {
	q.lock()
	defer q.unlock()
	var oldest *Partition
	for p := range q.partitions {
		s := p.segment
		if p.stopped || s.unfinished() == 0 {
			p.oldest = sighting{}
			continue
		}
		if p.oldest.segment != s || p.oldest.offset != s.done() {
			p.oldest = sighting{s, s.done(), now}
		}
		if oldest == nil || p.oldest.since.Before(oldest.oldest.since) {
			oldest = p
		}
		if q.opts.Mode == AckManual && now.Sub(p.oldest.since) >= d {
			stalls = append(stalls, p.unackedStall())
		}
	}

	inHand := oldest != nil && q.opts.Mode == AckNext && !q.abandoned
	queued := q.cursor.ready() || slices.ContainsFunc(q.items[q.first:], item.deliverable)
	full := q.room() == 0 && oldest != nil
	reading := !full && (q.active || q.busy)
	if !inHand && !queued || reading || full && q.ackedSinceLook || q.stillSince.IsZero() {
		q.stillSince = now
	}
	q.active, q.ackedSinceLook = false, false
	if now.Sub(q.stillSince) < d {
		return stalls
	}
	stall := Stall{Reason: Unread, Since: q.stillSince}
	if full {
		stall.Reason, stalls = AtLimit, nil // one report for the whole stream
	}
	if full || inHand {
		stall.Oldest = &Message{oldest.claim.TopicPartition, oldest.oldest.offset}
	}
	for p := range q.partitions {
		stall.Partitions = append(stall.Partitions, p.claim.TopicPartition)
	}
	return append(stalls, stall)
}

func (p *Partition) unackedStall() Stall {
	tp := p.claim.TopicPartition
	stall := Stall{Reason: Unacked, Since: p.oldest.since, Oldest: &Message{tp, p.oldest.offset}, Partitions: []kafka.TopicPartition{tp}}
	switch {
	case p.segment.unfinished() >= p.queue.maxUnacked:
		stall.Reason = AtLimit
	case p.segment.acked > 0:
		stall.Reason = PassedOver
	}
	return stall
}

// BeingRead reports whether the reader is waiting for a message, or has asked
// for one since the last call of Stalls.
func (q *Queue) BeingRead() bool {
	q.lock()
	defer q.unlock()
	return q.active || q.busy
}

// LateAck returns, once, a message that was acked after reading on had finished it.
func (q *Queue) LateAck() *Message {
	q.lock()
	defer q.unlock()
	m := q.lateAck
	q.lateAck = nil
	return m
}
