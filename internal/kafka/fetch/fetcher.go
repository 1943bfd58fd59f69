package fetch

import (
	"hash/crc32"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

const (
	// maxRequestBytes bounds what one request asks for, beyond its first
	// partition and the least sizes. Fetch before v3 has no limit of its own.
	maxRequestBytes = 256 << 20

	// A short poll lasts shortWait, plus shortWaitEach for each partition, since
	// its cost grows with them. While nothing happens it grows to maxShortWait.
	shortWait     = 10 * time.Millisecond
	shortWaitEach = 20 * time.Microsecond
	maxShortWait  = 100 * time.Millisecond
	// maxLongWait bounds a long poll, because a broker's silence shows only after it.
	maxLongWait = 5 * time.Second

	// A partition is hot for hotFor after two answers with data within that time,
	// if its fetcher has more than manyPartitions.
	hotFor         = 200 * time.Millisecond
	manyPartitions = 32
)

// The connections of a fetcher. Each is opened when first needed. With two for
// catching up, the broker looks up one answer while it sends another; a far
// broker gets all.
const (
	longPoll = iota
	shortPoll
	catchUp
	nearConns = catchUp + 2
	farConns  = catchUp + 4
	// far is the round trip from which a broker gets farConns.
	far = 5 * time.Millisecond
)

type fetcherKey struct {
	node  broker.Node
	index uint32
}

// fetcher serves some of one broker's partitions.
type fetcher struct {
	fetcherKey
	quota   *quota
	conns   [farConns]fetchConn
	members int
	touched bool
	retired bool
	usedAt  time.Time

	seeking, parked, granted, caughtUp list
	inquiry                            *inquiry // the one in flight

	version int16 // of Fetch, as last used; -1 if unknown
	// latency is how long a whole catch-up request has taken of late, and roundTrip
	// how soon its answer begins at best. Both are 0 if unknown.
	latency, roundTrip time.Duration
	// When the long poll, and when any poll, last had something new.
	longNewsAt, newsAt time.Time
	silentSince        time.Time // zero unless an answer is overdue
}

// fetchConn is the scheduler's side of a connection, which carries one request
// at a time.
type fetchConn struct {
	fetcher *fetcher
	role    int
	busy    bool
	request request
	// wasEarly says that the last poll came back early and empty.
	wasEarly  bool
	idleUntil time.Time
}

// fetcherFor makes the fetcher if need be.
func (s *scheduler) fetcherFor(tp kafka.TopicPartition, node broker.Node) *fetcher {
	spread := crc32.ChecksumIEEE([]byte(tp.Topic)) + uint32(tp.Partition)
	key := fetcherKey{node, spread % uint32(min(s.opts.Fetchers, 1<<16))}
	if f := s.fetchers.get(key); f != nil {
		return f
	}
	if s.quotas[node] == nil {
		s.quotas[node] = newQuota()
	}
	f := &fetcher{fetcherKey: key, quota: s.quotas[node], version: -1, usedAt: s.now}
	for i := range f.conns {
		f.conns[i] = fetchConn{fetcher: f, role: min(i, catchUp)}
	}
	s.fetchers.add(key, f)
	return f
}

func (s *scheduler) setFetcher(p *partition, f *fetcher) {
	if p.fetcher != nil {
		p.fetcher.members--
	}
	if p.fetcher = f; f != nil {
		f.members++
	}
}

// retire ends a fetcher that has no partitions.
func (s *scheduler) retire(f *fetcher) {
	f.retired = true
	s.fetchers.remove(f.fetcherKey)
	s.out.retired = append(s.out.retired, f)
	if !f.quota.remembers(s.now) {
		delete(s.quotas, f.node)
	}
}

// blocked reports whether credit would be wasted on f.
func (s *scheduler) blocked(f *fetcher) bool {
	for i := range f.conns {
		if c := &f.conns[i]; c.busy && c.request.late {
			return true
		}
	}
	return !s.reached(f.quota.pausedUntil)
}

// dispatch fills the fetcher's idle connections.
func (s *scheduler) dispatch(f *fetcher) {
	s.inquire(f)
	if s.blocked(f) {
		for p := range f.granted.all() {
			s.enter(p, parked)
		}
	} else {
		for f.parked.last != nil {
			s.goFirst(f.parked.last)
		}
	}
	if f.granted.len+f.caughtUp.len == 0 || !s.reached(f.quota.pausedUntil) {
		return
	}
	conns := f.conns[:nearConns]
	if f.roundTrip >= far {
		conns = f.conns[:]
	}
	for i := range conns {
		c := &conns[i]
		if c.busy || !s.reached(c.idleUntil) {
			continue
		}
		req := c.request.reset(c, s.now)
		switch c.role {
		case longPoll:
			s.planLongPoll(req)
		case shortPoll:
			s.planShortPoll(req)
		default:
			s.planCatchUp(req)
		}
		if c.busy = len(req.partitions) > 0; c.busy {
			if !s.now.Before(s.noRackUntil) {
				req.rack = s.opts.Rack
			}
			s.out.requests = append(s.out.requests, req)
		}
	}
}

// put makes p part of req.
func (s *scheduler) put(req *request, p *partition, next state, ask partitionRequest) {
	s.enter(p, next)
	p.request = req
	ask.p, ask.TopicPartition, ask.route = p, p.TopicPartition, p.route
	ask.from, ask.end, ask.recheck, ask.lastEpoch = p.offset, p.end, p.recheck, noEpoch
	if ask.purpose == reading && p.trustsEpoch() {
		ask.lastEpoch = p.landmark.LeaderEpoch
	}
	req.partitions = append(req.partitions, ask)
	req.maxBytes += ask.size
}

// planCatchUp asks for what has been granted.
func (s *scheduler) planCatchUp(req *request) {
	f := req.conn.fetcher
	for p := range f.granted.all() {
		if !s.dropped(p) && p.wantsFirst {
			s.put(req, p, fetching, p.ask)
			break
		}
	}
	for p := range f.granted.all() {
		if s.dropped(p) || p.wantsFirst {
			continue
		}
		if len(req.partitions) > 0 && req.maxBytes+p.ask.size > f.requestLimit() {
			break
		}
		s.put(req, p, fetching, p.ask)
	}
	if len(req.partitions) > 0 {
		s.expectBy(req)
	}
}

// planLongPoll asks for all that have caught up and are not hot, those in a short
// poll included.
func (s *scheduler) planLongPoll(req *request) {
	f := req.conn.fetcher
	if short := &f.conns[shortPoll]; short.busy {
		for _, pr := range short.request.partitions {
			if p := pr.p; p.request == &short.request && !p.reading && !s.hot(p) {
				s.enter(p, caughtUp)
			}
		}
	}
	s.planPoll(req, false)
	if s.opts.MinBytes == 1 {
		// The broker answers at the first message, so a longer wait delays none.
		if s.opts.StretchWait {
			req.wait = max(req.wait, s.now.Sub(f.longNewsAt))
		}
		req.wait = min(req.wait, maxLongWait)
	}
}

// planShortPoll asks for the hot partitions, and for those that the long poll in
// flight has missed.
func (s *scheduler) planShortPoll(req *request) {
	f := req.conn.fetcher
	s.planPoll(req, true)
	if s.opts.MinBytes == 1 { // otherwise the user prefers few requests to low latency
		idle := min(s.now.Sub(f.newsAt)/4, maxShortWait)
		req.wait = min(req.wait, max(idle, shortWait+time.Duration(len(req.partitions))*shortWaitEach))
	}
}

func (s *scheduler) planPoll(req *request, short bool) {
	f := req.conn.fetcher
	long := &f.conns[longPoll]
	missed := long.busy && !long.request.answered
	limit := max(maxRequestBytes/max(f.caughtUp.len, 1), minAsk)
	if f.version < versionOversized { // there is no limit for the whole request
		limit = min(limit, f.requestLimit())
	}
	for p := range f.caughtUp.all() {
		if !s.dropped(p) && (s.hot(p) == short || short && missed) {
			s.put(req, p, polling, partitionRequest{offset: p.offset, size: min(s.pollSize(p), limit)})
		}
	}
	req.wait, req.minBytes = s.opts.MaxWait, s.opts.MinBytes
	req.maxBytes = min(req.maxBytes, max(f.requestLimit(), s.opts.MinBytes))
}

func (s *scheduler) hot(p *partition) bool {
	return s.now.Before(p.hotUntil) && p.fetcher.members > manyPartitions && s.opts.MinBytes == 1
}

// measure takes in the times of a catch-up request.
func (f *fetcher) measure(first, whole time.Duration) {
	first, whole = max(first, 1), max(whole, 1)
	if f.latency == 0 {
		f.latency, f.roundTrip = whole, first
	}
	f.latency += (whole - f.latency) / 4
	// A busy broker is not a far one, so the round trip rises only slowly.
	f.roundTrip = min(first, f.roundTrip+f.roundTrip/16+1)
}
