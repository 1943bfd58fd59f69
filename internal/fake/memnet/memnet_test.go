package memnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
)

// pair is one connection from a host to a listener.
type pair struct {
	*testing.T
	network        *memnet.Network
	host           *memnet.Host
	addr           string
	client, server net.Conn
}

func withPair(t *testing.T, test func(p pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{T: t, network: memnet.New()}
		l, err := p.network.Listen()
		p.want(err, nil)
		p.host, p.addr = p.network.Host(), l.Addr().String()
		p.client, err = p.host.Dial(t.Context(), "tcp", p.addr)
		p.want(err, nil)
		p.server, err = l.Accept()
		p.want(err, nil)
		test(p)
	})
}

func (p pair) want(got, want error) {
	p.Helper()
	if !errors.Is(got, want) {
		p.Fatalf("got error %v, want %v", got, want)
	}
}

func (p pair) send(c net.Conn, size int) {
	p.Helper()
	_, err := c.Write(make([]byte, size))
	p.want(err, nil)
}

// receive waits for size bytes, for a minute at most.
func receive(c net.Conn, size int) error {
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	_, err := io.ReadFull(c, make([]byte, size))
	return err
}

func (p pair) dial(from *memnet.Host) error {
	ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
	defer cancel()
	_, err := from.Dial(ctx, "tcp", p.addr)
	return err
}

func TestDataArrivesInOrderAndBeforeTheClose(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.SetLatency(time.Second)
		_, _ = io.WriteString(p.client, "slow, ")
		p.host.SetLatency(0)
		_, _ = io.WriteString(p.client, "fast")
		p.want(p.client.Close(), nil)
		if got, err := io.ReadAll(p.server); string(got) != "slow, fast" || err != nil {
			p.Errorf("read %q, %v", got, err)
		}
		p.want(receive(p.client, 1), net.ErrClosed)
		if open := p.host.Open(); open != 0 {
			p.Errorf("%d connections are open", open)
		}
	})
}

func TestLatencyAndRateAddUp(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.SetLatency(time.Second)
		p.network.To(p.addr).SetLatency(2 * time.Second)
		p.host.To(p.addr).SetRate(1000)
		began := time.Now()
		p.send(p.server, 10000)
		p.want(receive(p.client, 10000), nil)
		if took := time.Since(began); took != 13*time.Second {
			p.Errorf("took %v", took)
		}
	})
}

func TestStallLosesNothingAndSparesOtherHosts(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.Stall()
		p.send(p.client, 1)
		p.want(receive(p.server, 1), os.ErrDeadlineExceeded)
		p.want(p.dial(p.host), context.DeadlineExceeded)
		p.want(p.dial(p.network.Host()), nil)
		time.AfterFunc(time.Second, p.host.Restore)
		p.want(receive(p.server, 1), nil)
	})
}

func TestLostReply(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.StallReplies()
		p.send(p.client, 1)
		p.want(receive(p.server, 1), nil)
		p.send(p.server, 1)
		time.AfterFunc(time.Second, p.host.Reset)
		p.want(receive(p.client, 1), syscall.ECONNRESET)
	})
}

func TestBlackHoleIsForGood(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.BlackHole()
		p.host.Restore()
		p.want(p.server.Close(), nil)
		p.want(receive(p.client, 1), os.ErrDeadlineExceeded)
		p.want(p.dial(p.host), nil)
	})
}

func TestRefusal(t *testing.T) {
	withPair(t, func(p pair) {
		p.host.Refuse()
		p.want(p.dial(p.host), syscall.ECONNREFUSED)
		p.host.Restore()
		p.addr = "127.0.0.1:1"
		p.want(p.dial(p.host), syscall.ECONNREFUSED)
		_, err := p.network.ListenAt(p.addr)
		p.want(err, nil)
		p.want(p.dial(p.host), nil)
	})
}
