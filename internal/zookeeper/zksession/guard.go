package zksession

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// ChildlessGuard returns operations that make a multi fail, with ErrNotEmpty or
// ErrNodeExists, if the node at path has children by then. Its parent must exist.
//
// ZooKeeper has no such check, so they delete the node and create it again with
// its data and ACL, or the reverse if it is missing now. If the server hides the
// ACL from this session, there are no such operations and none are returned.
func (s *Session) ChildlessGuard(ctx context.Context, path string) ([]Op, error) {
	data, stat, err := s.Get(ctx, path)
	if errors.Is(err, ErrNoNode) {
		return []Op{CreateOp(path, nil, Persistent), DeleteOp(path, AnyVersion)}, nil
	}
	if err != nil {
		return nil, err
	}
	abs, _ := s.absolute(path)
	acl, err := read(ctx, s, func() ([]zk.ACL, error) {
		acl, _, err := s.conn.GetACL(abs)
		return acl, err
	})
	if err != nil {
		return nil, pathError("get the ACL of", path, err)
	}
	if slices.ContainsFunc(acl, func(a zk.ACL) bool { return a.Scheme == "digest" && strings.HasSuffix(a.ID, ":x") }) {
		return nil, nil
	}
	again := CreateOp(path, data, Persistent)
	again.acl = acl
	return []Op{DeleteOp(path, stat.Version), again}, nil
}
