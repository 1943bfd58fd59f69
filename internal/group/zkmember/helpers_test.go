package zkmember

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	g       znodes.Group = "g"
	timeout              = 6 * time.Second
)

var t0 = kafka.TopicPartition{Topic: "t"}

// world is a ZooKeeper in virtual time, with the topic t of one partition.
type world struct {
	*fakezk.Server
	t       *testing.T
	network *memnet.Network
}

func simulate(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, network: memnet.New()}
		var err error
		w.Server, err = fakezk.StartOn(w.network.Listen)
		w.check(err)
		t.Cleanup(w.Close)
		w.createTopic("t", 1)
		test(t, w)
	})
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) createTopic(name string, partitions int32) {
	topic := znodes.Topic{}
	for p := range partitions {
		topic[p] = []int32{1}
	}
	w.check(w.Put(znodes.TopicPath(name), znodes.EncodeTopic(topic)))
}

// outsider opens a session that is no member's.
func (w *world) outsider() *zksession.Session {
	s, err := zksession.Dial(w.t.Context(), zksession.Options{Connect: w.Addr(), Dial: w.network.Dial})
	w.check(err)
	w.t.Cleanup(s.Close)
	return s
}

type member struct {
	*Member
	w     *world
	host  *memnet.Host
	board *problem.Board
	wake  retry.Signal
}

func (w *world) tryOpen(name, addr string) (*member, error) {
	m := &member{w: w, host: w.network.Host(), board: problem.NewBoard(func(problem.Problem) {}), wake: retry.NewSignal()}
	var err error
	m.Member, err = Open(w.t.Context(), Options{
		ZooKeeper: zksession.Options{Connect: addr, SessionTimeout: timeout, Dial: m.host.Dial},
		Group:     g, ConsumerID: name, Rule: assign.Rule{Strategy: assign.Range}, PeerBackoff: 2 * time.Second, PeerRetries: 4,
		Events: group.Events{Wake: m.wake.Send, Problems: m.board}, OnExpiry: func() {},
	})
	return m, err
}

func (w *world) open(name, addr string, sub group.Subscription) *member {
	w.t.Helper()
	m, err := w.tryOpen(name, addr)
	w.check(err)
	w.t.Cleanup(func() { w.check(m.Close(context.Background())) })
	w.check(m.Join(w.t.Context(), sub))
	return m
}

func topics(names ...string) group.Subscription {
	sub := group.Subscription{Pattern: group.Static, Streams: map[string]int{}}
	for _, name := range names {
		sub.Streams[name] = 1
	}
	return sub
}

func whitelist(expr string) group.Subscription {
	return group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{expr: 1}}
}

func (w *world) join(name string) *member { return w.open(name, w.Addr(), topics("t")) }

// claim takes the partition t0, whoever it is assigned to.
func (m *member) claim() *group.Claim {
	m.w.t.Helper()
	_, err := m.Reconcile(m.w.t.Context())
	m.w.check(err)
	won, err := m.Claim(m.w.t.Context(), group.Assignment{t0: 0})
	if err != nil || len(won) != 1 {
		m.w.t.Fatalf("won %v, %v", won, err)
	}
	return won[0]
}

// run plays the connector's loop until the test ends or stop is called.
func (m *member) run() (stop func()) {
	ctx, cancel := context.WithCancel(m.w.t.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		held := map[kafka.TopicPartition]*group.Claim{}
		for m.wake.Send(); m.wake.Wait(ctx); {
			target, err := m.Reconcile(ctx)
			if err != nil {
				time.AfterFunc(time.Second, m.wake.Send)
				continue
			}
			var leaving []*group.Claim
			want := maps.Clone(target.Assignment)
			for tp, claim := range held {
				if _, stays := want[tp]; !stays || claim.Lost() {
					leaving = append(leaving, claim)
					delete(held, tp)
				}
				delete(want, tp)
			}
			if len(leaving) > 0 {
				_ = m.Release(ctx, leaving)
				m.wake.Send()
				continue
			}
			won, _ := m.Claim(ctx, want)
			for _, claim := range won {
				held[claim.TopicPartition] = claim
			}
		}
	})
	stop = func() { cancel(); loop.Wait() }
	m.w.t.Cleanup(stop)
	synctest.Wait()
	return stop
}

// wantProblem requires a listed problem of the kind, whose text has the given part.
func (m *member) wantProblem(kind problem.Kind, part string) problem.Problem {
	m.w.t.Helper()
	synctest.Wait()
	listed := m.board.List()
	i := slices.IndexFunc(listed, func(p problem.Problem) bool { return p.Kind == kind && strings.Contains(p.Error(), part) })
	if i < 0 {
		m.w.t.Fatalf("the problems are %v; want one of the kind %s with %q", listed, kind, part)
	}
	return listed[i]
}

func (m *member) wantNoProblem() {
	m.w.t.Helper()
	if synctest.Wait(); len(m.board.List()) > 0 {
		m.w.t.Fatalf("the problems are %v", m.board.List())
	}
}
