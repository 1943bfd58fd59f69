package connector_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

func liveBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The whole topic fits one fetch, and expands a thousandfold. The test measures the
// process, so it runs alone.
func TestMemoryIsBoundedInBytesOnEveryWayOfReading(t *testing.T) {
	const (
		messages, size = 32, 4 << 20
		// The formula of docs/guarantees.md with the default settings: the queue and the
		// chunk being read; then what one read returns, and the batches at both its ends,
		// in buffers that may be twice as large.
		bound = 4<<20 + 2*(8<<20+2*size)
	)
	b := startBench(t, 1)
	for sized := b.configure("sizes", "fetch.decompressed.max.bytes=4194304"); b.EndOffsets(topic)[0] < messages; {
		b.ProduceTooLarge(sized.cfg, topic, 0)
	}
	for name, open := range map[string]func(*member) func() ([]stream.Message, error){
		"Next": func(m *member) func() ([]stream.Message, error) {
			m.start(1)
			return func() ([]stream.Message, error) {
				message, err := m.streams[0].Next(b.ctx)
				return []stream.Message{message}, err
			}
		},
		"NextBatch": func(m *member) func() ([]stream.Message, error) {
			m.start(1)
			return func() ([]stream.Message, error) { return m.streams[0].NextBatch(b.ctx, 500) }
		},
		"Poll": func(m *member) func() ([]stream.Message, error) {
			c := m.consumer()
			b.check(c.Subscribe(b.ctx, []string{topic}, nil))
			return func() ([]stream.Message, error) { return c.Poll(b.ctx, time.Minute) }
		},
	} {
		read := open(b.configure("a", "group.id="+name))
		before, most := liveBytes(), int64(0)
		for got := 0; got < messages; {
			batch, err := read()
			b.check(err)
			most = max(most, liveBytes()-before)
			got += len(batch)
			runtime.KeepAlive(batch)
		}
		if most < size || most > bound {
			t.Errorf("%s kept %d MB alive, want at most %d", name, most>>20, bound>>20)
		}
	}
}
