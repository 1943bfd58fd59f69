package queue

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// NoStart is the offset for Add that holds a partition up until it has a seek.
const NoStart = kafka.Earliest - 1

// ErrNoOffset is the failure of a partition that has NoStart.
var ErrNoOffset = errors.New("the group has no offset for the partition, and auto.offset.reset is none: seek in OnAssigned, or store an offset first")

// Partition is one claim's place in a queue. Its life is Add, Open, Stop, Wait,
// Freeze, Remove. The queue's mutex guards all fields that are not atomic or constant.
type Partition struct {
	queue  *Queue
	claim  *group.Claim
	ctx    context.Context
	cancel context.CancelFunc

	segment *Segment
	sink    *sink // nil while the partition is not fetched

	opened    bool
	paused    bool
	stopped   bool
	frozen    bool
	delivered bool // it has handed out a message
	sought    bool // it has had a seek
	replaced  bool // its log was found replaced

	// While unstored is set, delivery waits for a commit of storeFirst or more.
	unstored   bool
	storeFirst int64
	// stored is the offset that it started from or last committed.
	stored       int64
	forfeitNoted bool

	// A message that cannot be read is fetched again after a growing pause: the
	// damage may have been on the wire or on one replica.
	failure *MessageError
	backoff retry.Backoff
	retry   *time.Timer // set during that pause

	oldest sighting // of the oldest unfinished message, by Stalls

	fetched  atomic.Int64
	end      atomic.Int64
	endStale atomic.Bool
}

// Add attaches a claim, to be read from start, whose offset may also be
// kafka.Earliest, kafka.Latest or NoStart. Nothing is fetched before Open.
func (q *Queue) Add(claim *group.Claim, start kafka.Position) *Partition {
	p := &Partition{queue: q, claim: claim, stored: start.Offset, backoff: retry.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}}
	p.ctx, p.cancel = context.WithCancel(claim.Context())
	p.segment = &Segment{partition: p, next: start.Offset, landmark: start.Landmark}
	p.end.Store(-1)
	p.fetched.Store(start.Offset)
	q.lock()
	defer q.unlock()
	p.stopped = q.closed
	q.partitions[p] = struct{}{}
	return p
}

// Claim returns the ownership that the partition is read under.
func (p *Partition) Claim() *group.Claim { return p.claim }

// Queue returns the stream that reads the partition.
func (p *Partition) Queue() *Queue { return p.queue }

// change runs f under the mutex, then starts or stops fetching to match.
func (p *Partition) change(f func()) {
	p.queue.lock()
	defer p.queue.unlock()
	f()
	p.sync()
}

func (p *Partition) sync() {
	switch s := p.segment; {
	case !p.opened || p.unstored || p.stopped || p.retry != nil:
		p.closeSink()
	case p.heldBack() && s.next >= 0:
		// It keeps what it has and gets no new sink. Its start is still looked up,
		// which brings no messages: the log's end at the resume would skip some.
	case p.sink != nil:
		p.sink.bringBack()
	default:
		p.sink = &sink{queue: p.queue, claim: p.claim, segment: s, start: kafka.Position{Offset: s.next, Landmark: s.landmark}}
		p.fetched.Store(s.next)
		if s.next == NoStart {
			p.queue.push(item{sink: p.sink, chunk: feed.Chunk{From: -1}, err: ErrNoOffset})
			return
		}
		p.queue.opts.Source.Add(p.sink)
		p.queue.signal() // it may need the room of a partition that is held back
	}
}

func (p *Partition) closeSink() {
	if p.sink != nil {
		p.sink.closed.Store(true)
		p.sink.dropAside()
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
		p.closeSink()
		old := p.segment
		old.retire()
		p.segment, p.sought = &Segment{partition: p, next: offset}, true
		if offset == old.next && !old.unconfirmed() {
			p.segment.landmark = old.landmark
		}
		p.cancelRetry()
		p.recovered()
		// Before the first delivery, this is the starting offset.
		isStart := !p.delivered || p.unstored
		if p.unstored = false; isStart && offset >= 0 {
			p.awaitStore()
		}
	})
	return err
}

// Skip passes over the message at offset, which must be the one that holds the
// partition up. Earlier messages that are not done stay so.
func (p *Partition) Skip(offset int64) (err error) {
	p.change(func() {
		switch tp := p.claim.TopicPartition; {
		case p.stopped:
			err = fmt.Errorf("skip in %v, which is being handed over: %w", tp, group.ErrNotOwner)
		case p.failure == nil || p.failure.Offset != offset || offset < p.segment.next || offset < 0:
			err = fmt.Errorf("skip in %v: it is not held up by a message at offset %d", tp, offset)
		default:
			p.closeSink()
			p.segment.next = offset + 1
			p.cancelRetry()
			p.recovered()
		}
	})
	return err
}

