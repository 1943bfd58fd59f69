package queue

import (
	"context"
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/internal/group"
)

// A loop in AckNext nearly always holds one message, whose successor is verified,
// while nobody waits for it to finish. All that a turn then does is to swap the
// two, and the mutex would cost more than that. So Turn also shows the loop a run
// of the next messages, which it takes one by one with Step, by counting down.
//
// Whoever takes the mutex first ends the run, and books the steps that were made.
// The count is one atomic, so each step is either booked or refused. Under the
// mutex the queue is therefore just as if every turn had taken it.

// maxRun is the longest run. Runs start short and grow while they are used up, so
// that a loop whose body ends each run, as by an ack, is not shown much in vain.
const maxRun = 64

type run struct {
	left atomic.Int32 // the steps that may still be made
	// The mutex guards these.
	size, lastSteps int
	// Only the loop uses these.
	claim      *group.Claim
	leaseCache group.LeaseCache
}

// lock takes the queue's mutex, and ends the run.
func (q *Queue) lock() {
	q.mutex.Lock()
	if q.run.size > 0 {
		q.endRun()
	}
}

func (q *Queue) unlock() { q.mutex.Unlock() }

// beginRun follows the hand-out of one message. It leaves the last message of the
// window to Turn, which must then count the window or end the chunk.
func (q *Queue) beginRun(visit Visit) {
	c, r := &q.cursor, &q.run
	size := min(c.end-1-c.pos, 2*r.lastSteps+1, maxRun)
	if size <= 0 || q.opts.Mode != AckNext || q.settled != nil || c.sink.segment.unfinished() != 1 {
		return
	}
	visit(c.records[c.pos:c.pos+size], c.sink.segment)
	r.size, r.claim = size, c.sink.claim
	r.left.Store(int32(size))
}

// Step hands the loop the next message of its run, and finishes the one before.
// If it reports false, the run is over and the loop must call Turn.
func (q *Queue) Step(ctx context.Context) bool {
	r := &q.run
	return ctx.Err() == nil && !r.claim.Lost() && r.leaseCache.Valid(r.claim.Lease()) && r.left.Add(-1) >= 0
}

func (q *Queue) endRun() {
	c, r := &q.cursor, &q.run
	steps := r.size - max(int(r.left.Swap(0)), 0)
	if r.size, r.lastSteps = 0, steps; steps > 0 {
		c.pos += steps
		c.sink.segment.replaceInHand(c.records[c.pos-1].Offset)
		q.active = true
	}
}
