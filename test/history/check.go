package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const clock = "15:04:05.000000"

// Check holds the history of a finished run against every Rule.
//
// A hand-out after the successor's claim is excused in two cases. The call was
// under way when the process was frozen, so the freeze may have come between
// the check of the lease and the hand-out; or the claim was taken away from
// outside, and the member had not yet been told.
func Check(h History) Report {
	report := Report{Violations: map[Rule][]string{}}
	partitions := map[int32]*partition{}
	of := func(id int32) *partition {
		if partitions[id] == nil {
			partitions[id] = &partition{id: id, history: &h, report: &report, events: map[string][]Event{}, handled: map[int64]Event{}}
		}
		return partitions[id]
	}
	for id := range h.End {
		of(id)
	}
	for _, m := range h.Acked {
		p := of(m.Partition)
		p.acked = append(p.acked, m)
	}
	for _, e := range h.Ledger {
		p := of(e.Partition)
		p.ledger = append(p.ledger, e)
	}
	for member, events := range h.Journals {
		for _, e := range events {
			p := of(e.Partition)
			p.events[member] = append(p.events[member], e)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(partitions)) {
		p := partitions[id]
		p.checkHandled()
		p.checkLedger()
		for _, member := range slices.Sorted(maps.Keys(p.events)) {
			p.checkJournal(member)
		}
	}
	return report
}

// partition is one partition's part of a history. No rule spans two.
type partition struct {
	id      int32
	history *History
	report  *Report
	acked   []Message
	ledger  []Entry
	events  map[string][]Event

	handled map[int64]Event // the earliest, by offset
	tenures []*tenure
}

// tenure is an ownership as the servers saw it.
type tenure struct {
	claim     Entry
	successor *Entry
	end       EntryKind // empty while it lasts
	// start is the offset stored at the claim, or else the first one stored after
	// it; final is the one stored at the end.
	start, final int64
}

const noOffset = -1

func (p *partition) violate(rule Rule, format string, args ...any) {
	p.report.Violations[rule] = append(p.report.Violations[rule], fmt.Sprintf("partition %d: ", p.id)+fmt.Sprintf(format, args...))
}

func (p *partition) checkHandled() {
	seen := map[Message]bool{}
	for _, events := range p.events {
		for _, e := range events {
			if e.Kind != Handled {
				continue
			}
			first, repeated := p.handled[e.Offset]
			if repeated {
				p.report.Repeats++
			} else {
				p.report.Handled++
			}
			if !repeated || e.At.Before(first.At) {
				p.handled[e.Offset] = e
			}
			seen[e.Message] = true
		}
	}
	for _, m := range p.acked {
		if m.Offset < p.history.First[p.id] {
			continue
		}
		p.report.Acked++
		if !seen[m] {
			p.violate(Loss, "%q at offset %d was never handled", m.Value, m.Offset)
		}
	}
}

// checkLedger checks the stored offsets, and finds the tenures.
func (p *partition) checkLedger() {
	var owner *tenure
	stored, covered := int64(noOffset), p.history.First[p.id]
	for _, e := range p.ledger {
		switch e.Kind {
		case Claim:
			if owner != nil {
				p.violate(TwoOwners, "%s claimed it at %s, while %s held it", e.Member, e.At.Format(clock), owner.claim.Member)
			}
			if n := len(p.tenures); n > 0 {
				p.tenures[n-1].successor = &e
			}
			owner = &tenure{claim: e, start: stored}
			p.tenures = append(p.tenures, owner)
		case Commit:
			p.report.Commits++
			if e.Member != "" && (owner == nil || owner.claim.Member != e.Member) {
				p.violate(StaleCommit, "%s stored %d at %s without owning it", e.Member, e.Offset, e.At.Format(clock))
			}
			if e.Offset < stored && !p.rewound(owner, e.Offset) {
				p.violate(Rewind, "%s stored %d over %d at %s", e.Member, e.Offset, stored, e.At.Format(clock))
			}
			p.checkCovered(covered, e)
			stored, covered = e.Offset, max(covered, e.Offset)
			if owner != nil && owner.start == noOffset {
				owner.start = stored
			}
		case Release, Expire, Evict:
			if owner != nil {
				owner.end, owner.final, owner = e.Kind, stored, nil
			}
		}
	}
	if end := p.history.End[p.id]; stored != end {
		p.violate(Lag, "the stored offset is %d, and the log ends at %d", stored, end)
	}
}

func (p *partition) checkCovered(from int64, commit Entry) {
	for offset := from; offset < commit.Offset; offset++ {
		if e, ok := p.handled[offset]; !ok || e.At.After(commit.latest()) {
			p.violate(Overtaking, "%s stored %d at %s, before %d was handled", commit.Member, commit.Offset, commit.At.Format(clock), offset)
			return
		}
	}
}

// rewound reports whether the owner has told of a reset to offset or below it.
func (p *partition) rewound(owner *tenure, offset int64) bool {
	return owner != nil && slices.ContainsFunc(p.resets(owner), func(to int64) bool { return to <= offset })
}

// resets returns where the resets reported in a tenure went. Reports are not in
// step with hand-outs and commits, so each counts for the whole tenure.
func (p *partition) resets(t *tenure) (offsets []int64) {
	for _, e := range p.events[t.claim.Member] {
		if e.Kind == Reset && p.claimBefore(t.claim.Member, e.At) == t.claim {
			offsets = append(offsets, e.Offset)
		}
	}
	return offsets
}

// claimBefore returns a member's last claim up to a time, or the zero Entry.
func (p *partition) claimBefore(member string, at time.Time) (claim Entry) {
	for _, e := range p.ledger {
		if e.Kind == Claim && e.Member == member && !e.At.After(at) {
			claim = e
		}
	}
	return claim
}

// ownership is a tenure as the application saw it.
type ownership struct {
	*tenure
	ended Event // Revoked or Lost; zero until then
	took  []Event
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
			current = &ownership{tenure: p.tenures[i]}
			all = append(all, current)
		case e.Kind == Took && current == nil:
			p.violate(TwoOwners, "%s took %d at %s without owning it", member, e.Offset, e.At.Format(clock))
		case e.Kind == Took:
			current.took = append(current.took, e)
		case (e.Kind == Revoked || e.Kind == Lost) && current != nil:
			current.ended = e
		}
	}
	for _, o := range all {
		p.report.Ownerships++
		p.checkOrder(o)
		for _, e := range o.took {
			p.checkInTime(o, e)
		}
	}
}

func (p *partition) checkOrder(o *ownership) {
	member, next := o.claim.Member, o.start
	for i, e := range o.took {
		switch {
		case e.Offset == next || slices.Contains(p.resets(o.tenure), e.Offset):
		case i == 0:
			p.violate(WrongStart, "%s began with %d at %s, but the stored offset was %d", member, e.Offset, e.At.Format(clock), next)
		default:
			p.violate(Disorder, "%s took %d after %d at %s", member, e.Offset, next-1, e.At.Format(clock))
		}
		next = e.Offset + 1
	}
	if o.ended.Kind == Revoked && o.end == Release && len(o.took) > 0 && o.final < next {
		p.violate(UncleanHandover, "%s took %d, but left %d stored at %s", member, next-1, o.final, o.ended.At.Format(clock))
	}
}

func (p *partition) checkInTime(o *ownership, took Event) {
	member := o.claim.Member
	switch {
	case o.ended.Kind != "" && took.Asked.After(o.ended.At):
		p.violate(TwoOwners, "%s took %d at %s, after it was told %q at %s", member, took.Offset, took.At.Format(clock), o.ended.Kind, o.ended.At.Format(clock))
	case o.successor == nil || !took.At.After(o.successor.latest()):
	case o.end == Evict:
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
