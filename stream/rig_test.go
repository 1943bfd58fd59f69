package stream_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is one stream, with the test in the place of the fetchers and the connector.
type rig struct {
	*stream.KafkaStream
	tb    testing.TB
	queue *queue.Queue
	lease *group.Lease

	mu     sync.Mutex
	sinks  map[int32]feed.Sink
	resets [][2]int64
}

func newRig(tb testing.TB, change ...func(*queue.Options)) *rig {
	r := &rig{tb: tb, lease: group.NewLease(), sinks: map[int32]feed.Sink{}}
	r.lease.Renew(time.Now().Add(time.Hour))
	opts := queue.Options{
		Source: r, Timeout: -1, Bytes: 1 << 20, MaxPending: 1000, MaxDecompressed: 1 << 20,
		OnStart: func() {},
		OnJump: func(_ kafka.TopicPartition, from int64, j feed.Jump) {
			r.resets = append(r.resets, [2]int64{from, j.To.Offset})
		},
		OnFetched:   func(string, int) {},
		OnDelivered: func(string, int) {},
	}
	for _, f := range change {
		f(&opts)
	}
	r.queue = queue.New(opts)
	r.KafkaStream = (*stream.KafkaStream)(r.queue)
	tb.Cleanup(r.queue.Close)
	return r
}

func mode(m queue.AckMode) func(*queue.Options) { return func(o *queue.Options) { o.Mode = m } }

func noWait(o *queue.Options) { o.Timeout = 0 }

func (r *rig) Wake() {}

func (r *rig) Add(sink feed.Sink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sinks[sink.Partition().Partition] = sink
}

func (r *rig) sink(partition int32) feed.Sink {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sinks[partition]
}

func (r *rig) own(partition int32, start int64) *queue.Partition {
	p := r.queue.Add(group.NewClaim(r.lease, kafka.TopicPartition{Topic: "t", Partition: partition}, 0), kafka.Position{Offset: start})
	p.Open()
	return p
}

// chunk holds the offsets from first to before next, each with its number as the value.
func chunk(first, next int64) feed.Chunk {
	var values []string
	for offset := first; offset < next; offset++ {
		values = append(values, strconv.FormatInt(offset, 10))
	}
	return feed.Chunk{Data: recordstest.Format{}.Append(nil, recordstest.Values(first, values...)...), From: first, Next: next}
}

func (r *rig) push(partition int32, first, next int64) { r.sink(partition).Push(chunk(first, next)) }

func (r *rig) next(partition int32, offset int64) stream.Message {
	r.tb.Helper()
	m, err := r.Next(r.tb.Context())
	if err != nil || m.Partition != partition || m.Offset != offset {
		r.tb.Fatalf("got partition %d offset %d, %v; want partition %d offset %d", m.Partition, m.Offset, err, partition, offset)
	}
	return m
}

func wantDone(tb testing.TB, p *queue.Partition, want int64) {
	tb.Helper()
	if got := p.State().Done; got != want {
		tb.Fatalf("done up to %d, want %d", got, want)
	}
}

func wantOffsets(tb testing.TB, batch []stream.Message, want ...int64) {
	tb.Helper()
	var got []int64
	for _, m := range batch {
		got = append(got, m.Offset)
	}
	if !slices.Equal(got, want) {
		tb.Fatalf("got offsets %v, want %v", got, want)
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// wantStall looks twice, a minute apart. The offset is -1 if no message is waited for.
func (r *rig) wantStall(reason queue.Reason, offset int64) {
	r.tb.Helper()
	now := time.Now()
	r.queue.Stalls(now, time.Minute)
	stalls := r.queue.Stalls(now.Add(time.Minute), time.Minute)
	if len(stalls) != 1 || stalls[0].Reason != reason || (stalls[0].Oldest == nil) != (offset < 0) || offset >= 0 && stalls[0].Oldest.Offset != offset {
		r.tb.Fatalf("got the stalls %+v, want reason %d at offset %d", stalls, reason, offset)
	}
}
