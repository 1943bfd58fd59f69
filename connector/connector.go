package connector

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/fetchermgr"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// ZookeeperConsumerConnector is one member of a consumer group. Make one with
// [Create]. Its methods are safe for concurrent use.
type ZookeeperConsumerConnector struct {
	settings  config.Settings
	log       *slog.Logger
	meters    *meters.Set
	backend   backend
	fetchers  *fetchermgr.Manager
	holdings  *holdings
	committer *committer
	listener  *listener
	reporter  *reporter
	problems  *problem.Board

	// running ends when shutdown begins, and patient when it stops waiting for
	// messages in hand. Done is closed when nothing is left running.
	running     context.Context
	stop        context.CancelFunc
	patient     context.Context
	stopWaiting context.CancelFunc
	aborted     atomic.Bool
	done        chan struct{}
	leaveErr    error // set before done is closed

	wake     trigger // asks the loop for a round
	progress trigger // tells stream creation to look at the partitions again
	joins    chan join
	claims   claims

	mu      sync.Mutex
	streams *streamSet // nil until streams are created
	view    view
}

// Create checks the configuration, connects, and returns a member that joins
// its group when streams are created. The context bounds only this call, as
// does zookeeper.connection.timeout.ms. Later changes to cfg have no effect.
// End the connector with Shutdown or Abort.
func Create(ctx context.Context, cfg *Config) (*ZookeeperConsumerConnector, error) {
	resolved, warnings, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	c := &ZookeeperConsumerConnector{
		settings: resolved,
		log:      slog.New(slog.DiscardHandler),
		holdings: newHoldings(),
		done:     make(chan struct{}),
		wake:     newTrigger(),
		progress: newTrigger(),
		joins:    make(chan join),
		claims:   claims{},
	}
	if cfg.Logger != nil {
		c.log = cfg.Logger.With("group", resolved.GroupID)
	}
	for _, warning := range warnings {
		c.log.Log(ctx, warning.Level(), warning.String())
	}
	c.reporter = newReporter(c.log, cfg.OnError)
	if c.meters, err = meters.Open(c.meterOptions(cfg)); err != nil {
		return nil, err
	}
	c.problems = problem.NewBoard(func(p problem.Problem) { c.reporter.report(&p) })
	events := group.Events{Wake: c.wake.fire, Report: c.reporter.report, Problems: c.problems}
	if c.backend, err = openBackend(ctx, &c.settings, c.log, c.meters, events); err != nil {
		c.meters.Close()
		return nil, err
	}
	c.fetchers = fetchermgr.New(c.backend.cluster, c.fetchOptions())
	c.committer = newCommitter(c.backend.store, c.holdings, c.meters, c.wake)
	c.listener = newListener(cfg, c.reporter.report, resolved.ReleaseTimeout)
	c.running, c.stop = context.WithCancel(context.Background())
	c.patient, c.stopWaiting = context.WithCancel(context.Background())
	go c.run()
	return c, nil
}

// run is the connector's whole life after Create.
func (c *ZookeeperConsumerConnector) run() {
	defer close(c.done)
	c.reporter.start()
	var helpers sync.WaitGroup
	helpers.Go(c.schedule)
	helpers.Go(c.watchStreams)
	helpers.Go(c.watchEnds)
	c.loop()
	helpers.Wait()
	c.leaveErr = c.leave()
	c.fetchers.Close()
	c.backend.cluster.Close()
	c.meters.Close()
	c.reporter.close()
}

// trigger is a signal that merges while nobody is looking.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

func (t trigger) fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// either returns a context that ends when ctx or other does.
func either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if other.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
