package runner

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// schedule decides which messages a worker gets next. A message passes through
// up to three places:
//
//	partition.incoming → (lane.waiting →) job
//
// It leaves incoming only when a worker is free, and in its partition's order. If
// a job holds its key, it waits in that key's lane; otherwise it joins the job
// that is being filled. A message is acked only after its job has succeeded, so
// whatever is dropped on the way is delivered again.
//
// One mutex guards the schedule and all its partitions, lanes and jobs. A worker
// may read the job that it is running without it.
type schedule struct {
	opts            Options
	running, values context.Context
	member          *connector.ZookeeperConsumerConnector
	seed            maphash.Seed
	readings        sync.Pool
	minCost         int // of one message, so that MaxBytes also bounds their number

	mu         sync.Mutex
	work       sync.Cond // for idle workers
	room       sync.Cond // for readers
	settled    sync.Cond // for a handover
	closed     bool
	partitions map[stream.TopicPartition]*partition
	leaving    map[stream.TopicPartition]bool // from OnRevoking until they are assigned again
	handovers  int

	turns   fifo[*partition] // those whose first incoming message may go on
	freed   fifo[*lane]      // those with waiting messages and no job
	due     fifo[*job]       // those to be tried again now
	filling *job
	failed  map[*job]bool
	current []*job // by worker
	// retryNext alternates between due and new jobs, so that neither starves.
	retryNext bool

	cost     int // of all messages that wait for a worker or for another try
	ready    int // of the incoming messages in turns
	paused   int // partitions that are, and are not dropped
	starving bool
	round    int // counts the times that readers were woken

	now     time.Time     // as of the last tick
	usual   time.Duration // how long the handler takes; zero until it is known
	started uint
}

// partition is one unbroken ownership of a partition.
type partition struct {
	name      stream.TopicPartition
	ownership context.Context // that of its messages
	ctx       context.Context // the handler's
	cancel    context.CancelFunc
	// previous is an earlier ownership whose handlers must return first.
	previous *partition

	incoming     fifo[run]
	incomingCost int
	lanes        map[uint64]*lane
	cost         int   // its part of the schedule's
	runs         int   // in jobs
	highest      int64 // the highest offset that has joined a job

	inTurns, paused bool
	// A leaving partition finishes what lies below highest. A dropped one starts nothing.
	leaving, dropped bool
	putBack          *stream.Message // the first message that will not be handled
}

// lane is a key that is in use. Keys with the same hash share one, which costs
// only concurrency.
type lane struct {
	partition *partition
	key       uint64
	job       *job
	waiting   fifo[stream.Message]
}

// run is messages of one partition.
type run struct {
	partition *partition
	messages  []stream.Message
	reading   *reading // the one that messages is a part of, if any
	cost      int      // what it adds to the schedule's, once it has failed
}

func countMessages(runs []run) (n int) {
	for _, r := range runs {
		n += len(r.messages)
	}
	return n
}

// job is the work of one call of the handler: a message, or a batch.
type job struct {
	runs         []run
	lanes        []*lane
	count, bytes int
	overdue      bool
	timer        *time.Timer // for BatchWait, and later for the next try
	began        time.Time   // of the present call, to within a tick
	*failure                 // nil until a call fails
}

func newSchedule(running, values context.Context, opts Options, maxWaiting int) *schedule {
	s := &schedule{
		opts: opts, running: running, values: values, seed: maphash.MakeSeed(), minCost: opts.MaxBytes / maxWaiting,
		partitions: map[stream.TopicPartition]*partition{}, leaving: map[stream.TopicPartition]bool{},
		filling: new(job), failed: map[*job]bool{}, current: make([]*job, opts.Workers), now: time.Now(),
	}
	s.work.L, s.room.L, s.settled.L = &s.mu, &s.mu, &s.mu
	return s
}

func (s *schedule) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for j := range s.failed {
		j.stopTimer()
	}
	s.filling.stopTimer()
	s.work.Broadcast()
	s.room.Broadcast()
}

func (j *job) stopTimer() (stopped bool) {
	stopped = j.timer != nil && j.timer.Stop()
	j.timer = nil
	return stopped
}

// add takes messages from a reader, and returns their cost.
func (s *schedule) add(batch []stream.Message, from *reading) (total int) {
	for len(batch) > 0 {
		ownership, n, cost := batch[0].Context(), 0, 0
		for ; n < len(batch) && batch[n].Context() == ownership; n++ {
			cost += s.costOf(&batch[n])
		}
		s.mu.Lock()
		if p := s.partitionOf(&batch[0]); p == nil {
			_ = batch[0].PutBack() // it only spares the handover a wait
		} else {
			p.incoming.push(run{partition: p, messages: batch[:n:n], reading: from})
			s.chargeIncoming(p, cost)
			s.giveTurn(p)
			s.adjustPause(p)
		}
		s.mu.Unlock()
		batch, total = batch[n:], total+cost
	}
	return total
}

