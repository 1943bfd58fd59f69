package groupedit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// nodeChange restores a node of another program.
type nodeChange struct {
	backup.Node
	old *groupview.ForeignNode // nil if it is missing or empty
}

// PlanImport restores a backup into every store that each group uses or, if one
// is named, into that store alone.
func PlanImport(ctx context.Context, src groupview.Source, b *backup.Backup, only groupview.Store, force bool) (*Plan, error) {
	p := &Plan{src: src}
	groups, err := src.ReadStore(ctx, only, b.Groups()...)
	if err != nil {
		return nil, err
	}
	byID := make(map[string]*groupview.Group, len(groups))
	for _, g := range groups {
		if err := requireStopped(g); err != nil {
			return nil, err
		}
		byID[g.ID] = g
	}
	offsets := map[string]map[kafka.TopicPartition]int64{}
	for _, o := range b.Offsets {
		g, tp := byID[o.Group], kafka.TopicPartition{Topic: o.Topic, Partition: o.Partition}
		inZooKeeper, inKafka := p.stores(g, cmp.Or(o.Store, groupview.ZooKeeper))
		if only != "" {
			inZooKeeper, inKafka = only == groupview.ZooKeeper, only == groupview.Kafka
		}
		if marker := g.ZooKeeper.Marker; marker.Phase.Switched() && cmp.Or(only, o.Store) != groupview.Kafka {
			return nil, fmt.Errorf("%w; --store kafka writes these offsets, which are from ZooKeeper, over the newer ones in Kafka", marker.Elsewhere(znodes.Group(g.ID)))
		}
		if inZooKeeper && !groupview.FitsZooKeeper(g.ID) {
			return nil, fmt.Errorf("ZooKeeper cannot hold a group with the name '%s'", g.ID)
		}
		if offsets[g.ID] == nil {
			offsets[g.ID] = map[kafka.TopicPartition]int64{}
			p.noteStores(g, o.Store, only, inZooKeeper)
		}
		offsets[g.ID][tp] = o.Offset
		p.add(g, tp, o.Offset, inZooKeeper, inKafka)
	}
	if err := errors.Join(p.addNodes(b.Nodes, byID, only), p.checkLogs(ctx, groups, offsets)); err != nil {
		return nil, err
	}
	for _, problem := range b.Problems {
		p.notef("the export was incomplete: %s", problem)
	}
	if !force {
		if err := p.requireNoWriters(ctx, groups); err != nil {
			return nil, err
		}
	}
	return p, p.finish(ctx)
}

func (p *Plan) noteStores(g *groupview.Group, saved, only groupview.Store, inZooKeeper bool) {
	switch {
	case saved == groupview.Kafka && only == groupview.ZooKeeper:
		p.notef("the group '%s' kept its offsets in Kafka, but only ZooKeeper is written", g.ID)
	case only == groupview.Kafka && len(g.ZooKeeper.Offsets) > 0 && !g.ZooKeeper.Marker.Phase.Switched():
		p.notef("the group '%s' also has offsets in ZooKeeper, which stay as they are", g.ID)
	case saved == "" && only == "" && !inZooKeeper:
		p.notef("the offsets of the group '%s' were exported from ZooKeeper, and are written to Kafka", g.ID)
	}
}

