package zkmember

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Release deletes owner nodes behind the same fence as a commit, so it can
// never delete a successor's.
func (m *Member) Release(ctx context.Context, claims []*group.Claim) error {
	t := m.current()
	if t == nil {
		return nil
	}
	var (
		groups            [][]zksession.Op
		released, touched []kafka.TopicPartition
	)
	for _, claim := range claims {
		if claim.Lease() != t.lease || m.sub.Streams == nil {
			continue // its node goes with its session, or with the withdrawal
		}
		tp, owner := claim.TopicPartition, m.opts.Group.Owner(claim.TopicPartition)
		t.strays[tp] = struct{}{}
		if t.untrack(owner, claim) == nil {
			touched = append(touched, tp)
			continue
		}
		released = append(released, tp)
		groups = append(groups, []zksession.Op{zksession.CheckOp(m.opts.Group.Epoch(tp), claim.Epoch), zksession.DeleteOp(owner, stamped)})
	}
	if len(touched) > 0 && t.zk.Err() == nil {
		m.opts.Events.Report(fmt.Errorf("someone else deleted or changed this member's owner nodes of %s; it will claim its share again", kafka.Brief(touched)))
	}
	for i, result := range t.zk.Batch(ctx, groups) {
		if result.Err == nil {
			delete(t.strays, released[i])
		}
	}
	if len(touched) > 0 {
		t.standBack(ctx)
	}
	return nil // the next Target sweeps up the rest
}

// sweep deletes the owner nodes that this session holds without a claim: after
// a lost reply, or after someone tampered with the fence.
func (m *Member) sweep(ctx context.Context, t *term) error {
	for len(t.strays) > 0 {
		strays := kafka.Sorted(t.strays)
		epochPaths, ownerPaths := make([]string, len(strays)), make([]string, len(strays))
		for i, tp := range strays {
			epochPaths[i], ownerPaths[i] = m.opts.Group.Epoch(tp), m.opts.Group.Owner(tp)
		}
		// The epoch is read first: if the owner node is still ours after that, a
		// later claim by anyone else fails the check.
		epochs := t.zk.ExistsAll(ctx, epochPaths)
		var groups [][]zksession.Op
		for i, owner := range t.zk.ExistsAll(ctx, ownerPaths) {
			for _, err := range []error{epochs[i].Err, owner.Err} {
				if err != nil && !errors.Is(err, zksession.ErrNoNode) {
					return err
				}
			}
			if owner.Err != nil || owner.Stat.EphemeralOwner != t.zk.ID() || t.holds(ownerPaths[i]) {
				delete(t.strays, strays[i])
				continue
			}
			ops := []zksession.Op{zksession.DeleteOp(ownerPaths[i], owner.Stat.Version)}
			if epochs[i].Err == nil {
				ops = append(ops, zksession.CheckOp(epochPaths[i], epochs[i].Stat.Version))
			}
			groups = append(groups, ops)
		}
		for _, result := range t.zk.Batch(ctx, groups) {
			if err := result.Err; err != nil && !errors.Is(err, zksession.ErrNoNode) && !errors.Is(err, zksession.ErrBadVersion) {
				return err
			}
		}
	}
	return nil
}
