package zookeeper

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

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

func startFake(t *testing.T) *fakezk.Server {
	t.Helper()
	server, err := fakezk.Start()
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

// open dials with timeouts that no test reaches, unless it sets its own.
func open(t *testing.T, opts zksession.Options) *zksession.Session {
	t.Helper()
	if opts.SessionTimeout == 0 {
		opts.SessionTimeout = 30 * time.Second
	}
	if opts.ConnectTimeout == 0 {
		opts.ConnectTimeout = patience
	}
	s, err := zksession.Dial(context.Background(), opts)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}
