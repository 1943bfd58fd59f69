package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// Columns that several cases have.
const (
	rate        = "million messages/s"
	cpu         = "CPU ns/message"
	memory      = "peak MB"
	allocations = "allocations/message"
)

var peers = []string{jvm, sarama, franz}

func plain(ctx context.Context, r *rig) (*table, error) {
	t, err := r.throughput(ctx, "plain", shape{messages: 12e6}, ours, jvm, sarama, franz, bare)
	t.atLeast("rate over the JVM's", t.ratio(rate, jvm), 3)
	t.atLeast("rate over sarama's", t.ratio(rate, sarama), 3)
	t.atLeast("rate over franz-go's", t.ratio(rate, franz), 2)
	t.atMost("CPU over the JVM's", t.ratio(cpu, jvm), 0.2)
	t.atMost(memory, t.median(ours, memory), 64)
	t.atMost(allocations, t.median(ours, allocations), 0.01)
	return t, err
}

func snappy(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "snappy", shape{messages: 6e6, codec: recordstest.SnappyXerial}, 1.5)
}

func gzip(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "gzip", shape{messages: 3e6, codec: recordstest.Gzip}, 1.2)
}

func large(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "large", shape{messages: 180e3, valueSize: 10_000}, 1)
}

func (r *rig) againstBest(ctx context.Context, name string, s shape, factor float64) (*table, error) {
	t, err := r.throughput(ctx, name, s, ours, jvm, sarama, franz)
	least, _ := t.ratios(rate, peers...)
	t.atLeast("rate over the best peer's", least, factor)
	return t, err
}

func batches(ctx context.Context, r *rig) (*table, error) {
	t, err := r.throughput(ctx, "batches", shape{messages: 12e6, version: realcluster.Kafka39}, ours, sarama, franz)
	t.atLeast("rate over franz-go's", t.ratio(rate, franz), 2)
	return t, err
}

// backlog has more in each partition than one fetch may take, so a reader that
// asked for all at once would be sent a gigabyte.
func backlog(ctx context.Context, r *rig) (*table, error) {
	t, err := r.throughput(ctx, "backlog", shape{messages: 10e6, partitions: 1000}, ours)
	t.atMost(memory, t.median(ours, memory), 256)
	t.atMost("time until all have begun over time until one has ended", t.median(ours, allBegun)/t.median(ours, firstEnded), 1)
	return t, err
}

const (
	allBegun   = "all partitions begun, ms"
	firstEnded = "first one ended, ms"
)

// throughput returns a table also beside an error.
func (r *rig) throughput(ctx context.Context, name string, s shape, readers ...string) (*table, error) {
	t := newTable("")
	s.messages = r.scaled(s.messages)
	data, err := r.newTopic(ctx, name, s)
	if err != nil {
		return t, err
	}
	t.title = data.describe()
	// The first reader would otherwise pay for the broker's warming up.
	if err := r.drain(ctx, ours, data, newTable("")); err != nil {
		return t, err
	}
	return t, r.inTurn(readers, func(reader string) error { return r.drain(ctx, reader, data, t) })
}

func (t *topic) describe() string {
	return fmt.Sprintf("Kafka %s, %.0f messages of %d bytes in %d partitions", t.version, t.count(), t.valueSize, t.partitions)
}

var errOtherMessages = errors.New("it did not read the messages that were written")

func (r *rig) drain(ctx context.Context, reader string, data *topic, t *table) error {
	p, err := r.start(ctx, reader, r.job(job.Drain, data))
	if err != nil {
		return err
	}
	defer p.stop()
	report, err := p.report()
	if err != nil {
		return err
	}
	if report.Digest != data.digest {
		return errOtherMessages
	}
	peak, err := p.peakMB()
	if err := errors.Join(err, p.wait()); err != nil {
		return err
	}
	t.add(reader, rate, data.count()/report.Elapsed.Seconds()/1e6)
	t.add(reader, cpu, float64(p.totalCPU())/data.count())
	t.add(reader, memory, peak)
	if reader != jvm {
		t.add(reader, allocations, float64(report.Allocations)/data.count())
	}
	if data.partitions > usualPartitions {
		t.add(reader, allBegun, millis(report.AllBegun))
		t.add(reader, firstEnded, millis(report.FirstEnded))
	}
	return nil
}
