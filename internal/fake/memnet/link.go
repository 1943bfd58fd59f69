package memnet

import (
	"slices"
	"time"
)

// Link is a part of the network that can fail. A connection crosses three: its
// host's, the one from its host to its address, and its address's. It suffers
// the faults of all of them.
type Link struct {
	network *Network
	faults  fault
	latency time.Duration
	rate    int
}

type fault uint8

const (
	stalled fault = 1 << iota
	repliesStalled
	blackHole
	refusing
)

// SetLatency delays what is written from now on by d, in each direction.
func (l *Link) SetLatency(d time.Duration) {
	l.change(func() { l.latency = d }, nil)
}

// SetRate limits each direction of each connection to so many bytes a second.
// Zero is no limit.
func (l *Link) SetRate(bytesPerSecond int) {
	l.change(func() { l.rate = bytesPerSecond }, nil)
}

// Stall holds back all data, closes and dials until [Link.Restore]. Nothing is
// lost: this is a network partition as TCP sees it.
func (l *Link) Stall() { l.change(func() { l.faults |= stalled }, nil) }

// StallReplies is like [Link.Stall], but requests still reach the server. Follow
// it with [Link.Reset] to lose the replies to requests that were carried out.
func (l *Link) StallReplies() { l.change(func() { l.faults |= repliesStalled }, nil) }

// BlackHole silences the present connections for good, as a firewall does that
// has forgotten them: neither end hears from the other again, not even of a
// close. Dials are held back until [Link.Restore].
func (l *Link) BlackHole() {
	l.change(func() { l.faults |= blackHole }, func(c *connection) { c.forgotten = true })
}

// Refuse makes dials fail until [Link.Restore]. Present connections go on.
func (l *Link) Refuse() { l.change(func() { l.faults |= refusing }, nil) }

// Reset breaks the present connections at both ends, and drops what was on its
// way.
func (l *Link) Reset() { l.change(func() {}, func(c *connection) { c.reset = true }) }

// Restore ends a stall, a black hole and a refusal. Latency and rate stay.
func (l *Link) Restore() { l.change(func() { l.faults = 0 }, nil) }

// change alters the link and, unless each is nil, the connections that cross it.
func (l *Link) change(alter func(), each func(*connection)) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	alter()
	for _, c := range l.network.conns {
		if !slices.Contains(c.path[:], l) {
			continue
		}
		if each != nil {
			each(c)
		}
		c.client.changed.Broadcast()
		c.server.changed.Broadcast()
	}
	l.network.restored.Broadcast()
}

// path is the links that a connection crosses, its host's first.
type path [3]*Link

func (p path) has(f fault) bool { return (p[0].faults|p[1].faults|p[2].faults)&f != 0 }

func (p path) latency() time.Duration { return p[0].latency + p[1].latency + p[2].latency }

// rate is that of the slowest link, or 0 if none has a limit.
func (p path) rate() int {
	rate := 0
	for _, l := range p {
		if l.rate > 0 && (rate == 0 || l.rate < rate) {
			rate = l.rate
		}
	}
	return rate
}
