package zookeeper

import (
	"context"
	"errors"
	"io"
	"log"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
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
	m, err := migrate.Open(ctx, znodes.ZooKeeperStorage, zkmember.Options{
		ZooKeeper: zksession.Options{Connect: addr, SessionTimeout: time.Minute},
		Group:     id, ConsumerID: "g_a", OnExpiry: func() {},
		Events: group.Events{Wake: func() {}, Report: func(err error) {
			if errors.Is(err, zksession.ErrNoAuth) {
				report()
			}
		}},
	})
	must(err)
	defer func() { must(m.Close(ctx)) }()
	session, err := m.Session(ctx)
	must(err)
	must(session.EnsurePath(ctx, id.Root()))
	admin, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(err)
	defer admin.Close()
	_, err = admin.Create(id.Marker(), nil, 0, zk.WorldACL(zk.PermAdmin))
	must(err)

	m.Start(migrate.Sides{})
	if <-denied.Done(); ctx.Err() != nil {
		t.Error("nothing was reported")
	}
}
