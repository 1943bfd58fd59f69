package group

import "time"

const (
	// trustedTicks pass in a tenth of a millisecond, and on the slowest processor
	// in far less than cacheMargin.
	trustedTicks = 1 << 18
	cacheMargin  = 100 * time.Millisecond
)

// LeaseCache checks leases for one reader that does so millions of times a second.
// The processor's tick counter costs a third of the monotonic clock. It has no
// unit and may jump, so it serves only to show that next to no time has passed
// since the clock last left a good margin. Any jump or freeze leads to the clock.
type LeaseCache struct {
	lease *Lease // had the margin left at the tick below
	tick  uint64
}

// Valid gives the answer of l.Valid.
func (g *LeaseCache) Valid(l *Lease) bool {
	if !hasTicks || l.onFakeClock {
		return l.Valid()
	}
	now := ticks()
	if g.lease == l && now-g.tick < trustedTicks {
		return true
	}
	if l.validFor(cacheMargin) {
		g.lease, g.tick = l, now
		return true
	}
	g.lease = nil
	return l.Valid()
}
