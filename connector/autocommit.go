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
	var tick, again <-chan time.Time
	if w.settings.AutoCommit {
		ticker := time.NewTicker(w.settings.AutoCommitInterval)
		defer ticker.Stop()
		tick = ticker.C
	}
	pause, which := newBackoff(), startsOnly
	for {
		select {
		case <-tick:
			which = everyChange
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
		return w.automatic(ctx, partitions, everyChange, refused)
	})
}

// scope chooses the partitions of an automatic commit.
type scope int

const (
	everyChange scope = iota
	// startsOnly is those that may not deliver until their offset is stored.
	startsOnly
)

// automatic writes done offsets. It never moves an offset back, whoever wrote
// it, unless the position itself has gone back or its log was replaced.
func (w *committer) automatic(ctx context.Context, partitions []*owned, which scope, refused refusals) error {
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
				wr.position = notBelow(wr.position, present, wr.written)
				writes[claim] = wr
			}
		}
	}
	w.send(ctx, writes, refused)
	return w.explain(refused)
}

// notBelow returns done, or what the store holds if that is higher. A store that
// cannot be read is taken to hold what this member last wrote.
func notBelow(done kafka.Position, present group.Stored, lastWritten int64) kafka.Position {
	switch {
	case present.Err != nil:
		done.Offset = max(done.Offset, lastWritten)
	case present.Found && present.Offset > done.Offset && !present.Landmark.TopicIsNewer:
		done.Offset = present.Offset
	}
	return done
}
