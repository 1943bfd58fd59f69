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
	// helpTimeout bounds the servers' silence during one step, so that the lock
	// passes to someone who can reach them.
	helpTimeout = 10 * time.Second
	// slowPhase is how long a phase may take before that counts as trouble.
	slowPhase = 10 * time.Second
)

// The keys of a member's problems.
const (
	problemKey = "migration/"
	phaseKey   = problemKey + "phase"
	sealKey    = problemKey + "seal"
)

// markerReading is what a member last read of the marker.
type markerReading struct {
	znodes.StoredMarker
	// unknown says why the marker names no side.
	unknown error
	// groupVersion is the version of the group's node, read before the marker.
	groupVersion int32
	session      *zksession.Session
}

func (m *Member) onEvent(event zksession.Event) {
	switch g := m.opts.Group; {
	case event.Type == zksession.Reconnected, event.Path == g.Marker(), event.Path == g.Root(),
		event.Path == g.IDs() && m.now().side == kafkaSide:
		m.reread.Send()
	}
}

// reword keeps the loss of a session from sounding like that of partitions.
func (m *Member) reword(p problem.Problem) problem.Problem {
	if m.now().side == kafkaSide && p.Err != nil {
		p.Kind = problem.Notice
		p.Err = fmt.Errorf("out of touch with ZooKeeper at %s; delivery goes on, because the group is under Kafka's coordinator, "+
			"but a restart needs ZooKeeper until the file has bootstrap.servers instead of zookeeper.connect", m.opts.ZooKeeper.Connect)
	}
	return p
}

// foundSeal takes the member out of the coordinator's group until it has read
// the marker again, unless it would hear of a change anyway.
func (m *Member) foundSeal() {
	_, marker := m.wanted()
	cutOff := marker.session.Err() != nil || !marker.session.Connected()
	m.mu.Lock()
	if m.recheck = cutOff; cutOff {
		m.opts.Events.Problems.Raise(sealKey, problem.Problem{Kind: problem.Group, Err: errSealed})
	}
	m.mu.Unlock()
	m.reread.Send()
	if cutOff {
		m.opts.Events.Wake()
	}
}

// readMarker reads and watches the marker, and tells the loop of a change.
func (m *Member) readMarker(ctx context.Context) (r markerReading, changed bool, err error) {
	g := m.opts.Group
	if r.session, err = m.sides.ZooKeeper.Session(ctx); err != nil {
		return r, false, err
	}
	nodes := r.session.ExistsAllW(ctx, []string{g.Root(), g.Marker()})
	for _, node := range nodes {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			return r, false, node.Err
		}
	}
	r.groupVersion = nodes[0].Stat.Version
	r.StoredMarker, err = znodes.ReadMarker(ctx, r.session, g)
	if errors.Is(err, znodes.ErrBadMarker) || errors.Is(err, zksession.ErrNoAuth) {
		r.unknown = err
	} else if err != nil {
		return r, false, err
	}

	m.mu.Lock()
	old, recheck := m.marker, m.recheck
	if !r.Exists && r.unknown == nil && old.Phase.Switched() {
		// An emptied ZooKeeper is a lost one: peers that cannot reach it read on.
		r.Marker = old.Marker
		r.Phase = znodes.InKafka
	}
	m.marker, m.recheck = r, false
	m.opts.Events.Problems.Clear(sealKey)
	m.mu.Unlock()
	changed = r.Stat.Mzxid != old.Stat.Mzxid
	if changed || recheck || r.groupVersion != old.groupVersion || r.Phase != old.Phase {
		m.opts.Events.Wake()
	}
	return r, changed, nil
}

// follow keeps the reading up to date, and helps a migration along, until Close.
func (m *Member) follow(life context.Context) {
	board, since := m.opts.Events.Problems, time.Now()
	for life.Err() == nil {
		r, changed, err := m.readMarker(life)
		if err != nil {
			if life.Err() == nil && !errors.Is(err, zksession.ErrEnded) { // an expiry is told elsewhere
				board.Raise(phaseKey, problem.Problem{
					Kind: problem.Notice, Err: fmt.Errorf("cannot read the migration marker, so this member would miss a switch or rollback; still trying: %w", err),
				})
			}
			retry.Sleep(life, helpPause)
			continue
		}
		if changed {
			since = time.Now()
			m.announce(r)
		}
		trouble, again := m.advanceMigration(life, r, time.Since(since))
		if life.Err() == nil && r.session.Err() == nil {
			board.Raise(phaseKey, trouble)
		}
		select {
		case <-again:
		case <-m.reread:
		case <-r.session.Done():
		case <-life.Done():
		}
	}
}

func (m *Member) announce(r markerReading) {
	m.opts.Events.Problems.Clear(phaseKey)
	if r.unknown == nil {
		m.opts.Logger.Info("migration", "phase", r.Phase)
	}
	if r.Reason != "" {
		m.opts.Events.Problems.Tell(problem.Problem{Kind: problem.Notice, Err: errors.New(r.Reason)})
	}
}

// advanceMigration does what the phase calls for. It returns what is wrong, and
// when to do so again if no event comes first.
func (m *Member) advanceMigration(life context.Context, r markerReading, age time.Duration) (trouble problem.Problem, again <-chan time.Time) {
	ctx, cancel := retry.WithSilenceTimeout(life, helpTimeout)
	defer cancel()
	g := Group{ID: m.opts.Group, ZK: r.session, Brokers: m.sides.Cluster}
	trouble.Kind = problem.Group
	switch {
	case r.unknown != nil:
		trouble.Err = fmt.Errorf("this member waits, and reads nothing: %w", r.unknown)
		again = time.After(slowPhase) // a change of the node's ACL causes no event
	case r.Phase == znodes.InZooKeeper:
	case !r.Exists:
		trouble.Kind = problem.Notice
		trouble.Err = fmt.Errorf("%s is gone; this member stays under Kafka's coordinator, but one that starts with zookeeper.connect would read beside it", g.ID.Marker())
	case r.Phase == znodes.InKafka:
		trouble.Kind, trouble.Err, again = problem.Notice, g.intruders(ctx), time.After(slowPhase)
	case m.now().side == neither: // until then the group waits for this member, which helps once it has left
		if waiting, err := g.advance(ctx, r.StoredMarker); err != nil {
			trouble.Err = fmt.Errorf("the migration is held up in the phase %s, still trying: %w", r.Phase, err)
		} else if waiting != "" && age > slowPhase {
			trouble.Err = fmt.Errorf("the migration is in the phase %s, still waiting for %s", r.Phase, waiting)
		}
		again = time.After(helpPause)
	}
	return trouble, again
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
