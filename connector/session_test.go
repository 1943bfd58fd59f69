package connector_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

const shortSession = "zookeeper.session.timeout.ms=2000"

// wantNothing checks that a stream, which has messages queued, hands none out.
func (m *member) wantNothing() {
	m.b.t.Helper()
	ctx, cancel := context.WithTimeout(m.b.ctx, 20*time.Millisecond)
	defer cancel()
	if message, err := m.streams[0].Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
		m.b.t.Fatalf("got %v offset %d, %v", message.TopicPartition(), message.Offset, err)
	}
}

func TestMemberThatIsCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(10)
		a := b.join("a", shortSession, "zookeeper.connection.timeout.ms=30000", noTimedCommit)
		old := a.next(0)
		z := b.join("z").read()
		b.CutLink(a.cfg)
		z.waitHandled(1)
		a.wantNothing()
		b.wantEachOnce(z)

		b.RestoreLink(a.cfg)
		a.wantCalls("assigned [t-0]", "lost [t-0]", "assigned [t-0]")
		a.waitError("expired")
		_, err := a.Commit(b.ctx, old.Position())
		b.wantError(err, stream.ErrNotOwner)
		b.wantOffsets(map[int32]int64{0: 10})
		b.fill(1)
		a.next(10)
	})
}

func TestZooKeeperRefusesACommitSentBeforeTheLossIsKnown(t *testing.T) {
	b := newBench(t, 1)
	b.fill(10)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	a := b.join("a", "zookeeper.connect="+link.Addr(), noTimedCommit)
	old := a.next(0)

	// A JVM peer deletes the owner node, and one of ours takes it, unheard.
	link.BlackHole()
	zk := b.outsider()
	b.check(zk.Delete(b.ctx, owners+"/0", zksession.AnyVersion))
	first := b.join("A").read()
	b.wantEachOnce(first)
	refused := make(chan error)
	go func() {
		_, err := a.Commit(b.ctx, old.Position())
		refused <- err
	}()
	a.next(1) // it cannot know yet
	link.Restore()
	b.wantError(<-refused, stream.ErrNotOwner)
	a.wantCalls("assigned [t-0]", "lost [t-0]")
	a.waitHolding(0)
	b.wantOffsets(map[int32]int64{0: 10})
	first.wantCalls("assigned [t-0]")
}

func TestDeletedNodesAreRestored(t *testing.T) {
	for _, path := range []string{owners + "/0", ids + "/g_a", "/consumers/g/epochs", "/consumers/g/offsets"} {
		t.Run(path, func(t *testing.T) {
			simulate(t, 2, func(_ *testing.T, b *bench) {
				a := b.join("a").read()
				b.CutLink(a.cfg) // or it could write a node again during the deletion
				b.check(b.outsider().DeleteTree(b.ctx, path))
				b.RestoreLink(a.cfg)
				b.fill(3)
				b.WaitCommitted(group, topic)
				b.WaitFor("its registration", func() bool { return len(b.Members(group)) == 1 })
				b.WaitOwners(group, topic, 1)
				a.waitHolding(2)
			})
		})
	}
}

func TestDeletingTheGroupReplays(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(3)
		a := b.join("a").read()
		b.wantEachOnce(a)
		b.CutLink(a.cfg) // or it would write its nodes again during the deletion
		b.check(b.outsider().DeleteTree(b.ctx, "/consumers/g"))
		b.RestoreLink(a.cfg)
		a.waitHandled(12)
		b.WaitCommitted(group, topic)
	})
}

func TestLostRepliesLeaveNoStrayNode(t *testing.T) {
	b := newBench(t, 2)
	b.fill(2)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	a := b.configure("a", "zookeeper.connect="+link.Addr(), noTimedCommit)
	a.cfg.OnRevoked = func(ctx context.Context, _ []stream.TopicPartition) {
		if _, err := a.CommitOffsets(ctx); err == nil {
			link.DropReplies()
		}
	}
	b.check(a.cfg.Set("auto.commit.enable", "false"))
	a.start(1).read().waitHandled(4)
	z := b.join("z")
	z.waitHolding(1) // the release has arrived, and its reply has not
	link.Restore()
	z.shutdown()
	a.waitHolding(2)
	b.wantEachOnce(a)
}

func TestRestartWaitsOutItsDeadPredecessor(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		dead := b.join("a", shortSession, "zookeeper.connection.timeout.ms=30000")
		b.CutLink(dead.cfg)
		b.fill(3)
		b.wantEachOnce(b.join("a").read())
	})
}

func TestLiveMemberWithTheSameIDIsAnError(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		a := b.join("a")
		twin := b.configure("a", shortSession, "zookeeper.connection.timeout.ms=30000").create()
		_, err := twin.CreateMessageStreams(b.ctx, map[string]int{topic: 1})
		b.wantText(err, "g_a", "consumer.id")
		a.shutdown()
		_, err = twin.CreateMessageStreams(b.ctx, map[string]int{topic: 1})
		b.check(err)
		twin.waitHolding(1)
	})
}

func TestCreateNamesAZooKeeperThatDoesNotAnswer(t *testing.T) {
	b := newBench(t, 1)
	silent := faultproxy.New(t, b.ZooKeeperAddr())
	silent.BlackHole()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	b.check(err)
	b.check(closed.Close())
	for _, addr := range []string{silent.Addr(), closed.Addr().String()} {
		_, err := connector.Create(b.ctx, b.configure("a", "zookeeper.connect="+addr, "zookeeper.connection.timeout.ms=200").cfg)
		b.wantText(err, addr)
	}
}

func TestMisspeltChrootIsRefused(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		_, err := connector.Create(b.ctx, b.configure("a", "zookeeper.connect="+b.ZooKeeperAddr()+"/kafak").cfg)
		b.wantText(err, "/kafak", "does not exist")
	})
}

func TestBrokersComeAndGo(t *testing.T) {
	simulate(t, 3, func(_ *testing.T, b *bench) {
		for id := range int32(3) {
			b.StopBroker(id + 1)
		}
		b.fill(5)
		a := b.join("a", noAutoCommit).read()
		a.waitError("no brokers")
		b.StartBroker(2)
		a.waitHandled(15)
		b.StartBroker(1)
		b.StopBroker(2)
		b.fill(5)
		a.waitHandled(30)
		_, err := a.CommitOffsets(b.ctx)
		b.check(err)
		b.wantEachOnce(a)
	})
}

func TestLapsedLeaseIsReported(t *testing.T) {
	b := newBench(t, 1)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	a := b.join("a", "zookeeper.connect="+link.Addr(), "zookeeper.session.timeout.ms=6000", "rebalance.release.timeout.ms=1000")
	a.waitHolding(1)
	link.BlackHole()
	a.waitError("delivery is suspended")
}

func TestCreateFailsWithoutAListenerForTheProtocol(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		_, err := connector.Create(b.ctx, b.configure("a", "security.protocol=SSL").cfg)
		b.wantText(err, "no listener for security.protocol=SSL", "PLAINTEXT")
	})
}

func TestBrokersWithoutTheListenerAreRefused(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		_, err := connector.Create(b.ctx, b.configure("a", "security.protocol=SSL").cfg)
		b.wantText(err, "no listener for security.protocol=SSL")
	})
}
