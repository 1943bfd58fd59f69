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
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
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
	// Reword, if set, may change each problem with the session before it is listed.
	// It is called from any goroutine.
	Reword func(problem.Problem) problem.Problem
}

// Member implements group.Membership.
type Member struct {
	opts Options
	life context.Context
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	session *session      // nil between sessions
	changed chan struct{} // closed when session changes

	// Only the connector's loop touches the rest.
	sub     group.Subscription
	joined  int64 // the zxid of the first registration under sub
	matcher topicfilter.Matcher
	auditor auditor
	blocked blocked
}

// Open connects to ZooKeeper. The member is not in the group before Join.
func Open(ctx context.Context, opts Options) (*Member, error) {
	s, err := dial(ctx, opts)
	if err != nil {
		return nil, err
	}
	// Registering would create a misspelt chroot, and then wait in it for ever.
	if err := s.zk.RequireChroot(ctx); errors.Is(err, zksession.ErrNoChroot) {
		s.close()
		return nil, err
	}
	m := &Member{opts: opts, session: s, changed: make(chan struct{}), done: make(chan struct{})}
	m.life, m.stop = context.WithCancel(context.Background())
	go m.keepSession(s)
	return m, nil
}

// MemberID returns the consumer id.
func (m *Member) MemberID() string { return m.opts.ConsumerID }

// Session returns the present session, waiting for one if need be. The claims
// of all earlier sessions are lost by then.
func (m *Member) Session(ctx context.Context) (*zksession.Session, error) {
	s, err := m.awaitSession(ctx)
	if err != nil {
		return nil, err
	}
	return s.zk, nil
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

// Close ends the session. The registration goes no sooner than the owner nodes,
// so a peer that hears of the leave finds the partitions free.
func (m *Member) Close(ctx context.Context) (err error) {
	if s := m.current(); s != nil {
		err = m.releaseBeforeClose(ctx, s)
	}
	m.stop()
	<-m.done
	m.forgetGroup()
	return err
}

func (m *Member) current() *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.session
}

func (m *Member) setSession(s *session) {
	m.mu.Lock()
	m.session = s
	close(m.changed)
	m.changed = make(chan struct{})
	m.mu.Unlock()
	m.opts.Events.Wake()
}

func (m *Member) awaitSession(ctx context.Context) (*session, error) {
	for {
		m.mu.Lock()
		s, changed := m.session, m.changed
		m.mu.Unlock()
		if s != nil && s.zk.Err() == nil {
			return s, nil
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

// keepSession holds a session open until Close.
func (m *Member) keepSession(s *session) {
	defer close(m.done)
	for s != nil {
		m.renew(s)
		s.lease.End()
		m.setSession(nil)
		if err := s.zk.Err(); errors.Is(err, zksession.ErrExpired) {
			m.opts.OnExpiry()
			m.raiseSession(keyExpired, fmt.Errorf("session %#x: %w; this member has lost its partitions and will join again", s.zk.ID(), err))
		}
		s.close()
		s = m.redial()
		m.opts.Events.Problems.Replace(keysSession, nil)
	}
}

// redial returns nil once the member is closed.
func (m *Member) redial() *session {
	for m.life.Err() == nil {
		s, err := dial(m.life, m.opts)
		if err == nil {
			m.setSession(s)
			return s
		}
		if m.life.Err() == nil {
			m.raiseSession(keyDial, fmt.Errorf("still trying: %w", err))
		}
		retry.Sleep(m.life, redialPause)
	}
	return nil
}
