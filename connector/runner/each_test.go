package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

func sleep(d time.Duration) func(context.Context, stream.Message) error {
	return func(context.Context, stream.Message) error { time.Sleep(d); return nil }
}

func TestWorkersGoBeyondThePartitions(t *testing.T) {
	for name, c := range map[string]struct {
		order runner.Order
		keys  int
		calls int // one after the other, at best
	}{
		"many keys": {0, 1000, 2000 / 50}, "few keys": {0, 5, 1000 / 5}, "no keys": {0, 0, 2000 / 50},
		"by partition": {runner.ByPartition, 1000, 1000}, "unordered": {runner.Unordered, 1, 2000 / 50},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(t *testing.T, r *rig) {
				r.fill(1000, c.keys)
				began := time.Now()
				p := r.each(r.config(), runner.Options{Workers: 50, Order: c.order}, sleep(10*time.Millisecond))
				r.waitHandled(2000)
				if took, best := time.Since(began), time.Duration(c.calls)*10*time.Millisecond; took < best || took > best+200*time.Millisecond {
					t.Errorf("it took %v of virtual time, want about %v", took, best)
				}
				r.stop(p)
				r.wantOffsets(map[int32]int64{0: 1000, 1: 1000})
				if c.keys == 0 {
					c.order = runner.Unordered
				}
				r.wantEachOnce(max(c.order, runner.ByKey))
			})
		})
	}
}

func TestFailureHoldsBackOnlyItsKeyAndTheCommit(t *testing.T) {
	for _, workers := range []int{1, 8} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, r *rig) {
				r.fill(1000, 4)
				var repaired atomic.Bool
				var tries atomic.Int64
				handle := func(_ context.Context, m stream.Message) error {
					_ = m.Ack() // it must not count
					if m.Offset != 5 || repaired.Load() {
						return nil
					}
					if tries.Add(1)%2 == 0 {
						panic("a bug")
					}
					return errDown
				}
				p := r.each(r.config(), runner.Options{Workers: workers}, handle)
				r.wantHandled(751)
				if problems := p.Status().Problems; len(problems) != 1 || problems[0].Kind != runner.ProblemHandler || p.Healthy() != nil {
					t.Errorf("after 3 s the problems are %v, and Healthy says %v", problems, p.Healthy())
				}
				time.Sleep(time.Minute)
				wantText(t, p.Healthy(), "offset 5 of t-0")
				if n, told := tries.Load(), r.told("the handler has failed"); n < 10 || n > 14 || told < 5 || told > 7 || p.Alive() != nil {
					t.Errorf("%d tries, told %d times; Alive says %v", n, told, p.Alive())
				}
				r.wantOffsets(map[int32]int64{0: 5})
				repaired.Store(true)
				r.WaitCommitted("g", "t")
				r.wantEachOnce(runner.ByKey)
				r.WaitFor("recovery", func() bool { return p.Healthy() == nil && len(p.Status().Problems) == 0 })
			})
		})
	}
}

func TestOneWorkerKeepsTheOrderOfMessagesWithoutKeys(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, r *rig) {
		r.fill(100, 0)
		calls := 0
		r.each(r.config(), runner.Options{}, func(context.Context, stream.Message) error {
			if calls++; calls%7 == 0 {
				return errDown
			}
			return nil
		})
		r.WaitCommitted("g", "t")
		r.wantEachOnce(runner.ByPartition)
	})
}

func TestStartAtMakesTheOrderThatOfThePartition(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, r *rig) {
		r.fill(10, 10)
		cfg := r.config()
		cfg.StartAt = func(_ context.Context, partitions []stream.TopicPartition) (stream.Offsets, error) {
			return stream.Offsets{partitions[0]: 2}, nil
		}
		r.each(cfg, runner.Options{Workers: 4}, failAt(5))
		r.wantHandled(3)
	})
}

func failAt(offset int64) func(context.Context, stream.Message) error {
	return func(_ context.Context, m stream.Message) error {
		if m.Partition == 0 && m.Offset == offset {
			return errDown
		}
		return nil
	}
}

func TestBacklogBehindAFailureIsBoundedAndSparesOtherPartitions(t *testing.T) {
	simulate(t, 2, func(t *testing.T, r *rig) {
		for i := range 4000 {
			r.ProduceMessage(stream.Message{Topic: "t", Partition: int32(i % 2), Key: []byte("k"), Value: make([]byte, 1000)})
		}
		p := r.each(r.config(), runner.Options{Workers: 4, MaxBytes: 200_000}, failAt(0))
		r.wantHandled(2000)
		if taken := p.Status().Partitions[0].Next; taken < 10 || taken > 200 {
			t.Errorf("the runner holds %d messages of 1,000 bytes", taken)
		}
		r.stop(p)
		r.wantOffsets(map[int32]int64{0: 0, 1: 2000})
	})
}

