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
	t, err := r.throughput(ctx, "plain", shape{messages: 12e6}, ours, borrowed, jvm, sarama, franz, bare)
	t.atLeast("rate over the JVM's", t.ratio(rate, jvm), 4)
	t.atLeast("rate over sarama's", t.ratio(rate, sarama), 3)
	t.atLeast("rate over franz-go's", t.ratio(rate, franz), 3)
	t.atMost("CPU over the JVM's", t.ratio(cpu, jvm), 0.2)
	t.atMost(memory, t.median(ours, memory), 64)
	t.atMost(allocations, t.median(ours, allocations), 0.01)
	t.atLeast("borrowed: rate over the JVM's", t.median(borrowed, rate)/t.median(jvm, rate), 6)
	t.atLeast("borrowed: rate over franz-go's", t.median(borrowed, rate)/t.median(franz, rate), 4)
	t.atMost("borrowed: "+cpu, t.median(borrowed, cpu), 100)
	t.atMost("borrowed: "+memory, t.median(borrowed, memory), 32)
	return t, err
}

func snappy(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "snappy", shape{messages: 6e6, codec: recordstest.SnappyXerial}, 1.5)
}

func gzip(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "gzip", shape{messages: 3e6, codec: recordstest.Gzip}, 1.2)
}

func large(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "large", shape{messages: 180e3, valueSize: 10_000}, 1.5)
}

var kafka4 = servers{version: realcluster.Kafka41}

func zstd(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "zstd", shape{servers: kafka4, messages: 6e6, codec: recordstest.Zstd}, 1.5)
}

func lz4(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "lz4", shape{servers: kafka4, messages: 6e6, codec: recordstest.LZ4}, 1.5)
}

func secure(ctx context.Context, r *rig) (*table, error) {
	return r.againstBest(ctx, "tls", shape{servers: servers{version: realcluster.Kafka41, tls: true}, messages: 6e6}, 1.5)
}

// peersFor leaves out the JVM consumer where the broker is too new for it.
func peersFor(s servers) []string {
	if s.version == "" {
		return peers
	}
	return []string{sarama, franz}
}

func (r *rig) againstBest(ctx context.Context, name string, s shape, factor float64) (*table, error) {
	t, err := r.throughput(ctx, name, s, append([]string{ours}, peersFor(s.servers)...)...)
	least, _ := t.ratios(rate, peersFor(s.servers)...)
	t.atLeast("rate over the best peer's", least, factor)
	return t, err
}

func batches(ctx context.Context, r *rig) (*table, error) {
	t, err := r.throughput(ctx, "batches", shape{messages: 12e6, servers: servers{version: realcluster.Kafka39}}, ours, sarama, franz)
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
	if err := r.warmUp(ctx, data); err != nil {
		return t, err
	}
	return t, r.inTurn(readers, func(reader string) error { return r.drain(ctx, reader, r.job(job.Drain, data), data, t, reader) })
}

// warmUp spares the first reader the broker's warming up.
func (r *rig) warmUp(ctx context.Context, data *topic) error {
	return r.drain(ctx, ours, r.job(job.Drain, data), data, newTable(""), ours)
}

func (t *topic) describe() string {
	return fmt.Sprintf("Kafka %s, %.0f messages of %d bytes in %d partitions", t.version, t.count(), t.valueSize, t.partitions)
}

var errOtherMessages = errors.New("it did not read the messages that were written")

// drain has a reader do j, and adds its figures to a row of t.
func (r *rig) drain(ctx context.Context, reader string, j job.Job, data *topic, t *table, row string) error {
	p, err := r.start(ctx, reader, j)
	if err != nil {
		return err
	}
	defer p.stop()
	report, err := p.report()
	if err != nil {
		return err
	}
	if report.Digest != data.digest(j) {
		return errOtherMessages
	}
	peak, err := p.peakMB()
	read, _, ioErr := transferred(p.cmd.Process.Pid)
	if err := errors.Join(err, ioErr, p.wait()); err != nil {
		return err
	}
	count := float64(j.Backlog) * float64(j.Partitions-len(j.Ignored))
	if j.PauseEvery > 0 {
		t.add(row, fetched, read/count/float64(data.valueSize+messageOverhead))
	}
	t.add(row, rate, count/report.Elapsed.Seconds()/1e6)
	t.add(row, cpu, float64(p.totalCPU())/count)
	t.add(row, memory, peak)
	if reader != jvm {
		t.add(row, allocations, float64(report.Allocations)/count)
	}
	if data.written() > usualPartitions {
		t.add(row, allBegun, millis(report.AllBegun))
		t.add(row, firstEnded, millis(report.FirstEnded))
	}
	return nil
}
