// Package kafkamember is group membership through Kafka's coordinator, with the
// standard consumer protocol, so a group can be shared with other clients.
//
// Rebalances are eager. When one begins, Target is empty until the connector
// has released every claim; heartbeats go on meanwhile, so its last commit is
// accepted. The Member then rejoins in the background and wakes the connector.
// Each generation has a lease of its own, which runs out before the coordinator
// can have removed the member for silence or for being late to a rebalance.
package kafkamember

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Options describes one member. A duration of zero means the default given.
type Options struct {
	GroupID string
	// Strategies are "range" (the default) and "roundrobin", in order of preference.
	Strategies        []string
	SessionTimeout    time.Duration // 45 s
	HeartbeatInterval time.Duration // 3 s; at most a third of SessionTimeout is used
	// RebalanceTimeout is how long the coordinator waits for this member to
	// rejoin. No less than SessionTimeout is used.
	RebalanceTimeout time.Duration // 5 min
	// ReleaseTimeout is how long a rebalance waits for messages in hand. Zero
	// means not at all.
	ReleaseTimeout time.Duration
	// MetadataInterval is how often to look for new topics and partitions.
	MetadataInterval time.Duration // 5 s
	// ExcludeInternal hides Kafka's own topics from wildcards.
	ExcludeInternal bool
	// Baseline has, for topics that the group has read under another membership,
	// the number of partitions that they had when it began.
	Baseline map[string]int32
	// Brisk is how long after New heartbeats go at a short interval, for a time
	// in which all members arrive: only a heartbeat tells of a rebalance.
	Brisk time.Duration
	// UserData travels in the subscription; Describe returns it.
	UserData []byte
	Logger   *slog.Logger
	// OnExpiry, if set, hears of each generation that is lost. It must not block.
	OnExpiry func()
}

// Member is a group.Membership, and the kafkaoffsets.Member for its Store.
type Member struct {
	cluster *broker.Cluster
	opts    Options
	events  group.Events
	born    time.Time

	// stop and stopped belong to the goroutine that calls Join and Close.
	stop    context.CancelFunc
	stopped chan struct{}
	// These two belong to the background goroutine.
	everJoined     bool
	lastGeneration int32

	mu       sync.Mutex // guards all below, and the generations' fields
	closed   bool
	id       string
	sub      *group.Subscription // replaced, never changed
	surveyed *group.Subscription // the one that baseline was last made for
	baseline baseline
	current  *generation // nil between generations
}

var (
	_ group.Membership    = (*Member)(nil)
	_ kafkaoffsets.Member = (*Member)(nil)

	errClosed = errors.New("the member has left the group")
)

