package connector_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

type statusSource interface {
	Status() connector.Status
	Healthy() error
}

// waitProblem requires the problem within the promised 15 s of virtual time.
func (b *bench) waitProblem(c statusSource, kind connector.ProblemKind, parts ...string) {
	b.t.Helper()
	var found connector.Problem
	began := time.Now()
	b.WaitFor("a problem of the kind "+string(kind), func() bool {
		problems := c.Status().Problems
		i := slices.IndexFunc(problems, func(p connector.Problem) bool { return p.Kind == kind && mentions(p, parts) })
		if i >= 0 {
			found = problems[i]
		}
		return i >= 0
	})
	if took := time.Since(began); took > 15*time.Second {
		b.t.Errorf("%q was listed only after %v", found, took)
	}
}

func (b *bench) waitRecovery(c statusSource) {
	b.t.Helper()
	b.WaitFor("recovery", func() bool { return c.Healthy() == nil && len(c.Status().Problems) == 0 })
}

func (m *member) told(parts ...string) int {
	return len(slices.DeleteFunc(recorded(m, &m.errs), func(err error) bool { return !mentions(err, parts) }))
}

func TestDeadBrokerIsListedToldAgainAndHidesTheLag(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		var log bytes.Buffer
		a := b.configure("a")
		a.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		a.start(1).read()
		b.waitRecovery(a)
		b.StopBroker(1)
		stopped := time.Now()
		b.waitProblem(a, connector.ProblemFetch)
		p := a.Status().Problems[0]
		if !slices.Equal(p.Partitions, []stream.TopicPartition{tp(0)}) || p.Since.Before(stopped) || p.Since.After(stopped.Add(time.Second)) {
			t.Errorf("the problem is of %v since %v; the broker stopped at %v", p.Partitions, p.Since, stopped)
		}
		time.Sleep(35 * time.Second)
		if a.Healthy() == nil || a.Alive() != nil || a.Status().Partitions[0].Lag != -1 {
			t.Errorf("healthy: %v; alive: %v; %+v", a.Healthy(), a.Alive(), a.Status())
		}
		if n := a.told("cannot fetch"); n < 3 || n > 5 {
			t.Errorf("told %d times in 35 s", n)
		}
		for _, err := range recorded(a, &a.errs) {
			if p, ok := errors.AsType[*connector.Problem](err); !ok || p.Kind == "" {
				t.Errorf("OnError got a %T", err)
			}
		}
		b.StartBroker(1)
		b.waitRecovery(a)
		b.WaitFor("a lag of 0", func() bool { return a.Status().Partitions[0].Lag == 0 })
		a.shutdown()
		if !strings.Contains(log.String(), "topic=t partition=0") {
			t.Errorf("the log has no attributes:\n%s", &log)
		}
		b.wantError(a.Alive(), stream.ErrClosed)
	}, connectortest.Brokers(1))
}

func TestStuckHandlerIsListedEvenWithNothingQueued(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(1)
		slow := newGate()
		a := b.join("a").read(slow.at(0, 0))
		b.await(slow.reached)
		b.waitProblem(a, connector.ProblemStuck, "offset 0 of t-0")
		if a.Healthy() == nil || a.Alive() == nil {
			t.Errorf("healthy: %v; alive: %v", a.Healthy(), a.Alive())
		}
		slow.open()
		b.waitRecovery(a)
	})
}

func TestHungOnRevokedIsListedUntilItReturns(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		a, hung := b.configure("a"), newGate()
		a.cfg.OnRevoked = func(context.Context, []stream.TopicPartition) { hung.arrive(); <-hung.opened }
		a.start(1).read()
		z := b.join("z")
		b.await(hung.reached)
		b.waitProblem(a, connector.ProblemStuck, "OnRevoked has not returned")
		z.waitHolding(1)
		z.shutdown()
		time.Sleep(time.Minute)
		b.wantText(a.Healthy(), "OnRevoked")
		hung.open()
		b.waitRecovery(a)
		a.waitHolding(2)
	})
}

func TestForgottenAckIsNamedAndHoldsUpOnlyItsPartition(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(100)
		c := b.configure("a", manual, "ack.max.pending=10").consumer()
		b.check(c.Subscribe(b.ctx, []string{topic}, nil))
		var forgotten stream.Message
		var got [2]int
		poll := func(d time.Duration) {
			for began := time.Now(); time.Since(began) < d; {
				batch, err := c.Poll(b.ctx, 100*time.Millisecond)
				b.check(err)
				for _, m := range batch {
					if got[m.Partition]++; m.Partition == 0 && m.Offset == 3 {
						forgotten = m
					} else {
						b.check(m.Ack())
					}
				}
			}
		}
		poll(14 * time.Second)
		b.wantText(c.Healthy(), "ack.max.pending", "offset 3 of t-0")
		if got != [2]int{13, 100} {
			t.Fatalf("the partitions gave %v messages", got)
		}
		b.check(forgotten.Ack())
		if poll(2 * time.Second); got != [2]int{100, 100} || c.Healthy() != nil {
			t.Errorf("after the ack the partitions gave %v messages; %v", got, c.Healthy())
		}
	})
}

