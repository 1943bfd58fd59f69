package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return ctx
}

func openOffsets(t *testing.T, z *realcluster.ZooKeeper, properties map[string]string) *zkoffsets.Group {
	t.Helper()
	cfg := connector.NewConfig(z.Connect(), "g")
	check(t, cfg.Set("zookeeper.session.timeout.ms", "60000"))
	for key, value := range properties {
		check(t, cfg.Set(key, value))
	}
	offsets, err := zkoffsets.Open(bounded(t), cfg)
	check(t, err)
	t.Cleanup(offsets.Close)
	return offsets
}

// A server that has logged a transaction above jute.maxbuffer does not start again.
func TestOldestServer(t *testing.T) {
	t.Parallel()
	z := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{Version: realcluster.ZooKeeper34})
	t.Run("calls", func(t *testing.T) { testCalls(t, z.Connect()) })

	t.Run("restart after writing many nodes with a secure ACL", func(t *testing.T) {
		secure := map[string]string{"zookeeper.auth.digest": strings.Repeat("operator", 25) + ":secret", "zookeeper.set.acl": "true"}
		want := stream.Offsets{}
		for p := range int32(9000) {
			want[stream.TopicPartition{Topic: "orders", Partition: p}] = int64(p)
		}
		writer := openOffsets(t, z, secure)
		check(t, writer.Write(bounded(t), want))
		writer.Close()
		check(t, z.Restart(bounded(t)))
		stranger := openOffsets(t, z, nil)
		if got, err := stranger.Read(bounded(t)); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%d offsets are left, %v", len(got), err)
		}
		if err := stranger.Write(bounded(t), stream.Offsets{{Topic: "orders"}: 1}); !errors.Is(err, zksession.ErrNoAuth) {
			t.Errorf("a write without credentials returned %v", err)
		}
	})

	t.Run("pruning", func(t *testing.T) {
		s := open(t, zksession.Options{Connect: z.Connect() + "/pruning"})
		check(t, s.EnsurePath(t.Context(), znodes.TopicsPath))
		m, claims := claimAll(t, s.Ensemble().String(), "gone", 150)
		check(t, s.Delete(t.Context(), znodes.TopicPath("gone"), zksession.AnyVersion))
		_, err := m.Reconcile(t.Context())
		check(t, errors.Join(err, m.Release(t.Context(), claims)))
		for ctx := bounded(t); ; {
			_, err := m.Reconcile(ctx)
			left, listErr := s.Trees(ctx, []string{"/consumers/g/owners/gone", "/consumers/g/epochs/gone"})
			if check(t, errors.Join(err, listErr)); len(left[0])+len(left[1]) == 0 {
				return
			}
		}
	})
}

// claimAll creates a topic's node and a member that owns all its partitions.
func claimAll(t *testing.T, connect, topic string, partitions int32) (*zkmember.Member, []*group.Claim) {
	t.Helper()
	ctx, replicas := bounded(t), znodes.Topic{}
	for p := range partitions {
		replicas[p] = []int32{1}
	}
	m, err := zkmember.Open(ctx, zkmember.Options{
		ZooKeeper: zksession.Options{Connect: connect, SessionTimeout: patience}, Group: "g", ConsumerID: "g_a",
		Rule: assign.Rule{Strategy: assign.Range}, Events: group.Events{Wake: func() {}}, OnExpiry: func() {},
	})
	check(t, err)
	t.Cleanup(func() { check(t, m.Close(context.Background())) })
	s, err := m.Session(ctx)
	check(t, err)
	check(t, s.EnsurePath(ctx, znodes.TopicsPath))
	check(t, s.Create(ctx, znodes.TopicPath(topic), znodes.EncodeTopic(replicas), zksession.Persistent))
	check(t, m.Join(ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{topic: 1}}))
	target, err := m.Reconcile(ctx)
	check(t, err)
	claims, err := m.Claim(ctx, target.Assignment)
	if len(claims) != int(partitions) || err != nil {
		t.Fatalf("%d claims, %v", len(claims), err)
	}
	return m, claims
}

// From 3.6 on, the transaction that ends a session lists all its nodes. Restoring
// the watches on that many paths is a large request too.
func TestRestartWithAndAfterAMemberOfVeryManyPartitions(t *testing.T) {
	t.Parallel()
	z := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{Version: realcluster.ZooKeeper39, Config: map[string]string{"snapCount": "10000000"}})
	topic := strings.Repeat("t", 249)
	m, claims := claimAll(t, z.Connect(), topic, 8000)
	ctx, last := bounded(t), claims[len(claims)-1]
	check(t, z.Restart(ctx))
	s := open(t, zksession.Options{Connect: z.Connect()})
	check(t, s.Delete(ctx, znodes.Group("g").Owner(last.TopicPartition), zksession.AnyVersion))
	if receive(t, last.Context().Done()); claims[0].Lost() {
		t.Fatal("the member did not get its watches back, and lost its session")
	}

	check(t, m.Close(ctx))
	check(t, z.Restart(ctx))
	if owners, err := znodes.Owners(ctx, s, "g"); len(owners) > 0 || err != nil {
		t.Fatalf("%d owner nodes are left, %v", len(owners), err)
	}
}

func TestZooKeeper33IsReadButNotJoined(t *testing.T) {
	t.Parallel()
	z := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{Version: realcluster.ZooKeeper33})
	check(t, z.Znodes().Put("/consumers/g/offsets/orders/0", "7"))
	cfg := connector.NewConfig(z.Connect(), "g")
	check(t, cfg.Set("zookeeper.connection.timeout.ms", fmt.Sprint(time.Hour.Milliseconds())))
	_, err := connector.Create(bounded(t), cfg)
	wantText(t, err, "needs ZooKeeper 3.4")

	offsets := openOffsets(t, z, nil)
	want := stream.Offsets{{Topic: "orders"}: 7}
	wantText(t, offsets.Write(bounded(t), stream.Offsets{{Topic: "orders"}: 8}), "needs ZooKeeper 3.4")
	if got, err := offsets.Read(bounded(t)); err != nil || !maps.Equal(got, want) {
		t.Errorf("read %v, %v", got, err)
	}
	if nodes, err := z.Znodes().Children("/consumers/g"); len(nodes) != 1 || err != nil {
		t.Errorf("the group has the nodes %v, %v", nodes, err)
	}
}
