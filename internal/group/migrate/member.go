package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

const (
	// An old file has no session.timeout.ms, so ZooKeeper's serves, within the
	// limits that every release of the broker allows by default.
	minSession, maxSession = 6 * time.Second, 30 * time.Second
	heartbeatInterval      = time.Second
	// arrival is how long members may take to join the new side.
	arrival = 10 * time.Second
)

// Member is a group.Membership and a group.Store that follow the marker.
type Member struct {
	opts     Options
	sides    Sides
	reread   retry.Signal // makes follow read the marker again
	stop     context.CancelFunc
	follower sync.WaitGroup

	mu      sync.Mutex // guards the next three
	marker  markerReading
	recheck bool // Kafka has shown that marker is out of date, and ZooKeeper is out of reach
	present presence

	noted map[kafka.TopicPartition]*group.Claim // belongs to Commit; see noteCommitted

	// Only the connector's loop touches the rest, and only it changes present.
	sub          group.Subscription
	claims       int  // those that are not released
	withdrawn    bool // until the next Join
	changedSides bool // since the member subscribed
}

// presence is the side that a member is on. The zero value is neither.
type presence struct {
	side       side
	membership group.Membership
	store      group.Store
}

var (
	_ group.Membership = (*Member)(nil)
	_ group.Store      = (*Member)(nil)
)

// Open builds the sides, reads the marker and begins to follow it. If it fails
// after that, it closes the ZooKeeper membership.
func Open(ctx context.Context, opts Options, build func(Hooks) (Sides, error)) (*Member, error) {
	m, err := open(ctx, opts, build)
	if err != nil {
		return nil, err
	}
	var life context.Context
	life, m.stop = context.WithCancel(context.Background())
	m.follower.Go(func() { m.follow(life) })
	return m, nil
}

