package main

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The ways to read with package runner, and its peer.
const (
	each        = "each"
	eachWorkers = "each-64"
	inBatches   = "batches"
	parallel    = "parallel-consumer"
)

//go:embed readers/jvm/Parallel.java
var parallelSource string

// emptyHandler measures the runner's own cost. Every message has a key.
func emptyHandler(ctx context.Context, r *rig) (*table, error) {
	t, err := r.throughput(ctx, "runner", shape{messages: 9e6, keys: 10_000}, each, eachWorkers, inBatches, jvm, franz)
	t.atLeast("Each's rate over the JVM's plain loop", t.median(each, rate)/t.median(jvm, rate), 1)
	t.atLeast("the same with 64 workers", t.median(eachWorkers, rate)/t.median(jvm, rate), 1)
	t.atLeast("Batches' rate over franz-go's", t.median(inBatches, rate)/t.median(franz, rate), 2)
	return t, err
}

// slowHandler has far more workers than partitions. The peer needs a broker with a
// coordinator, and keeps no order, since byte arrays never equal each other as its keys.
func slowHandler(ctx context.Context, r *rig) (*table, error) {
	const workers, work, perSecond = 256, 10 * time.Millisecond, "messages/s"
	data, err := r.newTopic(ctx, "workers", shape{messages: r.scaled(256_000), partitions: 2, keys: 10_000, servers: servers{version: realcluster.Kafka39}})
	if err != nil {
		return nil, err
	}
	t := newTable(fmt.Sprintf("%s, %d workers that take %v", data.describe(), workers, work))
	err = r.inTurn([]string{each, parallel}, func(reader string) error {
		j := r.job(job.Drain, data)
		j.Workers, j.Work = workers, work
		p, err := r.start(ctx, reader, j)
		if err != nil {
			return err
		}
		defer p.stop()
		report, err := p.report()
		if err == nil && report.Digest != data.digest(job.Job{}) {
			err = errOtherMessages
		}
		if err != nil {
			return err
		}
		peak, err := p.peakMB()
		t.add(reader, perSecond, data.count()/report.Elapsed.Seconds())
		t.add(reader, memory, peak)
		return err
	})
	t.atLeast("Each's share of the ideal rate", t.median(each, perSecond)*work.Seconds()/workers, 0.9)
	return t, err
}

// runnerProgram returns the program of a reader, and tells it which way to read.
func runnerProgram(reader string, j *job.Job) string {
	switch reader {
	case each:
	case eachWorkers:
		j.Workers = 64
	case inBatches:
		j.Batches = true
	default:
		return reader
	}
	return "runner"
}

func startParallel(ctx context.Context, j job.Job) (*process, error) {
	cmd, err := realcluster.Tool{
		Class: "Parallel", Sources: map[string]string{"Parallel.java": parallelSource}, Version: parallel, JVM: fairJVM,
		Args: []string{j.Broker, j.Group, j.Topic, fmt.Sprint(j.Backlog * int64(j.Partitions)), fmt.Sprint(j.Workers), fmt.Sprint(int64(j.Work))},
	}.Command(ctx)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, cmd)
}
