package runner_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestBatchFillsByCountThenByTime(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, r *rig) {
		r.fill(25, 3)
		r.inBatches(r.config(), runner.Options{BatchSize: 10, BatchWait: 5 * time.Second}, succeed)
		r.wantHandled(20)
		time.Sleep(2100 * time.Millisecond)
		r.wantBatches(10, 10, 5)
	})
}

func TestBatchFillsByBytes(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, r *rig) {
		for _, size := range []int{40, 40, 40, 500, 100, 1} {
			r.ProduceMessage(stream.Message{Topic: "t", Value: make([]byte, size)})
		}
		r.inBatches(r.config(), runner.Options{BatchBytes: 100}, succeed)
		r.wantHandled(6)
		r.wantBatches(2, 1, 1, 1, 1)
	})
}

func TestBatchIsFlushedAtAHandoverAndAtTheEnd(t *testing.T) {
	simulate(t, 2, func(t *testing.T, r *rig) {
		r.fill(5, 0)
		opts := runner.Options{BatchWait: time.Hour}
		a := r.inBatches(r.config(), opts, succeed)
		r.wantHandled(0)
		began := time.Now()
		z := r.inBatches(r.config(), opts, succeed)
		if r.WaitOwners("g", "t", 2); time.Since(began) > time.Second {
			t.Errorf("the handover took %v", time.Since(began))
		}
		r.fill(3, 0)
		r.wantHandled(10)
		r.stop(a, z)
		r.wantBatches(10, 3, 3)
		r.wantOffsets(map[int32]int64{0: 8, 1: 8})
	})
}

func TestBatchesOfOnePartitionRunSideBySide(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(800, 400)
		began := time.Now()
		r.inBatches(r.config(), runner.Options{Workers: 4, BatchSize: 100}, func(context.Context, []stream.Message) error {
			time.Sleep(time.Second)
			return nil
		})
		if r.waitHandled(800); time.Since(began) > 2500*time.Millisecond {
			t.Errorf("8 batches took 4 workers %v", time.Since(began))
		}
		r.wantEachOnce(runner.ByKey)
	})
}

func TestFailedBatchComesAgainWholeAndHoldsBackItsKeys(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, r *rig) {
		r.fill(40, 20)
		var repaired atomic.Bool
		r.inBatches(r.config(), runner.Options{BatchSize: 10}, func(_ context.Context, batch []stream.Message) error {
			if batch[0].Offset == 0 && !repaired.Load() {
				return errDown
			}
			return nil
		})
		r.wantHandled(20)
		r.wantOffsets(map[int32]int64{0: 0})
		repaired.Store(true)
		r.WaitCommitted("g", "t")
		r.wantBatches(10, 10, 10, 10)
		r.wantEachOnce(runner.ByKey)
	})
}

func TestOnlyTheMessagesAtFaultInABatchAreGivenUp(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(100, 1)
		var givenUp []int64
		opts := runner.Options{MaxTries: 3, OnFailure: func(_ context.Context, m stream.Message, _ error) error {
			givenUp = append(givenUp, m.Offset)
			return r.note(nil, m)
		}}
		p := r.inBatches(r.config(), opts, func(_ context.Context, batch []stream.Message) error {
			if slices.ContainsFunc(batch, func(m stream.Message) bool { return m.Offset == 37 || m.Offset == 99 }) {
				return errDown
			}
			return nil
		})
		r.WaitCommitted("g", "t")
		r.stop(p)
		r.wantEachOnce(runner.ByPartition)
		if !slices.Equal(givenUp, []int64{37, 99}) {
			t.Errorf("given up: %v", givenUp)
		}
	})
}
