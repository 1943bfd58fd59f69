package zksession

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// AnyVersion matches every version of a node that exists.
const AnyVersion int32 = -1

// Mode says how long a node lives.
type Mode int32

// The two kinds of node.
const (
	Persistent Mode = 0
	Ephemeral  Mode = zk.FlagEphemeral
)

// Create makes a node, whose parent must exist.
func (s *Session) Create(ctx context.Context, path string, data []byte, mode Mode) error {
	data = bytes.Clone(data)
	_, err := s.single(ctx, CreateOp(path, data, mode), func(abs string) (*Stat, error) {
		_, err := s.conn.Create(abs, data, int32(mode), s.acl)
		return &Stat{}, err
	})
	return err
}

// Set replaces a node's data and returns its new Stat.
func (s *Session) Set(ctx context.Context, path string, data []byte, version int32) (Stat, error) {
	data = bytes.Clone(data)
	return s.single(ctx, SetOp(path, data, version), func(abs string) (*Stat, error) {
		return s.conn.Set(abs, data, version)
	})
}

// Delete removes a node that has no children.
func (s *Session) Delete(ctx context.Context, path string, version int32) error {
	_, err := s.single(ctx, DeleteOp(path, version), func(abs string) (*Stat, error) {
		return &Stat{}, s.conn.Delete(abs, version)
	})
	return err
}

func (s *Session) single(ctx context.Context, op Op, call func(abs string) (*Stat, error)) (Stat, error) {
	abs, err := s.absolute(op.path)
	if err == nil && s.Size(op) > maxTransaction {
		err = ErrTooLarge
	}
	if err != nil {
		return Stat{}, pathError(string(op.kind), op.path, err)
	}
	stat, err := write(ctx, s, func() (*Stat, error) { return call(abs) })
	if err != nil {
		return Stat{}, pathError(string(op.kind), op.path, err)
	}
	return *stat, nil
}

// EnsurePath creates each path that is missing, and its parents up to and
// including the chroot, as persistent nodes without data. It repeats a write
// whose reply is lost.
func (s *Session) EnsurePath(ctx context.Context, paths ...string) error {
	set := map[string]bool{}
	for _, p := range paths {
		if err := CheckPath(p); err != nil {
			return pathError("create", p, err)
		}
		for set[p] = true; path.Dir(p) != "/"; set[p] = true {
			p = path.Dir(p)
		}
	}
	// Looking first needs no right to create in the parent. Then each level takes
	// one round trip, and the server has no refusals to log.
	all := slices.Sorted(maps.Keys(set))
	missing := map[int][]string{}
	for i, node := range s.ExistsAll(ctx, all) {
		if errors.Is(node.Err, ErrNoNode) {
			level := strings.Count(all[i], "/")
			missing[level] = append(missing[level], all[i])
		} else if node.Err != nil && !errors.Is(node.Err, ErrNoAuth) {
			return node.Err
		}
	}
	var failure error
	for _, level := range slices.Sorted(maps.Keys(missing)) {
		paths := missing[level]
		errs := make([]error, len(paths))
		pipeline(len(paths), pipelineDepth, func(i int) {
			abs, _ := s.absolute(paths[i])
			errs[i] = pathError("create", paths[i], s.createWithParents(ctx, abs))
		})
		failure = cmp.Or(failure, cmp.Or(errs...))
	}
	return failure
}

func (s *Session) createWithParents(ctx context.Context, abs string) error {
	for {
		_, err := write(ctx, s, func() (string, error) { return s.conn.Create(abs, nil, 0, s.acl) })
		switch {
		case errors.Is(err, ErrNodeExists):
			return nil
		case errors.Is(err, ErrNoNode) && abs != "/":
			if err := s.createWithParents(ctx, path.Dir(abs)); err != nil {
				return err
			}
		case !errors.Is(err, ErrOutcomeUnknown):
			return err
		}
	}
}

// Tree lists a node and all below it, every child before its parent. It is
// empty if the node is missing.
func (s *Session) Tree(ctx context.Context, root string) ([]string, error) {
	trees, err := s.Trees(ctx, []string{root})
	if err != nil {
		return nil, err
	}
	return trees[0], nil
}

// Trees is a pipelined Tree.
func (s *Session) Trees(ctx context.Context, roots []string) ([][]string, error) {
	trees := make([][]string, len(roots))
	level, tree := roots, make([]int, len(roots)) // tree says whose each node of level is
	for i := range tree {
		tree[i] = i
	}
	for len(level) > 0 {
		var below []string
		var belowTree []int
		for i, n := range s.ChildrenAll(ctx, level) {
			if errors.Is(n.Err, ErrNoNode) {
				continue
			}
			if n.Err != nil {
				return nil, n.Err
			}
			trees[tree[i]] = append(trees[tree[i]], level[i])
			for _, name := range n.Children {
				below, belowTree = append(below, path.Join(level[i], name)), append(belowTree, tree[i])
			}
		}
		level, tree = below, belowTree
	}
	for _, nodes := range trees {
		slices.Reverse(nodes)
	}
	return trees, nil
}

// DeleteTree removes a node and all below it; a missing node is no error. It is
// not atomic, and fails with ErrNotEmpty if others keep adding nodes.
func (s *Session) DeleteTree(ctx context.Context, root string) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		tree, err := s.Tree(ctx, root)
		if err != nil {
			return err
		}
		ops := make([]Op, len(tree))
		for i, p := range tree {
			ops[i] = DeleteOp(p, AnyVersion)
		}
		err = s.Sequence(ctx, nil, ops)
		raced := errors.Is(err, ErrNoNode) || errors.Is(err, ErrNotEmpty) || errors.Is(err, ErrOutcomeUnknown)
		if !raced || attempt == attempts {
			return err
		}
	}
}
