package zksession

// This file holds all that works around github.com/go-zookeeper/zk v1.0.4. A test
// fails when go.mod names another version, so that each point is looked at again.
// That library:
//
//   - opens a new session after an expiry, and sends the queued requests under
//     it (Session.dial);
//   - resolves names once, fails if one does not resolve, and waits many session
//     timeouts for a silent server (hostProvider, link.nextFrame);
//   - takes a second to close without a server (Session.stopLibrary);
//   - trusts the lengths of frames, does not tell the granted timeout, and cannot
//     tell a server without multis from one with them (link.nextFrame);
//   - gives up on a long answer that is still arriving (link.Read);
//   - can miss changes when it restores watches (link.takeZxid, link.restoreFrom);
//   - answers a request twice if writing it fails (link.Write);
//   - logs to the global logger (libraryLog).
//
// Two more shape the whole package: its calls cannot be cancelled (call.go), and
// it holds memory for every request for a watch until that fires (watch.go).

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	minFrame     = 16 // a reply header; the library panics on less
	maxFrame     = 128 << 20
	maxHandshake = 256
	minGranted   = 10 * time.Millisecond
	opSetWatches = 101
	// splitWatches is a size from which a request that restores watches may be one
	// of several: the library fills each up to 128 KB.
	splitWatches = 120 << 10
	// closeWait bounds the wait for the server to confirm a close.
	closeWait = time.Second
	parkTime  = 5 * time.Millisecond
)

var errNotZooKeeper = errors.New("the answer is not ZooKeeper's (is it the right port, and does it need TLS?)")

// startLibrary connects in the background, and stops the library when the session ends.
func (s *Session) startLibrary() error {
	conn, events, err := zk.Connect(s.ensemble.Hosts, s.opts.SessionTimeout,
		zk.WithHostProvider(hostProvider{s}), zk.WithDialer(s.dial), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(libraryLog{s.opts.Logger}), zk.WithLogInfo(false))
	if err != nil {
		return err
	}
	s.conn = conn
	go s.stopLibrary(events)
	return nil
}

// stopLibrary waits for the session to end. The library's Close queues a request
// and waits a second for an answer. Without a server, only its connecting
// goroutine can give one, if it finds the request on its way out. So dial parks
// that goroutine for a moment, and Close is called meanwhile.
func (s *Session) stopLibrary(events <-chan zk.Event) {
	defer close(s.finished)
	<-s.ctx.Done()
	s.mu.Lock()
	link, up := s.link, s.up
	if s.outage != nil {
		s.outage.Stop()
	}
	s.mu.Unlock()

	if up {
		cut := time.AfterFunc(closeWait, link.cut)
		s.conn.Close()
		cut.Stop()
		link.cut()
	} else {
		if link != nil {
			link.cut()
		}
		<-s.parked
		s.conn.Close()
	}
	for range events { //nolint:revive // The library closes it when its goroutines have ended.
	}
	s.calls.Wait()
}

// dial is the library's dialer. It returns an error only once the session has
// ended, and from then on always, so the library can never open another.
func (s *Session) dial(_, _ string, _ time.Duration) (net.Conn, error) {
	if l := s.servers.connect(s.Timeout()); l != nil {
		l.onWatchesSent, l.seen, l.restore = s.setUp, &s.seen, &s.restore
		s.mu.Lock()
		s.link = l
		s.mu.Unlock()
		if s.ctx.Err() == nil {
			return l, nil
		}
		l.cut()
	}
	s.parked.Send()
	time.Sleep(parkTime)
	return nil, s.Err()
}

// hostProvider leaves the choice of a server to dial. The library looks whether
// it should quit only when told that it has tried all servers, so Next says so
// once the session has ended.
type hostProvider struct{ s *Session }

func (hostProvider) Init([]string) error    { return nil }
func (hostProvider) Len() int               { return 1 }
func (hostProvider) Connected()             {}
func (p hostProvider) Next() (string, bool) { return "the ensemble", p.s.ctx.Err() != nil }

type libraryLog struct{ log *slog.Logger }

func (l libraryLog) Printf(format string, args ...any) {
	l.log.Debug("ZooKeeper client", "message", fmt.Sprintf(format, args...))
}

// link is one socket as the library sees it.
type link struct {
	net.Conn
	addr          string
	opened        time.Time // before the handshake was sent
	onWatchesSent func()
	restored      atomic.Bool   // the library has begun to restore the watches, or has none
	seen          *atomic.Int64 // the session's last transaction id
	restore       *restoration  // the session's
	restoring     bool          // this link has sent watches

	in        *bufio.Reader
	handshake time.Time     // its deadline
	greeted   bool          // the handshake's reply has come, and has set the next two
	granted   time.Duration // the session timeout
	hasMulti  bool
	left      int // bytes of the current frame not yet read

	mu  sync.Mutex
	err error // the first failure
}

// restoration is the latest restoring of watches. Links use it one after another.
type restoration struct {
	from int64 // the server reports the changes after this transaction
	// unsure is when a request was last sent that may not have been the final one.
	unsure time.Time
}

func newLink(conn net.Conn, addr string, handshake time.Time) *link {
	return &link{Conn: conn, addr: addr, opened: time.Now(), in: bufio.NewReaderSize(conn, 32<<10), handshake: handshake}
}

// Read keeps to one frame at a time. The library sets one deadline for a whole
// frame, which a long list on a slow link would miss at every attempt, so each
// part that arrives moves the deadline on.
func (l *link) Read(p []byte) (int, error) {
	var err error
	switch {
	case l.left == 0:
		err = l.nextFrame()
	case l.in.Buffered() == 0:
		err = l.SetReadDeadline(time.Now().Add(l.granted * 2 / 3))
	}
	if err != nil {
		return 0, l.fail(err)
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
	// Length, protocol version, timeout, session id, password length, password, and
	// from ZooKeeper 3.4 on the answer to the read-only flag that Write has added.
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
	l.greeted, l.hasMulti = true, len(reply) > 24+int(int32(binary.BigEndian.Uint32(reply[20:])))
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

// restoreFrom returns the transaction from which a request restores watches. Many
// watches take several requests, between which other replies raise seen. If the
// last link may have died before it sent them all, the changes since its own
// starting point are still unreported. Going back to that point can only cause
// events that were not needed.
func (l *link) restoreFrom(size int) int64 {
	r := l.restore
	if !l.restoring && time.Since(r.unsure) > 2*l.granted {
		r.from = l.seen.Load()
	}
	l.restoring, r.unsure = true, time.Time{}
	if size >= splitWatches {
		r.unsure = time.Now()
	}
	return r.from
}

// Write takes one whole request. It reports a failure only by closing the
// socket: told of one, the library answers the request twice, which blocks it
// for good if the request carried credentials.
func (l *link) Write(p []byte) (int, error) {
	request, restores := p, false
	switch {
	case len(p) < 20:
	case !l.greeted: // length, protocol version, transaction id, and so on
		request = append(slices.Clone(p), 0) // the flag says that a read-only server will not do
		binary.BigEndian.PutUint32(request, uint32(len(request)-4))
		binary.BigEndian.PutUint64(request[8:], uint64(l.seen.Load()))
	case binary.BigEndian.Uint32(p[8:]) == opSetWatches: // length, request id, operation, transaction id
		binary.BigEndian.PutUint64(request[12:], uint64(l.restoreFrom(len(p))))
		restores = true
	}
	if _, err := l.Conn.Write(request); err != nil {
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
