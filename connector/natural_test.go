package connector_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Code that is written the obvious way loses no message.

func TestCommitOfNoPositionsCommitsNothing(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(1)
		c := b.configure("a", noAutoCommit).consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 0)
		_, err := c.CommitPositions(b.ctx, nil)
		b.check(err)
		_, err = c.Commit(b.ctx, []stream.Position{}...)
		b.check(err)
		b.wantOffsets(map[int32]int64{})
		_, err = c.Commit(b.ctx)
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 1})
	})
}

func TestCommitInOnRevokedSparesABatchThatStays(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.Produce(topic, 0, "0", "1", "2")
		c, revoked := b.configure("a", noAutoCommit).consumer(), newGate()
		b.check(c.Subscribe(b.ctx, []string{topic}, &connector.Listener{OnRevoked: func(context.Context, []stream.TopicPartition) {
			_, _ = c.CommitPolled(context.Background())
			revoked.arrive()
		}}))
		batch, err := c.Poll(b.ctx, time.Hour)
		b.check(err)
		b.join("z", noAutoCommit)
		b.await(revoked.reached)
		if got := b.Offsets(group, topic)[0]; got != 0 || len(batch) == 0 {
			t.Errorf("none of %d polled messages is handled, and offset %d is stored", len(batch), got)
		}
	})
}

func TestPositionNotedInOnRevokedSparesABatchThatStays(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.Produce(topic, 0, "0", "1")
		a, revoked := b.configure("a", noAutoCommit), newGate()
		a.cfg.OnRevoked = func(ctx context.Context, _ []stream.TopicPartition) {
			_, _ = a.Commit(ctx, a.Position(), a.streams[0].Position())
			revoked.arrive()
		}
		a.start(1).next(0)
		a.next(1)
		b.join("z", noAutoCommit)
		b.await(revoked.reached)
		b.wantOffsets(map[int32]int64{0: 1, 1: 0})
	})
}

func TestSinkThatFlushesInOnRevokingHandsOverAtOnce(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(5)
		a := b.configure("a", manual)
		a.cfg.OnRevoking = func(context.Context, []stream.TopicPartition) {
			for _, m := range recorded(a, &a.handled) {
				_ = m.Ack()
			}
		}
		a.start(1).read().waitHandled(10)
		began := time.Now()
		z := b.join("z").read()
		if z.waitHolding(1); time.Since(began) > time.Second {
			t.Errorf("the handover took %v", time.Since(began))
		}
		b.wantEachOnce(a, z)
	})
}

func TestSkipGivesUpOneMessageOnly(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(4)
		b.CorruptMessage(topic, 0, 2)
		a := b.join("a", manual)
		first, second := a.next(0), a.next(1)
		b.wantText(a.Skip(tp(0), 2), "not held up")
		_, err := a.streams[0].Next(b.ctx)
		b.wantError(err, stream.ErrCorrupt)
		b.waitProblem(a, connector.ProblemMessage, "offset 2")
		b.wantText(a.Skip(tp(0), 3), "not held up")
		b.check(a.Skip(tp(0), 2))
		b.check(errors.Join(a.next(3).Ack(), second.Ack()))
		_, err = a.CommitOffsets(b.ctx)
		b.check(err)
		b.wantOffsets(map[int32]int64{0: 0})
		b.check(first.Ack())
		b.waitOffsets(map[int32]int64{0: 4})
		b.waitRecovery(a)
	})
}

func TestSkipAfterAPutBackPassesNothingThatMustComeAgain(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(4)
		b.CorruptMessage(topic, 0, 2)
		a := b.join("a", manual)
		first := a.next(0)
		_ = a.next(1)
		_, err := a.streams[0].Next(b.ctx)
		b.wantError(err, stream.ErrCorrupt)
		b.check(first.PutBack())
		b.wantText(a.Skip(tp(0), 2), "not held up")
		a.next(0)
		a.next(1)
		_, err = a.streams[0].Next(b.ctx)
		b.wantError(err, stream.ErrCorrupt)
		b.check(a.Skip(tp(0), 2))
		a.next(3)
	})
}

func TestAckAfterReadingOnIsReported(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(3)
		a := b.join("a")
		first := a.next(0)
		b.check(first.Ack())
		second := a.next(1)
		a.next(2)
		b.check(first.Ack()) // only a repeat
		if time.Sleep(2 * time.Second); a.told("ack.mode=manual") > 0 {
			t.Error("an ack in good time was reported")
		}
		b.check(second.Ack())
		a.waitError("ack.mode=manual")
	})
}

func TestStartAtGivesTheApplicationsOwnOffsets(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(5)
		b.SetOffset(group, topic, 0, 5)
		b.SetOffset(group, topic, 1, 5)
		a, repaired := b.configure("a", noAutoCommit), newGate()
		a.cfg.StartAt = func(context.Context, []stream.TopicPartition) (stream.Offsets, error) {
			select {
			case <-repaired.opened:
				return stream.Offsets{tp(1): 3}, nil
			default:
				return nil, errors.New("the database is down")
			}
		}
		a.start(1).read()
		b.waitProblem(a, connector.ProblemOffsets, "StartAt", "the database is down")
		repaired.open()
		b.waitRecovery(a)
		time.Sleep(time.Second)
		if got := recorded(a, &a.handled); len(got) != 2 || got[0].Partition != 1 || got[0].Offset != 3 {
			t.Errorf("handled %v", got)
		}
		a.wantCalls("assigned [t-0 t-1]")
	})
}

func TestResetOfNoneWaitsForASeek(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(5)
		a := b.join("a", "auto.offset.reset=none")
		_, err := a.streams[0].Next(b.ctx)
		b.wantError(err, stream.ErrNoOffset)
		b.waitProblem(a, connector.ProblemOffsets, "auto.offset.reset")
		b.wantOffsets(map[int32]int64{})
		b.check(a.Seek(tp(0), 2))
		b.check(a.next(2).Ack())
		b.waitRecovery(a)
	})
}

func TestStartsAndSeeksByTime(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		for age := 4; age > 0; age-- {
			b.ProduceMessage(stream.Message{Topic: topic, Timestamp: time.Now().Add(-time.Duration(age) * time.Hour)})
		}
		a := b.join("a", "auto.offset.reset=by_duration:PT150M")
		a.next(2)
		b.check(a.SeekToTime(b.ctx, tp(0), time.Now().Add(-210*time.Minute)))
		a.next(1)
		b.wantError(a.SeekToTime(b.ctx, tp(7), time.Now()), stream.ErrNotOwner)
	})
}

func TestStartAtDoesNotHideATopicThatWasCreatedAgain(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(5)
		first := b.join("a", noTimedCommit)
		b.check(first.next(0).Ack())
		first.shutdown()
		b.RecreateTopic(topic, 1)
		b.Produce(topic, 0, "a", "b", "c", "d", "e", "f")
		a := b.configure("a")
		a.cfg.StartAt = func(context.Context, []stream.TopicPartition) (stream.Offsets, error) {
			return stream.Offsets{tp(0): 5}, nil
		}
		b.check(a.start(1).next(0).Ack())
		a.waitError("offset 5", "created again")
		a.shutdown()
		a.start(1).next(5) // the offset is now taken for one of the new topic
	})
}
