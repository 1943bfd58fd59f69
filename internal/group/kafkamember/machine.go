package kafkamember

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// phase is where a member stands in its group.
//
//	from       event                                       to
//	out        start                                       waiting
//	waiting    the pause is over                           joining
//	joining    JoinGroup is answered                       syncing
//	syncing    SyncGroup is answered                       stable
//	           ... and a partition must go                 releasing
//	joining,
//	syncing    the attempt fails                           waiting
//	stable     the group, topics or subscription change    releasing
//	releasing  all that must go is released                waiting
//	any        the membership is lost                      releasing
//	any        stop                                        out
//
// What must go is everything, under an eager strategy or after a loss. Under a
// cooperative one it is what the last assignment left out; the other claims and
// their lease go on through all the phases into the next generation.
type phase int

const (
	out phase = iota
	waiting
	joining
	syncing
	stable
	releasing
)

const (
	// refusalPause spaces out attempts that the broker turns down for good.
	refusalPause = 5 * time.Second
	// rejoinPause keeps a coordinator that is loading from being asked in a tight loop.
	rejoinPause  = 20 * time.Millisecond
	fastInterval = 100 * time.Millisecond
)

// usualSessions are tried in turn if the broker refuses a session timeout that
// the user did not choose. Kafka 0.9 allows 6 to 30 s by default.
var usualSessions = []time.Duration{30 * time.Second, 10 * time.Second, 6 * time.Second, time.Minute}

// machine makes every decision of a member. It does no I/O and reads no clock:
// its methods take the time and an event, due says which requests to send, and
// the driver carries out the rest from its fields.
type machine struct {
	opts        Options
	cooperative bool
	features    broker.GroupFeatures
	// otherSessions are the session timeouts that are left to try.
	otherSessions []time.Duration

	phase phase
	// id has the generation that the member last joined.
	id broker.GroupMember
	// assignment is what the member may hold. It grows only by a SyncGroup.
	assignment group.Assignment
	held       map[kafka.TopicPartition]*group.Claim

	// attempt numbers the attempts to join; an earlier one's answers are dropped.
	attempt int
	// declared is what the present attempt told the leader that the member keeps.
	declared []kafka.TopicPartition
	// outdated, if set, is why the present attempt must be followed by another.
	outdated    string
	joinAt      time.Time
	joinBackoff retry.Backoff

	// lease numbers the leases, and is 0 while there is none.
	lease, leases int
	session       session
	syncedAt      time.Time
	// beat is the heartbeat that is on its way, or nil.
	beat        *heartbeat
	beatAt      time.Time
	beatBackoff retry.Backoff
	fastUntil   time.Time

	unsettledSince           time.Time // when the member was last stable
	joinTrouble, beatTrouble trouble
	news                     news
}

// news is what the driver must pass on. It takes it after each event.
type news struct {
	// changed says that the target is another.
	changed bool
	// rebalance is why one has begun.
	rebalance string
	// loss is why the membership was lost, and lostClaims what went with it.
	loss       error
	lostClaims []kafka.TopicPartition
}

// attempt is a JoinGroup to send, and the SyncGroup after it.
type attempt struct {
	number int
	// as has the generation that the member last joined.
	as                               broker.GroupMember
	owned                            []kafka.TopicPartition
	sessionTimeout, rebalanceTimeout time.Duration
}

func newMachine(now time.Time, opts Options) *machine {
	m := &machine{
		opts: opts, cooperative: opts.cooperative(),
		id:        broker.GroupMember{Group: opts.GroupID, InstanceID: opts.InstanceID, Generation: -1},
		held:      map[kafka.TopicPartition]*group.Claim{},
		session:   session{timeout: opts.SessionTimeout},
		fastUntil: now.Add(opts.FastHeartbeatFor),
	}
	if !opts.SessionTimeoutSet {
		m.otherSessions = slices.DeleteFunc(slices.Clone(usualSessions), func(d time.Duration) bool { return d == opts.SessionTimeout })
	}
	return m
}

func (m *machine) start(now time.Time) {
	m.phase, m.joinAt, m.unsettledSince = waiting, now, now
	m.joinBackoff.Reset()
}

// stop ends every claim. Telling the coordinator is left to the driver.
func (m *machine) stop() {
	m.phase, m.assignment, m.joinTrouble, m.news.changed = out, nil, trouble{}, true
	clear(m.held)
	m.endLease()
}