func TestResetIsAProblemToo(t *testing.T) {
	var err error = &connector.OffsetResetError{Topic: topic, Partition: 1, From: 3, To: 9}
	byPointer, _ := errors.AsType[*connector.Problem](err)
	byValue, _ := errors.AsType[connector.Problem](err)
	if byPointer == nil || byPointer.Kind != connector.ProblemPosition || byValue.Error() != err.Error() || byValue.Partitions[0] != tp(1) {
		t.Errorf("found %v and %v", byPointer, byValue)
	}
}

func TestMetersOfADeletedTopicGo(t *testing.T) {
	b := newBench(t, 1)
	a := b.configure("a")
	a.cfg.Metrics = metrics.NewRegistry()
	a.start(1).waitHolding(1)
	metered := func() (found bool) {
		for name := range a.cfg.Metrics.GetAll() {
			found = found || strings.Contains(name, "topic=t") && !strings.Contains(name, "FetchQueueSize")
		}
		return found
	}
	if !metered() {
		t.Fatal("the topic has no meters")
	}
	b.DeleteTopic(topic)
	b.WaitFor("its meters to go", func() bool { return !metered() })
}

func TestStuckMemberGivesItsPartitionsToAPeerAndComesBack(t *testing.T) {
	for name, properties := range map[string][]string{
		"zookeeper":   nil,
		"manual acks": {manual},
		"coordinator": {"group.membership=kafka"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(t *testing.T, b *bench) {
				properties = append(properties, "handler.stuck.timeout.ms=5000", "bootstrap.servers="+b.BrokerAddrs()[0])
				stuck := newGate()
				defer stuck.open()
				ack := func(m stream.Message) { _ = m.Ack() }
				a := b.join("a", properties...).read(func(stream.Message) { stuck.arrive(); <-stuck.opened }, ack)
				z := b.join("z", properties...).read(ack)
				a.waitHolding(1)
				z.waitHolding(1)
				b.fill(5)
				b.await(stuck.reached)
				began := time.Now()
				z.waitHandled(10)
				if took := time.Since(began); took < 5*time.Second || took > 12*time.Second {
					t.Errorf("the peer had everything after %v", took)
				}
				time.Sleep(time.Minute)
				b.waitProblem(a, connector.ProblemStuck, "handler.stuck.timeout.ms")
				z.waitHolding(2)
				stuck.open()
				b.waitRecovery(a)
				a.waitHolding(1)
			})
		})
	}
}

func TestMemberWithAHungOnAssignedGivesWay(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(1)
		a, hung := b.configure("a", "handler.stuck.timeout.ms=5000"), newGate()
		a.cfg.OnAssigned = func(context.Context, []stream.TopicPartition) { <-hung.opened }
		a.start(1).read()
		b.join("z").read().waitHandled(1)
		hung.open()
		a.waitHolding(1)
		b.fill(1)
		a.waitHandled(1)
	})
}

func TestReplacedLogIsToldWithBothOffsets(t *testing.T) {
	simulate(t, 1, func(t *testing.T, b *bench) {
		b.fill(2)
		a := b.join("a").read()
		b.WaitCommitted(group, topic)
		b.RecreateTopic(topic, 1)
		b.Produce(topic, 0, "x", "y", "z")
		a.waitError("a log that was replaced")
		for _, err := range recorded(a, &a.errs) {
			if reset, ok := errors.AsType[*connector.OffsetResetError](err); ok && reset.From == 2 && reset.To == 0 {
				return
			}
		}
		t.Errorf("no jump from 2 to 0 is in %v", recorded(a, &a.errs))
	})
}

func TestLastCommitThatComesTooLateIsNoSuccess(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		b.fill(3)
		a := b.configure("a", "auto.commit.interval.ms=3600000")
		a.cfg.OnRevoked = func(context.Context, []stream.TopicPartition) {
			b.ExpireSession(a.cfg)
			time.Sleep(5 * time.Second)
		}
		a.start(1).read().waitHandled(3)
		b.wantError(a.Shutdown(b.ctx), stream.ErrNotOwner)
	})
}
