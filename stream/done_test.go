package stream_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestWhatFinishesAMessageByDefault(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*rig, stream.Message)
		done int64
	}{
		"nothing":   {func(*rig, stream.Message) {}, 0},
		"Ack":       {func(_ *rig, m stream.Message) { _ = m.Ack() }, 1},
		"Next":      {func(r *rig, _ stream.Message) { r.next(0, 1) }, 1},
		"NextBatch": {func(r *rig, _ stream.Message) { _, _ = r.NextBatch(t.Context(), 5) }, 1},
		"HasNext":   {func(r *rig, _ stream.Message) { _, _ = r.HasNext(t.Context()) }, 1},
		"Peek":      {func(r *rig, _ stream.Message) { _, _ = r.Peek(t.Context()) }, 0},
		"cancelled": {func(r *rig, _ stream.Message) { _, _ = r.Next(cancelled()) }, 0},
		"after shutdown": {func(r *rig, _ stream.Message) {
			r.queue.Close()
			_, _ = r.Next(t.Context())
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			p := r.own(0, 0)
			r.push(0, 0, 3)
			c.then(r, r.next(0, 0))
			wantDone(t, p, c.done)
		})
	}
}

func TestLeavingTheLoopFinishesNothing(t *testing.T) {
	r := newRig(t)
	p := r.own(0, 0)
	r.push(0, 0, 5)
	for m := range r.Messages(t.Context()) {
		wantDone(t, p, m.Offset)
		if m.Offset == 2 {
			break
		}
	}
	wantDone(t, p, 2)
	r.next(0, 3)
	wantDone(t, p, 3)
}

func TestOthersSeeExactlyHowFarALoopIs(t *testing.T) {
	const n = 20_000
	all := chunk(0, n)
	for round := range int64(20) {
		r := newRig(t)
		p := r.own(0, 0)
		r.sink(0).Push(all)
		var entered atomic.Int64 // how many messages the body has been given
		var loop sync.WaitGroup
		loop.Go(func() {
			for m := range r.Messages(t.Context()) {
				if want := entered.Add(1) - 1; m.Offset != want {
					t.Errorf("got offset %d, want %d", m.Offset, want)
				}
			}
		})
		for after := int64(0); after < round*n/20 && !t.Failed(); runtime.Gosched() {
			before := entered.Load()
			state := p.State()
			if after = entered.Load(); state.Next < before || state.Next > after+1 || state.Done > after {
				t.Errorf("%+v, while the body got from %d to %d messages", state, before, after)
			}
		}
		p.Stop()
		next := p.State().Next
		r.queue.Close()
		if loop.Wait(); entered.Load() != next {
			t.Fatalf("the body got %d messages, but the partition stopped at %d", entered.Load(), next)
		}
	}
}

func TestDeliveryModeFinishesAtOnce(t *testing.T) {
	r := newRig(t, mode(queue.AckDelivery))
	p := r.own(0, 0)
	r.push(0, 0, 3)
	r.next(0, 0)
	wantDone(t, p, 1)
}

func TestManualOffsetNeverPassesAnUnackedMessage(t *testing.T) {
	const n = 500
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, mode(queue.AckManual))
		p := r.own(0, 0)
		r.push(0, 0, n)
		var open []stream.Message
		acked := make([]bool, n+1)
		for taken, lowest := int64(0), int64(0); lowest < n; {
			if taken < n && (len(open) == 0 || random.IntN(2) == 0) {
				open = append(open, r.next(0, taken))
				taken++
			} else {
				i := random.IntN(len(open))
				if err := open[i].Ack(); err != nil {
					t.Fatal(err)
				}
				acked[open[i].Offset] = true
				open = append(open[:i], open[i+1:]...)
			}
			for acked[lowest] {
				lowest++
			}
			wantDone(t, p, lowest)
			if got := r.Position().Offsets()[stream.TopicPartition{Topic: "t"}]; got != lowest {
				t.Fatalf("seed %d: position %d, want %d", seed, got, lowest)
			}
		}
	}
}

func TestUnackedMessagesHoldDeliveryBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mode(queue.AckManual), func(o *queue.Options) { o.MaxPending = 3 })
		r.own(0, 0)
		r.push(0, 0, 10)
		batch, _ := r.NextBatch(t.Context(), 10)
		wantOffsets(t, batch, 0, 1, 2)
		var more []stream.Message
		go func() { more, _ = r.NextBatch(t.Context(), 10) }()
		_ = batch[1].Ack()
		synctest.Wait()
		wantOffsets(t, more)
		r.wantStall(queue.AtLimit, 0)
		_ = batch[0].Ack()
		synctest.Wait()
		wantOffsets(t, more, 3, 4)
	})
}

