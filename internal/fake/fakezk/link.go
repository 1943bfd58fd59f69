package fakezk

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"time"
)

// Link is one address of a server. Give a client a link of its own to cut it
// off, across reconnects and new sessions, without touching the others.
type Link struct {
	server   *Server
	listener net.Listener
	conns    map[*conn]struct{}
	cut      bool

	pingInterval time.Duration // of the leader's pings, for a follower
	stale        *tree         // what an isolated follower knows
}

// NewLink opens another address. It lasts until the server is closed.
func (s *Server) NewLink() (*Link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the in-process ZooKeeper is closed")
	}
	listener, err := s.listen()
	if err != nil {
		return nil, fmt.Errorf("start the in-process ZooKeeper: %w", err)
	}
	l := &Link{server: s, listener: listener, conns: map[*conn]struct{}{}}
	s.links = append(s.links, l)
	s.wg.Go(l.accept)
	return l, nil
}

// Addr returns the link's host:port.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Cut silences the link as a network partition would: connections, new ones
// too, stay open and carry nothing. Their sessions expire in their own time.
func (l *Link) Cut() {
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	l.cut = true
}

// Restore ends a cut. It closes the connections that lost data to it, so that
// their clients reconnect.
func (l *Link) Restore() {
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	if l.cut {
		l.cut = false
		l.hangUp()
	}
}

// Disconnect closes the link's connections and leaves their sessions alive.
func (l *Link) Disconnect() {
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	l.hangUp()
}

// ExpireSessions ends every session that last came through this link, and
// returns how many there were.
func (l *Link) ExpireSessions() int {
	s := l.server
	s.mu.Lock()
	defer s.unlock()
	n := 0
	for _, sess := range s.sessions {
		if sess.conn.link == l {
			s.expire(sess)
			n++
		}
	}
	return n
}

// reachable reports whether the server can close the link's connections.
func (l *Link) reachable() bool { return !l.cut && l.stale == nil }

func (l *Link) hangUp() {
	for c := range l.conns {
		c.close()
	}
}

func (l *Link) accept() {
	s := l.server
	for {
		socket, err := l.listener.Accept()
		if err != nil {
			return
		}
		c := &conn{link: l, socket: socket, wake: make(chan struct{}, 1)}
		s.mu.Lock()
		l.conns[c] = struct{}{}
		if s.closed || s.suspended {
			c.close()
		}
		s.mu.Unlock()
		s.wg.Go(c.read)
		s.wg.Go(c.write)
	}
}

// conn is one client connection. Replies and events join one queue while the
// server is locked, which gives them ZooKeeper's order.
type conn struct {
	link    *Link
	socket  net.Conn
	session *session
	queue   encoder
	wake    chan struct{}
	waiting bool // for a leader that will not answer
	done    bool // nothing more is served or queued
}

func (c *conn) read() {
	s, r := c.link.server, bufio.NewReader(c.socket)
	for {
		d, err := readFrame(r)
		s.mu.Lock()
		switch {
		case err != nil:
			c.close()
		case c.done || c.link.cut:
		case c.link.stale != nil:
			s.serveStale(c, d)
		case c.session == nil:
			s.connect(c, d)
		default:
			s.serve(c, d)
		}
		s.unlock()
		if err != nil {
			return
		}
	}
}

func (c *conn) write() {
	defer func() { _ = c.socket.Close() }()
	for range c.wake {
		c.link.server.mu.Lock()
		out, done := c.queue, c.done
		c.queue = nil
		c.link.server.mu.Unlock()
		if _, err := c.socket.Write(out); err != nil || done {
			return
		}
	}
}

func (c *conn) send(packet encoder) {
	if !c.done && !c.link.cut {
		c.queue.bytes(packet)
		c.wakeWriter()
	}
}

func (c *conn) reply(xid int32, zxid int64, result code, body encoder) {
	var e encoder
	e.int32(xid)
	e.int64(zxid)
	e.int32(int32(result))
	c.send(append(e, body...))
}

func (c *conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// finish closes the connection once its queue is written.
func (c *conn) finish() {
	c.done = true
	c.link.server.dropWatches(c)
	c.wakeWriter()
}

func (c *conn) close() {
	c.finish()
	_ = c.socket.Close()
	delete(c.link.conns, c)
}
