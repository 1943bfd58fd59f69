package connectortest

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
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
}

// Brokers sets the number of brokers. The default is 3. Their ids count from 1.
func Brokers(n int) Option { return func(o *options) { o.brokers = n } }

// WaitTimeout sets how long the Wait methods wait. The default is 30 s.
func WaitTimeout(d time.Duration) Option { return func(o *options) { o.waitTimeout = d } }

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

	mu       sync.Mutex
	links    map[string]*fakezk.Link // by address
	failures []error                 // only without a test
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
	o := options{brokers: 3, waitTimeout: 30 * time.Second}
	for _, opt := range opts {
		opt(&o)
	}
	zk, err := fakezk.Start()
	if err != nil {
		return nil, fmt.Errorf("connectortest: %w", err)
	}
	kafka, err := fakekafka.Start(zk, o.brokers)
	if err != nil {
		zk.Close()
		return nil, fmt.Errorf("connectortest: %w", err)
	}
	c := &Cluster{waitTimeout: o.waitTimeout, zk: zk, kafka: kafka, links: map[string]*fakezk.Link{}}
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

// Config returns a new configuration for one member of a group. It has a
// ZooKeeper address of its own, by which the faults find that member, so call
// Config once for each connector.
//
// To suit tests it sets auto.offset.reset=smallest, auto.commit.interval.ms=50
// and refresh.leader.backoff.ms=20. Change these, or any other, with Set.
func (c *Cluster) Config(group string) *connector.Config {
	c.tb.Helper()
	link, err := c.zk.NewLink()
	if !c.check(err) {
		return connector.NewConfig(c.zk.Addr(), group)
	}
	c.mu.Lock()
	c.links[link.Addr()] = link
	c.mu.Unlock()
	cfg := connector.NewConfig(link.Addr(), group)
	c.check(errors.Join(
		cfg.Set("auto.offset.reset", "smallest"),
		cfg.Set("auto.commit.interval.ms", "50"),
		cfg.Set("refresh.leader.backoff.ms", "20"),
	))
	return cfg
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
