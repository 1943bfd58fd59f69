package offsetnodes

import (
	"cmp"
	"context"
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Read returns the stored positions. A negative offset counts as none, and a
// damaged node is an error of its partition alone.
func Read(ctx context.Context, s *zksession.Session, g znodes.Group, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	return newCache(s, g).read(ctx, partitions)
}

// found is an offset with what its landmark node says of it.
type found struct {
	Node
	record record
}

func (c *cache) read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	stored := make(map[kafka.TopicPartition]group.Stored, len(partitions))
	var offsets, unread []found
	nodes, errs := LookEach(ctx, c.session, keysOf(c.group, partitions))
	for i, n := range nodes {
		stored[n.TopicPartition] = group.Stored{Err: cmp.Or(errs[i], n.damage())}
		switch known, _ := c.get(n.TopicPartition); {
		case errs[i] != nil:
		case !n.Exists:
			c.put(n.TopicPartition, entry{hasLandmark: known.hasLandmark})
		case n.Damage != nil || n.Offset < 0:
			c.forget(n.TopicPartition)
		case known.written == n.Stat.Mzxid:
			offsets = append(offsets, found{n, known.record})
		default:
			unread = append(unread, found{Node: n})
		}
	}
	offsets = append(offsets, c.readLandmarks(ctx, unread, stored)...)

	newer, err := topicsAreNewer(ctx, c.session, offsets)
	for i, f := range offsets {
		if err != nil {
			stored[f.TopicPartition] = group.Stored{Err: err}
			continue
		}
		f.record.landmark.TopicIsNewer = newer[i]
		stored[f.TopicPartition] = group.Stored{Position: kafka.Position{Offset: f.Offset, Landmark: f.record.landmark}, Found: true}
	}
	return stored
}

// readLandmarks returns the offsets whose landmark node could be read or is
// missing, and puts an error into stored for the others.
func (c *cache) readLandmarks(ctx context.Context, offsets []found, stored map[kafka.TopicPartition]group.Stored) (read []found) {
	if len(offsets) == 0 {
		return nil
	}
	paths := []string{c.group.Epochs()}
	for _, f := range offsets {
		paths = append(paths, c.group.Landmark(f.TopicPartition))
	}
	answers := c.session.GetAll(ctx, paths)
	tree := treeOf(answers[0].Stat)
	for i, f := range offsets {
		landmark := answers[i+1]
		if err := cmp.Or(failure(answers[0]), failure(landmark)); err != nil {
			stored[f.TopicPartition] = group.Stored{Err: err}
			continue
		}
		f.record = recordFor(f.Node, landmark, tree)
		c.put(f.TopicPartition, entry{hasOffset: true, hasLandmark: landmark.Err == nil, written: f.Stat.Mzxid, record: f.record})
		read = append(read, f)
	}
	return read
}

// failure is the error of a read, unless the node is missing or hidden by its ACL.
// Either way it gives no sign, and must not keep an offset from being read.
func failure(n zksession.Node) error {
	if errors.Is(n.Err, zksession.ErrNoNode) || errors.Is(n.Err, zksession.ErrNoAuth) {
		return nil
	}
	return n.Err
}
