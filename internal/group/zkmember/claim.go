package zkmember

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Claim creates the owner nodes that are free, and watches those that are not.
func (m *Member) Claim(ctx context.Context, want group.Assignment) ([]*group.Claim, error) {
	return m.ClaimIf(ctx, want)
}

// ClaimIf is Claim with checks that ZooKeeper makes as part of each claim. When
// one fails, it is for the caller to wake the loop.
func (m *Member) ClaimIf(ctx context.Context, want group.Assignment, checks ...zksession.Op) ([]*group.Claim, error) {
	s, g := m.current(), m.opts.Group
	if s == nil || s.plan == nil || m.sub.Streams == nil {
		return nil, nil // the session has changed since Reconcile, and has woken the loop
	}
	free, taken, err := m.findFree(ctx, s, want)
	if err != nil {
		return nil, err
	}
	groups := make([][]zksession.Op, len(free))
	for i, f := range free {
		groups[i] = g.ClaimOps(f.TopicPartition, znodes.ThreadID(m.opts.ConsumerID, want[f.TopicPartition]), f.hasEpochNode)
	}
	var won []*group.Claim
	var failure error
	for i, result := range s.zk.Batch(ctx, groups, checks...) {
		switch tp := free[i].TopicPartition; {
		case result.Err == nil:
			claim := group.NewClaim(s.lease, tp, want[tp])
			claim.Epoch, claim.Added = result.Stats[len(result.Stats)-1].Version, free[i].added
			claim.TopicCreated = s.plan.topics[tp.Topic].created
			won = append(won, claim)
		case errors.Is(result.Err, zksession.ErrBadVersion): // only a check can fail so
		case errors.Is(result.Err, zksession.ErrNodeExists), errors.Is(result.Err, zksession.ErrNoNode):
			taken = append(taken, tp)
		default:
			s.leftovers[tp] = struct{}{}
			failure = result.Err
		}
	}
	won, err = m.watchWon(ctx, s, won)
	err = cmp.Or(failure, err, m.watchTaken(ctx, s, taken))
	m.listBlocked(ctx, s)
	return won, err
}

// freePartition had no owner node when we looked.
type freePartition struct {
	kafka.TopicPartition
	hasEpochNode, added bool
}

// findFree sorts the wanted partitions into those that are free and those that are
// found to have an owner, leaving out those already known to have one. It creates the
// parents that a claim needs.
func (m *Member) findFree(ctx context.Context, s *session, want group.Assignment) (free []freePartition, taken []kafka.TopicPartition, err error) {
	g := m.opts.Group
	var candidates []kafka.TopicPartition
	var parents []string
	registered := map[string]int64{}
	for _, tp := range kafka.Sorted(want) {
		if _, owned := s.cache.known(g.Owner(tp)); owned {
			continue
		}
		candidates = append(candidates, tp)
		if _, seen := registered[tp.Topic]; !seen {
			registered[tp.Topic] = s.plan.oldestReader(tp.Topic, m.joined)
			parents = append(parents, g.TopicOwners(tp.Topic), g.TopicEpochs(tp.Topic))
		}
	}
	if len(candidates) == 0 {
		return nil, nil, nil
	}
	present, err := listOrCreate(ctx, s.zk, parents)
	if err == nil && s.epochRoot.Guard == nil {
		s.epochRoot, err = znodes.ReadEpochRoot(ctx, s.zk, g)
	}
	if err != nil {
		return nil, nil, err
	}
	added, err := znodes.Added(ctx, s.zk, g, registered, candidates)
	for _, tp := range candidates {
		if present[g.Owner(tp)] {
			taken = append(taken, tp)
		} else {
			free = append(free, freePartition{tp, present[g.Epoch(tp)], added[tp]})
		}
	}
	return free, taken, err
}

// listOrCreate returns the paths of the children of parents, and creates the parents that are missing.
func listOrCreate(ctx context.Context, zk *zksession.Session, parents []string) (map[string]bool, error) {
	present := map[string]bool{}
	var missing []string
	for i, list := range zk.ChildrenAll(ctx, parents) {
		if errors.Is(list.Err, zksession.ErrNoNode) {
			missing = append(missing, parents[i])
		} else if list.Err != nil {
			return nil, list.Err
		}
		for _, name := range list.Children {
			present[parents[i]+"/"+name] = true
		}
	}
	return present, zk.EnsurePath(ctx, missing...)
}

// watchWon watches the owner nodes of new claims, and returns those still ours.
func (m *Member) watchWon(ctx context.Context, s *session, claims []*group.Claim) (kept []*group.Claim, err error) {
	paths := make([]string, len(claims))
	for i, claim := range claims {
		paths[i] = m.opts.Group.Owner(claim.TopicPartition)
		s.track(paths[i], claim)
	}
	for i, node := range s.zk.ExistsAllW(ctx, paths) {
		if node.Err == nil && node.Stat.EphemeralOwner == s.zk.ID() {
			kept = append(kept, claims[i])
			continue
		}
		s.untrack(paths[i], nil)
		claims[i].Lose()
		s.leftovers[claims[i].TopicPartition] = struct{}{}
		if node.Err == nil || errors.Is(node.Err, zksession.ErrNoNode) {
			m.opts.Events.Wake()
		} else {
			err = node.Err
		}
	}
	return kept, err
}

// watchTaken watches the owner nodes that are in our way.
func (m *Member) watchTaken(ctx context.Context, s *session, taken []kafka.TopicPartition) error {
	paths := make([]string, len(taken))
	for i, tp := range taken {
		paths[i] = m.opts.Group.Owner(tp)
	}
	nodes, err := s.cache.get(ctx, paths...)
	for i, node := range nodes {
		switch {
		case errors.Is(node.Err, zksession.ErrNoNode):
			m.opts.Events.Wake()
		case node.Stat.EphemeralOwner == s.zk.ID():
			s.leftovers[taken[i]] = struct{}{}
			m.opts.Events.Wake()
		case node.Err != nil:
			err = node.Err // an ACL hides the owner, perhaps from watches too
		}
	}
	return err
}

// dangerousClose is the size of a session's last transaction from which we warn.
const dangerousClose = 768 << 10

// warnOfCloseSize lists a problem while the assignment is so large that the end of
// the session could harm ZooKeeper. Close avoids that, but a crash cannot.
func (m *Member) warnOfCloseSize(s *session) {
	size := 0
	for tp := range s.plan.target.Assignment {
		size += s.zk.CloseSize(m.opts.Group.Owner(tp))
	}
	var err error
	if size > dangerousClose {
		err = fmt.Errorf("the paths of this member's %d owner nodes take %d KB. If it crashes or its session expires, ZooKeeper 3.6 and later "+
			"write them all in one transaction, and a server may never restart after one above jute.maxbuffer (1,024 KB by default): "+
			"add members, or raise jute.maxbuffer on every server", len(s.plan.target.Assignment), size>>10)
	}
	m.raise(keyCloseSize, problem.Notice, err)
}
