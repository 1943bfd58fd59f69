package connectortest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
)

// TB is the part of [testing.TB] that a Cluster uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
}

// Option changes how a Cluster starts.
type Option func(*options)

type options struct {
	brokers     int
	waitTimeout time.Duration
	version     string
	inMemory    bool
}

// Brokers sets the number of brokers. The default is 3. Their ids count from 1.
func Brokers(n int) Option { return func(o *options) { o.brokers = n } }

// WaitTimeout sets how long the Wait methods wait. The default is 30 s.
func WaitTimeout(d time.Duration) Option { return func(o *options) { o.waitTimeout = d } }

// KafkaVersion sets the release that the brokers pass for: "0.8.2", "1.1" or
// "3.9". The default is "1.1". 0.8.2 has no timestamps, headers or groups under
// a coordinator. 3.9 adds static members, leader epochs and topic ids.
func KafkaVersion(version string) Option { return func(o *options) { o.version = version } }

// InMemory puts the servers on a network in memory instead of loopback. A test
// can then run inside [testing/synctest.Test], where timeouts take no real time.
// Only [Cluster.Dial] and the cluster's own Configs can reach the addresses.
func InMemory() Option { return func(o *options) { o.inMemory = true } }

// Cluster is a ZooKeeper server and some brokers. Its methods are safe for
// concurrent use.
//
// A call that cannot be carried out, such as one that names an unknown topic or
// a wait that times out, fails the test through Fatal. As with Fatal itself,
// make such calls from the test's goroutine. See [Start] for use outside a test.
type Cluster struct {
	tb          TB
	waitTimeout time.Duration
	zk          *fakezk.Server
	kafka       *fakekafka.Cluster
	dial        func(ctx context.Context, network, addr string) (net.Conn, error)

	era     fakekafka.Era
	commits *commitLog

	mu       sync.Mutex
	links    map[string]*link // by zookeeper.connect, and by bootstrap.servers
	failures []error          // only without a test
}

// New starts a cluster that is closed when the test ends.
func New(tb TB, opts ...Option) *Cluster {
	tb.Helper()
	c, err := Start(opts...)
	if err != nil {
		tb.Fatal(err)
		return nil
	}
	c.tb = tb
	tb.Cleanup(func() { _ = c.Close() }) // failures have gone to the test
	return c
}

// Start starts a cluster outside a test, as in TestMain or an example. The
// caller must close it. With no test to fail, a call that cannot be carried out
// returns zero values, and Close returns its error.
func Start(opts ...Option) (*Cluster, error) {
	o := options{brokers: 3, waitTimeout: 30 * time.Second, version: fakekafka.Kafka11.String()}
	for _, opt := range opts {
		opt(&o)
	}
	eras := fakekafka.Eras()
	era := slices.IndexFunc(eras, func(e fakekafka.Era) bool { return e.String() == o.version })
	if era < 0 {
		return nil, fmt.Errorf("connectortest: KafkaVersion(%q): want one of %q", o.version, eras)
	}
	dial, listen := new(net.Dialer).DialContext, func() (net.Listener, error) {
		return new(net.ListenConfig).Listen(context.Background(), "tcp4", "127.0.0.1:0")
	}
	if o.inMemory {
		network := memnet.New()
		dial, listen = network.Dial, network.Listen
	}
	zk, err := fakezk.StartOn(listen)
	if err != nil {
		return nil, fmt.Errorf("connectortest: %w", err)
	}
	commits := newCommitLog()
	kafka, err := fakekafka.StartWith(zk, fakekafka.Options{Brokers: o.brokers, Era: eras[era], Listen: listen, OnCommit: commits.noteKafka})
	if err != nil {
		zk.Close()
		return nil, fmt.Errorf("connectortest: %w", err)
	}
	commits.watch(zk, kafka)
	c := &Cluster{
		waitTimeout: o.waitTimeout, zk: zk, kafka: kafka, dial: dial, era: eras[era],
		commits: commits, links: map[string]*link{},
	}
	c.tb = noTest{c}
	return c, nil
}

// Close stops the servers and waits for their goroutines. Shut connectors down
// first, or they will wait for servers that are gone. It may be called twice.
func (c *Cluster) Close() error {
	c.kafka.Close()
	c.zk.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.failures...)
}

// ZooKeeperAddr returns a value for zookeeper.connect that no fault touches.
func (c *Cluster) ZooKeeperAddr() string { return c.zk.Addr() }

// BrokerAddrs returns the brokers' addresses in order of id, for a producer.
func (c *Cluster) BrokerAddrs() []string { return c.kafka.Addrs() }

// Dial connects to one of the cluster's addresses. Other clients need it only
// under [InMemory].
func (c *Cluster) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return c.dial(ctx, network, addr)
}

// check fails the test if err is not nil, and reports whether to go on.
func (c *Cluster) check(err error) bool {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(fmt.Errorf("connectortest: %w", err))
	}
	return err == nil
}

// noTest keeps failures for Close.
type noTest struct{ cluster *Cluster }

func (noTest) Helper()        {}
func (noTest) Cleanup(func()) {}

func (n noTest) Fatal(args ...any) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.cluster.failures = append(n.cluster.failures, errors.New(fmt.Sprint(args...)))
}
