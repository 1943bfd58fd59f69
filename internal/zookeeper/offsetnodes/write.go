package offsetnodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// ErrActive refuses a group that has live members.
var ErrActive = errors.New("its consumers are still active")

// ErrNotApplied says that a write was lost together with its connection.
var ErrNotApplied = errors.New("the connection to ZooKeeper was lost; a server whose jute.maxbuffer is below 1 MB would cause that")

// RequireStopped fails with ErrActive if the group has members. It also refuses,
// with znodes.ErrElsewhere, a switched group, whose members and offsets are elsewhere.
func RequireStopped(ctx context.Context, s *zksession.Session, g znodes.Group) error {
	const most = 5
	if err := znodes.RequireInZooKeeper(ctx, s, g); err != nil {
		return err
	}
	ids, _, err := s.Children(ctx, g.IDs())
	switch {
	case errors.Is(err, zksession.ErrNoNode):
		return nil
	case len(ids) == 0:
		return err
	}
	names := strings.Join(ids[:min(len(ids), most)], ", ")
	if len(ids) > most {
		names += fmt.Sprintf(" and %d more", len(ids)-most)
	}
	return fmt.Errorf("cannot change the group '%s' because %w: stop %s", g, ErrActive, names)
}

// StoppedGuard is RequireStopped, and returns operations that make a multi fail if
// a member joins or a switch begins from now on. The group's node must exist by then.
func StoppedGuard(ctx context.Context, s *zksession.Session, g znodes.Group) ([]zksession.Op, error) {
	// Each change of the marker raises this version, so it is read first.
	_, root, err := s.Exists(ctx, g.Root())
	if err != nil {
		return nil, err
	}
	if err := RequireStopped(ctx, s, g); err != nil {
		return nil, err
	}
	childless, err := s.ChildlessGuard(ctx, g.IDs())
	return append(childless, zksession.CheckOp(g.Root(), root.Version)), err
}

// Explain puts the refusal of a StoppedGuard, or of a node's version, in an
// operator's words.
func Explain(err error, groups ...znodes.Group) error {
	failure, ok := errors.AsType[*zksession.Error](err)
	if !ok {
		return err
	}
	for _, g := range groups {
		if failure.Path == g.IDs() && (errors.Is(err, zksession.ErrNotEmpty) || errors.Is(err, zksession.ErrNodeExists)) {
			return fmt.Errorf("cannot change the group '%s' because %w: one has just joined", g, ErrActive)
		}
	}
	for _, race := range []error{zksession.ErrBadVersion, zksession.ErrNodeExists, zksession.ErrNoNode, zksession.ErrNotEmpty} {
		if errors.Is(err, race) {
			return fmt.Errorf("someone else has just changed %s: %w", failure.Path, failure.Err)
		}
	}
	return err
}

// Change is a new value for a node that Look has read.
type Change struct {
	Node
	New int64
	// Landmark, if it is not zero, is stored beside the offset.
	Landmark kafka.Landmark
}

// parents lists the nodes above the offset, from the top.
func (c Change) parents() []string {
	return []string{znodes.ConsumersPath, c.Group.Root(), c.Group.Offsets(), c.Group.TopicOffsets(c.Topic)}
}

func (c Change) op() zksession.Op {
	if c.Exists {
		return zksession.SetOp(c.Path(), znodes.EncodeOffset(c.New), c.Stat.Version)
	}
	return zksession.CreateOp(c.Path(), znodes.EncodeOffset(c.New), zksession.Persistent)
}

// Write applies changes, which must name distinct nodes, in order: in one
// transaction if they fit, and otherwise in several, up to the first that fails.
// Each transaction has the guards of the groups that it touches, and creates the
// parents that it needs. A node that has changed since Look is not written over.
//
// It returns how many changes were written, and how many after those were sent
// and never answered.
func Write(ctx context.Context, s *zksession.Session, changes []Change, guards map[znodes.Group][]zksession.Op) (written, unknown int, err error) {
	w := writer{session: s, guards: guards}
	if w.landmarks, err = landmarkOps(ctx, s, changes); err != nil {
		return 0, 0, err
	}
	if w.missing, err = missingParents(ctx, s, changes); err != nil {
		return 0, 0, err
	}
	for written < len(changes) {
		ops, n := w.nextMulti(changes[written:])
		_, err := s.Multi(ctx, ops...)
		if errors.Is(err, zksession.ErrOutcomeUnknown) {
			err = w.findOut(ctx, changes[written], err)
		}
		if errors.Is(err, zksession.ErrOutcomeUnknown) {
			return written, n, err
		}
		if err != nil {
			return written, 0, err
		}
		written += n
	}
	return written, 0, nil
}

