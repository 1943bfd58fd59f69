package connector_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

func (m *member) consumer() *connector.Consumer {
	c, err := connector.NewConsumer(m.cfg)
	m.b.check(err)
	m.b.t.Cleanup(func() { _ = c.Close(cancelled()) })
	return c
}

func (b *bench) wantPoll(c *connector.Consumer, name string, offset int64) {
	b.t.Helper()
	batch, err := c.Poll(b.ctx, time.Hour)
	if err != nil || len(batch) != 1 || batch[0].Topic != name || batch[0].Offset != offset {
		b.t.Fatalf("polled %v, %v; want only offset %d of %s", batch, err, offset, name)
	}
}

func TestPollCommitAndClose(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		a := b.configure("a", "max.poll.records=1", noTimedCommit)
		c := a.consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		if batch, err := c.Poll(b.ctx, 0); batch != nil || err != nil {
			t.Fatalf("an empty topic gave %v, %v", batch, err)
		}
		b.fill(5)
		b.wantPoll(c, topic, 0)
		if written, err := c.CommitPolled(b.ctx); err != nil || written[tp(0)] != 1 {
			t.Fatalf("committed %v, %v", written, err)
		}
		b.wantPoll(c, topic, 1)
		b.wantPoll(c, topic, 2)
		b.check(c.Close(b.ctx))
		b.wantOffsets(map[int32]int64{0: 2})
		a.wantCalls("assigned [t-0]", "revoked [t-0]")
		_, err := c.Poll(b.ctx, 0)
		b.wantError(err, stream.ErrClosed)
		b.wantError(c.Subscribe(b.ctx, []string{topic}, nil), stream.ErrClosed)
	})
}

func TestConsumerSteersItsPartition(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(3)
		time.Sleep(time.Second)
		later := time.Now()
		b.fill(3)
		b.CorruptMessage(topic, 0, 4)
		c := b.configure("a", "max.poll.records=1", noTimedCommit).consumer()
		_, err := c.Committed(b.ctx)
		b.wantError(err, connector.ErrNotSubscribed)
		b.wantError(c.Pause(tp(0)), connector.ErrNotSubscribed)
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 0)

		b.check(c.Pause(tp(0)))
		if batch, err := c.Poll(b.ctx, time.Second); batch != nil || err != nil {
			t.Fatalf("a paused partition gave %v, %v", batch, err)
		}
		b.check(c.Resume(tp(0)))
		b.wantPoll(c, topic, 1)
		b.check(c.Seek(tp(0), connector.Earliest))
		b.wantPoll(c, topic, 0)
		b.check(c.SeekToTime(b.ctx, tp(0), later))
		b.wantPoll(c, topic, 3)

		_, err = c.Poll(b.ctx, time.Hour)
		b.wantError(err, stream.ErrCorrupt)
		b.waitProblem(c, connector.ProblemMessage)
		b.wantError(c.Healthy(), stream.ErrCorrupt)
		b.check(c.Alive())
		b.check(c.Skip(tp(0), 4))
		b.wantPoll(c, topic, 5)

		_, err = c.CommitPolled(b.ctx)
		b.check(err)
		if stored, err := c.Committed(b.ctx); err != nil || stored[tp(0)] != 6 {
			t.Errorf("stored are %v, %v", stored, err)
		}
		b.check(c.Close(b.ctx))
		if c.Alive() == nil {
			t.Error("a closed consumer is alive")
		}
	})
}

func TestSubscribeAgainDropsWhatWasBuffered(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(5)
		b.CreateTopic("other", 1)
		a := b.configure("a", "max.poll.records=1")
		c := a.consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 0)

		refusal := make(chan error, 1)
		listener := &connector.Listener{OnAssigned: func(ctx context.Context, _ []stream.TopicPartition) {
			refusal <- c.Unsubscribe(ctx)
		}}
		b.check(c.SubscribeByFilter(b.ctx, stream.Whitelist("oth.*"), listener))
		b.wantError(<-refusal, stream.ErrConcurrentUse)
		b.wantOffsets(map[int32]int64{0: 1})
		b.Produce("other", 0, "x")
		b.wantPoll(c, "other", 0)

		b.check(c.Subscribe(b.ctx, nil, nil))
		b.wantNobody()
		_, err := c.Poll(b.ctx, 0)
		b.wantError(err, connector.ErrNotSubscribed)
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 1)
	})
}

func TestConsumerRefusesMisuse(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		_, err := connector.NewConsumer(connector.NewConfig(b.ZooKeeperAddr(), ""))
		b.wantText(err, "group.id")
		c := b.configure("a").consumer()
		b.wantText(c.Subscribe(b.ctx, []string{topic, ""}, nil), "blank")
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))

		results := make(chan error)
		for range 2 {
			go func() {
				_, err := c.Poll(b.ctx, time.Hour)
				results <- err
			}()
		}
		b.wantError(<-results, stream.ErrConcurrentUse)
		b.check(c.Close(b.ctx))
		if err := <-results; !errors.Is(err, stream.ErrClosed) {
			t.Errorf("Close ended the poll with %v", err)
		}
	})
}

func TestSubscribeWithACancelledContextFinishesNothing(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(1)
		c := b.configure("a").consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		b.wantPoll(c, topic, 0)
		b.wantError(c.Subscribe(cancelled(), []string{topic}, nil), context.Canceled)
		b.check(c.Close(b.ctx))
		b.wantOffsets(map[int32]int64{0: 0})
	})
}
