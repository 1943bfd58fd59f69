package kafkamember_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var topicA = group.Subscription{Pattern: group.Static, Streams: map[string]int{"a": 2}}

// world is three brokers with the topic "a" of four partitions, in virtual time.
type world struct {
	*testing.T
	ctx     context.Context
	era     fakekafka.Era
	network *memnet.Network
	fake    *fakekafka.Cluster
	cluster *broker.Cluster
	// version is the broker.version of new peers.
	version string
}

func run(t *testing.T, era fakekafka.Era, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		w := &world{T: t, ctx: ctx, era: era, network: memnet.New()}
		var err error
		w.fake, err = fakekafka.StartWith(nil, fakekafka.Options{Brokers: 3, Era: era, Listen: w.network.Listen})
		w.check(err)
		t.Cleanup(w.fake.Close)
		w.check(w.fake.CreateTopic("a", 4))
		w.cluster = w.connect(w.network.Host())
		test(w)
	})
}

func runCase(t *testing.T, name string, era fakekafka.Era, test func(*world)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { run(t, era, test) })
}

func inBothEras(t *testing.T, test func(*world)) {
	t.Helper()
	for _, era := range []fakekafka.Era{fakekafka.Kafka11, fakekafka.Kafka39} {
		runCase(t, era.String(), era, test)
	}
}

func (w *world) connect(host *memnet.Host) *broker.Cluster {
	cluster := broker.NewCluster(broker.Options{Dial: host.Dial, Version: w.version}, broker.Seeds(w.fake.Addrs()...))
	w.Cleanup(cluster.Close)
	return cluster
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) until(what string, done func() bool) {
	w.Helper()
	for !done() {
		if !retry.Sleep(w.ctx, 20*time.Millisecond) {
			w.Fatalf("timed out waiting until %s", what)
		}
	}
}

// peer plays the connector for one member. It runs a round only when woken.
type peer struct {
	*kafkamember.Member
	w        *world
	host     *memnet.Host
	store    *kafkaoffsets.MemberStore
	problems *problem.Board
	wake     retry.Signal
	held     map[kafka.TopicPartition]*group.Claim

	mu      sync.Mutex
	reports []error
}

func (w *world) newPeer(change func(*kafkamember.Options)) *peer {
	opts := kafkamember.Options{GroupID: "g", ExcludeInternal: true}
	if change != nil {
		change(&opts)
	}
	p := &peer{w: w, host: w.network.Host(), wake: retry.NewSignal(), held: map[kafka.TopicPartition]*group.Claim{}}
	p.problems = problem.NewBoard(func(told problem.Problem) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reports = append(p.reports, told.Err)
	})
	cluster := w.connect(p.host)
	p.Member = kafkamember.New(cluster, opts, group.Events{Wake: p.wake.Send, Problems: p.problems})
	p.store = kafkaoffsets.NewMemberStore(cluster, kafkaoffsets.Options{GroupID: opts.GroupID, Retries: 3}, p.Member)
	w.Cleanup(func() {
		if err := p.Close(context.Background()); err != nil {
			w.Error(err)
		}
	})
	return p
}

// first returns a member that is alone in the group and holds want.
func (w *world) first(sub group.Subscription, want int, change func(*kafkamember.Options)) *peer {
	w.Helper()
	p := w.newPeer(change)
	w.check(p.Join(w.ctx, sub))
	w.settle(want, p)
	return p
}

// joinLater starts a Join, which waits for the other members' rounds.
func (p *peer) joinLater() (wait func()) {
	done := make(chan error, 1)
	go func() { done <- p.Join(p.w.ctx, topicA) }()
	joined := sync.OnceValue(func() error { return <-done })
	p.w.Cleanup(func() { _ = joined() }) // before Close
	return func() { p.w.check(joined()) }
}

func (p *peer) round() {
	select {
	case <-p.wake:
	default:
		return
	}
	target, err := p.Reconcile(p.w.ctx)
	p.w.check(err)
	for tp, claim := range p.held {
		if _, ok := target.Assignment[tp]; !ok || claim.Lost() {
			p.w.check(p.Release(p.w.ctx, []*group.Claim{claim}))
			delete(p.held, tp)
		}
	}
	claims, err := p.Claim(p.w.ctx, target.Assignment)
	p.w.check(err)
	for _, claim := range claims {
		p.held[claim.TopicPartition] = claim
	}
}

// settle runs rounds until each peer holds each partitions, and fails if ever
// two could deliver from one.
func (w *world) settle(each int, peers ...*peer) {
	w.Helper()
	w.until(fmt.Sprintf("each member holds %d partitions", each), func() bool {
		settled, owned := true, map[kafka.TopicPartition]bool{}
		for _, p := range peers {
			p.round()
		}
		for _, p := range peers {
			live := 0
			for tp, claim := range p.held {
				if claim.Lost() || !claim.Lease().Valid() {
					continue
				}
				if owned[tp] {
					w.Fatalf("%s has two owners", tp)
				}
				owned[tp] = true
				live++
			}
			settled = settled && live == each
		}
		return settled
	})
}

func (p *peer) any() *group.Claim { return p.held[kafka.Sorted(p.held)[0]] }

func (p *peer) commit(claim *group.Claim) error {
	return p.store.Commit(p.w.ctx, map[*group.Claim]kafka.Position{claim: {Offset: 5}})[claim]
}

func (p *peer) pending() bool {
	target, err := p.Reconcile(p.w.ctx)
	return err == nil && target.Pending && len(target.Assignment) == 0
}

func (p *peer) reported() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprint(p.reports)
}

func (w *world) expectAdded(want string, peers ...*peer) {
	w.Helper()
	added := map[kafka.TopicPartition]bool{}
	for _, p := range peers {
		for tp, claim := range p.held {
			if claim.Added {
				added[tp] = true
			}
		}
	}
	if got := fmt.Sprint(kafka.Sorted(added)); got != want {
		w.Errorf("added: %s, want %s", got, want)
	}
}

func (w *world) members() []fakekafka.Member {
	_, assignment := w.fake.Group("g")
	return assignment.Members
}

// within fails if f takes longer than limit, in virtual time.
func (w *world) within(limit time.Duration, f func()) {
	w.Helper()
	began := time.Now()
	if f(); time.Since(began) > limit {
		w.Errorf("it took %v, want at most %v", time.Since(began), limit)
	}
}
