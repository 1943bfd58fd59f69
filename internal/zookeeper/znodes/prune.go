package znodes

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Prune removes what a group has below owners and epochs for topics that no longer
// exist, and reports whether nothing of them is left. inUse names topics that are
// known to exist. It passes over a topic that still has an owner, or whose nodes
// someone else changes meanwhile. Offsets stay, as they do with the JVM consumer.
func Prune(ctx context.Context, s *zksession.Session, g Group, inUse func(topic string) bool) bool {
	topics, done := unownedAndDeleted(ctx, s, g, inUse)
	if len(topics) == 0 {
		return done
	}
	trees, err := s.Trees(ctx, below(g.Epochs(), topics))
	if err != nil || s.EnsurePath(ctx, g.Owners()) != nil {
		return false
	}
	var owners, epochs, parents [][]zksession.Op
	for i, tree := range trees {
		owners = append(owners, []zksession.Op{zksession.DeleteOp(g.TopicOwners(topics[i]), zksession.AnyVersion)})
		if len(tree) > 0 {
			epochs = append(epochs, deleteEpochs(g.TopicOwners(topics[i]), tree)...)
			parents = append(parents, []zksession.Op{zksession.DeleteOp(g.TopicEpochs(topics[i]), zksession.AnyVersion)})
		}
	}
	// Raising the version of the epochs' parent is the fourth part of the fence.
	results := slices.Concat(s.Batch(ctx, owners), s.Batch(ctx, epochs, zksession.SetOp(g.Epochs(), nil, zksession.AnyVersion)), s.Batch(ctx, parents))
	return done && !slices.ContainsFunc(results, func(r zksession.Result) bool { return r.Err != nil && !errors.Is(r.Err, zksession.ErrNoNode) })
}

// unownedAndDeleted lists the topics to prune, and reports whether no others are to come.
func unownedAndDeleted(ctx context.Context, s *zksession.Session, g Group, inUse func(string) bool) (topics []string, all bool) {
	lists := s.ChildrenAll(ctx, []string{g.Owners(), g.Epochs()})
	names := slices.Concat(lists[0].Children, lists[1].Children)
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), inUse)

	// The owners are read first. So the last commit of a topic that is pruned is older
	// than any new topic of its name, which shows even when the landmark has gone.
	owners := s.ExistsAll(ctx, below(g.Owners(), names))
	nodes := s.ExistsAll(ctx, below(TopicsPath, names))
	if unanswered(slices.Concat(lists, owners, nodes)) != nil {
		return nil, false
	}
	all = true
	for i, name := range names {
		switch {
		case nodes[i].Err == nil:
		case owners[i].Stat.NumChildren > 0:
			all = false
		default:
			topics = append(topics, name)
		}
	}
	return topics, all
}

// deleteEpochs returns groups of operations that empty one topic's tree of epoch
// nodes. Each succeeds only while the topic has no node at the path owners.
func deleteEpochs(owners string, tree []string) (groups [][]zksession.Op) {
	// perGroup keeps a topic of very many partitions within the size of a request.
	const perGroup = 100
	unowned := []zksession.Op{zksession.CreateOp(owners, nil, zksession.Persistent), zksession.DeleteOp(owners, zksession.AnyVersion)}
	// In order of path, a node's children follow it; in reverse they come first.
	slices.Sort(tree)
	ops := slices.Clone(unowned)
	for _, node := range slices.Backward(tree[1:]) {
		ops = append(ops, zksession.DeleteOp(node, zksession.AnyVersion))
		if len(ops) > perGroup && path.Dir(node) == tree[0] {
			groups, ops = append(groups, ops), slices.Clone(unowned)
		}
	}
	return append(groups, ops)
}
