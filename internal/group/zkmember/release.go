package zkmember

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Release deletes owner nodes behind the same fence as a commit, so it can
// never delete a successor's. The next Reconcile removes what it could not.
func (m *Member) Release(ctx context.Context, claims []*group.Claim) error {
	s := m.current()
	if s == nil || m.sub.Streams == nil {
		return nil // the nodes go with their session, or with the withdrawal
	}
	if disturbed := m.release(ctx, s, claims); len(disturbed) > 0 && s.zk.Err() == nil {
		m.opts.Events.Problems.Tell(problem.Problem{
			Kind: problem.Group, Partitions: disturbed,
			Err: fmt.Errorf("someone else deleted or changed this member's owner nodes of %s; it will claim its share again", kafka.Brief(disturbed)),
		})
		s.pauseForDeleter(ctx)
	}
	return nil
}

// release returns the partitions whose owner node someone else has changed.
func (m *Member) release(ctx context.Context, s *session, claims []*group.Claim) (disturbed []kafka.TopicPartition) {
	var groups [][]zksession.Op
	var released []kafka.TopicPartition
	for _, claim := range claims {
		if claim.Lease() != s.lease {
			continue // its node has gone with an earlier session
		}
		tp := claim.TopicPartition
		s.leftovers[tp] = struct{}{}
		if s.untrack(m.opts.Group.Owner(tp), claim) == nil {
			disturbed = append(disturbed, tp)
			continue
		}
		released, groups = append(released, tp), append(groups, m.opts.Group.ReleaseOps(tp, claim.Epoch))
	}
	for i, result := range s.zk.Batch(ctx, groups, s.epochRoot.Guard...) {
		if result.Err == nil {
			delete(s.leftovers, released[i])
		}
	}
	return disturbed
}

// safeClose is the size up to which owner nodes are left to the end of their session.
const safeClose = 64 << 10

// releaseBeforeClose deletes the owner nodes in batches if they are many. Otherwise
// ZooKeeper would delete them in one transaction, of any size.
func (m *Member) releaseBeforeClose(ctx context.Context, s *session) error {
	claims, size := s.held(), 0
	for _, claim := range claims {
		size += s.zk.CloseSize(m.opts.Group.Owner(claim.TopicPartition))
	}
	for tp := range s.leftovers {
		size += s.zk.CloseSize(m.opts.Group.Owner(tp))
	}
	if size <= safeClose {
		return nil
	}
	for _, claim := range claims {
		claim.Lose()
	}
	m.release(ctx, s, claims)
	if err := m.removeLeftovers(ctx, s); err != nil && size > dangerousClose && !errors.Is(err, zksession.ErrEnded) {
		return fmt.Errorf("release %d partitions before leaving the group: %w", len(s.leftovers), err)
	}
	return nil
}

// removeLeftovers deletes the owner nodes that this session holds without a claim:
// after a lost reply, or after someone tampered with the fence.
func (m *Member) removeLeftovers(ctx context.Context, s *session) error {
	g := m.opts.Group
	for len(s.leftovers) > 0 {
		partitions := kafka.Sorted(s.leftovers)
		epochPaths, ownerPaths := make([]string, len(partitions)), make([]string, len(partitions))
		for i, tp := range partitions {
			epochPaths[i], ownerPaths[i] = g.Epoch(tp), g.Owner(tp)
		}
		// The epochs are read first: if an owner node is still ours after that, a
		// later claim by anyone else fails the check.
		root, err := znodes.ReadEpochRoot(ctx, s.zk, g)
		if err != nil {
			return err
		}
		s.epochRoot = root
		epochs := s.zk.ExistsAll(ctx, epochPaths)
		var groups [][]zksession.Op
		var doomed []kafka.TopicPartition
		for i, owner := range s.zk.ExistsAll(ctx, ownerPaths) {
			if failure := cmp.Or(unlessMissing(epochs[i].Err), unlessMissing(owner.Err)); failure != nil {
				err = failure
				continue
			}
			if owner.Err != nil || owner.Stat.EphemeralOwner != s.zk.ID() || s.holds(ownerPaths[i]) {
				delete(s.leftovers, partitions[i])
				continue
			}
			ops := []zksession.Op{zksession.DeleteOp(ownerPaths[i], owner.Stat.Version)}
			if epochs[i].Err == nil {
				ops = append(ops, zksession.CheckOp(epochPaths[i], epochs[i].Stat.Version))
			}
			doomed, groups = append(doomed, partitions[i]), append(groups, ops)
		}
		for i, result := range s.zk.Batch(ctx, groups, root.Guard...) {
			if result.Err == nil {
				delete(s.leftovers, doomed[i])
			} else if !errors.Is(result.Err, zksession.ErrBadVersion) {
				err = cmp.Or(err, unlessMissing(result.Err))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, zksession.ErrNoNode) {
		return nil
	}
	return err
}
