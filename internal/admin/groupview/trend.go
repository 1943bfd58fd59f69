package groupview

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// window is how far back a rate looks. Offsets move only at a commit, by default
// once a minute, so a shorter one would show no progress and then a burst.
const window = 2 * time.Minute

// Rates is how fast a group is moving, in messages a second.
type Rates struct {
	Consumed float64 `json:"consumed_per_second"`
	Produced float64 `json:"produced_per_second"`
	// CatchUp is the time until the lag is gone, nil if it is not shrinking.
	CatchUp *float64 `json:"seconds_to_catch_up"`
}

// Trend turns successive views of one group into rates. Its zero value is ready.
type Trend struct {
	last    map[kafka.TopicPartition]Row
	samples []sample
}

// sample counts all movement since the first view.
type sample struct {
	at                 time.Time
	consumed, produced int64
}

// Add takes the next view and returns the rates, or nil for the first. An offset
// that appears, vanishes or moves back is no movement.
func (t *Trend) Add(at time.Time, v *View) *Rates {
	now := sample{at: at}
	if n := len(t.samples); n > 0 {
		now.consumed, now.produced = t.samples[n-1].consumed, t.samples[n-1].produced
	}
	if t.last == nil {
		t.last = map[kafka.TopicPartition]Row{}
	}
	measured := false
	for _, r := range v.Rows {
		if r.Lag == nil {
			continue
		}
		if before, ok := t.last[r.TopicPartition()]; ok {
			now.consumed += max(*r.Offset-*before.Offset, 0)
			now.produced += max(*r.LogEnd-*before.LogEnd, 0)
		}
		t.last[r.TopicPartition()], measured = r, true
	}
	t.samples = append(t.samples, now)
	for len(t.samples) > 2 && at.Sub(t.samples[1].at) >= window {
		t.samples = t.samples[1:]
	}
	first := t.samples[0]
	seconds := at.Sub(first.at).Seconds()
	if seconds <= 0 || !measured {
		return nil
	}
	rates := &Rates{
		Consumed: float64(now.consumed-first.consumed) / seconds,
		Produced: float64(now.produced-first.produced) / seconds,
	}
	if v.TotalLag == 0 {
		rates.CatchUp = new(0.0)
	} else if gain := rates.Consumed - rates.Produced; gain > 0 {
		rates.CatchUp = new(float64(v.TotalLag) / gain)
	}
	return rates
}
