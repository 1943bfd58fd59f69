package zkmember

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// A member delivers only while ZooKeeper cannot have expired its session. This is
// how it knows. The classes named are the server's, and agree in 3.4.6 and 3.9.4.
//
// Only the leader expires sessions, and no sooner than one timeout after it last
// touched them (SessionTrackerImpl). It touches a session when it opens it, when
// the session moves to another server, and when a follower names it in the answer
// to a ping (LearnerHandler). A request that a follower forwards touches nothing,
// even if it is committed: the follower only notes the session for its next answer
// (Learner.ping). A follower that is cut off goes on answering reads.
//
// So the member sends probes, one at a time, each of which passes through the
// leader. The connection between follower and leader keeps its order both ways.
// Take three probes that were answered, A, B and C:
//
//   - When A is answered, the follower has noted the session.
//   - B is sent more than a ping interval after that, so the leader has sent a
//     ping before it answers B. When B is answered, the follower has answered that
//     ping, and has by then passed its note on.
//   - C is sent after that, so the leader has read the note before it answers C.
//
// The answer to C thus proves a touch later than the sending of A. If the session
// changed servers on the way, that was itself such a touch. If the touch came too
// late, C waits behind the expiry, which ends the claims first.
//
// The leader pings twice a tick (Leader.lead), and by default grants no timeout
// below two ticks, so the ping interval is at most a quarter of the timeout. We rely
// on those two facts, which a client cannot observe.
//
// That leader may itself have been deposed without knowing it. So every other probe
// is a multi, which a quorum must commit even if it only checks, and even if the
// check fails. A later leader begins after that, and gives every session its whole
// timeout. The probes between are syncs, which cost the servers no write.

// probe is a request that has been to the leader and back.
type probe struct{ sent, answered time.Time }

// evidence works out from a session's probes how long it must still live.
type evidence struct {
	recent    []probe   // those that prove no touch yet, oldest first
	touched   time.Time // the leader has touched the session since
	committed time.Time // a quorum has followed the leader since
}

// add takes the next probe, and returns when the lease ends. handshake is when the
// session last asked a server to take it.
func (e *evidence) add(c probe, committed bool, handshake time.Time, timeout time.Duration) time.Time {
	if committed {
		e.committed = c.sent
	}
	if n := len(e.recent); n > 0 {
		pingInterval := timeout/4 + timeout/50 // the leader's sleep may run over
		for b := e.recent[n-1]; b.sent.Sub(e.recent[0].answered) > pingInterval; e.recent = e.recent[1:] {
			e.touched = later(e.touched, e.recent[0].sent)
		}
	}
	e.recent, e.touched = append(e.recent, c), later(e.touched, handshake)

	// Both bounds leave room for clocks that run at different speeds.
	byTouch, byQuorum := e.touched.Add(timeout*19/20), e.committed.Add(timeout*2/3)
	if byTouch.Before(byQuorum) {
		return byTouch
	}
	return byQuorum
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// renew keeps the lease running until the session ends or the member is closed.
func (m *Member) renew(s *session) {
	ctx, cancel := context.WithCancel(m.life)
	defer cancel()
	defer context.AfterFunc(s.zk.Context(), cancel)()
	lapse := time.AfterFunc(s.zk.Timeout(), func() { m.raiseDoubt(s) })
	defer m.opts.Events.Problems.Clear(keyDoubt)
	defer lapse.Stop()

	var known evidence
	for commit := true; ctx.Err() == nil; {
		sent := time.Now()
		answered := s.probe(ctx, commit)
		timeout := s.zk.Timeout() // each server of an ensemble may grant another
		if !answered {
			commit = true
			retry.Sleep(ctx, timeout/50)
			continue
		}
		until := known.add(probe{sent, time.Now()}, commit, s.zk.LastHandshake(), timeout)
		if s.lease.Renew(until); s.lease.Valid() {
			lapse.Reset(time.Until(until))
			m.opts.Events.Problems.Clear(keyDoubt)
		}
		commit = !commit || time.Since(known.committed) > timeout/5
		retry.Sleep(ctx, time.Until(sent.Add(timeout/10)))
	}
}

// probe reports whether a request has been to the leader and back.
func (s *session) probe(ctx context.Context, commit bool) bool {
	if !commit {
		return s.zk.Sync(ctx) == nil
	}
	// The root is always there. An old server logs a line for each check that fails.
	_, err := s.zk.Multi(ctx, zksession.CheckOp("/", zksession.AnyVersion))
	return err == nil || errors.Is(err, zksession.ErrNoNode) || errors.Is(err, zksession.ErrNoAuth)
}

// raiseDoubt speaks for a member without claims. The connector itself lists the
// partitions whose lease has lapsed.
func (m *Member) raiseDoubt(s *session) {
	if len(s.held()) == 0 {
		m.raiseSession(keyDoubt, fmt.Errorf("ZooKeeper at %s has not confirmed session %#x in time, so this member may be out of its group", m.opts.ZooKeeper.Connect, s.zk.ID()))
	}
}

// raiseSession lists trouble with the session itself.
func (m *Member) raiseSession(key string, err error) {
	p := problem.Problem{Kind: problem.Group, Err: err}
	if m.opts.Reword != nil {
		p = m.opts.Reword(p)
	}
	m.opts.Events.Problems.Raise(key, p)
}
