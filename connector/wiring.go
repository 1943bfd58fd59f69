package connector

import (
	"context"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// What the fetchers, the queues and the meters need to know of the connector.

func (c *ZookeeperConsumerConnector) fetchOptions() feed.Options {
	opts := c.settings.Feed(c.log)
	opts.Problems, opts.OnResponse, opts.Buffers = c.problems, c.meters.Response, c.buffers
	return opts
}

var ackModes = map[config.AckMode]queue.AckMode{
	config.AckNext: queue.AckNext, config.AckManual: queue.AckManual, config.AckDelivery: queue.AckDelivery,
}

func (c *ZookeeperConsumerConnector) queueOptions() queue.Options {
	s := &c.settings
	return queue.Options{
		Source:          c.fetchers,
		Mode:            ackModes[s.AckMode],
		Timeout:         s.ConsumerTimeout,
		Bytes:           s.QueueBytes(),
		MaxPending:      s.AckMaxPending,
		MaxDecompressed: s.MaxDecompressedBytes,
		Buffers:         c.buffers,
		StoreStart:      s.AutoCommit,
		OnStart:         c.committer.started.Send,
		OnJump:          c.tellOfJump,
		OnFetched:       c.meters.Fetched,
		OnDelivered:     c.meters.Delivered,
		InCallback:      func() bool { return c.listener.isCaller(context.Background()) },
		Commit:          c.committer.handedOut,
	}
}

func (c *ZookeeperConsumerConnector) meterOptions(cfg *Config) meters.Options {
	s := &c.settings
	return meters.Options{
		Registry: cfg.Metrics, ClientID: s.ClientID, GroupID: s.GroupID,
		CSVDir: s.CSVDir, CSVInterval: s.CSVInterval, Problems: c.problems,
	}
}

func (c *ZookeeperConsumerConnector) measureStreams(set *streamSet) {
	for topic, queues := range set.queues {
		for n, q := range queues {
			c.meters.AddQueue(topic, znodes.ThreadID(c.backend.membership.MemberID(), n), q.Len)
		}
	}
}

func (p *parts) measure(o *owned) {
	p.meters.AddPartition(o.name(), func() meters.Progress {
		state := o.State()
		return meters.Progress{End: state.End, Fetched: state.Fetched, Done: state.Done}
	})
}
