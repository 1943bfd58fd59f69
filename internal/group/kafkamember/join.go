package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// join makes one attempt to get into the next generation.
func (m *Member) join(ctx context.Context) (g *generation, err error) {
	defer func() {
		if errors.Is(err, sarama.ErrUnknownMemberId) {
			m.setID("")
		}
	}()
	m.mu.Lock()
	sub := m.sub
	m.mu.Unlock()
	v, meta, err := m.look(ctx, sub, nil)
	if err != nil {
		return nil, err
	}
	// A running member goes on with its other topics, and watch reports this one.
	if err := v.refusal(meta); err != nil && !m.everJoined {
		return nil, err
	}
	subscription := encodeSubscription(v.topics(), note{Baseline: m.survey(v), UserData: m.opts.UserData, Partitions: v.partitions(), After: m.lastGeneration})
	joined, err := m.sendJoin(ctx, subscription)
	if err != nil {
		return nil, err
	}
	var plan []sarama.SyncGroupRequestAssignment
	if joined.LeaderId == joined.MemberId {
		if plan, err = m.lead(ctx, joined, v); err != nil {
			return nil, err
		}
	}
	assignment, sent, err := m.sendSync(ctx, joined, plan)
	if err != nil {
		return nil, err
	}
	partitions, n, err := decodeAssignment(assignment)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.baseline.lower(n.Baseline)
	m.mu.Unlock()
	m.everJoined, m.lastGeneration = true, joined.GenerationId
	return m.newGeneration(joined, v, partitions, sent), nil
}

func (m *Member) newGeneration(joined *sarama.JoinGroupResponse, v view, partitions []kafka.TopicPartition, synced time.Time) *generation {
	g := &generation{
		id: joined.GenerationId, memberID: joined.MemberId, view: v,
		shares: spread(partitions, v.sub.Pattern, v.streams),
		lease:  group.NewLease(),
		term:   term{session: m.opts.SessionTimeout, rebalance: m.opts.RebalanceTimeout},
		held:   map[kafka.TopicPartition]*group.Claim{},
	}
	if joined.Version == 0 { // before 0.10.1 the session timeout serves for both
		g.term.rebalance = m.opts.SessionTimeout
	}
	g.releaseLimit = g.term.rebalance - m.opts.HeartbeatInterval - m.opts.SessionTimeout/3
	g.open, g.end = context.WithCancel(context.Background())
	g.drained, g.finish = context.WithCancel(context.Background())
	g.term.note(synced, false)
	g.lease.Renew(g.term.until())
	return g
}

func (m *Member) sendJoin(ctx context.Context, subscription []byte) (resp *sarama.JoinGroupResponse, err error) {
	err = m.cluster.TryCoordinator(ctx, m.opts.GroupID, m.opts.RebalanceTimeout, func(conn *broker.Conn) error {
		version, err := conn.Pick(kmsg.JoinGroup, 4)
		if err != nil {
			return fmt.Errorf("group.membership=kafka needs Kafka 0.9 or later: %w", err)
		}
		req := &sarama.JoinGroupRequest{
			Version: version, GroupId: m.opts.GroupID, MemberId: m.MemberID(), ProtocolType: protocolType,
			SessionTimeout:   int32(m.opts.SessionTimeout.Milliseconds()),
			RebalanceTimeout: int32(m.opts.RebalanceTimeout.Milliseconds()),
		}
		for _, name := range m.opts.Strategies {
			req.AddGroupProtocol(name, subscription)
		}
		if resp, err = conn.JoinGroup(req); err != nil {
			return err
		}
		resp.Version = version
		switch resp.Err {
		case sarama.ErrNoError, sarama.ErrMemberIdRequired:
			m.setID(resp.MemberId)
		case sarama.ErrInvalidSessionTimeout:
			return fmt.Errorf("session.timeout.ms=%d is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms: %w", req.SessionTimeout, resp.Err)
		case sarama.ErrInconsistentGroupProtocol:
			return fmt.Errorf("the other members do not offer partition.assignment.strategy %v: %w", m.opts.Strategies, resp.Err)
		}
		return broker.CodeError(resp.Err)
	})
	return resp, err
}

// lead works out everyone's assignment, and adds the group's topics to v.
func (m *Member) lead(ctx context.Context, joined *sarama.JoinGroupResponse, v view) ([]sarama.SyncGroupRequestAssignment, error) {
	assign := assignors[joined.GroupProtocol]
	if assign == nil {
		return nil, fmt.Errorf("the coordinator chose the strategy %q, which we did not offer", joined.GroupProtocol)
	}
	members, notes, oldest := map[string][]string{}, map[string]note{}, baseline{}
	for _, member := range joined.Members {
		topics, n, err := decodeSubscription(member.Metadata)
		if err != nil {
			m.events.Report(fmt.Errorf("member %s of group %q gets no partitions: %w", member.MemberId, m.opts.GroupID, err))
		}
		members[member.MemberId], notes[member.MemberId] = topics, n
		for _, topic := range topics {
			if _, ok := oldest[topic]; !ok {
				oldest[topic] = math.MaxInt32
			}
		}
		oldest.lower(n.Baseline)
	}
	topics := slices.AppendSeq([]string{}, maps.Keys(oldest))
	meta, err := m.cluster.Metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		v.counts[topic] = len(meta.Partitions[topic])
	}
	shares := assign(members, meta.Partitions)
	var plan []sarama.SyncGroupRequestAssignment
	for id, n := range notes {
		var userData []byte
		// Only news is sent: while any assignment has user data, Kafka 4 turns
		// away consumers with group.protocol=consumer.
		lowered := maps.Clone(n.Baseline)
		if lowered.lower(oldest); !maps.Equal(lowered, n.Baseline) {
			userData = note{Baseline: lowered}.encode()
		}
		plan = append(plan, sarama.SyncGroupRequestAssignment{MemberId: id, Assignment: encodeAssignment(shares[id], userData)})
	}
	return plan, nil
}

func (m *Member) sendSync(ctx context.Context, joined *sarama.JoinGroupResponse, plan []sarama.SyncGroupRequestAssignment) (assignment []byte, sent time.Time, err error) {
	err = m.cluster.TryCoordinator(ctx, m.opts.GroupID, m.opts.RebalanceTimeout, func(conn *broker.Conn) error {
		version, err := conn.Pick(kmsg.SyncGroup, 2)
		if err != nil {
			return err
		}
		sent = time.Now()
		resp, err := conn.SyncGroup(&sarama.SyncGroupRequest{
			Version: version, GroupId: m.opts.GroupID, GenerationId: joined.GenerationId,
			MemberId: joined.MemberId, GroupAssignments: plan,
		})
		if err != nil {
			return err
		}
		assignment = resp.MemberAssignment
		return broker.CodeError(resp.Err)
	})
	return assignment, sent, err
}
