package kafkamember_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func offering(strategies ...string) func(*kafkamember.Options) {
	return func(o *kafkamember.Options) { o.Strategies = strategies }
}

var cooperative = offering("cooperative-sticky")

func static(id string) func(*kafkamember.Options) {
	return func(o *kafkamember.Options) { o.InstanceID = id }
}

// add brings one more member into a running group.
func (w *world) add(change func(*kafkamember.Options), each int, others ...*peer) *peer {
	w.Helper()
	p := w.newPeer(change)
	joined := p.joinLater()
	w.settle(each, append(others, p)...)
	joined()
	return p
}

func (w *world) generation() int32 {
	_, assignment := w.fake.Group("g")
	return assignment.Generation
}

func TestClaimsOutliveACooperativeRebalance(t *testing.T) {
	inBothEras(t, func(w *world) {
		w.check(w.fake.GrowTopic("a", 6))
		a := w.first(topicA, 6, cooperative)
		before := maps.Clone(a.held)
		slow := w.add(cooperative, 3, a)

		// The slow member keeps the others waiting for longer than a session.
		third := w.newPeer(cooperative)
		joined := third.joinLater()
		for range 100 {
			time.Sleep(time.Second)
			a.round()
			for tp, claim := range a.held {
				if claim != before[tp] || claim.Lost() || !claim.Lease().Valid() {
					w.Fatalf("%v was interrupted", tp)
				}
			}
			w.check(a.commit(a.any()))
		}
		if target, _ := a.Reconcile(w.ctx); !target.Pending || len(target.Assignment) != 2 {
			w.Errorf("the target is %+v", target)
		}
		w.settle(2, a, slow, third)
		joined()
		if before[a.any().TopicPartition] != a.any() {
			w.Error("the claim is a new one")
		}
		w.check(a.commit(a.any()))
	})
}

func TestNewCooperativeSubscriptionKeepsWhatItCovers(t *testing.T) {
	inBothEras(t, func(w *world) {
		w.check(w.fake.CreateTopic("b", 1))
		p := w.first(topicA, 4, cooperative)
		claim := p.any()
		w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{"a": 2, "b": 1}}))
		w.settle(5, p)
		w.check(p.commit(claim))
		w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{"b": 1}}))
		w.settle(1, p)
	})
}

func TestStickyGivesPartitionsBack(t *testing.T) {
	inBothEras(t, func(w *world) {
		w.check(w.fake.GrowTopic("a", 6))
		a := w.first(topicA, 6, offering("sticky"))
		b := w.add(offering("sticky"), 3, a)
		before := map[*peer][]kafka.TopicPartition{a: kafka.Sorted(a.held), b: kafka.Sorted(b.held)}
		w.add(offering("sticky"), 2, a, b)
		for p, had := range before {
			for tp := range p.held {
				if !slices.Contains(had, tp) {
					w.Errorf("a member that had %v got %v", had, tp)
				}
			}
		}
	})
}

func TestRollingRestartsChangeTheStrategy(t *testing.T) {
	inBothEras(t, func(w *world) {
		a := w.first(topicA, 4, nil)
		b := w.add(nil, 2, a)
		for _, strategies := range [][]string{{"cooperative-sticky", "range"}, {"cooperative-sticky"}, {"roundrobin", "cooperative-sticky"}, {"roundrobin"}} {
			for range 2 {
				w.check(a.Close(w.ctx))
				a, b = b, w.add(offering(strategies...), 2, b)
			}
			if _, assignment := w.fake.Group("g"); assignment.Protocol != strategies[0] {
				w.Errorf("with %v the group uses %s", strategies, assignment.Protocol)
			}
		}
	})
}

func TestStaticMemberComesBackWithoutARebalance(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		members := map[string]*peer{"a": w.first(topicA, 4, static("a"))}
		members["b"] = w.add(static("b"), 2, members["a"])
		generation := w.generation()
		for id, p := range members { // the leader and the follower
			w.check(p.Close(w.ctx))
			time.Sleep(20 * time.Second)
			next := w.first(topicA, 2, static(id))
			w.check(next.commit(next.any()))
			if w.generation() != generation || !slices.Equal(kafka.Sorted(next.held), kafka.Sorted(p.held)) {
				w.Errorf("%s had %v, and has %v in generation %d", id, kafka.Sorted(p.held), kafka.Sorted(next.held), w.generation())
			}
		}
	})
}

func TestStaticMemberThatComesBackToALargerTopicRebalances(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		w.check(w.first(topicA, 4, static("a")).Close(w.ctx))
		w.check(w.fake.GrowTopic("a", 6))
		w.first(topicA, 6, static("a"))
	})
}

func TestReplacedStaticMemberWaitsItsTurn(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		old := w.first(topicA, 4, static("a"))
		twin := w.first(topicA, 4, static("a"))
		claim := twin.any()
		for range 60 {
			time.Sleep(time.Second)
			old.round()
		}
		if len(old.held) > 0 || claim.Lost() || !strings.Contains(old.listed(), "group.instance.id=a") {
			w.Errorf("the old member holds %v and lists %q", old.held, old.listed())
		}
		w.check(twin.Close(w.ctx))
		w.settle(4, old)
	})
}

func TestStaticMemberThatWithdrawsGivesUpItsPlace(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		w.check(w.first(topicA, 4, static("a")).Withdraw(w.ctx))
		if members := w.members(); len(members) > 0 {
			w.Errorf("the group has %v", members)
		}
	})
}

func TestStaticMembershipIsRefusedByAnOldBroker(t *testing.T) {
	run(t, fakekafka.Kafka11, func(w *world) {
		if err := w.newPeer(static("a")).Join(w.ctx, topicA); !errors.Is(err, broker.ErrUnsupported) || !strings.Contains(err.Error(), "2.3") {
			w.Errorf("got %v", err)
		}
	})
}

func TestPinnedVersionAllowsStaticMembership(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		w.version = "2.4"
		p := w.first(topicA, 4, static("a"))
		w.check(p.commit(p.any()))
		if members := w.members(); members[0].InstanceID != "a" {
			w.Errorf("the group has %v", members)
		}
	})
}
