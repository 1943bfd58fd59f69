package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

// How a partition comes to a member: the loop claims it, and then opens it.

var errSlowStart = errors.New("still waiting to start reading: ZooKeeper or a broker has not answered")

// openingStep is step for an exchange that partitions wait for. They may have waited
// out a dead owner's session already, so silence is listed well before the step fails.
func (l *loop) openingStep(kind problem.Kind, partitions []kafka.TopicPartition) (context.Context, context.CancelFunc) {
	const key = "opening"
	watched, endWatch := retry.WithSilenceTimeout(context.Background(), stepTimeout/2)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if <-watched.Done(); errors.Is(watched.Err(), context.DeadlineExceeded) {
			l.problems.Raise(key, problem.Problem{Kind: kind, Partitions: partitions, Err: errSlowStart})
		}
	})
	// Progress still reaches watched, whose end must not end the exchange.
	running, stop := either(context.WithoutCancel(watched), l.running)
	ctx, cancel := retry.WithSilenceTimeout(running, stepTimeout)
	return ctx, func() {
		cancel()
		stop()
		endWatch()
		watcher.Wait()
		l.problems.Clear(key)
	}
}

func (l *loop) claim(want group.Assignment) error {
	if len(want) == 0 {
		return nil
	}
	ctx, cancel := l.openingStep(problem.Group, kafka.Sorted(want))
	defer cancel()
	won, err := l.backend.membership.Claim(ctx, want)
	for _, claim := range won {
		l.claims[claim.TopicPartition] = claim
	}
	return err
}

// opening is a claim with what is known of where to start.
type opening struct {
	claim  *group.Claim
	stored group.Stored
	// seek, if set, overrides the stored offset.
	seek *int64
}

// open starts reading the claims that are not being read. One whose start cannot
// be found waits for the next round, and holds up no other.
func (l *loop) open() error {
	openings, readErr := l.readOffsets()
	startErr := l.askApplication(openings)
	failure := errors.Join(readErr, startErr, l.searchByAge(openings))

	var opened []*owned
	var vanished []kafka.TopicPartition
	for _, tp := range kafka.Sorted(openings) {
		o, err := l.attach(openings[tp])
		if err != nil {
			failure = errors.Join(failure, err)
			continue
		}
		opened = append(opened, o)
		if op := openings[tp]; op.stored.Vanished && op.seek == nil {
			vanished = append(vanished, tp)
		}
	}
	if len(vanished) > 0 {
		l.problems.Tell(problem.Problem{Kind: problem.Position, Partitions: vanished, Err: fmt.Errorf(
			"the group has read %s before, but its offsets are gone, probably expired (the brokers' offsets.retention.minutes); none is skipped, so messages may repeat",
			kafka.Brief(vanished))})
	}
	if len(opened) == 0 {
		return failure
	}
	l.log.Info("partitions assigned", "partitions", kafka.Brief(namesOf(opened)))
	if err := l.listener.assigned(namesOf(opened)); err != nil {
		for _, o := range opened {
			l.detach(o)
		}
		return errors.Join(failure, err)
	}
	for _, o := range opened {
		o.Open()
	}
	return failure
}

// readOffsets reads only now that the claims are made, when the last owner can
// no longer commit.
func (l *loop) readOffsets() (map[kafka.TopicPartition]*opening, error) {
	var unread []kafka.TopicPartition
	for _, claim := range l.claims.where(func(c *group.Claim) bool { return !c.Lost() && l.owned.get(c.TopicPartition) == nil }) {
		unread = append(unread, claim.TopicPartition)
	}
	if len(unread) == 0 {
		return nil, nil
	}
	ctx, cancel := l.openingStep(problem.Offsets, unread)
	defer cancel()
	stored := l.backend.store.Read(ctx, unread)
	openings := map[kafka.TopicPartition]*opening{}
	var failed []kafka.TopicPartition
	for _, tp := range unread {
		if stored[tp].Err == nil {
			openings[tp] = &opening{claim: l.claims[tp], stored: stored[tp]}
		} else {
			failed = append(failed, tp)
		}
	}
	_, err := group.Offsets(stored)
	return openings, concerning(problem.Offsets, failed, err)
}

