package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// group is members of one stream each, all in this process.
type group struct {
	job     job.Job
	changed chan struct{}

	mu         sync.Mutex
	connectors []*connector.ZookeeperConsumerConnector
	holders    []int // by partition: the member, or -1
}

func settle(ctx context.Context, j job.Job, input <-chan struct{}) error {
	g := &group{job: j, changed: make(chan struct{}, 1), holders: make([]int, j.Partitions)}
	for p := range g.holders {
		g.holders[p] = -1
	}
	defer g.abort()
	for from, to := 0, j.Members; ; from, to = to, to+1 {
		began := time.Now()
		for n := from; n < to; n++ {
			go g.join(ctx, n)
		}
		for !g.settled(to) {
			select {
			case <-g.changed:
			case <-ctx.Done():
				return nil
			}
		}
		job.Report{Elapsed: time.Since(began)}.Print()
		select {
		case <-input:
		case <-ctx.Done():
			return nil
		}
	}
}

func (g *group) join(ctx context.Context, n int) {
	cfg := newConfig(g.job)
	// Each newcomer sorts first, which moves the most partitions.
	job.Check(cfg.Set("consumer.id", fmt.Sprint(99999-n)))
	cfg.OnAssigned, cfg.OnRevoked, cfg.OnLost = g.record(n), g.record(-1), g.record(-1)
	c, err := connector.Create(ctx, cfg)
	job.Check(err)
	g.mu.Lock()
	g.connectors = append(g.connectors, c)
	g.mu.Unlock()
	if _, err = c.CreateMessageStreams(ctx, map[string]int{g.job.Topic: 1}); err != nil {
		checkUnlessEnded(ctx, err)
	}
}

func (g *group) record(holder int) func(context.Context, []stream.TopicPartition) {
	return func(_ context.Context, partitions []stream.TopicPartition) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, tp := range partitions {
			g.holders[tp.Partition] = holder
		}
		select {
		case g.changed <- struct{}{}:
		default:
		}
	}
}

// settled reports whether each partition is where range assignment puts it.
func (g *group) settled(members int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	rest := g.holders
	for n := members - 1; n >= 0; n-- {
		share := (len(rest) + n) / (n + 1)
		for _, holder := range rest[:share] {
			if holder != n {
				return false
			}
		}
		rest = rest[share:]
	}
	return true
}

func (g *group) abort() {
	g.mu.Lock()
	connectors := g.connectors
	g.mu.Unlock()
	var all sync.WaitGroup
	for _, c := range connectors {
		all.Go(c.Abort)
	}
	all.Wait()
}
