package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// barrierText is what a JVM consumer quotes when it fails.
const barrierText = "This group has moved to another cluster, and must not be read here. See zkconsumer migrate move --help."

// groupState is one reading of a group on one cluster.
type groupState struct {
	*cluster
	id znodes.Group
	zk *zksession.Session // nil unless the group has a node there
	// marker is the one that counts: for a group that has moved, the one before.
	marker      znodes.StoredMarker
	moved       *znodes.MovedError
	inZooKeeper stream.Offsets
	inKafka     map[kafka.TopicPartition]kafkaoffsets.Entry
}

// members lists a group's members under either membership.
func (c *cluster) members(ctx context.Context, group string) (ids []string, err error) {
	zk, err := c.zooKeeper(ctx)
	if zk != nil {
		ids, _, err = zk.Children(ctx, znodes.Group(group).IDs())
	}
	if err != nil && !errors.Is(err, zksession.ErrNoNode) {
		return nil, c.blame(err)
	}
	d, err := kafkamember.Describe(ctx, c.brokers, group)
	for _, m := range d.Members {
		ids = append(ids, m.ID)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == znodes.BarrierID }), c.blame(err)
}

// groups lists all groups that the cluster will name.
func (c *cluster) groups(ctx context.Context) (names []string, err error) {
	zk, err := c.zooKeeper(ctx)
	if zk != nil {
		names, err = znodes.Groups(ctx, zk)
	}
	if err != nil {
		return nil, c.blame(err)
	}
	coordinated, err := c.brokers.Groups(ctx)
	if errors.Is(err, broker.ErrUnsupported) {
		err = nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(coordinated))))), c.blame(err)
}

func (c *cluster) readGroup(ctx context.Context, id string) (*groupState, error) {
	g := &groupState{cluster: c, id: znodes.Group(id), inZooKeeper: stream.Offsets{}}
	if err := g.readZooKeeper(ctx); err != nil {
		return nil, c.blame(err)
	}
	offsets, err := kafkaoffsets.ReadAll(ctx, c.brokers, id)
	if err == nil && len(offsets) > 0 {
		g.inKafka, err = kafkaoffsets.Inspect(ctx, c.brokers, id, kafka.Sorted(offsets))
	}
	return g, c.blame(err)
}

func (g *groupState) readZooKeeper(ctx context.Context) error {
	zk, err := g.zooKeeper(ctx)
	if zk == nil {
		return err
	}
	if found, _, err := zk.Exists(ctx, g.id.Root()); !found {
		return err
	}
	g.zk = zk
	g.marker, err = znodes.ReadMarker(ctx, zk, g.id)
	if g.moved, _ = errors.AsType[*znodes.MovedError](err); g.moved != nil {
		if g.marker.Marker, err = (znodes.Marker{Phase: znodes.InZooKeeper}), nil; g.moved.Previous != nil {
			g.marker.Marker, err = znodes.DecodeMarker(g.moved.Previous)
		}
	}
	if err != nil {
		return err
	}
	if g.marker.Phase.Switching() || g.marker.Phase.RollingBack() {
		return g.marker.Elsewhere(g.id)
	}
	nodes, err := offsetnodes.List(ctx, zk, g.id)
	for _, tp := range kafka.Sorted(nodes) {
		if err = cmp.Or(err, nodes[tp].Err); nodes[tp].Offset >= 0 {
			g.inZooKeeper[tp] = nodes[tp].Offset
		}
	}
	return err
}

func (g *groupState) topics() []string {
	return topicsIn(append(kafka.Sorted(g.inZooKeeper), kafka.Sorted(g.inKafka)...))
}

// storage returns the store that counts, or "" if nothing says.
func (g *groupState) storage(declared znodes.Storage) znodes.Storage {
	return migrate.Evidence{Marker: g.marker.Marker, Declared: declared, OnlyUnderCoordinator: g.settings.KafkaMembership}.InUse()
}

// offsets returns those from which a member would resume, and the partitions for
// which that is a guess between two stores.
func (g *groupState) offsets(declared znodes.Storage) (offsets stream.Offsets, guessed []kafka.TopicPartition) {
	offsets, storage := stream.Offsets{}, g.storage(declared)
	for _, tp := range append(kafka.Sorted(g.inZooKeeper), kafka.Sorted(g.inKafka)...) {
		inZooKeeper, inKafka := int64(-1), int64(-1)
		if offset, ok := g.inZooKeeper[tp]; ok {
			inZooKeeper = offset
		}
		if entry, ok := g.inKafka[tp]; ok {
			inKafka = entry.Offset
		}
		if _, seen := offsets[tp]; !seen && storage == "" && min(inZooKeeper, inKafka) >= 0 && inZooKeeper != inKafka {
			guessed = append(guessed, tp)
		}
		if offset, _ := migrate.Choose(storage, inZooKeeper, inKafka); offset >= 0 {
			offsets[tp] = offset
		}
	}
	return offsets, guessed
}

// fenced reports whether the group has been moved away from here.
func (g *groupState) fenced() bool {
	return g.moved != nil || g.zk == nil && kafkaoffsets.Sealed(g.inKafka)
}

// mayUseCoordinator reports whether the group's members may have been the
// coordinator's. A rolled-back group's are not, and its seal is not ours to touch.
func (g *groupState) mayUseCoordinator() bool {
	return g.marker.Storage == "" || g.marker.Phase.Switched()
}

