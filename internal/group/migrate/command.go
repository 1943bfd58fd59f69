package migrate

import (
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
	var (
		seen    znodes.Phase
		since   time.Time
		begun   bool
		members []string
		held    error // what stood in the way last
	)
	if err := znodes.RequireGroup(ctx, g.ZK, g.ID); err != nil {
		return Outcome{}, err
	}
	for {
		m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
		if err != nil {
			return Outcome{}, errors.Join(held, err)
		}
		if m.Phase != seen {
			if seen != "" || sideOf(m.Phase) == neither {
				progress(m.Phase)
			}
			seen, since, held = m.Phase, time.Now(), nil
		}
		switch act := actionFor(m.Phase, to); {
		case act == arrive:
			return g.awaitFlow(ctx, to, members)
		case act == help:
			begun = begun || m.Phase.Switching() == (to == znodes.InKafka)
			if time.Since(since) > membersFirst {
				held = g.help(ctx, m, held)
			}
		case begun && m.Reason != "":
			return Outcome{}, errors.New(m.Reason)
		default:
			var next znodes.Marker
			if next, members, err = g.plan(ctx, m, to); err == nil {
				err = g.write(ctx, m, next)
			}
			if err != nil && !errors.Is(err, errOvertaken) {
				return Outcome{}, err
			}
			if begun = err == nil; begun {
				seen, since = next.Phase, time.Now()
				progress(next.Phase)
			}
		}
		if !retry.Sleep(ctx, commandPause) {
			return Outcome{}, errors.Join(fmt.Errorf("the group is in the phase %s; run the command again to finish: %w", seen, ctx.Err()), held)
		}
	}
}

// help takes a step, and returns what stands in the way.
func (g Group) help(ctx context.Context, m znodes.StoredMarker, before error) error {
	waiting, err := g.advance(ctx, m)
	switch {
	case ctx.Err() != nil && before != nil:
		return before
	case err == nil && waiting != "":
		return errors.New("waiting for " + waiting)
	}
	return err
}

// Check returns the reason, if any, for which Move would refuse now.
func (g Group) Check(ctx context.Context, to znodes.Phase) error {
	if err := znodes.RequireGroup(ctx, g.ZK, g.ID); err != nil {
		return err
	}
	m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
	if err == nil && actionFor(m.Phase, to) == begin {
		_, _, err = g.plan(ctx, m, to)
	}
	return err
}

// action is what the command does in one phase.
type action int

const (
	arrive action = iota
	begin
	reverse
	help
)

// actionFor turns a move around at once, except a rollback that may have sealed
// some offsets: that is finished first.
func actionFor(phase, to znodes.Phase) action {
	switch {
	case phase == to:
		return arrive
	case sideOf(phase) != neither:
		return begin
	case phase.Switching() && to == znodes.InZooKeeper, phase == znodes.LeavingKafka && to == znodes.InKafka:
		return reverse
	}
	return help
}

// plan returns the marker that begins or reverses a move, and the consumer ids
// of the members that are to follow it.
func (g Group) plan(ctx context.Context, m znodes.StoredMarker, to znodes.Phase) (next znodes.Marker, members []string, err error) {
	switch {
	case actionFor(m.Phase, to) == reverse:
		next = m.Marker
		next.Phase, next.Reason = to, "the move was called off by zkconsumer migrate"
		return next, nil, nil
	case to == znodes.InKafka:
		return g.planSwitch(ctx, m.Marker)
	}
	return g.planRollback(ctx, m.Marker)
}
