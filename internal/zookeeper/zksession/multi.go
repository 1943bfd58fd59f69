package zksession

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"
)

type opKind string

const (
	opCreate opKind = "create"
	opSet    opKind = "set"
	opDelete opKind = "delete"
	opCheck  opKind = "check"
)

// Op is one operation of a multi.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
	mode    Mode
	acl     []zk.ACL // nil means the session's
}

// CreateOp makes a node.
func CreateOp(path string, data []byte, mode Mode) Op {
	return Op{kind: opCreate, path: path, data: data, mode: mode}
}

// SetOp replaces a node's data.
func SetOp(path string, data []byte, version int32) Op {
	return Op{kind: opSet, path: path, data: data, version: version}
}

// DeleteOp removes a node.
func DeleteOp(path string, version int32) Op {
	return Op{kind: opDelete, path: path, version: version}
}

// CheckOp requires a node to exist with the given data version.
func CheckOp(path string, version int32) Op {
	return Op{kind: opCheck, path: path, version: version}
}

// Multi applies all of ops or none. It returns one Stat per operation, which is
// zero except for a SetOp. FailedOp tells which operation was refused.
func (s *Session) Multi(ctx context.Context, ops ...Op) ([]Stat, error) {
	stats, err := s.multi(ctx, ops)
	if at := FailedOp(err); at >= 0 && errors.Is(err, ErrNotEmpty) && s.recount(ctx, ops[at].path, ops[:at]) {
		return s.multi(ctx, ops)
	}
	return stats, err
}

// recount mends a fault of ZooKeeper up to 3.4.6 (ZOOKEEPER-2052), and reports
// whether it has done so. When a multi is refused, such a server keeps its notes
// on the nodes concerned, and goes on counting children that have since gone with
// their session. It then refuses to delete the empty parent, until any change to
// that node replaces the note. earlier are the operations before the refused one.
func (s *Session) recount(ctx context.Context, parent string, earlier []Op) bool {
	found, stat, _ := s.Exists(ctx, parent)
	for _, op := range earlier {
		if op.kind == opDelete && path.Dir(op.path) == parent {
			stat.NumChildren--
		}
	}
	if !found || stat.NumChildren > 0 {
		return false
	}
	child := parent + "/zkconsumer-recount"
	_, err := s.multi(ctx, []Op{CreateOp(child, nil, Persistent), DeleteOp(child, AnyVersion)})
	return err == nil
}

func (s *Session) multi(ctx context.Context, ops []Op) ([]Stat, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	blame := func(i int, err error) error {
		return &Error{Op: string(ops[i].kind), Path: ops[i].path, Index: i, Err: err}
	}
	if s.Size(ops...) > maxTransaction {
		return nil, pathError("multi", ops[0].path, ErrTooLarge)
	}
	requests := make([]any, len(ops))
	for i, op := range ops {
		abs, err := s.absolute(op.path)
		if err != nil {
			return nil, blame(i, err)
		}
		// The data is copied because an abandoned call outlives its caller.
		switch op.kind {
		case opCreate:
			if op.acl == nil {
				op.acl = s.acl
			}
			requests[i] = &zk.CreateRequest{Path: abs, Data: bytes.Clone(op.data), Acl: op.acl, Flags: int32(op.mode)}
		case opSet:
			requests[i] = &zk.SetDataRequest{Path: abs, Data: bytes.Clone(op.data), Version: op.version}
		case opDelete:
			requests[i] = &zk.DeleteRequest{Path: abs, Version: op.version}
		case opCheck:
			requests[i] = &zk.CheckVersionRequest{Path: abs, Version: op.version}
		}
	}
	replies, err := write(ctx, s, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	stats := make([]Stat, len(ops))
	for i, reply := range replies[:min(len(replies), len(ops))] {
		if reply.Error != nil {
			return nil, blame(i, translate(reply.Error))
		}
		if reply.Stat != nil {
			stats[i] = *reply.Stat
		}
	}
	if err != nil {
		return nil, pathError("multi", ops[0].path, err)
	}
	return stats, nil
}

// Sequence applies ops in order, in as few multis as the server's size limit
// allows, each of which starts with guard. It stops at the first that fails.
// FailedOp counts from the start of that multi, so it is below len(guard) if the
// guard refused.
func (s *Session) Sequence(ctx context.Context, guard, ops []Op) error {
	for len(ops) > 0 {
		n, size := 1, s.Size(guard...)+s.Size(ops[0])
		for ; n < len(ops) && size+s.Size(ops[n]) <= MaxRequest; n++ {
			size += s.Size(ops[n])
		}
		if _, err := s.Multi(ctx, slices.Concat(guard, ops[:n])...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}
