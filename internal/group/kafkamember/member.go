// Package kafkamember is group membership through Kafka's coordinator, with the
// classic consumer protocol, so a group can be shared with other clients.
//
// A pure state machine (machine.go) makes the decisions, and a driver sends its
// requests in the background and wakes the connector. Before the member rejoins,
// the connector must release every claim that is no longer in the target;
// heartbeats go on meanwhile, so its last commit is accepted. Under an eager
// strategy that is all of them, and under a cooperative one only those that
// move. Claims rest on a lease, which runs out before the coordinator can have
// removed the member for silence or for being late to a rebalance.
package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Member is a group.Membership, and the kafkaoffsets.Member for its store.
type Member struct {
	cluster *broker.Cluster
	opts    Options
	events  group.Events
	changed retry.Signal              // tells the driver of an event
	matcher chan *topicfilter.Matcher // holds it while nobody is using it

	// These belong to the goroutine that calls Join, Withdraw and Close.
	driver *driver // nil until the first Join
	closed bool

	mu    sync.Mutex // guards all below
	state *machine
	// lease is the one that state has the number leaseNumber for, or nil.
	lease       *group.Lease
	leaseNumber int
	leaseUntil  time.Time

	sub *group.Subscription // replaced, never changed
	// last is the outcome of the last SyncGroup, or nil.
	last *generation
	// hasRead says that the application has been reading, here or under another
	// membership, so that a fault of one topic must not stop the others.
	hasRead      bool
	baseline     baseline
	baselineFor  *group.Subscription // the one that baseline was last made for
	topicIDs     map[string][16]byte // of the topics that baseline was made for
	topicTrouble trouble
}

// generation is what one rebalance gave to the member.
type generation struct {
	id         int32
	view       view
	partitions []kafka.TopicPartition
	// baselineLoaded says that the offsets have been searched for it. Member.mu guards it.
	baselineLoaded bool
}

var (
	_ group.Membership    = (*Member)(nil)
	_ kafkaoffsets.Member = (*Member)(nil)

	errClosed = errors.New("the member has left the group")
)

// New does no I/O. The cluster must stay open until the Member is closed.
func New(cluster *broker.Cluster, opts Options, events group.Events) *Member {
	opts = opts.withDefaults()
	matcher := make(chan *topicfilter.Matcher, 1)
	matcher <- &topicfilter.Matcher{}
	return &Member{
		cluster: cluster, opts: opts, events: events, changed: retry.NewSignal(), matcher: matcher,
		state: newMachine(time.Now(), opts), baseline: maps.Clone(opts.Baseline),
	}
}

// Join waits for the member's first generation, and leaves the group if it
// fails. Once that has succeeded it only starts a rebalance, for a new
// subscription or after Withdraw, and reports trouble instead of failing.
func (m *Member) Join(ctx context.Context, sub group.Subscription) error {
	m.mu.Lock()
	waits := !m.hasRead
	m.mu.Unlock()
	started, err := m.subscribe(ctx, sub, waits)
	if !started || !waits {
		return err
	}
	select {
	case err = <-m.driver.first:
		if err == nil {
			return nil
		}
		m.stop(true)
	case <-ctx.Done():
		m.mu.Lock()
		stuck := m.state.joinTrouble.err
		m.mu.Unlock()
		m.stop(m.opts.InstanceID == "")
		if err = context.Cause(ctx); stuck != nil {
			err = fmt.Errorf("%w: %w", err, stuck)
		}
	}
	select { // the caller may be about to exit; if not, the goodbye goes on in the background
	case <-m.driver.done:
	case <-time.After(goodbyeWait):
	}
	return fmt.Errorf("join group %q: %w", m.opts.GroupID, err)
}

// Start is Join without the wait. What Join would fail on is reported instead.
func (m *Member) Start(ctx context.Context, sub group.Subscription) error {
	_, err := m.subscribe(ctx, sub, false)
	return err
}

