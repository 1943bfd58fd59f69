package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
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
	next.Phase = after(m.Phase, offsetsCopied)
	if m.Phase.RollingBack() {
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
	found, stat, err := g.ZK.Exists(ctx, g.ID.Copier())
	switch {
	case err != nil:
		return false, err
	case found && stat.EphemeralOwner != 0:
		return stat.EphemeralOwner == g.ZK.ID(), nil
	case found:
		// A persistent node is a leftover that would never go. Writing the marker again
		// lets only one process remove it, so none removes another's lock by mistake.
		return false, cmp.Or(g.write(ctx, m, m.Marker, zksession.DeleteOp(g.ID.Copier(), zksession.AnyVersion)), errOvertaken)
	}
	_, err = g.ZK.Multi(ctx, g.unchanged(m), zksession.CreateOp(g.ID.Copier(), nil, zksession.Ephemeral))
	return err == nil, overtaken(err)
}

// unlock lets others try. If it fails, this session's next attempt finds the
// lock its own.
func (g Group) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	if found, stat, _ := g.ZK.Exists(ctx, g.ID.Copier()); found && stat.EphemeralOwner == g.ZK.ID() {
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
		// ZooKeeper comes first, because the seal takes the place of Kafka's landmarks.
		if err := g.writeZooKeeper(ctx, m, toZooKeeper); err != nil {
			return err
		}
		if err := g.writeKafka(ctx, m, toKafka); err != nil {
			return err
		}
	}
	return errors.New("they read back differently, so something else is writing them")
}

// readStores reads every partition of the topics that have offsets or are in
// baseline. A damaged node counts as no offset, and is named in damage.
func (g Group) readStores(ctx context.Context, baseline map[string]int32) (s stores, damage, err error) {
	inZooKeeper, _, err := znodes.PartitionsWithOffsets(ctx, g.ZK, g.ID) // stray nodes hold no offsets
	if err != nil {
		return s, nil, err
	}
	topics, err := g.topicsInKafka(ctx)
	if err != nil {
		return s, nil, err
	}
	for _, tp := range inZooKeeper {
		topics = append(topics, tp.Topic)
	}
	if s.partitions, err = g.partitionsOf(ctx, slices.AppendSeq(topics, maps.Keys(baseline))); err != nil {
		return s, nil, err
	}
	s.zooKeeper, s.outdated, damage = readZooKeeper(ctx, g.ZK, g.Brokers, g.ID, s.partitions)
	if err = cmp.Or(ctx.Err(), g.ZK.Err()); err == nil {
		err = g.readKafka(ctx, &s)
	}
	return s, damage, err
}

// ReadZooKeeper returns a group's positions in ZooKeeper, in a form that can be
// copied to Kafka. The error is about those that are left out.
//
// ZooKeeper's records can show that an offset was reached in an earlier topic of
// the same name. Kafka cannot keep that knowledge, so such an offset is given as
// the beginning of the present log, which is where a member would resume.
func ReadZooKeeper(ctx context.Context, zk *zksession.Session, brokers *broker.Cluster, g znodes.Group, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]kafka.Position, error) {
	found, _, damage := readZooKeeper(ctx, zk, brokers, g, partitions)
	return found, damage
}

// readZooKeeper also returns the partitions whose offset was of an earlier topic.
func readZooKeeper(ctx context.Context, zk *zksession.Session, brokers *broker.Cluster, g znodes.Group, partitions []kafka.TopicPartition) (found positions, outdated []kafka.TopicPartition, damage error) {
	stored := offsetnodes.Read(ctx, zk, g, partitions)
	found = positions{}
	for tp, s := range stored {
		if s.Landmark.TopicIsNewer {
			outdated = append(outdated, tp)
		} else if s.Found {
			found[tp] = s.Position
		}
	}
	if len(outdated) > 0 {
		first, _ := brokers.ListOffsets(ctx, outdated, kafka.Earliest, broker.ReadUncommitted) // with no leader to ask, 0 skips nothing
		for _, tp := range outdated {
			found[tp] = kafka.Position{Offset: first[tp]}
		}
	}
	_, damage = group.Offsets(stored)
	return found, outdated, damage
}

var errSlowCheck = errors.New("not sent, because ZooKeeper answers so slowly that another process may have taken over the copying")

// writeKafka sends only while the lock is unlikely to have passed on. The success
// of a transaction shows that the marker was unchanged and this session alive,
// but not that its timeout began again: the link may have been silent for two
// thirds of it, after which the client would have hung up. So a check is trusted
// for a fifth of the timeout, and a copy that takes longer checks again.
func (g Group) writeKafka(ctx context.Context, m znodes.StoredMarker, writes positions) error {
	var until time.Time
	var refusal error
	return g.replaceInKafka(ctx, writes, m.Phase.RollingBack(), func() error {
		if refusal == nil && !time.Now().Before(until) {
			until = time.Now().Add(g.ZK.Timeout() / 5)
			_, err := g.ZK.Multi(ctx, g.unchanged(m))
			if refusal = overtaken(err); refusal == nil && !time.Now().Before(until) {
				refusal = errSlowCheck
			}
		}
		return refusal
	})
}

// Unseal lets a stopped group be started under the coordinator after a rollback,
// which seals even partitions that have no offset. No offset changes.
func (g Group) Unseal(ctx context.Context) error {
	m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
	if err != nil || !m.Exists {
		return err
	}
	s, _, err := g.readStores(ctx, m.Baseline)
	if err != nil {
		return err
	}
	writes := positions{}
	for tp := range s.sealed {
		writes[tp] = s.kafka.get(tp)
	}
	if err := g.writeKafka(ctx, m, writes); err != nil {
		return fmt.Errorf("remove the seal of the rollback: %w", err)
	}
	return nil
}

func (g Group) writeZooKeeper(ctx context.Context, m znodes.StoredMarker, writes positions) error {
	var keys []offsetnodes.Key
	for _, tp := range kafka.Sorted(writes) {
		keys = append(keys, offsetnodes.Key{Group: g.ID, TopicPartition: tp})
	}
	nodes, err := offsetnodes.Look(ctx, g.ZK, keys)
	if err != nil {
		return err
	}
	changes := make([]offsetnodes.Change, len(nodes))
	for i, node := range nodes {
		at := writes[node.TopicPartition]
		changes[i] = offsetnodes.Change{Node: node, New: at.Offset, Landmark: at.Landmark}
	}
	_, _, err = offsetnodes.Write(ctx, g.ZK, changes, map[znodes.Group][]zksession.Op{g.ID: {g.unchanged(m)}})
	return overtaken(err)
}
