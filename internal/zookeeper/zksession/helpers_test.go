package zksession

import (
	"context"
	"flag"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for sessions to run out. The command line overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want one with %q", err, part)
		}
	}
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func startFake(t *testing.T) *fakezk.Server {
	t.Helper()
	server, err := fakezk.Start()
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

// open dials with timeouts that no test reaches, unless it sets its own.
func open(t *testing.T, opts Options) *Session {
	t.Helper()
	if opts.SessionTimeout == 0 {
		opts.SessionTimeout = 30 * time.Second
	}
	if opts.ConnectTimeout == 0 {
		opts.ConnectTimeout = patience
	}
	s, err := Dial(context.Background(), opts)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

// listen serves each connection with serve, and closes it when the client does.
func listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
				_, _ = io.Copy(io.Discard, conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		wg.Wait()
	})
	return l.Addr().String()
}

func silentServer(t *testing.T) string { return listen(t, func(net.Conn) {}) }

// closedPort is the local end of a connection: it refuses others, and unlike a
// port that is free it cannot go to another test.
func closedPort(t *testing.T) string {
	t.Helper()
	conn, err := net.Dial("tcp", silentServer(t))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}
