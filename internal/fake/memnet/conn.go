package memnet

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// packetSize is how much arrives at a time when the rate is limited.
const packetSize = 1400

type connection struct {
	network        *Network
	path           path
	client, server socket
	reset          bool
	forgotten      bool // see [Link.BlackHole]
}

// socket is one end of a connection.
type socket struct {
	*connection
	peer   *socket
	addr   *net.TCPAddr
	heldBy fault // the faults that keep data from this end

	changed                     sync.Cond
	timer                       *time.Timer // signals changed
	inbox                       []packet
	busyUntil                   time.Time // when the last packet to this end has been sent
	readDeadline, writeDeadline time.Time
	closed                      bool
}

// packet is data on its way. Without data it is the end of the stream.
type packet struct {
	data []byte
	due  time.Time
}

func newConnection(n *Network, way path, to *net.TCPAddr) *connection {
	const anyClientPort = 50000
	c := &connection{network: n, path: way}
	c.client = socket{connection: c, peer: &c.server, addr: loopback(anyClientPort), heldBy: stalled | repliesStalled}
	c.server = socket{connection: c, peer: &c.client, addr: to, heldBy: stalled}
	c.client.changed.L, c.server.changed.L = &n.mu, &n.mu
	return c
}

func (s *socket) LocalAddr() net.Addr  { return s.addr }
func (s *socket) RemoteAddr() net.Addr { return s.peer.addr }

func (s *socket) Read(b []byte) (int, error) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	for {
		now := time.Now()
		if err := s.failure("read", s.readDeadline, now); err != nil || len(b) == 0 {
			return 0, err
		}
		wake := s.readDeadline
		if len(s.inbox) > 0 && !s.forgotten && !s.path.has(s.heldBy) {
			due := s.inbox[0].due
			if !due.After(now) {
				return s.take(b, now)
			}
			if wake.IsZero() || due.Before(wake) {
				wake = due
			}
		}
		s.wait(wake)
	}
}

// take moves into b what has arrived, which is at least one packet.
func (s *socket) take(b []byte, now time.Time) (int, error) {
	if s.inbox[0].data == nil {
		return 0, io.EOF
	}
	n := 0
	for n < len(b) && len(s.inbox) > 0 && s.inbox[0].data != nil && !s.inbox[0].due.After(now) {
		p := &s.inbox[0]
		copied := copy(b[n:], p.data)
		n += copied
		if p.data = p.data[copied:]; len(p.data) == 0 {
			p.data, s.inbox = nil, s.inbox[1:]
		}
	}
	return n, nil
}

// wait returns when something has changed, or at a time unless that is zero.
func (s *socket) wait(until time.Time) {
	switch {
	case until.IsZero():
	case s.timer == nil:
		s.timer = time.AfterFunc(time.Until(until), func() {
			s.network.mu.Lock()
			defer s.network.mu.Unlock()
			s.changed.Broadcast()
		})
	default:
		s.timer.Reset(time.Until(until))
	}
	s.changed.Wait()
}

func (s *socket) Write(b []byte) (int, error) {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	now := time.Now()
	if err := s.failure("write", s.writeDeadline, now); err != nil || len(b) == 0 {
		return 0, err
	}
	size := len(b)
	if s.path.rate() > 0 {
		size = packetSize
	}
	for data := range slices.Chunk(slices.Clone(b), size) {
		s.peer.deliver(data, now)
	}
	return len(b), nil
}

func (s *socket) deliver(data []byte, now time.Time) {
	if s.closed || s.forgotten {
		return
	}
	if s.busyUntil.Before(now) {
		s.busyUntil = now
	}
	if rate := s.path.rate(); rate > 0 {
		s.busyUntil = s.busyUntil.Add(time.Duration(len(data)) * time.Second / time.Duration(rate))
	}
	s.inbox = append(s.inbox, packet{data, s.busyUntil.Add(s.path.latency())})
	s.changed.Broadcast()
}

func (s *socket) failure(op string, deadline, now time.Time) error {
	switch {
	case s.closed:
		return opError(op, s.peer.addr, net.ErrClosed)
	case s.reset:
		return opError(op, s.peer.addr, os.NewSyscallError(op, syscall.ECONNRESET))
	case !deadline.IsZero() && !now.Before(deadline):
		return opError(op, s.peer.addr, os.ErrDeadlineExceeded)
	}
	return nil
}

func (s *socket) Close() error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	if s.closed {
		return opError("close", s.peer.addr, net.ErrClosed)
	}
	s.close()
	return nil
}

func (s *socket) close() {
	s.closed, s.inbox = true, nil
	if s.timer != nil {
		s.timer.Stop()
	}
	s.changed.Broadcast()
	s.peer.deliver(nil, time.Now())
	if s.peer.closed {
		s.network.conns = slices.DeleteFunc(s.network.conns, func(c *connection) bool { return c == s.connection })
	}
}

func (s *socket) SetDeadline(t time.Time) error {
	_ = s.SetWriteDeadline(t)
	return s.SetReadDeadline(t)
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	s.readDeadline = t
	s.changed.Broadcast()
	return nil
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.network.mu.Lock()
	defer s.network.mu.Unlock()
	s.writeDeadline = t
	return nil
}
