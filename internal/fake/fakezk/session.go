package fakezk

import (
	"bytes"
	"crypto/rand"
	"time"
)

type session struct {
	id       int64
	password []byte
	timeout  time.Duration
	deadline time.Time
	nextPing time.Time // when a follower will tell the leader of it; zero if it has no news
	timer    *time.Timer
	conn     *conn // the latest, which may be closed
}

// connect answers a connection's first packet.
func (s *Server) connect(c *conn, d *decoder) {
	d.int32() // protocol version
	seen, timeout := d.int64(), time.Duration(d.int32())*time.Millisecond
	id, password := d.int64(), d.bytes()
	if d.short || seen > s.tree.zxid {
		// A client that has seen a later state must try another server.
		c.close()
		return
	}
	timeout = min(max(timeout, minTimeout), maxTimeout)
	sess := s.sessions[id]
	switch {
	case id == 0:
		s.lastSession++
		s.tree.zxid++
		sess = &session{id: s.lastSession, password: []byte(rand.Text()[:16])}
		sess.timer = time.AfterFunc(timeout, func() { s.expireIfSilent(sess) })
		s.sessions[sess.id] = sess
	case sess == nil || !bytes.Equal(password, sess.password):
		c.greet(&session{password: make([]byte, 16)}) // the zero session means "expired"
		c.finish()
		return
	case sess.conn.link.reachable():
		sess.conn.close()
	}
	sess.timeout, sess.conn, c.session = timeout, c, sess
	sess.touch()
	c.greet(sess)
}

func (c *conn) greet(sess *session) {
	var e encoder
	e.int32(0)
	e.int32(int32(sess.timeout.Milliseconds()))
	e.int64(sess.id)
	e.bytes(sess.password)
	if !c.link.server.before34 {
		e = append(e, 0) // not read-only
	}
	c.send(e)
}

func (sess *session) touch() {
	sess.deadline = time.Now().Add(sess.timeout)
	sess.timer.Reset(sess.timeout)
}

// heardOn counts a request as a sign of life: at once, or on a [Follower] at the
// leader's next ping.
func (sess *session) heardOn(l *Link) {
	if l.pingInterval == 0 {
		sess.touch()
		return
	}
	now := time.Now()
	sess.passOn(now)
	sess.nextPing = now.Truncate(l.pingInterval).Add(l.pingInterval)
}

// passOn moves the deadline if the follower has by now answered the leader's ping.
func (sess *session) passOn(now time.Time) {
	if sess.nextPing.IsZero() || sess.nextPing.After(now) {
		return
	}
	if deadline := sess.nextPing.Add(sess.timeout); deadline.After(sess.deadline) {
		sess.deadline = deadline
		sess.timer.Reset(deadline.Sub(now))
	}
	sess.nextPing = time.Time{}
}

func (s *Server) expireIfSilent(sess *session) {
	s.mu.Lock()
	defer s.unlock()
	if s.closed || s.suspended || s.sessions[sess.id] != sess {
		return
	}
	now := time.Now()
	if sess.passOn(now); !now.Before(sess.deadline) {
		s.expire(sess)
	}
}

// Expire ends a session now, as its timeout would, and reports whether it was
// alive. The client finds out when it reconnects.
func (s *Server) Expire(id int64) bool {
	s.mu.Lock()
	defer s.unlock()
	sess := s.sessions[id]
	if sess != nil {
		s.expire(sess)
	}
	return sess != nil
}

func (s *Server) expire(sess *session) {
	if sess.conn.link.reachable() {
		sess.conn.close()
	}
	s.end(sess, true)
}

// end forgets a session and deletes its ephemeral nodes.
func (s *Server) end(sess *session, expired bool) {
	sess.timer.Stop()
	delete(s.sessions, sess.id)
	tx := s.tree.begin()
	tx.session, tx.closing, tx.expiry = sess.id, true, expired
	for p, n := range s.tree.nodes {
		if n.owner == sess.id {
			tx.delete(p, anyVersion)
		}
	}
	s.commit(tx)
}

// LinkOf returns the link that a live session last came through, or nil.
func (s *Server) LinkOf(id int64) *Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sess := s.sessions[id]; sess != nil {
		return sess.conn.link
	}
	return nil
}
