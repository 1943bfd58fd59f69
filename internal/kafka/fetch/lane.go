package fetch

import (
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// idlePause keeps a broker that answers polls early and empty from making us spin.
const idlePause = 50 * time.Millisecond

// lane makes one request at a time on a connection of its own.
type lane struct {
	f    *fetcher
	wake signal
	plan func(*request) // fills the next request; called with the mutex held
	// drains says that the lane's partitions have been granted room.
	drains bool

	// Only the lane's goroutine writes these, with the mutex held.
	current *request
	conn    *conn

	// throttle is how long the broker said that it would ignore us.
	throttle time.Duration
}

// waiting reports whether a request is out and its answer has not begun.
func (l *lane) waiting() bool { return l.current != nil && !l.current.answered }

func (l *lane) run() {
	f := l.f
	defer l.hangUp()
	req := new(request)
	late := time.AfterFunc(lateAfter, func() { f.markLate(l) })
	late.Stop()
	wasEarly := false
	for f.ctx.Err() == nil {
		if !l.begin(req) {
			l.wake.wait(f.ctx)
			continue
		}
		if l.drains {
			late.Reset(lateAfter)
		}
		news, err := l.exchange(req)
		late.Stop()
		if l.finish(req, err) {
			l.hangUp()
			continue
		}
		early := !news && time.Since(req.started) < req.wait/2
		if early && wasEarly { // once is normal, as when a log starts a new segment
			sleep(f.ctx, min(req.wait, idlePause))
		}
		wasEarly = early
	}
}

// begin plans a request, and reports whether there is anything to ask.
func (l *lane) begin(req *request) bool {
	l.f.m.mu.Lock()
	defer l.f.m.mu.Unlock()
	req.reset()
	l.plan(req)
	if len(req.asks) == 0 {
		return false
	}
	l.current, req.started = req, time.Now()
	return true
}

// exchange sends req and hands out the response. It reports whether that held
// any data or error.
func (l *lane) exchange(req *request) (news bool, err error) {
	m := l.f.m
	if l.conn == nil {
		c, err := dial(l.f.ctx, m.cluster, l.f.leader.Addr, m.opts.ClientID)
		if err != nil {
			return false, err
		}
		m.mu.Lock()
		l.conn = c
		m.mu.Unlock()
	}
	news, err = l.roundTrip(req)
	if err != nil {
		return false, fmt.Errorf("fetch from broker %s: %w", l.f.leader.Addr, err)
	}
	return news, nil
}

func (l *lane) roundTrip(req *request) (news bool, err error) {
	m, c := l.f.m, l.conn
	sent := time.Now()
	size, err := c.send(req.build(c.version, m.isolation()), m.opts.SocketTimeout, req.wait+l.throttle)
	if err != nil {
		return false, err
	}
	m.mu.Lock()
	req.answered = true
	m.mu.Unlock()

	resp := response{in: c.in, left: size, version: c.version}
	n := 0
	for s := range resp.shares() {
		if a := req.find(n, s.TopicPartition); a != nil {
			news = news || s.size > 0 || s.code != 0
			l.receive(req, a, s, &resp)
		}
		n++
	}
	if resp.err != nil {
		return false, resp.err
	}
	l.throttle = resp.throttle
	if m.opts.OnResponse != nil {
		m.opts.OnResponse(feed.Response{
			Broker: l.f.leader.Addr, Bytes: size, Elapsed: time.Since(sent), Throttle: resp.throttle,
		})
	}
	return news, nil
}

// receive deals with one partition's share of a response.
func (l *lane) receive(req *request, a *ask, s *share, resp *response) {
	m, p := l.f.m, a.p
	m.mu.Lock()
	wanted := p.request == req && !p.dead()
	if wanted {
		p.busy = true
	}
	m.mu.Unlock()
	if !wanted {
		return
	}

	hasRoom := l.drains || p.stream.budget.Room() > 0 // a poll takes its chance
	next, cause := m.deliver(req, a, s, resp, hasRoom)
	if resp.err != nil {
		return // finish takes the partition back
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	p.request, p.busy = nil, false
	p.release()
	if next != findLeader && next != lookUpEnd {
		p.trouble, p.refusedBy = trouble{}, broker.Node{}
	}
	m.route(p, next, cause)
	m.grant(p.stream)
}

func (m *Manager) route(p *partition, next step, cause error) {
	switch next {
	case poll:
		p.fetcher.watch(p)
	case drain:
		p.getInLine()
	case rest:
		m.rest(p)
	case lookUpEnd:
		p.fetcher.addSeeker(p)
	case findLeader:
		m.lose(p, cause)
	case forget:
		m.forget(p)
	}
}

// finish takes back the partitions that got no answer. It reports whether the
// connection is spent.
func (l *lane) finish(req *request, err error) (spent bool) {
	f, m := l.f, l.f.m
	if err != nil && f.ctx.Err() == nil {
		m.opts.Logger.Debug("a fetch ended early", "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l.current = nil
	next := poll
	switch {
	case req.cut:
	case err != nil:
		next = findLeader
	case l.drains:
		next = rest // a broker that throttles leaves partitions out
	}
	changed := false
	for _, a := range req.asks {
		if p := a.p; p.request == req {
			p.request, p.busy, changed = nil, false, true
			p.release()
			if !p.dead() {
				m.route(p, next, err)
			}
		}
	}
	if l.drains && f.late {
		f.endLate()
		changed = true
	}
	if changed {
		m.grantAll()
	}
	return err != nil || req.cut
}

func (l *lane) hangUp() {
	l.f.m.mu.Lock()
	c := l.conn
	l.conn = nil
	l.f.m.mu.Unlock()
	if c != nil {
		c.close()
	}
}
