package offsetnodes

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

// commitAttempts bounds the repeats in a row that write nothing.
const commitAttempts = 6

// Store reads and commits the offsets of one group for one of its members. It is
// safe for concurrent use.
type Store struct {
	group   znodes.Group
	session func(context.Context) (*zksession.Session, error)

	mu    sync.Mutex
	cache *cache
}

// NewStore returns the store of a group. session gives the member's current
// ZooKeeper session; every claim made under an earlier one must be lost by then.
func NewStore(g znodes.Group, session func(context.Context) (*zksession.Session, error)) *Store {
	return &Store{group: g, session: session}
}

// current returns the cache of the present session. An earlier one is of no use,
// since ZooKeeper may have lost its data and begun to count anew.
func (s *Store) current(ctx context.Context) (*cache, error) {
	session, err := s.session(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cache == nil || s.cache.session != session {
		s.cache = newCache(session, s.group)
	}
	return s.cache, nil
}

// Expires reports false: an offset stays until someone deletes it.
func (s *Store) Expires() bool { return false }

// Read is the function Read, with fewer requests for what this store has seen before.
func (s *Store) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	c, err := s.current(ctx)
	if err != nil {
		return group.Unread(partitions, fmt.Errorf("read offsets: %w", err))
	}
	return c.read(ctx, partitions)
}

// Commit writes positions behind the fence, and returns the reason for each that
// is not known to be written. A claim that the fence refuses is lost. Others
// writing or deleting the offset node do not end a claim.
func (s *Store) Commit(ctx context.Context, positions map[*group.Claim]kafka.Position) map[*group.Claim]error {
	w := &commit{positions: positions, failed: map[*group.Claim]error{}}
	todo := slices.SortedFunc(maps.Keys(positions), func(a, b *group.Claim) int {
		return kafka.Compare(a.TopicPartition, b.TopicPartition)
	})
	if len(todo) == 0 {
		return w.failed
	}
	var err error
	w.cache, err = s.current(ctx)
	for attempt := 0; attempt < commitAttempts && len(todo) > 0; attempt++ {
		// The session and the root come first: a claim that is not lost after this
		// belongs to that session, and that root completes its fence.
		if err == nil {
			w.root, err = w.epochRoot(ctx, w.rootIsStale)
		}
		if todo = w.admit(todo, err); len(todo) == 0 {
			break
		}
		again := w.attempt(ctx, todo)
		if len(again) < len(todo) {
			attempt = 0
		}
		todo = again
	}
	return w.failed
}

// commit is one call of Commit.
type commit struct {
	*cache
	positions   map[*group.Claim]kafka.Position
	failed      map[*group.Claim]error
	root        znodes.EpochRoot
	rootIsStale bool
}

// admit returns the claims that may be written, and records why the others may not.
func (w *commit) admit(claims []*group.Claim, unreachable error) []*group.Claim {
	return slices.DeleteFunc(claims, func(c *group.Claim) bool {
		switch offset := w.positions[c].Offset; {
		case c.Lost():
			w.failed[c] = group.ErrNotOwner
		case unreachable != nil:
			w.failed[c] = unreachable
		case offset < 0:
			w.failed[c] = fmt.Errorf("the offset %d is negative", offset)
		default:
			return false
		}
		return true
	})
}

// attempt commits for claims once, records each outcome, and returns the claims
// worth another try. Repeating a write is safe as it is fenced anew.
func (w *commit) attempt(ctx context.Context, claims []*group.Claim) (again []*group.Claim) {
	entries, noParent := w.prepare(ctx, claims)
	groups := make([][]zksession.Op, len(claims))
	fence := 0
	for i, c := range claims {
		tp, e := c.TopicPartition, &entries[i]
		e.record = w.recordOf(c)
		groups[i] = w.group.FenceOps(tp, c.Epoch)
		fence = len(groups[i])
		groups[i] = append(groups[i],
			put(w.group.Offset(tp), znodes.EncodeOffset(e.record.offset), e.hasOffset),
			put(w.group.Landmark(tp), e.record.encode(), e.hasLandmark))
	}
	w.rootIsStale = false
	for i, result := range w.session.Batch(ctx, groups, w.root.Guard...) {
		c, err := claims[i], result.Err
		if err == nil {
			// Only a node that was set, not created, comes back with its transaction.
			written := max(result.Stats[fence].Mzxid, result.Stats[fence+1].Mzxid)
			w.put(c.TopicPartition, entry{hasOffset: true, hasLandmark: true, written: written, record: entries[i].record, claim: c})
			delete(w.failed, c)
			continue
		}
		w.failed[c] = err
		at := zksession.FailedOp(err)
		missing, changed := errors.Is(err, zksession.ErrNoNode), errors.Is(err, zksession.ErrBadVersion)
		if errors.Is(err, zksession.ErrGuard) && (missing || changed) {
			w.rootIsStale, again = true, append(again, c)
			continue
		}
		w.forget(c.TopicPartition)
		switch {
		case at >= 0 && at < fence && (missing || changed):
			c.Lose()
			w.failed[c] = fmt.Errorf("%w: %w", group.ErrNotOwner, err)
		case missing && !entries[i].hasOffset && noParent != nil:
			w.failed[c] = noParent
		case ctx.Err() != nil || w.session.Err() != nil:
		case missing, errors.Is(err, zksession.ErrNodeExists), errors.Is(err, zksession.ErrOutcomeUnknown):
			again = append(again, c)
		}
	}
	return again
}

func (w *commit) recordOf(c *group.Claim) record {
	position := w.positions[c]
	r := record{offset: position.Offset, tree: treeOf(w.root.Stat), topicCreated: c.TopicCreated, landmark: position.Landmark}
	if r.landmark.TopicIsNewer {
		r.topicCreated, r.landmark.TopicIsNewer = earlierTopic, false
	}
	return r
}

func put(path string, data []byte, exists bool) zksession.Op {
	if exists {
		return zksession.SetOp(path, data, zksession.AnyVersion)
	}
	return zksession.CreateOp(path, data, zksession.Persistent)
}

// prepare finds out which nodes exist, and creates the parents of the offset nodes
// that do not. The error says why one of those could not be made.
func (w *commit) prepare(ctx context.Context, claims []*group.Claim) ([]entry, error) {
	entries := make([]entry, len(claims))
	var unknown []*entry
	var paths, parents []string
	for i, c := range claims {
		var known bool
		if entries[i], known = w.get(c.TopicPartition); !known {
			unknown, paths = append(unknown, &entries[i]), append(paths, w.group.Offset(c.TopicPartition), w.group.Landmark(c.TopicPartition))
		}
	}
	nodes := w.session.ExistsAll(ctx, paths)
	for i, e := range unknown {
		e.hasOffset, e.hasLandmark = !errors.Is(nodes[2*i].Err, zksession.ErrNoNode), !errors.Is(nodes[2*i+1].Err, zksession.ErrNoNode)
	}
	for i, c := range claims {
		if !entries[i].hasOffset {
			parents = append(parents, w.group.TopicOffsets(c.Topic))
		}
	}
	return entries, w.session.EnsurePath(ctx, slices.Compact(parents)...)
}
