package groupedit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a server on which each of paths holds "1", and a session.
func start(t *testing.T, paths ...string) (*fakezk.Server, *zksession.Session) {
	t.Helper()
	server, err := fakezk.Start()
	check(t, err)
	t.Cleanup(server.Close)
	for _, path := range paths {
		check(t, server.Put(path, []byte("1")))
	}
	s, err := zksession.Dial(t.Context(), zksession.Options{Connect: server.Addr(), SessionTimeout: time.Minute})
	check(t, err)
	t.Cleanup(s.Close)
	return server, s
}

func entries(topic string, n int) []zkoffsets.Entry {
	all := make([]zkoffsets.Entry, n)
	for p := range all {
		all[p] = zkoffsets.Entry{Group: "g", Topic: topic, Partition: int32(p), Offset: 7}
	}
	return all
}

// written checks every Status against the server, and counts the changes made.
func written(t *testing.T, server *fakezk.Server, w *Write) (n int) {
	t.Helper()
	for _, c := range w.Changes {
		path := znodes.Group(c.Group).Offset(c.partition())
		data, _ := server.Get(path)
		want := NotWritten
		if string(data) == "7" {
			want, n = Written, n+1
		}
		if c.Status != want {
			t.Fatalf("%s holds %q but is %s", path, data, c.Status)
		}
	}
	return n
}

func TestWriteIsRefusedWholeAfterAChangeSinceThePlan(t *testing.T) {
	for name, c := range map[string]struct{ before, meanwhile, want string }{
		"a member joins":        {"/consumers/g/ids", "/consumers/g/ids/late", "still active"},
		"the first ever joins":  {"/consumers/g/owners", "/consumers/g/ids/late", "still active"},
		"an offset is changed":  {"/consumers/g/offsets/t/2", "/consumers/g/offsets/t/2", "just changed /consumers/g/offsets/t/2"},
		"an offset is created":  {"/consumers/g/offsets/t/0", "/consumers/g/offsets/t/2", "just changed /consumers/g/offsets/t/2"},
		"the group is launched": {"/consumers/other", "/consumers/g/ids/late", "group 'g'"},
	} {
		t.Run(name, func(t *testing.T) {
			server, s := start(t, c.before)
			w, err := PlanWrite(t.Context(), s, entries("t", 3))
			check(t, err)
			check(t, server.Put(c.meanwhile, []byte("2")))
			if err := w.Apply(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) || written(t, server, w) > 0 {
				t.Fatalf("%v, %+v", err, w.Changes)
			}
		})
	}
}

func TestWriteFindsOutAboutALostReply(t *testing.T) {
	for _, before := range []string{"/consumers/g/offsets/t/0", "/elsewhere"} {
		server, s := start(t, before)
		w, err := PlanWrite(t.Context(), s, entries("t", 2))
		check(t, err)
		var once sync.Once
		server.Observe(func(string) { once.Do(server.Disconnect) })
		if err := w.Apply(t.Context()); err != nil || written(t, server, w) != 2 {
			t.Fatalf("%v, %+v", err, w.Changes)
		}
	}
}

// longTopic makes a few thousand nodes too many for one request.
var longTopic = strings.Repeat("t", 500)

func TestLargeWriteSaysHowFarItCame(t *testing.T) {
	server, s := start(t)
	const n = 2500
	w, err := PlanWrite(t.Context(), s, entries(longTopic, n))
	check(t, err)
	var once sync.Once
	server.Observe(func(string) { once.Do(func() { _ = server.Put("/consumers/g/ids/late", nil) }) })
	err = w.Apply(t.Context())
	if done := written(t, server, w); !errors.Is(err, ErrActive) || done == 0 || done == n {
		t.Fatalf("%d written: %v", done, err)
	}

	check(t, server.Delete("/consumers/g/ids/late"))
	w, err = PlanWrite(t.Context(), s, entries(longTopic, n))
	check(t, err)
	if err := w.Apply(t.Context()); err != nil || written(t, server, w) != n {
		t.Fatal(err)
	}
}

func planDeletion(t *testing.T, s *zksession.Session, topic string) (*Deletion, error) {
	t.Helper()
	src := groupview.Source{ZK: s}
	groups, err := src.Read(t.Context(), "g")
	check(t, err)
	return PlanDeletion(src, groups[0], DeleteRequest{Topic: topic, InZooKeeper: true})
}

func TestDeletionSparesAValueThatItDidNotShow(t *testing.T) {
	for _, path := range []string{"/consumers/g/offsets/t/0", "/consumers/g/offsets/t/1", "/consumers/g/partition_0"} {
		server, s := start(t, "/consumers/g/offsets/t/0")
		d, err := planDeletion(t, s, "")
		check(t, err)
		check(t, server.Put(path, []byte("2")))
		if err := d.Apply(t.Context()); err == nil || !strings.Contains(err.Error(), "just changed "+path) || len(server.Children("/consumers")) != 1 {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestDeletionIsRefusedIfAMemberJoinsAfterThePlan(t *testing.T) {
	for _, topic := range []string{"", "t"} {
		server, s := start(t, "/consumers/g/offsets/t/0", "/consumers/g/offsets/u/0", "/consumers/g/ids")
		d, err := planDeletion(t, s, topic)
		check(t, err)
		check(t, server.Put("/consumers/g/ids/late", nil))
		if err := d.Apply(t.Context()); !errors.Is(err, ErrActive) || len(server.Children("/consumers/g/offsets")) != 2 {
			t.Errorf("topic %q: %v", topic, err)
		}
	}
}

func TestLargeDeletion(t *testing.T) {
	paths := []string{"/consumers/g/ids", "/consumers/g2/ids"}
	for p := range 2500 {
		paths = append(paths, fmt.Sprintf("/consumers/g/offsets/%s/%d", longTopic, p))
	}
	server, s := start(t, paths...)
	d, err := planDeletion(t, s, "")
	check(t, err)
	check(t, d.Apply(t.Context()))
	if left := server.Children("/consumers"); !slices.Equal(left, []string{"g2"}) {
		t.Fatal(left)
	}
}
