package zksession

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	minFrame     = 16 // a reply header; the library panics on less
	maxFrame     = 128 << 20
	maxHandshake = 256
	minGranted   = 10 * time.Millisecond
	opSetWatches = 101
)

var errNotZooKeeper = errors.New("the answer is not ZooKeeper's (is it the right port, and does it need TLS?)")

// link is one socket as the library sees it. It bounds the handshake, learns
// the granted timeout from it, and checks frame lengths, which the library trusts.
type link struct {
	net.Conn
	addr          string
	onWatchesSent func()
	restored      atomic.Bool   // the library has dealt with the watches
	seen          *atomic.Int64 // the session's last transaction id
	since         int64         // the id from which watches are restored

	in        *bufio.Reader
	handshake time.Time     // its deadline
	granted   time.Duration // set by the handshake
	greeted   bool          // the handshake's reply has come
	left      int           // bytes of the current frame not yet read

	mu  sync.Mutex
	err error // the first failure
}

func newLink(conn net.Conn, addr string, handshake time.Time) *link {
	return &link{Conn: conn, addr: addr, in: bufio.NewReaderSize(conn, 32<<10), handshake: handshake}
}

func (l *link) Read(p []byte) (int, error) {
	if l.left == 0 {
		if err := l.nextFrame(); err != nil {
			return 0, l.fail(err)
		}
	}
	n, err := l.in.Read(p[:min(len(p), l.left)])
	l.left -= n
	if err != nil {
		return n, l.fail(err)
	}
	return n, nil
}

func (l *link) nextFrame() error {
	limit := uint32(maxFrame)
	if !l.greeted {
		limit = maxHandshake
		if err := l.SetReadDeadline(l.handshake); err != nil {
			return err
		}
	}
	head, err := l.in.Peek(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head)
	if size < minFrame || size > limit {
		return errNotZooKeeper
	}
	l.left = 4 + int(size)
	if l.greeted {
		return l.takeZxid()
	}
	// Length, protocol version, timeout, session id, password length, password.
	reply, err := l.in.Peek(l.left)
	if err != nil {
		return err
	}
	if len(reply) < 24 || int64(int32(binary.BigEndian.Uint32(reply[20:]))) > int64(len(reply)-24) {
		return errNotZooKeeper
	}
	l.granted = time.Duration(int32(binary.BigEndian.Uint32(reply[8:]))) * time.Millisecond
	if expired := binary.BigEndian.Uint64(reply[12:]) == 0; !expired && l.granted < minGranted {
		return errNotZooKeeper
	}
	l.greeted = true
	return nil
}

// takeZxid moves a reply's transaction id into seen, so that the library never
// learns one. It reads its own copy without a lock when it restores watches,
// and may do so after a reply on the new connection, which would hide the
// changes made in the outage. So such an early reply is not counted here either.
func (l *link) takeZxid() error {
	head, err := l.in.Peek(4 + minFrame) // length, request id, transaction id, error
	if err != nil {
		return err
	}
	isReply := int32(binary.BigEndian.Uint32(head[4:])) >= 0
	if zxid := int64(binary.BigEndian.Uint64(head[8:])); isReply && zxid > 0 && l.restored.Load() {
		l.seen.Store(zxid)
	}
	clear(head[8:16])
	return nil
}

// putZxid fills in the last transaction id where a request needs it, and reports
// whether the request restores watches.
func (l *link) putZxid(p []byte) bool {
	switch {
	case len(p) < 20:
	case !l.greeted: // length, protocol version, transaction id
		binary.BigEndian.PutUint64(p[8:], uint64(l.seen.Load()))
	case binary.BigEndian.Uint32(p[8:]) == opSetWatches: // length, request id, operation, transaction id
		if l.since == 0 { // many watches take several requests
			l.since = l.seen.Load()
		}
		binary.BigEndian.PutUint64(p[12:], uint64(l.since))
		return true
	}
	return false
}

// Write takes one whole request. It reports a failure only by closing the
// socket: told of one, the library answers the request twice, which blocks it
// for good if the request carried credentials.
func (l *link) Write(p []byte) (int, error) {
	restores := l.putZxid(p)
	if _, err := l.Conn.Write(p); err != nil {
		_ = l.fail(err)
	} else if restores {
		l.onWatchesSent()
	}
	return len(p), nil
}

func (l *link) Close() error {
	l.cut()
	return nil
}

// cut closes the socket, without the farewell of TLS, which can block.
func (l *link) cut() {
	conn := l.Conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.Close()
}

func (l *link) fail(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
	}
	l.cut()
	return err
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		return errConnectionLost
	}
	return l.err
}
