package connector_test

import (
	"context"
	"sync"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Camel's streams each take a batch and meet at a barrier, where one commit covers all.
func TestStreamsMeetAtABarrierToCommit(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(10)
		a := b.configure("a", noAutoCommit).start(2)
		for _, end := range []int64{4, 8} {
			var barrier sync.WaitGroup
			for _, s := range a.streams {
				barrier.Go(func() {
					for m, err := range s.Messages(b.ctx) {
						if err != nil {
							t.Error(err)
						}
						if m.Offset == end-1 {
							break
						}
					}
				})
			}
			barrier.Wait()
			_, err := a.CommitOffsets(b.ctx)
			b.check(err)
			b.wantOffsets(map[int32]int64{0: end, 1: end})
		}
	})
}

func TestLongBackoffDelaysNoClaim(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(1)
		other := b.outsider()
		b.put(other, owners, "1", "someone-0")
		a := b.join("a", "rebalance.backoff.ms=3600000").read()
		a.waitHandled(1)
		other.Close()
		b.wantEachOnce(a)
	})
}

// The dead member's id sorts first, so until it expires it keeps half the topic
// as its share and all of it as its claims.
func TestRestartUnderANewIDOutlastsTheDeadSession(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		const defaultSession = "zookeeper.session.timeout.ms=6000"
		dead := b.join("a", defaultSession)
		dead.waitHolding(2)
		b.CutLink(dead.cfg)
		b.fill(3)
		b.wantEachOnce(b.join("z", defaultSession).read())
	})
}

func TestHandoverWaitsForASlowCommit(t *testing.T) {
	b := newBench(t, 2)
	b.Produce(topic, 1, make([]string, 1000)...)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	a := b.configure("a", "zookeeper.connect="+link.Addr(), noTimedCommit, "fetch.message.max.bytes=2000")
	revoked := newGate()
	a.cfg.OnRevoked = func(context.Context, []stream.TopicPartition) {
		link.BlackHole()
		revoked.open()
	}
	a.start(1).next(0)
	b.check(a.next(1).Ack())
	z := b.join("z")
	b.await(revoked.opened)
	a.wantNothing()
	z.wantNothing()
	link.Restore()
	z.next(2)
	a.waitHolding(1)
	a.wantNothing()
}

func TestBadSettingIsRefusedBeforeConnecting(t *testing.T) {
	b := newBench(t, 1)
	link := faultproxy.New(t, b.ZooKeeperAddr())
	_, err := connector.Create(b.ctx, b.configure("a", "zookeeper.connect="+link.Addr(), "socket.timeout.ms=50", "fetch.wait.max.ms=100").cfg)
	b.wantText(err, "socket.timeout.ms", "at least fetch.wait.max.ms")
	if n := link.Accepted(); n > 0 {
		t.Errorf("ZooKeeper was dialled %d times", n)
	}
}
