package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// unlockTimeout is short because a Shutdown may be waiting, whose end of the
// session does the same job.
const unlockTimeout = 2 * time.Second

// finishCopying makes the stores agree and opens the other side. It can be cut
// short anywhere and begun again, because nobody commits during this phase.
func (g Group) finishCopying(ctx context.Context, m znodes.StoredMarker) (waiting string, err error) {
	next := m.Marker
	next.Phase = znodes.InKafka
	if m.Phase == znodes.CopyingToZooKeeper {
		next.Phase = znodes.InZooKeeper
		if left, err := g.leftInKafka(ctx); err != nil || len(left.who) > 0 {
			return left.String(), err
		}
	}
	defer g.unlock(ctx)
	if locked, err := g.lock(ctx, m); !locked {
		return "another process to copy the offsets", err
	}
	if err := g.copyOffsets(ctx, m); err != nil {
		return "", fmt.Errorf("copy the offsets: %w", err)
	}
	return "", g.write(ctx, m, next, zksession.DeleteOp(g.ID.Copier(), zksession.AnyVersion))
}

// unchanged makes a transaction fail once the marker has moved on from m.
func (g Group) unchanged(m znodes.StoredMarker) zksession.Op {
	return zksession.CheckOp(g.ID.Marker(), m.Stat.Version)
}

func (g Group) lock(ctx context.Context, m znodes.StoredMarker) (bool, error) {
	_, err := g.ZK.Multi(ctx, g.unchanged(m), zksession.CreateOp(g.ID.Copier(), nil, zksession.Ephemeral))
	if errors.Is(err, zksession.ErrNodeExists) {
		return g.holdsLock(ctx)
	}
	return err == nil, overtaken(err)
}

func (g Group) holdsLock(ctx context.Context) (bool, error) {
	found, stat, err := g.ZK.Exists(ctx, g.ID.Copier())
	return found && stat.EphemeralOwner == g.ZK.ID(), err
}

// unlock lets others try. If it fails, this session's next attempt finds the
// lock its own.
func (g Group) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	if held, _ := g.holdsLock(ctx); held {
		_ = g.ZK.Delete(ctx, g.ID.Copier(), zksession.AnyVersion)
	}
}

// copyOffsets returns only when a reading of both stores shows nothing left to do.
func (g Group) copyOffsets(ctx context.Context, m znodes.StoredMarker) error {
	const attempts = 3
	for range attempts {
		s, damage, err := g.readStores(ctx, m.Baseline)
		if m.Phase == znodes.CopyingToKafka && m.Storage != znodes.KafkaStorage {
			err = cmp.Or(err, damage)
		}
		if err != nil {
			return err
		}
		toZooKeeper, toKafka := planCopy(m.Marker, s)
		if len(toZooKeeper)+len(toKafka) == 0 {
			return nil
		}
		if err := g.writeKafka(ctx, m, toKafka); err != nil {
			return err
		}
		if err := g.writeZooKeeper(ctx, m, toZooKeeper); err != nil {
			return err
		}
	}
	return errors.New("they read back differently, so something else is writing them")
}

// readStores reads every partition of the topics that have offsets or are in
// baseline. A damaged node counts as no offset, and is named in damage.
func (g Group) readStores(ctx context.Context, baseline map[string]int32) (s stores, damage, err error) {
	nodes, err := znodes.Offsets(ctx, g.ZK, g.ID)
	if err := g.beyondStrays(ctx, err, nodes != nil); err != nil {
		return s, nil, err
	}
	listed, err := kafkaoffsets.ReadAll(ctx, g.Brokers, string(g.ID))
	if err != nil {
		return s, nil, err
	}
	topics := slices.Collect(maps.Keys(baseline))
	for _, tp := range slices.Concat(kafka.Sorted(nodes), kafka.Sorted(listed)) {
		topics = append(topics, tp.Topic)
	}
	topics = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(topics))), func(t string) bool { return znodes.CheckTopic(t) != nil })
	s.zooKeeper = offsets{}
	if len(topics) == 0 {
		return s, nil, nil
	}
	existing, err := znodes.Partitions(ctx, g.ZK, topics...)
	if err != nil {
		return s, nil, err
	}
	var damaged []error
	for _, topic := range topics {
		for _, p := range existing[topic] {
			tp := kafka.TopicPartition{Topic: topic, Partition: p}
			s.partitions = append(s.partitions, tp)
			if node, ok := nodes[tp]; node.Err != nil {
				damaged = append(damaged, node.Err)
			} else if ok {
				s.zooKeeper[tp] = node.Offset
			}
		}
	}
	known, err := g.Brokers.MayKnowGroup(ctx, string(g.ID))
	if known {
		s.kafka, err = kafkaoffsets.Inspect(ctx, g.Brokers, string(g.ID), s.partitions)
	}
	return s, broker.Summary(damaged), err
}

var errLeaseOver = errors.New("not sent, because another process may have taken over the copying")

// writeKafka sends only while the lock cannot have passed on. The server may
// not have heard from this session for a third of its timeout before the check.
func (g Group) writeKafka(ctx context.Context, m znodes.StoredMarker, writes entries) error {
	if len(writes) == 0 {
		return nil
	}
	until := time.Now().Add(g.ZK.Timeout() / 2)
	if _, err := g.ZK.Multi(ctx, g.unchanged(m)); err != nil {
		return overtaken(err)
	}
	failed := kafkaoffsets.Replace(ctx, g.Brokers, string(g.ID), writes, func() error {
		if time.Now().After(until) {
			return errLeaseOver
		}
		return nil
	})
	if len(failed) == 0 {
		return nil
	}
	first := kafka.Sorted(failed)[0]
	return fmt.Errorf("%d were not written to Kafka; %v: %w", len(failed), first, failed[first])
}

func (g Group) writeZooKeeper(ctx context.Context, m znodes.StoredMarker, writes offsets) error {
	partitions := kafka.Sorted(writes)
	var paths, parents []string
	for _, tp := range partitions {
		paths, parents = append(paths, g.ID.Offset(tp)), append(parents, g.ID.TopicOffsets(tp.Topic))
	}
	if len(paths) == 0 {
		return nil
	}
	if err := g.ZK.EnsurePath(ctx, slices.Compact(parents)...); err != nil {
		return err
	}
	ops := make([]zksession.Op, len(paths))
	for i, node := range g.ZK.ExistsAll(ctx, paths) {
		switch data := znodes.EncodeOffset(writes[partitions[i]]); {
		case node.Err == nil:
			ops[i] = zksession.SetOp(paths[i], data, zksession.AnyVersion)
		case errors.Is(node.Err, zksession.ErrNoNode):
			ops[i] = zksession.CreateOp(paths[i], data, zksession.Persistent)
		default:
			return node.Err
		}
	}
	return overtaken(g.ZK.Sequence(ctx, []zksession.Op{g.unchanged(m)}, ops))
}
