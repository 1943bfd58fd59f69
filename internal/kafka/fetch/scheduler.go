package fetch

import (
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

const (
	upkeepInterval = 500 * time.Millisecond
	// restTime is the pause of a partition whose broker claims to have more, but
	// does not send it.
	restTime = 250 * time.Millisecond
	// keepUnused is how long a fetcher outlives its partitions, so that a
	// rebalance or a seek finds its connections open.
	keepUnused = 2 * time.Second
)

// scheduler decides what to ask of which broker, and what to make of the answers.
//
// A step is begin, any of the events, and flush. The events are add, wake and
// tick; heard, offer, accept and finish for a fetch; located; and
// bounded. The scheduler calls the sinks, which never block, and nothing else
// outside itself.
type scheduler struct {
	opts feed.Options
	now  time.Time
	out  output

	partitions roster[kafka.TopicPartition, *partition]
	streams    roster[*feed.Budget, *stream]
	fetchers   roster[fetcherKey, *fetcher]
	quotas     map[broker.Node]*quota
	lost       list
	resting    list // in the order in which their pauses end
	leaders    leaders
	// noRackUntil keeps partitions with their leaders after a follower has failed.
	noRackUntil time.Time
	upkeepAt    time.Time
	hadProblems bool

	// What flush must look at.
	stirred []*stream
	touched []*fetcher
}

// output is what the scheduler wants done. It is valid until the next step.
type output struct {
	// retired are fetchers whose connections and lookups are to be ended.
	retired []*fetcher
	// requests are each to be sent on their connection, and followed by finish.
	requests  []*request
	lookups   []*lookup  // to be answered by located
	inquiries []*inquiry // to be answered by bounded
	// problems, unless nil, is all that is wrong now.
	problems map[string]problem.Problem
	// tickAt is when tick is due; zero for never.
	tickAt time.Time
}

func newScheduler(opts feed.Options) *scheduler {
	return &scheduler{
		opts:    opts,
		quotas:  map[broker.Node]*quota{},
		leaders: leaders{routes: map[kafka.TopicPartition]route{}},
	}
}

// begin starts a step.
func (s *scheduler) begin(now time.Time) {
	s.now = now
	s.out = output{requests: s.out.requests[:0], tickAt: s.out.tickAt}
}

// flush ends a step: it shares out the room that has come free, and fills the
// connections that are idle.
func (s *scheduler) flush() *output {
	for len(s.stirred)+len(s.touched) > 0 {
		for i := 0; i < len(s.stirred); i++ {
			s.grant(s.stirred[i])
			s.stirred[i].stirred = false
		}
		s.stirred = slices.Delete(s.stirred, 0, len(s.stirred))
		for i := 0; i < len(s.touched); i++ {
			s.dispatch(s.touched[i])
			s.touched[i].touched = false
		}
		s.touched = slices.Delete(s.touched, 0, len(s.touched))
	}
	s.locate()
	return &s.out
}

// stir has flush share out a stream's room.
func (s *scheduler) stir(st *stream) *stream {
	if !st.stirred {
		st.stirred, s.stirred = true, append(s.stirred, st)
	}
	return st
}

// touch has flush fill a fetcher's connections.
func (s *scheduler) touch(f *fetcher) *fetcher {
	if !f.touched {
		f.touched, s.touched = true, append(s.touched, f)
	}
	return f
}

// remind asks for a tick no later than at.
func (s *scheduler) remind(at time.Time) {
	if s.out.tickAt.IsZero() || at.Before(s.out.tickAt) {
		s.out.tickAt = at
	}
}

// reached reports whether the time has come, and otherwise asks for a tick then.
func (s *scheduler) reached(at time.Time) bool {
	if s.now.Before(at) {
		s.remind(at)
		return false
	}
	return true
}

// add starts fetching into a sink, which replaces any other of its partition.
func (s *scheduler) add(sink feed.Sink) {
	if sink.Closed() {
		return
	}
	p := &partition{TopicPartition: sink.Partition(), sink: sink, position: startAt(sink.Start()), end: -1}
	if old := s.partitions.get(p.TopicPartition); old != nil {
		s.forget(old)
	}
	if s.partitions.len() == 0 {
		s.upkeepAt = s.now.Add(upkeepInterval)
		s.remind(s.upkeepAt)
	}
	budget := sink.Budget()
	if p.stream = s.streams.get(budget); p.stream == nil {
		p.stream = &stream{budget: budget}
		s.streams.add(budget, p.stream)
	}
	p.stream.members++
	s.partitions.add(p.TopicPartition, p)
	s.placeNew(p)
}

// wake says that streams may have room again.
func (s *scheduler) wake() {
	for st := range s.streams.all() {
		if st.line.len+st.slowLine.len > 0 {
			s.stir(st)
		}
	}
}

func (s *scheduler) forget(p *partition) {
	s.enter(p, gone)
	s.setFetcher(p, nil)
	s.partitions.remove(p.TopicPartition)
	if p.stream.members--; p.stream.members == 0 {
		s.streams.remove(p.stream.budget)
	}
}

// dropped forgets p if its sink is closed.
func (s *scheduler) dropped(p *partition) bool {
	if p.state != gone && p.sink.Closed() {
		s.forget(p)
	}
	return p.state == gone
}

// tick does what is due by now.
func (s *scheduler) tick() {
	s.out.tickAt = time.Time{}
	for p := s.resting.first; p != nil && s.reached(p.since.Add(restTime)); p = s.resting.first {
		s.enter(p, waiting)
	}
	if !s.now.Before(s.upkeepAt) {
		s.upkeepAt = s.now.Add(upkeepInterval)
		s.upkeep()
	}
	for f := range s.fetchers.all() {
		s.markLate(f)
		s.touch(f)
	}
	if s.partitions.len()+s.fetchers.len() > 0 || s.hadProblems {
		s.remind(s.upkeepAt)
	}
}

// upkeep drops what is no longer needed, and looks for what is stuck.
func (s *scheduler) upkeep() {
	for f := range s.fetchers.all() {
		if f.members > 0 {
			f.usedAt = s.now
		} else if s.now.Sub(f.usedAt) > keepUnused {
			s.retire(f)
		}
		f.silentSince = f.silence(s.now)
	}
	var troubled []*partition
	for p := range s.partitions.all() {
		if !s.dropped(p) && s.tend(p) {
			troubled = append(troubled, p)
		}
	}
	s.wake()
	s.refreshLeaders()
	s.report(troubled)
}

// tend does a partition's upkeep, and reports whether it may have a problem.
func (s *scheduler) tend(p *partition) (troubled bool) {
	f, idle := p.fetcher, p.state == caughtUp || p.state == polling && !p.reading
	switch {
	case f == nil:
		return true
	case p.onFollower() && !f.silentSince.IsZero():
		s.lose(p, f.errSilent(), f.silentSince)
		return true
	case p.onFollower() && idle && s.now.Sub(latest(p.dataAt, p.placedAt)) > followerIdle:
		s.place(p, p.route)
	case idle && p.auditDue(s.now):
		s.enter(p, waiting)
	case (p.state == waiting || p.state == waitingSlow) && p.trouble.err != nil && p.stream.budget.Room() <= 0:
		// Only an answer ends trouble, and a full stream would never ask for one.
		s.enter(p, granted)
		p.ask = partitionRequest{purpose: probing, offset: p.offset, size: 1}
	}
	return p.trouble.err != nil || !f.silentSince.IsZero() || f.quota.throttles(s.now) || p.state == seeking || p.state == bounding
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
