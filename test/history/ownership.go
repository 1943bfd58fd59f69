package history

import (
	"slices"
	"time"
)

// A warning excuses a handover if it comes this long before OnRevoked, since
// lasting trouble is told every 10 s, or this long after the release, since
// Shutdown returns its error last.
const warnedBefore, warnedAfter = 11 * time.Second, 4 * time.Second

// ownership is a tenure as the application saw it.
type ownership struct {
	*tenure
	left  int64   // the offset that is stored when it ends
	ended Event   // Revoked or Lost; zero until then
	steps []Event // Took and Seek
	calls []Event // Called
}

// checkJournal cuts a member's events into ownerships, and checks each.
func (p *partition) checkJournal(member string) {
	events := p.events[member]
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	var all []*ownership
	var current *ownership
	for _, e := range events {
		switch {
		case e.Kind == Assigned:
			claim := p.claimBefore(member, e.At)
			i := slices.IndexFunc(p.tenures, func(t *tenure) bool { return t.claim == claim })
			if current = nil; i < 0 {
				p.violate(TwoOwners, "%s was assigned it at %s without a claim", member, e.At.Format(clock))
				continue
			}
			// An eager member of a cooperative group hands over what the group leaves with it.
			if n := len(all); n > 0 && all[n-1].tenure == p.tenures[i] {
				all[n-1].left = p.storedBetween(e.At, e.At)[0]
			}
			current = &ownership{tenure: p.tenures[i], left: p.tenures[i].final}
			all = append(all, current)
		case (e.Kind == Took || e.Kind == Called) && current == nil:
			p.violate(TwoOwners, "%s took %d at %s without owning it", member, e.Offset, e.At.Format(clock))
		case current == nil:
		case e.Kind == Called:
			current.calls = append(current.calls, e)
		case e.Kind == Took || e.Kind == Seek:
			current.steps = append(current.steps, e)
		case e.Kind == Revoked || e.Kind == Lost:
			current.ended = e
		}
	}
	for _, o := range all {
		if p.report.Ownerships++; len(o.calls) > 0 {
			p.checkCalls(o)
			continue
		}
		p.checkOrder(o)
		p.checkHandover(o)
		for _, e := range o.steps {
			if e.Kind == Took {
				p.checkInTime(o, e)
			}
		}
	}
}

// next returns the offset that is due after a step.
func next(step Event) int64 {
	if step.Kind == Seek {
		return step.Offset
	}
	return step.Offset + 1
}

func (p *partition) checkOrder(o *ownership) {
	for i, e := range o.steps {
		switch {
		case e.Kind == Seek, i > 0 && e.Offset == next(o.steps[i-1]), p.resetTo(o.tenure, e.Offset):
		case i > 0:
			p.violate(Disorder, "%s took %d at %s, when %d was due", o.claim.Member, e.Offset, e.At.Format(clock), next(o.steps[i-1]))
		default:
			stored := p.storedBetween(o.claim.At, e.At)
			if !slices.Contains(stored, e.Offset) && stored[len(stored)-1] != noOffset {
				p.violate(WrongStart, "%s began with %d at %s, but the stored offset was %v", o.claim.Member, e.Offset, e.At.Format(clock), stored)
			}
		}
	}
}

// storedBetween returns each value that the stored offset had in a span.
func (p *partition) storedBetween(from, to time.Time) []int64 {
	stored := []int64{noOffset}
	for _, e := range p.ledger {
		offset := e.Offset
		if e.Kind == Forget {
			offset = noOffset
		}
		switch {
		case e.Kind != Commit && e.Kind != Forget || e.At.After(to):
		case e.At.Before(from):
			stored[0] = offset
		default:
			stored = append(stored, offset)
		}
	}
	return stored
}

func (p *partition) checkHandover(o *ownership) {
	if len(o.steps) == 0 || !p.endedCleanly(o) {
		return
	}
	last := o.steps[len(o.steps)-1]
	stored := o.left == next(last) || o.left > next(last) && last.Kind == Took
	if !stored && !p.forgotten(o) && !p.resetTo(o.tenure, o.left) {
		p.violate(UncleanHandover, "%s was at %d, but left %d stored at %s", o.claim.Member, next(last), o.left, o.end.At.Format(clock))
	}
}

// forgotten reports whether the servers have deleted the offset that an ownership stored.
func (p *partition) forgotten(o *ownership) bool {
	return o.left == noOffset && slices.ContainsFunc(p.storedBetween(o.claim.At, o.ended.At), func(offset int64) bool { return offset != noOffset })
}

// endedCleanly reports an orderly release, of which the application had no warning.
func (p *partition) endedCleanly(o *ownership) bool {
	return o.ended.Kind == Revoked && o.end.Kind == Release && !slices.ContainsFunc(p.events[o.claim.Member], func(e Event) bool {
		return e.Kind == Warned && e.At.After(o.ended.At.Add(-warnedBefore)) && e.At.Before(o.end.At.Add(warnedAfter))
	})
}

func (p *partition) checkInTime(o *ownership, took Event) {
	member := o.claim.Member
	switch {
	case o.ended.Kind != "" && took.Asked.After(o.ended.At):
		p.violate(TwoOwners, "%s took %d at %s, after it was told %q at %s", member, took.Offset, took.At.Format(clock), o.ended.Kind, o.ended.At.Format(clock))
	case o.successor == nil || !took.At.After(o.successor.latest()):
	case o.end.Kind == Evict:
		p.report.Evicted++
	case took.Asked.Before(o.successor.latest()) && p.frozenDuring(member, took):
		p.report.Frozen++
	default:
		p.violate(TwoOwners, "%s took %d at %s, %v after the claim of %s", member, took.Offset, took.At.Format(clock), took.At.Sub(o.successor.At), o.successor.Member)
	}
}

func (p *partition) frozenDuring(member string, took Event) bool {
	return slices.ContainsFunc(p.history.Freezes, func(f Freeze) bool {
		return f.Member == member && took.Asked.Before(f.To) && took.At.After(f.From)
	})
}
