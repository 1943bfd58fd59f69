// Package zksession is the one wrapper around the ZooKeeper client library.
//
// A Session is exactly one server-side session. It moves between servers, but
// once it has ended it never opens another, so no request can outlive the
// ephemeral nodes that justified it. The caller watches Done, calls Close, and
// dials again.
//
// All paths, in calls and in events, are relative to the chroot. Every call
// waits for a connection until its context or the session ends. Reads are
// repeated after a lost connection. A write is sent once: if it fails with
// ErrOutcomeUnknown it may have been applied, and with any other error it was
// not. No call overtakes a write that has returned, even one that its context
// abandoned.
package zksession

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	defaultTimeout = 6 * time.Second
	// closeWait bounds the wait for the server to confirm a close.
	closeWait = time.Second
)

// Options says how to reach an ensemble.
type Options struct {
	// Connect is the connect string; see ParseConnect.
	Connect string
	// SessionTimeout is the timeout to ask for, 6 s if zero.
	SessionTimeout time.Duration
	// ConnectTimeout bounds Dial. It is SessionTimeout if zero.
	ConnectTimeout time.Duration
	// Digest is "user:password", or empty.
	Digest string
	// SecureACL makes created nodes writable only by their creator.
	SecureACL bool
	// TLS, if set, secures every connection. ServerName defaults to the host.
	TLS    *tls.Config
	Logger *slog.Logger
	// OnEvent receives every event, in order, before any later reply is
	// delivered. It must not block or call the Session.
	OnEvent func(Event)
	// Dial opens each connection, below TLS. Nil means a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// LookupHost replaces the system's resolver.
	LookupHost func(ctx context.Context, host string) ([]string, error)
}

// Session is one ZooKeeper session. It is safe for concurrent use.
type Session struct {
	opts     Options
	ensemble Ensemble
	acl      []zk.ACL
	conn     *zk.Conn
	id       int64
	servers  *servers
	watches  watches
	seen     atomic.Int64 // the last transaction id in a reply

	ctx      context.Context // ends with the session; its cause is Err
	end      context.CancelCauseFunc
	calls    sync.WaitGroup // goroutines inside the library
	finished chan struct{}  // closed when no goroutine is left

	mu        sync.Mutex
	link      *link         // the latest socket
	up        bool          // requests may be sent on link
	ready     chan struct{} // closed while up
	timeout   time.Duration // negotiated; zero before the first handshake
	outage    *time.Timer   // runs while a session is without a server
	abandoned map[chan struct{}]struct{}
}

// Dial opens a session. It fails once ConnectTimeout has passed, saying what
// went wrong at each address. The context bounds only Dial itself.
func Dial(ctx context.Context, opts Options) (*Session, error) {
	ensemble, err := ParseConnect(opts.Connect)
	if err != nil {
		return nil, err
	}
	if opts.Digest != "" && !strings.Contains(opts.Digest, ":") {
		return nil, errors.New("ZooKeeper digest credentials must be written as user:password")
	}
	s := newSession(ensemble, opts)
	conn, events, err := zk.Connect(ensemble.Hosts, s.opts.SessionTimeout,
		zk.WithHostProvider(s.servers), zk.WithDialer(s.dial), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(libraryLog{s.opts.Logger}), zk.WithLogInfo(false))
	if err != nil {
		s.end(errClosed)
		return nil, fmt.Errorf("connect to ZooKeeper at %s: %w", ensemble, err)
	}
	s.conn = conn
	go s.tearDown(events)

	if err := s.establish(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("connect to ZooKeeper at %s: %w", ensemble, err)
	}
	return s, nil
}

func newSession(ensemble Ensemble, opts Options) *Session {
	opts.SessionTimeout = cmp.Or(max(opts.SessionTimeout, 0), defaultTimeout)
	opts.ConnectTimeout = cmp.Or(max(opts.ConnectTimeout, 0), opts.SessionTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.OnEvent == nil {
		opts.OnEvent = func(Event) {}
	}
	if opts.LookupHost == nil {
		opts.LookupHost = net.DefaultResolver.LookupHost
	}
	s := &Session{
		opts: opts, ensemble: ensemble, acl: zk.WorldACL(zk.PermAll),
		finished: make(chan struct{}), ready: make(chan struct{}),
		abandoned: map[chan struct{}]struct{}{},
	}
	if opts.SecureACL {
		s.acl = append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.servers = newServers(s.ctx, s.end, ensemble.Hosts, opts)
	return s
}

// establish waits for the first handshake and authenticates.
func (s *Session) establish(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, s.opts.ConnectTimeout)
	defer cancel()
	err := s.await(bounded)
	s.id = s.conn.SessionID()
	if err == nil && s.opts.Digest != "" {
		_, err = read(bounded, s, func() (struct{}, error) {
			return struct{}{}, s.conn.AddAuth("digest", []byte(s.opts.Digest))
		})
	}
	switch {
	case err == nil || bounded.Err() == nil:
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", err, s.servers.failures())
	}
	return fmt.Errorf("no session within %v: %w", s.opts.ConnectTimeout, s.servers.failures())
}

// ID is the session id, as it appears in Stat.EphemeralOwner.
func (s *Session) ID() int64 { return s.id }

// Ensemble returns the servers and the chroot.
func (s *Session) Ensemble() Ensemble { return s.ensemble }

// Timeout is the session timeout that the server granted.
func (s *Session) Timeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.timeout
}

