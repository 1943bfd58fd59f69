package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/test/history"
)

// record is all that happens in a run. It is safe for concurrent use.
type record struct {
	mu       sync.Mutex
	last     time.Time
	history  history.History
	notes    []note
	failures []string
	counts   map[string]int

	written     map[history.Message]time.Time
	waiting     map[history.Message]time.Time // what nobody has been handed, and since when
	flowed      map[int32]time.Time           // when a message was last handed out
	depositions [][2]time.Time                // from when to when a deposed broker may be believed
	// A member is troubled from the beginning of a fault that touches it until a
	// while after the end. The empty name stands for all members.
	troubledUntil map[string]time.Time
	heldUntil     map[string]time.Time // the same, for faults that hold requests up
	doubledUntil  map[string]time.Time // the same, for a second process with its instance id
}

// note is a line of the trace that the checker does not need.
type note struct {
	at    time.Time
	text  string
	fault bool
}

func newRecord() *record {
	return &record{
		history: history.History{First: map[int32]int64{}, End: map[int32]int64{}, Journals: map[string][]history.Event{}, Peers: map[string]bool{}},
		counts:  map[string]int{}, written: map[history.Message]time.Time{}, waiting: map[history.Message]time.Time{}, flowed: map[int32]time.Time{},
		troubledUntil: map[string]time.Time{}, heldUntil: map[string]time.Time{}, doubledUntil: map[string]time.Time{},
	}
}

// stamp returns the time, but never the same one twice: much happens in one
// instant of virtual time, and its order counts. The record must be locked.
func (r *record) stamp() time.Time {
	if now := time.Now(); now.After(r.last) {
		r.last = now
	} else {
		r.last = r.last.Add(time.Nanosecond)
	}
	return r.last
}

func (r *record) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *record) now() (at time.Time) {
	r.locked(func() { at = r.stamp() })
	return at
}

func (r *record) notef(format string, args ...any) {
	text, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\ngoroutine ") // a panic's stack
	r.locked(func() { r.notes = append(r.notes, note{at: r.stamp(), text: text}) })
}

func (r *record) noteFault(text string) {
	r.locked(func() { r.notes = append(r.notes, note{at: r.stamp(), text: text, fault: true}) })
}

// failf notes a broken promise that the history cannot show.
func (r *record) failf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.locked(func() { r.fail(text) })
}

// fail is failf for a caller that has locked the record.
func (r *record) fail(text string) {
	r.failures = append(r.failures, fmt.Sprintf("at %s %s", r.stamp().Format(clock), text))
}

func (r *record) failed() (failed bool) {
	r.locked(func() { failed = len(r.failures) > 0 })
	return failed
}

func (r *record) count(what string) { r.locked(func() { r.counts[what]++ }) }

func (r *record) acked(m history.Message) {
	r.locked(func() {
		r.history.Acked, r.written[m] = append(r.history.Acked, m), r.stamp()
		if m.Offset >= backlog || m.Partition >= firstPartitions || len(r.history.Drops) > 0 {
			r.waiting[m] = r.stamp()
		}
	})
}

// dropped notes that the brokers have lost messages.
func (r *record) dropped(d history.Drop) {
	gone := func(m history.Message) bool {
		return m.Partition == d.Partition && (m.Offset >= d.Offset) == d.Replaced
	}
	r.locked(func() {
		d.At = r.stamp()
		r.history.Drops = append(r.history.Drops, d)
		maps.DeleteFunc(r.waiting, func(m history.Message, _ time.Time) bool { return gone(m) })
		if d.Replaced {
			r.history.Acked = slices.DeleteFunc(r.history.Acked, gone)
		}
	})
}

// journal adds to what a member's application saw. At defaults to now.
func (r *record) journal(member string, e history.Event) {
	r.locked(func() {
		if e.At.IsZero() {
			e.At = r.stamp()
		}
		r.history.Journals[member] = append(r.history.Journals[member], e)
		if e.Kind == history.Took || e.Kind == history.Called || e.Kind == history.Handled && r.history.Peers[member] {
			// Whether those before it were skipped is for the checker to say.
			maps.DeleteFunc(r.waiting, func(m history.Message, since time.Time) bool {
				return m.Partition == e.Partition && m.Offset <= e.Offset && since.Before(e.At)
			})
			r.flowed[e.Partition] = e.At
		} else if e.Kind == history.Reset || e.Kind == history.Seek {
			maps.DeleteFunc(r.waiting, func(m history.Message, _ time.Time) bool { return m.Partition == e.Partition && m.Offset < e.Offset })
		}
	})
}

// stalledSince returns since when a partition has had a message waiting and none
// handed out, or the zero time.
func (r *record) stalledSince(p int32) (since time.Time) {
	r.locked(func() {
		for m, at := range r.waiting {
			if m.Partition == p && (since.IsZero() || at.Before(since)) {
				since = at
			}
		}
		if !since.IsZero() && r.flowed[p].After(since) {
			since = r.flowed[p]
		}
	})
	return since
}

func (r *record) flowedAfter(p int32, at time.Time) (flowed bool) {
	r.locked(func() { flowed = r.flowed[p].After(at) })
	return flowed
}

// extend makes a span of a member's last at least until a time.
func (r *record) extend(spans map[string]time.Time, member string, until time.Time) {
	r.locked(func() {
		if until.After(spans[member]) {
			spans[member] = until
		}
	})
}

// within reports whether a member's span has not ended. The record must be locked.
func within(spans map[string]time.Time, member string) bool {
	now := time.Now()
	return now.Before(spans[member]) || now.Before(spans[""])
}

func (r *record) troubled(member string) (troubled bool) {
	r.locked(func() { troubled = within(r.troubledUntil, member) })
	return troubled
}
