package job

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// Fingerprint stands for a message of at least 8 bytes. It is cheap, so that the
// readers are measured and not their handler; checksums cover the other bytes.
func Fingerprint(offset int64, value []byte) uint64 {
	return (binary.BigEndian.Uint64(value[len(value)-8:]) + uint64(len(value))) * uint64(2*offset+1)
}

// Stamp writes the present time into a value. No other value starts with a
// byte below the space.
func Stamp(value []byte) { binary.BigEndian.PutUint64(value, uint64(time.Now().UnixMicro())) }

// Tally is the handler of every Go reader. It demands each partition's messages
// once and in order, and prints the reports of Drain and Latency.
type Tally struct {
	start          time.Time
	backlog, total int64
	partitions     []progress
	behind, live   atomic.Int64
}

type progress struct {
	ignored      bool
	next         int64
	digest       uint64
	began, ended time.Time
	latencies    []time.Duration
	_            [64]byte // keeps streams off each other's cache lines
}

// NewTally returns the handler for j, and starts the clock. Starting it at the
// first message would hide the decoding of a whole first fetch.
func NewTally(j Job) *Tally {
	t := &Tally{start: time.Now(), backlog: j.Backlog, total: j.Backlog + j.Live, partitions: make([]progress, j.Partitions)}
	for _, p := range j.Ignored {
		t.partitions[p].ignored = true
	}
	t.behind.Store(int64(j.Partitions - len(j.Ignored)))
	t.live.Store(int64(j.Partitions - len(j.Ignored)))
	return t
}

// Handle takes one message. Different partitions may be handled at once.
func (t *Tally) Handle(partition int32, offset int64, value []byte) {
	p := &t.partitions[partition]
	if offset != p.next {
		Check(fmt.Errorf("partition %d gave offset %d in place of %d", partition, offset, p.next))
	}
	if p.next++; p.ignored {
		return
	}
	if offset >= t.backlog {
		t.handleLive(p, value)
		return
	}
	p.digest += Fingerprint(offset, value)
	if offset == 0 {
		p.began = time.Now()
	}
	if p.next == t.backlog {
		p.ended = time.Now()
		if t.behind.Add(-1) == 0 {
			t.reportBacklog()
		}
	}
}

func (t *Tally) handleLive(p *progress, value []byte) {
	if value[0] < ' ' {
		p.latencies = append(p.latencies, time.Since(time.UnixMicro(int64(binary.BigEndian.Uint64(value)))))
	}
	if p.next == t.total && t.live.Add(-1) == 0 {
		var r Report
		for i := range t.partitions {
			r.Latencies = append(r.Latencies, t.partitions[i].latencies...)
		}
		r.Print()
	}
}

func (t *Tally) reportBacklog() {
	var r Report
	var began, ended []time.Time
	for i := range t.partitions {
		if p := &t.partitions[i]; !p.ignored {
			r.Digest += p.digest
			began, ended = append(began, p.began), append(ended, p.ended)
		}
	}
	r.AllBegun = slices.MaxFunc(began, time.Time.Compare).Sub(t.start)
	r.FirstEnded = slices.MinFunc(ended, time.Time.Compare).Sub(t.start)
	r.Elapsed = slices.MaxFunc(ended, time.Time.Compare).Sub(t.start)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	r.Allocations = memory.Mallocs
	r.Print()
}
