package mirror

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	drainPoll = 20 * time.Millisecond
	// Under load the source never stands still, so the target has caught up once it
	// gets to where the source ended at most caughtUpWithin before.
	caughtUpWithin = 2 * time.Second
)

// awaitDrained returns when the target has caught up in every partition,
// whichever mirror holds it.
func (m *member) awaitDrained(ctx context.Context) error {
	for backoff := (retry.Backoff{Max: 5 * time.Second}); ; {
		waited, err := m.awaitPresentEnds(ctx)
		if err == nil && waited <= caughtUpWithin || isPermanent(err) || ctx.Err() != nil {
			return err
		}
		if err != nil && backoff.Next() > troubleAfter {
			m.opts.Report(fmt.Errorf("cannot tell whether the target has caught up: %w", err))
		}
		if err != nil {
			backoff.Wait(ctx)
		}
	}
}

// awaitPresentEnds returns when all that the source has now is on the target. It
// says for how long some of that was seen to be missing.
func (m *member) awaitPresentEnds(ctx context.Context) (waited time.Duration, err error) {
	counts, err := m.choose(ctx, m.opts.Filter)
	if err != nil {
		return 0, err
	}
	goals, err := m.source.brokers.ListOffsets(ctx, partitionsOf(counts), kafka.Latest, m.source.isolation)
	if err != nil {
		return 0, m.source.blame(err)
	}
	for start, copied := time.Now(), int64(-1); ; {
		maps.DeleteFunc(goals, func(tp kafka.TopicPartition, goal int64) bool {
			p := m.partition(tp)
			return p != nil && p.next.Load() >= goal
		})
		// Asking the clusters is costly, so it waits until this process has nothing to do.
		pause, idle := drainPoll, m.Copied() == copied
		if copied = m.Copied(); idle && len(goals) > 0 {
			began := time.Now()
			if err := m.dropReached(ctx, goals); err != nil {
				return 0, err
			}
			pause = min(max(4*time.Since(began), 5*drainPoll), caughtUpWithin/2)
		}
		if len(goals) == 0 {
			return waited, nil
		}
		if waited = time.Since(start); !retry.Sleep(ctx, pause) {
			return 0, ctx.Err()
		}
	}
}

// dropReached removes the goals below which the source has no uncopied message.
func (m *member) dropReached(ctx context.Context, goals map[kafka.TopicPartition]int64) error {
	all, err := m.survey(ctx, kafka.Sorted(goals))
	if err == nil {
		err = m.findUncopied(ctx, all)
	}
	if err != nil {
		return err
	}
	var expired []kafka.TopicPartition
	for tp, s := range all {
		if s.uncopied >= goals[tp] {
			delete(goals, tp)
		} else if s.expired() {
			expired = append(expired, tp)
		}
	}
	if len(expired) == 0 {
		return nil
	}
	committed, err := m.connector.Committed(ctx, expired...)
	for tp, offset := range committed {
		if offset >= goals[tp] {
			delete(goals, tp)
		}
	}
	return m.source.blame(err)
}
