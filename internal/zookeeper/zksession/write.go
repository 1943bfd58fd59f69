package zksession

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"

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
	if err == nil && s.Size(op) > MaxRequest {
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
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	errs := make([]error, len(paths))
	pipeline(len(paths), func(i int) {
		// Looking first needs no right to create in the parent.
		found, _, err := s.Exists(ctx, paths[i])
		if err != nil || found {
			errs[i] = err
			return
		}
		abs, _ := s.absolute(paths[i])
		errs[i] = pathError("create", paths[i], s.createWithParents(ctx, abs))
	})
	return firstError(errs)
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
	var tree []string
	for level := []string{root}; len(level) > 0; {
		var below []string
		for i, n := range s.ChildrenAll(ctx, level) {
			if errors.Is(n.Err, ErrNoNode) {
				continue
			}
			if n.Err != nil {
				return nil, n.Err
			}
			tree = append(tree, level[i])
			for _, name := range n.Children {
				below = append(below, path.Join(level[i], name))
			}
		}
		level = below
	}
	slices.Reverse(tree)
	return tree, nil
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

func firstError(errs []error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
