package kafkamember

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// The model puts one machine between a connector, a network and a coordinator,
// all of which may be late. The rest of the group takes every partition that the
// protocol lets it take, as early as it may.

const modelSession, modelRebalance = 10 * time.Second, 25 * time.Second

type groupState int

const (
	groupStable groupState = iota
	groupPreparing
	groupCompleting
)

// message is a request, and then its answer.
type message struct {
	arrive func(*message)
	// onAnswer passes the outcome to the machine.
	onAnswer          func(error)
	arrived, answered bool
	err               error
}

func (r *message) answer(err error) {
	if r != nil && !r.answered {
		r.answered, r.err = true, err
	}
}

type modelCoordinator struct {
	state              groupState
	generation, stored int32
	member             string // "" if it is not in the group
	names              int
	loading            bool
	touched, began     time.Time
	join               *message // held
	declared           []kafka.TopicPartition
	assignment         group.Assignment
	// reserved is what no other member can be reading.
	reserved group.Assignment
}

type model struct {
	*testing.T
	seed     uint64
	random   *rand.Rand
	now      time.Time
	features broker.GroupFeatures
	machine  *machine
	co       modelCoordinator
	inFlight []*message
	// leaseOf has the lease of each claim that the connector holds.
	leaseOf    map[*group.Claim]int
	leaseUntil map[int]time.Time
	// carried counts the claims that have lived through a SyncGroup.
	carried int
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0),
		leaseOf: map[*group.Claim]int{}, leaseUntil: map[int]time.Time{},
		features: []broker.GroupFeatures{{}, {RebalanceTimeout: true}, {RebalanceTimeout: true, StrictHeartbeats: true}}[seed%3],
	}
	opts := Options{SessionTimeout: modelSession, RebalanceTimeout: modelRebalance, Strategies: []string{"range", cooperativeSticky}[seed%2:]}
	m.machine = newMachine(m.now, opts.withDefaults())
	m.machine.start(m.now)
	return m
}

func (m *model) send(arrive func(*message), onAnswer func(error)) {
	m.inFlight = append(m.inFlight, &message{arrive: arrive, onAnswer: onAnswer})
}

// drive does what the driver does.
func (m *model) drive() {
	join, beat, next := m.machine.due(m.now)
	if !next.After(m.now) {
		m.Fatalf("seed %d: the driver would spin", m.seed)
	}
	if join != nil {
		for tp := range m.machine.held {
			if !slices.Contains(join.owned, tp) {
				m.Fatalf("seed %d: joins while it holds %v, which it does not declare", m.seed, tp)
			}
		}
		if len(join.owned) > 0 && !m.machine.cooperative {
			m.Fatalf("seed %d: an eager member keeps %v", m.seed, join.owned)
		}
		m.sendJoin(join)
	}
	if beat != nil {
		m.send(func(r *message) { r.answer(m.heartbeat(beat)) }, func(err error) { m.machine.answered(m.now, beat, err) })
	}
}

func (m *model) sendJoin(a *attempt) {
	co, as := &m.co, a.as
	m.send(func(r *message) {
		switch {
		case !m.machine.attempting(a.number): // the driver has hung up
			r.answer(io.EOF)
		case co.loading:
			r.answer(kafka.CoordinatorLoadInProgress)
		case as.ID != "" && as.ID != co.member:
			r.answer(kafka.UnknownMemberID)
		default:
			if as.ID == "" {
				co.names++
				co.member, co.reserved = string(rune('a'+co.names)), nil
			}
			m.beginRebalance()
			co.join.answer(kafka.RebalanceInProgress)
			co.join, co.declared = r, a.owned
			as.ID, as.Generation = co.member, co.generation+1
		}
	}, func(err error) {
		if err != nil {
			m.machine.failed(m.now, a.number, err)
		} else if m.machine.joined(m.now, a.number, as.ID, as.Generation, m.features); m.machine.attempting(a.number) {
			m.sendSync(a, as)
		}
	})
}

func (m *model) sendSync(a *attempt, as broker.GroupMember) {
	sent := m.now
	var assignment group.Assignment
	m.send(func(r *message) {
		err := m.sync(as)
		assignment = maps.Clone(m.co.assignment)
		r.answer(err)
	}, func(err error) {
		if err != nil {
			m.machine.failed(m.now, a.number, err)
			return
		}
		m.carried += len(m.machine.held)
		m.machine.synced(m.now, a.number, sent, assignment)
	})
}