func (m *Member) subscribe(ctx context.Context, sub group.Subscription, awaited bool) (started bool, err error) {
	if m.closed {
		return false, errClosed
	}
	if err := m.opts.checkStrategies(); err != nil {
		return false, err
	}
	sub.Streams = maps.Clone(sub.Streams)
	m.mu.Lock()
	same := m.sub != nil && m.sub.Pattern == sub.Pattern && maps.Equal(m.sub.Streams, sub.Streams)
	var assigned []string
	for _, tp := range kafka.Sorted(m.state.assignment) {
		assigned = append(assigned, tp.Topic)
	}
	m.mu.Unlock()
	streams, err := topicfilter.Expand(sub, slices.Compact(assigned), m.opts.ExcludeInternal)
	if err != nil {
		return false, err
	}
	if !same {
		m.update(func(now time.Time) {
			m.sub = &sub
			m.state.resubscribe(now, streams)
		})
	}
	if m.driver != nil {
		if m.driver.running.Err() == nil {
			return false, nil
		}
		select { // the goodbye of a Join that failed must not take this one's place away
		case <-m.driver.done:
		case <-ctx.Done():
			return false, fmt.Errorf("join group %q: %w", m.opts.GroupID, context.Cause(ctx))
		}
	}
	m.start(awaited)
	return true, nil
}

// Reconcile returns the assignment. During a rebalance that is only the
// partitions that stay.
func (m *Member) Reconcile(context.Context) (group.Target, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.target(), nil
}

// Claim hands out those of the wanted partitions that are still assigned.
func (m *Member) Claim(ctx context.Context, want group.Assignment) ([]*group.Claim, error) {
	m.mu.Lock()
	g, assigned := m.last, len(m.state.assignment) > 0
	m.mu.Unlock()
	if !assigned || len(want) == 0 {
		return nil, nil
	}
	err := m.loadBaseline(ctx, g)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last != g || len(m.state.assignment) == 0 {
		return nil, nil // and the connector has been woken
	}
	if err != nil {
		return nil, err
	}
	var claims []*group.Claim
	for _, tp := range kafka.Sorted(want) {
		if m.state.mayClaim(tp, want[tp]) {
			claim := group.NewClaim(m.lease, tp, want[tp])
			claim.Epoch, claim.Added = g.id, m.baseline.added(tp)
			m.state.claimed(claim)
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// Release gives claims up. It does no I/O and never fails.
func (m *Member) Release(_ context.Context, claims []*group.Claim) error {
	for _, claim := range claims {
		claim.Lose()
	}
	m.update(func(time.Time) { m.state.released(claims) })
	return nil
}

// Partitions lists a topic's partitions in order, none if it does not exist.
func (m *Member) Partitions(ctx context.Context, topic string) ([]int32, error) {
	return m.cluster.Partitions(ctx, topic)
}

// MemberID is the name that the coordinator gave, or "" while it has given none.
func (m *Member) MemberID() string { return m.Identity().ID }

// Identity is the name and generation under which the member commits now.
func (m *Member) Identity() broker.GroupMember {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.id
}

// Metadata is the text to store beside an offset of topic.
func (m *Member) Metadata(topic string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.baseline.metadata(topic)
}

// Vanished makes every partition of topic count as added, for the whole group.
func (m *Member) Vanished(topic string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.baseline.lower(baseline{topic: 0})
}

// Refused loses all claims, if the refusal of a commit shows that the member is
// no longer in the group.
func (m *Member) Refused(author broker.GroupMember, code kafka.Code) {
	m.update(func(now time.Time) { m.state.refused(now, author, code) })
}

// Withdraw loses all claims and leaves the group, until the next Join. A static
// member gives up its place too.
func (m *Member) Withdraw(ctx context.Context) error {
	m.stop(true)
	return m.awaitGoodbye(ctx)
}

// Close loses all claims and tells the coordinator, so that the others need not
// wait for the session to expire. A static member does not tell it, so that it
// can come back to its partitions. Close may be called twice.
func (m *Member) Close(ctx context.Context) error {
	if m.closed {
		return nil
	}
	m.closed = true
	id := m.MemberID()
	m.stop(m.opts.InstanceID == "")
	err := m.awaitGoodbye(ctx)
	m.update(func(time.Time) { m.state.named(id) }) // for whoever asks who it was
	return err
}
