package fakekafka

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

// fetch waits until it has the request's least bytes, an error to report, or
// no time left. It never opens a fetch session.
func (b *broker) fetch(ctx context.Context, req *kmsg.FetchRequest) (kmsg.Response, error) {
	timeout := time.NewTimer(time.Duration(req.MaxWaitMillis) * time.Millisecond)
	defer timeout.Stop()
	for {
		b.cluster.mu.Lock()
		resp, ready := b.tryFetch(req)
		changed := b.cluster.changed
		b.cluster.mu.Unlock()
		if ready {
			return resp, nil
		}
		select {
		case <-changed:
		case <-timeout.C:
			return resp, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (b *broker) tryFetch(req *kmsg.FetchRequest) (resp *kmsg.FetchResponse, ready bool) {
	resp = &kmsg.FetchResponse{Version: req.Version}
	total, limit := 0, math.MaxInt32
	if req.Version >= 3 {
		limit = int(req.MaxBytes)
	}
	for _, t := range req.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic}
		for _, want := range t.Partitions {
			p, code := b.led(t.Topic, want.Partition)
			if p != nil && p.checkOffset(want.FetchOffset) != nil {
				code = kerr.OffsetOutOfRange.Code
			}
			out := kmsg.FetchResponseTopicPartition{
				Partition: want.Partition, ErrorCode: code, RecordBatches: []byte{},
				HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1,
			}
			if code == 0 {
				out.HighWatermark, out.LastStableOffset, out.LogStartOffset = p.end(), p.end(), p.first
				room := max(0, min(int(want.PartitionMaxBytes), limit-total))
				out.RecordBatches = p.read(want.FetchOffset, room, req.Version, total == 0)
				total += len(out.RecordBatches)
			}
			ready = ready || code != 0
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, ready || total >= int(req.MinBytes)
}

// read returns up to room bytes of the log, cut wherever room ends, in the
// newest format that the fetch version allows. From version 3 a response's
// first message comes whole however large it is, and a partition with no room
// for a whole message gives nothing.
func (p *partition) read(offset int64, room int, version int16, first bool) []byte {
	format := recordstest.Format{Magic: int8(min(version/2, 2))}
	data := []byte{}
	for i, r := range p.log[offset-p.first:] {
		data = format.Append(data, r)
		if len(data) <= room {
			continue
		}
		switch {
		case i > 0 || version < 3:
			return data[:room]
		case first:
			return data
		default:
			return data[:0]
		}
	}
	return data
}