func (m *model) identify(as broker.GroupMember) error {
	switch {
	case as.ID != m.co.member:
		return kafka.UnknownMemberID
	case as.Generation != m.co.generation:
		return kafka.IllegalGeneration
	}
	return nil
}

func (m *model) sync(as broker.GroupMember) error {
	if m.co.loading {
		return kafka.RebalanceInProgress
	}
	if err := m.identify(as); err != nil {
		return err
	}
	if m.co.state == groupPreparing {
		return kafka.RebalanceInProgress
	}
	m.assign()
	m.co.touched = m.now
	return nil
}

func (m *model) heartbeat(beat *heartbeat) error {
	co := &m.co
	beat.preparing = beat.look && co.state == groupPreparing
	switch err := m.identify(beat.as); {
	case co.loading:
	case co.state != groupStable && !m.features.RebalanceTimeout,
		co.state == groupCompleting && !m.features.StrictHeartbeats && beat.as.ID == co.member:
		return kafka.RebalanceInProgress
	case err != nil:
		return err
	default:
		if co.touched = m.now; co.state == groupPreparing {
			return kafka.RebalanceInProgress
		}
	}
	if beat.confirm && m.sync(beat.as) != nil {
		return errUnconfirmed
	}
	return nil
}

func (m *model) beginRebalance() {
	if m.co.state != groupPreparing && !m.co.loading {
		m.co.state, m.co.began = groupPreparing, m.now
	}
}

// finishJoining has the others arrive. They wait for a member that has not.
func (m *model) finishJoining() {
	if co := &m.co; co.state == groupPreparing && (co.join != nil || co.member == "") {
		co.join.answer(nil)
		co.join, co.state, co.touched = nil, groupCompleting, m.now
		co.generation++
	}
}

// assign is the leader's SyncGroup.
func (m *model) assign() {
	co := &m.co
	if co.state != groupCompleting {
		return
	}
	co.state, co.stored, co.assignment = groupStable, co.generation, group.Assignment{}
	for p := range int32(4) {
		tp := kafka.TopicPartition{Partition: p}
		if m.random.IntN(2) == 0 || slices.Contains(co.declared, tp) && m.random.IntN(3) > 0 {
			co.assignment[tp] = 0
		}
	}
	co.reserved = maps.Clone(co.assignment)
	for _, tp := range co.declared {
		co.reserved[tp] = 0
	}
}

// moveCoordinator forgets a rebalance that was under way.
func (m *model) moveCoordinator() {
	co := &m.co
	co.join.answer(kafka.NotCoordinator)
	co.join, co.state, co.generation, co.loading = nil, groupStable, co.stored, true
}

func (m *model) finishLoading() {
	if m.co.loading {
		m.co.loading, m.co.touched = false, m.now
	}
}

func (m *model) pass(d time.Duration) {
	m.now = m.now.Add(d)
	co, limit := &m.co, modelSession
	if m.features.RebalanceTimeout {
		limit = modelRebalance
	}
	late := m.now.Sub(co.touched) >= modelSession || co.state == groupPreparing && m.now.Sub(co.began) >= limit
	if late && co.member != "" && co.join == nil && !co.loading {
		co.generation++
		co.member, co.reserved, co.state, co.stored = "", nil, groupStable, co.generation
	}
}

// advance takes a message one step on, or breaks its connection.
func (m *model) advance(r *message, breaks bool) {
	switch {
	case breaks:
		r.err = io.EOF
	case !r.arrived:
		r.arrived = true
		r.arrive(r)
		return
	case !r.answered:
		return
	}
	m.inFlight = slices.DeleteFunc(m.inFlight, func(other *message) bool { return other == r })
	r.onAnswer(r.err)
}

// round does what the connector does.
func (m *model) round() {
	target := m.machine.target()
	for claim, lease := range m.leaseOf {
		if lease != m.machine.lease || !has(target.Assignment, claim.TopicPartition) {
			delete(m.leaseOf, claim)
			m.machine.released([]*group.Claim{claim})
		}
	}
	for tp := range target.Assignment {
		if m.machine.mayClaim(tp, 0) {
			claim := &group.Claim{TopicPartition: tp}
			m.machine.claimed(claim)
			m.leaseOf[claim] = m.machine.lease
		}
	}
}

