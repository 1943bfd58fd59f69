package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// A broker that has lost ZooKeeper or the controller goes on answering, with the
// leaders of the moment at which it was cut off, often itself. Nothing in its
// answer shows that. So the broker that we ask is checked now and then against
// ZooKeeper's registrations or against another broker, and replaced if it fails.

const (
	// checkInterval is how long a broker is believed after a check.
	checkInterval = 2 * time.Second
	// checkPatience bounds the silence of each server that a check asks.
	checkPatience = 3 * time.Second
)

// opinion is the metadata that one broker gave.
type opinion struct {
	addr string
	*Metadata
}

// sourceCheck is the state of the checks, guarded by the Cluster's mutex.
type sourceCheck struct {
	running bool
	addr    string // the broker that is believed
	at      time.Time
	turn    int // chooses the next broker to compare with
}

func (c *Cluster) askMetadata(ctx context.Context, topics []string) (opinion, error) {
	o, err := askAny(ctx, c, func(conn *Conn) (opinion, error) { return readMetadata(conn, topics) })
	if err == nil {
		c.advertise(o)
	}
	return o, err
}

func (c *Cluster) advertise(o opinion) {
	if len(o.Brokers) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.advertised = o.addrs()
	}
}

// checked returns first, or a better opinion if a check is due and finds one. A
// check that is slow goes on by itself, for the good of later calls.
func (c *Cluster) checked(ctx context.Context, first opinion, topics []string) opinion {
	result := make(chan opinion, 1)
	c.mu.Lock()
	due := !c.check.running && c.ctx.Err() == nil && (c.check.addr != first.addr || time.Since(c.check.at) >= checkInterval)
	if due {
		c.check.running = true
		c.check.turn++
		turn, topics := c.check.turn, slices.Clone(topics)
		own := opinion{first.addr, first.clone()} // the caller may get first, and change it
		c.checks.Go(func() { result <- c.believe(own, c.compare(own, topics, turn)) })
	}
	c.mu.Unlock()
	if due {
		select {
		case best := <-result:
			return best
		case <-time.After(hedgeDelay):
		case <-ctx.Done():
		}
	}
	return first
}

// clone copies what compare reads.
func (m *Metadata) clone() *Metadata {
	c := *m
	c.Brokers, c.Epochs, c.TopicIDs = slices.Clone(m.Brokers), maps.Clone(m.Epochs), maps.Clone(m.TopicIDs)
	return &c
}

// compare returns first, unless it finds a broker that knows better.
func (c *Cluster) compare(first opinion, topics []string, turn int) opinion {
	others, unregistered := first.addrs(), false
	if registered := c.registered(); registered != nil {
		others, unregistered = registered, !slices.Contains(registered, first.addr)
		if !unregistered && len(first.Epochs) == 0 {
			return first
		}
	} else if len(others) == 1 && others[0] == first.addr && len(first.Epochs) > 0 {
		others = c.known() // it may have been alone when it was cut off
	}
	if others = slices.DeleteFunc(others, func(addr string) bool { return addr == first.addr }); len(others) == 0 {
		return first
	}
	ctx, cancel := c.bound(c.ctx, checkPatience)
	defer cancel()
	var second opinion
	err := c.lend(ctx, others[turn%len(others)], 0, func(conn *Conn) (err error) {
		second, err = readMetadata(conn, topics)
		return err
	})
	if err == nil && (unregistered || second.overrules(first)) {
		return second
	}
	return first
}

// registered lists the live brokers, or returns nil if the seeds cannot tell.
func (c *Cluster) registered() []string {
	if !c.opts.SeedsAreLive {
		return nil
	}
	ctx, cancel := retry.WithSilenceTimeout(c.ctx, checkPatience)
	defer cancel()
	c.mu.Lock()
	fresh := time.Since(c.seededAt) < checkInterval
	c.mu.Unlock()
	if !fresh && <-c.reseed(ctx) != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.seeded)
}

// overrules reports whether o is newer than other. A broker that calls another
// live, and is left out by it, has missed its own removal. (Or it was reached
// under a name of its own, and then we change to one that can be checked.)
// Where that does not decide, the higher leader epochs do.
func (o opinion) overrules(other opinion) bool {
	listed, lists := slices.Contains(other.addrs(), o.addr), slices.Contains(o.addrs(), other.addr)
	if listed != lists {
		return listed && len(o.Brokers) > 0
	}
	higher := false
	for tp, epoch := range o.Epochs {
		if theirs, ok := other.Epochs[tp]; ok && o.TopicIDs[tp.Topic] == other.TopicIDs[tp.Topic] {
			if epoch < theirs {
				return false
			}
			higher = higher || epoch > theirs
		}
	}
	return higher
}

// believe ends a check of first, and returns best.
func (c *Cluster) believe(first, best opinion) opinion {
	c.advertise(best)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.check.running, c.check.addr, c.check.at = false, best.addr, time.Now()
	if best.addr != first.addr {
		c.preferred = best.addr
		// A broker that is cut off goes on coordinating its groups too.
		maps.DeleteFunc(c.coordinators, func(_ coordinatorKey, node Node) bool { return !slices.Contains(best.Brokers, node) })
	}
	return best
}

func (m *Metadata) addrs() []string {
	addrs := make([]string, len(m.Brokers))
	for i, node := range m.Brokers {
		addrs[i] = node.Addr
	}
	return addrs
}
