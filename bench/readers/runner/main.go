// Command runner reads with package runner, in a ZooKeeper group, with four streams, default
// settings and metrics on.
package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

func main() {
	job.Main(func(ctx context.Context, j job.Job, _ <-chan struct{}) error {
		cfg := connector.NewConfig(j.ZooKeeper, j.Group)
		cfg.Metrics = metrics.NewRegistry()
		job.Check(cfg.Set("auto.offset.reset", "smallest"))
		opts := runner.Options{Topics: []string{j.Topic}, Streams: job.Streams, Workers: j.Workers}
		if j.Workers > 1 {
			return runner.Each(ctx, cfg, opts, inAnyOrder(j))
		}
		tally := job.NewTally(j)
		if j.Batches {
			return runner.Batches(ctx, cfg, opts, func(_ context.Context, batch []stream.Message) error {
				for i := range batch {
					tally.Handle(batch[i].Partition, batch[i].Offset, batch[i].Value)
				}
				return nil
			})
		}
		return runner.Each(ctx, cfg, opts, func(_ context.Context, m stream.Message) error {
			tally.Handle(m.Partition, m.Offset, m.Value)
			return nil
		})
	})
}

func inAnyOrder(j job.Job) func(context.Context, stream.Message) error {
	began := time.Now()
	var digest atomic.Uint64
	var count atomic.Int64
	return func(_ context.Context, m stream.Message) error {
		time.Sleep(j.Work)
		if digest.Add(job.Fingerprint(m.Offset, m.Value)); count.Add(1) == j.Backlog*int64(j.Partitions) {
			job.Report{Elapsed: time.Since(began), Digest: digest.Load()}.Print()
		}
		return nil
	}
}
