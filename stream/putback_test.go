package stream_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

func (r *rig) wantFetchFrom(partition int32, offset int64) {
	r.tb.Helper()
	if s := r.sink(partition); s.Closed() || s.Start().Offset != offset {
		r.tb.Fatalf("fetching from %d (closed: %t), want %d", s.Start().Offset, s.Closed(), offset)
	}
}

func TestPutBackKeepsEarlierMessagesOpen(t *testing.T) {
	r := newRig(t, mode(queue.AckManual))
	p := r.own(0, 0)
	r.push(0, 0, 5)
	batch, _ := r.NextBatch(t.Context(), 4)
	if err := errors.Join(batch[2].PutBack(), batch[3].PutBack()); err != nil {
		t.Fatal(err)
	}
	r.wantFetchFrom(0, 2)
	r.push(0, 2, 5)
	again := r.next(0, 2)
	if err := batch[2].Ack(); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("an ack from before gave %v", err)
	}
	if _, err := queue.Position(batch[3].Position()).Points()[0].Resolve(); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("a later position gave %v", err)
	}
	_ = batch[1].Ack()
	wantDone(t, p, 0)
	_ = batch[0].Ack()
	wantDone(t, p, 2)
	_ = again.Ack()
	wantDone(t, p, 3)
}

func TestMessageOfAPanicComesAgain(t *testing.T) {
	r := newRig(t, noWait)
	p := r.own(0, 0)
	r.push(0, 0, 9)
	func() {
		defer func() { _ = recover() }()
		for m := range r.Messages(t.Context()) {
			if m.Offset == 3 {
				panic("handler")
			}
		}
	}()
	_, _ = r.Next(t.Context())
	wantDone(t, p, 3)
	r.wantFetchFrom(0, 3)
}

func TestNilContextPanicsAndLeavesTheStreamUsable(t *testing.T) {
	r := newRig(t)
	defer func() {
		if recover() == nil {
			t.Error("there was no panic")
		}
		r.own(0, 0)
	}()
	var none context.Context
	for range r.Messages(none) {
		t.Error("it yielded")
	}
}

func TestTruncationKeepsUnackedMessagesBelowTheCut(t *testing.T) {
	r := newRig(t, mode(queue.AckManual))
	p := r.own(0, 0)
	r.push(0, 0, 5)
	batch, _ := r.NextBatch(t.Context(), 5)
	landmark := kafka.Landmark{HasEntry: true, Offset: 2, Checksum: 7}
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 3, Landmark: landmark}, Replaced: errors.New("cut")})
	wantDone(t, p, 0)
	for _, m := range batch {
		_ = m.Ack()
	}
	wantDone(t, p, 3)
	if point, _ := p.Done(); point.Position().Landmark != landmark || r.sink(0).Start().Landmark != landmark {
		t.Errorf("the landmark is lost: %+v", point.Position())
	}
}

// Each case stops a loop in the middle of a run, which it takes without the mutex.
func TestLoopStopsAtOnce(t *testing.T) {
	for name, stop := range map[string]func(*queue.Partition, context.CancelFunc){
		"lease":   func(*queue.Partition, context.CancelFunc) { time.Sleep(time.Hour) },
		"lost":    func(p *queue.Partition, _ context.CancelFunc) { p.Claim().Lose() },
		"stopped": func(p *queue.Partition, _ context.CancelFunc) { p.Stop() },
		"paused":  func(p *queue.Partition, _ context.CancelFunc) { p.SetPaused(true) },
		"context": func(_ *queue.Partition, cancel context.CancelFunc) { cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, noWait)
				p := r.own(0, 0)
				r.push(0, 0, 100)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				last := int64(-1)
				for m, err := range r.Messages(ctx) {
					if err != nil {
						break
					}
					if last = m.Offset; last == 40 {
						stop(p, cancel)
					}
				}
				if last != 40 {
					t.Errorf("delivery went on to offset %d", last)
				}
				if ctx.Err() != nil { // a turn with a cancelled context takes nothing
					if m, err := r.Next(t.Context()); err != nil || m.Offset != last+1 {
						t.Errorf("the stream goes on at offset %d, %v", m.Offset, err)
					}
				}
			})
		})
	}
}

func TestAckOfSeveralFinishesExactlyThose(t *testing.T) {
	r := newRig(t, mode(queue.AckManual))
	first, second := r.own(0, 0), r.own(1, 0)
	r.push(0, 0, 6)
	r.push(1, 0, 2)
	batch, _ := r.NextBatch(t.Context(), 8)
	if err := stream.Ack([]stream.Message{batch[0], batch[1], batch[3], batch[6], {}, batch[7]}); err == nil {
		t.Error("a message of no stream was acked")
	}
	wantDone(t, first, 2)
	wantDone(t, second, 2)
	if err := stream.Ack(batch[2:3]); err != nil {
		t.Fatal(err)
	}
	wantDone(t, first, 4)
	first.Freeze()
	if err := stream.Ack(batch[4:6]); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("acks after the handover gave %v", err)
	}
	wantDone(t, first, 4)
}

func TestOwnedFollowsTheLeaseAndTheClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.own(0, 0)
		r.push(0, 0, 1)
		m := r.next(0, 0)
		atFirst := m.Owned()
		time.Sleep(2 * time.Hour)
		lapsed := m.Owned()
		r.lease.Renew(time.Now().Add(time.Hour))
		renewed := m.Owned()
		if p.Claim().Lose(); !atFirst || lapsed || !renewed || m.Owned() || (stream.Message{}).Owned() {
			t.Errorf("at first %t, lapsed %t, renewed %t, lost %t", atFirst, lapsed, renewed, m.Owned())
		}
	})
}

func TestAppendBatchReusesTheSlice(t *testing.T) {
	r := newRig(t)
	r.own(0, 0)
	r.push(0, 0, 3)
	peeked, _ := r.Peek(t.Context())
	kept := []stream.Message{{Offset: 9}, peeked, {}}
	batch, err := r.AppendBatch(t.Context(), kept[:1], 2)
	if wantOffsets(t, kept, 9, 0, 1); err != nil || len(batch) != 3 || batch[1].Position().Offsets()[peeked.TopicPartition()] != 1 {
		t.Errorf("got %+v, %v", batch, err)
	}
}

func TestPutBackWhileAResetIsBeingStoredHoldsNothingUp(t *testing.T) {
	asked := 0
	r := newRig(t, noWait, func(o *queue.Options) { o.StoreStart, o.OnStart = true, func() { asked++ } })
	p := r.own(0, 0)
	r.push(0, 0, 1)
	m := r.next(0, 0)
	_ = m.Ack()
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 10}})
	if err := m.PutBack(); err != nil || asked != 2 {
		t.Errorf("PutBack gave %v, and %d commits were asked for", err, asked)
	}
	point, _ := p.Done()
	point.Stored()
	r.wantFetchFrom(0, 0)
}
