package fleet

import (
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Thresholds say how long is too long.
type Thresholds struct {
	// StalledAfter is how long messages may wait for an offset to move. It must be
	// well above the groups' commit intervals.
	StalledAfter time.Duration
	// AbandonedAfter is how long a group without members may show no life.
	AbandonedAfter time.Duration
}

// evidence is all that a verdict rests on.
type evidence struct {
	// blind says why the group cannot be judged, and partly why not all of it.
	blind, partly string
	members       int
	// stopped says that the group has had members, and nobody else has committed since.
	stopped bool
	// temporary says that the group has the name of a console tool's.
	temporary bool
	// idle is how long a group without members has shown no life, at least.
	idle time.Duration
	// offsets counts those in partitions that exist, and stored all.
	offsets, stored int
	// unread says, of a group without offsets, that its topics hold messages.
	unread bool

	lag, lost int64
	// losing is a partition with lost messages, and stuck the one whose offset has
	// stood still the longest, stuckFor, while messages were waiting.
	losing, stuck kafka.TopicPartition
	stuckFor      time.Duration
	// late says that a message has been waiting for StalledAfter.
	late bool

	// The rest is the movement over window, which is zero at a first reading.
	window             time.Duration
	consumed, produced int64
	lagBefore          int64
}

func (e evidence) verdict(t Thresholds) (Verdict, string) {
	deserted := e.members == 0 && e.consumed == 0
	switch {
	case e.blind != "":
		return Unknown, e.blind
	case deserted && e.idle >= t.AbandonedAfter:
		return Abandoned, "no members, and no sign of life for " + Brief(e.idle)
	case deserted && e.temporary:
		return Abandoned, "a console tool has left it behind"
	case deserted && e.stored == 0:
		return Abandoned, "no members and no offsets"
	case deserted && e.offsets == 0 && e.partly == "":
		return Abandoned, "no members, and its topics no longer exist"
	case e.lost > 0:
		return LosingData, fmt.Sprintf("retention has deleted %d unread messages, as in %v", e.lost, e.losing)
	case e.stuckFor >= t.StalledAfter:
		return Stalled, fmt.Sprintf("%v has messages waiting, and its offset has not moved for %s", e.stuck, Brief(e.stuckFor))
	case deserted && e.stopped && e.lag > 0:
		return Stalled, "messages are waiting, and its members have left"
	// The lag of a sound group grows and shrinks between commits. But each of its
	// commits gets past what was waiting at the reading before.
	case e.consumed > 0 && e.consumed < e.lagBefore && e.consumed < e.produced:
		return FallingBehind, fmt.Sprintf("it read %d messages in %s, while %d arrived", e.consumed, Brief(e.window), e.produced)
	case e.consumed == 0 && e.produced > 0 && e.late:
		return FallingBehind, "it is more than " + Brief(t.StalledAfter) + " behind, and more messages are arriving"
	case e.partly != "":
		return Unknown, e.partly
	case e.offsets == 0 && e.unread:
		return Unknown, "it has members, but has committed nothing"
	case e.lag == 0:
		return KeepingUp, "nothing is waiting"
	case e.consumed > e.produced && e.consumed < e.lagBefore:
		return KeepingUp, "it is catching up"
	}
	return KeepingUp, "no offset is overdue"
}

// Brief gives a duration in the largest unit of which it has two.
func Brief(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", d/time.Second)
}
