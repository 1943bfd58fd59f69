package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// Run is a stretch of one ownership in which offsets only rise. A seek or a
// reset to a lower offset starts another, and voids the old one's acks and
// marks. The queue's mutex guards its fields.
type Run struct {
	partition *Partition
	next      int64 // where delivery goes on; negative until it is looked up
	last      int64 // the offset after the last message handed out

	// pending[head:] are the messages handed out since the oldest unfinished one.
	pending []pending
	head    int
	inHand  bool // listed in the queue's inHand
	retired bool // nothing more can be finished
}

// keptPending is the longest empty list that a run keeps. A longer one goes back
// to the queue, or memory would grow with partitions times batch size.
const keptPending = 16

type pending struct {
	offset int64
	acked  bool
}

// Partition returns the partition that the run belongs to.
func (r *Run) Partition() *Partition { return r.partition }

// Context ends when the partition is gone.
func (r *Run) Context() context.Context { return r.partition.ctx }

func (r *Run) unfinished() int { return len(r.pending) - r.head }

// done returns the offset below which every message is finished.
func (r *Run) done() int64 {
	if r.unfinished() > 0 {
		return r.pending[r.head].offset
	}
	return r.next
}

func (r *Run) handOut(messages []records.Record) {
	r.last = messages[len(messages)-1].Offset + 1
	r.next = r.last
	q := r.partition.queue
	if q.opts.Mode == AckDelivery {
		return
	}
	if r.pending == nil {
		r.pending, q.spare = q.spare, nil
	}
	for i := range messages {
		r.pending = append(r.pending, pending{offset: messages[i].Offset})
	}
	q.pending += len(messages)
	if q.opts.Mode == AckNext && !r.inHand {
		r.inHand = true
		q.inHand = append(q.inHand, r)
	}
}

// replaceInHand finishes the only unfinished message and hands out the next.
func (r *Run) replaceInHand(offset int64) {
	r.pending[r.head] = pending{offset: offset}
	r.last, r.next = offset+1, offset+1
}

// finish drops the n oldest pending messages and the acked ones behind them.
func (r *Run) finish(n int) {
	if r.retired {
		return
	}
	for n < r.unfinished() && r.pending[r.head+n].acked {
		n++
	}
	r.head += n
	switch {
	case r.head == len(r.pending):
		r.pending, r.head = r.pending[:0], 0
		if cap(r.pending) > keptPending {
			r.partition.queue.spare, r.pending = r.pending, nil
		}
	case r.head > len(r.pending)/2:
		r.pending, r.head = slices.Delete(r.pending, 0, r.head), 0
	}
	r.partition.queue.release(n)
}

func (r *Run) retire() {
	if !r.retired {
		r.retired = true
		r.partition.queue.release(r.unfinished())
	}
}

func (q *Queue) release(n int) {
	full := q.room() == 0
	q.pending -= n
	if full {
		q.signal()
	}
	q.announce()
}

func (q *Queue) finishInHand() {
	for i, r := range q.inHand {
		r.inHand = false
		r.finish(r.unfinished())
		q.inHand[i] = nil
	}
	q.inHand = q.inHand[:0]
}

// find returns how many pending messages lie below offset.
func (r *Run) find(offset int64) (int, bool) {
	return slices.BinarySearchFunc(r.pending[r.head:], offset, func(p pending, offset int64) int {
		return cmp.Compare(p.offset, offset)
	})
}

// check refuses a run that is over.
func (r *Run) check() error {
	switch p := r.partition; {
	case p.claim.Lost():
		return fmt.Errorf("%v has left this member since the message was read: %w", p.claim.TopicPartition, group.ErrNotOwner)
	case p.run != r:
		return fmt.Errorf("%v has had a seek or reset since the message was read: %w", p.claim.TopicPartition, group.ErrNotOwner)
	}
	return nil
}

// Ack finishes the message at offset.
func (r *Run) Ack(offset int64) error {
	q := r.partition.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := r.check(); err != nil {
		return err
	}
	tp := r.partition.claim.TopicPartition
	i, found := r.find(offset)
	switch {
	case offset >= r.next:
		return fmt.Errorf("offset %d of %v was only peeked at: take it with Next before you ack it", offset, tp)
	case !found:
		return nil
	case r.retired:
		return fmt.Errorf("offset %d of %v was acked after the handover stopped waiting: %w", offset, tp, group.ErrNotOwner)
	}
	r.pending[r.head+i].acked = true
	if i == 0 {
		r.finish(0)
	}
	return nil
}
