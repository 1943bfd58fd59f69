package faultproxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

type fixture struct {
	*testing.T
	target *net.TCPListener
	proxy  *faultproxy.Proxy
}

func setUp(t *testing.T) fixture {
	t.Parallel()
	target, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { target.Close() })
	_ = target.SetDeadline(time.Now().Add(patience))
	return fixture{t, target, faultproxy.New(t, target.Addr().String())}
}

func (f fixture) keep(conn net.Conn, err error) net.Conn {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { conn.Close() })
	return conn
}

func (f fixture) dial() net.Conn { return f.keep(net.Dial("tcp", f.proxy.Addr())) }

// connect returns both ends of a connection that works in both directions.
func (f fixture) connect() (client, server net.Conn) {
	client, server = f.dial(), f.keep(f.target.Accept())
	f.send(client, "ping")
	f.expect(server, "ping")
	f.send(server, "pong")
	f.expect(client, "pong")
	return client, server
}

func (f fixture) send(conn net.Conn, text string) {
	f.Helper()
	if _, err := io.WriteString(conn, text); err != nil {
		f.Fatal(err)
	}
}

func read(conn net.Conn, n int, wait time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	buf := make([]byte, n)
	n, err := io.ReadFull(conn, buf)
	return string(buf[:n]), err
}

func (f fixture) expect(conn net.Conn, want string) {
	f.Helper()
	if got, err := read(conn, len(want), patience); got != want {
		f.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (f fixture) expectClosed(conn net.Conn) {
	f.Helper()
	if got, err := read(conn, 1, patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		f.Fatalf("read %q, %v; want a closed connection", got, err)
	}
}

func (f fixture) expectSilence(conn net.Conn) {
	f.Helper()
	if got, err := read(conn, 1, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		f.Fatalf("read %q, %v; want silence", got, err)
	}
}

func TestCutClosesOldAndNewConnections(t *testing.T) {
	f := setUp(t)
	client, server := f.connect()
	f.proxy.Cut()
	f.expectClosed(client)
	f.expectClosed(server)
	f.expectClosed(f.dial())
	f.proxy.Restore()
	f.connect()
	if n := f.proxy.Accepted(); n != 3 {
		t.Errorf("accepted %d connections, want 3", n)
	}
}

func TestBlackHoleHoldsDataAndClosesUntilRestore(t *testing.T) {
	f := setUp(t)
	client, server := f.connect()
	f.proxy.BlackHole()
	f.send(client, "held")
	client.Close()
	f.expectSilence(server)
	late := f.dial()
	f.send(late, "late")
	f.expectSilence(late)

	f.proxy.Restore()
	f.expect(server, "held")
	f.expectClosed(server)
	f.expect(f.keep(f.target.Accept()), "late")
}

func TestCutLosesWhatABlackHoleHeld(t *testing.T) {
	f := setUp(t)
	client, server := f.connect()
	f.proxy.BlackHole()
	f.send(client, "lost")
	f.proxy.Cut()
	f.proxy.Restore()
	f.expectClosed(server)
}

func TestDropRepliesDeliversRequestsOnly(t *testing.T) {
	f := setUp(t)
	client, server := f.connect()
	idleClient, idleServer := f.connect()
	f.proxy.DropReplies()
	f.send(client, "request")
	f.expect(server, "request")
	f.send(server, "reply")
	for deadline := time.Now().Add(patience); f.proxy.Dropped() != len("reply"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("dropped %d bytes", f.proxy.Dropped())
		}
	}
	f.expectSilence(client)

	f.proxy.Restore()
	f.expectClosed(client)
	f.send(idleServer, "intact")
	f.expect(idleClient, "intact")
}

func TestCloseEndsABlackHole(t *testing.T) {
	f := setUp(t)
	client, _ := f.connect()
	f.proxy.BlackHole()
	f.send(client, "held")
	f.proxy.Close()
	f.expectClosed(client)
	if n := f.proxy.Open(); n != 0 {
		t.Errorf("%d connections are open after Close", n)
	}
}

func TestAbsentTargetClosesTheClient(t *testing.T) {
	f := setUp(t)
	f.target.Close()
	f.expectClosed(f.dial())
}

func TestDelayHoldsBytesBackAndKeepsTheirOrder(t *testing.T) {
	f := setUp(t)
	client, server := f.connect()
	const roundTrip = 200 * time.Millisecond
	f.proxy.Delay(roundTrip)
	start := time.Now()
	f.send(client, "ping")
	f.expect(server, "ping")
	f.send(server, "pong")
	f.expect(client, "pong")
	if took := time.Since(start); took < roundTrip {
		t.Errorf("a round trip took %v", took)
	}

	f.send(client, "slow ")
	f.proxy.Delay(0)
	f.send(client, "quick")
	client.Close()
	f.expect(server, "slow quick")
	f.expectClosed(server)
}
