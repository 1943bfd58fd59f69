// Package history is the record of one group reading one topic under faults,
// and the checker that holds it against the consumer's promises.
//
// The record has three sources that know nothing of each other: the producer's
// acknowledgements, each member's journal of what its application saw, and the
// ledger of what the servers accepted. All times are read from one machine's clock.
package history

import "time"

// History is all that is known of a run.
type History struct {
	// Acked is what the brokers acknowledged, less what a Replaced drop took away.
	Acked []Message
	// First is the first offset that the group owes of each partition; the default is 0.
	First map[int32]int64
	// End is where each partition's log ends after the run.
	End map[int32]int64
	// Journals holds each member's events, by its name. A member is one process.
	Journals map[string][]Event
	// Ledger is in the order in which the servers applied it.
	Ledger  []Entry
	Freezes []Freeze
	// Drops is every loss of messages on the brokers' side.
	Drops []Drop
	// Peers names the members that are JVM consumers. What they handle counts,
	// but they are held to no rule.
	Peers map[string]bool
}

// Message is a message in the log.
type Message struct {
	Partition int32
	Offset    int64
	Value     string
	Key       string `json:",omitzero"`
}

// EventKind says what a member's application saw.
type EventKind string

// The kinds of event.
const (
	Assigned EventKind = "assigned" // OnAssigned
	Revoked  EventKind = "revoked"  // OnRevoked
	Lost     EventKind = "lost"     // OnLost
	Took     EventKind = "took"     // a stream handed the message out
	Called   EventKind = "called"   // a runner called its handler; the messages of a batch have one At
	Handled  EventKind = "handled"  // the handler finished; written before the message is done
	Reset    EventKind = "reset"    // OnError told of a reset from From to Offset
	Seek     EventKind = "seek"     // the application gave up what lay from From on, and chose Offset
	Warned   EventKind = "warned"   // it was told of a failed commit or of unfinished messages
)

// Event is one line of a member's journal.
type Event struct {
	Kind EventKind
	Message
	At time.Time
	// Asked, for Took and Called, is when the reader called: the hand-out lies between
	// it and At. For a runner's Handled it is the At of the call.
	Asked time.Time `json:",omitzero"`
	From  int64     `json:",omitzero"`
}

// EntryKind says what the servers did.
type EntryKind string

// The kinds of entry.
const (
	Claim   EntryKind = "claim"
	Release EntryKind = "release" // the owner let go, or left the group
	Expire  EntryKind = "expire"  // the servers gave the owner up
	Evict   EntryKind = "evict"   // someone else took the owner's claim away
	Commit  EntryKind = "commit"
	Forget  EntryKind = "forget" // the stored offset expired
)

// Entry is one change to a partition's owner or stored offset.
type Entry struct {
	Kind      EntryKind
	Partition int32
	// Member is the owner, or the writer of a Commit. A store that does not
	// record writers leaves it empty there, and stale commits go unchecked.
	Member string
	Offset int64
	// Late marks a Commit that the network held up, to a store that has no fence.
	Late bool
	// At may be rounded down to the millisecond.
	At time.Time
}

// latest is a time by which the servers had seen the entry.
func (e Entry) latest() time.Time { return e.At.Add(time.Millisecond) }

// Drop is the loss of a log's head to retention, or of its tail.
type Drop struct {
	Partition int32
	// Replaced says that the messages from Offset on are gone, and others take
	// their offsets. Otherwise those below Offset are gone.
	Replaced bool
	Offset   int64
	At       time.Time
}

// Freeze is a span that covers a member's stop by SIGSTOP.
type Freeze struct {
	Member   string
	From, To time.Time
}
