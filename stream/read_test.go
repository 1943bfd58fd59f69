package stream_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestMessageFields(t *testing.T) {
	r := newRig(t)
	r.own(3, 5)
	data := recordstest.Format{}.Append(nil, records.Record{Offset: 5, Value: []byte{}})
	data = recordstest.Format{Magic: 2}.Append(data, records.Record{
		Offset: 9, Timestamp: 1234, Key: []byte("k"), Headers: []stream.Header{{Key: "h", Value: []byte("v")}},
	})
	r.sink(3).Push(feed.Chunk{Data: data, From: 5, Next: 10})
	if m := r.next(3, 5); m.Topic != "t" || m.Key != nil || m.Value == nil || !m.Timestamp.IsZero() {
		t.Errorf("got %+v", m)
	}
	if m := r.next(3, 9); string(m.Key) != "k" || m.Value != nil || m.Timestamp.UnixMilli() != 1234 || m.Headers[0].Key != "h" {
		t.Errorf("got %+v", m)
	}
}

func TestNextBatchTakesWhatIsReady(t *testing.T) {
	r := newRig(t)
	r.own(0, 0)
	r.push(0, 0, 2)
	r.push(0, 2, 5)
	batch, _ := r.NextBatch(t.Context(), 3)
	wantOffsets(t, batch, 0, 1, 2)
	batch, _ = r.NextBatch(t.Context(), 100)
	wantOffsets(t, batch, 3, 4)
	if _, err := r.NextBatch(t.Context(), 0); err == nil {
		t.Error("a limit of 0 was accepted")
	}
}

func TestTimeoutLeavesTheStreamUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(o *queue.Options) { o.Timeout = time.Second })
		r.own(0, 0)
		for range 2 {
			began := time.Now()
			if _, err := r.Next(t.Context()); !errors.Is(err, stream.ErrTimeout) || time.Since(began) != time.Second {
				t.Fatalf("got %v after %v", err, time.Since(began))
			}
		}
		r.push(0, 0, 1)
		r.next(0, 0)
	})
}

func TestLoopWithATimeoutOfZeroDoesNotSpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		for _, err := range newRig(t, noWait).Messages(t.Context()) {
			if !errors.Is(err, stream.ErrTimeout) || time.Since(began) == 0 {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
			break
		}
	})
}

func TestLoopEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		collect := func(ctx context.Context) (errs []error) {
			for _, err := range r.Messages(ctx) {
				errs = append(errs, err)
			}
			return errs
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if errs := collect(ctx); len(errs) != 1 || !errors.Is(errs[0], context.DeadlineExceeded) {
			t.Errorf("an ended context yielded %v", errs)
		}
		time.AfterFunc(time.Second, r.queue.Close)
		if errs := collect(t.Context()); len(errs) != 0 {
			t.Errorf("shutdown yielded %v", errs)
		}
		if _, err := r.Next(t.Context()); !errors.Is(err, stream.ErrClosed) {
			t.Errorf("Next gave %v", err)
		}
		if ok, err := r.HasNext(t.Context()); ok || err != nil {
			t.Errorf("HasNext gave %v, %v", ok, err)
		}
	})
}

func TestSecondReaderIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.own(0, 0)
		refused := func(_ stream.Message, err error) {
			t.Helper()
			if !errors.Is(err, stream.ErrConcurrentUse) {
				t.Errorf("got %v", err)
			}
		}
		go r.next(0, 0)
		synctest.Wait()
		refused(r.Next(t.Context()))
		refused(r.Peek(t.Context()))
		r.push(0, 0, 3)
		synctest.Wait()
		for range r.Messages(t.Context()) {
			refused(r.Next(t.Context()))
			for m, err := range r.Messages(t.Context()) {
				refused(m, err)
			}
			if m, err := r.Peek(t.Context()); err != nil || m.Offset != 2 {
				t.Errorf("Peek in the loop gave %d, %v", m.Offset, err)
			}
			break
		}
		wantDone(t, p, 1)
	})
}

func TestNothingIsHandedOutBeyondTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.own(0, 0)
		r.push(0, 0, 5)
		r.next(0, 0)
		time.Sleep(time.Hour) // the whole lease, on the bubble's clock
		var got []stream.Message
		go func() { got, _ = r.NextBatch(t.Context(), 1) }()
		synctest.Wait()
		wantOffsets(t, got)
		r.lease.Renew(time.Now().Add(time.Hour))
		synctest.Wait()
		wantOffsets(t, got, 1)

		r.lease.End()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if m, err := r.Next(ctx); err == nil {
			t.Errorf("offset %d came after the lease had ended", m.Offset)
		}
	})
}

