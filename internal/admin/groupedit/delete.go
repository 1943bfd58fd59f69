package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Deletion is a plan to remove a group, or one topic of it.
type Deletion struct {
	Group string `json:"group"`
	Topic string `json:"topic,omitempty"`
	// Whole says that the group itself goes too.
	Whole bool `json:"whole_group"`
	// Offsets has the values that go, as lines of an export file.
	Offsets []string `json:"offsets"`
	// InKafka says that the brokers are to forget the group or those offsets.
	InKafka bool `json:"in_kafka,omitempty"`

	InZooKeeper bool     `json:"-"`
	Notes       []string `json:"-"`

	src        groupview.Source
	group      *groupview.Group
	partitions []kafka.TopicPartition // to go from Kafka, unless Whole
}

// DeleteRequest says what to remove of a group.
type DeleteRequest struct {
	// Topic, if set, is all that goes, and only from ZooKeeper. A group goes
	// entirely with its last topic.
	Topic                string
	InZooKeeper, InKafka bool
	// Force lets the nodes of a switched group go although Kafka has lost its offsets.
	Force bool
}

// PlanDeletion plans to remove a group that has been read.
func PlanDeletion(src groupview.Source, g *groupview.Group, req DeleteRequest) (*Deletion, error) {
	z, topic := &g.ZooKeeper, req.Topic
	d := &Deletion{
		Group: g.ID, Topic: topic, Whole: true, Offsets: []string{}, src: src, group: g,
		InZooKeeper: req.InZooKeeper && z.Exists, InKafka: req.InKafka && topic == "" && (g.Kafka.Exists() || g.Kafka.State == kafkamember.Empty),
	}
	if err := d.check(req); err != nil {
		return nil, err
	}
	going := *g
	if topic != "" {
		topics := slices.Concat(z.Claimed, z.Committed)
		if !slices.Contains(topics, topic) {
			return nil, fmt.Errorf("the group '%s' has nothing for the topic '%s' in ZooKeeper", g.ID, topic)
		}
		going.ZooKeeper.Offsets = maps.Clone(z.Offsets)
		maps.DeleteFunc(going.ZooKeeper.Offsets, func(tp kafka.TopicPartition, _ offsetnodes.Listed) bool { return tp.Topic != topic })
		going.ZooKeeper.Foreign = slices.DeleteFunc(slices.Clone(z.Foreign), func(n groupview.ForeignNode) bool {
			return !within(n.Path, znodes.Group(g.ID).TopicOffsets(topic))
		})
		d.Whole = !z.Marker.Exists && len(going.ZooKeeper.Foreign) == len(z.Foreign) &&
			!slices.ContainsFunc(topics, func(other string) bool { return other != topic })
	}
	var saved backup.Backup
	switch {
	case d.InZooKeeper && d.InKafka:
		saved.Add(&going, "")
	case d.InKafka:
		saved.Add(&going, groupview.Kafka)
	case z.Marker.Phase.Switched():
		// An import of these would write them to Kafka, over the offsets that count.
		for _, tp := range kafka.Sorted(z.Offsets) {
			saved.Problems = append(saved.Problems, fmt.Sprintf("out of date: %s:%d", znodes.Group(g.ID).Offset(tp), z.Offsets[tp].Offset))
		}
		going.ZooKeeper.Offsets = nil
		fallthrough
	default:
		saved.Add(&going, groupview.ZooKeeper)
	}
	d.show(&saved)
	return d, nil
}

// show lists what goes. Damage is no reason to keep a node, so it is only named.
func (d *Deletion) show(saved *backup.Backup) {
	for line := range strings.Lines(string(saved.Text())) {
		if line != "\n" {
			d.Offsets = append(d.Offsets, strings.TrimSuffix(line, "\n"))
		}
	}
	for _, problem := range saved.Problems {
		d.Offsets = append(d.Offsets, "# "+problem)
	}
}

func (d *Deletion) check(req DeleteRequest) error {
	g := d.group
	if err := requireNoneInZooKeeper(g); err != nil {
		return err
	}
	switched := g.ZooKeeper.Marker.Phase.Switched()
	switch {
	case g.Kafka.Err != nil && (req.InKafka || switched):
		return requireStopped(g)
	case !d.InZooKeeper && !d.InKafka && g.Kafka.Exists() && d.Topic == "":
		return fmt.Errorf("the group '%s' exists only in Kafka: give --bootstrap-server to delete it there", g.ID)
	case !d.InZooKeeper && !d.InKafka:
		return fmt.Errorf("the consumer group '%s' %w", g.ID, znodes.ErrNoGroup)
	case switched && d.Topic != "":
		return g.ZooKeeper.Marker.Elsewhere(znodes.Group(g.ID))
	case switched && !req.Force && len(g.Kafka.Offsets)+len(g.Kafka.Members) == 0:
		return fmt.Errorf("the group '%s' has been switched, but Kafka has no offsets for it, so those in ZooKeeper are the last trace of where it was; --force deletes them", g.ID)
	case d.InKafka:
		return requireNoneInKafka(g)
	case switched:
		return d.checkFinished()
	case g.Kafka.Exists():
		d.Notes = append(d.Notes, fmt.Sprintf("the group '%s' also has members or offsets in Kafka, which stay", g.ID))
	}
	return nil
}

