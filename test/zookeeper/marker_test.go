package zookeeper

import (
	"context"
	"errors"
	"io"
	"log"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The in-process ZooKeeper has no ACLs.
func TestHiddenMarkerIsReported(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	addr := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{}).Servers[0].Addr()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	denied, report := context.WithCancel(ctx)
	defer report()
	const id znodes.Group = "g"
	cfg := connector.NewConfig(addr, string(id))
	cfg.OnError = func(err error) {
		if errors.Is(err, zksession.ErrNoAuth) {
			report()
		}
	}
	c, err := connector.Create(ctx, cfg)
	must(err)
	defer c.Abort()
	session, err := zksession.Dial(ctx, zksession.Options{Connect: addr, SessionTimeout: time.Minute})
	must(err)
	defer session.Close()
	must(session.EnsurePath(ctx, id.Root()))
	admin, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(err)
	defer admin.Close()
	_, err = admin.Create(id.Marker(), nil, 0, zk.WorldACL(zk.PermAdmin))
	must(err)
	_, err = admin.Set(id.Root(), nil, -1) // as with every change of the marker
	must(err)

	if <-denied.Done(); ctx.Err() != nil {
		t.Error("nothing was reported")
	}
}
