package main

import (
	"context"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// start times a new group from before Create, and then its first commit.
func start(ctx context.Context, j job.Job) error {
	began := time.Now()
	c, err := connector.Create(ctx, newConfig(j))
	if err != nil {
		return err
	}
	defer c.Abort()
	streams, err := c.CreateMessageStreamsByFilter(ctx, stream.Whitelist(j.Topic), 1)
	if err != nil {
		return err
	}
	for range j.Partitions {
		if _, err := streams[0].Next(ctx); err != nil {
			return err
		}
	}
	job.Report{Elapsed: time.Since(began)}.Print()
	began = time.Now()
	if _, err := streams[0].Commit(ctx); err != nil {
		return err
	}
	job.Report{Elapsed: time.Since(began)}.Print()
	<-ctx.Done()
	return c.Shutdown(context.WithoutCancel(ctx))
}