// Connected reports whether the session has a server at this moment.
func (s *Session) Connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.up && s.ctx.Err() == nil
}

// Done is closed when the session ends: a server calls it expired, it has had
// no server for longer than Timeout, or Close is called.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Err is nil until Done is closed, and then matches ErrEnded.
func (s *Session) Err() error { return context.Cause(s.ctx) }

// Close ends the session, frees all callers and waits for its goroutines. With
// a server at hand the ephemeral nodes go at once; a silent one is given a
// second. Close may be called more than once.
func (s *Session) Close() {
	s.end(errClosed)
	<-s.finished
}

// tearDown waits for the session to end and then stops the library.
func (s *Session) tearDown(events <-chan zk.Event) {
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
		<-s.servers.parked
		s.conn.Close()
	}
	for range events { //nolint:revive // The library closes it when its goroutines have ended.
	}
	s.calls.Wait()
}

// dial is the library's dialer. It returns an error only once the session has
// ended, and from then on always, which is what pins the session.
func (s *Session) dial(_, _ string, _ time.Duration) (net.Conn, error) {
	if l := s.servers.connect(s.Timeout()); l != nil {
		l.onWatchesSent, l.seen = s.setUp, &s.seen
		s.mu.Lock()
		s.link = l
		s.mu.Unlock()
		if s.ctx.Err() == nil {
			return l, nil
		}
		l.cut()
	}
	s.servers.park()
	return nil, s.Err()
}

// onEvent is the library's callback.
func (s *Session) onEvent(ev zk.Event) {
	if ev.Type != zk.EventSession {
		s.onWatchEvent(ev)
		return
	}
	switch ev.State {
	case zk.StateHasSession:
		s.onHandshake()
	case zk.StateDisconnected:
		s.onDisconnect()
	case zk.StateExpired:
		s.end(ErrExpired)
	default:
	}
}

func (s *Session) onHandshake() {
	s.mu.Lock()
	s.timeout = s.link.granted
	s.mu.Unlock()
	// Calls wait for the watches to be restored, so that the events of the
	// outage come before any reply.
	if !s.watches.anyArmed() {
		s.setUp()
	}
}

// setUp lets requests through to the current link.
func (s *Session) setUp() {
	s.mu.Lock()
	if s.up || s.ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	s.up = true
	s.link.restored.Store(true)
	close(s.ready)
	outage, addr := s.outage, s.link.addr
	s.outage = nil
	s.mu.Unlock()

	s.servers.succeeded()
	if outage != nil && outage.Stop() {
		s.opts.Logger.Info("reconnected to ZooKeeper", "server", addr)
		s.opts.OnEvent(Event{Type: Reconnected})
	}
}

func (s *Session) onDisconnect() {
	s.mu.Lock()
	link, lost := s.link, s.up && s.ctx.Err() == nil
	if lost {
		s.up, s.ready = false, make(chan struct{})
		// A server that has lost its data hangs up on us for ever and never
		// says "expired", so only our own clock can end such a session.
		timeout := s.timeout
		s.outage = time.AfterFunc(timeout, func() {
			s.end(fmt.Errorf("%w after %v without a server: %w", ErrExpired, timeout, s.servers.failures()))
		})
	}
	s.mu.Unlock()
	if link == nil || s.ctx.Err() != nil {
		return
	}
	link.cut()
	s.servers.failed(link.addr, link.failure())
	if lost {
		s.opts.Logger.Warn("lost the connection to ZooKeeper", "server", link.addr, "error", link.failure())
	}
}

// libraryLog keeps the library away from the global logger.
type libraryLog struct{ log *slog.Logger }

func (l libraryLog) Printf(format string, args ...any) {
	l.log.Debug("ZooKeeper client", "message", fmt.Sprintf(format, args...))
}
