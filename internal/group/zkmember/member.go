// Package zkmember is group membership through ZooKeeper, as a peer of the JVM
// consumer: the same registration, the same assignment, the same owner nodes.
//
// A Member keeps one session at a time, renews its lease, and dials again when
// it ends. All else happens in calls from the connector's loop, on a watched
// copy of the group's nodes that belongs to the session.
package zkmember

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Options configure a Member.
type Options struct {
	ZooKeeper  zksession.Options
	Group      znodes.Group
	ConsumerID string
	// Features go into the registration.
	Features        []string
	Rule            assign.Rule
	ExcludeInternal bool
	ReleaseTimeout  time.Duration
	// PeerBackoff and PeerRetries are rebalance.backoff.ms and
	// rebalance.max.retries, which JVM peers are taken to share.
	PeerBackoff time.Duration
	PeerRetries int
	Events      group.Events
	// OnExpiry is called for each session that ends other than by Close.
	OnExpiry func()
}

// Member implements group.Membership.
type Member struct {
	opts Options
	life context.Context
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	term    *term         // nil between sessions
	changed chan struct{} // closed when term changes

	// Only the connector's loop touches the rest.
	sub     group.Subscription
	joined  int64 // the zxid of the first registration under sub
	auditor auditor
}

// Open connects to ZooKeeper. The member is not in the group before Join.
func Open(ctx context.Context, opts Options) (*Member, error) {
	t, err := dial(ctx, opts)
	if err != nil {
		return nil, err
	}
	// Registering would create a misspelt chroot, and then wait in it for ever.
	if exists, _, err := t.zk.Exists(ctx, "/"); err == nil && !exists {
		t.lease.End()
		t.zk.Close()
		return nil, fmt.Errorf("the chroot %s does not exist in ZooKeeper: zookeeper.connect must end in the same path as the brokers' own", t.zk.Ensemble().Chroot)
	}
	m := &Member{opts: opts, term: t, changed: make(chan struct{}), done: make(chan struct{})}
	m.life, m.stop = context.WithCancel(context.Background())
	go m.keep(t)
	return m, nil
}

// MemberID returns the consumer id.
func (m *Member) MemberID() string { return m.opts.ConsumerID }

// Session returns the present session, waiting for one if need be. The claims
// of all earlier sessions are lost by then.
func (m *Member) Session(ctx context.Context) (*zksession.Session, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	return t.zk, nil
}

// Partitions reads a topic's node.
func (m *Member) Partitions(ctx context.Context, topic string) ([]int32, error) {
	s, err := m.Session(ctx)
	if err != nil {
		return nil, err
	}
	partitions, err := znodes.Partitions(ctx, s, topic)
	return partitions[topic], err
}

// Close ends the session, which removes the owner nodes and the registration
// at once: a peer that hears of the leave finds the partitions free.
func (m *Member) Close(context.Context) error {
	m.stop()
	<-m.done
	m.auditor.stop()
	return nil
}

func (m *Member) current() *term {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.term
}

func (m *Member) setTerm(t *term) {
	m.mu.Lock()
	m.term = t
	close(m.changed)
	m.changed = make(chan struct{})
	m.mu.Unlock()
	m.opts.Events.Wake()
}

func (m *Member) awaitTerm(ctx context.Context) (*term, error) {
	for {
		m.mu.Lock()
		t, changed := m.term, m.changed
		m.mu.Unlock()
		if t != nil && t.zk.Err() == nil {
			return t, nil
		}
		select {
		case <-changed:
		case <-m.life.Done():
			return nil, zksession.ErrEnded
		case <-ctx.Done():
			return nil, fmt.Errorf("no session with ZooKeeper at %s: %w", m.opts.ZooKeeper.Connect, ctx.Err())
		}
	}
}

// redialPause keeps a server that refuses at once from being hammered.
const redialPause = 200 * time.Millisecond

// keep holds a session open until Close.
func (m *Member) keep(t *term) {
	defer close(m.done)
	for t != nil {
		t.renew(m.life, m.opts.Group.Member(m.opts.ConsumerID))
		t.lease.End()
		m.setTerm(nil)
		if err := t.zk.Err(); errors.Is(err, zksession.ErrExpired) {
			m.opts.OnExpiry()
			m.opts.Events.Report(fmt.Errorf("session %#x: %w; this member has lost its partitions and will join again", t.zk.ID(), err))
		}
		t.zk.Close()
		t = m.redial()
	}
}

// redial returns nil once the member is closed.
func (m *Member) redial() *term {
	for m.life.Err() == nil {
		t, err := dial(m.life, m.opts)
		if err == nil {
			m.setTerm(t)
			return t
		}
		if m.life.Err() == nil {
			m.opts.Events.Report(fmt.Errorf("still trying: %w", err))
		}
		select {
		case <-time.After(redialPause):
		case <-m.life.Done():
		}
	}
	return nil
}
