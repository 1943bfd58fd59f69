package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// births returns the transaction that created each of a group's ephemeral nodes.
func births(t *testing.T, c *realcluster.Cluster, g *rig.Group) map[string]int64 {
	t.Helper()
	born := map[string]int64{}
	for _, dir := range []string{path.Join("/consumers", g.Name, "ids"), path.Join("/consumers", g.Name, "owners", g.Topic)} {
		names, err := c.Znodes().Children(dir)
		rig.Check(t, err)
		for _, name := range names {
			_, stat, err := c.Znodes().Conn.Exists(path.Join(dir, name))
			rig.Check(t, err)
			born[name] = stat.Czxid
		}
	}
	return born
}

// outlast checks that a member keeps its session, claims and watches through an
// outage, and stores afterwards what it handled meanwhile.
func outlast(t *testing.T, c *realcluster.Cluster, connect string, fail func(), during func(*rig.Member), mend func()) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 4))
	g.Fill(10)
	a := g.Join("a", 1, "zookeeper.connect="+connect)
	rig.Await(t, func() error {
		held := a.Status().Partitions
		fetched := len(held) == 4
		for _, p := range held {
			fetched = fetched && p.End == 10
		}
		return rig.Unless(fetched, "not all is fetched: %+v", held)
	})
	before := births(t, c, g)

	fail()
	a.Read().AwaitDeliveries(40)
	during(a)
	mend()

	g.WantEachOnce(a)
	if after := births(t, c, g); len(after) != 5 || !maps.Equal(after, before) {
		t.Fatalf("the member's nodes were %v and are %v", before, after)
	}
	if calls := a.Calls("revoked", "lost"); len(calls) > 0 {
		t.Fatalf("the member gave up partitions: %v", calls)
	}

	b := g.Join("b", 1).Read()
	a.AwaitShare(2)
	b.AwaitShare(2)
	rig.Check(t, c.GrowTopic(rig.Context(t), g.Topic, 6))
	a.AwaitShare(3)
	g.Fill(10)
	g.WantEachOnce(a, b)
}

// A server that is starting can accept a connection and never answer it. The
// broker would wait a whole session timeout for that, so it is kept away meanwhile.
func testRestart(t *testing.T, c *realcluster.Cluster, brokerLink *faultproxy.Proxy) {
	defer brokerLink.Restore()
	fail := func() {
		brokerLink.Cut()
		c.ZooKeeper.Kill()
	}
	commitFails := func(m *rig.Member) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if written, err := m.CommitOffsets(ctx); err == nil || len(written) > 0 {
			t.Errorf("a commit without ZooKeeper returned %v, %v", written, err)
		}
	}
	outlast(t, c, c.Connect(), fail, commitFails, func() {
		rig.Check(t, c.ZooKeeper.Start(rig.Context(t)))
		brokerLink.Restore()
	})
}

// The member is connected to the leader, so it must also move to another server.
func testLeaderKilled(t *testing.T, c *realcluster.Cluster) {
	leader, err := c.ZooKeeper.Leader(rig.Context(t))
	rig.Check(t, err)
	connect := leader.Addr()
	var detours []*faultproxy.Proxy
	for _, server := range c.ZooKeeper.Servers {
		if server != leader {
			detour := faultproxy.New(t, server.Addr())
			detour.Cut()
			detours, connect = append(detours, detour), connect+","+detour.Addr()
		}
	}
	outlast(t, c, connect, leader.Kill, func(*rig.Member) {}, func() {
		for _, detour := range detours {
			detour.Restore()
		}
		_, err := c.ZooKeeper.Leader(rig.Context(t))
		rig.Check(t, err)
	})
}

func testLostRegistrationReply(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 2))
	g.Fill(5)
	rig.Check(t, c.Znodes().Put(path.Join("/consumers", g.Name, "ids"), "")) // so that the first create succeeds
	link := faultproxy.New(t, c.Connect())
	link.DropRepliesFrom(`"subscription"`)
	a, err := g.Create(g.Config("a", "zookeeper.connect="+link.Addr()))
	rig.Check(t, err)
	subscribed := make(chan error, 1)
	go func() { subscribed <- a.Subscribe(1) }()

	id := g.Name + "_a"
	var born int64
	rig.Await(t, func() error {
		born = births(t, c, g)[id]
		return rig.Unless(born != 0 && link.Dropped() > 0, "the id node is not written, or its reply not dropped")
	})
	link.Restore()
	rig.Check(t, <-subscribed)
	g.WantEachOnce(a.Read())
	if now := births(t, c, g)[id]; now != born {
		t.Errorf("the member did not accept its own node: created at %#x, and again at %#x", born, now)
	}
}

