package zksession

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

func TestDialNamesTheAddressAndTheCause(t *testing.T) {
	t.Parallel()
	answer := func(reply string) string {
		return listen(t, func(c net.Conn) { _, _ = io.WriteString(c, reply) })
	}
	for name, c := range map[string]struct{ addr, cause string }{
		"closed":       {closedPort(t), "refused"},
		"silent":       {silentServer(t), "no answer"},
		"half a reply": {answer("\x00\x00\x00\x24\x00"), "no answer"},
		"web server":   {answer("HTTP/1.1 400 Bad Request\r\n\r\n"), "not ZooKeeper's"},
		"no timeout":   {answer("\x00\x00\x00\x14" + strings.Repeat("\x00", 15) + "\x01\x00\x00\x00\x00"), "not ZooKeeper's"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := Dial(t.Context(), Options{Connect: c.addr, SessionTimeout: time.Hour, ConnectTimeout: 2 * time.Second})
			wantText(t, err, c.addr, c.cause, "within 2s")
		})
	}
}

func TestDialStopsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	addr := listen(t, func(net.Conn) { cancel() })
	if _, err := Dial(ctx, Options{Connect: addr, ConnectTimeout: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestBadServersDoNotHideAGoodOne(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	var silentAsked atomic.Int32
	silent := listen(t, func(net.Conn) { silentAsked.Add(1) })
	events := make(chan Event, 10)
	s := open(t, Options{
		Connect:        strings.Join([]string{"gone.invalid", silent, closedPort(t), server.Addr()}, ","),
		SessionTimeout: 20 * time.Second, ConnectTimeout: 20 * time.Second,
		OnEvent: func(e Event) { events <- e },
		LookupHost: func(_ context.Context, host string) ([]string, error) {
			if host == "gone.invalid" {
				return nil, errors.New("no such host")
			}
			return []string{host}, nil
		},
	})
	// Every other server comes before the one just lost.
	before := silentAsked.Load()
	server.Disconnect()
	if e := receive(t, events); e.Type != Reconnected || silentAsked.Load() == before || s.Err() != nil {
		t.Fatalf("event %v, silent server asked %d times, session %v", e, silentAsked.Load()-before, s.Err())
	}
}

func TestNamesAreResolvedAfresh(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	_, port, _ := net.SplitHostPort(server.Addr())
	var lookups atomic.Int32
	events := make(chan Event, 10)
	open(t, Options{
		Connect: "zk.invalid:" + port, OnEvent: func(e Event) { events <- e },
		LookupHost: func(context.Context, string) ([]string, error) {
			if lookups.Add(1) == 2 {
				return nil, errors.New("no such host")
			}
			return []string{"127.0.0.1"}, nil
		},
	})
	server.Disconnect()
	if receive(t, events); lookups.Load() < 3 {
		t.Fatalf("reconnected after %d lookups", lookups.Load())
	}
}

func TestExpiryEndsTheSessionForGood(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	s := open(t, Options{Connect: server.Addr()})
	server.Cut()
	server.Disconnect()
	eventually(t, "the loss is noticed", func() bool { return !s.Connected() })
	queued := make(chan error)
	go func() { queued <- s.Create(t.Context(), "/stale", nil, Persistent) }()
	server.Expire(s.ID())
	server.Restore()

	if err := receive(t, queued); !errors.Is(err, ErrExpired) || errors.Is(err, ErrOutcomeUnknown) {
		t.Fatalf("the queued write: %v", err)
	}
	receive(t, s.Done())
	s.Close()
	if _, written := server.Get("/stale"); written || !errors.Is(s.Err(), ErrExpired) || server.ExpireSessions() != 0 {
		t.Fatalf("written %v, Err %v, or a second session was opened", written, s.Err())
	}
}

func TestSessionEndsWithoutAServer(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*fakezk.Server){"silent": func(s *fakezk.Server) { s.Cut() }, "gone": (*fakezk.Server).Close} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startFake(t)
			s := open(t, Options{Connect: server.Addr(), SessionTimeout: time.Second})
			began := time.Now()
			outage(server)
			_, _, err := s.Get(t.Context(), "/")
			if !errors.Is(err, ErrExpired) || time.Since(began) < s.Timeout() {
				t.Fatalf("after %v: %v", time.Since(began), err)
			}
			wantText(t, err, server.Addr())
		})
	}
}

func TestCloseRemovesEphemeralNodes(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	s := open(t, Options{Connect: server.Addr(), SessionTimeout: 2 * patience})
	check(t, s.Create(t.Context(), "/e", nil, Ephemeral))
	if server.Owner("/e") != s.ID() {
		t.Fatalf("owner %d, session %d", server.Owner("/e"), s.ID())
	}
	s.Close()
	s.Close()
	if !errors.Is(s.Err(), ErrEnded) || errors.Is(s.Err(), ErrExpired) {
		t.Fatal(s.Err())
	}
	for deadline := time.Now().Add(s.Timeout() / 2); server.Owner("/e") != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the node was left to expire")
		}
	}
}

