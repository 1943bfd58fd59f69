package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

const farRoundTrip = 80 * time.Millisecond

// far starts a new group whose ZooKeeper is a long way off. The broker is near.
func far(ctx context.Context, r *rig) (*table, error) {
	const reading, committing = "all partitions read, s", "first commit, s"
	if err := r.use(ctx, servers{}); err != nil {
		return nil, err
	}
	defer r.dropCluster() // so many partitions would slow the next case down
	link, err := faultproxy.Start(r.cluster.Connect())
	if err != nil {
		return nil, err
	}
	defer link.Close()
	link.Delay(farRoundTrip)

	t := newTable(fmt.Sprintf("a new group, with ZooKeeper %v away", farRoundTrip))
	for _, size := range []struct {
		topics, partitions int
		limit              float64
	}{{150, 2, 5}, {70, 200, 30}} {
		prefix, topics := r.name("far"), make([]*topic, r.scaled(size.topics))
		for i := range topics {
			if topics[i], err = r.newTopic(ctx, prefix, shape{partitions: size.partitions}); err != nil {
				return nil, err
			}
		}
		row := fmt.Sprintf("%d topics, %d partitions", len(topics), len(topics)*size.partitions)
		err := r.inTurn([]string{ours}, func(string) error {
			j := r.job(job.Start, &topic{name: prefix + "-.*", shape: shape{partitions: len(topics) * size.partitions}})
			j.ZooKeeper = link.Addr()
			p, err := r.start(ctx, ours, j)
			if err != nil {
				return err
			}
			defer p.stop()
			for _, column := range []string{reading, committing} {
				report, err := p.report()
				if err != nil {
					return err
				}
				t.add(row, column, report.Elapsed.Seconds())
			}
			return errors.Join(r.checkCommitted(j.Group, topics[len(topics)-1]), p.wait())
		})
		if err != nil {
			return nil, err
		}
		t.atMost(row+": seconds until all are read", t.median(row, reading), size.limit)
	}
	return t, nil
}
