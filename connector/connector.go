package connector

import (
	"context"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/fetch"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// ZookeeperConsumerConnector is one member of a consumer group. Make one with
// [Create]. Its methods are safe for concurrent use.
type ZookeeperConsumerConnector struct {
	*parts
	fetchers *fetch.Manager
	buffers  *feed.Buffers // nil unless they are borrowed
	reporter *reporter
	loop     *loop

	done     chan struct{} // closed when nothing is left running
	leaveErr error         // set before that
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
	c := &ZookeeperConsumerConnector{parts: newParts(resolved), done: make(chan struct{})}
	if cfg.Logger != nil {
		c.log = cfg.Logger.With("group", resolved.GroupID)
	}
	for _, warning := range warnings {
		c.log.Log(ctx, warning.Level(), warning.String())
	}
	c.reporter = newReporter(c.log, cfg.OnError)
	c.problems = problem.NewBoard(c.reporter.tell)
	if c.meters, err = meters.Open(c.meterOptions(cfg)); err != nil {
		return nil, err
	}
	events := group.Events{Wake: c.wake.Send, Problems: c.problems}
	if c.backend, err = openBackend(ctx, &c.settings, c.log, c.meters, events); err != nil {
		c.meters.Close()
		return nil, err
	}
	c.buffers = resolved.NewBuffers()
	c.fetchers = fetch.New(c.backend.cluster, c.fetchOptions())
	c.listener = newListener(cfg, c.parts)
	c.committer = newCommitter(c.parts)
	c.loop = newLoop(c.parts)
	go c.run()
	return c, nil
}

// run is the connector's whole life after Create.
func (c *ZookeeperConsumerConnector) run() {
	defer close(c.done)
	c.reporter.start(c.meters)
	var helpers sync.WaitGroup
	helpers.Go(c.committer.run)
	helpers.Go((&watchdog{parts: c.parts}).run)
	helpers.Go((&surveyor{parts: c.parts}).run)
	c.loop.run()
	helpers.Wait()
	c.leaveErr = c.loop.leave()
	c.fetchers.Close()
	c.backend.cluster.Close()
	c.meters.Close()
	c.reporter.close()
}
