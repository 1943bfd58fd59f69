package fakekafka

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file has the requests that members make.

func (c *call) joinGroup(req *kmsg.JoinGroupRequest) kmsg.Response {
	if err := cmp.Or(c.refusal(), c.coordinating(), c.checkJoin(req)); err != nil {
		return joinRefusal(req.MemberID, err)
	}
	g := c.cluster.needGroup(req.Group)
	if req.MemberID == "" {
		return c.joinAsNew(g, req)
	}
	if _, invited := g.invited[req.MemberID]; invited {
		g.uninvite(req.MemberID)
		return c.admit(g, req.MemberID, req)
	}
	m, err := g.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return joinRefusal(req.MemberID, err)
	}
	// A member that has nothing new to say probably missed its answer. But the
	// leader of a stable group joins because it wants a rebalance.
	unchanged := slices.EqualFunc(m.protocols, req.Protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if unchanged && (g.state == Completing || g.state == Stable && m.id != g.leader) {
		return g.joined(m)
	}
	c.update(m, req)
	return c.holdJoin(g, m)
}

// checkJoin takes any positive session timeout up to the usual limit, so that
// tests need not wait for the 6 s that is a real broker's least.
func (c *call) checkJoin(req *kmsg.JoinGroupRequest) *kerr.Error {
	g := c.cluster.coordinator.groups[req.Group]
	switch session := millis(req.SessionTimeoutMillis); {
	case req.Group == "":
		return kerr.InvalidGroupID
	case session <= 0 || session > c.cluster.traits.maxSession:
		return kerr.InvalidSessionTimeout
	case g == nil && req.MemberID != "":
		return kerr.UnknownMemberID
	case req.ProtocolType == "" || len(req.Protocols) == 0:
		return kerr.InconsistentGroupProtocol
	case g == nil || len(g.members) == 0:
		return nil
	case req.ProtocolType != g.protocolType,
		!slices.ContainsFunc(req.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return g.allSpeak(p.Name) }):
		return kerr.InconsistentGroupProtocol
	}
	return nil
}

func (c *call) joinAsNew(g *group, req *kmsg.JoinGroupRequest) kmsg.Response {
	id := fmt.Sprintf("%s-00000000-0000-4000-8000-%012d", cmp.Or(text(req.InstanceID), c.clientID), c.cluster.nextID())
	if m := g.static(req.InstanceID); m != nil {
		return c.takeOver(g, m, id, req)
	}
	if req.Version < 4 || req.InstanceID != nil {
		return c.admit(g, id, req)
	}
	g.invited[id] = c.cluster.after(millis(req.SessionTimeoutMillis), func() { g.withdraw(id) })
	return joinRefusal(id, kerr.MemberIDRequired)
}

// withdraw stops waiting for an invited member.
func (g *group) withdraw(id string) {
	if g.uninvite(id); g.state == Preparing {
		g.rebalance()
	}
}

func (c *call) admit(g *group, id string, req *kmsg.JoinGroupRequest) kmsg.Response {
	m := &member{id: id, instanceID: req.InstanceID}
	c.update(m, req)
	g.members, g.protocolType = append(g.members, m), req.ProtocolType
	return c.holdJoin(g, m)
}

// takeOver gives a static member's place to its next process, which fences the
// last. A stable group does not rebalance for that, even if the subscription
// has changed, unless its protocol would change.
func (c *call) takeOver(g *group, m *member, id string, req *kmsg.JoinGroupRequest) kmsg.Response {
	g.dismiss(m, kerr.FencedInstanceID)
	formerLeader := g.leader
	if g.leader == m.id {
		g.leader = id
	}
	m.id = id
	c.update(m, req)
	g.touch(m)
	if g.state != Stable || g.vote() != g.protocol {
		return c.holdJoin(g, m)
	}
	g.settle()
	resp := g.joined(m)
	if req.Version >= 9 {
		resp.SkipAssignment = id == g.leader
	} else { // an older client must not think that it leads, or it would assign
		resp.LeaderID, resp.Members = formerLeader, nil
	}
	return resp
}

func (c *call) update(m *member, req *kmsg.JoinGroupRequest) {
	m.clientID, m.link, m.protocols = c.clientID, c.link, req.Protocols
	m.session, m.rebalance = millis(req.SessionTimeoutMillis), millis(req.RebalanceTimeoutMillis)
	if req.Version == 0 {
		m.rebalance = m.session
	}
}

// hold makes the call wait for a reply. A request that was held there before is
// from a client that has given up on it, and is told to join again.
func (c *call) hold(held *chan kmsg.Response, superseded kmsg.Response) {
	reply(held, superseded)
	*held = make(chan kmsg.Response, 1)
	c.await(*held)
}

func (c *call) holdJoin(g *group, m *member) kmsg.Response {
	c.hold(&m.joining, joinRefusal(m.id, kerr.RebalanceInProgress))
	g.rebalance()
	return nil
}

func (c *call) syncGroup(req *kmsg.SyncGroupRequest) kmsg.Response {
	g := c.cluster.coordinator.groups[req.Group]
	unavailable := c.coordinating()
	if unavailable == kerr.CoordinatorLoadInProgress {
		unavailable = kerr.RebalanceInProgress
	}
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch err = cmp.Or(c.refusal(), unavailable, err); {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		err = kerr.InconsistentGroupProtocol
	case g.state == Preparing:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
	}
	if m.owesSync = false; g.state == Stable {
		g.touch(m)
		return g.synced(m)
	}
	c.hold(&m.syncing, &kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code})
	if m.id == g.leader {
		g.assign(req.GroupAssignment)
	}
	return nil
}

func (g *group) assign(shares []kmsg.SyncGroupRequestGroupAssignment) {
	for _, share := range shares {
		if m, err := g.identify(share.MemberID, nil); err == nil {
			m.assignment = share.MemberAssignment
		}
	}
	g.settle()
	for _, m := range g.members {
		if reply(&m.syncing, g.synced(m)) {
			g.touch(m)
		}
	}
}

func (c *call) heartbeat(req *kmsg.HeartbeatRequest) *kerr.Error {
	if err := c.refusal(); err != nil {
		return err
	}
	if err := c.coordinating(); err == kerr.CoordinatorLoadInProgress {
		return nil // without knowing the group, let alone the member
	} else if err != nil {
		return err
	}
	g := c.cluster.coordinator.groups[req.Group]
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case g.state == Completing && c.cluster.opts.Era == Kafka11:
		return kerr.RebalanceInProgress
	}
	if g.touch(m); g.state == Preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest) kmsg.Response {
	if err := cmp.Or(c.refusal(), c.coordinating()); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: err.Code}
	}
	g := c.cluster.coordinator.groups[req.Group]
	if req.Version < 3 {
		return &kmsg.LeaveGroupResponse{ErrorCode: code(g.leave(req.MemberID, nil))}
	}
	resp := &kmsg.LeaveGroupResponse{}
	for _, m := range req.Members {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: code(g.leave(m.MemberID, m.InstanceID)),
		})
	}
	return resp
}

// leave takes an instance id alone too, as an operator's tool sends it.
func (g *group) leave(memberID string, instanceID *string) *kerr.Error {
	if g == nil {
		return kerr.UnknownMemberID
	}
	if _, invited := g.invited[memberID]; invited {
		g.withdraw(memberID)
		return nil
	}
	if m := g.static(instanceID); m != nil && memberID == "" {
		memberID = m.id
	}
	m, err := g.identify(memberID, instanceID)
	if err == nil {
		g.expel(m)
	}
	return err
}