// checkFinished admits the nodes of a switched group once no member looks at them.
// One that does would find no marker, and go back to ZooKeeper without offsets.
func (d *Deletion) checkFinished() error {
	k := d.group.Kafka
	if len(k.Members) > 0 && k.State != kafkamember.Stable {
		return fmt.Errorf("the group '%s' has been switched and is rebalancing, so it is not known whether a member still needs ZooKeeper; try again", d.Group)
	}
	for _, m := range k.Members {
		if groupview.NeedsZooKeeper(m) {
			return fmt.Errorf("cannot delete the nodes of the switched group '%s' because %w: %s still has zookeeper.connect; restart it with bootstrap.servers instead", d.Group, ErrActive, m.ID)
		}
	}
	d.Notes = append(d.Notes, fmt.Sprintf("the group '%s' has been switched, and its offsets in Kafka stay; a member that is started with zookeeper.connect will no longer find them", d.Group))
	return nil
}

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

// Apply deletes in Kafka, and then in ZooKeeper in one transaction if the nodes fit.
func (d *Deletion) Apply(ctx context.Context) error {
	if d.InKafka {
		if err := d.deleteInKafka(ctx); err != nil || !d.InZooKeeper {
			return err
		}
	}
	s, g := d.src.ZK, znodes.Group(d.Group)
	ops, err := d.operations(ctx)
	if err != nil {
		return err
	}
	// A switched group keeps its barrier among its ids, and its marker, to the end.
	guard, last := []zksession.Op{zksession.CheckOp(g.Marker(), d.group.ZooKeeper.Marker.Stat.Version)}, []zksession.Op(nil)
	if !d.group.ZooKeeper.Marker.Phase.Switched() {
		if guard, err = offsetnodes.StoppedGuard(ctx, s, g); err != nil {
			return err
		}
	}
	if d.Whole {
		paths := []string{g.Marker(), g.Member(znodes.BarrierID), g.IDs(), g.Root()}
		for i, node := range s.ExistsAll(ctx, paths) {
			if node.Err == nil || i == len(paths)-1 {
				last = append(last, zksession.DeleteOp(paths[i], zksession.AnyVersion))
			}
		}
	}
	if s.Size(slices.Concat(guard, ops, last)...) > zksession.MaxRequest {
		if err := s.Sequence(ctx, guard, ops); err != nil {
			return fmt.Errorf("the group '%s' may be partly deleted: %w", g, offsetnodes.Explain(err, g))
		}
		ops = nil
	}
	_, err = s.Multi(ctx, slices.Concat(guard, ops, last)...)
	return offsetnodes.Explain(err, g)
}

// operations deletes all that goes but the group's own node, its ids and its
// marker. A value that is not the one in the plan stops the deletion.
func (d *Deletion) operations(ctx context.Context) (ops []zksession.Op, err error) {
	g, z := znodes.Group(d.Group), &d.group.ZooKeeper
	tree, err := d.src.ZK.Tree(ctx, g.Root())
	if err != nil {
		return nil, err
	}
	versions := map[string]int32{g.Offsets(): zksession.AnyVersion}
	for _, topic := range z.Committed {
		versions[g.TopicOffsets(topic)] = zksession.AnyVersion
	}
	for tp, node := range z.Offsets {
		versions[g.Offset(tp)] = node.Stat.Version
	}
	for _, node := range z.Foreign {
		versions[node.Path] = node.Stat.Version
	}
	var unknown []string
	for _, p := range tree {
		ofTopic := within(p, g.TopicOffsets(d.Topic)) || within(p, g.TopicOwners(d.Topic)) || within(p, g.TopicEpochs(d.Topic))
		if p == g.Root() || p == g.Marker() || within(p, g.IDs()) || !d.Whole && !ofTopic {
			continue
		}
		version, known := versions[p]
		if !known {
			version = zksession.AnyVersion
		}
		if !known && !within(p, g.Owners()) && !within(p, g.Epochs()) && !within(p, g.Marker()) {
			unknown = append(unknown, p)
		}
		ops = append(ops, zksession.DeleteOp(p, version))
	}
	for i, node := range d.src.ZK.ExistsAll(ctx, unknown) {
		if node.Stat.DataLength > 0 {
			return nil, fmt.Errorf("someone else has just changed %s", unknown[i])
		}
	}
	return ops, ctx.Err()
}

// GroupsOfTopic lists the groups that have offsets for a topic in ZooKeeper.
func GroupsOfTopic(ctx context.Context, s *zksession.Session, topic string) ([]string, error) {
	groups, err := znodes.Groups(ctx, s)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(groups))
	for i, g := range groups {
		paths[i] = znodes.Group(g).TopicOffsets(topic)
	}
	var found []string
	for i, node := range s.ExistsAll(ctx, paths) {
		if node.Err == nil {
			found = append(found, groups[i])
		} else if !errors.Is(node.Err, zksession.ErrNoNode) {
			return nil, node.Err
		}
	}
	return found, nil
}
