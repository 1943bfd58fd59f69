package znodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// ErrNoGroup says that a group has no node in ZooKeeper.
var ErrNoGroup = errors.New("does not exist")

// RequireGroup returns an error that matches ErrNoGroup if the group has no node.
func RequireGroup(ctx context.Context, s *zksession.Session, g Group) error {
	found, _, err := s.Exists(ctx, g.Root())
	if err == nil && !found {
		return fmt.Errorf("the consumer group '%s' %w in ZooKeeper at %s", g, ErrNoGroup, s.Ensemble())
	}
	return err
}

// EncodeOffset returns the data of an offset node.
func EncodeOffset(offset int64) []byte { return strconv.AppendInt(nil, offset, 10) }

// DecodeOffset reads an offset node as strictly as the JVM consumer does: white
// space is damage. The result may be negative, which stands for no offset.
func DecodeOffset(data []byte) (int64, error) {
	if len(data) == 0 {
		return 0, errors.New("the node is empty where an offset should be")
	}
	offset, err := strconv.ParseInt(string(data), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not an offset", data)
	}
	return offset, nil
}

// PartitionsWithOffsets lists a group's offset nodes, for the given topics or else
// for all. strays is about nodes that could not be listed, or are no partition.
func PartitionsWithOffsets(ctx context.Context, s *zksession.Session, g Group, topics ...string) (partitions []kafka.TopicPartition, strays, err error) {
	if len(topics) == 0 {
		if topics, err = children(ctx, s, g.Offsets()); err != nil {
			return nil, nil, err
		}
	}
	partitions, _, problems := partitionNodes(ctx, s, g.Offsets(), topics)
	if err := cmp.Or(ctx.Err(), s.Err()); len(problems) > 0 && err != nil {
		return nil, nil, err
	}
	return partitions, errors.Join(problems...), nil
}
