// Package fakekafka is a set of Kafka brokers in memory, for tests and the demo.
//
// The brokers answer ApiVersions, Metadata, Produce, Fetch and ListOffsets on
// loopback, in the versions of Kafka 1.1, and hang up on anything else. They
// register in a [fakezk.Server], and topics come from there alone: writing
// /brokers/topics/T creates or grows T.
//
// A partition's replicas share one log, so they are always in sync. Messages
// are served one by one and uncompressed, however they were produced.
package fakekafka

import (
	"fmt"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Cluster is the brokers, their controller and their logs. Its methods are
// safe for concurrent use.
type Cluster struct {
	zk      *fakezk.Server
	brokers []*broker // broker N is at index N-1
	wg      sync.WaitGroup

	mu      sync.Mutex // guards what follows, and every broker and partition
	topics  map[string]map[int32]*partition
	changed chan struct{} // closed and replaced to wake the waiting fetches
}

// Start starts brokers 1 to n on free loopback ports.
func Start(zk *fakezk.Server, n int) (*Cluster, error) {
	if n < 1 {
		return nil, fmt.Errorf("a cluster needs at least one broker, not %d", n)
	}
	c := &Cluster{zk: zk, topics: map[string]map[int32]*partition{}, changed: make(chan struct{})}
	if err := c.start(n); err != nil {
		c.Close()
		return nil, fmt.Errorf("start the in-process brokers: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(n int) error {
	for _, path := range []string{znodes.TopicsPath, znodes.ConsumersPath, "/config/topics"} {
		if err := c.zk.Put(path, nil); err != nil {
			return err
		}
	}
	for id := range int32(n) {
		b, err := listen(c, id+1)
		if err != nil {
			return err
		}
		c.brokers = append(c.brokers, b)
	}
	for _, b := range c.brokers {
		c.wg.Go(b.accept)
		if err := c.StartBroker(b.id); err != nil {
			return err
		}
	}
	c.zk.Observe(c.znodeChanged)
	return nil
}

// Close stops the brokers and waits for their goroutines. It leaves ZooKeeper
// running, and may be called twice.
func (c *Cluster) Close() {
	c.mu.Lock()
	for _, b := range c.brokers {
		_ = b.listener.Close()
		b.stop()
	}
	c.mu.Unlock()
	c.wg.Wait()
}

// Addrs returns the host:port of every broker, running or not, by id.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addrs[i] = b.listener.Addr().String()
	}
	return addrs
}

func (c *Cluster) broker(id int32) (*broker, error) {
	if id < 1 || int(id) > len(c.brokers) {
		return nil, fmt.Errorf("no broker %d: the ids are 1 to %d", id, len(c.brokers))
	}
	return c.brokers[id-1], nil
}

func (c *Cluster) running(id int32) bool {
	b, err := c.broker(id)
	return err == nil && b.running
}

func (c *Cluster) wakeFetches() {
	close(c.changed)
	c.changed = make(chan struct{})
}
