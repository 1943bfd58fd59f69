package queue

import (
	"context"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// Visit receives consecutive messages of one partition under the queue's mutex.
// It must copy the records, though not the bytes that they point to.
type Visit func([]records.Record, *Segment)

// BeginLoop reserves the queue for Turn until EndLoop.
func (q *Queue) BeginLoop() error {
	q.lock()
	defer q.unlock()
	if q.busy || q.looping {
		return ErrConcurrentUse
	}
	q.looping = true
	return nil
}

// EndLoop leaves the last message unfinished.
func (q *Queue) EndLoop() {
	q.lock()
	defer q.unlock()
	q.looping = false
	q.abandon()
}

// Turn hands the loop its next message. Any further ones that it visits are a
// run: the loop may have each of them only after a Step.
func (q *Queue) Turn(ctx context.Context, visit Visit) error {
	q.lock()
	defer q.unlock()
	err := q.ask(ctx)
	if err == nil {
		q.take(1, visit)
		q.beginRun(visit)
	}
	return err
}

// minBatchBytes keeps a small queue from making batches small.
const minBatchBytes = 8 << 20

// Take waits for one message, then hands out up to limit of those that are
// ready. With a limit of 0 it only waits. It opens nothing more once it has
// opened or decompressed as much as the queue holds, or minBatchBytes.
func (q *Queue) Take(ctx context.Context, limit int, visit Visit) error {
	q.lock()
	defer q.unlock()
	if q.looping {
		return ErrConcurrentUse
	}
	if err := q.ask(ctx); err != nil {
		return err
	}
	enough := q.opened + max(q.opts.Bytes, minBatchBytes)
	for limit > 0 {
		limit -= q.take(limit, visit)
		if limit > 0 && (q.opened >= enough || !q.advance()) {
			break
		}
	}
	return nil
}

// Peek waits for a message and shows it, finishing and consuming nothing.
func (q *Queue) Peek(ctx context.Context, visit Visit) error {
	q.lock()
	defer q.unlock()
	if q.busy {
		return ErrConcurrentUse
	}
	q.active = true
	if err := q.await(ctx); err != nil {
		return err
	}
	c := &q.cursor
	visit(c.records[c.pos:c.pos+1], c.sink.segment)
	return nil
}

// SetTimeout replaces Options.Timeout for later reads.
func (q *Queue) SetTimeout(timeout time.Duration) {
	q.lock()
	defer q.unlock()
	q.opts.Timeout = timeout
}

// Finish does to the messages in hand what asking for more would.
func (q *Queue) Finish() {
	q.lock()
	defer q.unlock()
	q.finishInHand()
}

// Abandon says that the reader will not finish what it holds, unless it asks again.
func (q *Queue) Abandon() {
	q.lock()
	defer q.unlock()
	q.abandon()
}

func (q *Queue) abandon() {
	q.abandoned = q.opts.Mode == AckNext
	q.announce()
}

// ask finishes what is in hand and waits until a message may be handed out.
func (q *Queue) ask(ctx context.Context) error {
	if q.busy {
		return ErrConcurrentUse
	}
	if err := ctx.Err(); err != nil {
		q.abandon()
		return err
	}
	q.active, q.abandoned = true, false
	if q.forfeitsTold {
		clear(q.forfeited)
		q.forfeitsTold = false
	}
	q.finishInHand()
	q.returnLoans()
	if q.deliverable() {
		return nil
	}
	return q.await(ctx)
}

// deliverable is the check before every hand-out.
func (q *Queue) deliverable() bool {
	return q.cursor.ready() && q.room() > 0 && q.cursor.sink.claim.Lease().Valid()
}

// room returns how many more messages may be handed out before some are acked.
func (q *Queue) room() int { return max(q.maxUnacked-q.unacked, 0) }

func (q *Queue) await(ctx context.Context) error {
	if q.wake == nil {
		return ErrNoStream
	}
	var timeout <-chan time.Time
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if q.advance() {
			return nil
		}
		if q.closed {
			q.dropCursor()
			return ErrClosed
		}
		var renewed <-chan struct{}
		if c := &q.cursor; c.ready() {
			renewed = c.sink.claim.Lease().Renewed()
			if q.deliverable() {
				return nil
			}
		} else if c.sink != nil && !c.sink.live() {
			continue // its claim was lost just now
		} else if c.failure != nil && !c.sink.segment.partition.heldBack() {
			return q.fail()
		}
		if timeout == nil && q.opts.Timeout >= 0 {
			timeout = q.startTimer()
		}
		if err := q.sleep(ctx, renewed, timeout); err != nil {
			return err
		}
	}
}

func (q *Queue) startTimer() <-chan time.Time {
	timeout := q.opts.Timeout
	if q.looping {
		timeout = max(timeout, time.Millisecond) // a loop that goes on after errors must not spin
	}
	if q.timer == nil {
		q.timer = time.NewTimer(timeout)
	} else {
		q.timer.Reset(timeout)
	}
	return q.timer.C
}

func (q *Queue) sleep(ctx context.Context, renewed <-chan struct{}, timeout <-chan time.Time) (err error) {
	lookAgain := q.makeRoom()
	q.busy = true
	q.unlock()
	select {
	case <-q.wake:
	case <-lookAgain:
	case <-renewed:
	case <-ctx.Done():
	case <-timeout:
		err = ErrTimeout
	}
	q.lock()
	q.busy = false
	return err
}
