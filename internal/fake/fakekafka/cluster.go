// Package fakekafka is a set of Kafka brokers in memory, for tests and the demo.
//
// The brokers speak the protocol of one [Era], on loopback or on any other
// network, and hang up on a request that they do not know. They register in a
// [fakezk.Server], and topics come from there: writing /brokers/topics/T
// creates or grows T. Nothing runs while nothing is asked, so a cluster is cheap
// under testing/synctest.
//
// A partition's replicas share one log, so they are always in sync unless a
// fault says otherwise. The offsets topic has one partition, whose leader
// coordinates every group. A transaction only holds readers back (see
// [Cluster.BeginTransaction]), and there is no security.
package fakekafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Options says how a cluster starts.
type Options struct {
	// Brokers is their number. Their ids count from 1.
	Brokers int
	Era     Era
	// Listen opens each address. Nil takes free loopback ports.
	Listen func() (net.Listener, error)
	// Racks has the racks of the first brokers, by id.
	Racks []string
	// LoadTime is how long a broker loads the groups when it takes them over
	// from one that has stopped.
	LoadTime time.Duration

	// OnAssignment and OnCommit are told of each assignment and each offset that
	// the coordinator accepts, and OnRemoval of each member that leaves, times
	// out or is fenced, before any client hears of it. They run in order with the
	// cluster locked, so they must not call it.
	OnAssignment func(Assignment)
	OnCommit     func(Commit)
	OnRemoval    func(group string, member Member)
}

// Cluster is the brokers, their controller, their logs and their groups. Its
// methods are safe for concurrent use.
type Cluster struct {
	opts    Options
	traits  traits
	zk      *fakezk.Server
	ownsZK  bool
	brokers []*broker // broker N is at index N-1
	wg      sync.WaitGroup

	mu           sync.Mutex // guards what follows, and all that it leads to
	closed       bool
	links        []*Link // the first has the addresses that the brokers advertise
	topics       map[string]*topic
	coordinator  coordinator
	quota        int // bytes a second; 0 is none
	faults       []*Injection
	interceptors []*Interceptor
	timers       map[*timer]struct{}
	lastMessage  int64
	lastID       int64 // of a topic, a member or a fetch session
	// waiting has the logs of each fetch that waits for its channel to be closed.
	waiting map[chan struct{}][]*partition
}

// Start starts n brokers of Kafka 1.1 on free loopback ports.
func Start(zk *fakezk.Server, n int) (*Cluster, error) { return StartWith(zk, Options{Brokers: n}) }

// StartWith starts a cluster. If zk is nil it gets a ZooKeeper of its own.
func StartWith(zk *fakezk.Server, opts Options) (*Cluster, error) {
	if opts.Brokers < 1 {
		return nil, fmt.Errorf("a cluster needs at least one broker, not %d", opts.Brokers)
	}
	if opts.Listen == nil {
		opts.Listen = func() (net.Listener, error) {
			return new(net.ListenConfig).Listen(context.Background(), "tcp4", "127.0.0.1:0")
		}
	}
	c := &Cluster{
		opts: opts, traits: eras[opts.Era], zk: zk, topics: map[string]*topic{},
		coordinator: coordinator{broker: noLeader, groups: map[string]*group{}},
		timers:      map[*timer]struct{}{}, waiting: map[chan struct{}][]*partition{},
	}
	if err := c.start(); err != nil {
		c.Close()
		return nil, fmt.Errorf("start the in-process brokers: %w", err)
	}
	return c, nil
}

func (c *Cluster) start() (err error) {
	if c.zk == nil {
		if c.zk, err = fakezk.StartOn(c.opts.Listen); err != nil {
			return err
		}
		c.ownsZK = true
	}
	for _, path := range []string{znodes.TopicsPath, znodes.ConsumersPath, "/config/topics"} {
		if err := c.zk.Put(path, nil); err != nil {
			return err
		}
	}
	for i := range c.opts.Brokers {
		b := &broker{cluster: c, id: int32(i + 1), conns: map[*conn]struct{}{}}
		if i < len(c.opts.Racks) {
			b.rack = &c.opts.Racks[i]
		}
		c.brokers = append(c.brokers, b)
	}
	link, err := c.NewLink()
	if err != nil {
		return err
	}
	for i, addr := range link.Addrs() {
		if err := c.brokers[i].advertise(addr); err != nil {
			return err
		}
	}
	for _, b := range c.brokers {
		if err := c.StartBroker(b.id); err != nil {
			return err
		}
	}
	c.zk.Observe(c.znodeChanged)
	return nil
}

// Close stops the brokers and waits for their goroutines. It leaves the
// caller's ZooKeeper running, and may be called twice.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.closed = true
	links := c.links
	for _, b := range c.brokers {
		b.stop()
	}
	for t := range c.timers {
		t.stop()
	}
	c.mu.Unlock()
	for _, l := range links {
		l.close()
	}
	c.wg.Wait()
	if c.ownsZK {
		c.zk.Close()
	}
}

// Addrs returns the host:port of every broker, running or not, by id.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addrs[i] = b.addr
	}
	return addrs
}

// wakeFetches wakes those that wait for a log, or all if it is nil.
func (c *Cluster) wakeFetches(p *partition) {
	for changed, logs := range c.waiting {
		if p == nil || slices.Contains(logs, p) {
			close(changed)
			delete(c.waiting, changed)
		}
	}
}

func (c *Cluster) nextID() int64 {
	c.lastID++
	return c.lastID
}

// timer is a call that is due later. A nil timer is a stopped one.
type timer struct {
	cluster *Cluster
	timer   *time.Timer
}

// after calls fn with the cluster locked, unless the timer is stopped first.
// Both after and stop need the lock, so a stopped timer never calls.
func (c *Cluster) after(d time.Duration, fn func()) *timer {
	if c.closed {
		return nil
	}
	t := &timer{cluster: c}
	c.timers[t] = struct{}{}
	t.timer = time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, due := c.timers[t]; due {
			delete(c.timers, t)
			fn()
		}
	})
	return t
}

func (t *timer) stop() {
	if t != nil {
		t.timer.Stop()
		delete(t.cluster.timers, t)
	}
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
