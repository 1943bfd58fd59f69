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
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// A change of ACL fires no watch, and the in-process ZooKeeper has no ACLs.
func TestHiddenTopicHoldsUpNoOtherAndIsReadOnceItsACLIsMended(t *testing.T) {
	const node = "/brokers/topics/t"
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	addr := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{}).Servers[0].Addr()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wake := make(chan struct{}, 1)
	m, err := zkmember.Open(ctx, zkmember.Options{
		ZooKeeper: zksession.Options{Connect: addr, SessionTimeout: time.Minute},
		Group:     "g", ConsumerID: "g_a", Rule: assign.Rule{Strategy: assign.Range}, OnExpiry: func() {},
		Events: group.Events{Wake: func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		}},
	})
	check(err)
	defer func() { check(m.Close(ctx)) }()
	session, err := m.Session(ctx)
	check(err)
	check(session.EnsurePath(ctx, "/brokers/topics"))
	admin, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	check(err)
	defer admin.Close()
	data := []byte(`{"version":1,"partitions":{"0":[1]}}`)
	check(session.Create(ctx, "/brokers/topics/open", data, zksession.Persistent))
	_, err = admin.Create(node, data, 0, zk.WorldACL(zk.PermAdmin))
	check(err)

	check(m.Join(ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{"t": 1, "open": 1}}))
	target, err := m.Reconcile(ctx)
	if err != nil || len(target.Assignment) != 1 {
		t.Fatalf("the share is %v, %v; want only the open topic", target.Assignment, err)
	}
	_, err = admin.SetACL(node, zk.WorldACL(zk.PermAll), -1)
	check(err)
	for len(target.Assignment) < 2 {
		select {
		case <-wake:
		case <-ctx.Done():
			t.Fatal("the member never read the topic")
		}
		target, err = m.Reconcile(ctx)
		check(err)
	}

	check(session.EnsurePath(ctx, "/consumers/g/owners/t"))
	_, err = admin.Create("/consumers/g/owners/t/0", []byte("other-0"), zk.FlagEphemeral, zk.WorldACL(zk.PermAdmin))
	check(err)
	if won, err := m.Claim(ctx, target.Assignment); len(won) != 1 || !errors.Is(err, zksession.ErrNoAuth) {
		t.Errorf("beside a hidden owner node it won %d claims, %v; want one, and the cause", len(won), err)
	}
}
