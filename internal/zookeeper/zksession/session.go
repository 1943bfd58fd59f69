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

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const defaultTimeout = 6 * time.Second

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
	TLS *tls.Config
	// TLSFor, if set, takes the place of TLS. It is called for every connection,
	// with the host's name, and its result is used as it is.
	TLSFor func(host string) *tls.Config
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
	restore  restoration

	ctx      context.Context // ends with the session; its cause is Err
	end      context.CancelCauseFunc
	calls    sync.WaitGroup // goroutines inside the library
	parked   retry.Signal   // the library's connecting goroutine has seen the end
	finished chan struct{}  // closed when no goroutine is left

	mu        sync.Mutex
	link      *link         // the latest socket
	up        bool          // requests may be sent on link
	ready     chan struct{} // closed while up
	timeout   time.Duration // negotiated; zero before the first handshake
	greeted   time.Time     // when the latest handshake that was accepted was sent
	tooOld    bool          // that server is older than 3.4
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
	if err := s.startLibrary(); err != nil {
		s.end(errClosed)
		return nil, fmt.Errorf("connect to ZooKeeper at %s: %w", ensemble, err)
	}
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
	if fixed := opts.TLS; fixed != nil && opts.TLSFor == nil {
		opts.TLSFor = func(host string) *tls.Config {
			config := fixed.Clone()
			config.ServerName = cmp.Or(config.ServerName, host)
			return config
		}
	}
	if opts.LookupHost == nil {
		opts.LookupHost = net.DefaultResolver.LookupHost
	}
	s := &Session{
		opts: opts, ensemble: ensemble, acl: zk.WorldACL(zk.PermAll),
		parked: retry.NewSignal(), finished: make(chan struct{}), ready: make(chan struct{}),
		abandoned: map[chan struct{}]struct{}{},
	}
	if opts.SecureACL {
		s.acl = secureACL(opts)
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

// LastHandshake returns a time just before the session was opened or last moved
// to a server. ZooKeeper's leader has counted either as a sign of life.
func (s *Session) LastHandshake() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.greeted
}

// RequireWritable fails with ErrTooOld on a server that has no multi, which
// drops one without an answer. Every write is refused there, so that no job is
// left half done; reads work.
func (s *Session) RequireWritable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tooOld {
		return fmt.Errorf("the server at %s is ZooKeeper 3.3 or older, and %w", s.ensemble, ErrTooOld)
	}
	return nil
}

// RequireChroot fails with ErrNoChroot if the chroot is missing. Below a misspelt
// one every group looks empty, and a write would create it.
func (s *Session) RequireChroot(ctx context.Context) error {
	if s.ensemble.Chroot == "" {
		return nil
	}
	found, _, err := s.Exists(ctx, "/")
	switch {
	case found, errors.Is(err, ErrNoAuth):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("the chroot %s %w in ZooKeeper: zookeeper.connect must end in the same path as the brokers' own", s.ensemble.Chroot, ErrNoChroot)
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

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// Err is nil until Done is closed, and then matches ErrEnded.
func (s *Session) Err() error { return context.Cause(s.ctx) }

// Close ends the session, frees all callers and waits for its goroutines. With
// a server at hand the ephemeral nodes go at once; a silent one is given a
// second. Close may be called more than once.
func (s *Session) Close() {
	s.end(errClosed)
	<-s.finished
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
	s.timeout, s.greeted, s.tooOld = s.link.granted, s.link.opened, !s.link.hasMulti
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
