package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

const (
	// stalled is our reader with one of its streams full and never read.
	stalled = "ours, a stream stalled"
	p50     = "median µs"
	p99     = "p99 µs"
)

// latency sends 1,000 messages a second, one a request, to each partition in turn.
func latency(ctx context.Context, r *rig) (*table, error) {
	t := newTable("from the producer's call to the handler, at 1,000 messages/s")
	// The backlog warms the reader up, and is more than a stalled stream can hold.
	warm := shape{messages: 120e3}
	err := r.inTurn(append([]string{ours}, peers...), func(reader string) error {
		err := r.follow(ctx, reader, reader, warm, t)
		if err == nil && reader == ours {
			err = r.follow(ctx, ours, stalled, warm, t)
		}
		return err
	})
	for _, column := range []string{p50, p99} {
		_, most := t.ratios(column, peers...)
		t.atMost(column+" over the best peer's", most, 1)
		t.atMost(column+" with a stalled stream over without", 1/t.ratio(column, stalled), 1)
	}
	return t, err
}

func (r *rig) follow(ctx context.Context, reader, row string, s shape, t *table) error {
	data, err := r.newTopic(ctx, "latency", s)
	if err != nil {
		return err
	}
	return r.followTopic(ctx, reader, row, data, t)
}

func (r *rig) followTopic(ctx context.Context, reader, row string, data *topic, t *table) error {
	j := r.job(job.Latency, data)
	j.Live, j.Stall = int64(r.scaled(4800)/data.written())+3, row == stalled
	for p := int32(0); j.Stall && p < usualPartitions/job.Streams; p++ {
		j.Ignored = append(j.Ignored, p)
	}
	p, err := r.start(ctx, reader, j)
	if err != nil {
		return err
	}
	defer p.stop()
	if _, err := p.report(); err != nil {
		return err
	}
	if err := data.trickle(int(j.Live) * data.written()); err != nil {
		return err
	}
	report, err := p.report()
	if err != nil {
		return err
	}
	var micros []float64
	for _, d := range report.Latencies {
		micros = append(micros, 1000*millis(d))
	}
	t.add(row, p50, quantile(micros, 0.5))
	t.add(row, p99, quantile(micros, 0.99))
	return p.wait()
}

// trickle sends n messages, one each millisecond. The first third are a warm-up,
// and bear no time.
func (t *topic) trickle(n int) error {
	var value, set []byte
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for i := range n {
		value = t.value(value)
		<-ticker.C
		if i >= n/3 {
			job.Stamp(value)
		}
		set = t.format.Append(set[:0], records.Record{Value: value})
		if err := t.produce(kmsg.ProduceRequestTopicPartition{Partition: int32(i % t.written()), Records: set}); err != nil {
			return err
		}
	}
	// To the next reader they are backlog, where no time is looked for.
	t.length += int64(n / t.written())
	return nil
}

// idle watches readers that have caught up. They can all run at once.
func idle(ctx context.Context, r *rig) (*table, error) {
	const share = "% of a core"
	data, err := r.newTopic(ctx, "idle", shape{})
	if err != nil {
		return nil, err
	}
	readers := r.chosen(append([]string{ours}, peers...)...)
	processes := make([]*process, len(readers))
	for i, reader := range readers {
		if processes[i], err = r.start(ctx, reader, r.job(job.Drain, data)); err == nil {
			defer processes[i].stop()
			_, err = processes[i].report()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", reader, err)
		}
	}
	t := newTable("12 partitions with nothing to read")
	span := time.Duration(r.scaled(4000)) * time.Millisecond
	used := make([]time.Duration, len(readers))
	for round := range r.rounds + 1 {
		time.Sleep(span)
		for i, p := range processes {
			before := used[i]
			used[i], err = p.cpu()
			if err := errors.Join(ctx.Err(), err); err != nil {
				return nil, err
			}
			if round > 0 {
				t.add(readers[i], share, 100*(used[i]-before).Seconds()/span.Seconds())
			}
		}
	}
	t.atMost(share, t.median(ours, share), 1)
	return t, nil
}
