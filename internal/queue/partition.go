package queue

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
)

// A message that cannot be read is fetched again after a pause that doubles
// between these bounds: the damage may have been on the wire or on one replica.
const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Partition is one claim's place in a queue. Its life is Add, Open, Stop, Wait,
// Freeze. The queue's mutex guards all fields that are not atomic or constant.
type Partition struct {
	queue  *Queue
	claim  *group.Claim
	ctx    context.Context
	cancel context.CancelFunc

	run  *Run
	sink *sink // nil while the partition is not fetched

	opened  bool
	paused  bool
	held    bool // its looked-up offset is not stored yet
	stopped bool
	frozen  bool

	heldAt int64 // the done offset when the hold began; storing that much lifts it

	failure *MessageError
	backoff time.Duration
	retry   *time.Timer // set while a failure holds the partition up

	fetched atomic.Int64
	end     atomic.Int64
}

// Add attaches a claim, to be read from start: an offset, kafka.Earliest or
// kafka.Latest. Nothing is fetched before Open.
func (q *Queue) Add(claim *group.Claim, start int64) *Partition {
	p := &Partition{queue: q, claim: claim}
	p.ctx, p.cancel = context.WithCancel(claim.Context())
	p.run = &Run{partition: p, next: start}
	p.end.Store(-1)
	p.fetched.Store(start)
	q.mu.Lock()
	defer q.mu.Unlock()
	p.stopped = q.closed
	q.partitions[p] = struct{}{}
	return p
}

// Claim returns the ownership that the partition is read under.
func (p *Partition) Claim() *group.Claim { return p.claim }

// change runs f under the mutex, then starts or stops fetching to match.
func (p *Partition) change(f func()) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	f()
	p.sync()
}

func (p *Partition) sync() {
	// A paused partition still looks up its start, which brings no messages:
	// the end of the log as it is at the resume would skip some.
	paused := p.paused && p.run.next >= 0
	switch {
	case !p.opened || paused || p.held || p.stopped || p.retry != nil:
		p.closeSink()
	case p.sink == nil:
		p.sink = &sink{queue: p.queue, claim: p.claim, run: p.run, start: p.run.next}
		p.fetched.Store(p.run.next)
		p.queue.opts.Source.Add(p.sink)
	}
}

func (p *Partition) closeSink() {
	if p.sink != nil {
		p.sink.closed.Store(true)
		p.sink = nil
		p.queue.signal()
		p.queue.opts.Source.Wake()
	}
}

// Open starts delivery.
func (p *Partition) Open() { p.change(func() { p.opened = true }) }

// SetPaused stops or resumes delivery, keeping the position.
func (p *Partition) SetPaused(paused bool) { p.change(func() { p.paused = paused }) }

// MoveTo moves the position and forgets the messages that are not done.
func (p *Partition) MoveTo(offset int64) (err error) {
	p.change(func() {
		if p.stopped {
			err = fmt.Errorf("seek in %v, which is being handed over: %w", p.claim.TopicPartition, group.ErrNotOwner)
			return
		}
		p.restart(offset)
		p.held = false
		p.cancelRetry()
		p.recovered()
	})
	return err
}

func (p *Partition) restart(offset int64) {
	p.closeSink()
	p.run.retire()
	p.run = &Run{partition: p, next: offset}
}

// reset applies an offset that the fetcher looked up.
func (p *Partition) reset(to int64) {
	from := p.run.next
	if to < from {
		p.restart(to)
	} else {
		p.closeSink()
		p.run.next = to
	}
	p.held, p.heldAt = p.queue.opts.HoldStart, p.run.done()
	p.sync()
	p.queue.opts.OnReset(p.claim.TopicPartition, from, to)
}

func (p *Partition) stall(err *MessageError) {
	p.failure = err
	p.backoff = min(max(2*p.backoff, firstRetry), lastRetry)
	p.retry = time.AfterFunc(p.backoff, func() { p.change(p.cancelRetry) })
	p.sync()
}

func (p *Partition) cancelRetry() {
	if p.retry != nil {
		p.retry.Stop()
		p.retry = nil
	}
}

func (p *Partition) recovered() { p.failure, p.backoff = nil, 0 }

// Stop ends delivery for good. Once it returns, nothing more is handed out.
func (p *Partition) Stop() { p.change(p.stop) }

func (p *Partition) stop() {
	p.stopped = true
	p.cancelRetry()
	p.closeSink()
}

// Wait returns true once all that was handed out is done or, in a closed
// queue, abandoned; and false when ctx or the claim ends first.
func (p *Partition) Wait(ctx context.Context) bool {
	q := p.queue
	for {
		q.mu.Lock()
		if p.run.unfinished() == 0 || q.closed && q.abandoned {
			q.mu.Unlock()
			return true
		}
		if q.settled == nil {
			q.settled = make(chan struct{})
		}
		settled := q.settled
		q.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
			return false
		case <-p.ctx.Done():
			return false
		}
	}
}

// Freeze fixes the done offset and ends the messages' context, in that order:
// a handler that gives up because of the context has not finished its message.
func (p *Partition) Freeze() {
	p.change(func() {
		p.stop()
		p.run.retire()
		p.frozen = true
	})
	p.cancel()
}

// Remove takes a frozen partition out of its queue.
func (p *Partition) Remove() { p.change(func() { delete(p.queue.partitions, p) }) }

// Fetching reports whether fetch responses keep the end of the log up to date.
func (p *Partition) Fetching() bool {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.sink != nil && p.queue.budget.Room() > 0
}

// SetEnd records where the log ends.
func (p *Partition) SetEnd(offset int64) { p.end.Store(offset) }

// State describes a partition at one moment. Unknown offsets are negative.
type State struct {
	Next, Done, Fetched, End int64
	Paused                   bool
	// Starting says that the offset to read from is not yet known and stored.
	Starting bool
	Failure  *MessageError
}

// State returns the partition's present state.
func (p *Partition) State() State {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return State{
		Next: p.run.next, Done: p.run.done(), Fetched: p.fetched.Load(), End: p.end.Load(),
		Paused: p.paused, Starting: p.held || p.run.next < 0, Failure: p.failure,
	}
}
