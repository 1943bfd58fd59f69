package mirror

import (
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

// readBatch is how many messages are taken from a stream at a time.
const readBatch = 2048

// tray is the room that a stream is read into. A stream.Message is larger than
// many a value, so a new slice for each read would keep the collector busy.
type tray [readBatch]stream.Message

var trays = sync.Pool{New: func() any { return new(tray) }}

func newTray() *tray {
	t, _ := trays.Get().(*tray)
	return t
}

// run is messages of one partition, in order.
type run struct {
	partition *partition
	messages  []stream.Message
	tray      *tray // that messages lie in, if any
	received  time.Time
	weight    int64 // of the budget
}

// split cuts a batch that lies in t into runs. One that fills most of t keeps it.
// The others are copied out, so that a few messages never hold on to a whole tray.
func split(batch []stream.Message, t *tray) (runs []run) {
	for received := time.Now(); len(batch) > 0; {
		r := nextRun(batch)
		if batch, r.received = batch[len(r.messages):], received; len(r.messages) > readBatch/2 {
			r.tray = t
		} else {
			r.messages = slices.Clone(r.messages)
		}
		runs = append(runs, r)
	}
	return runs
}

// nextRun returns the messages at the start of batch that continue one another.
func nextRun(batch []stream.Message) (r run) {
	n := 0
	for ; n < len(batch); n++ {
		m := &batch[n]
		if n > 0 && (m.Partition != batch[0].Partition || m.Topic != batch[0].Topic || m.Offset <= batch[n-1].Offset) {
			break
		}
		r.weight += int64(messageOverhead + len(m.Key) + len(m.Value))
		for _, h := range m.Headers {
			r.weight += int64(len(h.Key) + len(h.Value))
		}
	}
	r.messages, r.weight = batch[:n], min(r.weight, maxInHand)
	return r
}

// release is for a run that is not used again.
func (r *run) release() {
	if r.tray != nil {
		clear(r.tray[:]) // or it would keep fetches alive
		trays.Put(r.tray)
	}
	*r = run{}
}
