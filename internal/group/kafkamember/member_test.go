package kafkamember_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

var heartbeats = []kmsg.Key{kmsg.Heartbeat}

func TestHandoverWaitsForTheRelease(t *testing.T) {
	inBothEras(t, func(w *world) {
		old := w.first(topicA, 4, nil)
		claim := old.any()
		newcomer := w.newPeer(nil)
		joined := newcomer.joinLater()
		w.until("the share is revoked", old.pending)

		renewed := claim.Lease().Renewed()
		time.Sleep(time.Minute)
		select {
		case <-renewed:
		default:
			w.Error("the lease is not renewed while draining")
		}
		if claim.Lost() || !newcomer.pending() {
			w.Fatal("the group went on without waiting")
		}
		w.check(old.commit(claim))

		w.settle(2, old, newcomer)
		joined()
		if err := old.commit(claim); !errors.Is(err, group.ErrNotOwner) {
			w.Errorf("a commit for a released claim gave %v", err)
		}
		w.check(newcomer.Close(w.ctx))
		if d, err := kafkamember.Describe(w.ctx, w.cluster, "g"); err != nil || len(d.Members) != 1 || !newcomer.any().Lost() {
			w.Errorf("after Close: %+v, %v", d, err)
		}
		w.settle(4, old)
		if got := old.problems.List(); len(got) > 0 || !strings.Contains(old.reported(), "still handing partitions over") {
			w.Errorf("lists %v, and has reported %s", got, old.reported())
		}
	})
}

func TestEvictionLosesEverything(t *testing.T) {
	for name, fault := range map[string]fakekafka.Fault{
		"unknown member":     {Keys: heartbeats, Err: kerr.UnknownMemberID},
		"illegal generation": {Keys: heartbeats, Err: kerr.IllegalGeneration},
		"refused commit":     {Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.IllegalGeneration},
	} {
		runCase(t, name, fakekafka.Kafka39, func(w *world) {
			p := w.first(topicA, 4, nil)
			fault.Count = 1
			w.fake.Inject(fault)
			if name == "refused commit" {
				if err := p.commit(p.any()); !errors.Is(err, group.ErrNotOwner) {
					w.Errorf("got %v, want ErrNotOwner", err)
				}
			}
			w.until("the loss is reported", func() bool { return strings.Contains(p.reported(), "lost all partitions") })
			for tp, claim := range p.held {
				if !claim.Lost() {
					w.Errorf("%s is still held", tp)
				}
			}
			w.settle(4, p)
			w.check(p.commit(p.any()))
		})
	}
}

func TestLeaseLapsesWithoutHeartbeats(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, func(o *kafkamember.Options) { o.SessionTimeout = time.Second })
		outage := w.fake.Inject(fakekafka.Fault{Keys: heartbeats, Err: kerr.CoordinatorNotAvailable})
		claim := p.any()
		w.until("the coordinator drops the member", func() bool { return len(w.members()) == 0 })
		if claim.Lease().Valid() {
			w.Error("the lease has outlived the session")
		}
		w.until("the claim is lost", claim.Lost)
		outage.Remove()
		w.settle(4, p)
	})
}

func TestClaimsSurviveACoordinatorMove(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, nil)
		w.check(w.fake.MoveCoordinator(0))
		for range 2 { // the first may be from before the move
			select {
			case <-p.any().Lease().Renewed():
			case <-w.ctx.Done():
				w.Fatal("the lease is not renewed")
			}
		}
		w.check(p.commit(p.any()))
	})
}

func TestAddedPartitions(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, nil)
		w.expectAdded("[]", p)
		w.check(w.fake.GrowTopic("a", 6))
		w.settle(6, p)
		w.expectAdded("[a-4 a-5]", p)

		// Nothing is committed, so only the first member can have told this one.
		late := w.newPeer(nil)
		late.joinLater()
		w.settle(3, p, late)
		w.check(p.Close(w.ctx))
		w.settle(6, late)
		w.expectAdded("[a-4 a-5]", late)
	})
}

