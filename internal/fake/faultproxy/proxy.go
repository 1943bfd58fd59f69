// Package faultproxy is a loopback TCP proxy whose link tests can break, mend and slow down.
//
// A Proxy keeps its address from Start to Close whatever the fault, and its
// methods may be called from any goroutine.
package faultproxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

type mode int

const (
	forwarding mode = iota
	cut
	blackHole
	droppingReplies
)

// Proxy forwards connections to one target.
type Proxy struct {
	listener net.Listener
	target   string
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond // the mode changed or a link ended
	mode     mode
	trigger  []byte // a request that holds it starts droppingReplies
	patience time.Duration
	delay    time.Duration // of a round trip
	links    map[*link]struct{}
	accepted int
	dropped  int
}

// link is one client's connection. Proxy.mu guards damaged.
type link struct {
	ctx     context.Context
	end     context.CancelFunc
	damaged bool // bytes were dropped, so the stream cannot go on
}

// Start listens on a free loopback port and forwards to target, a host:port.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("proxy for %s: %w", target, err)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.wg.Go(p.accept)
	return p, nil
}

// New is Start for a test, which closes the proxy when it ends.
func New(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := Start(target)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Addr is the host:port that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and closes new ones as they arrive.
func (p *Proxy) Cut() { p.set(cut) }

// BlackHole lets nothing through, not even a close, as a network partition
// does. New connections are accepted and hang. What was sent meanwhile arrives
// after Restore, as TCP would resend it; call Cut first to lose it instead.
func (p *Proxy) BlackHole() { p.set(blackHole) }

// DropReplies delivers requests and discards what the target sends back.
func (p *Proxy) DropReplies() { p.set(droppingReplies) }

// DropRepliesFrom is DropReplies from the next request that contains text, so
// that its reply is lost. The text must not span two writes of the client.
func (p *Proxy) DropRepliesFrom(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger = []byte(text)
}

// Restore ends any fault. Connections that lost replies are closed.
func (p *Proxy) Restore() { p.set(forwarding) }

// WaitForTarget makes a new connection wait up to d for a target that is not
// listening. By default it is closed at once.
func (p *Proxy) WaitForTarget(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.patience = d
}

// Accepted counts the connections since Start.
func (p *Proxy) Accepted() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

// Open counts the connections that are open now.
func (p *Proxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Dropped counts the bytes that DropReplies has discarded.
func (p *Proxy) Dropped() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

// Close ends all connections and waits for the proxy's goroutines. It may be
// called twice.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.set(cut)
	p.wg.Wait()
}

func (p *Proxy) set(m mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode, p.trigger = m, nil
	for l := range p.links {
		if m == cut || m == forwarding && l.damaged {
			l.end()
		}
	}
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := &link{}
		l.ctx, l.end = context.WithCancel(p.ctx)
		p.mu.Lock()
		p.accepted++
		p.links[l] = struct{}{}
		if p.mode == cut {
			l.end()
		}
		deadline := time.Now().Add(p.patience)
		p.mu.Unlock()
		p.wg.Go(func() { p.serve(l, client, deadline) })
	}
}

func (p *Proxy) serve(l *link, client net.Conn, dialDeadline time.Time) {
	var pumps sync.WaitGroup
	retry.Sleep(l.ctx, p.roundTrip()) // TCP's handshake
	p.admit(l, 0)
	if server := p.dial(l, dialDeadline); server != nil {
		pumps.Go(func() { p.pump(l, server, client, false) })
		pumps.Go(func() { p.pump(l, client, server, true) })
		<-l.ctx.Done()
		_ = server.Close()
	}
	l.end()
	_ = client.Close()
	p.mu.Lock()
	delete(p.links, l)
	p.changed.Broadcast()
	p.mu.Unlock()
	pumps.Wait()
}

func (p *Proxy) dial(l *link, deadline time.Time) net.Conn {
	var dialer net.Dialer
	for l.ctx.Err() == nil {
		if conn, err := dialer.DialContext(l.ctx, "tcp", p.target); err == nil {
			return conn
		}
		if time.Now().After(deadline) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (p *Proxy) pump(l *link, to, from net.Conn, replies bool) {
	defer l.end()
	line := delayLine{link: l, to: to}
	defer line.drain()
	buf := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buf)
		replyBytes := 0
		if replies {
			replyBytes = n
		} else {
			p.inspect(buf[:n])
		}
		if p.admit(l, replyBytes) {
			if err := line.send(buf[:n], p.roundTrip()/2); err != nil {
				return
			}
		}
		if readErr != nil {
			return
		}
	}
}

func (p *Proxy) inspect(request []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode == forwarding && p.trigger != nil && bytes.Contains(request, p.trigger) {
		p.mode = droppingReplies
	}
}

// admit waits out a black hole, then reports whether what was just read may pass.
func (p *Proxy) admit(l *link, replyBytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mode == blackHole && l.ctx.Err() == nil {
		p.changed.Wait()
	}
	if p.mode == droppingReplies && replyBytes > 0 {
		l.damaged = true
		p.dropped += replyBytes
		return false
	}
	return l.ctx.Err() == nil
}
