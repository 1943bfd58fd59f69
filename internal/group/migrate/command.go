package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	commandPause = 50 * time.Millisecond
	// membersFirst is how long the command leaves a phase to the members. A lock
	// that it held when killed would outlast one of theirs.
	membersFirst = time.Second
)

// ErrRefused marks a switch or rollback that was not begun.
var ErrRefused = errors.New("nothing was changed")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}

// Outcome is where a finished switch or rollback has left the group.
type Outcome struct {
	// Members and Partitions count those that are reading and being read. Both
	// are zero for a stopped group.
	Members, Partitions int
}

// Move takes the group to znodes.InKafka or znodes.InZooKeeper from wherever
// it is, and returns once all partitions have owners. It tells progress of each
// phase. If it is cut short, the members or the next call go on from there.
func (g Group) Move(ctx context.Context, to znodes.Phase, progress func(znodes.Phase)) (Outcome, error) {
	if err := znodes.RequireGroup(ctx, g.ZK, g.ID); err != nil {
		return Outcome{}, err
	}
	mv := mover{Group: g, to: to, progress: progress}
	for {
		arrived, err := mv.step(ctx)
		switch {
		case arrived:
			return g.awaitFlow(ctx, to, mv.members)
		case err == nil && retry.Sleep(ctx, commandPause):
		case mv.phase == "", ctx.Err() == nil && g.ZK.Err() == nil:
			return Outcome{}, err
		default:
			// Which request the end has cut short, if any, is chance and tells nothing.
			cause := cmp.Or(ctx.Err(), g.ZK.Err())
			return Outcome{}, errors.Join(fmt.Errorf("the group is in the phase %s; run the command again to finish: %w", mv.phase, cause), mv.obstacle)
		}
	}
}

// mover is one run of Move.
type mover struct {
	Group
	to       znodes.Phase
	progress func(znodes.Phase)

	phase znodes.Phase // the last one seen
	since time.Time
	// obstacle is what last kept the group in that phase.
	obstacle error
	// begun says that the group has been seen on its way to the goal, and
	// returning that it has been seen on its way back from there.
	begun, returning bool
	members          []string // the consumer ids that are expected on the new side
}

func (mv *mover) see(phase znodes.Phase) {
	if phase == mv.phase {
		return
	}
	if mv.phase != "" || sideOf(phase) == neither {
		mv.progress(phase)
	}
	mv.phase, mv.since, mv.obstacle = phase, time.Now(), nil
}

// step reads the marker and does what its phase calls for. An error ends the move.
func (mv *mover) step(ctx context.Context) (arrived bool, err error) {
	m, err := znodes.ReadMarker(ctx, mv.ZK, mv.ID)
	if err != nil {
		return false, err
	}
	mv.see(m.Phase)
	switch action := nextForCommand(m.Phase, mv.to); {
	case action == awaitOwners:
		return true, nil
	case action == help:
		mv.help(ctx, m)
		return false, nil
	case mv.begun && m.Reason != "":
		return false, errors.New(m.Reason)
	}
	next, members, err := mv.plan(ctx, m.Marker, mv.to)
	if errors.Is(err, errNoMembers) && mv.returning && time.Since(mv.since) < arrival {
		mv.obstacle = errors.New("waiting for the members to come back from the rollback")
		return false, nil
	}
	if err == nil {
		err = mv.write(ctx, m, next)
	}
	if mv.members, mv.begun = members, err == nil; mv.begun {
		mv.see(next.Phase)
	} else if !errors.Is(err, errOvertaken) {
		return false, err
	}
	return false, nil
}

func (mv *mover) help(ctx context.Context, m znodes.StoredMarker) {
	if m.Phase.Switching() == (mv.to == znodes.InKafka) {
		mv.begun = true
	} else {
		mv.returning = true
	}
	if time.Since(mv.since) < membersFirst {
		return
	}
	switch waiting, err := mv.advance(ctx, m); {
	case ctx.Err() != nil:
	case err == nil && waiting != "":
		mv.obstacle = errors.New("waiting for " + waiting)
	default:
		mv.obstacle = err
	}
}

// Check returns the reason, if any, for which Move would refuse now.
func (g Group) Check(ctx context.Context, to znodes.Phase) error {
	if err := znodes.RequireGroup(ctx, g.ZK, g.ID); err != nil {
		return err
	}
	m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
	if err == nil && nextForCommand(m.Phase, to) == begin {
		_, _, err = g.plan(ctx, m.Marker, to)
	}
	return err
}

// plan returns the marker that begins a move or calls the opposite one off, and
// the consumer ids of the members that are to follow it.
func (g Group) plan(ctx context.Context, m znodes.Marker, to znodes.Phase) (next znodes.Marker, members []string, err error) {
	next = m
	next.Phase, next.Reason = after(m.Phase, asking(to)), ""
	switch {
	case nextForCommand(m.Phase, to) == callOff:
		next.Reason = "the move was called off by zkconsumer migrate"
	case to == znodes.InKafka:
		members, err = g.prepareSwitch(ctx, &next)
	default:
		members, err = g.prepareRollback(ctx, &next)
	}
	return next, members, err
}
