// Package broker owns every connection to Kafka's brokers: the dialer (TCP,
// TLS, SASL, version detection) and every request but the fetchers' own.
//
// A Cluster is safe for concurrent use. Every call ends with its context, none
// creates a topic other than by asking for a coordinator, and each request has
// a connection to itself, so a slow one holds up no other. The caller must
// Close the Cluster, and every connection that it got from Dial.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Options says how to reach the brokers. The zero value is plain TCP.
type Options struct {
	ClientID string
	// Timeout bounds a broker's silence, in connecting and in each request. Zero means 30 s.
	Timeout time.Duration
	// ReceiveBuffer is applied only above what the kernel tunes a socket to by
	// itself, because setting it turns that tuning off.
	ReceiveBuffer int
	// Version is the brokers' release, such as "0.8.2". "" or "auto" detects it.
	Version string
	// Dial opens each connection, below TLS. Nil means a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// TLS turns TLS on. It is called for each connection, and names the server.
	TLS func(host string) *tls.Config
	// SASL turns authentication on if its Mechanism is set.
	SASL SASL
	// SeedsAreLive says that the seeds are exactly the live brokers, as ZooKeeper
	// lists them. Another broker's metadata is then not believed.
	SeedsAreLive bool
	Logger       *slog.Logger
}

// Node is one broker.
type Node struct {
	ID   int32
	Addr string
}

// Cluster is the way to one Kafka cluster.
type Cluster struct {
	opts  Options
	seeds func(context.Context) ([]string, error)
	ctx   context.Context // ends at Close
	stop  context.CancelFunc

	hasOffsetsTopic atomic.Bool
	loginWanted     atomic.Bool // a broker has refused a request that came before the login
	checks          sync.WaitGroup

	mu           sync.Mutex // guards all below
	idle         map[string][]*Conn
	legacy       map[string]detection
	seeded       []string // the last answer of seeds
	seededAt     time.Time
	check        sourceCheck
	advertised   []string // the brokers in the last metadata
	preferred    string   // the broker that answered last
	coordinators map[coordinatorKey]Node
}

// NewCluster does no I/O. It calls seeds for addresses whenever the brokers it
// knows do not answer, and goes on with those while seeds fails or hangs.
func NewCluster(opts Options, seeds func(context.Context) ([]string, error)) *Cluster {
	if opts.Timeout <= 0 {
		opts.Timeout = 30 * time.Second
	}
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	opts.ClientID = cmp.Or(opts.ClientID, "zkconsumer")
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(context.Background())
	return &Cluster{
		opts: opts, seeds: seeds, ctx: ctx, stop: stop,
		idle:         map[string][]*Conn{},
		legacy:       map[string]detection{},
		coordinators: map[coordinatorKey]Node{},
	}
}

// Seeds returns a seed function for a fixed list of addresses.
func Seeds(addrs ...string) func(context.Context) ([]string, error) {
	return func(context.Context) ([]string, error) { return addrs, nil }
}

// ClientID is the name to put in the header of a request.
func (c *Cluster) ClientID() string { return c.opts.ClientID }

// Timeout is the bound on connecting and on one request.
func (c *Cluster) Timeout() time.Duration { return c.opts.Timeout }

// Close ends all calls, which then fail with ErrClosed. It may be called twice.
func (c *Cluster) Close() {
	c.stop()
	c.mu.Lock()
	idle := c.idle
	c.idle = map[string][]*Conn{}
	c.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			conn.close()
		}
	}
	c.checks.Wait()
}

// bound returns a context that also ends at Close, and once limit has passed
// without a call of retry.Progress.
func (c *Cluster) bound(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	unhook := context.AfterFunc(c.ctx, func() { cancel(ErrClosed) })
	if c.ctx.Err() != nil {
		cancel(ErrClosed)
	}
	silence, stopTimer := retry.WithSilenceTimeout(ctx, limit)
	unhookTimer := context.AfterFunc(silence, func() { cancel(timeoutError(limit)) })
	return boundContext{ctx, silence}, func() {
		unhook()
		unhookTimer()
		cancel(nil)
		stopTimer()
	}
}

// boundContext ends with a cause of our choice, which a silence timeout cannot,
// and passes retry.Progress on to that timeout.
type boundContext struct {
	context.Context
	silence context.Context
}

func (b boundContext) Value(key any) any { return b.silence.Value(key) }
