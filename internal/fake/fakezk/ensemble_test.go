package fakezk_test

import (
	"io"
	"log"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
)

const tick, timeout = 2 * time.Second, 6 * time.Second

// onFollower runs a test in virtual time, with a client that holds /mine.
func onFollower(t *testing.T, test func(*testing.T, *fakezk.Server, fakezk.Follower, *zk.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		s, err := fakezk.StartOn(network.Listen)
		check(t, err, nil)
		f, err := s.NewFollower(tick)
		check(t, err, nil)
		c, _, err := zk.Connect([]string{f.Addr()}, timeout, zk.WithLogger(log.New(io.Discard, "", 0)),
			zk.WithDialer(func(kind, addr string, _ time.Duration) (net.Conn, error) {
				return network.Dial(t.Context(), kind, addr)
			}))
		check(t, err, nil)
		defer func() {
			c.Close()
			s.Close()
			time.Sleep(timeout) // the library's goroutines end after a pause
		}()
		create(t, c, "/mine", zk.FlagEphemeral)
		test(t, s, f, c)
	})
}

func TestIsolatedFollowerAnswersForAnExpiredSession(t *testing.T) {
	onFollower(t, func(t *testing.T, s *fakezk.Server, f fakezk.Follower, c *zk.Conn) {
		// The client pings every 2 s, and the leader hears of the one at 20 s at 21 s.
		// It never hears of the write.
		time.Sleep(21*time.Second + 500*time.Millisecond)
		create(t, c, "/late", 0)
		f.Isolate()
		time.Sleep(timeout - 501*time.Millisecond)
		if s.Owner("/mine") == 0 {
			t.Error("expired too early")
		}
		time.Sleep(2 * time.Millisecond)
		if s.Owner("/mine") != 0 {
			t.Error("the write counted as a sign of life")
		}
		if found, _, err := c.Exists("/mine"); !found || err != nil {
			t.Errorf("the follower says %t, %v", found, err)
		}
		time.AfterFunc(time.Second, f.Rejoin)
		_, err := c.Set("/late", nil, -1)
		check(t, err, zk.ErrConnectionClosed)
	})
}

func TestSessionsOutlastASuspension(t *testing.T) {
	onFollower(t, func(t *testing.T, s *fakezk.Server, _ fakezk.Follower, c *zk.Conn) {
		s.Suspend()
		time.Sleep(10 * timeout)
		if c.State() == zk.StateHasSession {
			t.Error("the client is still connected")
		}
		s.Resume()
		time.Sleep(10 * timeout)
		if s.Owner("/mine") == 0 {
			t.Error("the session has expired")
		}
	})
}

func TestAudit(t *testing.T) {
	onFollower(t, func(t *testing.T, s *fakezk.Server, _ fakezk.Follower, c *zk.Conn) {
		type entry struct {
			kind    fakezk.ChangeKind
			path    string
			session int64
		}
		var got []entry
		s.Audit(func(c fakezk.Change) { got = append(got, entry{c.Kind, c.Path, c.Session}) })
		id := c.SessionID()
		create(t, c, "/a", 0)
		check(t, s.Put("/a", nil), nil)
		check(t, c.Delete("/a", -1), nil)
		s.Expire(id)
		want := []entry{{fakezk.Created, "/a", id}, {fakezk.Set, "/a", 0}, {fakezk.Deleted, "/a", id}, {fakezk.Expired, "/mine", id}}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