// delivering lists the partitions from which the connector may hand out messages.
func (m *model) delivering() group.Assignment {
	lease, partitions := m.machine.lease, group.Assignment{}
	m.leaseUntil[lease] = later(m.leaseUntil[lease], m.machine.session.until())
	for claim, its := range m.leaseOf {
		if its == lease && m.now.Before(m.leaseUntil[lease]) {
			partitions[claim.TopicPartition] = 0
		}
	}
	return partitions
}

func (m *model) checkOneOwner() {
	for tp := range m.delivering() {
		if !has(m.co.reserved, tp) {
			m.Fatalf("seed %d: delivers from %v, which another member may have", m.seed, tp)
		}
	}
}

// step lets one thing happen. Each seed has its own mix, so that some have a
// connector that hardly ever acts, and others a coordinator that is always moving.
func (m *model) step(weights []int) {
	switch action := weights[m.random.IntN(len(weights))]; action {
	case 0:
		m.pass(time.Duration(m.random.Int64N(int64(modelSession / 4))))
	case 1:
		m.pass(time.Duration(m.random.Int64N(int64(modelSession * 12 / 10))))
	case 2:
		m.round()
	case 3:
		m.beginRebalance()
	case 4:
		m.finishJoining()
	case 5:
		m.assign()
	case 6:
		m.moveCoordinator()
	case 7:
		m.finishLoading()
	case 8:
		m.machine.rebalance(m.now, "a topic has grown")
	case 9, 10:
		if len(m.inFlight) > 0 {
			m.advance(m.inFlight[m.random.IntN(len(m.inFlight))], action == 9)
		}
	case 11:
		m.drive()
	default: // the network is well, and all else stands still
		for range m.random.IntN(30) {
			m.exchange()
			m.pass(time.Second)
			m.checkOneOwner()
		}
	}
}

// exchange sends what is due, and takes every message a step on.
func (m *model) exchange() {
	m.drive()
	for _, r := range slices.Clone(m.inFlight) {
		m.advance(r, false)
	}
}

// settle lets everything happen in good time.
func (m *model) settle() {
	m.finishLoading()
	for range 300 {
		m.exchange()
		m.finishJoining()
		m.round()
		m.pass(100 * time.Millisecond)
		m.checkOneOwner()
	}
	if got := m.delivering(); m.machine.phase != stable || m.co.state != groupStable || !maps.Equal(got, m.co.assignment) {
		m.Fatalf("seed %d: in phase %d, it reads %v of %v", m.seed, m.machine.phase, got, m.co.assignment)
	}
	for key, p := range m.machine.problems(m.now) {
		if p.Err != nil {
			m.Fatalf("seed %d: still lists %s: %v", m.seed, key, p.Err)
		}
	}
}

func TestNeverDeliversBesideAnotherOwnerAndAlwaysRecovers(t *testing.T) {
	carried := 0
	for seed := range uint64(2000) {
		m := newModel(t, seed)
		var weights []int
		for action, most := range []int{8, 2, 8, 2, 6, 3, 2, 4, 2, 2, 40, 25, 3} {
			weights = append(weights, slices.Repeat([]int{action}, most/4+m.random.IntN(most))...)
		}
		for range 600 {
			m.step(weights)
			m.checkOneOwner()
		}
		m.settle()
		carried += m.carried
	}
	if carried < 1000 {
		t.Errorf("only %d claims have outlived a generation", carried)
	}
}

// A static member keeps its id through generations that it has missed, and in those
// its partitions may have had other owners.
func TestClaimsDoNotSurviveAMissedGeneration(t *testing.T) {
	tp := kafka.TopicPartition{Topic: "t"}
	for _, c := range []struct {
		next int32
		kept bool
	}{{2, true}, {3, false}} {
		now := time.Unix(0, 0)
		m := newMachine(now, Options{GroupID: "g", InstanceID: "i", SessionTimeout: 10 * time.Second, Strategies: []string{"cooperative-sticky"}}.withDefaults())
		m.start(now)
		join, _, _ := m.due(now)
		m.joined(now, join.number, "a", 1, broker.GroupFeatures{})
		m.synced(now, join.number, now, group.Assignment{tp: 0})
		m.rebalance(now, "another member has come")
		join, _, _ = m.due(now)
		m.joined(now.Add(10*time.Second), join.number, "a", c.next, broker.GroupFeatures{})
		if kept := m.mayClaim(tp, 0); kept != c.kept {
			t.Errorf("from generation 1 to %d after a lapse, the partition is kept: %t", c.next, kept)
		}
	}
}
