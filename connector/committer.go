package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

// committer is the only writer of offsets. Commits take turns, and each reads
// its points within its turn, so an older offset never overtakes a newer one.
// This file has the commits that the application asks for, autocommit.go the others.
type committer struct {
	*parts
	turn    chan struct{}
	started retry.Signal // a partition waits for its offset to be stored
	open    context.Context
	close   context.CancelFunc // refuses commits from now on
}

func newCommitter(p *parts) *committer {
	w := &committer{parts: p, turn: make(chan struct{}, 1), started: retry.NewSignal()}
	w.open, w.close = context.WithCancel(context.Background())
	return w
}

// inTurn runs one commit.
func (w *committer) inTurn(ctx context.Context, commit func(context.Context) error) error {
	if w.open.Err() != nil {
		return fmt.Errorf("commit: %w", stream.ErrClosed)
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	select {
	case w.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("commit: %w", ctx.Err())
	}
	defer func() { <-w.turn }()
	ctx, cancel := either(ctx, w.open)
	defer cancel()
	return commit(ctx)
}

// await lets the commits that are under way finish. Their callers hear the outcome.
func (w *committer) await(ctx context.Context) {
	_ = w.inTurn(ctx, func(context.Context) error { return nil })
}

// write is one partition's part in a commit.
type write struct {
	*owned
	point queue.CommitPoint
	// position goes to the store: the point's, or a higher one that is there already.
	position kafka.Position
}

var errForfeited = fmt.Errorf("it has left this member since its messages were read: %w", stream.ErrNotOwner)

// handedOut commits all that the streams have handed out. A callback runs beside
// the readers and cannot know how far they are, so it commits only what is done.
func (w *committer) handedOut(ctx context.Context, streams ...*queue.Queue) (written stream.Offsets, err error) {
	extent := queue.HandedOut
	if w.listener.isCaller(ctx) {
		extent = queue.OnlyDone
	}
	err = w.inTurn(ctx, func(ctx context.Context) error {
		refused := refusals{}
		w.lookUpEnds(ctx, slices.DeleteFunc(w.owned.live(), func(o *owned) bool {
			_, sought, _ := o.Unresolved()
			return !sought || !slices.Contains(streams, o.Queue())
		}), refused)
		var points []queue.CommitPoint
		for _, q := range streams {
			points = append(points, q.Points(extent)...)
			if extent == queue.HandedOut {
				for _, tp := range q.Forfeited() {
					refused[tp] = errForfeited
				}
			}
		}
		written = w.send(ctx, w.resolve(points, refused), refused)
		return w.explain(refused)
	})
	return written, err
}

// explicit commits points of the application's choosing, lower or unchanged ones too.
func (w *committer) explicit(ctx context.Context, points []queue.CommitPoint) (written stream.Offsets, err error) {
	err = w.inTurn(ctx, func(ctx context.Context) error {
		refused := refusals{}
		var sought []*group.Claim
		for _, point := range points {
			if point.Offset < 0 {
				sought = append(sought, point.Segment.Partition().Claim())
			}
		}
		w.lookUpEnds(ctx, w.owned.of(sought), refused)
		written = w.send(ctx, w.resolve(points, refused), refused)
		return w.explain(refused)
	})
	return written, err
}

// resolve keeps, for each partition, the highest point that may be written.
func (w *committer) resolve(points []queue.CommitPoint, refused refusals) map[*group.Claim]write {
	writes := map[*group.Claim]write{}
	for _, point := range points {
		claim := point.Segment.Partition().Claim()
		point, err := point.Resolve()
		o := w.owned.get(claim.TopicPartition)
		switch {
		case err != nil:
			refused[claim.TopicPartition] = cmp.Or(refused[claim.TopicPartition], err)
		case o == nil || o.Claim() != claim:
			refused[claim.TopicPartition] = fmt.Errorf("the position is another connector's: %w", stream.ErrNotOwner)
		case writes[claim].point.Offset <= point.Offset:
			writes[claim] = write{o, point, point.Position()}
		}
	}
	return writes
}

// lookUpTimeout is how long silent brokers may hold up a commit.
const lookUpTimeout = 3 * time.Second

// lookUpEnds turns positions at Earliest or Latest into offsets, for a commit
// that cannot wait for the fetchers to do so. A seek that stays open is refused.
func (w *committer) lookUpEnds(ctx context.Context, partitions []*owned, refused refusals) {
	if len(partitions) == 0 {
		return
	}
	ctx, cancel := retry.WithSilenceTimeout(ctx, lookUpTimeout)
	defer cancel()
	for _, end := range []int64{Earliest, Latest} {
		points, sought := map[kafka.TopicPartition]queue.CommitPoint{}, map[kafka.TopicPartition]bool{}
		for _, o := range partitions {
			if point, bySeek, ok := o.Unresolved(); ok && point.Offset == end {
				points[o.name()], sought[o.name()] = point, bySeek
			}
		}
		if len(points) == 0 {
			continue
		}
		offsets, err := w.offsetsAt(ctx, kafka.Sorted(points), end)
		for tp, point := range points {
			if offset, ok := offsets[tp]; ok {
				point.ResolveTo(offset)
			} else if sought[tp] {
				refused[tp] = fmt.Errorf("look up where its seek leads: %w", err)
			}
		}
	}
}

func (w *committer) send(ctx context.Context, writes map[*group.Claim]write, refused refusals) stream.Offsets {
	written := make(stream.Offsets, len(writes))
	if len(writes) == 0 {
		return written
	}
	positions := make(map[*group.Claim]kafka.Position, len(writes))
	for claim, wr := range writes {
		positions[claim] = wr.position
	}
	failed := w.backend.store.Commit(ctx, positions)
	for claim, wr := range writes {
		if err := failed[claim]; err != nil {
			refused[claim.TopicPartition] = err
			if claim.Lost() {
				w.wake.Send()
			}
			continue
		}
		wr.committed, wr.written, wr.landmark = wr.point, wr.position.Offset, wr.position.Landmark
		wr.point.Stored()
		written[claim.TopicPartition] = wr.position.Offset
	}
	return written
}

// refusals collects why partitions were not committed.
type refusals map[kafka.TopicPartition]error

// explain names the partitions, with one cause that the fence gave and one of
// any other kind, and counts the former.
func (w *committer) explain(refused refusals) error {
	if len(refused) == 0 {
		return nil
	}
	partitions := kafka.Sorted(refused)
	var fenced, other error
	count := 0
	for _, tp := range partitions {
		switch err := refused[tp]; {
		case errors.Is(err, stream.ErrNotOwner):
			if count++; fenced == nil {
				fenced = err
			}
		case other == nil:
			other = err
		}
	}
	w.meters.Refused(count)
	return concerning(problem.Offsets, partitions,
		fmt.Errorf("the offsets of %s were not committed: %w", kafka.Brief(partitions), errors.Join(other, fenced)))
}