func TestManyPartitionsThatFailLeaveRoomForAnother(t *testing.T) {
	const failing = 40
	simulate(t, failing+1, func(_ *testing.T, r *rig) {
		for i := range failing * 100 {
			r.ProduceMessage(stream.Message{Topic: "t", Partition: int32(i % failing), Key: []byte("k"), Value: make([]byte, 1000)})
		}
		r.each(r.config(), runner.Options{Workers: 4, MaxBytes: 1 << 20}, func(_ context.Context, m stream.Message) error {
			if m.Partition < failing {
				return errDown
			}
			return nil
		})
		time.Sleep(10 * time.Second)
		r.Produce("t", failing, "a", "b", "c")
		r.wantHandled(3)
	})
}

// Members come and go while handlers are slow and fail at random.
func TestCleanHandoversRepeatNothing(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, 4, func(_ *testing.T, r *rig) {
				random, mu := rand.New(rand.NewPCG(seed, 0)), new(sync.Mutex)
				draw := func(n int) int { mu.Lock(); defer mu.Unlock(); return random.IntN(n) }
				opts := runner.Options{Workers: []int{1, 3, 20}[draw(3)], Order: runner.Order(1 + seed%3), MaxBytes: []int{0, 100_000}[draw(2)]}
				r.fill(300, []int{1, 3, 50}[draw(3)])
				var failedOnce sync.Map
				handle := func(_ context.Context, m stream.Message) error {
					time.Sleep(time.Duration(draw(40)) * time.Millisecond)
					if _, before := failedOnce.LoadOrStore([2]int64{int64(m.Partition), m.Offset}, true); !before && draw(10) == 0 {
						return errDown
					}
					return nil
				}
				join := func() *process {
					cfg := r.config()
					if seed%4 >= 2 {
						cfg = r.complete(r.KafkaConfig("g"))
					}
					if seed%2 == 0 {
						return r.each(cfg, opts, handle)
					}
					opts.BatchSize = 7
					return r.inBatches(cfg, opts, func(ctx context.Context, batch []stream.Message) error { return handle(ctx, batch[0]) })
				}
				members := []*process{join()}
				for r.count() < 1200 {
					time.Sleep(time.Duration(draw(1500)) * time.Millisecond)
					if i := draw(3); i < len(members) && len(members) > 1 {
						r.stop(members[i])
						members = append(members[:i], members[i+1:]...)
					} else {
						members = append(members, join())
					}
				}
				r.WaitCommitted("g", "t")
				r.wantEachOnce(opts.Order)
			})
		})
	}
}

func TestEndLetsTheCallInHandFinish(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(100, 1)
		began := make(chan struct{}, 100)
		p := r.each(r.config(), runner.Options{Workers: 8}, func(ctx context.Context, _ stream.Message) error {
			began <- struct{}{}
			time.Sleep(5 * time.Second)
			return ctx.Err()
		})
		<-began
		time.Sleep(time.Second)
		r.stop(p)
		r.wantOffsets(map[int32]int64{0: 1})
		if len(began) > 0 || r.told("") > 0 {
			t.Errorf("%d more calls began; told: %v", len(began), r.problems)
		}
		if !errors.Is(p.Alive(), stream.ErrClosed) {
			t.Errorf("Alive says %v", p.Alive())
		}
	})
}

func TestEndLeavesAFailingMessageToTheNextOwner(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(10, 10)
		p := r.each(r.config(), runner.Options{Backoff: time.Hour, MaxTries: 2, OnFailure: func(context.Context, stream.Message, error) error { return nil }}, failAt(4))
		r.wantHandled(9)
		began := time.Now()
		if r.stop(p); time.Since(began) > time.Second {
			t.Errorf("the end took %v", time.Since(began))
		}
		r.wantOffsets(map[int32]int64{0: 4})
	})
}

func TestHandlerThatDoesNotReturn(t *testing.T) {
	for _, deaf := range []bool{false, true} {
		t.Run(fmt.Sprint("deaf ", deaf), func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, r *rig) {
				r.fill(1, 0)
				release := make(chan struct{})
				defer close(release)
				p := r.each(r.config(), runner.Options{}, func(ctx context.Context, _ stream.Message) error {
					if <-ctx.Done(); deaf {
						<-release
					}
					return nil
				})
				time.Sleep(14 * time.Second)
				wantText(t, p.Alive(), "has not returned", "offset 0 of t-0")
				if err := p.stop(); errors.Is(err, connector.ErrUnfinished) != deaf || r.told("has not returned") == 0 {
					t.Errorf("Each returned %v; told: %v", err, r.problems)
				}
				r.wantOffsets(map[int32]int64{0: 0})
			})
		})
	}
}

