package connector

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// committer is the only writer of offsets. Commits take turns, and each reads
// its marks within its turn, so an older offset never overtakes a newer one.
type committer struct {
	store    group.Store
	holdings *holdings
	meters   *meters.Set
	loop     trigger // to tell the loop of a claim that the fence has refused

	turn    chan struct{}
	started trigger // a partition waits for its offset to be stored
	open    context.Context
	close   context.CancelFunc // refuses commits from now on
}

func newCommitter(store group.Store, held *holdings, m *meters.Set, loop trigger) *committer {
	w := &committer{store: store, holdings: held, meters: m, loop: loop, turn: make(chan struct{}, 1), started: newTrigger()}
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
	*holding
	mark queue.Mark
	// offset is what goes to the store: the mark's, or a higher one that is there already.
	offset int64
}

// explicit writes what the application asks for, lower or unchanged offsets too.
func (w *committer) explicit(ctx context.Context, marks func() []queue.Mark) (written stream.Offsets, err error) {
	err = w.inTurn(ctx, func(ctx context.Context) error {
		var refused failures
		writes := map[*group.Claim]write{}
		for _, mark := range marks() {
			claim := mark.Run.Partition().Claim()
			mark, err := mark.Resolve()
			h := w.holdings.get(claim.TopicPartition)
			switch {
			case err != nil:
				refused.add(claim.TopicPartition, err)
			case h == nil || h.Claim() != claim:
				refused.add(claim.TopicPartition, fmt.Errorf("the position is another connector's: %w", stream.ErrNotOwner))
			case writes[claim].offset <= mark.Offset:
				writes[claim] = write{h, mark, mark.Offset}
			}
		}
		written = w.send(ctx, writes, &refused)
		return refused.err(w.meters)
	})
	return written, err
}

// scope chooses the partitions of an automatic commit.
type scope int

const (
	everyChange scope = iota
	// startsOnly is those that may not deliver until their offset is stored.
	startsOnly
)

// automatic writes done offsets. It never moves an offset back, whoever wrote
// it, unless the partition has had a seek or reset since its last commit.
func (w *committer) automatic(ctx context.Context, held []*holding, which scope) error {
	return w.inTurn(ctx, func(ctx context.Context) error {
		writes := map[*group.Claim]write{}
		var forward []kafka.TopicPartition
		for _, h := range held {
			mark, waiting := h.Done()
			due := waiting || which == everyChange && (mark != h.stored || w.store.Expires())
			if !due || mark.Offset < 0 || h.Claim().Lost() {
				continue
			}
			writes[h.Claim()] = write{h, mark, mark.Offset}
			if mark.Run == h.stored.Run {
				forward = append(forward, h.Claim().TopicPartition)
			}
		}
		if len(writes) == 0 {
			return nil
		}
		// An offset that cannot be read is judged by what this member last saw.
		present, unread := group.Offsets(w.store.Read(ctx, forward))
		for claim, wr := range writes {
			if offset, ok := present[claim.TopicPartition]; ok {
				wr.offset = max(wr.offset, offset)
			} else if wr.mark.Run == wr.stored.Run {
				wr.offset = max(wr.offset, wr.stored.Offset)
				if unread != nil {
					wr.offset = max(wr.offset, wr.written)
				}
			}
			writes[claim] = wr
		}
		var refused failures
		w.send(ctx, writes, &refused)
		return refused.err(w.meters)
	})
}

func (w *committer) send(ctx context.Context, writes map[*group.Claim]write, refused *failures) stream.Offsets {
	written := make(stream.Offsets, len(writes))
	if len(writes) == 0 {
		return written
	}
	offsets := make(map[*group.Claim]kafka.Position, len(writes))
	for claim, wr := range writes {
		offsets[claim] = kafka.Position{Offset: wr.offset}
	}
	failed := w.store.Commit(ctx, offsets)
	for claim, wr := range writes {
		if err := failed[claim]; err != nil {
			refused.add(claim.TopicPartition, err)
			if claim.Lost() {
				w.loop.fire()
			}
			continue
		}
		wr.stored, wr.written = wr.mark, wr.offset
		wr.mark.Stored()
		written[claim.TopicPartition] = wr.offset
	}
	return written
}

// failures collects why partitions were not committed.
type failures struct {
	causes map[kafka.TopicPartition]error
}

func (f *failures) add(tp kafka.TopicPartition, err error) {
	if f.causes == nil {
		f.causes = map[kafka.TopicPartition]error{}
	}
	f.causes[tp] = err
}

// err names the partitions, with one cause that the fence gave and one of any
// other kind, and counts the refusals.
func (f *failures) err(m *meters.Set) error {
	if len(f.causes) == 0 {
		return nil
	}
	partitions := kafka.Sorted(f.causes)
	var fenced, other error
	refusals := 0
	for _, tp := range partitions {
		switch err := f.causes[tp]; {
		case errors.Is(err, stream.ErrNotOwner):
			if refusals++; fenced == nil {
				fenced = err
			}
		case other == nil:
			other = err
		}
	}
	m.Refused(refusals)
	return fmt.Errorf("the offsets of %s were not committed: %w", kafka.Brief(partitions), errors.Join(other, fenced))
}
