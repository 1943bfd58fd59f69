package history

import (
	"maps"
	"slices"
	"time"
)

// A runner calls its handler for several messages at once, and again after a
// failure. So its journal has Called in place of Took, and is held to the order of
// each key, not to that of the partition.

// call is one message in one call of a handler.
type call struct {
	Message
	began time.Time
}

// checkCalls checks the order of an ownership's calls, and what its handover leaves to repeat.
func (p *partition) checkCalls(o *ownership) {
	member := o.claim.Member
	finished := map[call]time.Time{}
	for _, e := range p.events[member] {
		if e.Kind == Handled {
			finished[call{e.Message, e.Asked}] = e.At
		}
	}
	jumps := p.jumpsIn(o.tenure)
	start := slices.Min(p.storedBetween(o.claim.At, o.calls[0].At))
	due := int64(noOffset) // after all that has been handled
	latest := map[string]Event{}
	for _, e := range o.calls {
		p.checkInTime(o, e)
		p.checkPredecessor(member, e)
		again := slices.ContainsFunc(jumps, func(j jump) bool { return j.Kind == Reset && j.Offset <= e.Offset })
		if e.Offset < start && !again {
			p.violate(WrongStart, "%s was called for %d at %s, but the stored offset was %d", member, e.Offset, e.At.Format(clock), start)
		}
		if last, ok := latest[e.Key]; ok && !again && e.At.After(last.At) && (e.Offset <= last.Offset || e.At.Before(finished[call{last.Message, last.At}])) {
			p.violate(KeyDisorder, "%s was called for %d at %s, after or during its call for %d", member, e.Offset, e.At.Format(clock), last.Offset)
		}
		if _, ok := finished[call{e.Message, e.At}]; ok {
			latest[e.Key] = e
		}
	}
	for e := range maps.Values(latest) {
		due = max(due, e.Offset+1)
	}
	if o.left < due && len(jumps) == 0 && !p.forgotten(o) && p.endedCleanly(o) {
		p.violate(UncleanHandover, "%s had handled %d, but left %d stored at %s", member, due-1, o.left, o.end.At.Format(clock))
	}
}

// checkPredecessor requires that some member has finished the message before, of
// the same key, unless that is in the same batch or was skipped.
func (p *partition) checkPredecessor(member string, e Event) {
	for _, m := range slices.Backward(p.acked[:max(slices.Index(p.acked, e.Message), 0)]) {
		if m.Key != e.Key {
			continue
		}
		first, handled := p.firstHandled[m]
		inBatch := slices.ContainsFunc(p.events[member], func(other Event) bool { return other.Kind == Called && other.Message == m && other.At.Equal(e.At) })
		if (!handled || first.After(e.At)) && !inBatch && p.owed(m) && !p.lossReported(m.Offset) {
			p.violate(KeyDisorder, "%s was called for %d at %s, before %d of the same key was handled", member, e.Offset, e.At.Format(clock), m.Offset)
		}
		return
	}
}