// awaitStore holds delivery back, if the options say so, until the position is stored.
func (p *Partition) awaitStore() {
	p.unstored, p.storeFirst = p.queue.opts.StoreStart, p.segment.done()
	p.queue.opts.OnStart()
}

// jump goes on where the fetcher says.
func (p *Partition) jump(j feed.Jump) {
	from := p.segment.next
	p.closeSink()
	if from < 0 {
		p.segment.lookedUp = j.To.Offset
	}
	if j.To.Offset < from || j.Replaced != nil {
		p.segment = p.segment.rewind(j.To.Offset)
	}
	p.segment.next, p.segment.landmark = j.To.Offset, j.To.Landmark
	p.replaced = p.replaced || j.Replaced != nil
	p.recovered()
	if from >= 0 && (from != j.To.Offset || j.Replaced != nil) {
		p.queue.opts.OnJump(p.claim.TopicPartition, from, j)
	}
	p.awaitStore()
	p.sync()
}

// Unresolved returns the point of a partition whose position is still
// kafka.Earliest or kafka.Latest, and whether a seek put it there.
func (p *Partition) Unresolved() (point CommitPoint, sought, ok bool) {
	p.queue.lock()
	defer p.queue.unlock()
	s := p.segment
	return CommitPoint{s, s.next}, p.sought, s.next == kafka.Earliest || s.next == kafka.Latest
}

// ResolveTo gives the offset of a point from Unresolved, unless the fetcher or
// another seek has been faster. It works on a stopped partition too.
func (c CommitPoint) ResolveTo(offset int64) {
	p := c.Segment.partition
	p.change(func() {
		if p.segment == c.Segment && c.Segment.next == c.Offset {
			p.jump(feed.Jump{To: kafka.Position{Offset: offset}})
		}
	})
}

func (p *Partition) stall(err *MessageError) {
	p.failure = err
	p.retry = time.AfterFunc(p.backoff.Next(), func() { p.change(p.cancelRetry) })
	p.sync()
}

func (p *Partition) cancelRetry() {
	if p.retry != nil {
		p.retry.Stop()
		p.retry = nil
	}
}

func (p *Partition) recovered() {
	p.failure = nil
	p.backoff.Reset()
}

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
		q.lock()
		if p.segment.unfinished() == 0 || q.closed && q.abandoned {
			q.unlock()
			return true
		}
		if q.settled == nil {
			q.settled = make(chan struct{})
		}
		settled := q.settled
		q.unlock()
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
		p.segment.retire()
		p.frozen = true
	})
	p.cancel()
}

// Remove takes a frozen partition out of its queue. Call it before a claim that
// is given up in good order is marked lost.
func (p *Partition) Remove() {
	p.change(func() {
		p.noteForfeit()
		delete(p.queue.partitions, p)
	})
}

// Fetching reports whether fetch responses keep the end of the log up to date.
func (p *Partition) Fetching() bool {
	p.queue.lock()
	defer p.queue.unlock()
	return p.sink != nil && p.queue.budget.Room() > 0
}

// SetEnd records where the log ends, or with -1 that this is not known.
func (p *Partition) SetEnd(offset int64) { p.end.Store(offset) }

// SetEndStale hides the recorded end while the partition's leader is out of reach.
func (p *Partition) SetEndStale(stale bool) { p.endStale.Store(stale) }

// State describes a partition at one moment. Unknown offsets are negative.
type State struct {
	Next, Done, Fetched, End int64
	Paused                   bool
	// Starting says that the offset to read from is not yet known and stored.
	Starting bool
	// Replaced says that offsets from before this ownership may be of another log.
	Replaced bool
	Failure  *MessageError
}

// State returns the partition's present state.
func (p *Partition) State() State {
	p.queue.lock()
	defer p.queue.unlock()
	s := p.segment
	state := State{
		Next: s.next, Done: s.done(), Fetched: p.fetched.Load(), End: p.end.Load(), Paused: p.paused,
		Starting: p.unstored || s.next < 0 && s.next != NoStart, Replaced: p.replaced, Failure: p.failure,
	}
	if p.endStale.Load() {
		state.End = -1
	}
	return state
}
