package groupview

import (
	"fmt"
	"testing"
	"time"
)

func TestTrend(t *testing.T) {
	var trend Trend
	for _, step := range []struct {
		second, offset, end int64
		want                string
	}{
		{0, 0, 1000, "none"},
		{10, 0, 1100, "0 10 never"},
		{20, 600, 1200, "30 10 30"},
		{30, 0, 1300, "20 10 130"}, // a rewind is not negative consumption
		{200, 1300, 1300, "8 0 0"}, // only the last stretch counts
	} {
		lag := step.end - step.offset
		view := &View{TotalLag: lag, Rows: []Row{{Offset: &step.offset, LogEnd: &step.end, Lag: &lag}, {Partition: 1}}}
		got := "none"
		if r := trend.Add(time.Unix(step.second, 0), view); r != nil {
			catchUp := "never"
			if r.CatchUp != nil {
				catchUp = fmt.Sprintf("%.0f", *r.CatchUp)
			}
			got = fmt.Sprintf("%.0f %.0f %s", r.Consumed, r.Produced, catchUp)
		}
		if got != step.want {
			t.Errorf("at %d s: %s, want %s", step.second, got, step.want)
		}
	}
	if r := trend.Add(time.Unix(210, 0), &View{Rows: []Row{{}}}); r != nil {
		t.Errorf("with no lag known: %+v", r)
	}
}
