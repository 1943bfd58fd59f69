package zkmember

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// stamped is the version of an owner node that one of our members has claimed.
// A JVM peer leaves its own at 0.
const stamped = 1

// Claim creates the owner nodes that are free, and watches those that are not.
func (m *Member) Claim(ctx context.Context, want group.Assignment) ([]*group.Claim, error) {
	return m.ClaimIf(ctx, want)
}

// ClaimIf is Claim with checks that ZooKeeper makes as part of each claim. When
// one fails, it is for the caller to wake the loop.
func (m *Member) ClaimIf(ctx context.Context, want group.Assignment, checks ...zksession.Op) ([]*group.Claim, error) {
	t := m.current()
	if t == nil || t.plan == nil || m.sub.Streams == nil {
		return nil, nil // the session has changed since Target, and has woken the loop
	}
	byTopic := map[string][]kafka.TopicPartition{}
	for _, tp := range kafka.Sorted(want) {
		if _, blocked := t.mirror.known(m.opts.Group.Owner(tp)); !blocked {
			byTopic[tp.Topic] = append(byTopic[tp.Topic], tp)
		}
	}
	bids, taken, err := m.prepare(ctx, t, byTopic)
	if err != nil {
		return nil, err
	}
	groups := make([][]zksession.Op, len(bids))
	for i, b := range bids {
		groups[i] = slices.Concat(checks, m.claimOps(b, want[b.TopicPartition]))
	}
	var won []*group.Claim
	var failure error
	for i, result := range t.zk.Batch(ctx, groups) {
		switch b := bids[i]; {
		case result.Err == nil:
			claim := group.NewClaim(t.lease, b.TopicPartition, want[b.TopicPartition])
			claim.Epoch, claim.Added = result.Stats[len(result.Stats)-1].Version, b.added
			won = append(won, claim)
		case errors.Is(result.Err, zksession.ErrBadVersion): // only a check can fail so
		case errors.Is(result.Err, zksession.ErrNodeExists), errors.Is(result.Err, zksession.ErrNoNode):
			taken = append(taken, b.TopicPartition)
		default:
			t.strays[b.TopicPartition] = struct{}{}
			failure = result.Err
		}
	}
	won, err = m.guard(ctx, t, won)
	return won, cmp.Or(failure, err, m.await(ctx, t, taken))
}

// bid is a partition that looks free.
type bid struct {
	kafka.TopicPartition
	hasEpoch, added bool
}

// claimOps creates the owner node, stamps it, and raises the epoch, whose new
// version is the last result.
func (m *Member) claimOps(b bid, stream int) []zksession.Op {
	owner, epoch := m.opts.Group.Owner(b.TopicPartition), m.opts.Group.Epoch(b.TopicPartition)
	thread := []byte(znodes.ThreadID(m.opts.ConsumerID, stream))
	ops := []zksession.Op{zksession.CreateOp(owner, thread, zksession.Ephemeral), zksession.SetOp(owner, thread, 0)}
	if !b.hasEpoch {
		ops = append(ops, zksession.CreateOp(epoch, nil, zksession.Persistent))
	}
	return append(ops, zksession.SetOp(epoch, nil, zksession.AnyVersion))
}

// prepare sorts partitions into those to bid for and those that have an owner.
func (m *Member) prepare(ctx context.Context, t *term, byTopic map[string][]kafka.TopicPartition) (bids []bid, taken []kafka.TopicPartition, err error) {
	g := m.opts.Group
	var topics, paths []string
	for topic := range byTopic {
		topics, paths = append(topics, topic), append(paths, g.TopicOwners(topic), g.TopicEpochs(topic), g.TopicOffsets(topic))
	}
	lists := t.zk.ChildrenAll(ctx, paths)
	var missing []string
	for i, list := range lists {
		switch {
		case list.Err == nil:
		case !errors.Is(list.Err, zksession.ErrNoNode):
			return nil, nil, list.Err
		case i%3 != 2: // the offsets node is for the first commit to create
			missing = append(missing, paths[i])
		}
	}
	if err := t.zk.EnsurePath(ctx, missing...); err != nil {
		return nil, nil, err
	}
	since := map[string]int64{}
	for i, topic := range topics {
		owned, epochs := setOf(lists[3*i].Children), setOf(lists[3*i+1].Children)
		since[topic] = t.plan.readingSince(topic, m.joined)
		// The epochs date the first claim, also of a group whose offsets are in Kafka.
		for _, trace := range []int{3*i + 1, 3*i + 2} {
			if lists[trace].Err == nil {
				since[topic] = min(since[topic], lists[trace].Stat.Czxid)
			}
		}
		for _, tp := range byTopic[topic] {
			if name := strconv.Itoa(int(tp.Partition)); owned[name] {
				taken = append(taken, tp)
			} else {
				bids = append(bids, bid{TopicPartition: tp, hasEpoch: epochs[name]})
			}
		}
	}
	return bids, taken, markAdded(ctx, t, bids, since)
}

// markAdded finds the partitions that were created after the group began to
// read their topic. ZooKeeper's own order of events decides, so a member that
// starts just after the topic has grown knows it too.
func markAdded(ctx context.Context, t *term, bids []bid, since map[string]int64) error {
	var doubtful []*bid
	var paths []string
	for i, b := range bids {
		if t.plan.topics[b.Topic].changed > since[b.Topic] {
			doubtful, paths = append(doubtful, &bids[i]), append(paths, znodes.PartitionStatePath(b.TopicPartition))
		}
	}
	for i, node := range t.zk.ExistsAll(ctx, paths) {
		if node.Err != nil && !errors.Is(node.Err, zksession.ErrNoNode) {
			return node.Err
		}
		doubtful[i].added = node.Err != nil || node.Stat.Czxid > since[doubtful[i].Topic]
	}
	return nil
}

// guard watches the owner nodes of new claims, and returns those still ours.
func (m *Member) guard(ctx context.Context, t *term, claims []*group.Claim) (kept []*group.Claim, err error) {
	paths := make([]string, len(claims))
	for i, claim := range claims {
		paths[i] = m.opts.Group.Owner(claim.TopicPartition)
		t.track(paths[i], claim)
	}
	for i, node := range t.zk.ExistsAllW(ctx, paths) {
		if node.Err == nil && node.Stat.EphemeralOwner == t.zk.ID() {
			kept = append(kept, claims[i])
			continue
		}
		t.untrack(paths[i], nil)
		claims[i].Lose()
		t.strays[claims[i].TopicPartition] = struct{}{}
		if node.Err == nil || errors.Is(node.Err, zksession.ErrNoNode) {
			m.opts.Events.Wake()
		} else {
			err = node.Err
		}
	}
	return kept, err
}

// await watches the owner nodes that are in our way.
func (m *Member) await(ctx context.Context, t *term, taken []kafka.TopicPartition) error {
	paths := make([]string, len(taken))
	for i, tp := range taken {
		paths[i] = m.opts.Group.Owner(tp)
	}
	nodes, err := t.mirror.get(ctx, paths...)
	for i, node := range nodes {
		switch {
		case errors.Is(node.Err, zksession.ErrNoNode):
			m.opts.Events.Wake()
		case node.Stat.EphemeralOwner == t.zk.ID():
			t.strays[taken[i]] = struct{}{}
			m.opts.Events.Wake()
		case node.Err != nil:
			err = node.Err // an ACL hides the owner, perhaps from watches too
		}
	}
	return err
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
