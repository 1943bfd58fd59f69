package groupedit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Deletion is a plan to remove a group, or one topic of it, from ZooKeeper.
type Deletion struct {
	Group string `json:"group"`
	Topic string `json:"topic,omitempty"`
	// Whole says that the group's own node goes too.
	Whole bool `json:"whole_group"`
	// Offsets has the values that go, as lines of an export file.
	Offsets []string `json:"offsets"`

	session *zksession.Session
	nodes   []string // children first
}

// PlanDeletion lists the nodes of a group or, if topic is not empty, those for
// that topic. A group goes entirely with its last topic.
func PlanDeletion(ctx context.Context, s *zksession.Session, g znodes.Group, topic string) (*Deletion, error) {
	if err := znodes.RequireGroup(ctx, s, g); err != nil {
		return nil, err
	}
	if err := requireStopped(ctx, s, g); err != nil {
		return nil, err
	}
	tree, err := s.Tree(ctx, g.Root())
	if err != nil {
		return nil, err
	}
	d := &Deletion{Group: string(g), Topic: topic, Whole: true, Offsets: []string{}, session: s}
	if topic != "" {
		d.nodes, d.Whole = topicNodes(g, topic, tree)
		if len(d.nodes) == 0 {
			return nil, fmt.Errorf("the group '%s' has nothing for the topic '%s' in ZooKeeper", g, topic)
		}
	}
	var only []string
	if d.Whole {
		// The guard needs ids to the end, and a member that has joined must not be deleted.
		d.nodes = slices.DeleteFunc(slices.Clone(tree), func(p string) bool { return p == g.Root() || within(p, g.IDs()) })
		if slices.Contains(tree, g.IDs()) {
			d.nodes = append(d.nodes, g.IDs())
		}
		d.nodes = append(d.nodes, g.Root())
	} else {
		only = []string{topic}
	}
	// Damage is no reason to keep a node, so only what can be read is listed.
	offsets, _ := znodes.Offsets(ctx, s, g, only...)
	for _, tp := range kafka.Sorted(offsets) {
		if stored := offsets[tp]; stored.Err == nil {
			d.Offsets = append(d.Offsets, fmt.Sprintf("%s:%d", g.Offset(tp), stored.Offset))
		} else {
			d.Offsets = append(d.Offsets, "# "+stored.Err.Error())
		}
	}
	return d, ctx.Err()
}

// topicNodes picks a topic's nodes from a group's tree, and reports whether the
// group holds nothing else worth keeping.
func topicNodes(g znodes.Group, topic string, tree []string) (nodes []string, last bool) {
	last = true
	for _, p := range tree {
		switch {
		case within(p, g.TopicOffsets(topic)), within(p, g.TopicOwners(topic)), within(p, g.TopicEpochs(topic)):
			nodes = append(nodes, p)
		case p != g.Root() && p != g.IDs() && p != g.Offsets() && p != g.Owners() && !within(p, g.Epochs()):
			last = false
		}
	}
	return nodes, last
}

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

// Apply deletes the nodes, in one transaction if they fit.
func (d *Deletion) Apply(ctx context.Context) error {
	g := znodes.Group(d.Group)
	guard, err := d.session.ChildlessGuard(ctx, g.IDs())
	if err != nil {
		return err
	}
	ops := make([]zksession.Op, len(d.nodes))
	for i, p := range d.nodes {
		ops[i] = zksession.DeleteOp(p, zksession.AnyVersion)
	}
	if !d.Whole {
		return explain(d.session.Sequence(ctx, guard, ops), g)
	}
	if d.session.Size(guard...)+d.session.Size(ops...) > zksession.MaxRequest {
		// The last two, ids and the group's own node, must not be parted by a guard.
		if err := d.session.Sequence(ctx, guard, ops[:len(ops)-2]); err != nil {
			return fmt.Errorf("the group '%s' may be partly deleted: %w", g, explain(err, g))
		}
		ops = ops[len(ops)-2:]
	}
	_, err = d.session.Multi(ctx, slices.Concat(guard, ops)...)
	return explain(err, g)
}

// GroupsOfTopic lists the groups that have offsets for a topic in ZooKeeper.
func GroupsOfTopic(ctx context.Context, s *zksession.Session, topic string) ([]string, error) {
	groups, err := znodes.Groups(ctx, s)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, g := range groups {
		has, _, err := s.Exists(ctx, znodes.Group(g).TopicOffsets(topic))
		if err != nil {
			return nil, err
		}
		if has {
			found = append(found, g)
		}
	}
	return found, nil
}
