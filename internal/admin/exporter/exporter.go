// Package exporter serves the latest reading of a fleet to Prometheus, under the
// names of kafka_exporter. A scrape copies what the last reading wrote, so it never
// waits for the cluster, and a failed reading leaves the one before in place.
package exporter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
)

// Exporter holds the figures. It is safe for concurrent use.
type Exporter struct {
	interval time.Duration

	mu    sync.Mutex
	state state
}

type state struct {
	figures  []byte
	read     time.Time // or the start, before the first reading
	took     time.Duration
	problems int
	failures int
	failure  error // of the latest attempt
}

// New returns an Exporter that expects a reading every interval.
func New(interval time.Duration) *Exporter {
	return &Exporter{interval: interval, state: state{read: time.Now()}}
}

// Publish replaces the figures by a reading that began at start.
func (e *Exporter) Publish(start time.Time, r *fleet.Report, layout topicadmin.Layout) {
	var p page
	p.Grow(len(e.current().figures) * 9 / 8)
	p.addTopics(layout, r.Bounds)
	p.addOffsets(r)
	p.addGroups(r)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = state{figures: p.Bytes(), read: r.Time, took: time.Since(start), problems: len(r.Problems), failures: e.state.failures}
}

// Fail records a reading that came to nothing.
func (e *Exporter) Fail(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state.failures++
	e.state.failure = err
}

func (e *Exporter) current() state {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state
}

// stale says why the figures are not fresh. A reading that hangs has not failed
// yet, so their age counts too.
func (e *Exporter) stale(s state) error {
	switch age := time.Since(s.read); {
	case s.figures == nil:
		return cmp.Or(s.failure, errNoReading)
	case s.failure != nil:
		return fmt.Errorf("the figures are %s old: %w", fleet.Brief(age), s.failure)
	case age > 3*(e.interval+s.took)+time.Second:
		return fmt.Errorf("the figures are %s old: the cluster is slow to answer", fleet.Brief(age))
	}
	return nil
}

var errNoReading = errors.New("the first reading is under way")

// ServeMetrics answers a scrape.
func (e *Exporter) ServeMetrics(w http.ResponseWriter, _ *http.Request) {
	s := e.current()
	var p page
	p.gauge("zkconsumer_exporter_stale", "1 if the other figures are old or missing, because the cluster cannot be read.")
	p.sample(flag(e.stale(s) != nil))
	p.gauge("zkconsumer_exporter_data_age_seconds", "Age of the other figures or, before there are any, of the exporter.")
	p.sample(time.Since(s.read).Round(time.Millisecond).Seconds())
	p.gauge("zkconsumer_exporter_reading_duration_seconds", "How long the last good reading took.")
	p.sample(s.took.Round(time.Millisecond).Seconds())
	p.gauge("zkconsumer_exporter_problems", "Parts of the cluster that the last good reading had to leave out.")
	p.sample(float64(s.problems))
	p.family("zkconsumer_exporter_failed_readings_total", "counter", "Readings that came to nothing.")
	p.sample(float64(s.failures))
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	if _, err := w.Write(p.Bytes()); err == nil {
		_, _ = w.Write(s.figures) // the client has gone
	}
}

// Healthy returns nil while the figures are fresh.
func (e *Exporter) Healthy() error { return e.stale(e.current()) }