func TestCorruptMessageHoldsUpOnlyItsPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.own(0, 0)
		r.own(1, 0)
		damaged := chunk(0, 2)
		damaged.Data[len(damaged.Data)-1] ^= 1
		first := r.sink(0)
		first.Push(damaged)
		r.push(0, 2, 3)
		r.push(1, 0, 1)
		batch, _ := r.NextBatch(t.Context(), 10)
		wantOffsets(t, batch, 0)
		_, err := r.Next(t.Context())
		failure, ok := errors.AsType[*stream.Error](err)
		if !ok || failure.Offset != 1 || !errors.Is(err, stream.ErrCorrupt) || !strings.Contains(err.Error(), "topic t partition 0 offset 1") {
			t.Fatalf("got %v", err)
		}
		r.next(1, 0)
		wantDone(t, p, 1)

		time.Sleep(time.Second)
		if again := r.sink(0); again == first || again.Start().Offset != 1 {
			t.Fatalf("it is not fetched again from 1")
		}
		r.push(0, 1, 3)
		r.next(0, 1)
	})
}

func TestResetFollowsQueuedChunksAndWaitsToBeStored(t *testing.T) {
	r := newRig(t, noWait, func(o *queue.Options) { o.StoreStart = true })
	p := r.own(0, kafka.Latest)
	store := func(want int64) {
		t.Helper()
		mark, held := p.Done()
		if !held || mark.Offset != want || !r.sink(0).Closed() {
			t.Fatalf("held %v at %d, want it held at %d", held, mark.Offset, want)
		}
		mark.Stored()
		if got := r.sink(0).Start().Offset; got != want {
			t.Fatalf("fetching from %d, want %d", got, want)
		}
	}
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 10}})
	store(10)
	r.push(0, 10, 11)
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 50}})
	r.next(0, 10)
	if _, err := r.Next(t.Context()); !errors.Is(err, stream.ErrTimeout) {
		t.Fatal(err)
	}
	store(50)
	r.sink(0).Reset(feed.Jump{To: kafka.Position{Offset: 3}})
	store(3)
	if want := [][2]int64{{11, 50}, {50, 3}}; !slices.Equal(r.resets, want) {
		t.Errorf("told of %v, want %v", r.resets, want)
	}
}

func TestBudgetFollowsTheQueue(t *testing.T) {
	r := newRig(t, noWait, func(o *queue.Options) { o.Bytes = 1000 })
	p := r.own(0, 0)
	budget := r.sink(0).Budget()
	r.push(0, 0, 20)
	r.push(0, 20, 40)
	if budget.Room() > 0 {
		t.Fatalf("room for %d more bytes", budget.Room())
	}
	r.wantStall(queue.Unread, -1)
	r.next(0, 0)
	p.Stop()
	if _, err := r.Next(t.Context()); !errors.Is(err, stream.ErrTimeout) || budget.Room() != 1000 {
		t.Fatalf("a stopped partition gave %v and left room for %d", err, budget.Room())
	}
}

func TestLoopAllocatesNothingPerMessage(t *testing.T) {
	const n = 5000
	r := newRig(t)
	p := r.own(0, 0)
	c := chunk(0, n)
	allocs := testing.AllocsPerRun(5, func() { drain(r, p, c) })
	if allocs > n/100 {
		t.Errorf("%v allocations for %d messages", allocs, n)
	}
}

func drain(r *rig, p *queue.Partition, c feed.Chunk) {
	_ = p.MoveTo(0)
	r.sink(0).Push(c)
	for m := range r.Messages(r.tb.Context()) {
		if m.Offset == c.Next-1 {
			break
		}
	}
}

func BenchmarkMessages(b *testing.B) {
	const n = 8000
	r := newRig(b)
	p := r.own(0, 0)
	values := slices.Repeat([]string{strings.Repeat("x", 100)}, n)
	c := feed.Chunk{Data: recordstest.Format{}.Append(nil, recordstest.Values(0, values...)...), Next: n}
	for b.Loop() {
		drain(r, p, c)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/message")
}
