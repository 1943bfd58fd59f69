package history

import (
	"slices"
	"time"
)

// jump is a Seek or a Reset in a member's journal.
type jump struct {
	Event
	member string
}

// passes reports whether a jump may pass over the message at an offset. A seek
// may. A reset may only if retention had taken the message, or the position.
func (p *partition) passes(j jump, offset int64) bool {
	if offset >= j.Offset {
		return false
	}
	if j.Kind == Seek {
		return j.From <= offset
	}
	return slices.ContainsFunc(p.drops, func(d Drop) bool {
		return !d.Replaced && d.At.Before(j.At) && min(offset, j.From) < d.Offset
	})
}

// skippedBy reports whether a jump up to a time has passed over an offset.
func (p *partition) skippedBy(offset int64, by time.Time) bool {
	return slices.ContainsFunc(p.jumps, func(j jump) bool { return !j.At.After(by) && p.passes(j, offset) })
}

// lossReported reports whether a jump has passed over the message that was the
// last to have an offset.
func (p *partition) lossReported(offset int64) bool {
	return slices.ContainsFunc(p.jumps, func(j jump) bool { return !p.replacedAfter(offset, j.At) && p.passes(j, offset) })
}

// replacedAfter reports whether another message took an offset after a time.
func (p *partition) replacedAfter(offset int64, at time.Time) bool {
	return slices.ContainsFunc(p.drops, func(d Drop) bool { return d.Replaced && d.Offset <= offset && d.At.After(at) })
}

// jumpsIn returns the owner's jumps in a tenure. Reports are not in step with
// hand-outs and commits, so each counts for the whole tenure.
func (p *partition) jumpsIn(t *tenure) (jumps []jump) {
	for _, j := range p.jumps {
		if j.member == t.claim.Member && p.claimBefore(j.member, j.At) == t.claim {
			jumps = append(jumps, j)
		}
	}
	return jumps
}

// rewound reports whether the owner has jumped to offset or below it.
func (p *partition) rewound(owner *tenure, offset int64) bool {
	return owner != nil && slices.ContainsFunc(p.jumpsIn(owner), func(j jump) bool { return j.Offset <= offset })
}

// resetTo reports whether the owner has told of a reset to offset.
func (p *partition) resetTo(owner *tenure, offset int64) bool {
	return slices.ContainsFunc(p.jumpsIn(owner), func(j jump) bool { return j.Kind == Reset && j.Offset == offset })
}
