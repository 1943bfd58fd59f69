// Package perf measures how fast streams deliver, as kafka-consumer-perf-test does.
package perf

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zkconsumer/zkconsumer/stream"
)

const megabyte = 1 << 20

// Sample is how much had been read at some time. Only values count as bytes.
type Sample struct {
	Time            time.Time
	Messages, Bytes int64
}

// MB is Bytes in units of 1,048,576.
func (s Sample) MB() float64 { return float64(s.Bytes) / megabyte }

// Rates returns MB and messages per second since an earlier sample.
func (s Sample) Rates(since Sample) (mb, messages float64) {
	seconds := s.Time.Sub(since.Time).Seconds()
	if seconds <= 0 {
		return 0, 0
	}
	return (s.MB() - since.MB()) / seconds, float64(s.Messages-since.Messages) / seconds
}

// Test reads streams and discards the messages. Use it once.
type Test struct {
	// Limit is how many messages each stream reads; negative means all.
	Limit int64
	// Report, if set, gets a stream's totals each time it has read Interval more
	// messages, and as it ends. Streams call it concurrently.
	Report   func(thread int, now, before Sample) error
	Interval int64

	messages, bytes atomic.Int64
}

// Progress returns the totals so far, give or take the last few hundred
// messages of each stream. Any goroutine may call it.
func (t *Test) Progress() Sample {
	return Sample{Time: time.Now(), Messages: t.messages.Load(), Bytes: t.bytes.Load()}
}

// Run reads each stream until its limit, its timeout or the end of ctx, and
// leaves all that it has read done. The total carries the time of the last
// message, so the wait for a timeout does not count.
func (t *Test) Run(ctx context.Context, start time.Time, streams []*stream.KafkaStream) (Sample, error) {
	group, ctx := errgroup.WithContext(ctx)
	totals := make([]Sample, len(streams))
	for i, s := range streams {
		totals[i].Time = start
		group.Go(func() error { return t.read(ctx, i, s, &totals[i]) })
	}
	err := group.Wait()
	total := t.Progress()
	total.Time = start
	for _, one := range totals {
		if one.Time.After(total.Time) {
			total.Time = one.Time
		}
	}
	return total, err
}

func (t *Test) read(ctx context.Context, thread int, s *stream.KafkaStream, total *Sample) error {
	const batchMessages = 256
	var last []stream.Message
	defer func() {
		for _, m := range last {
			_ = m.Ack() // refused only if the partition is gone
		}
	}()
	reported := *total
	for total.Messages != t.Limit {
		want := int64(batchMessages)
		if t.Limit >= 0 {
			want = min(want, t.Limit-total.Messages)
		}
		if t.Report != nil {
			want = min(want, t.Interval-total.Messages%t.Interval)
		}
		batch, err := s.AppendBatch(ctx, last[:0], int(want))
		if err != nil {
			if errors.Is(err, stream.ErrTimeout) || errors.Is(err, ctx.Err()) {
				break
			}
			return err
		}
		last = batch
		t.count(batch, total)
		if t.Report != nil && total.Messages%t.Interval == 0 {
			if err := t.Report(thread, *total, reported); err != nil {
				return err
			}
			reported = *total
		}
	}
	if t.Report == nil {
		return nil
	}
	return t.Report(thread, *total, reported)
}

func (t *Test) count(batch []stream.Message, total *Sample) {
	var size int64
	for i := range batch {
		size += int64(len(batch[i].Value))
	}
	t.messages.Add(int64(len(batch)))
	t.bytes.Add(size)
	*total = Sample{Time: time.Now(), Messages: total.Messages + int64(len(batch)), Bytes: total.Bytes + size}
}
