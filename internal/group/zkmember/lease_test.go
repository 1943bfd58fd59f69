package zkmember

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// The link stalls, recovers, and then the follower loses its leader before it has
// passed on that the member is back.
func TestLeaseEndsBeforeTheLeaderExpiresTheSession(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for run := range 200 {
		simulate(t, func(t *testing.T, w *world) {
			tick := timeout / time.Duration(2+run%2)
			follower, err := w.NewFollower(tick)
			w.check(err)
			a := w.open("a", follower.Addr(), topics("t"))
			a.host.SetLatency(upTo(20 * time.Millisecond))
			claim, expired := a.claim(), false
			w.Audit(func(c fakezk.Change) {
				if c.Kind == fakezk.Expired && c.Path == g.Owner(t0) {
					if expired = true; claim.Lease().Valid() && !claim.Lost() {
						t.Errorf("run %d: the lease outlasts the session", run)
					}
				}
			})
			time.Sleep(upTo(timeout))
			a.host.Stall()
			time.Sleep(upTo(timeout * 5 / 6))
			a.host.Restore()
			time.Sleep(upTo(tick / 2))
			follower.Isolate()
			time.Sleep(2 * timeout)
			if w.Owner(g.Owner(t0)) != 0 || !expired {
				t.Errorf("run %d: the session has not expired", run)
			}
		})
	}
}

func TestLeaseNeedsAQuorum(t *testing.T) {
	var e evidence
	began := time.Now()
	until := e.add(probe{began, began}, true, began, timeout)
	for at := began; at.Before(began.Add(timeout)); at = at.Add(timeout / 10) {
		if got := e.add(probe{at, at}, false, at, timeout); got.After(until) || !got.Before(began.Add(timeout)) {
			t.Fatalf("with syncs and handshakes alone the lease lasts %v", got.Sub(began))
		}
	}
}

// The leader's ping may be answered only just before the second probe is.
func TestTouchNeedsAThirdProbe(t *testing.T) {
	var e evidence
	began := time.Now()
	at := func(tenths int) time.Time { return began.Add(time.Duration(tenths) * timeout / 10) }
	for _, step := range []struct{ sent, answered, touched int }{{1, 2, 0}, {4, 4, 0}, {5, 5, 0}, {6, 6, 1}, {7, 7, 1}, {8, 8, 4}} {
		if e.add(probe{at(step.sent), at(step.answered)}, true, began, timeout); !e.touched.Equal(at(step.touched)) {
			t.Fatalf("%+v: the touch is put at %v", step, e.touched.Sub(began))
		}
	}
}

func TestLeaseLastsThroughOrdinaryDelays(t *testing.T) {
	for _, tc := range []struct{ roundTrip, stall time.Duration }{{0, timeout / 3}, {timeout / 8, 0}} {
		simulate(t, func(t *testing.T, w *world) {
			a := w.join("a")
			lease := a.claim().Lease()
			synctest.Wait()
			a.host.SetLatency(tc.roundTrip / 2)
			for step := range 6000 {
				if step%777 == 776 {
					a.host.Stall()
					time.AfterFunc(tc.stall, a.host.Restore)
				}
				if time.Sleep(10 * time.Millisecond); !lease.Valid() {
					t.Fatalf("%+v: the lease lapsed at step %d", tc, step)
				}
			}
		})
	}
}

func TestTroubleWithTheSessionIsListedWhileItLasts(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		follower, err := w.NewFollower(timeout / 3)
		w.check(err)
		w.join("a").run()
		b := w.open("b", follower.Addr(), topics("t"))
		b.run()
		b.wantNoProblem()

		follower.Isolate()
		time.Sleep(timeout * 3 / 4)
		b.wantProblem(problem.Group, "has not confirmed session")
		time.Sleep(4 * timeout)
		b.wantProblem(problem.Group, "expired")
		b.wantProblem(problem.Group, "still trying")
		follower.Rejoin()
		time.Sleep(timeout)
		b.wantNoProblem()
	})
}

// The quorum may have committed a probe at once, however late its answer comes.
func TestQuorumCountsFromTheSending(t *testing.T) {
	var e evidence
	sent := time.Now()
	answered := sent.Add(timeout / 2)
	if until := e.add(probe{sent, answered}, true, answered, timeout); !until.Before(sent.Add(timeout)) {
		t.Errorf("the lease lasts %v from the sending, and another leader may have expired the session by then", until.Sub(sent))
	}
}
