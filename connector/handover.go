package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// How a partition leaves a member: by handOver, by dropLost, or with all others by leave.

// leaveTimeout is how long the group may stay silent at the goodbye. The server
// then frees the claims when the session expires.
const leaveTimeout = 3 * time.Second

// handOver gives claims up so that nothing repeats.
func (l *loop) handOver(leaving []*group.Claim, timeout time.Duration) error {
	l.share(func(s *sharedState) { s.opened, s.settled = false, false })
	ctx, cancel := context.WithTimeout(l.drainCtx, timeout)
	defer cancel()
	if err := l.finish(ctx, leaving); err != nil {
		l.problems.Tell(classify(err, problem.Offsets))
	}
	return l.release(leaving)
}

// finish stops delivery, waits for messages in hand until ctx ends, and commits.
func (l *loop) finish(ctx context.Context, leaving []*group.Claim) error {
	partitions := l.owned.of(leaving)
	for _, o := range partitions {
		o.Stop()
	}
	if kept, _ := splitLost(partitions); len(kept) > 0 {
		l.listener.revoking(ctx, namesOf(kept))
	}
	l.drain(ctx, partitions)
	kept, lost := splitLost(partitions)
	l.announceLost(lost)
	if len(kept) == 0 {
		return nil
	}
	l.log.Info("partitions revoked", "partitions", kafka.Brief(namesOf(kept)))
	l.listener.revoked(namesOf(kept))
	ctx, cancel := retry.WithSilenceTimeout(context.Background(), stepTimeout)
	defer cancel()
	if !l.settings.AutoCommit {
		l.committer.await(ctx)
		return nil
	}
	return l.committer.last(ctx, kept)
}

func splitLost(partitions []*owned) (kept, lost []*owned) {
	for _, o := range partitions {
		if o.Claim().Lost() {
			lost = append(lost, o)
		} else {
			kept = append(kept, o)
		}
	}
	return kept, lost
}

// drain waits for the messages in hand, and then fixes what is done.
func (l *loop) drain(ctx context.Context, partitions []*owned) {
	var unfinished []*owned
	for _, o := range partitions {
		if !o.Wait(ctx) && !o.Claim().Lost() {
			unfinished = append(unfinished, o)
		}
		o.Freeze()
	}
	if len(unfinished) == 0 || l.aborted.Load() {
		return
	}
	names, hint := namesOf(unfinished), ""
	if l.settings.AckMode == config.AckManual && l.listener.onRevoking == nil {
		hint = " (a sink that collects messages should flush and ack in OnRevoking)"
	}
	err := fmt.Errorf("messages of %v were %w (rebalance.release.timeout.ms, or the context of Shutdown); they will be delivered again%s",
		kafka.Brief(names), ErrUnfinished, hint)
	l.problems.Tell(problem.Problem{Kind: problem.Stuck, Partitions: names, Err: err})
	if errors.Is(context.Cause(l.drainCtx), context.DeadlineExceeded) {
		l.cutShort = errors.Join(l.cutShort, err)
	}
}

// lastCommitWait is how long the release of lost claims waits for a commit that is on
// its way. Kafka cannot refuse that commit, so it should not land after a successor's.
const lastCommitWait = time.Second

// dropLost forgets claims that have already ended. It waits for no message, and commits nothing.
func (l *loop) dropLost(lost []*group.Claim) error {
	l.share(func(s *sharedState) { s.opened, s.settled = false, false })
	partitions := l.owned.of(lost)
	for _, o := range partitions {
		o.Freeze()
	}
	l.announceLost(partitions)
	ctx, cancel := context.WithTimeout(l.running, lastCommitWait)
	defer cancel()
	l.committer.await(ctx)
	return l.release(lost)
}

func (l *loop) announceLost(lost []*owned) {
	if len(lost) > 0 {
		l.log.Info("partitions lost", "partitions", kafka.Brief(namesOf(lost)))
		l.listener.lost(namesOf(lost))
	}
}

func (l *loop) release(leaving []*group.Claim) error {
	l.forget(leaving)
	ctx, cancel := l.step()
	defer cancel()
	return l.backend.membership.Release(ctx, leaving)
}

func (l *loop) forget(leaving []*group.Claim) {
	for _, claim := range leaving {
		if o := l.owned.get(claim.TopicPartition); o != nil {
			l.detach(o)
		}
		claim.Lose()
		delete(l.claims, claim.TopicPartition)
	}
}

// leave hands everything over at shutdown. Closing the membership frees the
// claims and tells the peers.
func (l *loop) leave() error {
	all := l.claims.beyond(nil)
	if l.aborted.Load() {
		for _, claim := range all {
			claim.Lose()
		}
	}
	err := l.finish(l.drainCtx, all)
	err = errors.Join(err, l.cutShort)
	if l.aborted.Load() {
		err = nil
	}
	l.committer.close()
	l.forget(all)
	ctx, cancel := retry.WithSilenceTimeout(context.Background(), leaveTimeout)
	defer cancel()
	return errors.Join(err, l.backend.membership.Close(ctx))
}
