package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// evidenceTimeout is how long a silent ZooKeeper may hold up a member that asks
// whether its group has read a partition before.
const evidenceTimeout = 3 * time.Second

// store returns the present side's store or, between sides, the one that counts.
// A claim of an earlier side is lost, so any store refuses it.
func (m *Member) store() (store group.Store, storage znodes.Storage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.present.side == kafkaSide:
		return m.present.store, znodes.KafkaStorage
	case m.present.side == neither && m.marker.Phase.Switched():
		return m.sides.InKafka, znodes.KafkaStorage
	}
	return m.sides.Store, m.opts.Storage
}

// Read returns stored offsets. Here or in Claim, a member that is cut off from
// ZooKeeper learns of a rollback.
func (m *Member) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	m.mu.Lock()
	recheck := m.recheck
	m.mu.Unlock()
	if recheck {
		return group.Unread(partitions, errSealed)
	}
	store, storage := m.store()
	stored := store.Read(ctx, partitions)
	if _, err := group.Offsets(stored); errors.Is(err, errSealed) {
		m.foundSeal()
	} else if storage == znodes.KafkaStorage {
		m.markVanished(ctx, stored)
		m.borrowLandmarks(ctx, stored)
	}
	return stored
}

// landmarksInZooKeeper reports whether the member's offsets go to Kafka alone, with
// the seal in the place of a landmark. They are then also written to ZooKeeper,
// where only the landmark beside them counts.
func (m *Member) landmarksInZooKeeper() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.opts.Storage == znodes.KafkaStorage && m.present.side == zooKeeperSide && m.marker.Exists
}

// borrowLandmarks takes ZooKeeper's landmark even if its offset lags. It tells of
// the same log or of an earlier one, and then messages only repeat.
func (m *Member) borrowLandmarks(ctx context.Context, stored map[kafka.TopicPartition]group.Stored) {
	if !m.landmarksInZooKeeper() {
		return
	}
	var bare []kafka.TopicPartition
	for tp, s := range stored {
		if s.Found && s.Landmark == (kafka.Landmark{}) {
			bare = append(bare, tp)
		}
	}
	for tp, copied := range m.sides.InZooKeeper.Read(ctx, bare) {
		if _, unanswered := errors.AsType[*zksession.Error](copied.Err); unanswered || copied.Err != nil && ctx.Err() != nil {
			stored[tp] = copied
		} else {
			stored[tp] = group.Stored{Position: kafka.Position{Offset: stored[tp].Offset, Landmark: copied.Landmark}, Found: true}
		}
	}
}

// markVanished tells offsets that Kafka has expired from those of a new group.
// ZooKeeper expires nothing, so an offset there shows that the group has read the
// partition, and a switch leaves one there for each that it finds in Kafka. A group
// that has committed only to Kafka has left notes.
func (m *Member) markVanished(ctx context.Context, stored map[kafka.TopicPartition]group.Stored) {
	_, marker := m.wanted()
	var missing []kafka.TopicPartition
	anyFound, anyVanished := false, false
	for tp, s := range stored {
		if anyFound = anyFound || s.Found; s == (group.Stored{}) {
			missing = append(missing, tp)
		}
	}
	if len(missing) == 0 {
		return
	}
	ctx, cancel := retry.WithSilenceTimeout(ctx, evidenceTimeout)
	defer cancel()
	inZooKeeper := m.sides.InZooKeeper.Read(ctx, missing)
	noted, err := m.readNotes(ctx, missing)
	for _, tp := range missing {
		switch old := inZooKeeper[tp]; {
		case old.Found || noted[tp]:
			stored[tp], anyVanished = group.Stored{Vanished: true}, true
		case (old.Err != nil || err != nil) && marker.Phase.Switched():
			// A switched group reads on without ZooKeeper, and repeats if in doubt.
			stored[tp] = group.Stored{Vanished: tp.Partition < marker.Baseline[tp.Topic]}
		case err != nil:
			stored[tp] = group.Stored{Err: fmt.Errorf("ask ZooKeeper whether the group has read %v before: %w", tp, err)}
		case old.Err != nil && ctx.Err() != nil:
			stored[tp] = old
		}
	}
	if marker.Phase.Switched() && anyVanished && !anyFound {
		// A stopped group's offsets expire together, so those of topics that it
		// began to read after the switch have gone too.
		for _, tp := range missing {
			stored[tp] = group.Stored{Vanished: true}
		}
	}
}

func (m *Member) readNotes(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]bool, error) {
	session, err := m.sides.ZooKeeper.Session(ctx)
	if err != nil {
		return nil, err
	}
	return offsetnodes.EverCommitted(ctx, session, m.opts.Group, partitions)
}

// Commit writes to the present side's store.
func (m *Member) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	store, storage := m.store()
	failed := store.Commit(ctx, offsets)
	if storage == znodes.KafkaStorage && m.now().side == zooKeeperSide {
		m.noteCommitted(ctx, offsets, failed)
	}
	if m.landmarksInZooKeeper() {
		accepted := maps.Clone(offsets)
		maps.DeleteFunc(accepted, func(claim *group.Claim, _ kafka.Position) bool { return failed[claim] != nil })
		ctx, cancel := retry.WithSilenceTimeout(ctx, evidenceTimeout)
		defer cancel()
		m.sides.InZooKeeper.Commit(ctx, accepted) // if this fails, the last landmark serves
	}
	return failed
}

// noteCommitted leaves in ZooKeeper what markVanished looks for, once for each
// claim. If that fails, the next commit tries again.
func (m *Member) noteCommitted(ctx context.Context, offsets map[*group.Claim]kafka.Position, failed map[*group.Claim]error) {
	fresh := map[kafka.TopicPartition]*group.Claim{}
	for claim := range offsets {
		if failed[claim] == nil && m.noted[claim.TopicPartition] != claim {
			fresh[claim.TopicPartition] = claim
		}
	}
	if len(fresh) == 0 {
		return
	}
	ctx, cancel := retry.WithSilenceTimeout(ctx, evidenceTimeout)
	defer cancel()
	if session, err := m.sides.ZooKeeper.Session(ctx); err == nil {
		maps.DeleteFunc(m.noted, func(_ kafka.TopicPartition, claim *group.Claim) bool { return claim.Lost() })
		for _, tp := range offsetnodes.NoteCommitted(ctx, session, m.opts.Group, kafka.Sorted(fresh)) {
			m.noted[tp] = fresh[tp]
		}
	}
}

// Expires reports whether the present side's offsets do.
func (m *Member) Expires() bool {
	store, _ := m.store()
	return store.Expires()
}
