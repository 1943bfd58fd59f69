package connector_test

import (
	"context"
	"errors"
	"maps"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestTimedCommitsCoverOnlyWhatIsDone(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(5)
		a := b.join("a")
		a.next(0)
		a.next(1)
		b.waitOffsets(map[int32]int64{0: 1})
		a.Abort()
		b.join("z").next(1)
	})
}

func TestNoOffsetIsWrittenWithAutoCommitOff(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(5)
		b.SetOffset(group, topic, 0, 2)
		a := b.join("a", noAutoCommit).read()
		a.waitHandled(8)
		z := b.join("z", noAutoCommit).read()
		z.waitHandled(5)
		a.shutdown()
		z.shutdown()
		b.wantOffsets(map[int32]int64{0: 2})
	})
}

func TestStartingOffsetIsStoredBeforeDelivery(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(4)
		a := b.join("a", largest, noTimedCommit)
		b.waitOffsets(map[int32]int64{0: 4, 1: 4})
		b.Produce(topic, 1, "x")
		a.Abort()
		b.join("z", largest).next(4)
	})
}

func TestOffsetOutsideTheLogIsResetReportedAndCommitted(t *testing.T) {
	for name, c := range map[string]struct {
		stored, to int64
		reset      string
	}{
		"below the start": {1, 5, "auto.offset.reset=smallest"},
		"beyond the end":  {99, 10, largest},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, b *bench) {
				b.fill(10)
				b.TruncateBefore(topic, 0, 5)
				b.SetOffset(group, topic, 0, c.stored)
				a := b.join("a", c.reset, noTimedCommit)
				a.waitError("auto.offset.reset")
				got, _ := errors.AsType[*connector.OffsetResetError](errors.Join(recorded(a, &a.errs)...))
				if want := (connector.OffsetResetError{Topic: topic, From: c.stored, To: c.to}); got == nil || *got != want {
					t.Errorf("got %v, want %v", got, &want)
				}
				b.waitOffsets(map[int32]int64{0: c.to})
				b.fill(1)
				a.next(c.to)
			})
		})
	}
}

func TestLogThatShrinksUnderAMemberIsReadAgain(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(10)
		a := b.join("a").read()
		b.wantEachOnce(a)
		b.TruncateFrom(topic, 0, 3)
		a.waitHandled(13)
		b.waitOffsets(map[int32]int64{0: 3})
	})
}

// Spark, Flink and Druid note positions, and commit them once a block is stored.
func TestPositionIsCommittedLater(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(5)
		a := b.join("a", noAutoCommit)
		first := a.next(0).Position()
		a.next(1)
		block := a.Position()
		a.next(2)
		written, err := a.Commit(b.ctx, block, first)
		b.check(err)
		stored, err := a.Committed(b.ctx)
		b.check(err)
		if want := (stream.Offsets{tp(0): 2}); !maps.Equal(written, want) || !maps.Equal(stored, want) {
			t.Errorf("wrote %v and read back %v, want %v", written, stored, want)
		}
	})
}

// Camel commits each stream at its own time.
func TestStreamCommitLeavesOtherStreamsAlone(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(3)
		a := b.configure("a", noAutoCommit).start(2)
		a.next(0)
		_, err := a.streams[1].Next(b.ctx)
		b.check(err)
		_, err = a.streams[0].Commit(b.ctx)
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 1})
		_, err = a.CommitOffsets(b.ctx)
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 1, 1: 1})
	})
}

func TestCommitForAPartitionThatHasLeftIsRefused(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.Produce(topic, 1, "0", "1", "2")
		a := b.join("a")
		old := a.next(0)
		b.check(old.Ack())
		z := b.join("z").read()
		b.waitOffsets(map[int32]int64{0: 0, 1: 3})
		refused := func(_ stream.Offsets, err error) {
			t.Helper()
			b.wantError(err, stream.ErrNotOwner)
			b.wantText(err, "t-1")
			b.wantOffsets(map[int32]int64{0: 0, 1: 3})
		}
		refused(a.Commit(b.ctx, old.Position()))
		refused(a.CommitAt(b.ctx, stream.Offsets{tp(0): 7, tp(1): 1}))
		refused(a.Commit(b.ctx, z.Position()))
		z.shutdown()
		a.waitHolding(2)
		refused(a.Commit(b.ctx, old.Position()))
	})
}

