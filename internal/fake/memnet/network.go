// Package memnet is a TCP-like network in memory, with faults, for tests.
//
// It has no goroutines and no global state, and waits only in ways that
// testing/synctest can see, so a whole cluster can run on it in virtual time.
// Create the [Network] inside the bubble that uses it.
//
// Servers call [Network.Listen]. Each client is a [Host] with a dialer of its
// own, so that one client can be cut off while the others go on. Faults are set
// on a [Link]. Writes never block, as if the socket's buffer had no limit.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
)

// Network is a set of listeners and the connections to them. Its methods, and
// those of its hosts and links, are safe for concurrent use.
type Network struct {
	mu        sync.Mutex // guards all of the network
	restored  sync.Cond  // wakes the dials that a link holds up
	lastPort  uint16
	listeners map[string]*listener
	links     map[route]*Link
	conns     []*connection // in the order of their dials
}

// New returns an empty network.
func New() *Network {
	n := &Network{lastPort: 10000, listeners: map[string]*listener{}, links: map[route]*Link{}}
	n.restored.L = &n.mu
	return n
}

// Listen listens on a new address of the form 127.0.0.1:N.
func (n *Network) Listen() (net.Listener, error) {
	n.mu.Lock()
	n.lastPort++
	addr := loopback(n.lastPort)
	n.mu.Unlock()
	return n.ListenAt(addr.String())
}

// ListenAt listens on an IP address and port, as a restarted server does.
func (n *Network) ListenAt(addr string) (net.Listener, error) {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, opError("listen", nil, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{network: n, addr: net.TCPAddrFromAddrPort(parsed)}
	if n.listeners[l.addr.String()] != nil {
		return nil, opError("listen", l.addr, syscall.EADDRINUSE)
	}
	l.changed.L = &n.mu
	n.listeners[l.addr.String()] = l
	return l, nil
}

// Dial connects from a new host. It has the signature of
// [net.Dialer.DialContext].
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return n.Host().Dial(ctx, network, addr)
}

// Host is one client machine. Its own link carries all of its connections.
type Host struct{ *Link }

// Host adds a client machine.
func (n *Network) Host() *Host {
	h := &Host{}
	h.Link = &Link{network: n}
	return h
}

// To returns the link that carries this host's connections to one address.
func (h *Host) To(addr string) *Link { return h.network.link(route{h, addr}) }

// To returns the link that carries every host's connections to one address.
func (n *Network) To(addr string) *Link { return n.link(route{nil, addr}) }

type route struct {
	from *Host // nil for every host
	to   string
}

func (n *Network) link(r route) *Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[r] == nil {
		n.links[r] = &Link{network: n}
	}
	return n.links[r]
}

// Dial connects to a listener. It has the signature of [net.Dialer.DialContext].
func (h *Host) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n := h.network
	way := path{h.Link, h.To(addr), n.To(addr)}
	stop := context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.restored.Broadcast()
	})
	defer stop()

	n.mu.Lock()
	defer n.mu.Unlock()
	for ctx.Err() == nil && way.has(stalled|repliesStalled|blackHole) {
		n.restored.Wait()
	}
	l := n.listeners[addr]
	switch {
	case ctx.Err() != nil:
		return nil, opError("dial", address(addr), ctx.Err())
	case l == nil || way.has(refusing):
		return nil, opError("dial", address(addr), os.NewSyscallError("connect", syscall.ECONNREFUSED))
	}
	c := newConnection(n, way, l.addr)
	n.conns = append(n.conns, c)
	l.backlog = append(l.backlog, c)
	l.changed.Signal()
	return &c.client, nil
}

// Open counts the connections that this host has dialed and not closed.
func (h *Host) Open() int {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	open := 0
	for _, c := range h.network.conns {
		if c.path[0] == h.Link && !c.client.closed {
			open++
		}
	}
	return open
}

type listener struct {
	network *Network
	addr    *net.TCPAddr
	changed sync.Cond
	backlog []*connection
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for !l.closed && len(l.backlog) == 0 {
		l.changed.Wait()
	}
	if l.closed {
		return nil, opError("accept", l.addr, net.ErrClosed)
	}
	c := l.backlog[0]
	l.backlog = slices.Delete(l.backlog, 0, 1)
	return &c.server, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.closed = true
	delete(l.network.listeners, l.addr.String())
	for _, c := range l.backlog {
		c.server.close()
	}
	l.changed.Broadcast()
	return nil
}

func loopback(port uint16) *net.TCPAddr {
	return &net.TCPAddr{IP: net.IP{127, 0, 0, 1}, Port: int(port)}
}

// address is what was dialed, whether or not it is a valid address.
type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

func opError(op string, addr net.Addr, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: addr, Err: err}
}
