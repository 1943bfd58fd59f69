// Package offsetnodes is the one way to a group's offset nodes in ZooKeeper, and to
// the landmark beside each. Members use a [Store]. Tools
// and jobs use [List] or [Read], and [Look] followed by [Write].
//
// An offset node is exactly what the JVM consumer reads and writes.
package offsetnodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Key names one offset node.
type Key struct {
	Group znodes.Group
	kafka.TopicPartition
}

// Path returns the node's path.
func (k Key) Path() string { return k.Group.Offset(k.TopicPartition) }

// Node is one reading of an offset node.
type Node struct {
	Key
	Exists bool
	// Offset counts if the node exists and has no Damage. A negative one stands for none.
	Offset int64
	// Damage says why the node's data is no offset. It does not name the node.
	Damage error
	Stat   zksession.Stat
}

// Look reads the nodes, in the order of keys. It fails if any cannot be read.
func Look(ctx context.Context, s *zksession.Session, keys []Key) ([]Node, error) {
	nodes, errs := LookEach(ctx, s, keys)
	return nodes, cmp.Or(errs...)
}

// LookEach is Look with an error for each node.
func LookEach(ctx context.Context, s *zksession.Session, keys []Key) ([]Node, []error) {
	paths := make([]string, len(keys))
	for i, key := range keys {
		paths[i] = key.Path()
	}
	nodes, errs := make([]Node, len(keys)), make([]error, len(keys))
	for i, answer := range s.GetAll(ctx, paths) {
		n := Node{Key: keys[i], Exists: answer.Err == nil, Stat: answer.Stat}
		if n.Exists {
			n.Offset, n.Damage = znodes.DecodeOffset(answer.Data)
		} else if !errors.Is(answer.Err, zksession.ErrNoNode) {
			errs[i] = answer.Err
		}
		nodes[i] = n
	}
	return nodes, errs
}

func keysOf(g znodes.Group, partitions []kafka.TopicPartition) []Key {
	keys := make([]Key, len(partitions))
	for i, tp := range partitions {
		keys[i] = Key{g, tp}
	}
	return keys
}

// damage is Damage with the node's name.
func (n Node) damage() error {
	if n.Damage == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", n.Path(), n.Damage)
}

// Listed is one offset node of a List.
type Listed struct {
	Offset int64
	// Err says why there is no Offset. It names the node.
	Err  error
	Stat zksession.Stat
}

// List returns a group's offset nodes, damaged ones included, for the given topics
// or else for all. The error is about nodes that are not in the result, which is
// nil if ZooKeeper could not be read.
func List(ctx context.Context, s *zksession.Session, g znodes.Group, topics ...string) (map[kafka.TopicPartition]Listed, error) {
	partitions, strays, err := znodes.PartitionsWithOffsets(ctx, s, g, topics...)
	if err != nil {
		return nil, err
	}
	nodes, errs := LookEach(ctx, s, keysOf(g, partitions))
	listed := make(map[kafka.TopicPartition]Listed, len(nodes))
	for i, n := range nodes {
		if err := cmp.Or(ctx.Err(), s.Err()); errs[i] != nil && err != nil {
			return nil, err
		}
		if n.Exists || errs[i] != nil {
			listed[n.TopicPartition] = Listed{Offset: n.Offset, Err: cmp.Or(errs[i], n.damage()), Stat: n.Stat}
		}
	}
	return listed, strays
}
