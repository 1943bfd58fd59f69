package zkoffsets

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config/standalone"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

var (
	// ErrActive refuses a write to a group that has live members, whose next commit
	// would undo it.
	ErrActive = offsetnodes.ErrActive
	// ErrTopicRecreated says that a topic was created after its offsets were stored,
	// so that to resume at them would skip messages.
	ErrTopicRecreated = errors.New("the topic was created after its offsets were stored")
)

// Group is the offsets of one consumer group. It is safe for concurrent use, and
// replaces its ZooKeeper session whenever that has expired.
type Group struct {
	id       znodes.Group
	sessions *zksession.Lazy
}

// Open connects to ZooKeeper. It takes zookeeper.connect, group.id and the security
// settings from cfg, and refuses a cfg whose offsets are kept in Kafka. The context
// bounds only this call. The caller must Close the Group.
func Open(ctx context.Context, cfg *connector.Config) (*Group, error) {
	s, _, err := standalone.Resolve(cfg)
	switch {
	case err != nil:
		return nil, err
	case s.KafkaMembership || s.KafkaOffsets:
		return nil, errors.New("this configuration keeps its offsets in Kafka; package zkoffsets needs zookeeper.connect and offsets.storage=zookeeper")
	case s.GroupID == "":
		return nil, errors.New("group.id is not set")
	}
	g := &Group{znodes.Group(s.GroupID), zksession.NewLazy(s.ZooKeeper(cfg.Logger))}
	if err := g.try(ctx, func(zk *zksession.Session) error { return zk.RequireChroot(ctx) }); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close ends all calls and the connection. It may be called twice.
func (g *Group) Close() { g.sessions.Close() }

// Read returns the stored offsets of the given topics, or of all if none is given.
// A partition without an offset is left out. The group may have live members, but
// one that has been switched to Kafka's coordinator is refused.
//
// The offsets that could be read are returned beside an error that names any damaged
// node. If [ErrTopicRecreated] is the error, the result is complete, with 0 for the
// partitions concerned; a Write to them clears it.
func (g *Group) Read(ctx context.Context, topics ...string) (offsets stream.Offsets, err error) {
	for _, topic := range topics {
		if err := znodes.CheckTopic(topic); err != nil {
			return nil, err
		}
	}
	err = g.try(ctx, func(zk *zksession.Session) (err error) {
		offsets, err = g.read(ctx, zk, topics)
		return err
	})
	return offsets, err
}

func (g *Group) read(ctx context.Context, zk *zksession.Session, topics []string) (stream.Offsets, error) {
	if err := znodes.RequireInZooKeeper(ctx, zk, g.id); err != nil {
		return nil, err
	}
	partitions, strays, err := znodes.PartitionsWithOffsets(ctx, zk, g.id, topics...)
	if err != nil {
		return nil, err
	}
	stored := offsetnodes.Read(ctx, zk, g.id, partitions)
	offsets, err := group.Offsets(stored)
	var stale []kafka.TopicPartition
	for _, tp := range kafka.Sorted(offsets) {
		if stored[tp].Landmark.TopicIsNewer {
			offsets[tp], stale = 0, append(stale, tp)
		}
	}
	if err = errors.Join(err, strays); err == nil && len(stale) > 0 {
		err = fmt.Errorf("%s: %w; read it from its beginning, or write new offsets", kafka.Brief(stale), ErrTopicRecreated)
	}
	return offsets, err
}

// Write stores the next offset to read for each partition, and creates the group if
// need be. It fails with [ErrActive] if the group has a member, even one that joins
// during the call, and refuses a group that has been switched to Kafka's coordinator.
// It does not ask the brokers whether the offsets are in their logs.
//
// As many offsets as fit 512 KB, which is some thousands, are written all or not at
// all. After an error it is safe to call Write again with the same offsets.
func (g *Group) Write(ctx context.Context, offsets stream.Offsets) error {
	var keys []offsetnodes.Key
	for _, tp := range kafka.Sorted(offsets) {
		if err := znodes.CheckTopic(tp.Topic); err != nil {
			return err
		}
		if tp.Partition < 0 || offsets[tp] < 0 {
			return fmt.Errorf("cannot store the offset %d for topic %s partition %d: neither number may be negative", offsets[tp], tp.Topic, tp.Partition)
		}
		keys = append(keys, offsetnodes.Key{Group: g.id, TopicPartition: tp})
	}
	done := 0
	err := g.try(ctx, func(zk *zksession.Session) error {
		guard, err := offsetnodes.StoppedGuard(ctx, zk, g.id)
		if err != nil {
			return err
		}
		nodes, err := offsetnodes.Look(ctx, zk, keys[done:])
		if err != nil {
			return err
		}
		changes := make([]offsetnodes.Change, len(nodes))
		for i, node := range nodes {
			changes[i] = offsetnodes.Change{Node: node, New: offsets[node.TopicPartition]}
		}
		written, _, err := offsetnodes.Write(ctx, zk, changes, map[znodes.Group][]zksession.Op{g.id: guard})
		done += written
		return offsetnodes.Explain(err, g.id)
	})
	if err != nil && done > 0 {
		return fmt.Errorf("%d of %d offsets were written: %w", done, len(keys), err)
	}
	return err
}

// try calls do, and again if its session ends or another writer gets in between.
func (g *Group) try(ctx context.Context, do func(*zksession.Session) error) error {
	const attempts = 8
	var pause retry.Backoff
	for attempt := 1; ; attempt++ {
		zk, err := g.sessions.Get(ctx)
		if errors.Is(err, zksession.ErrEnded) && !errors.Is(err, zksession.ErrExpired) {
			return stream.ErrClosed
		}
		if err != nil {
			return err
		}
		if err = do(zk); !transient(err) || attempt == attempts {
			return err
		}
		if !pause.Wait(ctx) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// transient reports whether another attempt may end otherwise.
func transient(err error) bool {
	for _, cause := range []error{zksession.ErrEnded, zksession.ErrOutcomeUnknown, offsetnodes.ErrNotApplied, zksession.ErrBadVersion, zksession.ErrNodeExists, zksession.ErrNoNode} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}
