package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// The coordinator stores all subscriptions and assignments as one message, and
// calls one that is too large an unknown error. That is taken to be the cause if
// the leader counts largeGroup bytes, or a follower largeSubscription of its own.
const largeGroup, largeSubscription = 512 << 10, 8 << 10

var errTooLarge = errors.New("the coordinator cannot store the group")

// runAttempt makes one attempt to get into the next generation.
func (m *Member) runAttempt(ctx context.Context, d *driver, a *attempt) {
	g, sent, incomplete, err := m.joinAndSync(ctx, d, a)
	wanted := false
	m.update(func(now time.Time) {
		if wanted = m.state.attempting(a.number); !wanted {
			return
		}
		if err == nil {
			m.last, m.hasRead = g, true
			if incomplete {
				m.state.rebalance(now, "the assignment from before the restart leaves partitions unread")
			}
			m.state.synced(now, a.number, sent, spread(g.partitions, m.state.assignment, g.view.sub.Pattern, g.view.streams))
		} else {
			err = m.explain(err)
			mendable := m.state.canTryOtherSession(err)
			// A newcomer that makes the group too large gives up, so that the others can read.
			if m.state.failed(now, a.number, err); mendable || !permanent(err) && !errors.Is(err, errTooLarge) {
				return
			}
		}
		if d.awaited {
			d.awaited = false
			d.first <- err
		}
	})
	if wanted && err == nil {
		m.opts.Logger.Info("joined the group", "member", m.MemberID(), "generation", g.id, "partitions", len(g.partitions), "session", a.sessionTimeout)
	}
}

// explain adds the remedy to a refusal that has one.
func (m *Member) explain(err error) error {
	switch code, _ := errors.AsType[kafka.Code](err); code {
	case kafka.InvalidSessionTimeout:
		return fmt.Errorf("session.timeout.ms=%d is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms: %w", m.opts.SessionTimeout.Milliseconds(), err)
	case kafka.InconsistentGroupProtocol:
		return fmt.Errorf("the other members do not offer partition.assignment.strategy %v: %w", m.opts.Strategies, err)
	case kafka.FencedInstanceID:
		return fmt.Errorf("another process has joined with group.instance.id=%s, and this one waits until that has gone; give each its own: %w", m.opts.InstanceID, err)
	}
	return err
}

// joinAndSync also returns when it sent the SyncGroup, and whether a static
// member has come back to an assignment that no longer fits.
func (m *Member) joinAndSync(ctx context.Context, d *driver, a *attempt) (g *generation, sent time.Time, incomplete bool, err error) {
	v, own, err := m.prepare(ctx, a)
	if err != nil {
		return nil, sent, false, err
	}
	joined, err := m.sendJoin(ctx, d, a, own)
	if err != nil {
		return nil, sent, false, err
	}
	var plan map[string][]byte
	leads := joined.LeaderID == joined.MemberID
	if leads {
		if plan, err = m.lead(ctx, joined, v); err != nil {
			return nil, sent, false, err
		}
	}
	as := a.as
	as.ID, as.Generation = joined.MemberID, joined.Generation
	sent = time.Now()
	data, err := m.cluster.SyncGroup(ctx, as, plan, a.rebalanceTimeout)
	if errors.Is(err, kafka.UnknownServerError) {
		err = blameSize(err, joined, plan, len(own.encode(joined.Protocol)))
	}
	if err != nil {
		return nil, sent, false, err
	}
	partitions, news, err := decodeAssignment(data, own.topics)
	if err != nil {
		return nil, sent, false, err
	}
	m.mu.Lock()
	m.baseline.learn(news)
	m.mu.Unlock()
	incomplete = a.as.InstanceID != "" && a.as.ID == "" && !leads && !m.stillFits(ctx, v, partitions)
	return &generation{id: joined.Generation, view: v, partitions: partitions}, sent, incomplete, nil
}

// prepare looks at the topics, and returns what to tell the leader.
func (m *Member) prepare(ctx context.Context, a *attempt) (view, subscriber, error) {
	m.mu.Lock()
	sub, last, hasRead := m.sub, m.last, m.hasRead
	m.mu.Unlock()
	v, err := m.readTopics(ctx, sub, nil)
	if err != nil {
		return v, subscriber{}, err
	}
	if permanent(v.fault) && !hasRead {
		return v, subscriber{}, v.fault
	}
	m.noteTopics(ctx, v.fault, false)
	own := subscriber{
		topics: v.topics(), rack: m.opts.Rack, owned: a.owned, generation: a.as.Generation,
		note: note{Baseline: m.updateBaseline(v), UserData: m.opts.UserData, After: max(a.as.Generation, 0)},
	}
	if last != nil {
		own.previous, own.previousGeneration = last.partitions, last.id
	}
	return v, own, nil
}

