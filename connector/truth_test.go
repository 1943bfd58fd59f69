package connector_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

// No call reports success for what it did not do.

func TestSeekToAnEndIsCommitted(t *testing.T) {
	for name, commit := range map[string]func(*member) error{
		"CommitOffsets": func(a *member) error { _, err := a.CommitOffsets(a.b.ctx); a.Abort(); return err },
		"a position":    func(a *member) error { _, err := a.Commit(a.b.ctx, a.Position()); a.Abort(); return err },
		"Shutdown":      func(a *member) error { return a.Shutdown(a.b.ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(_ *testing.T, b *bench) {
				b.fill(10)
				b.SetOffset(group, topic, 0, 10)
				a := b.join("a")
				b.check(a.Seek(tp(0), connector.Earliest))
				b.check(commit(a))
				b.wantOffsets(map[int32]int64{0: 0})

				b.SetOffset(group, topic, 0, 10)
				a = b.join("a")
				b.StopBroker(1)
				b.check(a.Seek(tp(0), connector.Earliest))
				b.wantText(commit(a), "t-0", "seek")
			}, connectortest.Brokers(1))
		})
	}
}

func TestStartThatASeekChoseIsStoredFirst(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(10)
		a := b.configure("a", largest, noTimedCommit)
		a.cfg.OnAssigned = func(context.Context, []stream.TopicPartition) { _ = a.Seek(tp(0), 2) }
		a.start(1).next(2)
		a.Abort()
		b.join("z", largest).next(2)
	})
}

func TestCommitAfterALossIsAnError(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(10)
		a, lost := b.configure("a", noAutoCommit), newGate()
		a.cfg.OnLost = func(context.Context, []stream.TopicPartition) { lost.arrive(); <-lost.opened }
		a.start(1).next(0)
		b.ExpireSession(a.cfg)
		b.await(lost.reached)
		_, err := a.CommitOffsets(b.ctx)
		b.wantError(err, stream.ErrNotOwner)
		lost.open()
		a.waitHolding(1)
		_, err = a.streams[0].Commit(b.ctx)
		b.wantText(err, "t-0", "not committed")

		a.next(0)
		_, err = a.CommitOffsets(b.ctx)
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 1})
	})
}

func TestShutdownSaysThatItGaveUpOnAHandler(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(1)
		slow := newGate()
		a := b.join("a").read(func(stream.Message) { slow.arrive(); time.Sleep(3 * time.Second) })
		b.await(slow.reached)
		b.wantError(a.Shutdown(context.Background()), connector.ErrUnfinished)
		b.wantOffsets(map[int32]int64{0: 0})
	})
}

func TestSecondShutdownShortensNoWait(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(1)
		a, slow, revoked := b.configure("a", noAutoCommit), newGate(), newGate()
		a.cfg.OnRevoked = func(context.Context, []stream.TopicPartition) {
			revoked.arrive()
			time.Sleep(3 * time.Second)
			if _, err := a.CommitOffsets(context.Background()); err != nil {
				t.Error(err)
			}
		}
		a.start(1).read(func(stream.Message) { slow.arrive(); time.Sleep(3 * time.Second) })
		b.await(slow.reached)
		time.AfterFunc(time.Second, func() { _ = a.Shutdown(cancelled()) })
		go func() { <-revoked.reached; _ = a.Shutdown(b.ctx) }()
		a.shutdown()
		b.wantOffsets(map[int32]int64{0: 1})
	})
}

func TestCloseFromElsewhereWaitsForThePoller(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(5)
		c := b.configure("a").consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		batch, err := c.Poll(b.ctx, time.Hour)
		b.check(err)
		z := b.join("z", "consumer.timeout.ms=5000")
		closed := make(chan error)
		go func() { closed <- c.Close(b.ctx) }()
		if m, err := z.streams[0].Next(b.ctx); !errors.Is(err, stream.ErrTimeout) {
			t.Errorf("the successor got offset %d, %v, while the poller had it", m.Offset, err)
		}
		_, err = c.CommitPolled(b.ctx)
		b.check(errors.Join(err, <-closed))
		b.wantOffsets(map[int32]int64{0: int64(len(batch))})
	})
}

func TestCloseByThePollerDoesNotWait(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(1)
		c := b.configure("a").consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 0)
		began := time.Now()
		if b.check(c.Close(b.ctx)); time.Since(began) > time.Second {
			t.Errorf("Close took %v", time.Since(began))
		}
	})
}
