package groupedit

import (
	"context"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// Write is a plan to set offsets in ZooKeeper.
type Write struct {
	// Changes is in the order of writing.
	Changes []Change

	session *zksession.Session
	nodes   []offsetnodes.Change
	guards  map[znodes.Group][]zksession.Op
}

// PlanWrite reads the old values of entries, which must name distinct nodes.
func PlanWrite(ctx context.Context, s *zksession.Session, entries []zkoffsets.Entry) (*Write, error) {
	w := &Write{Changes: []Change{}, session: s, guards: map[znodes.Group][]zksession.Op{}}
	keys := make([]offsetnodes.Key, len(entries))
	for i, e := range entries {
		g := znodes.Group(e.Group)
		keys[i] = offsetnodes.Key{Group: g, TopicPartition: kafka.TopicPartition{Topic: e.Topic, Partition: e.Partition}}
		if _, seen := w.guards[g]; seen {
			continue
		}
		guard, err := offsetnodes.StoppedGuard(ctx, s, g)
		if err != nil {
			return nil, err
		}
		// Touching the parent signs the write as an operator's: see byOperator.
		w.guards[g] = append(guard, zksession.SetOp(g.Offsets(), nil, zksession.AnyVersion))
	}
	nodes, err := offsetnodes.Look(ctx, s, keys)
	if err != nil {
		return nil, err
	}
	for i, node := range nodes {
		e := entries[i]
		c := Change{Group: e.Group, Topic: e.Topic, Partition: e.Partition, Store: groupview.ZooKeeper, New: e.Offset, Status: Planned}
		if node.Damage != nil {
			c.Damaged = node.Damage.Error()
		} else if node.Exists {
			c.Old = new(node.Offset)
		}
		w.Changes, w.nodes = append(w.Changes, c), append(w.nodes, offsetnodes.Change{Node: node, New: e.Offset})
	}
	return w, nil
}

// byOperator reports whether a Write has come with or after a write. No consumer
// sets the data of the node offsets.
func byOperator(z *groupview.InZooKeeper, write zksession.Stat) bool {
	return z.OffsetsNode.Version > 0 && z.OffsetsNode.Mzxid >= write.Mzxid
}

// Apply writes the changes in one transaction if they fit. Otherwise it takes
// several and stops at the first that fails. It sets the Status of every change.
// A node that has changed since it was read is not written over.
func (w *Write) Apply(ctx context.Context) error {
	written, unknown, err := offsetnodes.Write(ctx, w.session, w.nodes, w.guards)
	setStatus(w.Changes[:written], Written)
	setStatus(w.Changes[written:], NotWritten)
	setStatus(w.Changes[written:written+unknown], Unknown)
	return offsetnodes.Explain(err, slices.Collect(maps.Keys(w.guards))...)
}