// New does no I/O. The cluster must stay open until the Member is closed.
func New(cluster *broker.Cluster, opts Options, events group.Events) *Member {
	if len(opts.Strategies) == 0 {
		opts.Strategies = []string{"range"}
	}
	opts.SessionTimeout = cmp.Or(opts.SessionTimeout, 45*time.Second)
	opts.HeartbeatInterval = min(cmp.Or(opts.HeartbeatInterval, 3*time.Second), opts.SessionTimeout/3)
	opts.RebalanceTimeout = max(cmp.Or(opts.RebalanceTimeout, 5*time.Minute), opts.SessionTimeout)
	opts.MetadataInterval = cmp.Or(opts.MetadataInterval, 5*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Member{cluster: cluster, opts: opts, events: events, born: time.Now(), baseline: maps.Clone(opts.Baseline)}
}

// Join waits for the member's first generation. Called again, it only starts
// the rebalance for the new subscription.
func (m *Member) Join(ctx context.Context, sub group.Subscription) error {
	return m.subscribe(ctx, sub, true)
}

// Start is Join without the wait. What Join would fail on is reported instead.
func (m *Member) Start(ctx context.Context, sub group.Subscription) error {
	return m.subscribe(ctx, sub, false)
}

func (m *Member) subscribe(ctx context.Context, sub group.Subscription, wait bool) error {
	for _, name := range m.opts.Strategies {
		if assignors[name] == nil {
			return fmt.Errorf("partition.assignment.strategy %q is not range or roundrobin", name)
		}
	}
	if _, err := topicfilter.Expand(sub, nil, m.opts.ExcludeInternal); err != nil {
		return err
	}
	sub.Streams = maps.Clone(sub.Streams)
	m.mu.Lock()
	closed, current := m.closed, m.current
	same := m.sub != nil && m.sub.Pattern == sub.Pattern && maps.Equal(m.sub.Streams, sub.Streams)
	if !same {
		m.sub = &sub
	}
	m.mu.Unlock()
	switch {
	case closed:
		return errClosed
	case m.stop == nil:
		return m.start(ctx, wait)
	case current != nil && !same:
		m.revoke(current, "the subscription has changed")
	}
	return nil
}

func (m *Member) start(ctx context.Context, wait bool) error {
	runCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	m.stop, m.stopped = stop, stopped
	var first chan error
	if wait {
		first = make(chan error, 1)
	} else {
		m.everJoined = true // it has been reading, so one denied topic must not stop the others
	}
	var lastErr error
	go func() {
		defer close(stopped)
		lastErr = m.run(runCtx, first)
	}()
	if !wait {
		return nil
	}
	var err error
	select {
	case err = <-first:
		if err == nil {
			return nil
		}
		m.halt()
	case <-ctx.Done():
		m.halt()
		if err = context.Cause(ctx); lastErr != nil {
			err = fmt.Errorf("%w: %w", err, lastErr)
		}
	}
	return fmt.Errorf("join group %q: %w", m.opts.GroupID, err)
}

// halt ends the background work, and with it the current generation.
func (m *Member) halt() {
	if m.stop != nil {
		m.stop()
		<-m.stopped
		m.stop = nil
	}
}

// Reconcile returns the current generation's share, or none during a rebalance.
func (m *Member) Reconcile(context.Context) (group.Target, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.current
	if g == nil {
		return group.Target{Pending: true, ReleaseTimeout: m.opts.ReleaseTimeout}, nil
	}
	target := group.Target{ReleaseTimeout: min(m.opts.ReleaseTimeout, g.releaseLimit), Pending: g.revoked()}
	if !target.Pending {
		target.Assignment = maps.Clone(g.shares)
	}
	return target, nil
}

// Claim hands out those of the wanted partitions that are still in the share.
func (m *Member) Claim(ctx context.Context, want group.Assignment) ([]*group.Claim, error) {
	m.mu.Lock()
	g := m.current
	m.mu.Unlock()
	if g == nil || len(want) == 0 {
		return nil, nil
	}
	err := m.recall(ctx, g)
	m.mu.Lock()
	defer m.mu.Unlock()
	if g.revoked() {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var claims []*group.Claim
	for _, tp := range kafka.Sorted(want) {
		if stream, ok := g.shares[tp]; !ok || stream != want[tp] || g.held[tp] != nil {
			continue
		}
		claim := group.NewClaim(g.lease, tp, want[tp])
		claim.Epoch, claim.Added = g.id, m.baseline.added(tp)
		g.held[tp] = claim
		claims = append(claims, claim)
	}
	return claims, nil
}

// recall lowers the baseline by what past members stored, once per generation.
// It looks for a seal on every subscribed topic, because partitions and topics
// that are newer than the rollback have none.
func (m *Member) recall(ctx context.Context, g *generation) error {
	m.mu.Lock()
	own := baseline{}
	if !g.recalled {
		for topic := range g.view.streams {
			if g.view.counts[topic] > 0 {
				own[topic] = 0
			}
		}
		for tp := range g.shares {
			own[tp.Topic] = m.baseline[tp.Topic]
		}
	}
	m.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()
	stored, err := storedBaseline(ctx, m.cluster, m.opts.GroupID, own)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.baseline.lower(stored)
	g.recalled = true
	return nil
}

// Release gives claims up. It does no I/O and never fails.
func (m *Member) Release(_ context.Context, claims []*group.Claim) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.current
	for _, claim := range claims {
		claim.Lose()
		if g != nil && g.held[claim.TopicPartition] == claim {
			delete(g.held, claim.TopicPartition)
		}
	}
	if g != nil {
		g.checkDrained()
	}
	return nil
}

// Partitions lists a topic's partitions in order, none if it does not exist.
func (m *Member) Partitions(ctx context.Context, topic string) ([]int32, error) {
	return m.cluster.Partitions(ctx, topic)
}

// MemberID is the name that the coordinator gave, or "" while it has given none.
func (m *Member) MemberID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.id
}

func (m *Member) setID(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.id = id
}

// Metadata is the text to store beside an offset of topic.
func (m *Member) Metadata(topic string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.baseline.metadata(topic)
}

// Refused loses all claims of the generation that claim belongs to.
func (m *Member) Refused(claim *group.Claim) {
	m.mu.Lock()
	g := m.current
	m.mu.Unlock()
	if g != nil && g.lease == claim.Lease() {
		m.lose(g, errors.New("the coordinator refused a commit from this generation"))
	}
}

// Withdraw loses all claims and leaves the group, until the next Join.
func (m *Member) Withdraw(ctx context.Context) error {
	m.halt()
	id := m.MemberID()
	if m.setID(""); id == "" {
		return nil
	}
	return m.leave(ctx, id)
}

// Close loses all claims and tells the coordinator, so that the others need not
// wait for the session to expire. It may be called twice.
func (m *Member) Close(ctx context.Context) error {
	m.halt()
	m.mu.Lock()
	id, again := m.id, m.closed
	m.closed = true
	m.mu.Unlock()
	if id == "" || again {
		return nil
	}
	return m.leave(ctx, id)
}
