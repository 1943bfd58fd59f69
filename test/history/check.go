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
			partitions[id] = &partition{id: id, history: &h, report: &report, events: map[string][]Event{}, handled: map[int64]Event{}, firstHandled: map[Message]time.Time{}}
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
	for _, d := range h.Drops {
		p := of(d.Partition)
		p.drops = append(p.drops, d)
	}
	for member, events := range h.Journals {
		for _, e := range events {
			p := of(e.Partition)
			p.events[member] = append(p.events[member], e)
			if e.Kind == Reset || e.Kind == Seek {
				p.jumps = append(p.jumps, jump{e, member})
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(partitions)) {
		p := partitions[id]
		p.checkHandled()
		p.checkLedger()
		for _, member := range slices.Sorted(maps.Keys(p.events)) {
			if !h.Peers[member] {
				p.checkJournal(member)
			}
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
	drops   []Drop
	jumps   []jump

	handled      map[int64]Event // the earliest, by offset
	firstHandled map[Message]time.Time
	tenures      []*tenure
}

// tenure is an ownership as the servers saw it.
type tenure struct {
	claim     Entry
	successor *Entry
	end       Entry // zero while it lasts
	// final is the offset stored at the end, leaving aside writes that got past the owner.
	final int64
}

const noOffset = -1

func (p *partition) violate(rule Rule, format string, args ...any) {
	p.report.Violations[rule] = append(p.report.Violations[rule], fmt.Sprintf("partition %d: ", p.id)+fmt.Sprintf(format, args...))
}

func (p *partition) checkHandled() {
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
			if at, ok := p.firstHandled[e.Message]; !ok || e.At.Before(at) {
				p.firstHandled[e.Message] = e.At
			}
		}
	}
	for _, m := range p.acked {
		if !p.owed(m) {
			continue
		}
		p.report.Acked++
		switch {
		case !p.firstHandled[m].IsZero():
		case p.lossReported(m.Offset):
			p.report.Skipped++
		default:
			p.violate(Loss, "%q at offset %d was never handled", m.Value, m.Offset)
		}
	}
}

// owed reports whether a message was written after the group's start.
func (p *partition) owed(m Message) bool {
	return m.Offset >= p.history.First[p.id] || p.replacedAfter(m.Offset, time.Time{})
}

// checkLedger checks the stored offsets, and finds the tenures.
func (p *partition) checkLedger() {
	var owner *tenure
	// floor is what an owner must not go below: the stored offset, unless a write
	// that no fence can stop has raised that. Writing the same again changes nothing.
	stored, floor, covered := int64(noOffset), int64(noOffset), p.history.First[p.id]
	for _, e := range p.ledger {
		switch e.Kind {
		case Claim:
			if owner != nil {
				p.violate(TwoOwners, "%s claimed it at %s, while %s held it", e.Member, e.At.Format(clock), owner.claim.Member)
			}
			if n := len(p.tenures); n > 0 {
				p.tenures[n-1].successor = &e
			}
			owner = &tenure{claim: e, final: stored}
			p.tenures = append(p.tenures, owner)
		case Commit:
			p.report.Commits++
			p.checkCovered(covered, e)
			restated := e.Offset == stored
			stored, covered = e.Offset, max(covered, e.Offset)
			if e.Late || p.history.Peers[e.Member] {
				if floor = min(floor, stored); owner != nil && owner.claim.Member == e.Member {
					if stored > owner.final || p.rewound(owner, stored) {
						owner.final = stored
					}
				}
				continue
			}
			if e.Member != "" && (owner == nil || owner.claim.Member != e.Member) {
				p.violate(StaleCommit, "%s stored %d at %s without owning it", e.Member, e.Offset, e.At.Format(clock))
			}
			// A copy between the stores has no member, and starts a re-created topic anew.
			restarted := e.Member == "" && slices.ContainsFunc(p.drops, func(d Drop) bool { return d.Replaced && d.Offset == 0 && d.At.Before(e.At) })
			if e.Offset < floor && !p.rewound(owner, e.Offset) && !restarted {
				p.violate(Rewind, "%s stored %d over %d at %s", e.Member, e.Offset, floor, e.At.Format(clock))
			}
			if !restated {
				floor = stored
			}
			if owner != nil {
				owner.final = stored
			}
		case Forget:
			stored, floor = noOffset, noOffset
		case Release, Expire, Evict:
			if owner != nil {
				owner.end, owner = e, nil
			}
		}
	}
	if end := p.history.End[p.id]; stored != end {
		p.violate(Lag, "the stored offset is %d, and the log ends at %d", stored, end)
	}
}

func (p *partition) checkCovered(from int64, commit Entry) {
	for offset := from; offset < commit.Offset; offset++ {
		if e, ok := p.handled[offset]; (!ok || e.At.After(commit.latest())) && !p.skippedBy(offset, commit.latest()) {
			p.violate(Overtaking, "%s stored %d at %s, before %d was handled", commit.Member, commit.Offset, commit.At.Format(clock), offset)
			return
		}
	}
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
