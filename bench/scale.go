package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
)

// commit times explicit commits in which each of 1,000 offsets has moved.
func commit(ctx context.Context, r *rig) (*table, error) {
	const took, warmUp, timed = "ms", 5, 5
	data, err := r.newTopic(ctx, "commit", shape{partitions: 1000})
	if err != nil {
		return nil, err
	}
	t := newTable("1,000 offsets, to a ZooKeeper that syncs its log")
	err = r.inTurn([]string{ours, jvm}, func(reader string) error {
		j := r.job(job.Commit, data)
		p, err := r.start(ctx, reader, j)
		if err != nil {
			return err
		}
		defer p.stop()
		var times []float64
		for {
			report, err := p.report()
			if err != nil {
				return err
			}
			if times = append(times, millis(report.Elapsed)); len(times) == warmUp+timed {
				break
			}
			if err := data.fill(1); err != nil {
				return err
			}
		}
		t.add(reader, took, quantile(times[warmUp:], 0.5))
		return errors.Join(r.checkCommitted(j.Group, data), p.wait())
	})
	t.atLeast("the JVM's time over ours", 1/t.ratio(took, jvm), 20)
	return t, err
}

func (r *rig) checkCommitted(group string, data *topic) error {
	stored, err := r.cluster.Znodes().Offsets(group, data.name)
	if err != nil {
		return err
	}
	for p := range int32(data.partitions) {
		if stored[p] != data.length {
			return fmt.Errorf("it stored %d for partition %d, not %d", stored[p], p, data.length)
		}
	}
	return nil
}

var (
	groupPartitions = []int{100, 1000, 10_000}
	groupMembers    = []int{5, 50}
)

// stage is one change to a group.
type stage struct{ time, requests string }

var stages = []stage{{"start, ms", "start, requests"}, {"join, ms", "join, requests"}}

func groupRow(partitions, members int) string {
	return fmt.Sprintf("%d partitions, %d members", partitions, members)
}

// group starts our members together, then adds one. The topics are only znodes,
// in a chroot that the broker does not watch, so no partition finds a leader.
func group(ctx context.Context, r *rig) (*table, error) {
	if err := r.use(ctx, servers{}); err != nil {
		return nil, err
	}
	t := newTable("time to settle and ZooKeeper requests; all members are in one process")
	for _, partitions := range groupPartitions {
		j, err := r.paperTopic(partitions)
		if err != nil {
			return nil, err
		}
		j.Members = 1 // this run creates the group's nodes, and warms ZooKeeper up
		if err := r.settle(ctx, j, newTable("")); err != nil {
			return nil, err
		}
		for _, j.Members = range groupMembers {
			if err := r.inTurn([]string{ours}, func(string) error { return r.settle(ctx, j, t) }); err != nil {
				return nil, err
			}
		}
	}
	for _, column := range t.columns {
		byPartitions, byMembers := t.growth(column)
		t.atMost(column+": most growth for 10 times the partitions", byPartitions, 10)
		t.atMost(column+": most growth for 10 times the members", byMembers, 10)
	}
	return t, nil
}

func (t *table) growth(column string) (byPartitions, byMembers float64) {
	at := func(p, m int) float64 { return t.median(groupRow(groupPartitions[p], groupMembers[m]), column) }
	for p := range groupPartitions {
		for m := range groupMembers {
			if p > 0 {
				byPartitions = math.Max(byPartitions, at(p, m)/at(p-1, m))
			}
			if m > 0 {
				byMembers = math.Max(byMembers, at(p, m)/at(p, m-1))
			}
		}
	}
	return byPartitions, byMembers
}

// paperTopic writes a topic's znode and a group's offsets for it.
func (r *rig) paperTopic(partitions int) (job.Job, error) {
	j, chroot := r.job(job.Group, &topic{name: r.name("paper"), shape: shape{partitions: partitions}}), "/"+r.name("paper")
	j.ZooKeeper += chroot
	nodes, offsets := r.cluster.Znodes().Chroot(chroot), "/consumers/"+j.Group+"/offsets/"+j.Topic
	var creates []any
	for p := range partitions {
		creates = append(creates, &zk.CreateRequest{Path: nodes.Path(fmt.Sprint(offsets, "/", p)), Data: []byte("0"), Acl: zk.WorldACL(zk.PermAll)})
	}
	broker, getErr := r.cluster.Znodes().Get("/brokers/ids/0")
	err := errors.Join(getErr, nodes.Put("/brokers/ids/0", broker), nodes.Put(offsets, ""),
		nodes.Put("/brokers/topics/"+j.Topic, topicNode(partitions)))
	for some := range slices.Chunk(creates, 1000) {
		if err == nil {
			_, err = nodes.Conn.Multi(some...)
		}
	}
	return j, err
}

func (r *rig) settle(ctx context.Context, j job.Job, t *table) error {
	before, err := r.zooKeeperRequests(ctx)
	if err != nil {
		return err
	}
	p, err := r.start(ctx, ours, j)
	if err != nil {
		return err
	}
	defer p.stop()
	row := groupRow(j.Partitions, j.Members)
	for i, s := range stages {
		if i > 0 {
			if _, err := io.WriteString(p.input, "\n"); err != nil {
				return err
			}
		}
		report, err := p.report()
		if err != nil {
			return err
		}
		after, err := r.zooKeeperRequests(ctx)
		if err != nil {
			return err
		}
		t.add(row, s.time, millis(report.Elapsed))
		t.add(row, s.requests, after-before)
		before = after
	}
	peak, err := p.peakMB()
	t.add(row, memory, peak)
	return errors.Join(err, p.wait())
}

// zooKeeperRequests is the server's own count, of all its clients' requests.
func (r *rig) zooKeeperRequests(ctx context.Context) (n float64, err error) {
	answer, err := r.cluster.ZooKeeper.Servers[0].FourLetter(ctx, "srvr")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(answer, "Received:")
	if _, err := fmt.Sscan(rest, &n); err != nil {
		return 0, fmt.Errorf("read ZooKeeper's count of requests: %w", err)
	}
	return n, nil
}
