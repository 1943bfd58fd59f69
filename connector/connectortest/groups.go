package connectortest

import (
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Members returns the consumer ids that are registered in a group, sorted.
func (c *Cluster) Members(group string) []string {
	return c.zk.Children(znodes.Group(group).IDs())
}

// Owners returns, for each partition of a topic that is owned, the consumer id
// of the member that owns it. That is the MemberID in a connector's Status.
func (c *Cluster) Owners(group, topic string) map[int32]string {
	c.tb.Helper()
	owners := map[int32]string{}
	for _, p := range c.partitions(topic) {
		if thread, ok := c.zk.Get(znodes.Group(group).Owner(partitionOf(topic, p))); ok {
			owners[p], _, _ = znodes.SplitThreadID(string(thread))
		}
	}
	return owners
}

// Offsets returns a group's committed offsets: the next one to read, for each
// partition of a topic that has one.
func (c *Cluster) Offsets(group, topic string) map[int32]int64 {
	c.tb.Helper()
	offsets := map[int32]int64{}
	for _, p := range c.partitions(topic) {
		if data, ok := c.zk.Get(znodes.Group(group).Offset(partitionOf(topic, p))); ok {
			offset, err := znodes.DecodeOffset(data)
			if c.check(err) {
				offsets[p] = offset
			}
		}
	}
	return offsets
}

// SetOffset stores a group's offset, as an earlier run would have left it. A
// member reads it when it next takes the partition.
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
