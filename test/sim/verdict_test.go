package sim

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/test/history"
)

const clock, never = "15:04:05.000000", "99"

// judge checks the history of a run that has ended.
func (w *world) judge(total *tally) {
	report := history.Check(w.history)
	if len(w.failures) > 0 { // the run was cut short
		delete(report.Violations, history.Loss)
		delete(report.Violations, history.Lag)
	}
	failures := w.failures
	for _, rule := range slices.Sorted(maps.Keys(report.Violations)) {
		failures = append(failures, fmt.Sprintf("%s (%d): %s", rule, len(report.Violations[rule]), report.Violations[rule][0]))
	}
	w.counts["messages"], w.counts["repeats"], w.counts["ownerships"] = report.Acked, report.Repeats, report.Ownerships
	w.counts["messages skipped by a seek or with a report"] = report.Skipped
	total.add(time.Since(w.began), w.injected, w.counts)
	if len(failures) > 0 {
		w.t.Errorf("seed %d (%v)\n! %s\n%s",
			w.seed, w.plan, strings.Join(failures[:min(len(failures), 6)], "\n! "), w.excerpt(failures))
	}
}

var (
	partitionInText = regexp.MustCompile(`partition (\d+)`)
	timeInText      = regexp.MustCompile(`at (\d\d:\d\d:\d\d\.\d{6})`)
)

// excerpt returns what led to the earliest failure: the last faults, and the last
// events of its partition.
func (w *world) excerpt(failures []string) string {
	const faults, events = 15, 45
	until, first := never, failures[0]
	for _, failure := range failures {
		if at := w.timeOf(failure); at < until {
			until, first = at, failure
		}
	}
	p := -1
	if match := partitionInText.FindStringSubmatch(first); match != nil {
		p, _ = strconv.Atoi(match[1]) // it is digits
	}
	var lines []string
	shown := map[bool]int{}
	for _, n := range slices.Backward(w.trace(int32(p))) {
		at := n.at.Format(clock)
		if !*traceFlag && (at > until || n.fault && shown[true] >= faults || !n.fault && shown[false] >= events) {
			continue
		}
		if shown[n.fault]++; n.fault {
			n.text = "* " + n.text
		}
		lines = append(lines, at+" "+n.text)
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

// timeOf returns when a failure happened. A message is lost when an offset
// beyond it is stored.
func (w *world) timeOf(failure string) string {
	if match := timeInText.FindStringSubmatch(failure); match != nil {
		return match[1]
	}
	for m, written := range w.written {
		if !strings.Contains(failure, fmt.Sprintf("%q at offset", m.Value)) {
			continue
		}
		for _, e := range w.history.Ledger {
			if e.Kind == history.Commit && e.Partition == m.Partition && e.Offset > m.Offset && e.At.After(written) {
				return e.At.Add(2 * beat).Format(clock)
			}
		}
	}
	return never
}

// trace returns the notes and one partition's history, in order. Without a
// partition it has the changes of owner of all.
func (w *world) trace(p int32) []note {
	notes := slices.Clone(w.notes)
	for _, e := range w.history.Ledger {
		if e.Partition == p || p < 0 && e.Kind != history.Commit {
			text := fmt.Sprintf("servers: %s of %d by %s", e.Kind, e.Partition, e.Member)
			if e.Kind == history.Commit {
				text += fmt.Sprint(", offset ", e.Offset)
			}
			notes = append(notes, note{at: e.At, text: text})
		}
	}
	for member, journal := range w.history.Journals {
		for _, e := range journal {
			text := fmt.Sprintf("%s: %s %d", member, e.Kind, e.Partition)
			ofMessage := e.Kind == history.Took || e.Kind == history.Called || e.Kind == history.Handled
			if ofMessage || e.Kind == history.Seek || e.Kind == history.Reset {
				text += fmt.Sprintf("@%d %s%s", e.Offset, e.Key, e.Value)
			}
			if e.Partition == p || p < 0 && !ofMessage && e.Kind != history.Warned {
				notes = append(notes, note{at: e.At, text: text})
			}
		}
	}
	slices.SortStableFunc(notes, func(a, b note) int { return a.at.Compare(b.at) })
	return notes
}
