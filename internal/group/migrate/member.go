package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// An old file has no session.timeout.ms, so ZooKeeper's serves, within the
	// limits that every release of the broker allows by default.
	minSession, maxSession = 6 * time.Second, 30 * time.Second
	maxHeartbeat           = time.Second
	// arrival is how long the others may take to join after a switch.
	arrival = 10 * time.Second
)

// Sides is what a Member needs beside its ZooKeeper membership.
type Sides struct {
	Cluster *broker.Cluster
	// ZooKeeperStore serves under ZooKeeper membership, wherever it keeps offsets.
	ZooKeeperStore group.Store
	Coordinator    kafkamember.Options
	// KafkaStore returns the store for a member under the coordinator, or for nil.
	KafkaStore func(kafkaoffsets.Member) group.Store
}

// Member is a group.Membership and a group.Store that follow the marker.
type Member struct {
	opts     zkmember.Options // with the connector's own Events
	zk       *zkmember.Member
	sides    Sides
	nudged   chan struct{} // makes follow look again
	stop     context.CancelFunc
	follower sync.WaitGroup

	mu      sync.Mutex // guards the next five; only the connector's loop writes the last three
	view    view
	doubted bool // Kafka has shown that view is out of date, and ZooKeeper is out of reach
	side    side
	kafka   *kafkamember.Member // on kafkaSide
	store   group.Store         // on kafkaSide

	// Only the connector's loop touches the rest.
	sub   group.Subscription
	held  int  // claims that are not released
	moved bool // the member has left a side since it subscribed
}

var (
	_ group.Membership = (*Member)(nil)
	_ group.Store      = (*Member)(nil)
)

// Open connects to ZooKeeper and reads the marker. Start must follow before any
// call but Session and Close.
func Open(ctx context.Context, storage znodes.Storage, opts zkmember.Options) (*Member, error) {
	m := &Member{opts: opts, nudged: make(chan struct{}, 1), stop: func() {}}
	opts.Features = []string{feature, storageFeature + string(storage)}
	opts.ZooKeeper.OnEvent = m.onEvent
	opts.Reword = m.rewordSession
	opts.OnExpiry = func() {
		if m.current() != kafkaSide {
			m.opts.OnExpiry()
		}
	}
	var err error
	if m.zk, err = zkmember.Open(ctx, opts); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(opts.ZooKeeper.ConnectTimeout, minSession))
	defer cancel()
	for {
		if _, _, err = m.look(ctx); err == nil {
			return m, nil
		}
		if !errors.Is(err, zksession.ErrEnded) {
			return nil, errors.Join(fmt.Errorf("read %s: %w", opts.Group.Marker(), err), m.zk.Close(ctx))
		}
	}
}

// Start begins to follow the marker. The cluster must stay open until Close.
func (m *Member) Start(sides Sides) {
	opts := &sides.Coordinator
	opts.SessionTimeout = min(max(m.opts.ZooKeeper.SessionTimeout, minSession), maxSession)
	opts.HeartbeatInterval, opts.FastHeartbeatFor = maxHeartbeat, arrival
	opts.UserData = []byte(feature + " " + m.opts.ConsumerID)
	m.sides = sides
	var life context.Context
	life, m.stop = context.WithCancel(context.Background())
	m.follower.Go(func() { m.follow(life) })
}

// Session returns the present ZooKeeper session, waiting for one if need be.
func (m *Member) Session(ctx context.Context) (*zksession.Session, error) { return m.zk.Session(ctx) }

func (m *Member) current() side {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.side
}

// wanted returns the side that the member should be on, and why.
func (m *Member) wanted() (side, view) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doubted || m.view.unknown != nil {
		return neither, m.view
	}
	return sideOf(m.view.Phase), m.view
}

func (m *Member) setSide(s side, member *kafkamember.Member, store group.Store) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.side, m.kafka, m.store = s, member, store
}

// membership is the side that the member is on, or nil.
func (m *Member) membership() group.Membership {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch m.side {
	case zooKeeperSide:
		return m.zk
	case kafkaSide:
		return m.kafka
	}
	return nil
}

// Join enters the side that the marker names. Between sides it only notes the
// subscription.
func (m *Member) Join(ctx context.Context, sub group.Subscription) error {
	m.moved = m.moved && sub.Pattern == m.sub.Pattern && maps.Equal(sub.Streams, m.sub.Streams)
	m.sub = sub
	want, v := m.wanted()
	if m.side != want && m.side != neither && m.held == 0 { // the group moved while this member was withdrawn
		if err := m.leave(ctx); err != nil {
			return err
		}
	}
	if present := m.membership(); present != nil {
		return present.Join(ctx, sub)
	}
	return m.enter(ctx, want, v, (*kafkamember.Member).Join)
}

func (m *Member) enter(ctx context.Context, s side, v view, join func(*kafkamember.Member, context.Context, group.Subscription) error) error {
	switch s {
	case zooKeeperSide:
		if err := m.zk.Join(ctx, m.sub); err != nil {
			return err
		}
		m.setSide(s, nil, nil)
	case kafkaSide:
		opts := m.sides.Coordinator
		opts.Baseline = v.Baseline
		member := kafkamember.New(m.sides.Cluster, opts, m.opts.Events)
		m.setSide(s, member, m.sides.KafkaStore(member))
		if err := join(member, ctx, m.sub); err != nil {
			return errors.Join(err, m.leave(context.WithoutCancel(ctx)))
		}
	}
	return nil
}

