package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// helpPause spaces out a member's looks at a group that is between sides. The
	// last to leave goes on at once, so this times only the wait for the dead.
	helpPause = 250 * time.Millisecond
	// helpTimeout bounds one step, so that the lock passes to someone who can do it.
	helpTimeout = 30 * time.Second
	// reportEvery is how often lasting trouble is told, and how long a phase may
	// take before it counts as such.
	reportEvery = 10 * time.Second
)

// view is what a member last read of the marker.
type view struct {
	znodes.StoredMarker
	// unknown says why the marker names no side.
	unknown error
	// fence is the version of the group's node, read before the marker.
	fence   int32
	session *zksession.Session
}

func (m *Member) nudge() {
	select {
	case m.nudged <- struct{}{}:
	default:
	}
}

func (m *Member) onEvent(event zksession.Event) {
	switch g := m.opts.Group; {
	case event.Type == zksession.Reconnected, event.Path == g.Marker(), event.Path == g.Root(),
		event.Path == g.IDs() && m.current() == kafkaSide:
		m.nudge()
	}
}

// rewordSession keeps the loss of a session from sounding like that of partitions.
func (m *Member) rewordSession(p problem.Problem) problem.Problem {
	if m.current() == kafkaSide {
		p.Kind, p.Err = problem.Notice, fmt.Errorf("out of touch with ZooKeeper at %s; delivery goes on, because the group is under Kafka's coordinator, "+
			"but a restart needs ZooKeeper until the file has bootstrap.servers instead of zookeeper.connect", m.opts.ZooKeeper.Connect)
	}
	return p
}

// doubt takes the member out of the coordinator's group until it has read the
// marker again, unless it would hear of a change anyway.
func (m *Member) doubt() {
	_, v := m.wanted()
	cutOff := v.session.Err() != nil || !v.session.Connected()
	m.mu.Lock()
	m.doubted = cutOff
	m.mu.Unlock()
	m.nudge()
	m.opts.Events.Wake()
}

// look reads and watches the marker, and tells the loop of a change.
func (m *Member) look(ctx context.Context) (v view, changed bool, err error) {
	g := m.opts.Group
	if v.session, err = m.zk.Session(ctx); err != nil {
		return v, false, err
	}
	nodes := v.session.ExistsAllW(ctx, []string{g.Root(), g.Marker()})
	for _, node := range nodes {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			return v, false, node.Err
		}
	}
	v.fence = nodes[0].Stat.Version
	v.StoredMarker, err = znodes.ReadMarker(ctx, v.session, g)
	if errors.Is(err, znodes.ErrBadMarker) || errors.Is(err, zksession.ErrNoAuth) {
		v.unknown = err
	} else if err != nil {
		return v, false, err
	}

	m.mu.Lock()
	old, doubted := m.view, m.doubted
	if !v.Exists && v.unknown == nil && old.Phase.Switched() {
		// An emptied ZooKeeper is a lost one: peers that cannot reach it read on.
		v.Marker = old.Marker
		v.Phase = znodes.InKafka
	}
	m.view, m.doubted = v, false
	m.mu.Unlock()
	changed = v.Stat.Mzxid != old.Stat.Mzxid
	if changed || doubted || v.fence != old.fence || v.Phase != old.Phase {
		m.opts.Events.Wake()
	}
	return v, changed, nil
}

// follow keeps the view up to date, and helps a migration along, until Close.
func (m *Member) follow(life context.Context) {
	since := time.Now()
	for life.Err() == nil {
		v, changed, err := m.look(life)
		if err != nil {
			if life.Err() == nil && !errors.Is(err, zksession.ErrEnded) { // an expiry is told elsewhere
				m.opts.Events.Report(fmt.Errorf("cannot read the migration marker, so this member would miss a switch or rollback; still trying: %w", err))
			}
			retry.Sleep(life, helpPause)
			continue
		}
		if changed {
			since = time.Now()
			m.announce(v)
		}
		select {
		case <-m.attend(life, v, time.Since(since)):
		case <-m.nudged:
		case <-v.session.Done():
		case <-life.Done():
		}
	}
}

func (m *Member) announce(v view) {
	if log := m.sides.Coordinator.Logger; log != nil && v.unknown == nil {
		log.Info("migration", "phase", v.Phase)
	}
	if v.Reason != "" {
		m.opts.Events.Report(errors.New(v.Reason))
	}
}

// attend does what the phase calls for, and returns when to do so again. A
// group that is settled in ZooKeeper calls for nothing.
func (m *Member) attend(life context.Context, v view, age time.Duration) <-chan time.Time {
	ctx, cancel := context.WithTimeout(life, helpTimeout)
	defer cancel()
	g := Group{ID: m.opts.Group, ZK: v.session, Brokers: m.sides.Cluster}
	var trouble error
	pause := reportEvery
	switch {
	case v.unknown != nil:
		trouble = fmt.Errorf("this member waits, because it cannot tell which membership the group uses: %w", v.unknown)
	case v.Phase == znodes.InZooKeeper:
		return nil
	case !v.Exists:
		trouble = fmt.Errorf("%s is gone; this member stays under Kafka's coordinator, but one that starts with zookeeper.connect would read beside it", g.ID.Marker())
	case v.Phase == znodes.InKafka:
		trouble = g.intruders(ctx)
	case m.current() != neither:
		return nil // leave nudges
	default:
		pause = helpPause
		if waiting, err := g.advance(ctx, v.StoredMarker); err != nil {
			trouble = fmt.Errorf("the migration is held up in the phase %s, still trying: %w", v.Phase, err)
		} else if waiting != "" && age > reportEvery {
			trouble = fmt.Errorf("the migration is in the phase %s, still waiting for %s", v.Phase, waiting)
		}
	}
	if trouble != nil && life.Err() == nil && v.session.Err() == nil {
		m.opts.Events.Report(trouble)
	}
	return time.After(pause)
}

// intruders watches the registrations of a switched group, and names JVM members.
func (g Group) intruders(ctx context.Context) error {
	// Without ZooKeeper there is nobody to find, and its loss is told elsewhere.
	ids, _, _ := g.ZK.ChildrenW(ctx, g.ID.IDs())
	if len(ids) == 0 || len(ids) == 1 && ids[0] == znodes.BarrierID {
		return nil
	}
	members, _ := znodes.Members(ctx, g.ZK, g.ID)
	var jvm []string
	for _, member := range members {
		if !member.Ours {
			jvm = append(jvm, member.ID)
		}
	}
	if len(jvm) == 0 {
		return nil
	}
	return fmt.Errorf("JVM members %q have registered in ZooKeeper, although the group is under Kafka's coordinator: stop them, or run zkconsumer migrate rollback", jvm)
}
