package kafkamember

import (
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// generation is the time from one rebalance to the next.
type generation struct {
	id       int32
	memberID string
	view     view
	shares   group.Assignment
	lease    *group.Lease
	term     term // belongs to the heartbeat goroutine
	// releaseLimit is the longest wait for messages in hand that leaves time to
	// commit and rejoin.
	releaseLimit time.Duration

	open    context.Context // ends when the share is revoked
	end     context.CancelFunc
	drained context.Context // ends when it is revoked and all is released
	finish  context.CancelFunc

	// Member.mu guards the rest.
	held     map[kafka.TopicPartition]*group.Claim
	recalled bool
	lost     bool
}

func (g *generation) revoked() bool { return g.open.Err() != nil }

// checkDrained needs Member.mu.
func (g *generation) checkDrained() {
	if g.revoked() && len(g.held) == 0 {
		g.finish()
	}
}

// revoke asks the connector to drain, commit and release everything.
func (m *Member) revoke(g *generation, reason string) {
	m.mu.Lock()
	already := g.revoked()
	g.end()
	g.checkDrained()
	m.mu.Unlock()
	if !already {
		m.opts.Logger.Info("rebalancing", "generation", g.id, "reason", reason)
		m.events.Wake()
	}
}

// lose stops delivery at once.
func (m *Member) lose(g *generation, cause error) {
	m.mu.Lock()
	first, holding := !g.lost, len(g.held) > 0
	g.lost = true
	g.end()
	g.lease.End()
	g.checkDrained()
	m.mu.Unlock()
	if first && m.opts.OnExpiry != nil {
		m.opts.OnExpiry()
	}
	if first && holding {
		m.events.Report(fmt.Errorf("lost all partitions in group %q, and will join again: %w", m.opts.GroupID, cause))
	}
	m.events.Wake()
}

// term works out how long the coordinator must keep a member.
type term struct {
	session, rebalance time.Duration
	// heard is when the last request that renewed the session was sent, and
	// stable when the last one that found no rebalance was.
	heard, stable time.Time
}

// note records a request that renewed the session.
func (t *term) note(sent time.Time, rebalancing bool) {
	t.heard = sent
	if !rebalancing {
		t.stable = sent
	}
}

// until is the end of the lease. A member is removed a session after its last
// heartbeat, or, heartbeats or not, a rebalance timeout after a rebalance that
// it does not join began. The margin is for clocks that run at different rates.
func (t *term) until() time.Time {
	end := t.heard.Add(t.session)
	if late := t.stable.Add(t.rebalance); late.Before(end) {
		end = late
	}
	return end.Add(-t.session / 10)
}
