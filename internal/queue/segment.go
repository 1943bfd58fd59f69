package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// Segment is a stretch of one ownership in which offsets only rise. Going back
// starts another, so that an ack or commit point from before cannot finish a
// message that is being delivered again. The queue's mutex guards its fields.
type Segment struct {
	partition *Partition
	next      int64 // where delivery goes on; negative until it is looked up
	last      int64 // the offset after the last message handed out
	lookedUp  int64 // what next became, if it was negative
	landmark  kafka.Landmark

	// pending[head:] are the messages handed out since the oldest unfinished one.
	// Of those, acked many are acked.
	pending []pending
	head    int
	acked   int
	// declared is the offset after the last message that the application itself
	// has called done, by an ack or a commit.
	declared int64
	// sent is the highest offset that a commit has called done. One that failed may
	// have been stored all the same, so its next try must not be lower.
	sent    int64
	inHand  bool // listed in the queue's inHand
	retired bool // nothing more can be finished

	// After a rewind, the messages below cut live on in successor.
	successor *Segment
	cut       int64
}

// keptPending is the longest empty list that a segment keeps. A longer one goes
// back to the queue, or memory would grow with partitions times batch size.
const keptPending = 16

type pending struct {
	offset int64
	acked  bool
}

// Partition returns the partition that the segment belongs to.
func (s *Segment) Partition() *Partition { return s.partition }

// Context ends when the partition is gone.
func (s *Segment) Context() context.Context { return s.partition.ctx }

func (s *Segment) unfinished() int { return len(s.pending) - s.head }

// done returns the offset below which every message is finished.
func (s *Segment) done() int64 {
	if s.unfinished() > 0 {
		return s.pending[s.head].offset
	}
	return s.next
}

func (s *Segment) handOut(messages []records.Record) {
	s.last = messages[len(messages)-1].Offset + 1
	s.next = s.last
	s.partition.delivered = true
	q := s.partition.queue
	if q.opts.Mode == AckDelivery {
		return
	}
	if s.pending == nil {
		s.pending, q.spare = q.spare, nil
	}
	for i := range messages {
		s.pending = append(s.pending, pending{offset: messages[i].Offset})
	}
	q.unacked += len(messages)
	s.noteInHand()
}

func (s *Segment) noteInHand() {
	if q := s.partition.queue; q.opts.Mode == AckNext && !s.inHand {
		s.inHand = true
		q.inHand = append(q.inHand, s)
	}
}

// replaceInHand makes the message at offset the only unfinished one, in place of an earlier one.
func (s *Segment) replaceInHand(offset int64) {
	s.pending[s.head] = pending{offset: offset}
	s.last, s.next = offset+1, offset+1
}

// finish drops the n oldest pending messages and the acked ones behind them.
func (s *Segment) finish(n int) {
	if s.retired {
		return
	}
	for n < s.unfinished() && s.pending[s.head+n].acked {
		n++
	}
	acked := s.countAcked(n)
	s.acked -= acked
	s.head += n
	switch {
	case s.head == len(s.pending):
		s.pending, s.head = s.pending[:0], 0
		if cap(s.pending) > keptPending {
			s.partition.queue.spare, s.pending = s.pending, nil
		}
	case s.head > len(s.pending)/2:
		s.pending, s.head = slices.Delete(s.pending, 0, s.head), 0
	}
	s.partition.queue.release(n - acked)
}

// countAcked returns how many of the n oldest pending messages are acked.
func (s *Segment) countAcked(n int) (acked int) {
	for i := 0; i < n && acked < s.acked; i++ {
		if s.pending[s.head+i].acked {
			acked++
		}
	}
	return acked
}

func (s *Segment) retire() {
	if !s.retired {
		s.retired = true
		s.partition.queue.release(s.unfinished() - s.acked)
	}
}

// rewind retires s and returns a segment that goes on at offset. Messages below
// offset that are not done stay so.
func (s *Segment) rewind(offset int64) *Segment {
	n, _ := s.find(offset)
	next := &Segment{
		partition: s.partition, next: offset, landmark: s.landmark, declared: min(s.declared, offset),
		pending: slices.Clone(s.pending[s.head : s.head+n]), acked: s.countAcked(n),
	}
	s.retire()
	s.successor, s.cut, s.pending, s.head = next, offset, nil, 0
	if n > 0 {
		s.partition.queue.unacked += n - next.acked
		next.noteInHand()
	}
	return next
}

// release says that n more messages need no ack.
func (q *Queue) release(n int) {
	full := q.room() == 0
	q.unacked -= n
	if full {
		q.signal()
	}
	q.announce()
}

