package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// GroupMember is the sender of a request to a group's coordinator.
type GroupMember struct {
	Group string
	// ID is the name that the coordinator gave, or "" before it has given one.
	ID string
	// InstanceID is set for a static member.
	InstanceID string
	Generation int32
}

// Outsider is someone who writes a group's offsets without being its member.
func Outsider(group string) GroupMember { return GroupMember{Group: group, Generation: -1} }

func (m GroupMember) instanceID() *string {
	if m.InstanceID == "" {
		return nil
	}
	return &m.InstanceID
}

// GroupFeatures says how a coordinator treats its members.
type GroupFeatures struct {
	// RebalanceTimeout, from 0.10.1: a rebalance has a timeout of its own. Before
	// that it is the session timeout.
	RebalanceTimeout bool
	// NamesFirst, from 2.2: a newcomer is told its id before it is made to wait.
	NamesFirst bool
	// StaticMembers, from 2.3: a member may have an InstanceID.
	StaticMembers bool
	// StrictHeartbeats, from 2.4: kafka.RebalanceInProgress answers only a
	// heartbeat of the present generation, and always renews its session.
	StrictHeartbeats bool
}

// GroupFeatures finds a group's coordinator and connects to it.
func (c *Cluster) GroupFeatures(ctx context.Context, group string) (features GroupFeatures, err error) {
	err = c.TryCoordinator(ctx, group, 0, func(conn *Conn) error {
		version, err := conn.Pick(kmsg.JoinGroup, 6)
		if err != nil {
			return fmt.Errorf("group.membership=kafka needs Kafka 0.9 or later: %w", err)
		}
		features = GroupFeatures{RebalanceTimeout: version >= 1, NamesFirst: version >= 4, StaticMembers: version >= 5, StrictHeartbeats: version >= 6}
		return nil
	})
	return features, err
}

// JoinRequest asks for a place in a group's next generation.
type JoinRequest struct {
	GroupMember
	SessionTimeout, RebalanceTimeout time.Duration
	ProtocolType                     string
	// Protocols is in order of preference.
	Protocols []GroupProtocol
}

// GroupProtocol is a way to assign, with what its leader must know of the member.
type GroupProtocol struct {
	Name     string
	Metadata []byte
}

// Joined is a member's place in a generation.
type Joined struct {
	MemberID, LeaderID string
	Generation         int32
	Protocol           string
	// Members is filled in for the leader.
	Members []MemberInfo
}

// MemberInfo is what the coordinator tells of one member.
type MemberInfo struct {
	ID, InstanceID string
	Metadata       []byte
	// Only DescribeGroup gives the rest.
	ClientID, Host string
	Assignment     []byte
}

// JoinGroup waits until all members have joined. Beside
// kafka.MemberIDRequired it returns the id with which to try again.
func (c *Cluster) JoinGroup(ctx context.Context, r JoinRequest) (joined Joined, err error) {
	req := &kmsg.JoinGroupRequest{
		Group: r.Group, MemberID: r.ID, InstanceID: r.instanceID(), ProtocolType: r.ProtocolType,
		SessionTimeoutMillis: int32(r.SessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(r.RebalanceTimeout.Milliseconds()),
	}
	for _, p := range r.Protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: p.Metadata})
	}
	err = c.awaitHeld(ctx, r.GroupMember, r.RebalanceTimeout, holdsJoin, func(conn *Conn) error {
		resp, err := Send[*kmsg.JoinGroupResponse](conn, req, 5)
		if err != nil {
			return err
		}
		if code := kafka.Code(resp.ErrorCode); code == kafka.NoError || code == kafka.MemberIDRequired {
			joined = Joined{MemberID: resp.MemberID, LeaderID: resp.LeaderID, Generation: resp.Generation, Protocol: orEmpty(resp.Protocol)}
		}
		for _, m := range resp.Members {
			joined.Members = append(joined.Members, MemberInfo{ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), Metadata: m.ProtocolMetadata})
		}
		return CodeError(resp.ErrorCode)
	})
	return joined, err
}

// SyncGroup gets a member's assignment, which may take up to wait.
// The leader brings everyone's, by member id.
func (c *Cluster) SyncGroup(ctx context.Context, m GroupMember, plan map[string][]byte, wait time.Duration) (assignment []byte, err error) {
	req := &kmsg.SyncGroupRequest{Group: m.Group, Generation: m.Generation, MemberID: m.ID, InstanceID: m.instanceID()}
	for _, id := range slices.Sorted(maps.Keys(plan)) {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: plan[id]})
	}
	err = c.awaitHeld(ctx, m, wait, holdsSync, func(conn *Conn) error {
		resp, err := Send[*kmsg.SyncGroupResponse](conn, req, 3)
		if err != nil {
			return err
		}
		assignment = resp.MemberAssignment
		return CodeError(resp.ErrorCode)
	})
	return assignment, err
}

// Heartbeat tries once to renew a member's session.
func (c *Cluster) Heartbeat(ctx context.Context, m GroupMember) error {
	req := &kmsg.HeartbeatRequest{Group: m.Group, Generation: m.Generation, MemberID: m.ID, InstanceID: m.instanceID()}
	return c.TryCoordinator(ctx, m.Group, 0, func(conn *Conn) error {
		resp, err := Send[*kmsg.HeartbeatResponse](conn, req, 3)
		if err != nil {
			return err
		}
		return CodeError(resp.ErrorCode)
	})
}

// LeaveGroup takes a member out of its group. It is no error if it is not there.
func (c *Cluster) LeaveGroup(ctx context.Context, group, memberID string) error {
	err := c.OnCoordinator(ctx, group, func(conn *Conn) error {
		resp, err := Send[*kmsg.LeaveGroupResponse](conn, &kmsg.LeaveGroupRequest{Group: group, MemberID: memberID}, 2)
		if err != nil {
			return err
		}
		return CodeError(resp.ErrorCode)
	})
	if isAny(err, kafka.UnknownMemberID, kafka.GroupIDNotFound) {
		return nil
	}
	return err
}

// GroupInfo is the coordinator's account of a group.
type GroupInfo struct {
	State, ProtocolType, Protocol string
	Members                       []MemberInfo
}

// DescribeGroup asks a group's coordinator about it: see MayKnowGroup.
func (c *Cluster) DescribeGroup(ctx context.Context, group string) (info GroupInfo, err error) {
	err = c.OnCoordinator(ctx, group, func(conn *Conn) (err error) {
		info, err = conn.DescribeGroup(group)
		return err
	})
	return info, err
}

// DescribeGroup is for a connection to the group's coordinator.
func (c *Conn) DescribeGroup(group string) (GroupInfo, error) {
	resp, err := Send[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Groups: []string{group}}, 4)
	if err != nil {
		return GroupInfo{}, err
	}
	if len(resp.Groups) != 1 {
		return GroupInfo{}, errors.New("the coordinator left the group out of its answer")
	}
	g := resp.Groups[0]
	info := GroupInfo{State: g.State, ProtocolType: g.ProtocolType, Protocol: g.Protocol}
	for _, m := range g.Members {
		info.Members = append(info.Members, MemberInfo{
			ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), Metadata: m.ProtocolMetadata,
			ClientID: m.ClientID, Host: m.ClientHost, Assignment: m.MemberAssignment,
		})
	}
	return info, CodeError(g.ErrorCode)
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
