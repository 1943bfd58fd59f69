package migrate

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scene is the group "g" in a ZooKeeper of its own, with no brokers.
type scene struct {
	Group
	t      *testing.T
	ctx    context.Context
	server *fakezk.Server
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	s := &scene{Group: Group{ID: "g"}, t: t, ctx: ctx}
	var err error
	s.server, err = fakezk.Start()
	s.must(err)
	t.Cleanup(s.server.Close)
	link, err := s.server.NewLink()
	s.must(err)
	s.ZK, err = zksession.Dial(ctx, zksession.Options{Connect: link.Addr(), SessionTimeout: time.Minute})
	s.must(err)
	t.Cleanup(s.ZK.Close)
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