func TestStuckHandlerIsListedForEveryPartitionThatWaits(t *testing.T) {
	for _, workers := range []int{1, 2, 8} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, r *rig) {
				r.fill(30, 0)
				p := r.each(r.config(), runner.Options{Workers: workers}, func(ctx context.Context, _ stream.Message) error {
					<-ctx.Done()
					return nil
				})
				time.Sleep(14 * time.Second)
				if problems := p.Status().Problems; len(problems) != 1 || len(problems[0].Partitions) != 3 {
					t.Errorf("the problems are %#v", problems)
				}
			})
		})
	}
}

func TestNoCallBeginsWhileAnotherMemberMayOwnThePartition(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(400, 1)
		var successorBegan, overlapped atomic.Bool
		cfg := r.config("consumer.id=a", "zookeeper.session.timeout.ms=6000")
		r.each(cfg, runner.Options{Workers: 2}, func(context.Context, stream.Message) error {
			overlapped.CompareAndSwap(false, successorBegan.Load())
			time.Sleep(time.Second)
			return nil
		})
		r.waitHandled(1)
		r.each(r.config("consumer.id=z"), runner.Options{}, func(context.Context, stream.Message) error { successorBegan.Store(true); return nil })
		r.CutLink(cfg)
		r.WaitCommitted("g", "t")
		if time.Sleep(5 * time.Second); overlapped.Load() {
			t.Error("the member that is cut off went on beside its successor")
		}
		r.RestoreLink(cfg)
	})
}

func TestPartitionThatComesBackWaitsForItsOldCall(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(3, 1)
		cfg, began := r.config(), make(chan struct{}, 10)
		var calls atomic.Int64
		r.each(cfg, runner.Options{Workers: 4}, func(context.Context, stream.Message) error {
			defer calls.Add(-1)
			if began <- struct{}{}; calls.Add(1) > 1 {
				t.Error("two calls have the same key")
			}
			time.Sleep(5 * time.Second)
			return nil
		})
		<-began
		r.ExpireSession(cfg)
		r.WaitCommitted("g", "t")
		r.wantHandled(4)
	})
}

func TestFilterAndTheFilesOwnSettings(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(3, 0)
		var log bytes.Buffer
		cfg := r.config("auto.commit.enable=false", "ack.mode=delivery", "consumer.timeout.ms=0")
		cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		var revoking atomic.Bool
		cfg.OnRevoking = func(context.Context, []stream.TopicPartition) { revoking.Store(true) }
		p := r.each(cfg, runner.Options{Filter: stream.Whitelist("t.*"), Streams: 2}, failAt(2))
		r.CreateTopic("t2", 1)
		r.Produce("t2", 0, "later")
		r.wantHandled(3)
		r.stop(p)
		r.wantOffsets(map[int32]int64{0: 2})
		if mode, _ := cfg.Get("ack.mode"); mode != "delivery" || !revoking.Load() || strings.Count(log.String(), "has no effect") != 3 {
			t.Errorf("ack.mode is now %s; OnRevoking was called: %t; the log:\n%s", mode, revoking.Load(), &log)
		}
	})
}

func TestWhatCannotStartIsAnError(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		topics := []string{"t"}
		for text, opts := range map[string]runner.Options{
			"either":       {},
			"Workers":      {Topics: topics, Workers: -1},
			"Order":        {Topics: topics, Order: 9},
			"MaxBackoff":   {Topics: topics, Backoff: 2, MaxBackoff: 1},
			"call Batches": {Topics: topics, BatchSize: 2},
			"a/b":          {Topics: []string{"a/b"}},
			"(":            {Filter: stream.Whitelist("(")},
		} {
			wantText(t, runner.Each(t.Context(), r.config(), opts, succeed), text)
		}
		opts := runner.Options{Topics: topics}
		wantText(t, runner.Each(t.Context(), nil, opts, succeed), "Config is nil")
		wantText(t, runner.Each(t.Context(), r.config(), opts, nil), "handler is nil")
		wantText(t, runner.Batches(t.Context(), r.config(), opts, nil), "handler is nil")
		wantText(t, runner.Each(t.Context(), new(connector.Config), opts, succeed), "zookeeper.connect")
		wantText(t, runner.Each(t.Context(), r.config("auto.offset.reset=none"), opts, succeed), "has no offset")
		opts.BatchSize = 11
		wantText(t, runner.Batches(t.Context(), r.config("ack.max.pending=10"), opts, succeed), "ack.max.pending")

		var idle runner.Monitor
		if idle.Healthy() == nil || idle.Alive() != nil || idle.Status().State != connector.StateIdle {
			t.Errorf("before the start: %v, %v, %v", idle.Healthy(), idle.Alive(), idle.Status())
		}
	})
}
