package zksession

import (
	"context"
	"errors"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// batchBytes and batchDepth, the number of multis in flight, keep a Batch from
	// holding up the requests behind it.
	batchBytes = 128 << 10
	batchDepth = 4
	// maxCulprits is how often a refused multi is sent again as a whole.
	maxCulprits = 3
)

// ErrGuard marks the error of a group that failed because of its Batch's guard.
var ErrGuard = errors.New("a condition of the whole batch does not hold")

// Result is the outcome of one group of a Batch, as Multi would return it for
// that group alone.
type Result struct {
	Stats []Stat
	Err   error
}

// Batch applies many independent groups of operations, each one atomically and
// in no set order, in few requests, each of which starts with guard. A refused
// group does not hold back the others. No group whose outcome is unknown is sent
// again.
func (s *Session) Batch(ctx context.Context, groups [][]Op, guard ...Op) []Result {
	var parts [][]int
	size := 0
	for i, group := range groups {
		if len(group) == 0 {
			continue
		}
		n := s.Size(group...)
		if len(parts) == 0 || size+n > batchBytes {
			parts, size = append(parts, nil), 0
		}
		last := &parts[len(parts)-1]
		*last, size = append(*last, i), size+n
	}
	b := batch{s, guard, groups, make([]Result, len(groups))}
	pipeline(len(parts), batchDepth, func(i int) {
		// The server names one culprit per attempt, so after a few the rest go singly.
		rest := parts[i]
		for attempt := 0; attempt < maxCulprits && len(rest) > 0; attempt++ {
			rest = b.try(ctx, rest)
		}
		pipeline(len(rest), pipelineDepth/batchDepth, func(i int) { b.try(ctx, rest[i:i+1]) })
	})
	return b.results
}

type batch struct {
	session *Session
	guard   []Op
	groups  [][]Op
	results []Result
}

// try sends the groups with the given numbers in one multi, and returns those
// that still have no result.
func (b batch) try(ctx context.Context, part []int) []int {
	ops := slices.Clone(b.guard)
	for _, g := range part {
		ops = append(ops, b.groups[g]...)
	}
	stats, err := b.session.Multi(ctx, ops...)
	refused, failed := errors.AsType[*Error](err)
	if !failed {
		stats = stats[len(b.guard):]
		for _, g := range part {
			n := len(b.groups[g])
			b.results[g].Stats, stats = stats[:n:n], stats[n:]
		}
		return nil
	}
	if refused.Index < len(b.guard) {
		for _, g := range part {
			b.results[g].Err = pathError("multi", b.groups[g][0].path, refused.Err)
			if refused.Index >= 0 {
				b.results[g].Err = pathError(refused.Op, refused.Path, guardError{refused.Err})
			}
		}
		return nil
	}
	retry.Progress(ctx) // a refusal settles its group too
	at := 0
	for refused.Index -= len(b.guard); refused.Index >= len(b.groups[part[at]]); at++ {
		refused.Index -= len(b.groups[part[at]])
	}
	b.results[part[at]].Err = refused
	return slices.Concat(part[:at], part[at+1:])
}

// guardError matches both ErrGuard and its cause, and has the text of the cause.
type guardError struct{ error }

func (e guardError) Unwrap() []error { return []error{ErrGuard, e.error} }