func missingParents(ctx context.Context, s *zksession.Session, changes []Change) (map[string]bool, error) {
	missing := map[string]bool{}
	for _, c := range changes {
		if !c.Exists {
			for _, parent := range c.parents() {
				missing[parent] = true
			}
		}
	}
	parents := slices.Collect(maps.Keys(missing))
	for i, node := range s.ExistsAll(ctx, parents) {
		if node.Err == nil {
			delete(missing, parents[i])
		} else if !errors.Is(node.Err, zksession.ErrNoNode) {
			return nil, node.Err
		}
	}
	return missing, nil
}

// landmarkOps returns the operation for each change that has a landmark, and
// creates the epoch nodes above them.
func landmarkOps(ctx context.Context, s *zksession.Session, changes []Change) (map[Key][]zksession.Op, error) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Landmark.Encode() == "" })
	var parents, paths []string
	for _, c := range changes {
		parents, paths = append(parents, c.Group.Epoch(c.TopicPartition)), append(paths, c.Group.Landmark(c.TopicPartition))
	}
	if err := s.EnsurePath(ctx, parents...); err != nil {
		return nil, err
	}
	ops, trees := map[Key][]zksession.Op{}, map[znodes.Group]string{}
	for i, node := range s.ExistsAll(ctx, paths) {
		c := changes[i]
		if trees[c.Group] == "" {
			root, err := znodes.ReadEpochRoot(ctx, s, c.Group)
			if err != nil {
				return nil, err
			}
			trees[c.Group] = treeOf(root.Stat)
		}
		r := record{offset: c.New, tree: trees[c.Group], landmark: c.Landmark}
		ops[c.Key] = []zksession.Op{put(paths[i], r.encode(), !errors.Is(node.Err, zksession.ErrNoNode))}
	}
	return ops, nil
}

type writer struct {
	session   *zksession.Session
	guards    map[znodes.Group][]zksession.Op
	missing   map[string]bool // parents to create
	landmarks map[Key][]zksession.Op
}

// nextMulti returns the operations for as many of changes as fit one request.
func (w writer) nextMulti(changes []Change) (ops []zksession.Op, n int) {
	guarded, size := map[znodes.Group]bool{}, 0
	for _, c := range changes {
		var own []zksession.Op
		for _, parent := range c.parents() {
			if w.missing[parent] {
				own = append(own, zksession.CreateOp(parent, nil, zksession.Persistent))
			}
		}
		if !guarded[c.Group] {
			own = append(own, w.guards[c.Group]...)
		}
		own = append(append(own, c.op()), w.landmarks[c.Key]...)
		if size += w.session.Size(own...); n > 0 && size > zksession.MaxRequest {
			break
		}
		ops, n, guarded[c.Group] = append(ops, own...), n+1, true
		for _, parent := range c.parents() {
			delete(w.missing, parent)
		}
	}
	return ops, n
}

// findOut reads one change of a transaction whose reply was lost, which tells of
// them all. If it cannot tell, it returns lost.
func (w writer) findOut(ctx context.Context, c Change, lost error) error {
	nodes, err := Look(ctx, w.session, []Key{c.Key})
	if err != nil {
		return lost
	}
	var writtenVersion int32
	if c.Exists {
		writtenVersion = c.Stat.Version + 1
	}
	switch now := nodes[0]; {
	case now.Exists && now.Stat.Version == writtenVersion && now.Damage == nil && now.Offset == c.New:
		return nil
	case now.Exists == c.Exists && now.Stat.Version == c.Stat.Version:
		return ErrNotApplied
	}
	return lost
}