// due returns the requests to send now, each nil if there is none, and when to
// ask again if no event comes first.
func (m *machine) due(now time.Time) (join *attempt, beat *heartbeat, next time.Time) {
	next = now.Add(time.Hour)
	if m.lease != 0 && !now.Before(m.giveUpAt()) {
		cause := fmt.Errorf("the coordinator has not confirmed the membership for %s", now.Sub(m.session.heard).Round(time.Millisecond))
		m.joinTrouble.note(m.session.heard, cause) // or the silence would leave the list of problems
		m.lose(now, cause)
	}
	switch {
	case m.phase != waiting, m.holdsTooMuch(): // a new subscription can take partitions away at any time
	case now.Before(m.joinAt):
		next = m.joinAt
	default:
		m.attempt++
		m.phase, m.declared, m.outdated = joining, kafka.Sorted(m.assignment), ""
		join = &attempt{m.attempt, m.id, m.declared, m.session.timeout, max(m.opts.RebalanceTimeout, m.session.timeout)}
	}
	if m.lease == 0 {
		return join, nil, next
	}
	switch {
	case m.beat != nil, m.phase == syncing: // the answer to the SyncGroup will renew the session
	case now.Before(m.beatAt):
		next = earlier(next, m.beatAt)
	default:
		// The timeout gives up on a silent coordinator while there is time to find the next.
		m.beat = &heartbeat{as: m.id, sent: now, timeout: m.session.timeout / 3, confirm: m.lapsed(now) && m.inGeneration()}
		m.beat.look = !m.inGeneration() && m.features.RebalanceTimeout && !m.features.StrictHeartbeats
		beat = m.beat
	}
	return join, beat, earlier(next, m.giveUpAt())
}

// giveUpAt is half a session after a lease without heartbeats has lapsed. By
// then the partitions most likely have other owners, and the application should
// hear of it. A SyncGroup that was held for long does not count as silence.
func (m *machine) giveUpAt() time.Time {
	return later(m.session.heard, m.syncedAt).Add(m.session.timeout * 14 / 10)
}

func (m *machine) lapsed(now time.Time) bool { return !now.Before(m.session.until()) }

// inGeneration reports whether id.Generation is the one that gave the assignment.
func (m *machine) inGeneration() bool { return m.phase == stable || m.phase == releasing }

// attempting reports whether the attempt with this number is still wanted.
func (m *machine) attempting(number int) bool {
	return number == m.attempt && (m.phase == joining || m.phase == syncing)
}

// named takes the id that the coordinator has given to a newcomer.
func (m *machine) named(id string) {
	if m.id.ID == "" {
		m.id.ID = id
	}
}

// joined takes the answer to a JoinGroup.
func (m *machine) joined(now time.Time, number int, id string, generation int32, features broker.GroupFeatures) {
	if !m.attempting(number) {
		return
	}
	// The leader leaves a member the partitions that it declared. But a generation
	// that was formed while this one was away went by its older declaration, or by
	// none; and the coordinator does not remove a static member for being late.
	if m.lease != 0 && (id != m.id.ID || generation > m.id.Generation+1 && m.lapsed(now)) {
		m.id.ID, m.id.Generation = id, generation
		m.lose(now, errors.New("the group has rebalanced without this member"))
		return
	}
	if generation > m.id.Generation {
		m.session.calm = m.session.heard // which was in an earlier generation
	}
	m.phase, m.id.ID, m.id.Generation, m.features, m.beat = syncing, id, generation, features, nil
}

// synced takes the answer to a SyncGroup that was sent at the given time.
func (m *machine) synced(now time.Time, number int, sent time.Time, assignment group.Assignment) {
	if !m.attempting(number) {
		return
	}
	if m.lease == 0 {
		m.leases++
		m.lease = m.leases
	}
	m.session.rebalanceTimeout = m.session.timeout
	if m.features.RebalanceTimeout {
		m.session.rebalanceTimeout = max(m.opts.RebalanceTimeout, m.session.timeout)
	}
	m.session.renew(sent, false)
	if m.cooperative {
		// Partitions that change owners do so in a second rebalance, which is near.
		m.fastUntil = later(m.fastUntil, now.Add(m.interval()))
	}
	m.scheduleBeat(now, sent)
	m.joinBackoff.Reset()
	m.phase, m.syncedAt, m.joinTrouble, m.news.changed = stable, now, trouble{}, true

	if m.outdated != "" {
		maps.DeleteFunc(m.assignment, func(tp kafka.TopicPartition, _ int) bool { return !has(assignment, tp) })
		m.rebalance(now, m.outdated)
		return
	}
	m.assignment = assignment
	if slices.ContainsFunc(m.declared, func(tp kafka.TopicPartition) bool { return !has(assignment, tp) }) {
		m.rebalance(now, "partitions go to other members")
	}
}

