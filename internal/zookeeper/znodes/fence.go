package znodes

import (
	"context"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// The fence is how ZooKeeper itself refuses a commit or release that comes from
// a claim which has ended. It has four parts.
//
//   - The session. A request never outlives the session that claimed.
//   - The owner node's version. A claim writes its node twice, so a JVM member's
//     node, which is written once, cannot be taken for it.
//   - The epoch node's version, which every claim raises. It tells two of our
//     members apart after someone else has deleted an owner node.
//   - The version of the parent of all epoch nodes, which is raised whenever those
//     of a deleted topic are removed. Their versions start again from zero if the
//     topic comes back, and could otherwise equal that of a claim from before.

// claimedVersion is the version at which a claim leaves its owner node.
const claimedVersion = 1

// ClaimOps takes a partition for a thread. The version in the last result is the
// claim's epoch.
func (g Group) ClaimOps(tp kafka.TopicPartition, thread string, hasEpochNode bool) []zksession.Op {
	ops := []zksession.Op{
		zksession.CreateOp(g.Owner(tp), []byte(thread), zksession.Ephemeral),
		zksession.SetOp(g.Owner(tp), []byte(thread), claimedVersion-1),
	}
	if !hasEpochNode {
		ops = append(ops, zksession.CreateOp(g.Epoch(tp), nil, zksession.Persistent))
	}
	return append(ops, zksession.SetOp(g.Epoch(tp), nil, zksession.AnyVersion))
}

// FenceOps fails once the claim with the given epoch has ended. The multi must
// also have the Guard of an EpochRoot.
func (g Group) FenceOps(tp kafka.TopicPartition, epoch int32) []zksession.Op {
	return []zksession.Op{zksession.CheckOp(g.Owner(tp), claimedVersion), zksession.CheckOp(g.Epoch(tp), epoch)}
}

// ReleaseOps deletes an owner node behind the fence.
func (g Group) ReleaseOps(tp kafka.TopicPartition, epoch int32) []zksession.Op {
	return []zksession.Op{zksession.CheckOp(g.Epoch(tp), epoch), zksession.DeleteOp(g.Owner(tp), claimedVersion)}
}

// EpochRoot is one reading of the parent of a group's epoch nodes.
type EpochRoot struct {
	// Stat is zero if the node is missing.
	Stat zksession.Stat
	// Guard fails if epoch nodes have been removed since the reading. It completes
	// the fence of every claim that is seen not to be lost after the reading: nodes
	// are removed only when their topic has no owner node left, and the event that
	// ends a claim arrives before any reply that shows a later change.
	Guard []zksession.Op
}

// ReadEpochRoot reads the parent of a group's epoch nodes.
func ReadEpochRoot(ctx context.Context, s *zksession.Session, g Group) (EpochRoot, error) {
	found, stat, err := s.Exists(ctx, g.Epochs())
	if !found {
		return EpochRoot{}, err
	}
	return EpochRoot{Stat: stat, Guard: []zksession.Op{zksession.CheckOp(g.Epochs(), stat.Version)}}, nil
}
