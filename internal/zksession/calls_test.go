package zksession

import (
	"errors"
	"slices"
	"strconv"
	"testing"
)

// testCalls checks what holds on any server. Each part has its own chroot.
func testCalls(t *testing.T, addr string) {
	for name, test := range map[string]func(*testing.T, *Session, <-chan Event){
		"nodes": testNodes, "multi": testMulti, "batch": testBatch, "watches": testWatches, "tree": testTree,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			events := make(chan Event, 1000)
			s := open(t, Options{Connect: addr + "/calls/" + name, OnEvent: func(e Event) { events <- e }})
			check(t, s.EnsurePath(t.Context(), "/a"))
			if found, _, err := open(t, Options{Connect: addr}).Exists(t.Context(), "/calls/"+name+"/a"); !found {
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

func testNodes(t *testing.T, s *Session, _ <-chan Event) {
	ctx := t.Context()
	check(t, s.Create(ctx, "/a/b", []byte("1"), Persistent))
	stat, err := s.Set(ctx, "/a/b", []byte("2"), 0)
	check(t, err)
	if data, got, err := s.Get(ctx, "/a/b"); err != nil || string(data) != "2" || got != stat || stat.Version != 1 {
		t.Fatalf("%q, %+v, %v", data, got, err)
	}
	if names, _, err := s.Children(ctx, "/"); err != nil || !slices.Equal(names, []string{"a"}) {
		t.Fatalf("%v, %v", names, err)
	}
	for want, err := range map[error]error{
		ErrNodeExists:  s.Create(ctx, "/a/b", nil, Ephemeral),
		ErrNoNode:      s.Create(ctx, "/a/x/y", nil, Persistent),
		ErrBadVersion:  s.Delete(ctx, "/a/b", 0),
		ErrNotEmpty:    s.Delete(ctx, "/a", AnyVersion),
		ErrInvalidPath: s.Delete(ctx, "/a/../..", AnyVersion),
		ErrTooLarge:    s.Create(ctx, "/a/big", make([]byte, 1<<20), Persistent),
	} {
		if !errors.Is(err, want) || errors.Is(err, ErrOutcomeUnknown) {
			t.Errorf("got %v, want %v", err, want)
		}
		wantText(t, err, " /a")
	}
}

func testMulti(t *testing.T, s *Session, _ <-chan Event) {
	ctx := t.Context()
	stats, err := s.Multi(ctx, CreateOp("/a/o", nil, Ephemeral), SetOp("/a/o", []byte("me"), 0), CheckOp("/a", 0))
	if err != nil || stats[1].Version != 1 || stats[1].EphemeralOwner != s.ID() {
		t.Fatalf("%+v, %v", stats, err)
	}
	_, err = s.Multi(ctx, DeleteOp("/a/o", 1), CheckOp("/a", 7), CheckOp("/none", 0))
	if !errors.Is(err, ErrBadVersion) || Culprit(err) != 1 {
		t.Fatalf("culprit %d: %v", Culprit(err), err)
	}
	if found, _, _ := s.Exists(ctx, "/a/o"); !found {
		t.Fatal("a refused multi took effect")
	}
	if _, err := s.Multi(ctx, SetOp("/a", make([]byte, MaxRequest-100), AnyVersion)); err != nil {
		t.Fatalf("the largest request that we send: %v", err)
	}
}

func testBatch(t *testing.T, s *Session, _ <-chan Event) {
	const n = 1500
	bad := func(i int) bool { return i == 3 || i > 1200 && i%7 == 0 }
	groups, paths := make([][]Op, n), make([]string, n)
	for i := range groups {
		paths[i] = "/a/" + strconv.Itoa(i)
		version := int32(0)
		if bad(i) {
			version = 5
		}
		groups[i] = []Op{CreateOp(paths[i], nil, Persistent), SetOp(paths[i], []byte(paths[i]), version)}
	}
	results := s.Batch(t.Context(), groups)
	for i, node := range s.GetAll(t.Context(), paths) {
		r := results[i]
		if bad(i) && (!errors.Is(r.Err, ErrBadVersion) || Culprit(r.Err) != 1 || !errors.Is(node.Err, ErrNoNode)) ||
			!bad(i) && (r.Err != nil || string(node.Data) != paths[i] || r.Stats[1].Czxid != node.Stat.Czxid) {
			t.Fatalf("group %d: %+v; node %+v", i, r, node)
		}
	}
}

func testWatches(t *testing.T, s *Session, events <-chan Event) {
	ctx := t.Context()
	expect := func(want Event) {
		t.Helper()
		if got := receive(t, events); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	_, _, err := s.ChildrenW(ctx, "/")
	check(t, err)
	check(t, s.Create(ctx, "/b", nil, Persistent))
	expect(Event{ChildrenChanged, "/"})
	for range 20 {
		_, _, err = s.GetW(ctx, "/b")
		check(t, err)
		_, err = s.Set(ctx, "/b", nil, AnyVersion)
		check(t, err)
		expect(Event{DataChanged, "/b"})
	}

	// Far more events at once than the library's own channel holds.
	var paths []string
	var ops []Op
	for i := range 100 {
		paths = append(paths, "/a/"+strconv.Itoa(i))
		ops = append(ops, CreateOp(paths[i], nil, Persistent))
	}
	s.ExistsAllW(ctx, paths)
	check(t, s.Sequence(ctx, nil, ops))
	for _, path := range paths {
		expect(Event{NodeCreated, path})
	}
	s.GetAllW(ctx, paths[:1])
	check(t, s.Delete(ctx, paths[0], AnyVersion))
	expect(Event{NodeDeleted, paths[0]})
}

func testTree(t *testing.T, s *Session, _ <-chan Event) {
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
