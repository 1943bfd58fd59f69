package fakekafka

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// State is where a group stands, in Kafka's words.
type State string

// A rebalance is Preparing while the members join, and Completing until their
// leader has sent the assignment. A group that does not exist is Dead.
const (
	Empty      State = "Empty"
	Preparing  State = "PreparingRebalance"
	Completing State = "CompletingRebalance"
	Stable     State = "Stable"
	Dead       State = "Dead"
)

type group struct {
	cluster *Cluster
	id      string
	state   State
	roster
	stored roster // what another coordinator would load
	// invited has the ids that were handed out and have not joined yet. A
	// rebalance waits for them too.
	invited  map[string]*timer
	deadline *timer // for all to join, or for all to sync
	offsets  map[kafka.TopicPartition]Offset
}

// roster is a group's members in one generation.
type roster struct {
	generation             int32
	protocolType, protocol string
	leader                 string
	members                []*member
}

type member struct {
	id, clientID string
	instanceID   *string
	link         *Link
	session      time.Duration
	rebalance    time.Duration
	protocols    []kmsg.JoinGroupRequestProtocol
	assignment   []byte

	expiry *timer
	// joining and syncing take the answer to a request that is being held.
	joining, syncing chan kmsg.Response
	owesSync         bool
}

func (c *Cluster) needGroup(id string) *group {
	if c.coordinator.groups[id] == nil {
		c.coordinator.groups[id] = &group{
			cluster: c, id: id, state: Empty, invited: map[string]*timer{}, offsets: map[kafka.TopicPartition]Offset{},
		}
	}
	return c.coordinator.groups[id]
}

// clone leaves out what only the present coordinator knows.
func (r roster) clone() roster {
	r.members = slices.Clone(r.members)
	for i, m := range r.members {
		copied := *m
		copied.expiry, copied.joining, copied.syncing, copied.owesSync = nil, nil, nil, false
		r.members[i] = &copied
	}
	return r
}

// revert goes back to what was stored, with no timer running.
func (g *group) revert() {
	g.deadline.stop()
	for id := range g.invited {
		g.uninvite(id)
	}
	for _, m := range g.members {
		m.expiry.stop()
		m.refuse(kerr.NotCoordinator)
	}
	if g.roster, g.state = g.stored.clone(), Stable; len(g.members) == 0 {
		g.state = Empty
	}
}

// offer returns the member's metadata for a protocol, if it speaks that one.
func (m *member) offer(protocol string) ([]byte, bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// reply answers a held request, if there is one.
func reply(held *chan kmsg.Response, resp kmsg.Response) bool {
	if *held == nil {
		return false
	}
	*held <- resp
	*held = nil
	return true
}

func (m *member) refuse(err *kerr.Error) {
	reply(&m.joining, joinRefusal(m.id, err))
	reply(&m.syncing, &kmsg.SyncGroupResponse{ErrorCode: err.Code})
}

func joinRefusal(memberID string, err *kerr.Error) kmsg.Response {
	return &kmsg.JoinGroupResponse{ErrorCode: err.Code, Generation: -1, Protocol: new(string), MemberID: memberID}
}

// static returns the member that has an instance id, or nil.
func (g *group) static(instanceID *string) *member {
	for _, m := range g.members {
		if instanceID != nil && m.instanceID != nil && *m.instanceID == *instanceID {
			return m
		}
	}
	return nil
}

// identify finds the member that a request claims to be from. g may be nil.
func (g *group) identify(memberID string, instanceID *string) (*member, *kerr.Error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	if holder := g.static(instanceID); holder != nil && holder.id != memberID {
		return nil, kerr.FencedInstanceID
	} else if holder == nil && instanceID != nil {
		return nil, kerr.UnknownMemberID
	}
	for _, m := range g.members {
		if m.id == memberID {
			return m, nil
		}
	}
	return nil, kerr.UnknownMemberID
}

// current is identify for a request that must be of the present generation.
func (g *group) current(memberID string, instanceID *string, generation int32) (*member, *kerr.Error) {
	m, err := g.identify(memberID, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

// touch starts a member's session again. It does not run out while the member
// is waiting for an answer.
func (g *group) touch(m *member) {
	m.expiry.stop()
	m.expiry = g.cluster.after(m.session, func() {
		if m.joining == nil && m.syncing == nil {
			g.expel(m)
		}
	})
}

func (g *group) uninvite(id string) {
	g.invited[id].stop()
	delete(g.invited, id)
}

// drop removes the members that are gone.
func (g *group) drop(gone func(*member) bool) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		m.expiry.stop()
		g.dismiss(m, kerr.UnknownMemberID)
		return true
	})
}

