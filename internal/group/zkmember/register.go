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
	if t := m.current(); t != nil {
		t.registration, t.plan, t.takenSince = nil, nil, time.Time{}
	}
	if !first {
		return nil // the next round registers it
	}
	err := m.enter(ctx)
	if err != nil {
		// The node may have been written, and peers would keep a share for it.
		m.sub = group.Subscription{}
		if t := m.current(); t != nil && t.registration != nil {
			t.zk.Close()
		}
	}
	return err
}

// Leave removes the registration and keeps the session, so that Join can follow.
// Every claim must have been released. Out of the group, it does no I/O.
func (m *Member) Leave(ctx context.Context) error {
	if t := m.current(); t != nil {
		m.refresh(t)
		if m.sub.Streams == nil {
			return nil
		}
		if err := m.deregister(ctx, t); err != nil && !errors.Is(err, zksession.ErrEnded) {
			return err
		}
		t.registration, t.registered, t.plan = nil, false, nil
	}
	m.auditor.stop()
	m.sub, m.auditor = group.Subscription{}, auditor{}
	return nil
}

// Withdraw loses and frees every claim, and then removes the registration, so
// that a peer which hears of it finds the partitions free. The member stays out
// of the group, with a pending and empty target, until the next Join. After an
// error the next Reconcile finishes the job.
func (m *Member) Withdraw(ctx context.Context) error {
	m.auditor.stop()
	m.sub, m.auditor = group.Subscription{}, auditor{}
	t := m.current()
	if t == nil {
		return nil
	}
	for _, claim := range t.untrackAll() {
		claim.Lose()
		t.strays[claim.TopicPartition] = struct{}{}
	}
	return m.stayOut(ctx, t)
}

// stayOut removes whatever a member that is not in the group still has in it.
func (m *Member) stayOut(ctx context.Context, t *term) error {
	m.refresh(t)
	if t.registration == nil && !t.registered && len(t.strays) == 0 {
		return nil
	}
	if err := m.deregister(ctx, t); err != nil && !errors.Is(err, zksession.ErrEnded) {
		return err
	}
	t.registration, t.registered, t.plan = nil, false, nil
	return nil
}

func (m *Member) deregister(ctx context.Context, t *term) error {
	if err := m.sweep(ctx, t); err != nil {
		return err
	}
	path := m.opts.Group.Member(m.opts.ConsumerID)
	delete(t.mirror.nodes, path)
	found, stat, err := t.zk.Exists(ctx, path)
	if !found || stat.EphemeralOwner != t.zk.ID() {
		return err
	}
	t.registered = false
	return t.zk.Delete(ctx, path, zksession.AnyVersion)
}

func (m *Member) enter(ctx context.Context) error {
	for {
		patience, cancel := context.WithTimeout(ctx, cmp.Or(m.opts.ZooKeeper.ConnectTimeout, m.opts.ZooKeeper.SessionTimeout))
		t, err := m.awaitTerm(patience)
		cancel()
		if err != nil {
			return err
		}
		registered, err := m.register(ctx, t)
		switch {
		case registered:
			if _, err := znodes.Brokers(ctx, t.zk); errors.Is(err, znodes.ErrNoBrokers) {
				m.opts.Events.Report(fmt.Errorf("waiting for a broker: %w", err))
			}
			return nil
		case errors.Is(err, zksession.ErrEnded), errors.Is(err, zksession.ErrOutcomeUnknown) && ctx.Err() == nil:
			continue
		case err != nil:
			return err
		}
		select {
		case <-t.mirror.event:
		case <-t.zk.Done():
		case <-time.After(time.Until(t.takenSince.Add(t.predecessorWait()))):
		case <-ctx.Done():
			return fmt.Errorf("consumer id %s is held by another session: %w", m.opts.ConsumerID, ctx.Err())
		}
	}
}

// predecessorWait is longer than a dead session can last: the server rounds an
// expiry up by at most half the timeout.
func (t *term) predecessorWait() time.Duration { return 2*t.zk.Timeout() + time.Second }

// register makes our ids node what it should be. It reports false while another
// session holds the id, with an error once that cannot be a dead one.
func (m *Member) register(ctx context.Context, t *term) (bool, error) {
	path := m.opts.Group.Member(m.opts.ConsumerID)
	for {
		m.refresh(t)
		nodes, err := t.mirror.get(ctx, path)
		if err != nil {
			return false, err
		}
		switch node := nodes[0]; {
		case errors.Is(node.Err, zksession.ErrNoNode):
			if t.registered {
				t.registered = false
				m.opts.Events.Report(fmt.Errorf("someone else deleted %s; registering again", path))
				t.standBack(ctx)
			}
			err = m.create(ctx, t, path)
		case node.Stat.EphemeralOwner != t.zk.ID():
			return false, m.taken(t, node.Stat.EphemeralOwner)
		case t.registration == nil || !bytes.Equal(node.Data, t.registration):
			err = m.reregister(ctx, t)
		default:
			if m.joined == 0 || node.Stat.Czxid < m.joined { // lower if ZooKeeper lost its data
				m.joined = node.Stat.Czxid
			}
			t.registered, t.takenSince = true, time.Time{}
			return true, nil
		}
		delete(t.mirror.nodes, path) // after an error too: only the reply may be lost
		if err != nil && !errors.Is(err, zksession.ErrNodeExists) && !errors.Is(err, zksession.ErrNoNode) {
			return false, err
		}
	}
}

func (m *Member) create(ctx context.Context, t *term, path string) error {
	t.registration = znodes.EncodeRegistration(m.sub, time.Now(), m.opts.Features...)
	err := t.zk.Create(ctx, path, t.registration, zksession.Ephemeral)
	if errors.Is(err, zksession.ErrNoNode) {
		return t.zk.EnsurePath(ctx, m.opts.Group.IDs())
	}
	return err
}

// reregister replaces our ids node in one step. Peers watch only the list of
// members, so this, and not a change of data, is what makes them rebalance.
func (m *Member) reregister(ctx context.Context, t *term) error {
	path := m.opts.Group.Member(m.opts.ConsumerID)
	t.registration = znodes.EncodeRegistration(m.sub, time.Now(), m.opts.Features...)
	_, err := t.zk.Multi(ctx, zksession.DeleteOp(path, zksession.AnyVersion), zksession.CreateOp(path, t.registration, zksession.Ephemeral))
	return err
}

var errIDTaken = errors.New("give each process its own consumer.id, or leave it out")

func (m *Member) taken(t *term, session int64) error {
	if t.takenSince.IsZero() {
		t.takenSince = time.Now()
	}
	if time.Since(t.takenSince) < t.predecessorWait() {
		return nil
	}
	return fmt.Errorf("consumer id %s is in use by a live member (ZooKeeper session %#x): %w", m.opts.ConsumerID, session, errIDTaken)
}