// failed takes the error that ended an attempt.
func (m *machine) failed(now time.Time, number int, err error) {
	if !m.attempting(number) {
		return
	}
	wasSyncing := m.phase == syncing
	m.phase, m.joinAt = waiting, now
	switch code, _ := errors.AsType[kafka.Code](err); {
	case code == kafka.MemberIDRequired:
	case code == kafka.RebalanceInProgress:
		m.joinAt = now.Add(rejoinPause)
	case code == kafka.UnknownMemberID, code == kafka.IllegalGeneration:
		m.lose(now, err)
		// Before 2.0 a coordinator that is loading disowns any member in a SyncGroup,
		// but not in a JoinGroup. An id that is dropped too soon holds up the group.
		if code == kafka.UnknownMemberID && !wasSyncing {
			m.id.ID = ""
		}
		m.joinAt = now.Add(m.joinBackoff.Next())
	case m.canTryOtherSession(err):
		m.session.timeout, m.otherSessions = m.otherSessions[0], m.otherSessions[1:]
	case permanent(err):
		// A static member that has been replaced keeps its id. That is refused for as
		// long as the other is there, so the two do not take turns at ousting each other.
		if code == kafka.FencedInstanceID {
			m.lose(now, err)
		}
		m.joinTrouble.note(now, err)
		m.joinAt = now.Add(refusalPause)
	default:
		m.joinTrouble.note(now, err)
		m.joinAt = now.Add(m.joinBackoff.Next())
	}
}

// canTryOtherSession is only for a newcomer: the coordinator may go on using the
// session timeout with which a member first joined.
func (m *machine) canTryOtherSession(err error) bool {
	return errors.Is(err, kafka.InvalidSessionTimeout) && len(m.otherSessions) > 0 && m.id.ID == ""
}

// rebalance makes the member join again, once it has released what it must.
func (m *machine) rebalance(now time.Time, reason string) {
	switch m.phase {
	case joining, syncing:
		m.outdated = reason
	case stable:
		if !m.cooperative {
			m.assignment = nil
		}
		m.phase, m.unsettledSince, m.joinAt = releasing, now, now
		m.news.changed, m.news.rebalance = true, reason
		m.rejoinIfReleased()
	}
}

// resubscribe takes the stream counts that a new subscription gives to the
// topics of the assignment.
func (m *machine) resubscribe(now time.Time, streams map[string]int) {
	maps.DeleteFunc(m.assignment, func(tp kafka.TopicPartition, stream int) bool { return stream >= streams[tp.Topic] })
	m.news.changed = true
	m.rebalance(now, "the subscription has changed")
}

// lose stops delivery at once, and calls off the present attempt: what it
// declared is no longer so.
func (m *machine) lose(now time.Time, cause error) {
	if m.lease == 0 {
		return
	}
	if m.phase == stable {
		m.unsettledSince = now
	}
	m.news = news{changed: true, loss: cause, lostClaims: kafka.Sorted(m.held)}
	m.phase, m.assignment, m.joinAt = releasing, nil, now
	m.endLease()
	m.rejoinIfReleased()
}

func (m *machine) endLease() { m.lease, m.beat, m.beatTrouble = 0, nil, trouble{} }

// mayClaim reports whether a partition is in the assignment, and not yet held.
func (m *machine) mayClaim(tp kafka.TopicPartition, stream int) bool {
	assigned, ok := m.assignment[tp]
	return ok && assigned == stream && m.held[tp] == nil
}

func (m *machine) claimed(claim *group.Claim) { m.held[claim.TopicPartition] = claim }

func (m *machine) released(claims []*group.Claim) {
	for _, claim := range claims {
		if m.held[claim.TopicPartition] == claim {
			delete(m.held, claim.TopicPartition)
		}
	}
	m.rejoinIfReleased()
}

func (m *machine) rejoinIfReleased() {
	if m.phase != releasing || m.holdsTooMuch() {
		return
	}
	if m.phase = waiting; len(m.assignment) == 0 {
		m.endLease() // nothing rests on it, and the JoinGroup keeps the session alive
	}
}

func (m *machine) holdsTooMuch() bool {
	for tp := range m.held {
		if !has(m.assignment, tp) {
			return true
		}
	}
	return false
}

// target is what the connector should hold now.
func (m *machine) target() group.Target {
	target := group.Target{Assignment: maps.Clone(m.assignment), Pending: m.phase != stable, ReleaseTimeout: m.opts.ReleaseTimeout}
	if m.lease != 0 {
		// This leaves time to hear of the rebalance before the wait, and to commit after it.
		target.ReleaseTimeout = min(target.ReleaseTimeout, m.session.rebalanceTimeout-m.interval()-m.session.timeout/3)
	}
	return target
}

func has(assignment group.Assignment, tp kafka.TopicPartition) bool {
	_, ok := assignment[tp]
	return ok
}
