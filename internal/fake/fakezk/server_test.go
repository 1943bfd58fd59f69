package fakezk_test

import (
	"errors"
	"io"
	"log"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
)

const patience = 30 * time.Second

var open = zk.WorldACL(zk.PermAll)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *fakezk.Server {
	t.Helper()
	t.Parallel()
	s, err := fakezk.Start()
	check(t, err, nil)
	t.Cleanup(s.Close)
	return s
}

func dial(t *testing.T, addr string, timeout time.Duration) *zk.Conn {
	t.Helper()
	c, _, err := zk.Connect([]string{addr}, timeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	check(t, err, nil)
	t.Cleanup(c.Close)
	return c
}

func check(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error = %v, want %v", got, want)
	}
}

func create(t *testing.T, c *zk.Conn, path string, flags int32) string {
	t.Helper()
	path, err := c.Create(path, []byte("x"), flags, open)
	check(t, err, nil)
	return path
}

func expect(t *testing.T, events <-chan zk.Event, want zk.EventType) {
	t.Helper()
	select {
	case e := <-events:
		if e.Type != want {
			t.Fatalf("event = %v, want %v", e, want)
		}
	case <-time.After(patience):
		t.Fatalf("no %v", want)
	}
}

func TestNodes(t *testing.T) {
	s := start(t)
	c := dial(t, s.Addr(), patience)
	create(t, c, "/a", 0)
	create(t, c, "/a/e", zk.FlagEphemeral)
	if got := create(t, c, "/a/s", zk.FlagSequence); got != "/a/s0000000001" {
		t.Errorf("sequential node = %s", got)
	}
	for path, want := range map[string]error{
		"/a": zk.ErrNodeExists, "/b/c": zk.ErrNoNode, "/a/e/f": zk.ErrNoChildrenForEphemerals,
	} {
		_, err := c.Create(path, nil, 0, open)
		check(t, err, want)
	}
	check(t, c.Delete("/a", -1), zk.ErrNotEmpty)
	check(t, c.Delete("/a/e", 1), zk.ErrBadVersion)
	st, err := c.Set("/a/e", []byte("yz"), 0)
	check(t, err, nil)
	if st.Version != 1 || st.EphemeralOwner != c.SessionID() || st.Mzxid <= st.Czxid || st.DataLength != 2 {
		t.Errorf("stat = %+v", st)
	}
	if got := s.Requests(); got != 9 {
		t.Errorf("Requests = %d, want 9", got)
	}
	c.Close()
	names, st, err := dial(t, s.Addr(), patience).Children("/a")
	check(t, err, nil)
	if !slices.Equal(names, []string{"s0000000001"}) || st.Cversion != 3 {
		t.Errorf("after close: children %v, stat %+v", names, st)
	}
}

func TestFailedMultiChangesNothing(t *testing.T) {
	s := start(t)
	c := dial(t, s.Addr(), patience)
	create(t, c, "/a", 0)
	create(t, c, "/a/old", 0)
	_, before, events, err := c.ChildrenW("/a")
	check(t, err, nil)
	results, err := c.Multi(
		&zk.CreateRequest{Path: "/a/new", Acl: open},
		&zk.DeleteRequest{Path: "/a/old", Version: -1},
		&zk.SetDataRequest{Path: "/a", Version: 0},
		&zk.CheckVersionRequest{Path: "/a", Version: 0},
		&zk.CreateRequest{Path: "/b", Acl: open},
	)
	check(t, err, zk.ErrBadVersion)
	check(t, results[2].Error, nil)
	check(t, results[3].Error, zk.ErrBadVersion)
	if results[4].Error == nil {
		t.Error("the operation after the culprit reports success")
	}
	names, after, err := c.Children("/a")
	check(t, err, nil)
	if *after != *before || !slices.Equal(names, []string{"old"}) || len(events) > 0 {
		t.Errorf("children %v, stat %+v (was %+v), %d events", names, after, before, len(events))
	}
}