func open(ctx context.Context, opts Options, build func(Hooks) (Sides, error)) (m *Member, err error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	m = &Member{opts: opts, reread: retry.NewSignal(), stop: func() {}, noted: map[kafka.TopicPartition]*group.Claim{}}
	m.sides, err = build(Hooks{
		Features:         []string{feature, storageFeature + string(opts.Storage), assignorsFeature + strings.Join(opts.Assignors, ",")},
		OnEvent:          m.onEvent,
		UnderCoordinator: func() bool { return m.now().side == kafkaSide },
		Reword:           m.reword,
		Sealed:           func() bool { _, marker := m.wanted(); return marker.Exists },
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := retry.WithSilenceTimeout(ctx, cmp.Or(opts.ZooKeeper.ConnectTimeout, minSession))
	defer cancel()
	for {
		if _, _, err = m.readMarker(ctx); err == nil {
			return m, nil
		}
		if !errors.Is(err, zksession.ErrEnded) {
			return nil, errors.Join(fmt.Errorf("read %s: %w", opts.Group.Marker(), err), m.sides.ZooKeeper.Close(ctx))
		}
	}
}

func (m *Member) now() presence {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.present
}

func (m *Member) setPresence(p presence) {
	m.mu.Lock()
	m.present = p
	m.mu.Unlock()
	m.reread.Send() // the last to leave takes the next step at once
}

// wanted returns the side that the group is on, and the reading that says so.
func (m *Member) wanted() (side, markerReading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recheck || m.marker.unknown != nil {
		return neither, m.marker
	}
	return sideOf(m.marker.Phase), m.marker
}

// changeSides leaves and enters sides until the member must drain, serve or
// wait. With await, entering the coordinator's group waits for an assignment.
func (m *Member) changeSides(ctx context.Context, await bool) (action memberAction, entered bool, err error) {
	want, marker := m.wanted()
	if m.withdrawn {
		want = neither
	}
	for err == nil {
		switch action = (memberState{m.present.side, m.claims}).next(want); action {
		case leave:
			m.changedSides = m.changedSides || !m.withdrawn
			err = m.leave(ctx)
		case enter:
			entered, err = true, m.enter(ctx, want, marker, await)
		default:
			return action, entered, nil
		}
	}
	return wait, false, err
}

func (m *Member) enter(ctx context.Context, s side, marker markerReading, await bool) error {
	if s == zooKeeperSide {
		err := m.sides.ZooKeeper.Join(ctx, m.sub)
		if err == nil {
			m.setPresence(presence{s, m.sides.ZooKeeper, m.sides.Store})
		}
		return err
	}
	membership, store := m.sides.NewCoordinator(CoordinatorOptions{
		SessionTimeout:    min(max(m.opts.ZooKeeper.SessionTimeout, minSession), maxSession),
		HeartbeatInterval: heartbeatInterval,
		FastHeartbeatFor:  arrival,
		UserData:          userData(m.opts.ConsumerID),
		Baseline:          marker.Baseline,
	})
	m.setPresence(presence{s, membership, store})
	join := membership.Start
	if await {
		join = membership.Join
	}
	if err := join(ctx, m.sub); err != nil {
		defer m.setPresence(presence{})
		return errors.Join(err, membership.Close(context.WithoutCancel(ctx)))
	}
	return nil
}

func (m *Member) leave(ctx context.Context) error {
	if m.present.side == zooKeeperSide {
		err := m.sides.ZooKeeper.Leave(ctx)
		if err == nil {
			m.setPresence(presence{})
		}
		return err
	}
	defer m.setPresence(presence{}) // without a goodbye, the session's expiry does the job
	return m.present.membership.Close(ctx)
}

// Join enters the side that the marker names. Between sides it only notes the
// subscription.
func (m *Member) Join(ctx context.Context, sub group.Subscription) error {
	m.changedSides = m.changedSides && sub.Pattern == m.sub.Pattern && maps.Equal(sub.Streams, m.sub.Streams)
	m.sub, m.withdrawn = sub, false
	action, entered, err := m.changeSides(ctx, true)
	if entered || action == wait {
		return err
	}
	return m.present.membership.Join(ctx, sub)
}

// Reconcile gives an empty target while the member has claims on a side that
// the group is leaving. Once they are released, the member changes sides.
func (m *Member) Reconcile(ctx context.Context) (group.Target, error) {
	action, _, err := m.changeSides(ctx, false)
	if err == nil && m.present.side != zooKeeperSide {
		err = m.sides.ZooKeeper.Leave(ctx) // drops the session's events
	}
	if err != nil || action != serve {
		return group.Target{Pending: true, ReleaseTimeout: m.opts.ReleaseTimeout}, err
	}
	return m.present.membership.Reconcile(ctx)
}

// Claim takes partitions on the present side. ZooKeeper refuses them if the
// marker has changed since this member read it.
func (m *Member) Claim(ctx context.Context, assignment group.Assignment) (claims []*group.Claim, err error) {
	want, marker := m.wanted()
	switch {
	case want != m.present.side:
	case want == zooKeeperSide:
		claims, err = m.sides.ZooKeeper.ClaimIf(ctx, assignment, zksession.CheckOp(m.opts.Group.Root(), marker.groupVersion))
	case want == kafkaSide:
		if claims, err = m.present.membership.Claim(ctx, assignment); errors.Is(err, errSealed) {
			m.foundSeal()
		}
	}
	for _, claim := range claims {
		claim.Added = claim.Added || added(marker.Marker, claim.TopicPartition, m.changedSides)
	}
	m.claims += len(claims)
	return claims, err
}

// Release gives claims up on the present side, which they all belong to.
func (m *Member) Release(ctx context.Context, claims []*group.Claim) error {
	if m.claims = max(m.claims-len(claims), 0); m.present.side == neither {
		return nil
	}
	return m.present.membership.Release(ctx, claims)
}

// Withdraw leaves the present side, and enters none until the next Join. The
// member still follows the marker, and helps a migration along.
func (m *Member) Withdraw(ctx context.Context) error {
	m.withdrawn, m.claims = true, 0
	if m.present.side == zooKeeperSide { // Leave would not free the claims that are left
		if err := m.sides.ZooKeeper.Withdraw(ctx); err != nil {
			return err
		}
	}
	_, _, err := m.changeSides(ctx, false)
	return err
}

// Partitions asks ZooKeeper only while the group depends on it anyway.
func (m *Member) Partitions(ctx context.Context, topic string) ([]int32, error) {
	if _, marker := m.wanted(); marker.Phase.Switched() {
		return m.sides.Cluster.Partitions(ctx, topic)
	}
	return m.sides.ZooKeeper.Partitions(ctx, topic)
}

// MemberID is the coordinator's name for the member while it has one, and
// otherwise the consumer id.
func (m *Member) MemberID() string {
	if p := m.now(); p.side != neither {
		return cmp.Or(p.membership.MemberID(), m.opts.ConsumerID)
	}
	return m.opts.ConsumerID
}

// Close leaves whichever side the member is on.
func (m *Member) Close(ctx context.Context) (err error) {
	m.stop()
	if p := m.now(); p.side == kafkaSide {
		err = p.membership.Close(ctx)
	}
	m.follower.Wait()
	m.opts.Events.Problems.Replace(problemKey, nil)
	return errors.Join(err, m.sides.ZooKeeper.Close(ctx))
}
