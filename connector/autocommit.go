package connector

import (
	"context"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// run makes the timed commits, and stores at once the offset of a partition
// that waits for that. A commit that fails is tried again soon, not an interval later.
func (w *committer) run() {
	const key = "commit"
	defer w.problems.Clear(key)
	interval, timed := w.settings.AutoCommitInterval, everyChange
	if !w.settings.AutoCommit {
		interval, timed = rewriteInterval, asStored
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var again <-chan time.Time
	pause, which := newBackoff(), startsOnly
	for {
		select {
		case <-ticker.C:
			which = timed
		case <-w.started:
		case <-again:
		case <-w.running.Done():
			return
		}
		ctx, cancel := w.step()
		err := w.inTurn(ctx, func(ctx context.Context) error { return w.automatic(ctx, w.owned.live(), which, refusals{}) })
		cancel()
		if err == nil {
			which = startsOnly
			w.problems.Clear(key)
		} else if w.running.Err() == nil {
			w.problems.Raise(key, classify(err, problem.Offsets))
		}
		again = pause.After(err)
		w.progress.Send()
	}
}

// last is the automatic commit before a release. A start or seek that is still
// being looked up is stored too, or the next owner would look it up anew, later.
func (w *committer) last(ctx context.Context, partitions []*owned) error {
	return w.inTurn(ctx, func(ctx context.Context) error {
		refused := refusals{}
		w.lookUpEnds(ctx, partitions, refused)
		for _, o := range partitions {
			// The application has been told of a handover, not of a loss.
			if point, _ := o.Done(); o.Claim().Lost() && point.Offset >= 0 && point != o.committed {
				refused[o.name()] = errForfeited
			}
		}
		return w.automatic(ctx, partitions, everyChange, refused)
	})
}

// scope chooses the partitions of an automatic commit.
type scope int

const (
	everyChange scope = iota
	// startsOnly is those that may not deliver until their offset is stored.
	startsOnly
	// asStored is all that have an offset, with that offset: see rewrite.
	asStored
)

// rewriteInterval is far below any usual offsets.retention.minutes.
const rewriteInterval = 10 * time.Minute

// rewrite keeps offsets from expiring under an application that commits by itself,
// and so never for a partition without new messages. The next owner would take such
// a partition for a new one, and skip what has arrived meanwhile.
func (w *committer) rewrite(ctx context.Context, partitions []*owned, refused refusals) error {
	store := w.backend.store
	if !store.Expires() || len(partitions) == 0 {
		return nil
	}
	stored, positions := store.Read(ctx, namesOf(partitions)), map[*group.Claim]kafka.Position{}
	for _, o := range partitions {
		if s := stored[o.name()]; s.Found && !s.Landmark.TopicIsNewer {
			positions[o.Claim()] = s.Position
		}
	}
	for claim, err := range store.Commit(ctx, positions) {
		if !claim.Lost() {
			refused[claim.TopicPartition] = err
		}
	}
	return w.explain(refused)
}

// automatic writes done offsets. It never moves an offset back, whoever wrote
// it, unless the position itself has gone back or its log was replaced.
func (w *committer) automatic(ctx context.Context, partitions []*owned, which scope, refused refusals) error {
	if which == asStored {
		return w.rewrite(ctx, partitions, refused)
	}
	store := w.backend.store
	expires := store.Expires()
	writes := map[*group.Claim]write{}
	var forwardOnly []kafka.TopicPartition
	for _, o := range partitions {
		point, awaited := o.Done()
		position := point.Position()
		due := awaited || which == everyChange && (point != o.committed || position.Landmark != o.landmark || expires)
		if !due || point.Offset < 0 || o.Claim().Lost() {
			continue
		}
		writes[o.Claim()] = write{o, point, position}
		if point.Segment == o.committed.Segment && !o.State().Replaced {
			forwardOnly = append(forwardOnly, o.name())
		}
	}
	if len(forwardOnly) > 0 {
		stored := store.Read(ctx, forwardOnly)
		for claim, wr := range writes {
			if present, asked := stored[claim.TopicPartition]; asked {
				wr.position = notBelow(wr.position, present, kafka.Position{Offset: wr.written, Landmark: wr.landmark})
				writes[claim] = wr
			}
		}
	}
	w.send(ctx, writes, refused)
	return w.explain(refused)
}

// notBelow returns done, or what the store holds if that is higher. A store that
// cannot be read is taken to hold what this member last wrote. A higher offset keeps
// its own landmark: it may be a late commit from a log that has been replaced, and
// with ours it would pass for one of the present log.
func notBelow(done kafka.Position, present group.Stored, lastWritten kafka.Position) kafka.Position {
	if present.Err != nil {
		present = group.Stored{Position: lastWritten, Found: true}
	}
	switch {
	case !present.Found || present.Offset <= done.Offset || present.Landmark.TopicIsNewer:
	case present.Landmark == kafka.Landmark{}:
		done.Offset = present.Offset
	default:
		done = present.Position
	}
	return done
}
