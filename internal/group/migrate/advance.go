package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Group is one group in both places, as seen through one session.
type Group struct {
	ID      znodes.Group
	ZK      *zksession.Session
	Brokers *broker.Cluster
}

// errOvertaken says that someone else has changed the marker, or may have.
var errOvertaken = errors.New("the group has just changed")

// barrierText is what a JVM consumer quotes when it fails.
const barrierText = "This group has moved to Kafka's coordinator, and a ZooKeeper consumer must not read for it. See zkconsumer migrate status."

// advance takes the group one phase on from m, or says what it is waiting for.
func (g Group) advance(ctx context.Context, m znodes.StoredMarker) (waiting string, err error) {
	switch m.Phase {
	case znodes.LeavingZooKeeper, znodes.LeavingKafka:
		waiting, err = g.finishLeaving(ctx, m)
	case znodes.CopyingToKafka, znodes.CopyingToZooKeeper:
		waiting, err = g.finishCopying(ctx, m)
	}
	if errors.Is(err, errOvertaken) {
		return "the next phase", nil
	}
	return waiting, err
}

func (g Group) finishLeaving(ctx context.Context, m znodes.StoredMarker) (waiting string, err error) {
	var left remaining
	if m.Phase == znodes.LeavingZooKeeper {
		left, err = g.leftInZooKeeper(ctx, m.Storage)
	} else {
		left, err = g.leftInKafka(ctx)
	}
	if err != nil {
		return "", err
	}
	next, ready := afterLeaving(m.Marker, left)
	if !ready {
		return left.String(), nil
	}
	return "", g.write(ctx, m, next)
}

// write replaces the marker if it is still old, in one transaction with all that
// must change with it.
func (g Group) write(ctx context.Context, old znodes.StoredMarker, next znodes.Marker, also ...zksession.Op) error {
	data := znodes.EncodeMarker(next)
	ops := []zksession.Op{zksession.CreateOp(g.ID.Marker(), data, zksession.Persistent)}
	if old.Exists {
		ops[0] = zksession.SetOp(g.ID.Marker(), data, old.Stat.Version)
	}
	barrier, err := g.barrierOps(ctx, next.Phase)
	if err != nil {
		return err
	}
	ops = append(ops, zksession.SetOp(g.ID.Root(), nil, zksession.AnyVersion))
	_, err = g.ZK.Multi(ctx, slices.Concat(ops, barrier, also)...)
	return overtaken(err)
}

// barrierOps raises the barrier, unless somebody is registered, or removes it.
func (g Group) barrierOps(ctx context.Context, next znodes.Phase) ([]zksession.Op, error) {
	path := g.ID.Member(znodes.BarrierID)
	if next != znodes.CopyingToKafka && next != znodes.InZooKeeper {
		return nil, nil
	}
	var ops []zksession.Op
	found, _, err := g.ZK.Exists(ctx, path)
	if found {
		ops = append(ops, zksession.DeleteOp(path, zksession.AnyVersion))
	}
	if err != nil || next == znodes.InZooKeeper {
		return ops, err
	}
	if err := g.ZK.EnsurePath(ctx, g.ID.IDs()); err != nil {
		return nil, err
	}
	empty, err := g.ZK.ChildlessGuard(ctx, g.ID.IDs())
	return append(append(ops, empty...), zksession.CreateOp(path, []byte(barrierText), zksession.Persistent)), err
}

// overtaken marks the errors after which it is enough to read the marker again.
func overtaken(err error) error {
	for _, race := range []error{zksession.ErrBadVersion, zksession.ErrNodeExists, zksession.ErrNoNode, zksession.ErrNotEmpty, zksession.ErrOutcomeUnknown} {
		if errors.Is(err, race) {
			return fmt.Errorf("%w: %w", errOvertaken, err)
		}
	}
	return err
}
