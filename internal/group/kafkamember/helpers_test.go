package kafkamember_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var topicA = group.Subscription{Pattern: group.Static, Streams: map[string]int{"a": 2}}

// world is three brokers with the topic "a" of four partitions.
type world struct {
	*testing.T
	ctx     context.Context
	fake    *kfake.Cluster
	cluster *broker.Cluster
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.SeedTopics(4, "a"), kfake.GroupMinSessionTimeout(100*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	cluster := broker.NewCluster(broker.Options{}, broker.Seeds(fake.ListenAddrs()...))
	t.Cleanup(cluster.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &world{t, ctx, fake, cluster}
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
		if !retry.Sleep(w.ctx, 5*time.Millisecond) {
			w.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (w *world) grow(topic string, total int32) {
	w.Helper()
	w.check(w.cluster.Call(w.ctx, w.fake.ListenAddrs()[2], func(conn *broker.Conn) error {
		resp, err := conn.CreatePartitions(&sarama.CreatePartitionsRequest{
			TopicPartitions: map[string]*sarama.TopicPartition{topic: {Count: total}},
		})
		if err != nil {
			return err
		}
		return broker.CodeError(resp.TopicPartitionErrors[topic].Err)
	}))
}

// peer plays the connector for one member. It runs a round only when woken.
type peer struct {
	*kafkamember.Member
	w     *world
	store *kafkaoffsets.Store
	wake  chan struct{}
	held  map[kafka.TopicPartition]*group.Claim

	mu      sync.Mutex
	reports []error
}

func (w *world) newPeer(change func(*kafkamember.Options)) *peer {
	opts := kafkamember.Options{GroupID: "g", HeartbeatInterval: 20 * time.Millisecond, MetadataInterval: 20 * time.Millisecond}
	if change != nil {
		change(&opts)
	}
	p := &peer{w: w, wake: make(chan struct{}, 1), held: map[kafka.TopicPartition]*group.Claim{}}
	p.Member = kafkamember.New(w.cluster, opts, group.Events{
		Wake: func() {
			select {
			case p.wake <- struct{}{}:
			default:
			}
		},
		Report: func(err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.reports = append(p.reports, err)
		},
	})
	p.store = kafkaoffsets.NewStore(w.cluster, kafkaoffsets.Options{GroupID: "g", Member: p.Member, Retries: 3})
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