func testRestartEmpty(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 1))
	g.Fill(5)
	a := g.Join("a", 1, "zookeeper.session.timeout.ms=6000").Read()
	g.WantEachOnce(a)

	c.Brokers[0].Kill()
	rig.Check(t, c.ZooKeeper.RestartEmpty(rig.Context(t)))
	rig.Check(t, c.Brokers[0].Start(rig.Context(t)))
	rig.Check(t, c.CreateTopic(rig.Context(t), realcluster.Topic{Name: g.Topic}))
	_ = a.AwaitError("expired")

	// The broker has kept the log, but the offset went with ZooKeeper's data.
	g.AwaitOffsets(map[int32]int64{0: 5})
	if got, want := a.Offsets(0), []int64{0, 1, 2, 3, 4, 0, 1, 2, 3, 4}; !slices.Equal(got, want) || len(a.Calls("lost")) == 0 {
		t.Errorf("got the offsets %v and the losses %v, want %v and a loss", got, a.Calls("lost"), want)
	}
	if ids, err := c.Znodes().IDs(g.Name); !slices.Equal(ids, []string{g.Name + "_a"}) {
		t.Errorf("the group's members are %v, %v", ids, err)
	}
}

// A follower that has lost its leader goes on answering its clients' reads and
// pings, while the leader expires their sessions. If the member's link has stalled
// just before, the leader has committed its latest requests and yet counts the
// session's time from before the stall.
func testFollowerCutOff(t *testing.T, c *realcluster.Cluster, stall time.Duration) {
	const total = 20000
	leader, err := c.ZooKeeper.Leader(rig.Context(t))
	rig.Check(t, err)
	follower, err := c.ZooKeeper.Follower(rig.Context(t))
	rig.Check(t, err)
	g := rig.NewGroup(t, c, c.NewTopic(t, 1))
	g.Fill(total)
	// A timed commit would hang in the follower and hold up the reads behind it.
	link := faultproxy.New(t, follower.Addr())
	a := g.Join("a", 1, "zookeeper.connect="+link.Addr(), "zookeeper.session.timeout.ms=6000", "auto.commit.interval.ms=3600000")
	a.ReadSlowly(10 * time.Millisecond).AwaitDeliveries(1)
	b := g.Join("b", 1, "zookeeper.connect="+leader.Addr()).Read()
	b.AwaitShare(0)
	a.AwaitDeliveries(len(a.Deliveries()) + 20)

	if stall > 0 {
		link.BlackHole()
		time.Sleep(stall)
		link.Restore()
		time.Sleep(30 * time.Millisecond) // time for some requests, but seldom for a ping
	}
	follower.Isolate()
	defer follower.Rejoin()
	partition := stream.TopicPartition{Topic: g.Topic}
	stored := func() error {
		offsets, err := b.Committed(rig.Context(t), partition)
		return errors.Join(err, rig.Unless(offsets[partition] == total, "the stored offsets are %v", offsets))
	}
	rig.Await(t, stored)
	if mode, err := follower.Mode(rig.Context(t)); mode != "follower" {
		t.Fatalf("the test needs the follower to be serving still: %q, %v", mode, err)
	}
	stale := a.Deliveries()
	last, takeover := stale[len(stale)-1], b.Calls("assigned")[0].At
	if !last.At.Before(takeover) {
		t.Fatalf("the member handed out offset %d, %v after its successor began", last.Offset, last.At.Sub(takeover))
	}
	if first := b.Deliveries()[0].Offset; first > last.Offset+1 {
		t.Fatalf("the member stopped at offset %d, but its successor began at %d", last.Offset, first)
	}

	follower.Rejoin()
	rig.Await(t, func() error { return rig.Unless(len(a.Calls("assigned")) > 1, "the member has not come back") })
	rig.Check(t, stored())
	if _, err := a.Commit(rig.Context(t), last.Position()); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("a commit from the lost ownership returned %v", err)
	}
	g.Fill(1)
	a.AwaitDeliveries(len(stale) + 1)
	if got := fmt.Sprint(a.Offsets(0)[len(stale):]); got != fmt.Sprint([]int{total}) {
		t.Errorf("after its return the member got the offsets %.100s", got)
	}
}

// The members ask for an hour and are granted three seconds. No broker is needed.
func testGrantedTimeoutCounts(t *testing.T, z *realcluster.ZooKeeper) {
	g := rig.NewGroup(t, &realcluster.Cluster{ZooKeeper: z}, "orders")
	rig.Check(t, z.Znodes().Put("/brokers/topics/orders", `{"version":1,"partitions":{"0":[0]}}`))
	rig.Check(t, z.Znodes().Put(path.Join("/consumers", g.Name, "offsets/orders/0"), "0"))
	const anHour = "zookeeper.session.timeout.ms=3600000"
	link := faultproxy.New(t, z.Connect())
	a, b := g.Join("a", 1, anHour, "zookeeper.connect="+link.Addr()), g.Join("b", 1, anHour)
	a.AwaitShare(1)
	b.AwaitShare(0)

	link.BlackHole()
	b.AwaitShare(1)
	if status := a.Status(); status.State != connector.StateJoining {
		t.Errorf("its successor has begun, but the member is at %+v", status)
	}
	link.Restore()
	b.AwaitShare(0)
	a.AwaitShare(1)
}
