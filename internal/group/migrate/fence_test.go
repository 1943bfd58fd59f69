package migrate

import (
	"errors"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// The member does not follow, so like a frozen one it does not see the marker move.
func TestZooKeeperRefusesThoseWhoAreBehindTheMarker(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	server, err := fakezk.Start()
	must(err)
	defer server.Close()
	must(server.Put(znodes.TopicPath("t"), znodes.EncodeTopic(znodes.Topic{0: {1}, 1: {1}})))
	link, err := server.NewLink()
	must(err)
	opts := Options{
		Group: "g", ConsumerID: "g_a", Storage: znodes.ZooKeeperStorage,
		ZooKeeper: zksession.Options{Connect: link.Addr(), SessionTimeout: time.Minute}, Events: group.Events{Wake: func() {}},
	}
	m, err := open(ctx, opts, func(hooks Hooks) (Sides, error) {
		member, err := zkmember.Open(ctx, zkmember.Options{
			ZooKeeper: opts.ZooKeeper, Group: opts.Group, ConsumerID: opts.ConsumerID, Features: hooks.Features,
			Rule: assign.Rule{Strategy: assign.Range}, Events: opts.Events, OnExpiry: func() {},
		})
		return Sides{ZooKeeper: member}, err
	})
	must(err)
	defer func() { must(m.Close(ctx)) }()
	must(m.Join(ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{"t": 1}}))
	claim := func(partition int32) int {
		_, err := m.Reconcile(ctx)
		must(err)
		claims, err := m.Claim(ctx, group.Assignment{{Topic: "t", Partition: partition}: 0})
		must(err)
		return len(claims)
	}
	if claim(0) != 1 {
		t.Fatal("a claim was refused before the switch")
	}

	session, err := m.sides.ZooKeeper.Session(ctx)
	must(err)
	g, marker := Group{ID: "g", ZK: session}, znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: znodes.ZooKeeperStorage}
	must(g.write(ctx, znodes.StoredMarker{}, marker))
	if claim(1) != 0 {
		t.Error("a claim was granted after the marker had moved")
	}

	leaving, err := znodes.ReadMarker(ctx, session, "g")
	must(err)
	marker.Phase = znodes.CopyingToKafka
	if err := g.write(ctx, leaving, marker); !errors.Is(err, zksession.ErrNotEmpty) {
		t.Errorf("copying began with a member registered: %v", err)
	}
	marker.Phase = znodes.InZooKeeper
	must(g.write(ctx, leaving, marker))
	if err := g.write(ctx, leaving, leaving.Marker); !errors.Is(err, errOvertaken) {
		t.Errorf("a step from a marker that has been replaced got %v", err)
	}
	tp := kafka.TopicPartition{Topic: "t"}
	for _, err := range []error{g.writeZooKeeper(ctx, leaving, positions{tp: {Offset: 1}}), g.writeKafka(ctx, leaving, positions{tp: {Offset: 1}})} {
		if !errors.Is(err, errOvertaken) {
			t.Errorf("a late copier got %v", err)
		}
	}
}
