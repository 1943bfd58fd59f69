package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	problemPrefix = "coordinator/"
	// problemInterval is how often trouble that may have begun is looked at.
	problemInterval = time.Second
)

// driver is the background work of one stay in the group.
type driver struct {
	// running ends when the member stops, and lingering when nobody waits for its
	// goodbye any longer.
	running, lingering context.Context
	stop, abandon      context.CancelFunc
	// first gets the outcome of the first join, if Join waits for it.
	first chan error
	done  chan struct{}

	// Member.mu guards these.
	awaited bool
	leaves  bool // says goodbye when it stops
	// goodbyeErr may be read once done is closed.
	goodbyeErr error
}

func (m *Member) start(awaited bool) {
	d := &driver{first: make(chan error, 1), done: make(chan struct{}), awaited: awaited}
	d.running, d.stop = context.WithCancel(context.Background())
	d.lingering, d.abandon = context.WithCancel(context.Background())
	m.driver = d
	m.update(func(now time.Time) {
		m.hasRead = m.hasRead || !awaited
		m.state.start(now)
	})
	go func() {
		defer close(d.done)
		defer d.abandon()
		m.drive(d)
		m.events.Problems.Replace(problemPrefix, nil)
		m.sayGoodbye(d)
	}()
}

// stop loses all claims, and ends the background work without waiting for it.
func (m *Member) stop(leave bool) {
	d := m.driver
	if d == nil || d.running.Err() != nil {
		return
	}
	m.update(func(time.Time) {
		d.leaves, m.topicTrouble = leave, trouble{}
		m.state.stop()
	})
	d.stop()
}

// update runs f, which passes an event to the machine, and carries out what follows.
func (m *Member) update(f func(now time.Time)) {
	m.apply(f)
	m.changed.Send()
}

func (m *Member) apply(f func(now time.Time)) {
	m.mu.Lock()
	f(time.Now())
	m.followLease()
	told, generation := m.state.news, m.state.id.Generation
	m.state.news = news{}
	m.mu.Unlock()

	if told.rebalance != "" {
		m.opts.Logger.Info("rebalancing", "generation", generation, "reason", told.rebalance)
	}
	if told.loss != nil && m.opts.OnExpiry != nil {
		m.opts.OnExpiry()
	}
	if len(told.lostClaims) > 0 {
		m.events.Problems.Tell(problem.Problem{
			Kind: problem.Group, Partitions: told.lostClaims,
			Err: fmt.Errorf("lost all partitions in group %q, and will join again: %w", m.opts.GroupID, m.explain(told.loss)),
		})
	}
	if told.changed {
		m.events.Wake()
	}
}

// followLease makes the lease what the machine says it is. It needs mu.
func (m *Member) followLease() {
	if m.leaseNumber != m.state.lease {
		if m.lease != nil {
			m.lease.End()
		}
		if m.lease, m.leaseNumber, m.leaseUntil = nil, m.state.lease, (time.Time{}); m.leaseNumber != 0 {
			m.lease = group.NewLease()
		}
	}
	if until := m.state.session.until(); m.lease != nil && until.After(m.leaseUntil) {
		m.leaseUntil = until
		m.lease.Renew(until)
	}
}

// drive sends the requests that the machine asks for, each on a goroutine of its
// own, until the member stops.
func (m *Member) drive(d *driver) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { m.watchTopics(d.running) })
	number, callOff := 0, func() {}
	defer func() { callOff() }()
	for d.running.Err() == nil {
		var (
			join     *attempt
			beat     *heartbeat
			next     time.Time
			wanted   bool
			problems map[string]problem.Problem
		)
		m.apply(func(now time.Time) {
			if join, beat, next = m.state.due(now); m.state.mayHaveProblems() {
				next = earlier(next, now.Add(problemInterval))
			}
			wanted, problems = m.state.attempting(number), m.state.problems(now)
		})
		m.events.Problems.Replace(problemPrefix+"member/", problems)
		if !wanted {
			callOff()
		}
		if join != nil {
			ctx, cancel := context.WithCancel(d.running)
			number, callOff = join.number, cancel
			workers.Go(func() { m.runAttempt(ctx, d, join) })
		}
		if beat != nil {
			workers.Go(func() {
				err := m.sendHeartbeat(d.running, beat)
				m.update(func(now time.Time) { m.state.answered(now, beat, err) })
			})
		}
		select {
		case <-m.changed:
		case <-time.After(time.Until(next)):
		case <-d.running.Done():
		}
	}
}

var errUnconfirmed = errors.New("the coordinator has yet to confirm the generation")

// sendHeartbeat confirms a yes by asking for the assignment again, which changes
// nothing, and which a coordinator grants only to a member of the generation.
func (m *Member) sendHeartbeat(ctx context.Context, beat *heartbeat) error {
	ctx, cancel := retry.WithSilenceTimeout(ctx, beat.timeout)
	defer cancel()
	if beat.look {
		info, _ := m.cluster.DescribeGroup(ctx, m.opts.GroupID) // the heartbeat tells of any trouble
		beat.preparing = info.State == broker.PreparingRebalance
	}
	if err := m.cluster.Heartbeat(ctx, beat.as); err != nil || !beat.confirm {
		return err
	}
	_, err := m.cluster.SyncGroup(ctx, beat.as, nil, 0)
	if errors.Is(err, kafka.RebalanceInProgress) {
		return errUnconfirmed // some releases say so while they load, to anyone
	}
	return err
}
