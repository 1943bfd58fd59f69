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

// StoredOffset is one offset node.
type StoredOffset struct {
	Offset int64
	// Err says why there is no Offset. It names the node.
	Err error
}

// Offsets returns a group's offset nodes, damaged ones included, for the given
// topics or else for all. The error is about nodes that are not in the result.
func Offsets(ctx context.Context, s *zksession.Session, g Group, topics ...string) (map[kafka.TopicPartition]StoredOffset, error) {
	if len(topics) == 0 {
		var err error
		if topics, err = children(ctx, s, g.Offsets()); err != nil {
			return nil, err
		}
	}
	partitions, paths, problems := partitionNodes(ctx, s, g.Offsets(), topics)
	offsets := make(map[kafka.TopicPartition]StoredOffset, len(paths))
	for i, node := range s.GetAll(ctx, paths) {
		stored := StoredOffset{Err: node.Err}
		if errors.Is(node.Err, zksession.ErrNoNode) {
			continue
		}
		if node.Err == nil {
			if stored.Offset, stored.Err = DecodeOffset(node.Data); stored.Err != nil {
				stored.Err = fmt.Errorf("%s: %w", paths[i], stored.Err)
			}
		} else if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
			return nil, err
		}
		offsets[partitions[i]] = stored
	}
	return offsets, joined(ctx, s, problems)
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