// fence keeps members from reading through ZooKeeper, and fails if there are any.
// The barrier fails a JVM consumer's rebalance, and the marker holds ours back.
func (g *groupState) fence(ctx context.Context, to string) error {
	if g.zk == nil || g.moved != nil {
		return nil //nolint:nilerr // the fence is up already
	}
	moved := &znodes.MovedError{To: to}
	if g.marker.Exists {
		moved.Previous = znodes.EncodeMarker(g.marker.Marker)
	}
	data, err := moved.Encode()
	if err == nil {
		err = g.replaceMarker(ctx, data, true)
	}
	return g.blame(err)
}

// seal keeps our members from reading under the coordinator. Nothing that is
// stored there would stop another client.
func (g *groupState) seal(ctx context.Context) error {
	if !g.mayUseCoordinator() {
		return nil
	}
	sealed := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for tp, entry := range g.inKafka {
		entry.Metadata = kafkaoffsets.Seal
		sealed[tp] = entry
	}
	return g.writeKafka(ctx, sealed)
}

// lift undoes fence.
func (g *groupState) lift(ctx context.Context) error {
	if g.moved == nil {
		return nil
	}
	return g.blame(g.replaceMarker(ctx, g.moved.Previous, g.marker.Phase.Switched()))
}

// replaceMarker sets the marker, or deletes it for nil, together with the barrier.
func (g *groupState) replaceMarker(ctx context.Context, data []byte, barrier bool) error {
	// Every claim checks the version of the group's node, so a slow member fails.
	ops := []zksession.Op{zksession.SetOp(g.id.Root(), nil, zksession.AnyVersion)}
	switch path := g.id.Marker(); {
	case data == nil:
		ops = append(ops, zksession.DeleteOp(path, g.marker.Stat.Version))
	case g.marker.Exists:
		ops = append(ops, zksession.SetOp(path, data, g.marker.Stat.Version))
	default:
		ops = append(ops, zksession.CreateOp(path, data, zksession.Persistent))
	}
	path := g.id.Member(znodes.BarrierID)
	raised, _, err := g.zk.Exists(ctx, path)
	if err != nil {
		return err
	}
	if raised {
		ops = append(ops, zksession.DeleteOp(path, zksession.AnyVersion))
	}
	if barrier {
		if err := g.zk.EnsurePath(ctx, g.id.IDs()); err != nil {
			return err
		}
		var empty []zksession.Op
		if g.moved == nil { // on the way back, members may be waiting already
			if empty, err = g.zk.ChildlessGuard(ctx, g.id.IDs()); err != nil {
				return err
			}
		}
		ops = append(append(ops, empty...), zksession.CreateOp(path, []byte(barrierText), zksession.Persistent))
	}
	if _, err = g.zk.Multi(ctx, ops...); errors.Is(err, zksession.ErrNotEmpty) {
		return notYetError{fmt.Errorf("a member has just joined the group '%s'", g.id)}
	}
	return err
}

// write gives the group its offsets in every store that it may read them from.
func (g *groupState) write(ctx context.Context, entries map[kafka.TopicPartition]kafkaoffsets.Entry, declared znodes.Storage) error {
	storage := g.storage(declared)
	toKafka := storage == znodes.KafkaStorage || storage == znodes.DualStorage || len(g.inKafka) > 0
	if !g.settings.KafkaMembership && storage != znodes.KafkaStorage && (storage != "" || !toKafka || len(g.inZooKeeper) > 0) {
		if err := g.writeZooKeeper(ctx, entries); err != nil {
			return g.blame(err)
		}
	}
	if !toKafka {
		return nil
	}
	all := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for tp, entry := range g.inKafka {
		if entry.Metadata == kafkaoffsets.Seal && g.mayUseCoordinator() { // one seal would hold the whole group back
			entry.Metadata = ""
			all[tp] = entry
		}
	}
	for tp, entry := range entries {
		if !g.mayUseCoordinator() {
			entry.Metadata = g.inKafka[tp].Metadata
		}
		all[tp] = entry
	}
	return g.writeKafka(ctx, all)
}

func (g *groupState) writeZooKeeper(ctx context.Context, entries map[kafka.TopicPartition]kafkaoffsets.Entry) error {
	zk, err := g.zooKeeper(ctx)
	if err != nil {
		return err
	}
	var keys []offsetnodes.Key
	for _, tp := range kafka.Sorted(entries) {
		keys = append(keys, offsetnodes.Key{Group: g.id, TopicPartition: tp})
	}
	nodes, err := offsetnodes.Look(ctx, zk, keys)
	if err != nil {
		return err
	}
	var changes []offsetnodes.Change
	for _, node := range nodes {
		changes = append(changes, offsetnodes.Change{Node: node, New: entries[node.TopicPartition].Offset})
	}
	guards := map[znodes.Group][]zksession.Op{}
	if g.moved == nil { // otherwise the fence is the guard
		if guards[g.id], err = offsetnodes.StoppedGuard(ctx, zk, g.id); err != nil {
			return err
		}
	}
	_, _, err = offsetnodes.Write(ctx, zk, changes, guards)
	return offsetnodes.Explain(err, g.id)
}

func (g *groupState) writeKafka(ctx context.Context, entries map[kafka.TopicPartition]kafkaoffsets.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	failed := kafkaoffsets.Replace(ctx, g.brokers, string(g.id), entries, func() error { return nil })
	for _, tp := range kafka.Sorted(failed) {
		if errors.Is(failed[tp], kafkaoffsets.ErrGroupActive) {
			return notYetError{g.blame(failed[tp])}
		}
		if !errors.Is(failed[tp], kafka.UnknownTopicOrPartition) || g.inKafka[tp].Offset != entries[tp].Offset { // a deleted topic's offset needs no seal
			return g.blame(fmt.Errorf("write the offset of %v: %w", tp, failed[tp]))
		}
	}
	return nil
}
