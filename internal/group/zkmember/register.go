package zkmember

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Join registers the member. It waits out a dead predecessor with the same id.
func (m *Member) Join(ctx context.Context, sub group.Subscription) error {
	first := m.sub.Streams == nil
	m.sub, m.joined = sub, 0
	if s := m.current(); s != nil {
		s.registration, s.plan, s.takenSince = s.registration[:0], nil, time.Time{}
	}
	if !first {
		return nil // the next round registers it
	}
	err := m.enter(ctx)
	if err != nil {
		// The node may have been written, and peers would keep a share for it.
		m.sub = group.Subscription{}
		if s := m.current(); s != nil && s.registration != nil {
			s.zk.Close()
		}
	}
	return err
}

// Leave removes the registration and keeps the session, so that Join can follow.
// Every claim must have been released. Out of the group, it does no I/O, unless
// a Withdraw has failed and left nodes behind.
func (m *Member) Leave(ctx context.Context) error {
	if s := m.current(); s != nil {
		if err := m.stayOut(ctx, s); err != nil {
			return err
		}
	}
	m.sub = group.Subscription{}
	m.forgetGroup()
	return nil
}

// Withdraw loses and frees every claim, and then removes the registration, so
// that a peer which hears of it finds the partitions free. The member stays out
// of the group, with a pending and empty target, until the next Join. After an
// error the next Reconcile or Leave finishes the job.
func (m *Member) Withdraw(ctx context.Context) error {
	m.sub = group.Subscription{}
	m.forgetGroup()
	s := m.current()
	if s == nil {
		return nil
	}
	for _, claim := range s.untrackAll() {
		claim.Lose()
		s.leftovers[claim.TopicPartition] = struct{}{}
	}
	return m.stayOut(ctx, s)
}

// stayOut removes whatever the member still has in the group.
func (m *Member) stayOut(ctx context.Context, s *session) error {
	m.refresh(s)
	if s.registration == nil && !s.registered && len(s.leftovers) == 0 {
		return nil
	}
	if err := m.deregister(ctx, s); err != nil && !errors.Is(err, zksession.ErrEnded) {
		return err
	}
	s.registration, s.registered, s.plan = nil, false, nil
	return nil
}

func (m *Member) deregister(ctx context.Context, s *session) error {
	if err := m.removeLeftovers(ctx, s); err != nil {
		return err
	}
	path := m.opts.Group.Member(m.opts.ConsumerID)
	delete(s.cache.nodes, path)
	found, stat, err := s.zk.Exists(ctx, path)
	if !found || stat.EphemeralOwner != s.zk.ID() {
		return err
	}
	s.registered = false
	return s.zk.Delete(ctx, path, zksession.AnyVersion)
}

func (m *Member) enter(ctx context.Context) error {
	for {
		patience, cancel := context.WithTimeout(ctx, cmp.Or(m.opts.ZooKeeper.ConnectTimeout, m.opts.ZooKeeper.SessionTimeout))
		s, err := m.awaitSession(patience)
		cancel()
		if err != nil {
			return err
		}
		registered, err := m.register(ctx, s)
		switch {
		case registered:
			if _, err := znodes.Brokers(ctx, s.zk); errors.Is(err, znodes.ErrNoBrokers) {
				m.tell(fmt.Errorf("waiting for a broker: %w", err))
			}
			return nil
		case errors.Is(err, zksession.ErrEnded), errors.Is(err, zksession.ErrOutcomeUnknown) && ctx.Err() == nil:
			continue
		case err != nil:
			return err
		}
		select {
		case <-s.cache.event:
		case <-s.zk.Done():
		case <-time.After(time.Until(s.takenSince.Add(s.predecessorWait()))):
		case <-ctx.Done():
			return fmt.Errorf("consumer id %s is held by another session: %w", m.opts.ConsumerID, ctx.Err())
		}
	}
}

// predecessorWait is longer than a dead session can last: the server rounds an
// expiry up by at most half the timeout.
func (s *session) predecessorWait() time.Duration { return 2*s.zk.Timeout() + time.Second }

// register makes our ids node what it should be. It reports false while another
// session holds the id, with an error once that cannot be a dead one.
func (m *Member) register(ctx context.Context, s *session) (bool, error) {
	path := m.opts.Group.Member(m.opts.ConsumerID)
	for {
		m.refresh(s)
		nodes, err := s.cache.get(ctx, path)
		if err != nil {
			return false, err
		}
		switch node := nodes[0]; {
		case errors.Is(node.Err, zksession.ErrNoNode):
			if s.registered {
				s.registered = false
				m.tell(fmt.Errorf("someone else deleted %s; registering again", path))
				s.pauseForDeleter(ctx)
			}
			err = m.create(ctx, s, path)
		case node.Stat.EphemeralOwner != s.zk.ID():
			return false, m.taken(s, node.Stat.EphemeralOwner)
		case len(s.registration) == 0 || !bytes.Equal(node.Data, s.registration):
			err = m.reregister(ctx, s)
		default:
			if m.joined == 0 || node.Stat.Czxid < m.joined { // lower if ZooKeeper lost its data
				m.joined = node.Stat.Czxid
			}
			s.registered, s.takenSince = true, time.Time{}
			return true, nil
		}
		delete(s.cache.nodes, path) // after an error too: only the reply may be lost
		if err != nil && !errors.Is(err, zksession.ErrNodeExists) && !errors.Is(err, zksession.ErrNoNode) {
			return false, err
		}
	}
}

func (m *Member) create(ctx context.Context, s *session, path string) error {
	s.registration = znodes.EncodeRegistration(m.sub, time.Now(), m.opts.Features...)
	err := s.zk.Create(ctx, path, s.registration, zksession.Ephemeral)
	if errors.Is(err, zksession.ErrNoNode) {
		return s.zk.EnsurePath(ctx, m.opts.Group.IDs())
	}
	return err
}

// reregister replaces our ids node in one step. Peers watch only the list of
// members, so this, and not a change of data, is what makes them rebalance.
func (m *Member) reregister(ctx context.Context, s *session) error {
	path := m.opts.Group.Member(m.opts.ConsumerID)
	s.registration = znodes.EncodeRegistration(m.sub, time.Now(), m.opts.Features...)
	_, err := s.zk.Multi(ctx, zksession.DeleteOp(path, zksession.AnyVersion), zksession.CreateOp(path, s.registration, zksession.Ephemeral))
	return err
}

var errIDTaken = errors.New("give each process its own consumer.id, or leave it out")

func (m *Member) taken(s *session, session int64) error {
	if s.takenSince.IsZero() {
		s.takenSince = time.Now()
	}
	if time.Since(s.takenSince) < s.predecessorWait() {
		return nil
	}
	return fmt.Errorf("consumer id %s is in use by a live member (ZooKeeper session %#x): %w", m.opts.ConsumerID, session, errIDTaken)
}
