package kafkamember

import "time"

// session works out how long the coordinator must keep a member.
type session struct {
	timeout, rebalanceTimeout time.Duration
	// heard is when the last request that renewed the session was sent. No
	// rebalance that the member has yet to join began before calm.
	heard, calm time.Time
}

// renew records a request that renewed the session.
func (s *session) renew(sent time.Time, rebalancing bool) {
	s.heard = later(s.heard, sent)
	if !rebalancing {
		s.calm = later(s.calm, sent)
	}
}

// until is the end of the lease. A member is removed a session timeout after its
// last heartbeat, or, heartbeats or not, a rebalance timeout after a rebalance
// that it does not join began. Only the answer to its JoinGroup shows that it has
// joined. The margin is for clocks that run at different rates.
func (s *session) until() time.Time {
	return earlier(s.heard.Add(s.timeout), s.calm.Add(s.rebalanceTimeout)).Add(-s.timeout / 10)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
