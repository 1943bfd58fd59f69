package kafkamember_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

var heartbeats = []kmsg.Key{kmsg.Heartbeat}

func (w *world) awaitHeartbeats(n int) {
	w.Helper()
	seen := w.fake.Fault(kfake.Fault{Keys: heartbeats, Observe: true, Count: -1})
	w.check(seen.Wait(w.ctx, n))
}

func TestHandoverWaitsForTheRelease(t *testing.T) {
	w := newWorld(t)
	old := w.first(topicA, 4, nil)
	claim := old.any()
	newcomer := w.newPeer(nil)
	joined := newcomer.joinLater()
	w.until("the share is revoked", old.pending)

	renewed := claim.Lease().Renewed()
	w.awaitHeartbeats(5)
	select {
	case <-renewed:
	default:
		t.Error("the lease is not renewed while draining")
	}
	if claim.Lost() || !newcomer.pending() {
		t.Fatal("the group went on without waiting")
	}
	w.check(old.commit(claim))

	w.settle(2, old, newcomer)
	joined()
	if err := old.commit(claim); !errors.Is(err, group.ErrNotOwner) {
		t.Errorf("a commit for a released claim gave %v", err)
	}
	w.check(newcomer.Close(w.ctx))
	if d, err := kafkamember.Describe(w.ctx, w.cluster, "g"); err != nil || len(d.Members) != 1 || !newcomer.any().Lost() {
		t.Errorf("after Close: %+v, %v", d, err)
	}
	w.settle(4, old)
	if got := old.reported(); got != "[]" {
		t.Errorf("reported %s", got)
	}
}

func TestEvictionLosesEverything(t *testing.T) {
	for name, fault := range map[string]kfake.Fault{
		"unknown member":     {Keys: heartbeats, Err: kerr.UnknownMemberID},
		"illegal generation": {Keys: heartbeats, Err: kerr.IllegalGeneration},
		"refused commit":     {Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.IllegalGeneration},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p := w.first(topicA, 4, nil)
			w.fake.Fault(fault)
			if name == "refused commit" {
				if err := p.commit(p.any()); !errors.Is(err, group.ErrNotOwner) {
					t.Errorf("got %v, want ErrNotOwner", err)
				}
			}
			w.until("the loss is reported", func() bool { return strings.Contains(p.reported(), "lost all partitions") })
			for tp, claim := range p.held {
				if !claim.Lost() {
					t.Errorf("%s is still held", tp)
				}
			}
			w.settle(4, p)
			w.check(p.commit(p.any()))
		})
	}
}

func TestLeaseLapsesWithoutHeartbeats(t *testing.T) {
	w := newWorld(t)
	p := w.first(topicA, 4, func(o *kafkamember.Options) { o.SessionTimeout = time.Second })
	outage := w.fake.Fault(kfake.Fault{Keys: heartbeats, Err: kerr.CoordinatorNotAvailable, Count: -1})
	claim := p.any()
	w.until("the coordinator drops the member", func() bool { return len(w.fake.GroupInfo("g").Members) == 0 })
	if claim.Lease().Valid() {
		t.Error("the lease has outlived the session")
	}
	w.until("the claim is lost", claim.Lost)
	outage.Remove()
	w.settle(4, p)
}

func TestClaimsSurviveACoordinatorMove(t *testing.T) {
	w := newWorld(t)
	p := w.first(topicA, 4, nil)
	for old := w.fake.CoordinatorFor("g"); w.fake.CoordinatorFor("g") == old; {
		w.fake.RehashCoordinators()
	}
	for range 2 { // the first may be from before the move
		select {
		case <-p.any().Lease().Renewed():
		case <-w.ctx.Done():
			t.Fatal("the lease is not renewed")
		}
	}
	w.check(p.commit(p.any()))
}

func TestAddedPartitions(t *testing.T) {
	w := newWorld(t)
	p := w.first(topicA, 4, nil)
	w.expectAdded("[]", p)
	w.grow("a", 6)
	w.settle(6, p)
	w.expectAdded("[a-4 a-5]", p)

	// Nothing is committed, so only the first member can have told this one.
	late := w.newPeer(nil)
	late.joinLater()
	w.settle(3, p, late)
	w.check(p.Close(w.ctx))
	w.settle(6, late)
	w.expectAdded("[a-4 a-5]", late)
}

func TestAddedPartitionsAcrossARestart(t *testing.T) {
	w := newWorld(t)
	p := w.first(topicA, 4, nil)
	w.check(p.commit(p.any()))
	w.check(p.Close(w.ctx))
	w.grow("a", 5)
	w.expectAdded("[a-4]", w.first(topicA, 5, nil))
}

func TestTopicsThatAppear(t *testing.T) {
	for name, sub := range map[string]group.Subscription{
		"static":    {Pattern: group.Static, Streams: map[string]int{"a": 1, "b": 1}},
		"whitelist": {Pattern: group.Whitelist, Streams: map[string]int{"a,b": 1}},
		"blacklist": {Pattern: group.Blacklist, Streams: map[string]int{"c.*": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p := w.first(sub, 4, nil)
			w.check(w.fake.CreateTopic("c", 3, nil))
			w.check(w.fake.CreateTopic("b", 1, nil))
			w.settle(5, p)
			w.expectAdded("[b-0]", p)
			w.check(w.fake.DeleteTopic("a"))
			w.settle(1, p)
		})
	}
}

