package zksession

import (
	"bytes"
	"context"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// MaxRequest stays under the server's default limit of 1 MB, above which it
	// hangs up without saying why.
	MaxRequest = 1<<20 - 4<<10
	// batchBytes keeps a batch from holding up the requests behind it.
	batchBytes = 128 << 10
	// maxCulprits is how often a refused batch is sent again as a whole.
	maxCulprits = 3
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

// Size is an upper bound on the bytes that ops take in a request.
func (s *Session) Size(ops ...Op) int {
	const overhead, aclOverhead = 21, 48
	n := 0
	for _, op := range ops {
		n += overhead + len(s.ensemble.Chroot) + len(op.path) + len(op.data)
		if op.kind == opCreate {
			n += aclOverhead
		}
		for _, entry := range op.acl {
			n += aclOverhead + len(entry.ID)
		}
	}
	return n
}

// Multi applies all of ops or none. It returns one Stat per operation, which is
// zero except for a SetOp. FailedOp tells which operation was refused.
func (s *Session) Multi(ctx context.Context, ops ...Op) ([]Stat, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	blame := func(i int, err error) error {
		return &Error{Op: string(ops[i].kind), Path: ops[i].path, Index: i, Err: err}
	}
	if s.Size(ops...) > MaxRequest {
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
		for ; n < len(ops) && size+s.Size(ops[n]) <= MaxRequest/2; n++ {
			size += s.Size(ops[n])
		}
		if _, err := s.Multi(ctx, slices.Concat(guard, ops[:n])...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

// Result is the outcome of one group of a Batch, as Multi would return it for
// that group alone.
type Result struct {
	Stats []Stat
	Err   error
}

// Batch applies many independent groups of operations, each one atomically and
// in no set order, in few requests. A refused group does not hold back the
// others. No group whose outcome is unknown is sent again.
func (s *Session) Batch(ctx context.Context, groups [][]Op) []Result {
	results := make([]Result, len(groups))
	var batch []int
	size := 0
	for i, group := range groups {
		n := s.Size(group...)
		if size+n > batchBytes {
			s.runBatch(ctx, groups, batch, results)
			batch, size = nil, 0
		}
		if len(group) > 0 {
			batch, size = append(batch, i), size+n
		}
	}
	s.runBatch(ctx, groups, batch, results)
	return results
}

// runBatch applies the groups whose numbers are in batch. The server names one
// culprit per attempt, so after a few the rest go singly, pipelined.
func (s *Session) runBatch(ctx context.Context, groups [][]Op, batch []int, results []Result) {
	for range maxCulprits {
		var ops []Op
		for _, g := range batch {
			ops = append(ops, groups[g]...)
		}
		stats, err := s.Multi(ctx, ops...)
		if err == nil {
			for _, g := range batch {
				n := len(groups[g])
				results[g].Stats, stats = stats[:n:n], stats[n:]
			}
			return
		}
		failure := *err.(*Error) //nolint:errorlint,forcetypeassert // Multi returns nothing else.
		if failure.Index < 0 {
			for _, g := range batch {
				results[g].Err = pathError("multi", groups[g][0].path, failure.Err)
			}
			return
		}
		at := 0
		for ; failure.Index >= len(groups[batch[at]]); at++ {
			failure.Index -= len(groups[batch[at]])
		}
		results[batch[at]].Err = &failure
		batch = slices.Delete(batch, at, at+1)
	}
	pipeline(len(batch), func(i int) {
		r := &results[batch[i]]
		if r.Stats, r.Err = s.Multi(ctx, groups[batch[i]]...); FailedOp(r.Err) >= 0 {
			retry.Progress(ctx) // a refusal settles the group too
		}
	})
}