// dismiss tells the observer that a member's id is void, and then the member.
func (g *group) dismiss(m *member, why *kerr.Error) {
	if tell := g.cluster.opts.OnRemoval; tell != nil {
		tell(g.id, Member{ID: m.id, InstanceID: text(m.instanceID), ClientID: m.clientID})
	}
	m.refuse(why)
}

// expel removes a member, and rebalances the rest.
func (g *group) expel(m *member) {
	g.drop(func(other *member) bool { return other == m })
	g.rebalance()
}

func (g *group) setDeadline(fn func()) {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalance)
	}
	g.deadline.stop()
	g.deadline = g.cluster.after(longest, fn)
}

// rebalance begins a rebalance unless one is being prepared, and takes it on
// if nobody is left to wait for.
func (g *group) rebalance() {
	if g.state != Preparing {
		g.state = Preparing
		for _, m := range g.members {
			if reply(&m.syncing, &kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code}) {
				g.touch(m)
			}
		}
		g.setDeadline(g.finishJoining)
	}
	if len(g.invited) == 0 && !slices.ContainsFunc(g.members, func(m *member) bool { return m.joining == nil }) {
		g.finishJoining()
	}
}

// finishJoining begins the next generation. Those who have not joined are out,
// except static members, who stay for as long as their sessions last.
func (g *group) finishJoining() {
	g.drop(func(m *member) bool { return m.joining == nil && m.instanceID == nil })
	if len(g.members) == 0 {
		g.deadline.stop()
		g.state, g.roster = Empty, roster{generation: g.generation + 1, protocolType: g.protocolType}
		g.stored = g.roster
		return
	}
	if leader, _ := g.identify(g.leader, nil); leader == nil || leader.joining == nil {
		i := slices.IndexFunc(g.members, func(m *member) bool { return m.joining != nil })
		if i < 0 {
			g.setDeadline(g.finishJoining)
			return
		}
		g.leader = g.members[i].id
	}
	g.generation++
	g.state, g.protocol = Completing, g.vote()
	for _, m := range g.members {
		m.assignment, m.owesSync = nil, true
		reply(&m.joining, g.joined(m))
		g.touch(m)
	}
	g.setDeadline(func() {
		before := len(g.members)
		if g.drop(func(m *member) bool { return m.owesSync }); len(g.members) < before {
			g.rebalance()
		}
	})
}

func (g *group) allSpeak(protocol string) bool {
	return !slices.ContainsFunc(g.members, func(m *member) bool {
		_, speaks := m.offer(protocol)
		return !speaks
	})
}

// vote has each member name its favourite among the protocols that all speak.
func (g *group) vote() (winner string) {
	votes := map[string]int{}
	for _, m := range g.members {
		for _, p := range m.protocols {
			if g.allSpeak(p.Name) {
				if votes[p.Name]++; votes[p.Name] > votes[winner] {
					winner = p.Name
				}
				break
			}
		}
	}
	return winner
}

// joined is the answer to a member's JoinGroup. Only the leader's lists the members.
func (g *group) joined(m *member) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: g.generation, LeaderID: g.leader, MemberID: m.id,
		ProtocolType: kmsg.StringPtr(g.protocolType), Protocol: kmsg.StringPtr(g.protocol),
	}
	if m.id == g.leader {
		for _, other := range g.members {
			metadata, _ := other.offer(g.protocol)
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: metadata})
		}
	}
	return resp
}

func (g *group) synced(m *member) kmsg.Response {
	return &kmsg.SyncGroupResponse{ProtocolType: kmsg.StringPtr(g.protocolType), Protocol: kmsg.StringPtr(g.protocol), MemberAssignment: m.assignment}
}

// settle stores a stable group, and tells the observer.
func (g *group) settle() {
	g.state, g.stored = Stable, g.clone()
	if tell := g.cluster.opts.OnAssignment; tell != nil {
		tell(g.assignment())
	}
}
