package zookeeper

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// testCalls checks what holds on any server. Each part has its own chroot.
func testCalls(t *testing.T, addr string) {
	for name, test := range map[string]func(*testing.T, *zksession.Session, <-chan zksession.Event){
		"nodes": testNodes, "multi": testMulti, "batch": testBatch, "watches": testWatches, "tree": testTree,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			events := make(chan zksession.Event, 1000)
			s := open(t, zksession.Options{Connect: addr + "/calls/" + name, OnEvent: func(e zksession.Event) { events <- e }})
			check(t, s.EnsurePath(t.Context(), "/a"))
			if found, _, err := open(t, zksession.Options{Connect: addr}).Exists(t.Context(), "/calls/"+name+"/a"); !found {
				t.Fatalf("nothing below the chroot: %v", err)
			}
			test(t, s, events)
		})
	}
}

func TestCallsOnTheDouble(t *testing.T) {
	t.Parallel()
	testCalls(t, startFake(t).Addr())
}

func testNodes(t *testing.T, s *zksession.Session, _ <-chan zksession.Event) {
	ctx := t.Context()
	check(t, s.Create(ctx, "/a/b", []byte("1"), zksession.Persistent))
	stat, err := s.Set(ctx, "/a/b", []byte("2"), 0)
	check(t, err)
	if data, got, err := s.Get(ctx, "/a/b"); err != nil || string(data) != "2" || got != stat || stat.Version != 1 {
		t.Fatalf("%q, %+v, %v", data, got, err)
	}
	if names, _, err := s.Children(ctx, "/"); err != nil || !slices.Equal(names, []string{"a"}) {
		t.Fatalf("%v, %v", names, err)
	}
	for want, err := range map[error]error{
		zksession.ErrNodeExists:  s.Create(ctx, "/a/b", nil, zksession.Ephemeral),
		zksession.ErrNoNode:      s.Create(ctx, "/a/x/y", nil, zksession.Persistent),
		zksession.ErrBadVersion:  s.Delete(ctx, "/a/b", 0),
		zksession.ErrNotEmpty:    s.Delete(ctx, "/a", zksession.AnyVersion),
		zksession.ErrInvalidPath: s.Delete(ctx, "/a/../..", zksession.AnyVersion),
		zksession.ErrTooLarge:    s.Create(ctx, "/a/big", make([]byte, 1<<20), zksession.Persistent),
	} {
		if !errors.Is(err, want) || errors.Is(err, zksession.ErrOutcomeUnknown) {
			t.Errorf("got %v, want %v", err, want)
		}
		wantText(t, err, " /a")
	}
}

func testMulti(t *testing.T, s *zksession.Session, _ <-chan zksession.Event) {
	ctx := t.Context()
	stats, err := s.Multi(ctx, zksession.CreateOp("/a/o", nil, zksession.Ephemeral), zksession.SetOp("/a/o", []byte("me"), 0), zksession.CheckOp("/a", 0))
	if err != nil || stats[1].Version != 1 || stats[1].EphemeralOwner != s.ID() {
		t.Fatalf("%+v, %v", stats, err)
	}
	_, err = s.Multi(ctx, zksession.DeleteOp("/a/o", 1), zksession.CheckOp("/a", 7), zksession.CheckOp("/none", 0))
	if !errors.Is(err, zksession.ErrBadVersion) || zksession.FailedOp(err) != 1 {
		t.Fatalf("culprit %d: %v", zksession.FailedOp(err), err)
	}
	if found, _, _ := s.Exists(ctx, "/a/o"); !found {
		t.Fatal("a refused multi took effect")
	}
	if _, err := s.Multi(ctx, zksession.SetOp("/a", make([]byte, zksession.MaxRequest-100), zksession.AnyVersion)); err != nil {
		t.Fatalf("the largest request that we send: %v", err)
	}
}

func testBatch(t *testing.T, s *zksession.Session, _ <-chan zksession.Event) {
	const n = 1500
	bad := func(i int) bool { return i == 3 || i > 1200 && i%7 == 0 }
	groups, paths := make([][]zksession.Op, n), make([]string, n)
	for i := range groups {
		paths[i] = "/a/" + strconv.Itoa(i)
		version := int32(0)
		if bad(i) {
			version = 5
		}
		groups[i] = []zksession.Op{zksession.CreateOp(paths[i], nil, zksession.Persistent), zksession.SetOp(paths[i], []byte(paths[i]), version)}
	}
	results := s.Batch(t.Context(), groups)
	for i, node := range s.GetAll(t.Context(), paths) {
		r := results[i]
		if bad(i) && (!errors.Is(r.Err, zksession.ErrBadVersion) || zksession.FailedOp(r.Err) != 1 || !errors.Is(node.Err, zksession.ErrNoNode)) ||
			!bad(i) && (r.Err != nil || string(node.Data) != paths[i] || r.Stats[1].Czxid != node.Stat.Czxid) {
			t.Fatalf("group %d: %+v; node %+v", i, r, node)
		}
	}
}

func testWatches(t *testing.T, s *zksession.Session, events <-chan zksession.Event) {
	ctx := t.Context()
	expect := func(want zksession.Event) {
		t.Helper()
		if got := receive(t, events); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	_, _, err := s.ChildrenW(ctx, "/")
	check(t, err)
	check(t, s.Create(ctx, "/b", nil, zksession.Persistent))
	expect(zksession.Event{Type: zksession.ChildrenChanged, Path: "/"})
	for range 20 {
		_, _, err = s.GetW(ctx, "/b")
		check(t, err)
		_, err = s.Set(ctx, "/b", nil, zksession.AnyVersion)
		check(t, err)
		expect(zksession.Event{Type: zksession.DataChanged, Path: "/b"})
	}

	// Far more events at once than the library's own channel holds.
	var paths []string
	var ops []zksession.Op
	for i := range 100 {
		paths = append(paths, "/a/"+strconv.Itoa(i))
		ops = append(ops, zksession.CreateOp(paths[i], nil, zksession.Persistent))
	}
	s.ExistsAllW(ctx, paths)
	check(t, s.Sequence(ctx, nil, ops))
	for _, path := range paths {
		expect(zksession.Event{Type: zksession.NodeCreated, Path: path})
	}
	s.GetAllW(ctx, paths[:1])
	check(t, s.Delete(ctx, paths[0], zksession.AnyVersion))
	expect(zksession.Event{Type: zksession.NodeDeleted, Path: paths[0]})
}

func testTree(t *testing.T, s *zksession.Session, _ <-chan zksession.Event) {
	ctx := t.Context()
	check(t, s.EnsurePath(ctx, "/a/b/c", "/a/b/d", "/a/b/c", "/keep"))
	if tree, err := s.Tree(ctx, "/a"); err != nil || !slices.Equal(tree, []string{"/a/b/d", "/a/b/c", "/a/b", "/a"}) {
		t.Fatalf("%v, %v", tree, err)
	}
	check(t, s.DeleteTree(ctx, "/a"))
	check(t, s.DeleteTree(ctx, "/a"))
	if names, _, err := s.Children(ctx, "/"); err != nil || !slices.Equal(names, []string{"keep"}) {
		t.Fatalf("%v, %v", names, err)
	}
}
