package fetch

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// No byte of an answer is allocated without credit from its stream. There are two
// kinds.
//
// Covered credit is room in the stream's queue. It is given while any is free, so
// the last grant may exceed the room by one fetch.
//
// Credit ahead is an allowance on top of that. It is for answers that take long,
// and would otherwise keep the room from brokers that could fill it at once: two
// fetches for brokers that are slower than the stream's others, or a window that
// fits the round trip if the reader is waiting for a far broker.
//
// So what is queued and promised never exceeds the queue, one fetch and the
// allowance. A request that is late loses its credit, and its answer must get new
// credit when it comes, or be dropped. That is why the bound holds however many
// brokers fall silent and then answer all at once.

const (
	// minProbe is the least asked of a partition whose backlog is unknown.
	minProbe = 512
	// minAsk is the least asked of any other.
	minAsk = 8 << 10
	// slowFetches is the allowance for slow brokers, in fetches.
	slowFetches = 2
	// slack is the least by which a broker must lag to be called slow or late.
	slack = 20 * time.Millisecond
	// paceMemory is how long a stream remembers its fastest broker.
	paceMemory = time.Second

	// The window holds windowRate bytes for each second of the round trip, if that
	// is above nearby. The windows of all streams together hold at most maxWindow,
	// and each at most windowFetches fetches.
	windowRate    = 2 << 30
	nearby        = time.Millisecond
	maxWindow     = 48 << 20
	windowFetches = 48
)

// stream shares out the room in one queue.
type stream struct {
	budget  *feed.Budget
	members int
	stirred bool
	// covered and ahead sum up the credit of its partitions.
	covered, ahead int64
	// The lines hold the partitions that may be behind, longest waiting first.
	line, slowLine list

	fastest   *fetcher // of those that were granted room lately
	fastestAt time.Time
	emptyAt   time.Time // when the queue was last seen empty
}

// free is the room that is not promised.
func (st *stream) free() int64 { return st.budget.Room() - st.covered }

func (st *stream) lend(p *partition, size int64, ahead bool) {
	if p.credit, p.ahead = size, ahead; ahead {
		st.ahead += size
	} else {
		st.covered += size
	}
}

func (s *scheduler) release(p *partition) {
	if p.credit > 0 {
		s.stir(p.stream).lend(p, -p.credit, p.ahead)
		p.credit = 0
	}
}

// fitsAhead reports whether size more bytes keep within an allowance. An entry
// that is larger than the whole allowance must be alone in it.
func (s *scheduler) fitsAhead(st *stream, size, allowance int64) bool {
	if size > allowance {
		return allowance >= s.slowAllowance() && st.ahead == 0 && st.budget.Room() > 0
	}
	return st.ahead+size <= allowance && st.ahead+size-st.free() <= int64(s.opts.FetchSize)+allowance
}

func (s *scheduler) slowAllowance() int64 { return slowFetches * int64(s.opts.FetchSize) }

// window is the allowance for a far broker. A reader that has not run dry in the
// last few round trips is not waiting for the network, and gets none.
func (s *scheduler) window(st *stream, f *fetcher) int64 {
	if !s.opts.GrowWindow || f.roundTrip <= nearby || s.now.Sub(st.emptyAt) > 4*f.latency {
		return 0
	}
	limit := min(maxWindow/int64(max(s.streams.len(), 1)), windowFetches*int64(s.opts.FetchSize))
	return min(int64(f.roundTrip.Seconds()*windowRate), limit)
}

// slow reports whether a much faster broker competes with f for the stream's room.
func (s *scheduler) slow(st *stream, f *fetcher) bool {
	return st.fastest != nil && s.now.Sub(st.fastestAt) < paceMemory && f.latency > 3*st.fastest.latency+slack/2
}

// grant passes partitions from the lines to their fetchers while there is credit.
func (s *scheduler) grant(st *stream) {
	if st.budget.Room() >= s.opts.QueueBytes {
		st.emptyAt = s.now
	}
	for granted := true; granted; {
		granted = s.grantSlow(st) || s.grantNext(st)
	}
	st.budget.Awaited.Store(st.line.len+st.slowLine.len > 0)
}