func TestPositionMovesPastControlBatches(t *testing.T) {
	r := newRig(t)
	p := r.own(0, 0)
	data := recordstest.Format{Magic: 2, Transactional: true, ProducerID: 7}.Append(nil, recordstest.Values(0, "a", "b")...)
	r.sink(0).Push(feed.Chunk{Data: recordstest.AppendCommit(data, 2, 7), Next: 3})
	r.next(0, 0)
	m := r.next(0, 1)
	wantDone(t, p, 1)
	if mark, err := queue.Position(m.Position()).Points()[0].Resolve(); err != nil || mark.Offset != 3 {
		t.Errorf("the last message's position is %d, %v; want 3", mark.Offset, err)
	}
	_ = m.Ack()
	wantDone(t, p, 3)
}

func TestWhatIsUnfinishedAtTheFreezeStaysSo(t *testing.T) {
	r := newRig(t, noWait)
	p := r.own(0, 0)
	r.push(0, 0, 3)
	r.next(0, 0)
	m := r.next(0, 1)
	p.Stop()
	if p.Wait(cancelled()) || m.Context().Err() != nil {
		t.Fatal("the message in hand counts as finished or given up")
	}
	p.Freeze()
	if m.Context().Err() == nil {
		t.Error("the message's context goes on")
	}
	if err := m.Ack(); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("a late ack gave %v", err)
	}
	if _, err := r.Next(t.Context()); !errors.Is(err, stream.ErrTimeout) {
		t.Errorf("a stopped partition gave %v", err)
	}
	wantDone(t, p, 1)
	if mark, _ := queue.Position(m.Position()).Points()[0].Resolve(); mark.Offset != 1 {
		t.Errorf("its position would commit %d", mark.Offset)
	}
}

func TestAcksRememberTheirOwnership(t *testing.T) {
	r := newRig(t, mode(queue.AckManual))
	first := r.own(0, 0)
	r.push(0, 0, 2)
	old := r.next(0, 0)
	first.Claim().Lose()
	first.Freeze()
	first.Remove()

	second := r.own(0, 0)
	r.push(0, 0, 2)
	sought := r.next(0, 0)
	if err := old.Ack(); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("an ack from the earlier ownership gave %v", err)
	}
	if err := second.MoveTo(0); err != nil {
		t.Fatal(err)
	}
	r.push(0, 0, 2)
	peeked, _ := r.Peek(t.Context())
	if peeked.Ack() == nil || peeked.Position().Offsets()[peeked.TopicPartition()] != 0 {
		t.Error("a peeked message can be acked or committed")
	}
	r.next(0, 0)
	if err := sought.Ack(); !errors.Is(err, stream.ErrNotOwner) {
		t.Errorf("an ack from before the seek gave %v", err)
	}
	wantDone(t, second, 0)
	if (stream.Message{}).Ack() == nil {
		t.Error("the zero message was acked")
	}
}

func TestMessageFinishedDuringTheCommitOfAResetLeavesNoHold(t *testing.T) {
	r := newRig(t, func(o *queue.Options) { o.StoreStart = true })
	p := r.own(0, 0)
	r.push(0, 0, 1)
	m := r.next(0, 0)
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 50}})
	mark, _ := p.Done()
	if err := m.Ack(); err != nil {
		t.Fatal(err)
	}
	mark.Stored()
	if s := r.sink(0); s.Closed() || s.Start().Offset != 50 {
		t.Fatal("the partition is not fetched from 50, although its commit is through")
	}
}

func TestIdlePartitionsKeepNoRecordOfLargeBatches(t *testing.T) {
	const partitions, batch = 200, 4000
	r := newRig(t, noWait)
	data := chunk(0, batch)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for partition := range int32(partitions) {
		r.own(partition, 0)
		r.sink(partition).Push(data)
		if got, err := r.NextBatch(t.Context(), batch); len(got) != batch {
			t.Fatalf("got %d messages, %v", len(got), err)
		}
	}
	if each := (heap() - before) / partitions; each > 8<<10 {
		t.Errorf("each partition keeps %d bytes", each)
	}
}

func TestZeroStreamIsRefused(t *testing.T) {
	var s stream.KafkaStream
	_, commitErr := s.Commit(t.Context())
	_, nextErr := s.Next(t.Context())
	errs := []error{commitErr, nextErr}
	for _, err := range s.Messages(t.Context()) {
		if errs = append(errs, err); len(errs) > 3 {
			t.Fatal("the loop spins")
		}
	}
	for _, err := range errs {
		if err == nil || !strings.Contains(err.Error(), "did not come from a connector") {
			t.Errorf("got %v", err)
		}
	}
}