// partitionOf returns nil if the message is not to be handled any more.
func (s *schedule) partitionOf(m *stream.Message) *partition {
	name, ownership := m.TopicPartition(), m.Context()
	p := s.partitions[name]
	switch {
	case s.leaving[name] || ownership.Err() != nil:
		return nil
	case p != nil && p.ownership == ownership && p.dropped:
		return nil
	case p != nil && p.ownership == ownership:
		return p
	case p != nil:
		s.drop(p)
	}
	p = &partition{name: name, ownership: ownership, previous: p, lanes: map[uint64]*lane{}, highest: -1}
	p.ctx, p.cancel = context.WithCancel(s.values)
	context.AfterFunc(ownership, func() { s.lose(p) })
	s.partitions[name] = p
	return p
}

// busy reports whether a job has messages of this ownership or an earlier one.
func (p *partition) busy() bool { return p != nil && (p.runs > 0 || p.previous.busy()) }

func (s *schedule) giveTurn(p *partition) {
	if p.inTurns || p.incoming.len() == 0 || p.previous.busy() {
		return
	}
	p.previous, p.inTurns = nil, true
	s.ready += p.incomingCost
	s.turns.push(p)
	s.work.Signal()
}

// next waits for a job, and returns nil at the end. It first ends the worker's
// last job, if that has succeeded, after a time that is zero if not measured.
func (s *schedule) next(worker int, done *job, took time.Duration) (j *job, measure bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current[worker] = nil
	if done != nil {
		s.finish(done)
	}
	if took > 0 {
		s.usual += (took - s.usual) / 8
		s.usual = max(s.usual, took/2, 1)
	}
	for j = s.take(done); j == nil; j = s.take(done) {
		if s.closed {
			return nil, false
		}
		s.work.Wait()
	}
	if s.due.len()+s.freed.len()+s.turns.len() > 0 {
		s.work.Signal()
	}
	s.current[worker], j.began = j, s.now
	s.started++
	// Two readings of the clock would be much of the cost of a very quick handler.
	return j, s.usual == 0 || s.usual > 10*time.Microsecond || s.started%64 == 0
}

// take returns a job if one is ready. It may reuse spare.
func (s *schedule) take(spare *job) *job {
	if s.closed {
		return nil
	}
	if s.retryNext = !s.retryNext; s.retryNext && s.due.len() > 0 {
		return s.due.pop()
	}
	j := s.filling
	s.fill(j)
	s.wakeReaders()
	switch {
	case j.count == 0:
	case s.full(j) || j.overdue || s.handovers > 0:
		j.stopTimer()
		if s.filling = spare; spare == nil || s.opts.BatchSize > 1 { // a batch's timer may still fire
			s.filling = new(job)
		}
		return j
	case j.timer == nil:
		j.timer = time.AfterFunc(s.opts.BatchWait, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			j.overdue = true
			s.work.Signal()
		})
	}
	if s.due.len() > 0 {
		return s.due.pop()
	}
	return nil
}

// finish ends a job whose messages are done or dropped, and empties it.
func (s *schedule) finish(j *job) {
	for _, l := range j.lanes {
		s.free(l)
	}
	s.removeRuns(j, func(_ int, r *run) bool {
		if r.reading != nil {
			if r.reading.inUse -= len(r.messages); r.reading.inUse == 0 {
				s.readings.Put(r.reading)
			}
		}
		return true
	})
	if j.failure != nil {
		delete(s.failed, j)
	}
	clear(j.lanes)
	j.lanes, j.count, j.bytes, j.failure = j.lanes[:0], 0, 0, nil
}

func (s *schedule) free(l *lane) {
	if l.job = nil; l.waiting.len() > 0 {
		s.freed.push(l)
	} else {
		delete(l.partition.lanes, l.key)
	}
	s.giveTurn(l.partition)
}

func (s *schedule) removeRuns(j *job, chosen func(int, *run) bool) {
	kept := j.runs[:0]
	for i := range j.runs {
		r := &j.runs[i]
		if !chosen(i, r) {
			kept = append(kept, *r)
			continue
		}
		p := r.partition
		p.runs--
		if r.cost > 0 {
			s.charge(p, -r.cost)
		}
		if p.runs == 0 && (p.leaving || p.dropped) {
			s.becameIdle(p)
		}
	}
	clear(j.runs[len(kept):])
	j.runs = kept
}