// checkLogs notes offsets that lie outside their logs. That may be a slip, or a
// cluster that is yet to be filled, so ZooKeeper takes them. Kafka would refuse a
// partition that does not exist.
func (p *Plan) checkLogs(ctx context.Context, groups []*groupview.Group, offsets map[string]map[kafka.TopicPartition]int64) error {
	named, topics := map[kafka.TopicPartition]bool{}, map[string]bool{}
	for _, own := range offsets {
		for tp := range own {
			named[tp], topics[tp.Topic] = true, true
		}
	}
	existing, err := p.src.Partitions(ctx, slices.Sorted(maps.Keys(topics)))
	if err != nil {
		p.notef("cannot check that the partitions exist: %v", err)
		return ctx.Err()
	}
	var partitions []kafka.TopicPartition
	for _, tp := range kafka.Sorted(named) {
		switch _, named[tp] = slices.BinarySearch(existing[tp.Topic], tp.Partition); {
		case named[tp]:
			partitions = append(partitions, tp)
		case !topics[tp.Topic]: // noted already
		case len(existing[tp.Topic]) == 0:
			topics[tp.Topic] = false
			p.notef("the topic '%s' does not exist", tp.Topic)
		default:
			topics[tp.Topic] = false
			p.notef("the topic '%s' has no partition %d", tp.Topic, tp.Partition)
		}
	}
	p.kafka = slices.DeleteFunc(p.kafka, func(c Change) bool {
		if !named[c.partition()] {
			p.notef("left out %v of the group '%s': Kafka takes no offset for a partition that does not exist", c.partition(), c.Group)
		}
		return !named[c.partition()]
	})
	slices.SortStableFunc(p.kafka, func(a, b Change) int { return cmp.Compare(a.Group, b.Group) })
	bounds, err := p.src.ReadBounds(ctx, partitions)
	if err != nil {
		p.notef("cannot check the offsets against the logs: %v", err)
	}
	for _, g := range groups {
		p.noteOutside(g.ID, offsets[g.ID], bounds)
		p.noteSkipped(g, g.Offsets(), offsets[g.ID], bounds)
	}
	return ctx.Err()
}

func (p *Plan) noteOutside(group string, offsets map[kafka.TopicPartition]int64, bounds map[kafka.TopicPartition]groupview.Bounds) {
	var before, past []kafka.TopicPartition
	for _, tp := range kafka.Sorted(offsets) {
		if b, known := bounds[tp]; known && offsets[tp] > b.End {
			past = append(past, tp)
		} else if known && offsets[tp] >= 0 && offsets[tp] < b.Start {
			before = append(before, tp)
		}
	}
	note := func(where string, outside []kafka.TopicPartition) {
		if len(outside) > 0 {
			first := outside[0]
			p.notef("the group '%s' gets an offset %s of the log in %s, so auto.offset.reset will decide where it goes on: %v gets %d, and runs from %d to %d",
				group, where, kafka.Brief(outside), first, offsets[first], bounds[first].Start, bounds[first].End)
		}
	}
	note("before the start", before)
	note("past the end", past)
}

func (p *Plan) addNodes(nodes []backup.Node, groups map[string]*groupview.Group, only groupview.Store) error {
	if len(nodes) > 0 && (p.src.ZK == nil || only == groupview.Kafka) {
		return fmt.Errorf("the file has nodes such as %s, which only ZooKeeper can hold", nodes[0].Path)
	}
	for _, node := range nodes {
		c, foreign := nodeChange{Node: node}, groups[node.Group()].ZooKeeper.Foreign
		if i := slices.IndexFunc(foreign, func(n groupview.ForeignNode) bool { return n.Path == node.Path }); i < 0 {
			p.notef("the node %s gets %q", node.Path, node.Data)
		} else if c.old = &foreign[i]; bytes.Equal(c.old.Data, node.Data) {
			continue
		} else {
			p.notef("the node %s gets %q in place of %q", node.Path, node.Data, c.old.Data)
		}
		p.nodes = append(p.nodes, c)
	}
	return nil
}

func (p *Plan) writeNodes(ctx context.Context) error {
	for i, c := range p.nodes {
		var err error
		if c.old != nil {
			_, err = p.src.ZK.Set(ctx, c.Path, c.Data, c.old.Stat.Version)
		} else if err = p.src.ZK.EnsurePath(ctx, path.Dir(c.Path)); err == nil {
			if err = p.src.ZK.Create(ctx, c.Path, c.Data, zksession.Persistent); errors.Is(err, zksession.ErrNodeExists) {
				_, err = p.src.ZK.Set(ctx, c.Path, c.Data, 0) // an empty parent of other nodes
			}
		}
		if err != nil {
			return fmt.Errorf("%d of %d nodes below %s were restored: %w", i, len(p.nodes), znodes.ConsumersPath, err)
		}
	}
	return nil
}
