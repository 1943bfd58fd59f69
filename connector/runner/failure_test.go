package runner_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestOnFailureDecides(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(3, 1)
		var tries [2]atomic.Int64
		var asked atomic.Int64
		opts := runner.Options{MaxTries: 3, OnFailure: func(_ context.Context, _ stream.Message, cause error) error {
			if !errors.Is(cause, errDown) {
				t.Errorf("the cause is %v", cause)
			}
			switch asked.Add(1) {
			case 1:
				return errors.New("not now")
			case 2:
				panic("a bug")
			}
			return nil
		}}
		r.each(r.config(), opts, func(_ context.Context, m stream.Message) error {
			if m.Offset == 2 {
				return runner.Permanent(nil)
			}
			tries[m.Offset].Add(1)
			return []error{errDown, runner.Permanent(errDown)}[m.Offset]
		})
		r.WaitCommitted("g", "t")
		if tries[0].Load() != 5 || tries[1].Load() != 1 || r.count() != 1 || r.told("has given up") != 2 {
			t.Errorf("%d and %d tries; told: %v", tries[0].Load(), tries[1].Load(), r.problems)
		}
	})
}

func TestWithoutOnFailureTheRunnerStopsAtTheMessage(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(10, 10)
		err := r.each(r.config(), runner.Options{MaxTries: 2}, failAt(3)).wait()
		if wantText(t, err, "offset 3 of t-0", "OnFailure"); !errors.Is(err, errDown) {
			t.Errorf("%v lacks the cause", err)
		}
		r.wantOffsets(map[int32]int64{0: 3})
	})
}

func headers(m stream.Message) map[string]string {
	found := map[string]string{}
	for _, h := range m.Headers {
		found[strings.TrimPrefix(h.Key, "zkconsumer.dead.")] = string(h.Value)
	}
	return found
}

func TestDeadLetterHasTheMessageItsOriginAndTheCause(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.fill(1, 1)
		r.ProduceMessage(stream.Message{Topic: "t", Key: []byte("k"), Headers: []stream.Header{{Key: "trace", Value: []byte("7")}}, Timestamp: time.UnixMilli(5)})
		r.each(r.config(), runner.Options{MaxTries: 1, OnFailure: runner.DeadLetter("dead")}, failAt(1))
		r.WaitFor("a report of the missing topic", func() bool { return r.told("create it first") > 0 })
		r.wantHandled(1)
		r.wantOffsets(map[int32]int64{0: 1})
		r.CreateTopic("dead", 2)
		r.WaitCommitted("g", "t")
		letters := r.Messages("dead")
		if len(letters) != 1 || string(letters[0].Key) != "k" || letters[0].Value != nil {
			t.Fatalf("the letters are %+v", letters)
		}
		for name, want := range map[string]string{
			"trace": "7", "version": "1", "group": "g", "topic": "t", "partition": "0", "offset": "1", "timestamp": "5", "cause": errDown.Error(),
		} {
			if got := headers(letters[0])[name]; got != want {
				t.Errorf("the header %s is %q, want %q", name, got, want)
			}
		}
	}, connectortest.KafkaVersion("1.1"))
}

func TestUnreadableMessagesGoToTheDeadLetterTopic(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		r.CreateTopic("dead", 1)
		cfg := r.config("fetch.decompressed.max.bytes=100000")
		r.fill(3, 0)
		r.CorruptMessage("t", 0, 1)
		r.ProduceTooLarge(cfg, "t", 0)
		r.fill(1, 0)
		r.each(cfg, runner.Options{OnFailure: runner.DeadLetter("dead")}, succeed)
		r.WaitCommitted("g", "t")
		letters := r.Messages("dead")
		if len(letters) != 2 || !strings.Contains(string(letters[0].Value), "offset 1") || !strings.Contains(string(letters[1].Value), "offset 3") || r.count() != 3 {
			t.Errorf("%d messages are handled, and the letters are %+v", r.count(), letters)
		}
	}, connectortest.KafkaVersion("0.8.2"))
}

func TestWithoutOnFailureAnUnreadableMessageHoldsUpItsPartition(t *testing.T) {
	simulate(t, 2, func(t *testing.T, r *rig) {
		r.fill(3, 0)
		r.CorruptMessage("t", 0, 1)
		p := r.each(r.config(), runner.Options{}, succeed)
		r.wantHandled(4)
		wantText(t, p.Healthy(), "offset 1")
		r.stop(p)
		r.wantOffsets(map[int32]int64{0: 1, 1: 3})
	})
}

func TestDeadLetterRefusesALoopAndAStrangeContext(t *testing.T) {
	simulate(t, 1, func(t *testing.T, r *rig) {
		wantText(t, runner.DeadLetter("dead")(t.Context(), stream.Message{}, errDown), "context")
		r.fill(1, 0)
		r.each(r.config(), runner.Options{MaxTries: 1, OnFailure: runner.DeadLetter("t")}, failAt(0))
		r.WaitFor("a report", func() bool { return r.told("must not read its own") > 0 })
	})
}

// go-metrics has a goroutine of its own, so this runs in real time.
func TestMetrics(t *testing.T) {
	r := &rig{Cluster: connectortest.New(t), t: t}
	r.CreateTopic("t", 1)
	r.fill(5, 5)
	cfg := r.config()
	cfg.Metrics = metrics.NewRegistry()
	p := r.each(cfg, runner.Options{Backoff: time.Hour, OnFailure: func(context.Context, stream.Message, error) error { return nil }},
		func(ctx context.Context, m stream.Message) error {
			return errors.Join(failAt(1)(ctx, m), runner.Permanent(failAt(2)(ctx, m)))
		})
	r.WaitFor("the counts", func() bool {
		all := cfg.Metrics.GetAll()
		of := func(name, field string) int64 {
			n, _ := all["kafka.consumer:type=Runner,name="+name+",clientId=g"][field].(int64)
			return n
		}
		return of("HandledMessages", "count") == 3 && of("HandlerFailures", "count") == 2 && of("GivenUpMessages", "count") == 1 && of("RetryingMessages", "value") == 1
	})
	if r.stop(p); len(cfg.Metrics.GetAll()) > 0 {
		t.Errorf("left behind: %v", cfg.Metrics.GetAll())
	}
}
