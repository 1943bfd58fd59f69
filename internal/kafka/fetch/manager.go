package fetch

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// Manager runs the fetchers of one connector. It is safe for concurrent use.
type Manager struct {
	cluster *broker.Cluster
	opts    feed.Options
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	workers sync.WaitGroup
	wake    signal

	// mu guards all below, and the fetchers, lanes, streams and partitions. Of
	// a Sink's methods, only Closed may be called with it held.
	mu         sync.Mutex
	partitions map[*partition]struct{}
	streams    map[*feed.Budget]*stream
	fetchers   map[fetcherKey]*fetcher
	leaders    map[kafka.TopicPartition]broker.Node // as last heard
	// Two finders, so that a new partition never waits out a backoff.
	prompt, patient finder
	resting         []*partition
	restOver        *time.Timer
}

var _ feed.Source = (*Manager)(nil)

// New starts a Manager without partitions. The caller must Close it before it
// closes the cluster.
func New(cluster *broker.Cluster, opts feed.Options) *Manager {
	ctx, stop := context.WithCancel(context.Background())
	opts = withDefaults(opts, cluster)
	m := &Manager{
		cluster: cluster, opts: opts, ctx: ctx, stop: stop, wake: newSignal(),
		partitions: map[*partition]struct{}{},
		streams:    map[*feed.Budget]*stream{},
		fetchers:   map[fetcherKey]*fetcher{},
		leaders:    map[kafka.TopicPartition]broker.Node{},
		prompt:     finder{wake: newSignal()},
		patient:    finder{wake: newSignal(), backoff: opts.LeaderBackoff},
		restOver:   time.NewTimer(math.MaxInt64),
	}
	m.workers.Go(m.schedule)
	m.workers.Go(func() { m.find(&m.prompt) })
	m.workers.Go(func() { m.find(&m.patient) })
	return m
}

func withDefaults(o feed.Options, cluster *broker.Cluster) feed.Options {
	o.ClientID = cmp.Or(o.ClientID, cluster.ClientID())
	o.Fetchers = max(o.Fetchers, 1)
	o.FetchSize = min(cmp.Or(max(o.FetchSize, 0), 1<<20), math.MaxInt32)
	o.MinBytes = min(max(o.MinBytes, 1), math.MaxInt32)
	o.MaxWait = cmp.Or(max(o.MaxWait, 0), 100*time.Millisecond)
	o.MaxWait = min(max(o.MaxWait, time.Millisecond), math.MaxInt32*time.Millisecond)
	o.SocketTimeout = cmp.Or(max(o.SocketTimeout, 0), cluster.Timeout())
	o.LeaderBackoff = cmp.Or(max(o.LeaderBackoff, 0), 200*time.Millisecond)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// Add starts fetching into sink, until the sink is closed, reset or failed. It
// does not block, and does nothing after Close.
func (m *Manager) Add(sink feed.Sink) {
	p := &partition{TopicPartition: sink.Partition(), sink: sink, offset: sink.Start().Offset, end: -1}
	if p.offset < 0 {
		p.seek = p.offset
	}
	budget := sink.Budget()

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	if p.stream = m.streams[budget]; p.stream == nil {
		p.stream = &stream{budget: budget}
		m.streams[budget] = p.stream
	}
	m.adopt(p)
	if leader, ok := m.leaders[p.TopicPartition]; ok {
		m.assign(p, leader)
		m.wake.send()
	} else {
		m.prompt.add(p)
	}
}

// Wake says that a full stream has room again, or that a sink has closed. It
// does not block.
func (m *Manager) Wake() { m.wake.send() }

// Close interrupts all requests and waits for the Manager's goroutines. No
// sink is called afterwards. It may be called twice.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.workers.Wait()
	m.restOver.Stop()
}

// schedule does what no response prompts.
func (m *Manager) schedule() {
	upkeep := time.NewTicker(upkeepInterval)
	defer upkeep.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.wake:
		case <-m.restOver.C:
			m.endRest()
		case <-upkeep.C:
			m.upkeep()
		}
		m.mu.Lock()
		m.grantAll()
		m.mu.Unlock()
	}
}

// signal wakes one goroutine. Signals that it has not yet taken count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false if ctx has ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
