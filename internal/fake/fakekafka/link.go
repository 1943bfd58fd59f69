package fakekafka

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Link is one address for each broker. Give a member a link of its own to cut
// it off or expire it without touching the others. The brokers advertise only
// the cluster's addresses, so the member must dial through Route.
type Link struct {
	cluster   *Cluster
	listeners []net.Listener // by broker
	cut       bool
	held      []*conn // connections that wait for the end of a cut
}

// NewLink opens more addresses, which last until the cluster is closed.
func (c *Cluster) NewLink() (*Link, error) {
	l := &Link{cluster: c}
	for range c.brokers {
		listener, err := c.opts.Listen()
		if err != nil {
			l.close()
			return nil, err
		}
		l.listeners = append(l.listeners, listener)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		l.close()
		return nil, errors.New("the in-process brokers are closed")
	}
	c.links = append(c.links, l)
	for i, b := range c.brokers {
		c.wg.Go(func() { l.accept(l.listeners[i], b) })
	}
	return l, nil
}

func (l *Link) close() {
	for _, listener := range l.listeners {
		_ = listener.Close()
	}
}

// Addrs returns the link's host:port of every broker, by id.
func (l *Link) Addrs() []string {
	addrs := make([]string, len(l.listeners))
	for i, listener := range l.listeners {
		addrs[i] = listener.Addr().String()
	}
	return addrs
}

// Route turns a broker's advertised address into its address on this link. It
// leaves any other address as it is.
func (l *Link) Route(addr string) string {
	if i := slices.Index(l.cluster.Addrs(), addr); i >= 0 {
		return l.listeners[i].Addr().String()
	}
	return addr
}

// Cut makes the coordinator deaf to all that a member asks as a member, its
// commits included. Other requests are answered, so it can still fetch.
func (l *Link) Cut() {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	l.cut = true
}

// Restore ends a cut. It closes the connections that lost a request to it.
func (l *Link) Restore() {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	for _, conn := range l.held {
		conn.hangUp()
	}
	l.cut, l.held = false, nil
}

// ExpireMembers drops every member that joined through this link, and returns
// how many there were.
func (l *Link) ExpireMembers() (n int) {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	for _, g := range l.cluster.coordinator.groups {
		for _, m := range slices.Clone(g.members) {
			if m.link == l {
				g.expel(m)
				n++
			}
		}
	}
	return n
}

// loses reports whether a cut swallows the request.
func (l *Link) loses(req kmsg.Request) bool {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest, *kmsg.HeartbeatRequest, *kmsg.LeaveGroupRequest:
		return l.cut
	case *kmsg.OffsetCommitRequest:
		return l.cut && req.Generation >= 0
	}
	return false
}

func (l *Link) accept(listener net.Listener, b *broker) {
	c := l.cluster
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		conn := &conn{broker: b, link: l, socket: socket, hangUp: cancel}
		c.mu.Lock()
		if b.conns[conn] = struct{}{}; !b.running {
			conn.hangUp()
		}
		c.mu.Unlock()
		c.wg.Go(func() { conn.run(ctx) })
	}
}