func (q *Queue) finishInHand() {
	for i, s := range q.inHand {
		s.inHand = false
		s.finish(s.unfinished())
		q.inHand[i] = nil
	}
	q.inHand = q.inHand[:0]
}

// find returns how many pending messages lie below offset.
func (s *Segment) find(offset int64) (int, bool) {
	return slices.BinarySearchFunc(s.pending[s.head:], offset, func(p pending, offset int64) int {
		return cmp.Compare(p.offset, offset)
	})
}

// present returns the segment that now stands for the messages of s below end,
// or why none does.
func (s *Segment) present(end int64) (*Segment, error) {
	for s.successor != nil && end <= s.cut {
		s = s.successor
	}
	switch p := s.partition; {
	case p.claim.Lost():
		return nil, fmt.Errorf("%v has left this member since the message was read: %w", p.claim.TopicPartition, group.ErrNotOwner)
	case p.segment != s:
		return nil, fmt.Errorf("%v has had a seek or reset since the message was read: %w", p.claim.TopicPartition, group.ErrNotOwner)
	}
	return s, nil
}

// Ack finishes the message at offset.
func (s *Segment) Ack(offset int64) error {
	s.partition.queue.lock()
	defer s.partition.queue.unlock()
	return s.ack(offset)
}

// AckAll finishes n messages, and returns the first error.
func (s *Segment) AckAll(n int, offset func(i int) int64) (first error) {
	s.partition.queue.lock()
	defer s.partition.queue.unlock()
	for i := s.ackOldest(n, offset); i < n; i++ {
		first = cmp.Or(first, s.ack(offset(i)))
	}
	return first
}

// ackOldest finishes in one step as many of the messages as are the oldest
// unfinished ones, in order, and returns their number.
func (s *Segment) ackOldest(n int, offset func(i int) int64) (i int) {
	p := s.partition
	if s.retired || p.segment != s || p.heldBack() || p.claim.Lost() {
		return 0
	}
	for n = min(n, s.unfinished()); i < n && s.pending[s.head+i].offset == offset(i); {
		i++
	}
	if i > 0 {
		s.declared = max(s.declared, offset(i-1)+1)
		p.queue.active, p.queue.ackedSinceLook = true, true
		s.finish(i)
	}
	return i
}

func (s *Segment) ack(offset int64) error {
	p := s.partition
	q, tp := p.queue, p.claim.TopicPartition
	s, err := s.present(offset + 1)
	if err != nil {
		return err
	}
	i, found := s.find(offset)
	switch {
	case offset >= s.next:
		return fmt.Errorf("offset %d of %v was only peeked at: take it with Next before you ack it", offset, tp)
	case !found:
		if q.opts.Mode == AckNext && offset >= s.declared {
			q.lateAck = &Message{tp, offset}
		}
		return nil
	case s.retired:
		return fmt.Errorf("offset %d of %v was acked after the handover stopped waiting: %w", offset, tp, group.ErrNotOwner)
	case s.pending[s.head+i].acked:
		return nil
	}
	wasHeldBack := p.heldBack()
	s.pending[s.head+i].acked = true
	s.acked++
	s.declared = max(s.declared, offset+1)
	q.active, q.ackedSinceLook = true, true
	q.release(1)
	if i == 0 {
		s.finish(0)
	}
	if wasHeldBack {
		p.sync()
	}
	return nil
}

// PutBack has the message at offset, and all after it, delivered again.
func (s *Segment) PutBack(offset int64) (err error) {
	s.partition.change(func() { err = s.putBack(offset) })
	return err
}

func (s *Segment) putBack(offset int64) error {
	p := s.partition
	for s.successor != nil && !p.claim.Lost() {
		if offset >= s.cut {
			return nil // it went back with an earlier message
		}
		s = s.successor
	}
	if _, err := s.present(offset + 1); err != nil {
		return err
	}
	switch {
	case offset >= s.next, s.retired && offset >= s.done():
	case s.retired:
		return fmt.Errorf("offset %d of %v was put back after the handover stopped waiting: %w", offset, p.claim.TopicPartition, group.ErrNotOwner)
	default:
		p.closeSink()
		p.segment = s.rewind(offset)
		// An unreadable message now lies further on, and a Skip of it would pass these too.
		p.cancelRetry()
		p.recovered()
		if p.unstored {
			p.awaitStore()
		}
	}
	return nil
}

// PutBackUnfinished is PutBack for a message that is not done, and leaves others alone.
func (s *Segment) PutBackUnfinished(offset int64) {
	s.partition.change(func() {
		if now, err := s.present(offset + 1); err == nil {
			if i, found := now.find(offset); found && !now.pending[now.head+i].acked {
				_ = now.putBack(offset) // an unfinished message is never refused
			}
		}
	})
}
