package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Rule names a way to break a promise.
type Rule string

// What Check looks for.
const (
	// Loss is an acknowledged message that no handler finished, and that neither a
	// seek nor a reported reset after retention passed over.
	Loss Rule = "lost message"
	// Disorder is a hand-out that does not follow the one before it in its ownership.
	Disorder Rule = "out of order"
	// KeyDisorder is a runner's call before the last message of its key was finished,
	// or after a later one was.
	KeyDisorder Rule = "key out of order"
	// Overtaking is an offset stored before all messages below it were handled.
	Overtaking Rule = "commit past an unhandled message"
	// Rewind is a stored offset that went back without a seek or a reported reset.
	Rewind Rule = "offset went back"
	// StaleCommit is an offset stored by a member that did not own the partition.
	StaleCommit Rule = "stale commit"
	// WrongStart is an ownership that did not begin at the stored offset. Without
	// it, only what the last owner left uncommitted can repeat.
	WrongStart Rule = "start off the stored offset"
	// UncleanHandover is an orderly release that left something to repeat, with no warning.
	UncleanHandover Rule = "repeat after a clean handover"
	// TwoOwners is a hand-out after the successor's claim, or outside any ownership.
	TwoOwners Rule = "two owners"
	// Lag is a final stored offset other than the end of the log.
	Lag Rule = "final lag"
)

// Report is the outcome of Check.
type Report struct {
	// Violations describes each breach of each rule.
	Violations map[Rule][]string

	Acked, Handled, Repeats, Commits, Ownerships int
	// Skipped counts the messages that a seek or a reported reset passed over.
	Skipped int
	// Frozen and Evicted count the hand-outs after a successor's claim that
	// fall under the two exceptions.
	Frozen, Evicted int
}

// OK reports whether no rule was broken.
func (r Report) OK() bool { return len(r.Violations) == 0 }

// String gives the counts, and the first few violations of each rule.
func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d acknowledged, %d handled, %d lost, %d repeated; %d ownerships; %d commits, %d stale; late hand-outs excused: %d frozen, %d evicted",
		r.Acked, r.Handled, len(r.Violations[Loss]), r.Repeats, r.Ownerships, r.Commits, len(r.Violations[StaleCommit]), r.Frozen, r.Evicted)
	for _, rule := range slices.Sorted(maps.Keys(r.Violations)) {
		all := r.Violations[rule]
		fmt.Fprintf(&text, "\n%s (%d):\n  %s", rule, len(all), strings.Join(all[:min(len(all), 5)], "\n  "))
	}
	return text.String()
}