func TestNewSubscription(t *testing.T) {
	w := newWorld(t)
	w.check(w.fake.CreateTopic("b", 1, nil))
	p := w.first(topicA, 4, nil)
	w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{"b": 1}}))
	w.settle(1, p)
	w.expectAdded("[]", p)
	w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Static}))
	w.settle(0, p)
	w.until("the empty share is confirmed", func() bool { return !p.pending() })
}

func TestJoinFailsOnWhatWaitingCannotMend(t *testing.T) {
	w := newWorld(t)
	w.first(topicA, 4, nil)
	w.fake.Fault(kfake.Fault{Group: "denied", Err: kerr.GroupAuthorizationFailed, Count: -1})
	for want, change := range map[string]func(*kafkamember.Options){
		"session.timeout.ms=5":       func(o *kafkamember.Options) { o.GroupID, o.SessionTimeout = "h", 5*time.Millisecond },
		"do not offer":               func(o *kafkamember.Options) { o.Strategies = []string{"roundrobin"} },
		"is not range or roundrobin": func(o *kafkamember.Options) { o.Strategies = []string{"sticky"} },
		"not authorized":             func(o *kafkamember.Options) { o.GroupID = "denied" },
	} {
		if err := w.newPeer(change).Join(w.ctx, topicA); err == nil || w.ctx.Err() != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestJoinThatIsCancelledNamesTheTroubleAndCanBeRepeated(t *testing.T) {
	w := newWorld(t)
	outage := w.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	ctx, cancel := context.WithCancel(w.ctx)
	go func() {
		defer cancel()
		_ = outage.Wait(ctx, 3)
	}()
	p := w.newPeer(nil)
	if err := p.Join(ctx, topicA); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "loading") {
		t.Errorf("got %v", err)
	}
	outage.Remove()
	w.check(p.Join(w.ctx, topicA))
	w.settle(4, p)
}

func TestToolsSeeTheGroup(t *testing.T) {
	w := newWorld(t)
	if d, err := kafkamember.Describe(w.ctx, w.cluster, "g"); err != nil || d.State != kafkamember.Dead {
		t.Errorf("before the first join: %+v, %v", d, err)
	}
	p := w.first(topicA, 4, func(o *kafkamember.Options) { o.UserData = []byte{0, 255} })
	if groups, err := kafkamember.List(w.ctx, w.cluster); err != nil || !slices.Equal(groups, []string{"g"}) {
		t.Errorf("groups %v, %v", groups, err)
	}
	d, err := kafkamember.Describe(w.ctx, w.cluster, "g")
	if err != nil || d.State != kafkamember.Stable || d.Strategy != "range" || len(d.Members) != 1 {
		t.Fatalf("got %+v, %v", d, err)
	}
	m := d.Members[0]
	if m.ID != p.MemberID() || !m.Ours || string(m.UserData) != "\x00\xff" || !slices.Equal(m.Partitions, kafka.Sorted(p.held)) {
		t.Errorf("got %+v", m)
	}
	tp := m.Partitions[0]
	err = kafkaoffsets.Write(w.ctx, w.cluster, "g", map[kafka.TopicPartition]int64{tp: 1})[tp]
	if !errors.Is(err, kafkaoffsets.ErrGroupActive) || broker.Fatal(err) {
		t.Errorf("a write from outside gave %v", err)
	}
}

func TestMissingTopicIsReported(t *testing.T) {
	w := newWorld(t)
	p := w.first(group.Subscription{Pattern: group.Static, Streams: map[string]int{"a": 1, "typo": 1}}, 4, nil)
	w.until("the topic is named", func() bool { return strings.Contains(p.reported(), "topic typo does not exist") })
}

func TestClaimsAfterALossHaveANewGeneration(t *testing.T) {
	w := newWorld(t)
	leader := w.first(topicA, 4, nil)
	follower := w.newPeer(nil)
	joined := follower.joinLater()
	w.settle(2, leader, follower)
	joined()
	lost := follower.any()
	follower.Refused(lost)
	w.until("the follower claims again", func() bool {
		leader.round()
		follower.round()
		return len(follower.held) > 0 && !follower.any().Lost()
	})
	if now := follower.any().Epoch; now <= lost.Epoch {
		t.Errorf("generation %d follows the loss of %d, so a delayed commit would pass", now, lost.Epoch)
	}
}

// What is created after a rollback has no seal of its own.
func TestSealOnOneTopicKeepsAMemberFromAll(t *testing.T) {
	w := newWorld(t)
	seal := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for p := range int32(4) {
		seal[kafka.TopicPartition{Topic: "a", Partition: p}] = kafkaoffsets.Entry{Offset: kafkaoffsets.None, Metadata: kafkaoffsets.Seal}
	}
	for _, err := range kafkaoffsets.Replace(w.ctx, w.cluster, "g", seal, func() error { return nil }) {
		w.check(err)
	}
	w.grow("a", 5)
	w.check(w.fake.CreateTopic("b", 1, nil))
	p := w.newPeer(nil)
	w.check(p.Join(w.ctx, group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{"a,b": 1}}))
	for _, tp := range []kafka.TopicPartition{{Topic: "a", Partition: 4}, {Topic: "b"}} {
		target, err := p.Reconcile(w.ctx)
		w.check(err)
		claims, err := p.Claim(w.ctx, group.Assignment{tp: target.Assignment[tp]})
		if len(claims) > 0 || !errors.Is(err, kafkaoffsets.ErrSealed) {
			t.Errorf("%v: got %d claims and %v, want ErrSealed", tp, len(claims), err)
		}
	}
}
