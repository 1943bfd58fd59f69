package mirror

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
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
	// The first round also waits for the transactions that are open, since committed
	// messages may lie behind them. Later ones do not, or long transactions of a
	// running producer would keep them from ever being short.
	isolation := broker.ReadUncommitted
	for backoff := (retry.Backoff{Max: 5 * time.Second}); ; {
		waited, err := m.awaitPresentEnds(ctx, isolation)
		if err == nil && waited <= caughtUpWithin || isPermanent(err) || ctx.Err() != nil {
			return err
		}
		if err == nil {
			isolation = m.source.isolation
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
func (m *member) awaitPresentEnds(ctx context.Context, isolation broker.Isolation) (waited time.Duration, err error) {
	counts, err := m.choose(ctx, m.opts.Filter)
	if err != nil {
		return 0, err
	}
	goals, err := m.source.brokers.ListOffsets(ctx, partitionsOf(counts), kafka.Latest, isolation)
	if err != nil {
		return 0, m.source.blame(err)
	}
	for start, copied, told := time.Now(), int64(-1), false; ; {
		maps.DeleteFunc(goals, func(tp kafka.TopicPartition, goal int64) bool {
			p := m.partition(tp)
			return p != nil && p.next.Load() >= goal
		})
		// Asking the clusters is costly, so it waits until this process has nothing to do.
		pause, idle := drainPoll, m.Copied() == copied
		if copied = m.Copied(); idle && len(goals) > 0 {
			began := time.Now()
			unreadable, err := m.dropReached(ctx, goals)
			if err != nil {
				return 0, err
			}
			if len(unreadable) > 0 && waited > troubleAfter && isolation != m.source.isolation && !told {
				m.opts.Note(fmt.Sprintf("Waiting for a transaction that is still open on the source, in %s.", kafka.Brief(unreadable)))
				told = true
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
// It returns the partitions that are copied as far as they can be read, but not
// up to their goals.
func (m *member) dropReached(ctx context.Context, goals map[kafka.TopicPartition]int64) (unreadable []kafka.TopicPartition, err error) {
	all, err := m.survey(ctx, kafka.Sorted(goals))
	if err == nil {
		err = m.findUncopied(ctx, all)
	}
	if err != nil {
		return nil, err
	}
	var expired []kafka.TopicPartition
	for _, tp := range kafka.Sorted(all) {
		switch s := all[tp]; {
		case s.uncopied >= goals[tp]:
			delete(goals, tp)
		case !s.behind:
			unreadable = append(unreadable, tp)
		case s.expired():
			expired = append(expired, tp)
		}
	}
	if len(expired) == 0 {
		return unreadable, nil
	}
	committed, err := m.connector.Committed(ctx, expired...)
	for tp, offset := range committed {
		if offset >= goals[tp] {
			delete(goals, tp)
		}
	}
	return unreadable, m.source.blame(err)
}