// askApplication calls StartAt. After a failure nothing is opened.
func (l *loop) askApplication(openings map[kafka.TopicPartition]*opening) error {
	if len(openings) == 0 {
		return nil
	}
	names := kafka.Sorted(openings)
	offsets, err := l.listener.startAt(names)
	for tp, op := range openings {
		if offset, ok := offsets[tp]; ok && offset >= Earliest {
			op.seek = &offset
		} else if ok && err == nil {
			err = fmt.Errorf("%d for %v is neither an offset nor Earliest or Latest", offset, tp)
		}
	}
	if err != nil {
		clear(openings)
		return concerning(problem.Offsets, names, fmt.Errorf("StartAt: %w", err))
	}
	return nil
}

// searchByAge finds the starts that auto.offset.reset=by_duration asks for.
func (l *loop) searchByAge(openings map[kafka.TopicPartition]*opening) error {
	fresh := maps.Clone(openings)
	maps.DeleteFunc(fresh, func(_ kafka.TopicPartition, op *opening) bool {
		return op.seek != nil || op.stored.Found || op.stored.Vanished || op.claim.Added
	})
	if l.settings.ResetAge <= 0 || len(fresh) == 0 {
		return nil
	}
	ctx, cancel := l.openingStep(problem.Fetch, kafka.Sorted(fresh))
	defer cancel()
	offsets, err := l.offsetsAt(ctx, kafka.Sorted(fresh), max(time.Now().Add(-l.settings.ResetAge).UnixMilli(), 0))
	var failed []kafka.TopicPartition
	for tp, op := range fresh {
		if offset, ok := offsets[tp]; ok {
			op.seek = &offset
		} else {
			failed = append(failed, tp)
			delete(openings, tp)
		}
	}
	return concerning(problem.Fetch, failed, err)
}

// attach puts a claim on its stream, which delivers nothing of it before Open.
func (l *loop) attach(op *opening) (*owned, error) {
	q, err := l.shared().streams.route(op.claim)
	if err != nil {
		return nil, err
	}
	start := op.start(l.settings.ResetTo)
	if op.seek != nil && *op.seek > 0 && op.stored.Found && l.settings.AutoCommit {
		// The group's offset has kept up with the application's own, so both lie in the
		// same log, and its landmark shows whether that has been replaced.
		if start.Offset = *op.seek; start.Landmark.TopicIsNewer && !start.Landmark.HasEntry {
			op.seek = nil // a seek would wipe that only sign
		}
	}
	o := &owned{Partition: q.Add(op.claim, start)}
	if o.committed = o.At(-1); op.stored.Found {
		o.committed.Offset, o.landmark = op.stored.Offset, op.stored.Landmark
	}
	if op.seek != nil {
		if err := o.MoveTo(*op.seek); err != nil { // only at shutdown
			l.detach(o)
			return nil, errors.Join(stream.ErrClosed, err)
		}
	}
	l.owned.add(o)
	l.measure(o)
	return o, nil
}

func (l *loop) detach(o *owned) {
	o.Freeze()
	o.Remove()
	l.owned.remove(o.name())
	l.meters.RemovePartition(o.name())
}

// start applies auto.offset.reset only to what is new to the group.
func (op *opening) start(reset int64) kafka.Position {
	switch {
	case op.stored.Found:
		return op.stored.Position
	case op.claim.Added, op.stored.Vanished && reset != 0:
		return kafka.Position{Offset: kafka.Earliest}
	case reset == 0:
		return kafka.Position{Offset: queue.NoStart}
	default:
		return kafka.Position{Offset: reset}
	}
}
