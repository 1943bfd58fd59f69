package sim

import (
	"fmt"
	"slices"
	"testing/synctest"
	"time"
)

// fault is one kind of trouble.
type fault struct {
	name   string
	weight int
	// suits says which runs have it; nil means all but the gentle ones.
	suits func(plan) bool
	// inject reports whether it found a target. What it breaks for a while, it
	// mends through [strike.until].
	inject func(strike) bool
}

// strike is one use of a fault.
type strike struct {
	*world
	name  string
	lasts time.Duration
}

// mend is the end of a fault.
type mend struct {
	due    time.Time
	name   string
	target string
	undo   func()
}

// aftermath is how long a request that a fault has caught may take to fail.
const aftermath = 35 * time.Second

func always(plan) bool { return true }

func allFaults() []fault {
	return slices.Concat(memberFaults, appFaults, runnerFaults, serverFaults, logFaults, peerFaults, moveFaults)
}

// deck returns the faults of this run, each as often as its weight.
func (w *world) deck() (deck []fault) {
	for _, f := range allFaults() {
		if leftOut(f.name) {
			continue
		}
		if f.suits == nil && w.theme != gentle || f.suits != nil && f.suits(w.plan) {
			deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	return deck
}

func (w *world) playAtRandom() { w.play(w.deck(), faultsPerRun) }

// play injects so many faults from a deck, in episodes.
func (w *world) play(deck []fault, faults int) {
	for left := faults; left > 0 && !w.failed(); w.settle() {
		// Now and then one fault is left alone for long enough that its stall must be listed.
		if w.random.IntN(8) == 0 {
			if w.inject(pick(w.random, deck...), stallBound+3*beat) {
				left--
			}
			continue
		}
		for n := min(left, 2+w.random.IntN(12)); n > 0; {
			lasts := upTo(w.random, pick(w.random, time.Second, sessionTimeout, 2*sessionTimeout))
			if w.inject(pick(w.random, deck...), lasts) {
				n, left = n-1, left-1
				// A short gap lets the next fault strike the rebalance that this one began.
				w.pass(upTo(w.random, pick(w.random, 20*time.Millisecond, 300*time.Millisecond, 3*time.Second)))
			}
		}
	}
}

func (w *world) inject(f fault, lasts time.Duration) bool {
	// Put messages in the members' hands first.
	if w.load.IntN(2) == 0 {
		w.produce(w.load.Int32N(w.partitions), 1+w.load.IntN(3))
		time.Sleep(upTo(w.load, 15*time.Millisecond))
	}
	synctest.Wait()
	if !f.inject(strike{w, f.name, lasts}) {
		return false
	}
	w.injected[f.name]++
	w.changed = time.Now()
	return true
}

// free reports whether no fault is at work on a target.
func (w *world) free(target string) bool {
	return !slices.ContainsFunc(w.mends, func(m mend) bool { return m.target == target })
}

// hits notes the fault in the trace.
func (s strike) hits(target any) { s.noteFault(fmt.Sprint(s.name, ": ", target)) }

// until notes the fault, and keeps others off its target until undo has run.
func (s strike) until(target string, undo func()) {
	s.hits(fmt.Sprintf("%s, for %v", target, s.lasts))
	s.mends = append(s.mends, mend{time.Now().Add(s.lasts), s.name, target, undo})
}

// troubles says that a member's commits may fail, or all members' if it is empty.
func (s strike) troubles(member string) {
	s.extend(s.troubledUntil, member, time.Now().Add(s.lasts+aftermath))
}

// holds says that a member's requests may arrive late, or all members' if it is empty.
func (s strike) holds(member string) {
	s.troubles(member)
	s.extend(s.heldUntil, member, time.Now().Add(s.lasts+2*time.Second))
}

// nextMend returns when the next fault ends, if that is before limit.
func (w *world) nextMend(limit time.Time) time.Time {
	for _, m := range w.mends {
		if m.due.Before(limit) {
			limit = m.due
		}
	}
	return limit
}

func (w *world) mendDue() { w.mendThose(func(m mend) bool { return !time.Now().Before(m.due) }) }

func (w *world) mendAll() { w.mendThose(func(mend) bool { return true }) }

func (w *world) mendThose(due func(mend) bool) {
	for i := slices.IndexFunc(w.mends, due); i >= 0; i = slices.IndexFunc(w.mends, due) {
		m := w.mends[i]
		w.mends = slices.Delete(w.mends, i, i+1)
		w.noteFault(fmt.Sprintf("end of %s: %s", m.name, m.target))
		m.undo()
		w.changed = time.Now()
	}
}