func TestEventPrecedesReply(t *testing.T) {
	c := dial(t, start(t).Addr(), patience)
	_, _, created, err := c.ExistsW("/a")
	check(t, err, nil)
	_, err = c.Multi(&zk.CreateRequest{Path: "/a", Acl: open}, &zk.SetDataRequest{Path: "/a"})
	check(t, err, nil)
	if len(created) != 1 {
		t.Fatal("the reply came before the event")
	}
	expect(t, created, zk.EventNodeCreated)
	_, _, deleted, err := c.ChildrenW("/a")
	check(t, err, nil)
	check(t, c.Delete("/a", 1), nil)
	expect(t, deleted, zk.EventNodeDeleted)
}

func TestReconnectReportsMissedChanges(t *testing.T) {
	s := start(t)
	c := dial(t, s.Addr(), patience)
	create(t, c, "/a", 0)
	create(t, c, "/e", zk.FlagEphemeral)
	_, _, data, _ := c.GetW("/a")
	_, _, children, _ := c.ChildrenW("/a")
	_, _, later, _ := c.ExistsW("/later")
	s.Cut()
	check(t, s.Put("/a", nil), nil)
	check(t, s.Put("/a/b", nil), nil)
	s.Restore()
	expect(t, data, zk.EventNodeDataChanged)
	expect(t, children, zk.EventNodeChildrenChanged)
	create(t, c, "/later", 0)
	expect(t, later, zk.EventNodeCreated)
	if s.Owner("/e") != c.SessionID() {
		t.Error("the session did not survive")
	}
}

func TestCutLinkExpiresOnlyItsSessions(t *testing.T) {
	s := start(t)
	link, err := s.NewLink()
	check(t, err, nil)
	victim, peer := dial(t, link.Addr(), 2*time.Second), dial(t, s.Addr(), patience)
	create(t, victim, "/e", zk.FlagEphemeral)
	_, _, own, _ := victim.GetW("/e")
	_, _, gone, _ := peer.GetW("/e")
	link.Cut()
	expect(t, gone, zk.EventNodeDeleted)
	link.Restore()
	expect(t, own, zk.EventNotWatching)
}

func TestExpire(t *testing.T) {
	s := start(t)
	c := dial(t, s.Addr(), patience)
	create(t, c, "/e", zk.FlagEphemeral)
	_, _, events, _ := c.GetW("/e")
	if id := s.Owner("/e"); !s.Expire(id) || s.Expire(id) {
		t.Error("a session should expire exactly once")
	}
	if _, exists := s.Get("/e"); exists {
		t.Error("the ephemeral node outlived its session")
	}
	expect(t, events, zk.EventNotWatching)
}

func TestOversizedRequestCostsTheConnection(t *testing.T) {
	_, err := dial(t, start(t).Addr(), patience).Create("/a", make([]byte, 1<<20), 0, open)
	if err == nil {
		t.Fatal("a request over 1 MB was served")
	}
}

func TestClientFromTheFutureIsRefused(t *testing.T) {
	s := start(t)
	for zxid, want := range map[byte]error{0: nil, 99: io.EOF} {
		c, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr())
		check(t, err, nil)
		hello := make([]byte, 32)
		hello[3], hello[15] = 28, zxid
		_, err = c.Write(hello)
		check(t, err, nil)
		_, err = c.Read(hello)
		check(t, err, want)
		check(t, c.Close(), nil)
	}
}

func TestRefuseWrites(t *testing.T) {
	s := start(t)
	c := dial(t, s.Addr(), patience)
	s.RefuseWrites(func(path string) bool { return path == "/b" })
	_, err := c.Multi(&zk.CreateRequest{Path: "/a", Acl: open}, &zk.CreateRequest{Path: "/b", Acl: open})
	check(t, err, zk.ErrNoAuth)
	create(t, c, "/a", 0)
	s.RefuseWrites(nil)
	create(t, c, "/b", 0)
}