// leave needs every claim released.
func (m *Member) leave(ctx context.Context) error {
	defer m.nudge()
	if m.side == zooKeeperSide {
		err := m.zk.Leave(ctx)
		if err == nil {
			m.setSide(neither, nil, nil)
		}
		return err
	}
	defer m.setSide(neither, nil, nil) // without a goodbye, the session's expiry does the job
	return m.kafka.Close(ctx)
}

// Reconcile gives an empty target while the member holds anything on a side that the group is
// leaving. Then the member changes sides.
func (m *Member) Reconcile(ctx context.Context) (group.Target, error) {
	nothing := group.Target{Pending: true, ReleaseTimeout: m.opts.ReleaseTimeout}
	want, v := m.wanted()
	if m.side != want && m.side != neither {
		if m.held > 0 {
			return nothing, nil
		}
		m.moved = true
		if err := m.leave(ctx); err != nil {
			return nothing, err
		}
	}
	if m.side != zooKeeperSide {
		if err := m.zk.Leave(ctx); err != nil { // lets it drop the events of its session
			return nothing, err
		}
	}
	if m.side != want {
		if err := m.enter(ctx, want, v, (*kafkamember.Member).Start); err != nil {
			return nothing, err
		}
	}
	if want == neither {
		return nothing, nil
	}
	return m.membership().Reconcile(ctx)
}

// Claim takes partitions on the present side. ZooKeeper refuses them if the
// marker has changed since this member read it.
func (m *Member) Claim(ctx context.Context, shares group.Assignment) (claims []*group.Claim, err error) {
	want, v := m.wanted()
	switch {
	case want != m.side:
	case want == zooKeeperSide:
		claims, err = m.zk.ClaimIf(ctx, shares, zksession.CheckOp(m.opts.Group.Root(), v.fence))
	case want == kafkaSide:
		claims, err = m.kafka.Claim(ctx, shares)
		if errors.Is(err, kafkaoffsets.ErrSealed) {
			m.doubt()
		}
	}
	for _, claim := range claims {
		claim.Added = claim.Added || added(v.Marker, claim.TopicPartition, m.moved)
	}
	m.held += len(claims)
	return claims, err
}

// Release gives claims up on the present side, which they all belong to.
func (m *Member) Release(ctx context.Context, claims []*group.Claim) error {
	m.held -= len(claims)
	if present := m.membership(); present != nil {
		return present.Release(ctx, claims)
	}
	return nil
}

// Withdraw leaves the group on the present side, until the next Join.
func (m *Member) Withdraw(ctx context.Context) error {
	m.held = 0
	if present := m.membership(); present != nil {
		return present.Withdraw(ctx)
	}
	return nil
}

// Partitions asks ZooKeeper only while the group depends on it anyway.
func (m *Member) Partitions(ctx context.Context, topic string) ([]int32, error) {
	if _, v := m.wanted(); v.Phase.Switched() {
		return m.sides.Cluster.Partitions(ctx, topic)
	}
	return m.zk.Partitions(ctx, topic)
}

// MemberID is the coordinator's name for the member while it has one, and
// otherwise the consumer id.
func (m *Member) MemberID() string {
	if present := m.membership(); present != nil {
		return cmp.Or(present.MemberID(), m.opts.ConsumerID)
	}
	return m.opts.ConsumerID
}

// Close leaves whichever side the member is on.
func (m *Member) Close(ctx context.Context) (err error) {
	m.stop()
	if m.side == kafkaSide {
		err = m.kafka.Close(ctx)
	}
	m.follower.Wait()
	return errors.Join(err, m.zk.Close(ctx))
}

// offsetStore is the present side's store or, between sides, the one that counts.
// A claim of an earlier side is lost, so any store refuses it.
func (m *Member) offsetStore() group.Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.side == kafkaSide:
		return m.store
	case m.side == neither && m.view.Phase.Switched():
		return m.sides.KafkaStore(nil)
	}
	return m.sides.ZooKeeperStore
}

// Read returns stored offsets. Here or in Claim, a member that is cut off from
// ZooKeeper learns of a rollback.
func (m *Member) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	m.mu.Lock()
	doubted := m.doubted
	m.mu.Unlock()
	if doubted {
		return group.Unread(partitions, kafkaoffsets.ErrSealed)
	}
	stored := m.offsetStore().Read(ctx, partitions)
	if _, err := group.Offsets(stored); errors.Is(err, kafkaoffsets.ErrSealed) {
		m.doubt()
	}
	return stored
}

// Commit writes to the present side's store.
func (m *Member) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	return m.offsetStore().Commit(ctx, offsets)
}

// Expires reports whether the present side's offsets do.
func (m *Member) Expires() bool { return m.offsetStore().Expires() }

// Sealed reports whether commits to Kafka under ZooKeeper membership must keep
// up the seal of a rollback.
func (m *Member) Sealed() bool {
	_, v := m.wanted()
	return v.Exists
}
