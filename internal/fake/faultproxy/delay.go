package faultproxy

import (
	"bytes"
	"net"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Delay puts the target a round trip away, for open connections too: bytes take
// half of it in each direction, and a new connection takes all of it. Like a
// long cable it does not limit how much is on its way, so requests that are
// sent together share one round trip. Restore leaves the delay; 0 ends it.
func (p *Proxy) Delay(roundTrip time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = roundTrip
}

func (p *Proxy) roundTrip() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delay
}

// maxParcels is far more than the reads that fit into one round trip.
const maxParcels = 1 << 14

// delayLine carries one direction of a link. It writes directly until the first
// delay, and through a queue from then on, which keeps the bytes in order.
type delayLine struct {
	link    *link
	to      net.Conn
	queue   chan parcel
	drained chan struct{}
}

type parcel struct {
	data []byte
	due  time.Time
}

func (d *delayLine) send(data []byte, delay time.Duration) error {
	if d.queue == nil {
		if delay == 0 {
			_, err := d.to.Write(data)
			return err
		}
		d.queue, d.drained = make(chan parcel, maxParcels), make(chan struct{})
		go d.deliver()
	}
	select {
	case d.queue <- parcel{bytes.Clone(data), time.Now().Add(delay)}:
		return nil
	case <-d.link.ctx.Done():
		return d.link.ctx.Err()
	}
}

func (d *delayLine) deliver() {
	defer close(d.drained)
	defer d.link.end()
	for next := range d.queue {
		if !retry.Sleep(d.link.ctx, time.Until(next.due)) {
			return
		}
		if _, err := d.to.Write(next.data); err != nil {
			return
		}
	}
}

// drain waits until what is on its way has arrived, or the link has ended.
func (d *delayLine) drain() {
	if d.queue != nil {
		close(d.queue)
		<-d.drained
	}
}
