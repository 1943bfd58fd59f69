package connector_test

import (
	"context"
	"sync"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/stream"
)

func (b *bench) wantNobody() {
	b.t.Helper()
	if members, owned := b.Members(group), b.Owners(group, topic); len(members)+len(owned) > 0 {
		b.t.Fatalf("left behind the members %v and the owners %v", members, owned)
	}
}

func TestShutdownFinishesTheMessageInHand(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(10)
		slow := newGate()
		a := b.join("a", noTimedCommit).read(slow.at(0, 3))
		b.await(slow.reached)
		var ending sync.WaitGroup
		for range 2 {
			ending.Go(func() {
				if err := a.Shutdown(b.ctx); err != nil {
					t.Error(err)
				}
			})
		}
		a.waitState(connector.StateClosed)
		slow.open()
		ending.Wait()
		b.wantOffsets(map[int32]int64{0: int64(len(recorded(a, &a.handled)))})
		b.wantNobody()
	})
}

func TestShutdownWithACancelledContextStillCommits(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(10)
		a := b.join("a", noTimedCommit)
		a.next(0)
		last := a.next(1)
		b.check(a.Shutdown(cancelled()))
		b.wantOffsets(map[int32]int64{0: 1})
		b.wantNobody()

		_, err := a.Commit(b.ctx, last.Position())
		b.wantError(err, stream.ErrClosed)
		_, err = a.streams[0].Commit(b.ctx)
		b.wantError(err, stream.ErrClosed)
		_, err = a.streams[0].Next(b.ctx)
		b.wantError(err, stream.ErrClosed)
		_, err = a.CreateMessageStreams(b.ctx, map[string]int{topic: 1})
		b.wantError(err, stream.ErrClosed)
		b.wantError(a.Seek(tp(0), 0), stream.ErrClosed)
		b.wantError(last.Ack(), stream.ErrNotOwner)
		b.wantOffsets(map[int32]int64{0: 1})
	})
}

func TestShutdownDoesNotWaitForAReaderThatHasLeft(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(2)
		a := b.join("a")
		for range a.streams[0].Messages(b.ctx) {
			break
		}
		a.shutdown()
		b.check(b.ctx.Err())
		b.wantOffsets(map[int32]int64{0: 0})
	})
}

func TestShutdownInterruptsWhatIsUnderWay(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		blocker := b.outsider()
		b.put(blocker, owners, "1", "someone-0")
		a := b.configure("a", "fetch.wait.max.ms=3600000", "socket.timeout.ms=3600000", "fetch.min.bytes=100000000").create()
		var err error
		a.streams, err = a.CreateMessageStreamsByFilter(b.ctx, stream.Whitelist("t"), 3)
		b.check(err)
		a.read()
		b.GrowTopic(topic, 4)
		a.shutdown()
		blocker.Close()
		b.wantNobody()
	})
}

func TestShutdownWithoutZooKeeperSaysThatTheCommitFailed(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(1)
		a := b.join("a", noTimedCommit)
		b.check(a.next(0).Ack())
		b.CutLink(a.cfg)
		b.wantText(a.Shutdown(b.ctx), "t-0", "not committed")
	})
}

func TestShutdownFromInsideDoesNotDeadlock(t *testing.T) {
	type hook = func(context.Context, []stream.TopicPartition)
	for name, arrange := range map[string]func(*member, func(), hook){
		"a reader": func(a *member, shutdown func(), _ hook) {
			a.start(1).read(func(stream.Message) { shutdown() })
		},
		"OnAssigned": func(a *member, _ func(), shutdown hook) {
			a.cfg.OnAssigned = shutdown
			a.start(1)
		},
		"OnRevoked": func(a *member, _ func(), shutdown hook) {
			a.cfg.OnRevoked = shutdown
			a.start(1).shutdown()
		},
		"OnLost": func(a *member, _ func(), shutdown hook) {
			a.cfg.OnLost = shutdown
			a.b.ExpireSession(a.start(1).cfg)
		},
		"OnError": func(a *member, shutdown func(), _ hook) {
			a.cfg.OnError = func(error) { shutdown() }
			a.b.ExpireSession(a.start(1).cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(_ *testing.T, b *bench) {
				b.fill(1)
				a := b.configure("a", "rebalance.release.timeout.ms=3600000")
				done := newGate()
				shutdown := func() {
					_ = a.Shutdown(context.Background())
					done.open()
				}
				arrange(a, shutdown, func(context.Context, []stream.TopicPartition) { shutdown() })
				b.await(done.opened)
				b.WaitFor("its nodes to go", func() bool { return len(b.Members(group)) == 0 })
			})
		})
	}
}

func TestShutdownLetsACommitUnderWayFinish(t *testing.T) {
	b := newBench(t, 1)
	b.fill(1)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	a := b.join("a", "zookeeper.connect="+link.Addr(), noAutoCommit, manual)
	b.check(a.next(0).Ack())
	link.DropRepliesFrom("offsets/t/0")
	committed, left := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := a.CommitOffsets(b.ctx)
		committed <- err
	}()
	b.WaitFor("the commit to be under way", func() bool { return link.Dropped() > 0 })
	go func() { left <- a.Shutdown(b.ctx) }()
	a.waitCall("revoked [t-0]")
	link.Restore()
	b.check(<-committed)
	b.check(<-left)
	b.wantOffsets(map[int32]int64{0: 1})
}
