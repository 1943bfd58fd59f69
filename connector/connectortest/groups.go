package connectortest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Members returns the consumer ids that are registered in a group, or the
// member ids that its coordinator has given out, sorted.
func (c *Cluster) Members(group string) []string {
	ids := slices.DeleteFunc(c.zk.Children(znodes.Group(group).IDs()), func(id string) bool { return id == znodes.BarrierID })
	_, generation := c.kafka.Group(group)
	for _, m := range generation.Members {
		ids = append(ids, m.ID)
	}
	slices.Sort(ids)
	return ids
}

// Owners returns, for each partition of a topic that is owned, the id of the
// member that owns it. That is the MemberID in a connector's Status. Under the
// coordinator, none is owned while the group rebalances.
func (c *Cluster) Owners(group, topic string) map[int32]string {
	c.tb.Helper()
	owners := map[int32]string{}
	for _, p := range c.partitions(topic) {
		if thread, ok := c.zk.Get(znodes.Group(group).Owner(partitionOf(topic, p))); ok {
			owners[p], _, _ = znodes.SplitThreadID(string(thread))
		}
	}
	_, generation := c.kafka.Group(group)
	for _, m := range generation.Members {
		for _, tp := range m.Partitions {
			if tp.Topic == topic {
				owners[tp.Partition] = m.ID
			}
		}
	}
	return owners
}

// Offsets returns a group's committed offsets: the next one to read, for each
// partition of a topic that has one. Each comes from the store, ZooKeeper or
// Kafka, to which it was last written.
func (c *Cluster) Offsets(group, topic string) map[int32]int64 {
	c.tb.Helper()
	offsets := map[int32]int64{}
	inKafka := c.kafka.Offsets(group)
	for _, p := range c.partitions(topic) {
		tp := partitionOf(topic, p)
		if c.commits.inKafka(group, tp) {
			if stored, ok := inKafka[tp]; ok && stored.Offset >= 0 {
				offsets[p] = stored.Offset
			}
		} else if data, ok := c.zk.Get(znodes.Group(group).Offset(tp)); ok {
			offset, err := znodes.DecodeOffset(data)
			if c.check(err) {
				offsets[p] = offset
			}
		}
	}
	return offsets
}

// SetOffset stores a group's offset in ZooKeeper, as an earlier run would have
// left it. A member reads it when it next takes the partition.
func (c *Cluster) SetOffset(group, topic string, partition int32, offset int64) {
	c.tb.Helper()
	tp := partitionOf(topic, partition)
	if _, _, err := c.kafka.Bounds(tp); !c.check(err) {
		return
	}
	if err := c.zk.Put(znodes.Group(group).Offset(tp), znodes.EncodeOffset(offset)); err != nil {
		c.check(fmt.Errorf("set an offset of group %q: %w", group, err))
	}
}

// SetKafkaOffset is SetOffset for a group that keeps its offsets in Kafka.
func (c *Cluster) SetKafkaOffset(group, topic string, partition int32, offset int64) {
	c.tb.Helper()
	if tp := partitionOf(topic, partition); c.check(c.kafka.SetOffset(group, tp, offset)) {
		c.commits.note(znodes.Group(group).Offset(tp), true)
	}
}

// Switch moves a running group from ZooKeeper to the coordinator, as
// "zkconsumer migrate switch" does. It returns once all partitions have owners.
func (c *Cluster) Switch(group string) {
	c.tb.Helper()
	if err := c.move(group, znodes.InKafka); err != nil {
		c.check(fmt.Errorf("switch group %q: %w", group, err))
	}
}

// Rollback moves a switched group back, as "zkconsumer migrate rollback" does.
func (c *Cluster) Rollback(group string) {
	c.tb.Helper()
	if err := c.move(group, znodes.InZooKeeper); err != nil {
		c.check(fmt.Errorf("roll back group %q: %w", group, err))
	}
}

func (c *Cluster) move(group string, to znodes.Phase) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.waitTimeout)
	defer cancel()
	session, err := zksession.Dial(ctx, zksession.Options{Connect: c.zk.Addr(), SessionTimeout: time.Minute, Dial: c.dial})
	if err != nil {
		return err
	}
	defer session.Close()
	brokers := broker.NewCluster(broker.Options{Dial: c.dial}, broker.Seeds(c.kafka.Addrs()...))
	defer brokers.Close()
	_, err = migrate.Group{ID: znodes.Group(group), ZK: session, Brokers: brokers}.Move(ctx, to, func(znodes.Phase) {})
	return err
}
