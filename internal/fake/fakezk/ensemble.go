package fakezk

import (
	"maps"
	"time"
)

// Follower is a link that behaves as a follower in an ensemble whose leader is
// the [Server].
//
// Only the leader expires sessions, and a request that a follower forwards does
// not count there as a sign of life. The follower notes which sessions it has
// heard from, and passes them on in its answer to the leader's next ping, which
// comes twice a tick. A real leader also rounds each expiry up to a whole tick;
// this one takes the worst case, in which that adds nothing.
type Follower struct{ *Link }

// NewFollower opens the address of a follower. The tick is ZooKeeper's tickTime.
func (s *Server) NewFollower(tick time.Duration) (Follower, error) {
	l, err := s.NewLink()
	if err != nil {
		return Follower{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.pingInterval = tick / 2
	return Follower{l}, nil
}

// Isolate cuts the follower off from the leader, but not from its clients. It
// goes on answering their pings, and their reads from the tree as it was. A write
// gets no answer, nor does anything behind it, and no watch fires. The leader
// hears no more of these sessions, and expires them.
func (f Follower) Isolate() {
	s := f.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.stale != nil {
		return
	}
	f.stale = s.tree.clone()
	for _, sess := range s.sessions {
		if sess.conn.link == f.Link {
			sess.passOn(time.Now())
			sess.nextPing = time.Time{}
		}
	}
}

// Rejoin ends an isolation. Like a real follower that has given its leader up,
// it first closes its clients' connections.
func (f Follower) Rejoin() {
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	if f.stale != nil {
		f.stale = nil
		f.hangUp()
	}
}

// serveStale is serve on an isolated follower.
func (s *Server) serveStale(c *conn, d *decoder) {
	if c.session == nil || c.waiting {
		return
	}
	xid, op := d.int32(), d.int32()
	var body encoder
	result := ok
	switch op {
	case opPing:
	case opExists, opGetData, opGetChildren, opGetChildren2:
		result = c.link.stale.read(op, d.string(), &body)
	default:
		c.waiting = true
		return
	}
	c.reply(xid, c.link.stale.zxid, result, body)
}

func (t *tree) clone() *tree {
	copied := &tree{nodes: make(map[string]*node, len(t.nodes)), zxid: t.zxid}
	for p, n := range t.nodes {
		twin := *n
		twin.children = maps.Clone(n.children)
		copied.nodes[p] = &twin
	}
	return copied
}

// Suspend is the loss of the quorum, or a restart of all servers. Every link
// hangs up on its clients, and no session expires until [Server.Resume].
func (s *Server) Suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspended = true
	for _, l := range s.links {
		l.hangUp()
	}
}

// Resume ends a suspension. As a new leader does, it gives every session its
// whole timeout again.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspended = false
	for _, sess := range s.sessions {
		sess.touch()
	}
}
