package migrate

import "github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"

// event is something that can take a group to its next phase.
type event int

const (
	switchAsked   event = iota // by the command
	rollbackAsked              // by the command
	sideEmptied                // the side that the group is leaving has no members or owners left
	sideBlocked                // that side has a member which will never leave
	offsetsCopied              // both stores read back alike
)

type step struct {
	from znodes.Phase
	on   event
}

// transitions has every change of phase that there is.
//
// A move can be turned around at any point but one. A rollback's copy may have
// sealed some of the offsets in Kafka, and members would read nothing there, so
// it is finished first.
var transitions = map[step]znodes.Phase{
	{znodes.InZooKeeper, switchAsked}: znodes.LeavingZooKeeper,

	{znodes.LeavingZooKeeper, sideEmptied}:   znodes.CopyingToKafka,
	{znodes.LeavingZooKeeper, sideBlocked}:   znodes.InZooKeeper,
	{znodes.LeavingZooKeeper, rollbackAsked}: znodes.InZooKeeper,

	{znodes.CopyingToKafka, offsetsCopied}: znodes.InKafka,
	{znodes.CopyingToKafka, rollbackAsked}: znodes.InZooKeeper,

	{znodes.InKafka, rollbackAsked}: znodes.LeavingKafka,

	{znodes.LeavingKafka, sideEmptied}: znodes.CopyingToZooKeeper,
	{znodes.LeavingKafka, sideBlocked}: znodes.InKafka,
	{znodes.LeavingKafka, switchAsked}: znodes.InKafka,

	{znodes.CopyingToZooKeeper, offsetsCopied}: znodes.InZooKeeper,
}

// after returns the phase that follows an event, or "" if the event changes nothing.
func after(phase znodes.Phase, e event) znodes.Phase { return transitions[step{phase, e}] }

// asking returns the event that asks for a settled phase.
func asking(to znodes.Phase) event {
	if to == znodes.InKafka {
		return switchAsked
	}
	return rollbackAsked
}

// side is a membership that a member may be in.
type side int

const (
	neither side = iota
	zooKeeperSide
	kafkaSide
)

// sideOf returns the side on which members may read during a phase.
func sideOf(phase znodes.Phase) side {
	switch phase {
	case znodes.InZooKeeper:
		return zooKeeperSide
	case znodes.InKafka:
		return kafkaSide
	}
	return neither
}

// commandAction is what the command does next.
type commandAction int

const (
	awaitOwners commandAction = iota // the group is where it should be
	begin                            // check the group, and start the move
	callOff                          // turn the opposite move around
	help                             // take the next step, if the members do not
)

func nextForCommand(phase, to znodes.Phase) commandAction {
	if phase == to {
		return awaitOwners
	}
	switch after(phase, asking(to)) {
	case "":
		return help
	case to:
		return callOff
	}
	return begin
}

// memberAction is what a member does next.
type memberAction int

const (
	wait  memberAction = iota // stay out of both sides
	serve                     // do what the present side says
	drain                     // hand every partition over
	leave                     // leave the present side
	enter                     // join the side that the phase names
)

// memberState is where one member stands.
type memberState struct {
	on side
	// claims counts those that the connector has not released.
	claims int
}

// next never lets a member leave while it has a claim. Its leaving tells the
// others that its last commit is made, and they then copy the offsets.
func (s memberState) next(want side) memberAction {
	switch {
	case s.on == neither && want == neither:
		return wait
	case s.on == want:
		return serve
	case s.on == neither:
		return enter
	case s.claims > 0:
		return drain
	}
	return leave
}
