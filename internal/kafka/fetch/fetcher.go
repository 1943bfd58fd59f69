package fetch

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

const (
	// maxRequestBytes bounds what one request asks for, beyond its first
	// partition and the least sizes. Fetch before v3 has no limit of its own.
	maxRequestBytes = 256 << 20
	// joinWait is the length of a short poll.
	joinWait = 10 * time.Millisecond
	// joinWaitEach lengthens it, since its cost grows with its partitions.
	joinWaitEach = 20 * time.Microsecond
	// lateAfter is how long a broker may tie up room that others could fill.
	lateAfter = 200 * time.Millisecond
)

type fetcherKey struct {
	leader broker.Node
	index  uint32
}

// fetcher serves some of one broker's partitions.
type fetcher struct {
	fetcherKey
	m    *Manager
	ctx  context.Context // ends when the fetcher is no longer needed
	stop context.CancelFunc

	// With two drain lanes, the broker looks up one answer while it sends another.
	drains     [2]lane
	poll, join lane
	seekWake   signal

	ready    []*partition // granted room; for a drain lane
	caughtUp []*partition // for the poll or the join lane
	seekers  []*partition // waiting for an end of their log to be looked up
	seeking  time.Time    // when the lookup in progress began
	// While a drain lane is late, its partitions hold no room, and those
	// whose turn comes are parked.
	late   bool
	parked []*partition
	// unused counts the rounds of upkeep since it last had a partition.
	unused int
}

// fetcherFor starts the fetcher if need be.
func (m *Manager) fetcherFor(tp kafka.TopicPartition, leader broker.Node) *fetcher {
	spread := crc32.ChecksumIEEE([]byte(tp.Topic)) + uint32(tp.Partition)
	key := fetcherKey{leader, spread % uint32(min(m.opts.Fetchers, 1<<16))}
	if f := m.fetchers[key]; f != nil {
		return f
	}
	f := &fetcher{fetcherKey: key, m: m, seekWake: newSignal()}
	f.ctx, f.stop = context.WithCancel(m.ctx)
	for i := range f.drains {
		f.drains[i] = lane{f: f, wake: newSignal(), plan: f.planDrain, drains: true}
	}
	f.poll = lane{f: f, wake: newSignal(), plan: f.planPoll}
	f.join = lane{f: f, wake: newSignal(), plan: f.planJoin}
	for _, work := range []func(){f.drains[0].run, f.drains[1].run, f.poll.run, f.join.run, f.seek} {
		m.workers.Go(work)
	}
	m.fetchers[key] = f
	return f
}

// wakeDrain prefers the first lane, so that the second connects only under load.
func (f *fetcher) wakeDrain() {
	if f.drains[0].current == nil {
		f.drains[0].wake.send()
	} else {
		f.drains[1].wake.send()
	}
}

// planDrain asks for what has been granted.
func (f *fetcher) planDrain(req *request) {
	var later []*partition
	total := 0
	if i := slices.IndexFunc(f.ready, func(p *partition) bool { return p.oversized }); i > 0 {
		first := f.ready[i]
		copy(f.ready[1:], f.ready[:i])
		f.ready[0] = first
	}
	for _, p := range f.ready {
		switch {
		case p.dead():
			f.m.forget(p)
			f.m.wake.send()
		case len(req.asks) > 0 && (p.oversized || p.granted > maxRequestBytes-total):
			later = append(later, p)
		default:
			total += p.granted
			req.add(p, p.granted)
		}
	}
	clear(f.ready)
	f.ready = append(f.ready[:0], later...)
}

// planPoll asks for all that have caught up, those in a short poll included.
func (f *fetcher) planPoll(req *request) {
	if short := f.join.current; short != nil {
		for _, a := range short.asks {
			if a.p.request == short && !a.p.busy {
				a.p.request = nil
				f.caughtUp = append(f.caughtUp, a.p)
			}
		}
	}
	f.addCaughtUp(req)
	req.wait = f.m.opts.MaxWait
}

// planJoin asks for those that the long poll in flight has missed.
func (f *fetcher) planJoin(req *request) {
	if !f.poll.waiting() {
		return
	}
	f.addCaughtUp(req)
	req.wait = f.m.opts.MaxWait
	if f.m.opts.MinBytes == 1 { // otherwise the user prefers few requests to low latency
		req.wait = min(req.wait, joinWait+time.Duration(len(req.asks))*joinWaitEach)
	}
}

func (f *fetcher) addCaughtUp(req *request) {
	opts := &f.m.opts
	limit := int64(min(opts.FetchSize, max(maxRequestBytes/max(len(f.caughtUp), 1), minAsk)))
	for _, p := range f.caughtUp {
		if !p.dead() {
			req.add(p, int(min(max(p.stream.pollSize(), int64(max(p.need, opts.MinBytes))), limit)))
		}
	}
	clear(f.caughtUp)
	f.caughtUp = f.caughtUp[:0]
	req.minBytes = opts.MinBytes
}

// watch has p polled.
func (f *fetcher) watch(p *partition) {
	f.caughtUp = append(f.caughtUp, p)
	if f.poll.current == nil {
		f.poll.wake.send()
	} else if f.poll.waiting() {
		f.join.wake.send()
	}
}

// markLate frees the room held for a drain request that is taking long, and
// for the partitions queued behind it. Its answer is still accepted.
func (f *fetcher) markLate(l *lane) {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	req := l.current
	if req == nil {
		return
	}
	f.late = true
	for _, a := range req.asks {
		if a.p.request == req {
			a.p.release()
		}
	}
	for _, p := range f.ready {
		p.release()
	}
	f.parked, f.ready = append(f.parked, f.ready...), nil
	f.m.wake.send()
}

func (f *fetcher) endLate() {
	f.late = false
	for _, p := range f.parked {
		p.getInLine()
	}
	f.parked = nil
}
