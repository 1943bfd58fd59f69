package zkmember

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Someone deletes the owner node and a successor takes it, before the member hears of either.
func TestLateReleaseSparesTheSuccessor(t *testing.T) {
	for name, successor := range map[string]func(*world){
		"one of ours": func(w *world) { w.join("b").claim() },
		"a JVM peer": func(w *world) {
			w.check(w.outsider().Create(w.t.Context(), g.Owner(t0), []byte("b-0"), zksession.Ephemeral))
		},
		"one of ours, whose epoch has begun again": func(w *world) {
			w.check(w.Delete(znodes.TopicPath("t")))
			if !znodes.Prune(w.t.Context(), w.outsider(), g, func(string) bool { return false }) {
				w.t.Fatal("the topic was not pruned")
			}
			w.createTopic("t", 1)
			w.join("b").claim()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				a := w.join("a")
				claim := a.claim()
				a.host.StallReplies()
				w.check(w.Delete(g.Owner(t0)))
				successor(w)
				time.AfterFunc(time.Second, a.host.Restore)
				w.check(a.Release(t.Context(), []*group.Claim{claim}))
				_, err := a.Reconcile(t.Context())
				if owner, _ := w.Get(g.Owner(t0)); err != nil || string(owner) != "b-0" {
					t.Fatalf("the owner is %q, %v", owner, err)
				}
			})
		})
	}
}

func TestServerWithoutMultiIsRefusedAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.PlayVersion33()
		began := time.Now()
		if _, err := w.tryOpen("a", w.Addr()); !errors.Is(err, zksession.ErrTooOld) || time.Since(began) > time.Second {
			t.Fatalf("after %v: %v", time.Since(began), err)
		}
		if groups := w.Children(znodes.ConsumersPath); len(groups) > 0 {
			t.Fatalf("it has written %v", groups)
		}
	})
}

func TestManyOwnerNodesAreWarnedOfAndGoBeforeTheSession(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		name := strings.Repeat("x", 240)
		w.createTopic(name, 3200)
		a := w.open("a", w.Addr(), topics(name))
		a.run()()
		a.wantProblem(problem.Notice, "jute.maxbuffer")
		withSession := 0
		w.Audit(func(c fakezk.Change) {
			if strings.HasPrefix(c.Path, g.Owners()) && c.Closing {
				withSession++
			}
		})
		w.check(a.Close(t.Context()))
		if left := len(w.Children(g.TopicOwners(name))); left > 0 || withSession > 0 {
			t.Fatalf("%d owner nodes are left, and %d went with the session", left, withSession)
		}
		a.wantNoProblem()
	})
}

func TestDeletedTopicsLeaveNoNodes(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		want := func(topics ...string) {
			t.Helper()
			synctest.Wait()
			if owners, epochs := w.Children(g.Owners()), w.Children(g.Epochs()); !slices.Equal(owners, topics) || !slices.Equal(epochs, topics) {
				t.Fatalf("owners has %v and epochs %v; want %v", owners, epochs, topics)
			}
		}
		for _, name := range []string{"old", "t"} { // from before the group was down
			w.check(w.Put(g.TopicOwners(name), nil))
			w.check(w.Put(g.Landmark(kafka.TopicPartition{Topic: name}), nil))
		}
		w.open("a", w.Addr(), whitelist("tmp.*")).run()
		w.open("b", w.Addr(), whitelist("tmp.*")).run()
		time.Sleep(maxAuditPeriod)
		want("t") // which exists, though nobody reads it now

		w.createTopic("tmp1", 300)
		w.createTopic("tmp2", 2)
		want("t", "tmp1", "tmp2")
		slow := w.outsider() // a JVM peer that has yet to release
		w.check(slow.Create(t.Context(), g.TopicOwners("tmp2")+"/2", nil, zksession.Ephemeral))
		w.check(errors.Join(w.Delete(znodes.TopicPath("tmp1")), w.Delete(znodes.TopicPath("tmp2"))))
		want("t", "tmp2")
		slow.Close()
		time.Sleep(maxAuditPeriod)
		want("t")
	})
}

func TestClaimEndsWithItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.join("a")
		first := a.claim()
		reconcile := func() {
			synctest.Wait()
			_, err := a.Reconcile(t.Context())
			w.check(err)
		}
		w.createTopic("t", 2)
		if reconcile(); first.Lost() {
			t.Fatal("the claim was lost when its topic grew")
		}
		w.check(w.Delete(znodes.TopicPath("t")))
		w.createTopic("t", 2)
		if reconcile(); !first.Lost() {
			t.Fatal("the claim has outlived its topic")
		}
		w.check(a.Release(t.Context(), []*group.Claim{first}))
		if second := a.claim(); first.TopicCreated == 0 || second.TopicCreated <= first.TopicCreated || !second.Added {
			t.Fatalf("the claims are %+v and %+v", first, second)
		}
	})
}

func TestBlockedPartitionIsListedDespiteChurnUntilItIsFree(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		holder := w.outsider()
		w.check(holder.EnsurePath(t.Context(), g.TopicOwners("t")))
		w.check(holder.Create(t.Context(), g.Owner(t0), []byte("ghost-0"), zksession.Ephemeral))
		began, a := time.Now(), w.join("a")
		a.run()
		for i := range 5 {
			a.wantNoProblem()
			w.join(fmt.Sprint("b", i))
			time.Sleep(2 * time.Second)
		}
		p := a.wantProblem(problem.Blocked, `held by "ghost", which is not a registered member`)
		if !slices.Equal(p.Partitions, []kafka.TopicPartition{t0}) || !p.Since.Equal(began) {
			t.Errorf("the problem is of %v since %v", p.Partitions, p.Since)
		}
		holder.Close()
		a.wantNoProblem()
	})
}

func TestWhatIsLeftOutOfTheAssignmentIsListedWhileItLasts(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.open("a", w.Addr(), topics("t", "later"))
		stop := a.run()
		a.wantProblem(problem.Topic, "topic later does not exist")
		w.check(w.Put(znodes.TopicPath("later"), []byte("{")))
		a.wantProblem(problem.Topic, "unreadable")
		w.createTopic("later", 1)
		a.wantNoProblem()

		w.check(w.Put(g.Member("z"), []byte("junk")))
		a.wantProblem(problem.Notice, `member "z" is left out`)
		stop()
		w.check(a.Withdraw(t.Context()))
		a.wantNoProblem()
	})
}

// A round that is cut short must not pass for a pattern that cannot be evaluated.
func TestCancelledMatchingLeavesNobodyOut(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.open("a", w.Addr(), whitelist("t"))
		a.claim()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if p, err := a.expand(ctx, a.current(), whitelist("t.*")); !errors.Is(err, context.Canceled) {
			t.Fatalf("%+v, %v", p, err)
		}
	})
}

// A switch waits for every registration to go, so one that stayed would stop the group.
func TestLeaveFinishesAWithdrawalThatFailed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		a := w.join("a")
		a.claim()
		cutShort, cancel := context.WithCancel(t.Context())
		cancel()
		if err := a.Withdraw(cutShort); err == nil {
			t.Fatal("the withdrawal did not fail")
		}
		w.check(a.Leave(t.Context()))
		for _, node := range w.outsider().ExistsAll(t.Context(), []string{g.Member("a"), g.Owner(t0)}) {
			if !errors.Is(node.Err, zksession.ErrNoNode) {
				t.Errorf("a node of the member is left: %+v", node)
			}
		}
	})
}
