package fetch

import (
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

const (
	upkeepInterval = 500 * time.Millisecond
	// Trouble is reported once it has outlasted an ordinary change of leader,
	// and then again from time to time.
	reportAfter = 3 * time.Second
	reportEvery = 30 * time.Second
	// doubtAfter is how overdue an answer must be for us to ask whether the
	// broker still leads, long before the socket times out.
	doubtAfter = time.Second
	// cutAfter is the age at which a long poll is given up for one that includes
	// the partitions it has missed.
	cutAfter = time.Second
	// keepUnused is the rounds of upkeep that a fetcher outlives its partitions,
	// so that a rebalance or a seek finds its connections open.
	keepUnused = 4
)

// upkeep drops what is no longer needed, and looks for what is stuck.
func (m *Manager) upkeep() {
	now := time.Now()
	m.mu.Lock()
	m.sweep()
	m.cutPolls(now)
	m.doubt(now)
	err := m.lastingTrouble(now)
	m.mu.Unlock()
	if err == nil {
		return
	}
	if m.opts.Report != nil {
		m.opts.Report(err)
	} else {
		m.opts.Logger.Warn("fetching is held up", "error", err)
	}
}

func (m *Manager) sweep() {
	for p := range m.partitions {
		if p.dead() {
			m.forget(p)
		} else if p.fetcher != nil {
			p.fetcher.unused = 0
		}
	}
	for _, s := range m.streams {
		s.line = living(s.line)
	}
	for key, f := range m.fetchers {
		if f.unused++; f.unused > keepUnused {
			f.stop()
			delete(m.fetchers, key)
			clear(m.leaders) // some may name a broker that is gone
		}
	}
}

func (m *Manager) cutPolls(now time.Time) {
	for _, f := range m.fetchers {
		if !f.poll.waiting() || f.poll.conn == nil || f.join.current == nil && len(f.caughtUp) == 0 {
			continue
		}
		// One that is about to end, or overdue, is left to run its course.
		req := f.poll.current
		if age := now.Sub(req.started); age > cutAfter && req.wait-age > cutAfter {
			req.cut = true
			f.poll.conn.interrupt()
		}
	}
}

func (m *Manager) doubt(now time.Time) {
	silent := map[*fetcher]bool{}
	for _, f := range m.fetchers {
		for _, req := range []*request{f.drains[0].current, f.drains[1].current, f.poll.current, f.join.current} {
			if req != nil && req.overdue(now) {
				silent[f] = true
			}
		}
		if !f.seeking.IsZero() && now.Sub(f.seeking) > doubtAfter {
			silent[f] = true
		}
	}
	if len(silent) == 0 {
		return
	}
	m.patient.doubted = nil
	for p := range m.partitions {
		if silent[p.fetcher] {
			m.patient.doubted = append(m.patient.doubted, p)
		}
	}
	m.patient.wake.send()
}

func (r *request) overdue(now time.Time) bool {
	grace := doubtAfter
	if r.answered {
		grace *= 5 // it may only be a slow link
	}
	return now.Sub(r.started) > r.wait+grace
}

// lastingTrouble returns one error for all partitions that are due a report.
func (m *Manager) lastingTrouble(now time.Time) error {
	var due []*partition
	for p := range m.partitions {
		t := &p.trouble
		if t.err != nil && now.Sub(t.reported) >= reportEvery && (now.Sub(t.since) >= reportAfter || broker.Fatal(t.err)) {
			t.reported = now
			due = append(due, p)
		}
	}
	slices.SortFunc(due, func(a, b *partition) int { return kafka.Compare(a.TopicPartition, b.TopicPartition) })

	var firsts []*partition // of each cause
	counts := map[string]int{}
	for _, p := range due {
		cause := p.trouble.err.Error()
		if counts[cause]++; counts[cause] == 1 {
			firsts = append(firsts, p)
		}
	}
	var errs []error
	for _, p := range firsts {
		who := p.String()
		if more := counts[p.trouble.err.Error()] - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		errs = append(errs, fmt.Errorf("cannot fetch %s, still trying: %w", who, p.trouble.err))
	}
	return broker.Summary(errs)
}
