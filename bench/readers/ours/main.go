// Command ours reads with zkconsumer as an application does: through the public
// API, in a ZooKeeper group, with default settings and metrics on.
package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

func main() {
	job.Main(func(ctx context.Context, j job.Job, input <-chan struct{}) error {
		if j.Mode == job.Group {
			return settle(ctx, j, input)
		}
		if j.Mode == job.Start {
			return start(ctx, j)
		}
		return read(ctx, j)
	})
}

func newConfig(j job.Job) *connector.Config {
	cfg := connector.NewConfig(j.ZooKeeper, j.Group)
	if j.ZooKeeper == "" {
		job.Check(cfg.Set("bootstrap.servers", j.Broker))
	}
	if j.Trust != "" {
		job.Check(errors.Join(cfg.Set("security.protocol", "SSL"), cfg.Set("ssl.truststore.location", j.Trust)))
	}
	if j.Borrowed {
		job.Check(cfg.Set("message.buffers", "borrowed"))
	}
	cfg.Metrics = metrics.NewRegistry()
	job.Check(cfg.Set("auto.offset.reset", "smallest"))
	if j.Mode == job.Commit {
		job.Check(cfg.Set("auto.commit.enable", "false"))
	}
	return cfg
}

func read(ctx context.Context, j job.Job) error {
	c, err := connector.Create(ctx, newConfig(j))
	if err != nil {
		return err
	}
	byTopic, err := c.CreateMessageStreams(ctx, map[string]int{j.Topic: j.Streams})
	if err != nil {
		return errors.Join(err, c.Shutdown(ctx))
	}
	streams := byTopic[j.Topic]
	if j.Stall {
		streams = streams[1:]
	}
	tally := job.NewTally(j)
	var seen atomic.Int64
	for _, s := range streams {
		switch {
		case j.Mode == job.Commit:
			go commit(ctx, j, c, s, &seen)
		case j.PauseEvery > 0:
			go handlePausing(ctx, j, c, s, tally)
		default:
			go handle(ctx, s, tally)
		}
	}
	<-ctx.Done()
	return c.Shutdown(ctx)
}

func handle(ctx context.Context, s *stream.KafkaStream, tally *job.Tally) {
	for m, err := range s.Messages(ctx) {
		if err != nil {
			checkUnlessEnded(ctx, err)
			continue
		}
		tally.Handle(m.Partition, m.Offset, m.Value)
	}
}

func handlePausing(ctx context.Context, j job.Job, c *connector.ZookeeperConsumerConnector, s *stream.KafkaStream, tally *job.Tally) {
	n := 0
	for m, err := range s.Messages(ctx) {
		if err == nil {
			tally.Handle(m.Partition, m.Offset, m.Value)
			if n++; n%j.PauseEvery == 0 {
				err = errors.Join(c.Pause(m.TopicPartition()), c.Resume(m.TopicPartition()))
			}
		}
		if err != nil {
			checkUnlessEnded(ctx, err)
		}
	}
}

func commit(ctx context.Context, j job.Job, c *connector.ZookeeperConsumerConnector, s *stream.KafkaStream, seen *atomic.Int64) {
	partitions := int64(j.Partitions)
	for _, err := range s.Messages(ctx) {
		if err != nil {
			checkUnlessEnded(ctx, err)
		} else if n := seen.Add(1); n >= j.Backlog*partitions && n%partitions == 0 {
			began := time.Now()
			_, err := c.CommitOffsets(ctx)
			job.Check(err)
			job.Report{Elapsed: time.Since(began)}.Print()
		}
	}
}

func checkUnlessEnded(ctx context.Context, err error) {
	if ctx.Err() == nil {
		job.Check(fmt.Errorf("read: %w", err))
	}
}
