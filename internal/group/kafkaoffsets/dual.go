package kafkaoffsets

import (
	"context"
	"fmt"
	"maps"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Dual keeps offsets in both stores, for dual.commit.enabled.
//
// Since the larger offset wins on reading, an offset has moved back only once
// both stores have the smaller one. So a commit counts as failed unless both
// took it, and a tool that rewinds such a group must write both.
type Dual struct{ Kafka, ZooKeeper group.Store }

var _ group.Store = Dual{}

// Expires reports whether either store's offsets do.
func (d Dual) Expires() bool { return d.Kafka.Expires() || d.ZooKeeper.Expires() }

// Read returns the larger of each partition's two offsets. If either cannot be
// read, the larger one is not known.
func (d Dual) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	stored := d.Kafka.Read(ctx, partitions)
	for tp, b := range d.ZooKeeper.Read(ctx, partitions) {
		stored[tp] = larger(stored[tp], b)
	}
	return stored
}

func larger(inKafka, inZooKeeper group.Stored) group.Stored {
	switch {
	case inKafka.Err != nil:
		return inKafka
	case inZooKeeper.Err != nil, inZooKeeper.Found && (!inKafka.Found || inZooKeeper.Offset > inKafka.Offset):
		return inZooKeeper
	case !inKafka.Found:
		return group.Stored{Vanished: inKafka.Vanished || inZooKeeper.Vanished}
	case inKafka.Landmark == kafka.Landmark{} && inZooKeeper.Found:
		// A sealed offset has no landmark, nor has a JVM member's. ZooKeeper's tells
		// of the same log, or of an earlier one, and then messages only repeat.
		inKafka.Landmark = inZooKeeper.Landmark
	}
	return inKafka
}

// Commit writes to Kafka, and then to ZooKeeper what Kafka has accepted.
func (d Dual) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	accepted := maps.Clone(offsets)
	for claim, err := range d.Kafka.Commit(ctx, offsets) {
		failed[claim] = err
		delete(accepted, claim)
	}
	if len(accepted) == 0 {
		return failed
	}
	for claim, err := range d.ZooKeeper.Commit(ctx, accepted) {
		failed[claim] = fmt.Errorf("stored in Kafka but not in ZooKeeper: %w", err)
	}
	return failed
}
