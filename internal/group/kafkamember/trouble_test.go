package kafkamember_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

func session(d time.Duration) func(*kafkamember.Options) {
	return func(o *kafkamember.Options) { o.SessionTimeout = d }
}

func (p *peer) listed() string {
	var texts []string
	for _, listed := range p.problems.List() {
		texts = append(texts, listed.Error())
	}
	return strings.Join(texts, "; ")
}

func TestLoadingCoordinatorDoesNotReviveALapsedLease(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, session(10*time.Second))
		claim := p.any()
		p.host.Stall()
		w.until("the coordinator drops the member", func() bool { return len(w.members()) == 0 })
		w.check(w.fake.MoveCoordinator(time.Minute))
		beats := w.fake.Inject(fakekafka.Fault{Keys: heartbeats})
		p.host.Restore()
		w.until("the claim is lost", func() bool {
			if claim.Lease().Valid() {
				w.Fatal("the lease is valid again")
			}
			return claim.Lost()
		})
		if beats.Hits() < 2 {
			w.Errorf("only %d heartbeats were answered", beats.Hits())
		}
		w.settle(4, p)
	})
}

func TestLapsedLeaseIsRevivedIfTheMemberIsStillThere(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, session(10*time.Second))
		claim := p.any()
		p.host.StallReplies()
		w.until("the lease lapses", func() bool { return !claim.Lease().Valid() })
		p.host.Restore()
		w.until("it is valid again", claim.Lease().Valid)
		w.check(p.commit(claim))
	})
}

func TestCancelledFirstJoinLeaves(t *testing.T) {
	inBothEras(t, func(w *world) {
		old := w.first(topicA, 4, nil)
		ctx, cancel := context.WithTimeout(w.ctx, 5*time.Second) // the old member is slow to release
		defer cancel()
		if err := w.newPeer(nil).Join(ctx, topicA); !errors.Is(err, context.DeadlineExceeded) {
			w.Fatalf("got %v", err)
		}
		if members := w.members(); len(members) != 1 {
			w.Errorf("the group has %v", members)
		}
		w.within(time.Second, func() {
			old.round()
			w.settle(4, old)
		})
	})
}

func TestDefaultSessionGivesWayToTheBrokersLimit(t *testing.T) {
	run(t, fakekafka.Kafka11, func(w *world) {
		w.fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.InvalidSessionTimeout, When: func(req kmsg.Request) bool {
			join, _ := req.(*kmsg.JoinGroupRequest)
			return join.SessionTimeoutMillis > 30_000
		}})
		w.within(time.Second, func() { w.first(topicA, 4, nil) })
	})
}

// The member's connections die just as it sends the request.
func TestRequestOnADeadConnectionIsSentAgain(t *testing.T) {
	for name, change := range map[string]func(*kafkamember.Options){"eager": nil, "cooperative": cooperative} {
		for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup} {
			runCase(t, name+" "+key.Name(), fakekafka.Kafka39, func(w *world) {
				p := w.first(topicA, 4, change)
				var once sync.Once
				w.fake.Intercept(func(_ context.Context, req fakekafka.Request) (_ kmsg.Response, err error) {
					if req.Body.Key() == key.Int16() {
						once.Do(func() {
							p.host.BlackHole()
							p.host.Restore()
							err = errors.New("never arrived")
						})
					}
					return nil, err
				})
				w.check(w.fake.GrowTopic("a", 5))
				w.within(30*time.Second, func() { w.settle(5, p) })
			})
		}
	}
}

func TestLongRebalanceIsWaitedFor(t *testing.T) {
	inBothEras(t, func(w *world) {
		old := w.first(topicA, 4, nil)
		joins := w.fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}})
		newcomer := w.newPeer(nil)
		joined := newcomer.joinLater()
		time.Sleep(4 * time.Minute)
		if members := w.members(); len(members) != 2 || joins.Hits() > 7 || !strings.Contains(newcomer.listed(), "has been rebalancing") {
			w.Errorf("after %d requests the group has %v, and the newcomer lists %q", joins.Hits(), members, newcomer.listed())
		}
		w.settle(2, old, newcomer)
		joined()
		w.until("the problems are gone", func() bool { return old.listed()+newcomer.listed() == "" })
	})
}

func TestTroubleIsListedWhileItLasts(t *testing.T) {
	for want, begin := range map[string]func(*world, *peer) (end func()){
		"the coordinator does not answer": func(_ *world, p *peer) func() {
			p.host.Stall()
			return p.host.Restore
		},
		"cannot send a heartbeat": func(w *world, _ *peer) func() {
			return w.fake.Inject(fakekafka.Fault{Keys: heartbeats, Err: kerr.CoordinatorNotAvailable}).Remove
		},
		"cannot join": func(w *world, p *peer) func() {
			defer func() { w.check(w.fake.ExpireMember("g", p.MemberID())) }()
			return w.fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.GroupAuthorizationFailed}).Remove
		},
		"topic a does not exist": func(w *world, _ *peer) func() {
			w.check(w.fake.DeleteTopic("a"))
			return func() { w.check(w.fake.CreateTopic("a", 4)) }
		},
	} {
		runCase(t, want, fakekafka.Kafka39, func(w *world) {
			p := w.first(topicA, 4, nil)
			await := func(what string, done func() bool) {
				w.within(15*time.Second, func() { w.until(what, func() bool { p.round(); return done() }) })
			}
			end := begin(w, p)
			await("it is listed", func() bool { return strings.Contains(p.listed(), want) })
			end()
			await("it is cleared", func() bool { return p.listed() == "" })
			w.settle(4, p)
		})
	}
}

func TestGroupThatIsTooLargeNamesTheLimit(t *testing.T) {
	run(t, fakekafka.Kafka39, func(w *world) {
		sub := group.Subscription{Pattern: group.Static, Streams: map[string]int{}}
		for i := range 2200 {
			sub.Streams[fmt.Sprintf("%0249d", i)] = 1
		}
		w.fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.SyncGroup}, Err: kerr.UnknownServerError})
		err := w.newPeer(nil).Join(w.ctx, sub)
		if !errors.Is(err, kafka.UnknownServerError) || !strings.Contains(err.Error(), "max.message.bytes") || len(w.members()) > 0 {
			w.Errorf("got %v, and the group has %v", err, w.members())
		}
	})
}

func TestJoinAfterWithdrawDoesNotWaitForTheGroup(t *testing.T) {
	inBothEras(t, func(w *world) {
		p := w.first(topicA, 4, nil)
		w.check(p.Withdraw(w.ctx))
		slow := w.first(topicA, 4, nil)
		w.within(time.Second, func() { w.check(p.Join(w.ctx, topicA)) })
		w.settle(2, p, slow)
	})
}