func TestAddedPartitionsAcrossARestart(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, nil)
		w.check(p.commit(p.any()))
		w.check(p.Close(w.ctx))
		w.check(w.fake.GrowTopic("a", 5))
		w.expectAdded("[a-4]", w.first(topicA, 5, nil))
	})
}

func TestTopicsThatAppear(t *testing.T) {
	for name, sub := range map[string]group.Subscription{
		"static":    {Pattern: group.Static, Streams: map[string]int{"a": 1, "b": 1}},
		"whitelist": {Pattern: group.Whitelist, Streams: map[string]int{"a,b": 1}},
		"blacklist": {Pattern: group.Blacklist, Streams: map[string]int{"c.*": 1}},
	} {
		runCase(t, name, fakekafka.Kafka39, func(w *world) {
			p := w.first(sub, 4, nil)
			w.check(w.fake.CreateTopic("c", 3))
			w.check(w.fake.CreateTopic("b", 1))
			w.settle(5, p)
			w.expectAdded("[b-0]", p)
			w.check(w.fake.DeleteTopic("a"))
			w.settle(1, p)
		})
	}
}

func TestNewSubscription(t *testing.T) {
	inBothEras(t, func(w *world) {
		w.check(w.fake.CreateTopic("b", 1))
		p := w.first(topicA, 4, nil)
		w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{"b": 1}}))
		w.settle(1, p)
		w.expectAdded("[]", p)
		w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Static}))
		w.settle(0, p)
		w.until("the empty share is confirmed", func() bool { return !p.pending() })
	})
}

func TestJoinFailsOnWhatWaitingCannotMend(t *testing.T) {
	inBothEras(t, func(w *world) {
		w.first(topicA, 4, nil)
		w.fake.Inject(fakekafka.Fault{Group: "denied", Err: kerr.GroupAuthorizationFailed})
		for want, change := range map[string]func(*kafkamember.Options){
			"session.timeout.ms=3600000": func(o *kafkamember.Options) { o.SessionTimeout, o.SessionTimeoutSet = time.Hour, true },
			"do not offer":               func(o *kafkamember.Options) { o.Strategies = []string{"roundrobin"} },
			"is not one of":              func(o *kafkamember.Options) { o.Strategies = []string{"random"} },
			"not authorized":             func(o *kafkamember.Options) { o.GroupID = "denied" },
		} {
			if err := w.newPeer(change).Join(w.ctx, topicA); err == nil || w.ctx.Err() != nil || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestJoinThatIsCancelledNamesTheTroubleAndCanBeRepeated(t *testing.T) {
	inBothEras(t, func(w *world) {
		outage := w.fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress})
		ctx, cancel := context.WithCancel(w.ctx)
		time.AfterFunc(time.Second, cancel)
		p := w.newPeer(nil)
		if err := p.Join(ctx, topicA); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "loading") {
			w.Errorf("got %v", err)
		}
		outage.Remove()
		w.check(p.Join(w.ctx, topicA))
		w.settle(4, p)
	})
}

func TestToolsSeeTheGroup(t *testing.T) {
	inBothEras(t, func(w *world) {
		if d, err := kafkamember.Describe(w.ctx, w.cluster, "g"); err != nil || d.State != kafkamember.Dead {
			w.Errorf("before the first join: %+v, %v", d, err)
		}
		p := w.first(topicA, 4, func(o *kafkamember.Options) { o.UserData = []byte{0, 255} })
		if groups, err := kafkamember.List(w.ctx, w.cluster); err != nil || !slices.Equal(groups, []string{"g"}) {
			w.Errorf("groups %v, %v", groups, err)
		}
		d, err := kafkamember.Describe(w.ctx, w.cluster, "g")
		if err != nil || d.State != kafkamember.Stable || d.Strategy != "range" || len(d.Members) != 1 {
			w.Fatalf("got %+v, %v", d, err)
		}
		m := d.Members[0]
		if m.ID != p.MemberID() || !m.Ours || string(m.UserData) != "\x00\xff" || !slices.Equal(m.Partitions, kafka.Sorted(p.held)) {
			w.Errorf("got %+v", m)
		}
		tp := m.Partitions[0]
		err = kafkaoffsets.Write(w.ctx, w.cluster, "g", map[kafka.TopicPartition]int64{tp: 1})[tp]
		if !errors.Is(err, kafkaoffsets.ErrGroupActive) || broker.Fatal(err) {
			w.Errorf("a write from outside gave %v", err)
		}
	})
}

func TestMissingTopicIsReported(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(group.Subscription{Pattern: group.Static, Streams: map[string]int{"a": 1, "typo": 1}}, 4, nil)
		w.until("the topic is named", func() bool { return strings.Contains(p.reported(), "topic typo does not exist") })
	})
}

