package fakekafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// As on a real cluster, the offsets topic is created when it is first needed.
// Its log stays empty.
const offsetsTopic = "__consumer_offsets"

var offsetsPartition = kafka.TopicPartition{Topic: offsetsTopic}

// coordinator is the groups, and the broker that has them.
type coordinator struct {
	broker  int32
	loading *timer // nil once it has loaded them
	groups  map[string]*group
}

func (c *Cluster) needOffsetsTopic() error {
	if c.topics[offsetsTopic] != nil {
		return nil
	}
	err := c.createTopic(offsetsTopic, 1, len(c.brokers), map[string]string{"cleanup.policy": "compact"})
	c.finishLoading() // there is nothing to load
	return err
}

// handOverGroups makes another broker the coordinator, or none. It knows only
// what its predecessor stored, so a rebalance that was under way is forgotten.
func (c *Cluster) handOverGroups(broker int32, loading time.Duration) {
	co := &c.coordinator
	if broker == co.broker {
		return
	}
	co.loading.stop()
	co.broker, co.loading = broker, nil
	for _, g := range co.groups {
		g.revert()
	}
	switch {
	case broker == noLeader:
	case loading > 0:
		co.loading = c.after(loading, c.finishLoading)
	default:
		c.finishLoading()
	}
}

// finishLoading gives every member a whole new session.
func (c *Cluster) finishLoading() {
	c.coordinator.loading.stop()
	c.coordinator.loading = nil
	for _, g := range c.coordinator.groups {
		for _, m := range g.members {
			g.touch(m)
		}
	}
}

// Coordinator returns the id of the broker that coordinates the groups, or -1
// if none runs. Like a client's question, it creates the offsets topic.
func (c *Cluster) Coordinator() (int32, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.needOffsetsTopic()
	return c.coordinator.broker, err
}

// MoveCoordinator hands the groups to the next running broker, which spends the
// given time loading them. Meanwhile it says yes to every heartbeat, whoever
// sends it, and refuses all else.
func (c *Cluster) MoveCoordinator(loading time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.needOffsetsTopic(); err != nil {
		return err
	}
	p := c.topics[offsetsTopic].partition(0)
	next, err := p.nextLeader()
	if err != nil {
		return fmt.Errorf("no other broker runs that could be the coordinator: %w", err)
	}
	c.handOverGroups(next, loading)
	return c.beginEpoch(p, next)
}

// coordinating returns why the broker cannot answer for a group, if it cannot.
func (c *call) coordinating() *kerr.Error {
	switch co := &c.cluster.coordinator; {
	case co.broker != c.broker.id:
		return kerr.NotCoordinator
	case co.loading != nil:
		return kerr.CoordinatorLoadInProgress
	}
	return nil
}

func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) kmsg.Response {
	err := c.refusal()
	if err == nil && (req.CoordinatorType != 0 || c.cluster.needOffsetsTopic() != nil || c.cluster.coordinator.broker == noLeader) {
		err = kerr.CoordinatorNotAvailable
	}
	if err != nil {
		return &kmsg.FindCoordinatorResponse{ErrorCode: err.Code, NodeID: -1, Port: -1}
	}
	b := c.cluster.brokers[c.cluster.coordinator.broker-1]
	return &kmsg.FindCoordinatorResponse{NodeID: b.id, Host: b.host, Port: b.port}
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := &kmsg.DescribeGroupsResponse{}
	for _, id := range req.Groups {
		out := kmsg.NewDescribeGroupsResponseGroup()
		out.Group, out.ErrorCode = id, code(cmp.Or(c.refusal(), c.coordinating()))
		switch g := c.cluster.coordinator.groups[id]; {
		case out.ErrorCode != 0:
		case g == nil:
			out.State = string(Dead)
		default:
			g.describe(&out)
		}
		resp.Groups = append(resp.Groups, out)
	}
	return resp
}

// describe gives the protocol, subscriptions and assignments only of a stable group.
func (g *group) describe(out *kmsg.DescribeGroupsResponseGroup) {
	out.State, out.ProtocolType = string(g.state), g.protocolType
	for _, m := range g.members {
		member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: "/127.0.0.1"}
		if g.state == Stable {
			out.Protocol = g.protocol
			member.ProtocolMetadata, _ = m.offer(g.protocol)
			member.MemberAssignment = m.assignment
		}
		out.Members = append(out.Members, member)
	}
}

func (c *call) listGroups(req *kmsg.ListGroupsRequest) kmsg.Response {
	if err := c.refusal(); err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: err.Code}
	}
	resp := &kmsg.ListGroupsResponse{}
	groups := c.cluster.coordinator.groups
	switch err := c.coordinating(); err {
	case kerr.NotCoordinator:
	case nil:
		for _, id := range slices.Sorted(maps.Keys(groups)) {
			if state := string(groups[id].state); len(req.StatesFilter) == 0 || slices.Contains(req.StatesFilter, state) {
				resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: id, ProtocolType: groups[id].protocolType, GroupState: state})
			}
		}
	default:
		resp.ErrorCode = err.Code
	}
	return resp
}

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := &kmsg.DeleteGroupsResponse{}
	for _, id := range req.Groups {
		err := cmp.Or(c.refusal(), c.coordinating())
		switch g := c.cluster.coordinator.groups[id]; {
		case err != nil:
		case g == nil:
			err = kerr.GroupIDNotFound
		case g.state != Empty:
			err = kerr.NonEmptyGroup
		default:
			delete(c.cluster.coordinator.groups, id)
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(err)})
	}
	return resp
}

// Assignment is a generation of a group.
type Assignment struct {
	Group      string
	Generation int32
	Protocol   string
	// Members is in the order of their joining.
	Members []Member
}

// Member is a member of a group, and its share.
type Member struct {
	ID, InstanceID, ClientID string
	Partitions               []kafka.TopicPartition
}

// Group returns a group's state and its members, who have partitions only while
// it is Stable.
func (c *Cluster) Group(id string) (State, Assignment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.coordinator.groups[id]
	if g == nil {
		return Dead, Assignment{Group: id}
	}
	return g.state, g.assignment()
}

func (g *group) assignment() Assignment {
	a := Assignment{Group: g.id, Generation: g.generation, Protocol: g.protocol}
	for _, m := range g.members {
		member := Member{ID: m.id, InstanceID: text(m.instanceID), ClientID: m.clientID}
		var share kmsg.ConsumerMemberAssignment
		if g.state == Stable && share.ReadFrom(m.assignment) == nil {
			for _, t := range share.Topics {
				for _, p := range t.Partitions {
					member.Partitions = append(member.Partitions, kafka.TopicPartition{Topic: t.Topic, Partition: p})
				}
			}
		}
		a.Members = append(a.Members, member)
	}
	return a
}

// ExpireMember drops a member as if its session had run out.
func (c *Cluster) ExpireMember(group, memberID string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.coordinator.groups[group]
	m, err := g.identify(memberID, nil)
	if err != nil {
		return fmt.Errorf("group %q has no member %q", group, memberID)
	}
	g.expel(m)
	return nil
}