// grantNext deals with the first in line, and reports whether it could.
func (s *scheduler) grantNext(st *stream) bool {
	p := st.line.first
	if p == nil || s.setAside(p) {
		return p != nil
	}
	f, free := p.fetcher, st.free()
	if s.slow(st, f) {
		s.enter(p, waitingSlow)
		return true
	}
	window := s.window(st, f)
	if free <= 0 && window == 0 {
		return false
	}
	ask := s.prepare(p, (max(free, 0)+max(window-st.ahead, 0))/int64(st.line.len))
	size := p.creditFor(ask)
	// Covered credit may exceed the room by one fetch, and no more.
	ahead := free <= 0 || size-free > int64(s.opts.FetchSize) && window > 0
	if ahead && !s.fitsAhead(st, size, window) {
		if free <= 0 {
			return false
		}
		ask.size = min(ask.size, s.opts.FetchSize)
		size, ahead = p.creditFor(ask), false
	}
	if f.latency > 0 && (st.fastest == nil || f.latency <= st.fastest.latency || s.now.Sub(st.fastestAt) >= paceMemory) {
		st.fastest, st.fastestAt = f, s.now
	}
	s.enter(p, granted)
	p.ask = ask
	st.lend(p, size, ahead)
	return true
}

// grantSlow is grantNext for the line of slow brokers.
func (s *scheduler) grantSlow(st *stream) bool {
	p := st.slowLine.first
	switch {
	case p == nil || s.setAside(p):
		return p != nil
	case !s.slow(st, p.fetcher):
		s.goFirst(p)
		return true
	}
	allowance := max(s.slowAllowance(), s.window(st, p.fetcher))
	ask := s.prepare(p, (allowance-st.ahead)/int64(st.slowLine.len))
	size := p.creditFor(ask)
	if st.budget.Room() <= 0 || !s.fitsAhead(st, size, allowance) {
		return false
	}
	s.enter(p, granted)
	p.ask = ask
	st.lend(p, size, true)
	return true
}

// setAside takes p out of its line if it cannot be fetched now.
func (s *scheduler) setAside(p *partition) bool {
	if !s.dropped(p) && s.blocked(p.fetcher) {
		s.enter(p, parked)
	}
	return p.state == gone || p.state == parked
}

// creditFor allows for an entry that a broker sends although it is too large.
func (p *partition) creditFor(ask partitionRequest) int64 {
	if p.wantsFirst {
		return int64(max(ask.size, p.entrySize))
	}
	return int64(ask.size)
}

// catchUpSize is how much to ask for: the whole backlog if it is known, so that
// partitions which are little behind share one request, and otherwise an even
// share of the room.
func (s *scheduler) catchUpSize(p *partition, share int64) int {
	limit := int64(s.opts.FetchSize)
	size := max(share, minProbe)
	if lag := p.end - p.offset; lag > 0 {
		backlog := min(lag, limit) * int64(p.bytesPerOffset)
		size = max(share, minAsk, backlog+backlog/4)
	}
	if p.starved {
		size = limit
	}
	// Before version 3, only the size asked for can make room for a large entry.
	if f := p.fetcher; !p.starved || f.version >= versionOversized {
		size = min(size, int64(f.requestLimit()))
	}
	return int(min(max(size, int64(p.entrySize)), limit))
}

// pollSize is how much to ask of a partition that has caught up. Few of them have
// data at once, so the room is overbooked.
func (s *scheduler) pollSize(p *partition) int {
	const overbooking = 4
	size := max(overbooking*s.opts.QueueBytes/int64(p.stream.members), minAsk, 2*int64(p.entrySize), int64(s.opts.MinBytes))
	if s.hot(p) {
		return s.opts.FetchSize
	}
	return int(min(size, int64(s.opts.FetchSize)))
}

// admit finds credit for an answer of size bytes, and reports whether there is any.
// A poll gets only room that nobody is in line for.
func (s *scheduler) admit(p *partition, size int64) bool {
	if size <= p.credit {
		return true
	}
	s.release(p)
	switch st := p.stream; {
	case st.free() > 0:
		st.lend(p, size, false)
	case p.state == fetching && s.fitsAhead(st, size, max(s.slowAllowance(), s.window(st, p.fetcher))):
		st.lend(p, size, true)
	default:
		return false
	}
	return true
}

// markLate takes the credit back from requests that are taking long, and from the
// partitions that are queued behind them. A lone broker keeps nobody waiting.
func (s *scheduler) markLate(f *fetcher) {
	for i := range f.conns {
		req := &f.conns[i].request
		if !f.conns[i].busy || req.late || req.lateAt.IsZero() || s.fetchers.len() == 1 || !s.reached(req.lateAt) {
			continue
		}
		req.late = true
		for _, pr := range req.partitions {
			p := pr.p
			if p.request != req {
				continue
			}
			size, ahead := p.credit, p.ahead
			if s.release(p); p.reading { // its memory is taken already
				p.stream.lend(p, size, ahead || s.fitsAhead(p.stream, size, s.slowAllowance()))
			}
		}
	}
}

// expectBy says when a request that holds credit will be late.
func (s *scheduler) expectBy(req *request) {
	if req.lateAt.IsZero() {
		req.lateAt = s.now.Add(slack + 2*req.conn.fetcher.latency)
		if s.fetchers.len() > 1 {
			s.remind(req.lateAt)
		}
	}
}
