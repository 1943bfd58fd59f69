package mirror

import (
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
)

// Progress is how far one process has come at one moment.
type Progress struct {
	at         time.Time
	copied     int64
	partitions int
	lag        int64 // -1 if not known
}

// Progress does no I/O.
func (m *Mirror) Progress() Progress {
	status := m.Status()
	p := Progress{at: time.Now(), copied: m.Copied(), partitions: len(status.Partitions)}
	known := status.State == connector.StateStable
	for _, partition := range status.Partitions {
		known = known && partition.Lag >= 0
		p.lag += partition.Lag
	}
	if !known {
		p.lag = -1
	}
	return p
}

// Since describes the time from an earlier moment to p, in one line.
func (p Progress) Since(before Progress) string {
	seconds := p.at.Sub(before.at).Seconds()
	rate := float64(p.copied-before.copied) / seconds
	gain := rate
	if before.lag > 0 && before.partitions == p.partitions { // the source grows meanwhile
		gain = float64(before.lag-p.lag) / seconds
	}
	var outlook string
	switch lag := float64(p.lag); {
	case p.lag < 0:
		outlook = "lag not known"
	case p.partitions == 0:
		outlook = "standing by"
	case lag <= rate/2: // no more than what is always on its way
		outlook = fmt.Sprintf("lag %d, caught up", p.lag)
	case gain <= 0 || lag/gain > (365*24*time.Hour).Seconds():
		outlook = fmt.Sprintf("lag %d, not catching up", p.lag)
	default:
		outlook = fmt.Sprintf("lag %d, about %v left", p.lag, time.Duration(lag/gain+1)*time.Second)
	}
	return fmt.Sprintf("Copied %d messages (%.0f/s), partitions: %d, %s", p.copied, rate, p.partitions, outlook)
}
