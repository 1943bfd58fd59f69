package fetch

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// problemPrefix begins the keys of our problems on the Board.
const problemPrefix = "fetch/"

// Manager runs a scheduler, and carries out what that asks for. It is safe for
// concurrent use.
type Manager struct {
	cluster *broker.Cluster
	opts    feed.Options
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup
	wake    retry.Signal

	// Add has a mutex of its own, because sinks call it with their queue locked,
	// and the scheduler locks the queues by calling the sinks.
	addMu sync.Mutex
	added []feed.Sink

	mu        sync.Mutex // guards all below
	scheduler *scheduler
	crews     map[*fetcher]*crew
	timer     *time.Timer
	timerAt   time.Time
}

// crew is the goroutines of one fetcher.
type crew struct {
	ctx     context.Context
	stop    context.CancelFunc
	workers map[*fetchConn]*worker
}

var _ feed.Source = (*Manager)(nil)

// New starts a Manager without partitions. The caller must Close it before it
// closes the cluster.
func New(cluster *broker.Cluster, opts feed.Options) *Manager {
	opts.ClientID = cmp.Or(opts.ClientID, cluster.ClientID())
	opts.SocketTimeout = cmp.Or(max(opts.SocketTimeout, 0), cluster.Timeout())
	opts = withDefaults(opts)
	m := &Manager{
		cluster: cluster, opts: opts, wake: retry.NewSignal(),
		scheduler: newScheduler(opts), crews: map[*fetcher]*crew{}, timer: time.NewTimer(time.Hour),
	}
	m.timer.Stop()
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.running.Go(m.run)
	return m
}

func withDefaults(o feed.Options) feed.Options {
	o.Fetchers = max(o.Fetchers, 1)
	o.FetchSize = min(cmp.Or(max(o.FetchSize, 0), 1<<20), math.MaxInt32)
	o.QueueBytes = cmp.Or(max(o.QueueBytes, 0), 3*int64(o.FetchSize))
	o.MinBytes = min(max(o.MinBytes, 1), math.MaxInt32)
	o.MaxWait = cmp.Or(max(o.MaxWait, 0), 100*time.Millisecond)
	o.MaxWait = min(max(o.MaxWait, time.Millisecond), math.MaxInt32*time.Millisecond)
	o.LeaderBackoff = cmp.Or(max(o.LeaderBackoff, 0), 200*time.Millisecond)
	o.MetadataMaxAge = cmp.Or(max(o.MetadataMaxAge, 0), 5*time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// Add starts fetching into sink, until the sink is closed, reset or failed. It
// does not block, and does nothing after Close.
func (m *Manager) Add(sink feed.Sink) {
	m.addMu.Lock()
	defer m.addMu.Unlock()
	if m.ctx.Err() == nil {
		m.added = append(m.added, sink)
		m.wake.Send()
	}
}

// Wake says that a stream has more room, or that a sink has closed. It does not block.
func (m *Manager) Wake() { m.wake.Send() }

// Close interrupts all requests and waits for the Manager's goroutines. No
// sink is called afterwards. It may be called twice.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.timer.Stop()
	m.mu.Unlock()
	m.running.Wait()
	m.opts.Problems.Replace(problemPrefix, nil)
}

// run brings the scheduler the events that no broker causes.
func (m *Manager) run() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.timer.C:
			m.step(func(s *scheduler) {
				m.timerAt = time.Time{}
				s.tick()
			})
		case <-m.wake:
			m.addMu.Lock()
			added := m.added
			m.added = nil
			m.addMu.Unlock()
			m.step(func(s *scheduler) {
				for _, sink := range added {
					s.add(sink)
				}
				s.wake()
			})
		}
	}
}

// step gives the scheduler events, and starts what it asks for in return. After
// Close it does nothing.
func (m *Manager) step(events func(*scheduler)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	now := time.Now()
	m.scheduler.begin(now)
	events(m.scheduler)
	out := m.scheduler.flush()

	for _, f := range out.retired {
		m.crewOf(f).stop()
		delete(m.crews, f)
	}
	for _, req := range out.requests {
		m.workerOf(req.conn).requests <- req
	}
	for _, l := range out.lookups {
		m.running.Go(func() { m.lookUp(l) })
	}
	for _, in := range out.inquiries {
		ctx := m.crewOf(in.fetcher).ctx
		m.running.Go(func() {
			in.ask(ctx, m.cluster, broker.IsolationFor(m.opts.ReadCommitted))
			m.step(func(s *scheduler) { s.bounded(in) })
		})
	}
	if out.problems != nil {
		m.opts.Problems.Replace(problemPrefix, out.problems)
	}
	if !out.tickAt.IsZero() && !out.tickAt.Equal(m.timerAt) {
		m.timerAt = out.tickAt
		m.timer.Reset(out.tickAt.Sub(now))
	}
}

func (m *Manager) lookUp(l *lookup) {
	meta, err := m.cluster.Metadata(m.ctx, l.topics)
	if err != nil && m.ctx.Err() == nil {
		m.opts.Logger.Debug("cannot look up leaders", "error", err)
	}
	m.step(func(s *scheduler) { s.located(l, meta, err) })
}

func (m *Manager) crewOf(f *fetcher) *crew {
	c := m.crews[f]
	if c == nil {
		c = &crew{workers: map[*fetchConn]*worker{}}
		c.ctx, c.stop = context.WithCancel(m.ctx)
		m.crews[f] = c
	}
	return c
}

func (m *Manager) workerOf(conn *fetchConn) *worker {
	c := m.crewOf(conn.fetcher)
	w := c.workers[conn]
	if w == nil {
		// A connection has one request at a time, so a send never blocks.
		w = &worker{m: m, addr: conn.fetcher.node.Addr, requests: make(chan *request, 1)}
		c.workers[conn] = w
		m.running.Go(func() { w.run(c.ctx) })
	}
	return w
}