func (m *Member) sendJoin(ctx context.Context, d *driver, a *attempt, own subscriber) (joined broker.Joined, err error) {
	features, err := m.cluster.GroupFeatures(ctx, m.opts.GroupID)
	if err != nil {
		return joined, err
	}
	static := a.as.InstanceID != ""
	if static && !features.StaticMembers {
		return joined, fmt.Errorf("%w: group.instance.id needs Kafka 2.3 or later", broker.ErrUnsupported)
	}
	req := broker.JoinRequest{GroupMember: a.as, SessionTimeout: a.sessionTimeout, RebalanceTimeout: a.rebalanceTimeout, ProtocolType: protocolType}
	for _, name := range m.opts.Strategies {
		req.Protocols = append(req.Protocols, broker.GroupProtocol{Name: name, Metadata: own.encode(name)})
	}
	if a.as.ID == "" && !static {
		joined, err = m.joinAsNewcomer(ctx, d, req, features)
	} else {
		joined, err = m.cluster.JoinGroup(ctx, req)
	}
	m.update(func(now time.Time) {
		if err == nil {
			m.state.joined(now, a.number, joined.MemberID, joined.Generation, features)
		}
		if m.state.named(joined.MemberID); err == nil && !m.state.attempting(a.number) {
			err = context.Canceled
		}
	})
	return joined, err
}

// lead works out everyone's assignment, and adds the group's topics to v.
func (m *Member) lead(ctx context.Context, joined broker.Joined, v view) (map[string][]byte, error) {
	assign := assignors[joined.Protocol]
	if assign == nil {
		return nil, fmt.Errorf("the coordinator chose the strategy %q, which we did not offer", joined.Protocol)
	}
	members, oldest := make([]subscriber, len(joined.Members)), baseline{}
	for i, member := range joined.Members {
		s, err := decodeSubscription(joined.Protocol, member.Metadata)
		if err != nil {
			m.events.Problems.Tell(problem.Problem{Kind: problem.Notice, Err: fmt.Errorf("member %s of group %q gets no partitions: %w", member.ID, m.opts.GroupID, err)})
		}
		s.id, s.instanceID = member.ID, member.InstanceID
		members[i] = s
		for _, topic := range s.topics {
			if _, ok := oldest[topic]; !ok {
				oldest[topic] = math.MaxInt32
			}
		}
		oldest.lower(s.note.Baseline)
	}
	topics := slices.AppendSeq([]string{}, maps.Keys(oldest))
	meta, err := m.cluster.Metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		v.counts[topic] = len(meta.Partitions[topic])
		switch {
		case oldest[topic] < math.MaxInt32:
		case v.counts[topic] > 0:
			oldest[topic] = int32(v.counts[topic])
		default:
			delete(oldest, topic)
		}
	}
	slices.SortFunc(members, compareSubscribers)
	plan := make(map[string][]byte, len(members))
	for i, partitions := range assign(members, meta.Partitions) {
		plan[members[i].id] = encodeAssignment(partitions, members[i].news(oldest))
	}
	return plan, nil
}

// blameSize names the limit on a group's size, if the group may have reached it.
func blameSize(err error, joined broker.Joined, plan map[string][]byte, ownSize int) error {
	total := 0
	for _, member := range joined.Members {
		total += len(member.Metadata) + len(plan[member.ID])
	}
	size := fmt.Sprintf("each member that lists these topics adds %d bytes", ownSize)
	if total > 0 {
		size = fmt.Sprintf("its %d members take %d bytes", len(joined.Members), total)
	}
	limit := "all subscriptions and assignments must fit one message of " + broker.OffsetsTopic +
		" (max.message.bytes, 1 MB by default); raise that, or use fewer members or topics"
	if total >= largeGroup || total == 0 && ownSize >= largeSubscription {
		return fmt.Errorf("%w: %s, and %s: %w", errTooLarge, size, limit, err)
	}
	return fmt.Errorf("%w (if the group is too large: %s, and %s)", err, size, limit)
}

// stillFits reports whether the assignment that a static member has come back to
// can stand. The coordinator hands it over without a rebalance, even if the
// subscription has changed since, or the member was due to start one.
func (m *Member) stillFits(ctx context.Context, v view, partitions []kafka.TopicPartition) bool {
	if slices.ContainsFunc(partitions, func(tp kafka.TopicPartition) bool { return v.streams[tp.Topic] == 0 }) {
		return false
	}
	d, err := Describe(ctx, m.cluster, m.opts.GroupID)
	if err != nil || d.State != Stable {
		return err == nil // a rebalance has begun, or the broker assigns and sees to it
	}
	assigned := map[string]int{}
	for _, member := range d.Members {
		for _, tp := range member.Partitions {
			assigned[tp.Topic]++
		}
	}
	return !slices.ContainsFunc(v.topics(), func(topic string) bool { return assigned[topic] < v.counts[topic] })
}