func TestCloseFreesCallersOfASilentServer(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	s := open(t, Options{Connect: server.Addr()})
	server.Cut()
	var callers, started sync.WaitGroup
	for range 50 {
		started.Add(1)
		callers.Go(func() {
			started.Done()
			if _, err := s.Set(t.Context(), "/n", make([]byte, 200<<10), AnyVersion); !errors.Is(err, ErrEnded) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	s.Close()
	callers.Wait()
}

func TestReadsWaitThroughAReconnect(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", []byte("v")))
	s := open(t, Options{Connect: server.Addr()})
	for range 5 {
		server.Disconnect()
		if data, _, err := s.Get(t.Context(), "/n"); err != nil || string(data) != "v" {
			t.Fatalf("%q, %v", data, err)
		}
	}
}

func TestUnansweredWriteIsUnknownAndSentOnce(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", nil))
	s := open(t, Options{Connect: server.Addr()})
	server.Observe(func(string) { server.Disconnect() })
	if _, err := s.Set(t.Context(), "/n", []byte("v"), AnyVersion); !errors.Is(err, ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	if _, stat, err := s.Get(t.Context(), "/n"); err != nil || stat.Version != 1 {
		t.Fatalf("version %d, %v", stat.Version, err)
	}
}

func TestAbandonedWriteIsNotOvertaken(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", nil))
	s := open(t, Options{Connect: server.Addr()})

	// The write is held up before it has reached the library's queue.
	ctx, cancel := context.WithCancel(t.Context())
	resume := make(chan struct{})
	_, err := write(ctx, s, func() (*Stat, error) {
		cancel()
		<-resume
		return s.conn.Set("/n", []byte("old"), AnyVersion)
	})
	if !errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	short, stop := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer stop()
	if _, err := s.Set(short, "/n", []byte("early"), AnyVersion); err == nil || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("a later write was sent: %v", err)
	}
	close(resume)
	stat, err := s.Set(t.Context(), "/n", []byte("new"), AnyVersion)
	if data, _ := server.Get("/n"); err != nil || stat.Version != 2 || string(data) != "new" {
		t.Fatalf("%q at version %d, %v", data, stat.Version, err)
	}
}

func TestWatchesReportChangesMadeDuringAnOutage(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", nil))
	events := make(chan Event, 10)
	s := open(t, Options{Connect: server.Addr(), OnEvent: func(e Event) { events <- e }})
	_, _, err := s.GetW(t.Context(), "/n")
	check(t, err)
	server.Cut()
	check(t, server.Put("/n", []byte("v")))
	server.Disconnect()
	server.Restore()
	_, _, err = s.Get(t.Context(), "/n")
	check(t, err)
	for receive(t, events) != (Event{DataChanged, "/n"}) {
		t.Log("reconnected")
	}
}

func TestReconnectFiresNoWatchOfAnUnchangedNode(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", nil))
	events := make(chan Event, 10)
	s := open(t, Options{Connect: server.Addr(), OnEvent: func(e Event) { events <- e }})
	_, _, err := s.GetW(t.Context(), "/n")
	check(t, err)
	server.Disconnect()
	if e := receive(t, events); e.Type != Reconnected {
		t.Fatalf("got %v", e)
	}
	_, _, err = s.Get(t.Context(), "/n")
	check(t, err)
	if len(events) > 0 {
		t.Errorf("got %v", <-events)
	}
}

// A server that is behind must learn from the handshake that it is, and hang up.
func TestSessionDoesNotMoveToAServerThatIsBehind(t *testing.T) {
	t.Parallel()
	ahead, behind := startFake(t), startFake(t)
	for i := range 20 {
		check(t, ahead.Put("/n", []byte{byte(i)}))
	}
	detour := faultproxy.New(t, behind.Addr())
	detour.Cut()
	s := open(t, Options{Connect: ahead.Addr() + "," + detour.Addr(), SessionTimeout: 2 * time.Second})
	_, _, err := s.Get(t.Context(), "/n")
	check(t, err)
	detour.Restore()
	ahead.Close()
	receive(t, s.Done())
	wantText(t, s.Err(), "without a server")
}

func TestOneWatchPerPathAndKind(t *testing.T) {
	t.Parallel()
	var ws watches
	armed := 0
	ensure := func(key watchKey, err error) {
		_, _ = ws.ensure(key, func() error { armed++; return err })
	}
	data, children := watchKey{path: "/n"}, watchKey{path: "/n", children: true}
	for i, step := range []struct {
		do   func()
		want int
	}{
		{func() { ensure(data, ErrNoNode) }, 1},
		{func() { ensure(data, nil); ensure(data, nil) }, 2},
		{func() { ensure(children, nil); ensure(children, nil) }, 3},
		{func() { ws.fired("/n", DataChanged); ensure(data, nil); ensure(children, nil) }, 4},
		{func() { ws.fired("/n", ChildrenChanged); ensure(data, nil); ensure(children, nil) }, 5},
		{func() { ws.fired("/n", NodeDeleted); ensure(data, nil); ensure(children, nil) }, 7},
	} {
		if step.do(); armed != step.want {
			t.Fatalf("step %d: %d watches requested, want %d", i, armed, step.want)
		}
	}
}

func TestBatchRequestsGrowLinearly(t *testing.T) {
	t.Parallel()
	server := startFake(t)
	check(t, server.Put("/n", nil))
	s := open(t, Options{Connect: server.Addr()})
	const n = 1000
	for _, c := range []struct{ bad, most int }{{0, 1}, {2, 3}, {n, n}} {
		groups := make([][]Op, n)
		for i := range groups {
			groups[i] = []Op{CheckOp("/n", 0)}
			if i >= n-c.bad {
				groups[i] = []Op{CheckOp("/n", 9)}
			}
		}
		before := server.Requests()
		s.Batch(t.Context(), groups)
		if used := server.Requests() - before; used > int64(c.most) {
			t.Errorf("%d bad groups took %d requests", c.bad, used)
		}
	}
}
