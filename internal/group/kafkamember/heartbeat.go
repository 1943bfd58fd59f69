package kafkamember

import (
	"errors"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// The part of the machine that keeps the session alive.

// heartbeat is a Heartbeat to send.
type heartbeat struct {
	as      broker.GroupMember
	sent    time.Time
	timeout time.Duration
	// confirm asks that a yes be checked by a SyncGroup.
	confirm bool
	// look asks for the group's state first, and the driver then sets preparing if
	// the coordinator was still waiting for members to join.
	look, preparing bool
}

// answered takes the outcome of a heartbeat.
func (m *machine) answered(now time.Time, beat *heartbeat, err error) {
	if beat != m.beat {
		return
	}
	m.beat = nil
	switch code, _ := errors.AsType[kafka.Code](err); {
	case err == nil:
		// A coordinator that is loading its groups says yes to any heartbeat. That is
		// harmless while the lease is valid: the member has not been removed, and gets
		// a whole session once it is loaded. After a lapse it may have been, and only a
		// SyncGroup shows that it was not.
		if beat.confirm || !m.lapsed(now) {
			m.session.renew(beat.sent, false)
		} else if m.inGeneration() {
			return // the next one is due at once, and is confirmed
		}
	case code == kafka.RebalanceInProgress:
		if m.renewsInRebalance(now, beat) {
			m.session.renew(beat.sent, true)
		}
		if m.phase == stable {
			m.rebalance(now, "the group is rebalancing")
		}
	case code == kafka.UnknownMemberID, code == kafka.FencedInstanceID, code == kafka.IllegalGeneration:
		m.refused(now, beat.as, code)
	default:
		m.beatTrouble.note(now, err)
		m.beatAt = now.Add(m.beatBackoff.Next())
		return
	}
	m.scheduleBeat(now, beat.sent)
}

// renewsInRebalance reports whether kafka.RebalanceInProgress, in answer to beat,
// shows that the session was renewed after beat was sent.
//
// Before Kafka 0.10.1 it is said to anyone, and renews nothing. Up to 2.3 it is
// also said, with no renewal and no look at the generation, once all have joined
// and the leader is assigning. That cannot be the case if this member has yet to
// rejoin. Otherwise it is enough that the joining was not over when beat was sent,
// because its end renews every session.
func (m *machine) renewsInRebalance(now time.Time, beat *heartbeat) bool {
	return m.features.StrictHeartbeats ||
		m.features.RebalanceTimeout && !m.lapsed(now) && (m.inGeneration() || beat.preparing)
}

func (m *machine) interval() time.Duration { return min(m.opts.HeartbeatInterval, m.session.timeout/3) }

func (m *machine) scheduleBeat(now, last time.Time) {
	m.beatBackoff.Reset()
	m.beatAt, m.beatTrouble = last.Add(m.interval()), trouble{}
	if now.Before(m.fastUntil) {
		m.beatAt = earlier(m.beatAt, last.Add(fastInterval))
	}
}

// refused takes the coordinator's refusal of a heartbeat or commit by author.
func (m *machine) refused(now time.Time, author broker.GroupMember, code kafka.Code) {
	switch {
	case author != m.id, code == kafka.RebalanceInProgress:
	case code == kafka.IllegalGeneration && !m.inGeneration():
		// The next generation has begun, and the answer to the JoinGroup tells whether
		// the member is in it.
	default:
		m.lose(now, broker.CodeError(code))
	}
}
