package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// Write is a plan to set offsets in ZooKeeper.
type Write struct {
	// Changes is in the order of writing.
	Changes []Change

	session *zksession.Session
	missing map[string]bool // parents to create
	guards  map[znodes.Group][]zksession.Op
}

// PlanWrite reads the old values of entries, which must name distinct nodes.
func PlanWrite(ctx context.Context, s *zksession.Session, entries []zkoffsets.Entry) (*Write, error) {
	w := &Write{Changes: []Change{}, session: s, missing: map[string]bool{}, guards: map[znodes.Group][]zksession.Op{}}
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = e.Path()
		g := znodes.Group(e.Group)
		if _, seen := w.guards[g]; seen {
			continue
		}
		err := requireStopped(ctx, s, g)
		if err == nil {
			w.guards[g], err = s.ChildlessGuard(ctx, g.IDs())
		}
		if err != nil {
			return nil, err
		}
	}
	for i, node := range s.GetAll(ctx, paths) {
		e := entries[i]
		c := Change{Group: e.Group, Topic: e.Topic, Partition: e.Partition, Store: groupview.ZooKeeper, New: e.Offset, Status: Planned}
		switch {
		case errors.Is(node.Err, zksession.ErrNoNode):
			for _, parent := range c.parents() {
				w.missing[parent] = true
			}
		case node.Err != nil:
			return nil, node.Err
		default:
			c.exists, c.version = true, node.Stat.Version
			if old, err := znodes.DecodeOffset(node.Data); err != nil {
				c.Damaged = err.Error()
			} else {
				c.Old = &old
			}
		}
		w.Changes = append(w.Changes, c)
	}
	parents := slices.Collect(maps.Keys(w.missing))
	for i, node := range s.ExistsAll(ctx, parents) {
		if node.Err == nil {
			delete(w.missing, parents[i])
		} else if !errors.Is(node.Err, zksession.ErrNoNode) {
			return nil, node.Err
		}
	}
	return w, nil
}

// parents lists the nodes above the offset, from the top.
func (c *Change) parents() []string {
	g := znodes.Group(c.Group)
	return []string{znodes.ConsumersPath, g.Root(), g.Offsets(), g.TopicOffsets(c.Topic)}
}

// Apply writes the changes in one transaction if they fit. Otherwise it takes
// several and stops at the first that fails. It sets the Status of every change.
// A node that has changed since it was read is not written over.
func (w *Write) Apply(ctx context.Context) error {
	setStatus(w.Changes, NotWritten)
	for rest := w.Changes; len(rest) > 0; {
		ops, n := w.nextMulti(rest)
		status, err := w.send(ctx, ops, &rest[0])
		setStatus(rest[:n], status)
		if err != nil {
			return explain(err, slices.Collect(maps.Keys(w.guards))...)
		}
		rest = rest[n:]
	}
	return nil
}

// nextMulti returns the operations for as many of changes as fit one request.
func (w *Write) nextMulti(changes []Change) (ops []zksession.Op, n int) {
	guarded, size := map[znodes.Group]bool{}, 0
	for _, c := range changes {
		var own []zksession.Op
		for _, parent := range c.parents() {
			if w.missing[parent] {
				own = append(own, zksession.CreateOp(parent, nil, zksession.Persistent))
			}
		}
		g := znodes.Group(c.Group)
		if !guarded[g] {
			own = append(own, w.guards[g]...)
		}
		if data := znodes.EncodeOffset(c.New); c.exists {
			own = append(own, zksession.SetOp(c.path(), data, c.version))
		} else {
			own = append(own, zksession.CreateOp(c.path(), data, zksession.Persistent))
		}
		if size += w.session.Size(own...); n > 0 && (size > zksession.MaxRequest || n == maxChanges) {
			break
		}
		ops, n, guarded[g] = append(ops, own...), n+1, true
		for _, parent := range c.parents() {
			delete(w.missing, parent)
		}
	}
	return ops, n
}

// maxChanges keeps the reply, in which each write takes 77 bytes, under 1 MB too.
const maxChanges = 12000

// send runs one multi. If its reply is lost, one of its changes tells of all.
func (w *Write) send(ctx context.Context, ops []zksession.Op, witness *Change) (Status, error) {
	_, err := w.session.Multi(ctx, ops...)
	if err == nil {
		return Written, nil
	}
	if !errors.Is(err, zksession.ErrOutcomeUnknown) {
		return NotWritten, err
	}
	data, stat, readErr := w.session.Get(ctx, witness.path())
	var writtenVersion int32
	if witness.exists {
		writtenVersion = witness.version + 1
	}
	switch {
	case readErr == nil && stat.Version == writtenVersion && slices.Equal(data, znodes.EncodeOffset(witness.New)):
		return Written, nil
	case readErr == nil && witness.exists && stat.Version == witness.version,
		!witness.exists && errors.Is(readErr, zksession.ErrNoNode):
		return NotWritten, errors.New("the connection to ZooKeeper was lost; a server whose jute.maxbuffer is below 1 MB would cause that")
	}
	return Unknown, err
}

func setStatus(changes []Change, status Status) {
	for i := range changes {
		changes[i].Status = status
	}
}

// UnknownPartitions notes each topic for which the plan names a partition that
// the cluster does not have. That may be a slip, or a topic yet to be created.
func (w *Write) UnknownPartitions(ctx context.Context) []string {
	highest := map[string]int32{}
	for _, c := range w.Changes {
		highest[c.Topic] = max(highest[c.Topic], c.Partition)
	}
	topics := slices.Sorted(maps.Keys(highest))
	existing, err := znodes.Partitions(ctx, w.session, topics...)
	if err != nil {
		return []string{fmt.Sprintf("cannot check that the partitions exist: %v", err)}
	}
	var notes []string
	for _, topic := range topics {
		if len(existing[topic]) == 0 {
			notes = append(notes, fmt.Sprintf("the topic '%s' does not exist", topic))
		} else if !slices.Contains(existing[topic], highest[topic]) {
			notes = append(notes, fmt.Sprintf("the topic '%s' has no partition %d", topic, highest[topic]))
		}
	}
	return notes
}
