package zkoffsets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// stampedVersion is the version at which a claim leaves its owner node. A
	// JVM member's owner node stays at 0.
	stampedVersion = 1
	// fenceOps is the number of checks before the write in one partition's commit.
	fenceOps = 2
	// commitAttempts bounds the repeats after lost replies and vanished nodes.
	commitAttempts = 6
)

// Store reads and commits the offsets of one group for one of its members. It is
// safe for concurrent use. Its methods serve the connector: their parameter
// types are internal to this module.
type Store struct {
	group   znodes.Group
	session func(context.Context) (*zksession.Session, error)

	mu      sync.Mutex
	present map[kafka.TopicPartition]bool // offset nodes last seen to exist
}

var _ group.Store = (*Store)(nil)

// NewStore returns the store of a group. session gives the member's current
// ZooKeeper session; every claim made under an earlier one must be lost by then.
func NewStore(groupID string, session func(context.Context) (*zksession.Session, error)) *Store {
	return &Store{group: znodes.Group(groupID), session: session, present: map[kafka.TopicPartition]bool{}}
}

// Expires reports false: an offset stays until someone deletes it.
func (s *Store) Expires() bool { return false }

// Read returns the stored offsets. A negative one counts as none, and a damaged
// node is an error of its partition alone.
func (s *Store) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	session, err := s.session(ctx)
	if err != nil {
		return group.Unread(partitions, fmt.Errorf("read offsets: %w", err))
	}
	paths := s.paths(partitions)
	stored := make(map[kafka.TopicPartition]group.Stored, len(partitions))
	for i, node := range session.GetAll(ctx, paths) {
		s.setPresent(partitions[i], node.Err == nil)
		stored[partitions[i]] = decode(paths[i], node.Data, node.Err)
	}
	return stored
}

func decode(path string, data []byte, err error) group.Stored {
	switch {
	case errors.Is(err, zksession.ErrNoNode):
		return group.Stored{}
	case err != nil:
		return group.Stored{Err: err}
	}
	offset, err := znodes.DecodeOffset(data)
	if err != nil {
		return group.Stored{Err: fmt.Errorf("%s: %w", path, err)}
	}
	return group.Stored{Position: kafka.Position{Offset: offset}, Found: offset >= 0}
}

// Commit writes offsets in as few requests as it can and returns the reason for
// each that is not known to be written. ZooKeeper itself refuses the write for
// a partition that was released or claimed by another since: that claim is then
// lost. Others writing or deleting the offset node do not end a claim.
func (s *Store) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	if len(offsets) == 0 {
		return failed
	}
	// The session comes first: a claim that is not lost after this belongs to it.
	session, sessionErr := s.session(ctx)
	todo := slices.SortedFunc(maps.Keys(offsets), func(a, b *group.Claim) int {
		return kafka.Compare(a.TopicPartition, b.TopicPartition)
	})
	for attempt := 0; attempt < commitAttempts && len(todo) > 0; attempt++ {
		todo = slices.DeleteFunc(todo, func(c *group.Claim) bool {
			switch {
			case c.Lost():
				failed[c] = group.ErrNotOwner
			case sessionErr != nil:
				failed[c] = sessionErr
			case offsets[c].Offset < 0:
				failed[c] = fmt.Errorf("the offset %d is negative", offsets[c].Offset)
			default:
				return false
			}
			return true
		})
		if len(todo) > 0 {
			todo = s.attempt(ctx, session, todo, offsets, failed)
		}
	}
	return failed
}

// attempt commits for claims once, records each outcome in failed, and returns
// the claims worth another try. Repeating a write is safe as it is fenced anew.
func (s *Store) attempt(ctx context.Context, session *zksession.Session, claims []*group.Claim,
	offsets map[*group.Claim]kafka.Position, failed map[*group.Claim]error,
) (again []*group.Claim) {
	missing := s.prepare(ctx, session, claims)
	groups := make([][]zksession.Op, len(claims))
	for i, c := range claims {
		tp, data := c.TopicPartition, znodes.EncodeOffset(offsets[c].Offset)
		write := zksession.SetOp(s.group.Offset(tp), data, zksession.AnyVersion)
		if _, ok := missing[tp]; ok {
			write = zksession.CreateOp(s.group.Offset(tp), data, zksession.Persistent)
		}
		groups[i] = []zksession.Op{
			zksession.CheckOp(s.group.Owner(tp), stampedVersion),
			zksession.CheckOp(s.group.Epoch(tp), c.Epoch),
			write,
		}
	}
	for i, result := range session.Batch(ctx, groups) {
		c, err := claims[i], result.Err
		s.setPresent(c.TopicPartition, err == nil)
		switch {
		case err == nil:
			delete(failed, c)
		case fenced(err):
			c.Lose()
			failed[c] = fmt.Errorf("%w: %w", group.ErrNotOwner, err)
		case errors.Is(err, zksession.ErrNoNode) && missing[c.TopicPartition] != nil:
			failed[c] = missing[c.TopicPartition]
		default:
			failed[c] = err
			if repeatable(err) && ctx.Err() == nil && session.Err() == nil {
				again = append(again, c)
			}
		}
	}
	return again
}

// prepare finds the offset nodes that are missing and creates their parents.
// Each maps to the reason, if any, for which its parent could not be made.
func (s *Store) prepare(ctx context.Context, session *zksession.Session, claims []*group.Claim) map[kafka.TopicPartition]error {
	var unsure []kafka.TopicPartition
	s.mu.Lock()
	for _, c := range claims {
		if !s.present[c.TopicPartition] {
			unsure = append(unsure, c.TopicPartition)
		}
	}
	s.mu.Unlock()

	missing := map[kafka.TopicPartition]error{}
	parents := map[string]error{}
	for i, node := range session.ExistsAll(ctx, s.paths(unsure)) {
		if !errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		topic := unsure[i].Topic
		if _, tried := parents[topic]; !tried {
			parents[topic] = session.EnsurePath(ctx, s.group.TopicOffsets(topic))
		}
		missing[unsure[i]] = parents[topic]
	}
	return missing
}

func fenced(err error) bool {
	at := zksession.FailedOp(err)
	return at >= 0 && at < fenceOps && (errors.Is(err, zksession.ErrNoNode) || errors.Is(err, zksession.ErrBadVersion))
}

func repeatable(err error) bool {
	return errors.Is(err, zksession.ErrOutcomeUnknown) ||
		errors.Is(err, zksession.ErrNoNode) || errors.Is(err, zksession.ErrNodeExists)
}

func (s *Store) paths(partitions []kafka.TopicPartition) []string {
	paths := make([]string, len(partitions))
	for i, tp := range partitions {
		paths[i] = s.group.Offset(tp)
	}
	return paths
}

func (s *Store) setPresent(tp kafka.TopicPartition, present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if present {
		s.present[tp] = true
	} else {
		delete(s.present, tp)
	}
}