// Secor writes offset nodes while the connector owns their partitions.
func TestOutsideWritesAreNoLossAndNotUndone(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.Produce(topic, 0, "0", "1", "2")
		a := b.join("a", noTimedCommit)
		b.check(a.next(0).Ack())
		b.SetOffset(group, topic, 1, 5)
		_, err := a.CommitAt(b.ctx, stream.Offsets{tp(1): 0})
		b.check(err)
		b.SetOffset(group, topic, 0, 3)
		a.shutdown()
		b.wantOffsets(map[int32]int64{0: 3, 1: 0})
		a.wantCalls("assigned [t-0 t-1]", "revoked [t-0 t-1]")
	})
}

// Logstash and Storm pass messages on, and ack them in any order.
func TestNoCommitPassesAnUnackedMessage(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(3)
		a := b.join("a", manual, "ack.max.pending=3", "rebalance.release.timeout.ms=1000")
		first, second, third := a.next(0), a.next(1), a.next(2)
		b.fill(1)
		a.waitError("ack.max.pending")
		b.check(errors.Join(first.Ack(), third.Ack()))
		_, err := a.CommitOffsets(b.ctx)
		b.check(err)
		_, err = a.Commit(b.ctx, third.Position())
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 1})
		b.check(second.Ack())
		b.waitOffsets(map[int32]int64{0: 3})
	})
}

// MirrorMaker commits inside the release listener, and leaves without a commit
// after a failure.
func TestCommitInOnRevokedAndAbort(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(3)
		a := b.configure("a", noAutoCommit)
		a.cfg.OnRevoked = func(ctx context.Context, _ []stream.TopicPartition) {
			if _, err := a.CommitOffsets(ctx); err != nil {
				t.Error(err)
			}
		}
		a.start(1).read().waitHandled(6)
		z := b.join("z", noTimedCommit).read()
		z.waitHolding(1)
		b.wantOffsets(map[int32]int64{0: 3, 1: 3})
		b.Produce(topic, 1, "3")
		z.waitHandled(1)
		z.Abort()
		z.wantCalls("assigned [t-1]", "lost [t-1]")
		a.waitHandled(7)
	})
}

func TestPartitionPausedFromTheStartMissesNothing(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(3)
		a := b.configure("a", largest, noTimedCommit)
		a.cfg.OnAssigned = func(_ context.Context, partitions []stream.TopicPartition) {
			if err := a.Pause(partitions...); err != nil {
				t.Error(err)
			}
		}
		a.start(1).waitHolding(1)
		b.waitOffsets(map[int32]int64{0: 3})
		b.fill(2)
		a.wantNothing()
		b.check(a.Resume(tp(0)))
		a.next(3)
	})
}

func TestOffsetThatCannotBeReadIsNotMovedBack(t *testing.T) {
	const node = "/consumers/g/offsets/t/0"
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(5)
		a := b.join("a")
		zk := b.outsider()
		stored := func() (string, int32) {
			data, stat, err := zk.Get(b.ctx, node)
			b.check(err)
			return string(data), stat.Version
		}
		_, before := stored()
		_, err := a.CommitAt(b.ctx, stream.Offsets{tp(0): 4})
		b.check(err)
		b.WaitFor("a timed commit", func() bool { _, version := stored(); return version > before+1 })
		_, err = zk.Set(b.ctx, node, []byte("damaged"), zksession.AnyVersion)
		b.check(err)
		b.check(a.next(0).Ack())
		b.WaitFor("the next one", func() bool { data, _ := stored(); return data != "damaged" })
		b.wantOffsets(map[int32]int64{0: 4})
	})
}