func TestClaimsAfterALossHaveANewGeneration(t *testing.T) {
	inBothEras(t, func(w *world) {
		leader := w.first(topicA, 4, nil)
		follower := w.newPeer(nil)
		joined := follower.joinLater()
		w.settle(2, leader, follower)
		joined()
		lost := follower.any()
		follower.Refused(follower.Identity(), kafka.IllegalGeneration)
		w.until("the follower claims again", func() bool {
			leader.round()
			follower.round()
			return len(follower.held) > 0 && !follower.any().Lost()
		})
		if now := follower.any().Epoch; now <= lost.Epoch {
			w.Errorf("generation %d follows the loss of %d, so a delayed commit would pass", now, lost.Epoch)
		}
	})
}

// What is created after a rollback has no seal of its own.
func TestSealOnOneTopicKeepsAMemberFromAll(t *testing.T) {
	inBothEras(t, func(w *world) {
		seal := map[kafka.TopicPartition]kafkaoffsets.Entry{}
		for p := range int32(4) {
			seal[kafka.TopicPartition{Topic: "a", Partition: p}] = kafkaoffsets.Entry{Offset: kafkaoffsets.None, Metadata: kafkaoffsets.Seal}
		}
		for _, err := range kafkaoffsets.Replace(w.ctx, w.cluster, "g", seal, func() error { return nil }) {
			w.check(err)
		}
		w.check(w.fake.GrowTopic("a", 5))
		w.check(w.fake.CreateTopic("b", 1))
		p := w.newPeer(nil)
		w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{"a,b": 1}}))
		for _, tp := range []kafka.TopicPartition{{Topic: "a", Partition: 4}, {Topic: "b"}} {
			target, err := p.Reconcile(w.ctx)
			w.check(err)
			claims, err := p.Claim(w.ctx, group.Assignment{tp: target.Assignment[tp]})
			if len(claims) > 0 || !errors.Is(err, kafkaoffsets.ErrSealed) {
				w.Errorf("%v: got %d claims and %v, want ErrSealed", tp, len(claims), err)
			}
		}
	})
}

// The offsets go with the old topic, so the partitions of a member that dies
// just then would otherwise look new to the group.
func TestTopicThatWasCreatedAgainIsReadFromItsBeginning(t *testing.T) {
	rarely := func(o *kafkamember.Options) { o.MetadataInterval = time.Hour }
	inBothEras(t, func(w *world) {
		survivor := w.first(topicA, 4, rarely)
		other := w.add(rarely, 2, survivor)
		w.check(survivor.commit(survivor.any()))
		w.check(w.fake.RecreateTopic("a", 4))
		if w.era == fakekafka.Kafka11 { // which has no topic ids: its fetcher finds out, and it starts again
			w.check(survivor.store.Commit(w.ctx, map[*group.Claim]kafka.Position{survivor.any(): {}})[survivor.any()])
		}
		w.check(other.Close(w.ctx))
		w.expectAdded("[a-0 a-1 a-2 a-3]", survivor, w.add(rarely, 2, survivor))
	})
}
