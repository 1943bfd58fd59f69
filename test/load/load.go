// Package load produces a steady flow of distinct messages to a real cluster,
// through failures of its servers, and remembers those that were acknowledged.
package load

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// Options describe a flow: Burst messages every Period, dealt to the partitions in turn.
type Options struct {
	Topic      string
	Partitions int
	Burst      int
	Period     time.Duration
}

// Ack is a message that all replicas in sync have. The log may also hold
// unacknowledged copies of it.
type Ack struct {
	Partition int32
	Offset    int64
	Value     string
}

// Load is a running flow. Its methods may be called from any goroutine.
type Load struct {
	client     *kgo.Client
	partitions atomic.Int64
	stop       func()

	mu   sync.Mutex
	acks []Ack
	ends map[int32]int64
}

// Start begins a flow that ends with the test at the latest.
func Start(tb testing.TB, c *realcluster.Cluster, opts Options) *Load {
	tb.Helper()
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.DefaultProduceTopic(opts.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}
	if !c.Version.AtLeast(realcluster.Kafka0100) { // such a broker cannot be asked for its versions
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		tb.Fatal(err)
	}
	l := &Load{client: client, ends: map[int32]int64{}}
	l.partitions.Store(int64(opts.Partitions))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { l.run(ctx, opts) })
	l.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		patience, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		_ = client.Flush(patience) // what is left over is not acknowledged
		client.Close()
	})
	tb.Cleanup(l.stop)
	return l
}

func (l *Load) run(ctx context.Context, opts Options) {
	ticker := time.NewTicker(opts.Period)
	defer ticker.Stop()
	for n := int64(0); ; {
		for range opts.Burst {
			record := &kgo.Record{Partition: int32(n % l.partitions.Load()), Value: strconv.AppendInt([]byte("m"), n, 10)}
			l.client.TryProduce(context.Background(), record, l.answered)
			n++
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (l *Load) answered(r *kgo.Record, err error) {
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acks = append(l.acks, Ack{Partition: r.Partition, Offset: r.Offset, Value: string(r.Value)})
	l.ends[r.Partition] = max(l.ends[r.Partition], r.Offset+1)
}

// Grow spreads the flow over a topic that now has more partitions.
func (l *Load) Grow(partitions int) {
	l.client.ForceMetadataRefresh()
	l.partitions.Store(int64(partitions))
}

// Acks returns what has been acknowledged so far.
func (l *Load) Acks() []Ack {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acks)
}

// End returns the offset after a partition's last acknowledged message, or 0.
func (l *Load) End(partition int32) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[partition]
}

// Stop ends the flow and waits for the last answers. It may be called twice.
func (l *Load) Stop() { l.stop() }
