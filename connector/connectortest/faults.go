package connectortest

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

// ExpireSession ends the session of the member that was created from cfg, in
// ZooKeeper or with the coordinator. It is out of its group when the call
// returns. The member finds out soon after, calls OnLost and joins again.
func (c *Cluster) ExpireSession(cfg *connector.Config) {
	c.tb.Helper()
	if l := c.link(cfg); l != nil && l.zk.ExpireSessions()+l.kafka.ExpireMembers() == 0 {
		c.check(errors.New("no session to expire: no connector is connected with this Config"))
	}
}

// CutLink silences a member's link to ZooKeeper and to the coordinator, as a
// network partition does, until RestoreLink. The member can still fetch. Its
// session expires after zookeeper.session.timeout.ms or session.timeout.ms, and
// it can open no other.
func (c *Cluster) CutLink(cfg *connector.Config) {
	c.tb.Helper()
	if l := c.link(cfg); l != nil {
		l.zk.Cut()
		l.kafka.Cut()
	}
}

// RestoreLink ends a CutLink.
func (c *Cluster) RestoreLink(cfg *connector.Config) {
	c.tb.Helper()
	if l := c.link(cfg); l != nil {
		l.zk.Restore()
		l.kafka.Restore()
	}
}

// MoveCoordinator hands every group to another running broker.
func (c *Cluster) MoveCoordinator() {
	c.tb.Helper()
	c.check(c.kafka.MoveCoordinator(0))
}

// FailCommit makes a group's next commit fail, in ZooKeeper or in Kafka, for at
// least one of its partitions. A member that starts on a partition without an
// offset may commit where it starts, so wait for the commits that come first.
func (c *Cluster) FailCommit(group string) { c.commits.failNext(group) }

// ExpireOffsets forgets the offsets that a group keeps in Kafka, as the brokers
// do once it has been stopped for offsets.retention.minutes.
func (c *Cluster) ExpireOffsets(group string) {
	c.tb.Helper()
	if len(c.kafka.Offsets(group)) == 0 {
		c.check(fmt.Errorf("group %q has no offsets in Kafka, and those in ZooKeeper never expire", group))
		return
	}
	c.kafka.ExpireOffsets(group)
}

// Leader returns the id of the broker that leads a partition, or -1 if none does.
func (c *Cluster) Leader(topic string, partition int32) int32 {
	c.tb.Helper()
	id, err := c.kafka.Leader(partitionOf(topic, partition))
	c.check(err)
	return id
}

// MoveLeader hands a partition to another running broker.
func (c *Cluster) MoveLeader(topic string, partition int32) {
	c.tb.Helper()
	c.check(c.kafka.MoveLeader(partitionOf(topic, partition)))
}

// StopBroker closes a broker's connections and takes it out of ZooKeeper. Its
// partitions go to other brokers, or have no leader until one runs.
func (c *Cluster) StopBroker(id int32) {
	c.tb.Helper()
	c.check(c.kafka.StopBroker(id))
}

// StartBroker brings a stopped broker back, at the same address.
func (c *Cluster) StartBroker(id int32) {
	c.tb.Helper()
	c.check(c.kafka.StartBroker(id))
}

// TruncateBefore drops a partition's messages below offset, as retention does.
func (c *Cluster) TruncateBefore(topic string, partition int32, offset int64) {
	c.tb.Helper()
	c.check(c.kafka.TruncateBefore(partitionOf(topic, partition), offset))
}

// TruncateFrom drops a partition's messages at and above offset, as an unclean
// leader election does. Later messages take their offsets.
func (c *Cluster) TruncateFrom(topic string, partition int32, offset int64) {
	c.tb.Helper()
	c.check(c.kafka.TruncateFrom(partitionOf(topic, partition), offset))
}

// RecreateTopic deletes a topic and creates an empty one of the same name. The
// groups' offsets in ZooKeeper stay. Those in Kafka go, except on 0.8.2.
func (c *Cluster) RecreateTopic(topic string, partitions int) {
	c.tb.Helper()
	if c.check(c.kafka.RecreateTopic(topic, partitions)) {
		c.commits.noteNewLife(topic)
	}
}

// DeleteTopic deletes a topic and its messages. The offsets of groups stay.
func (c *Cluster) DeleteTopic(topic string) {
	c.tb.Helper()
	if c.check(c.kafka.DeleteTopic(topic)) {
		c.commits.noteNewLife(topic)
	}
}

// CorruptMessage makes a message fail its checksum from now on. A stream that
// fetches it gives an error that matches [stream.ErrCorrupt].
func (c *Cluster) CorruptMessage(topic string, partition int32, offset int64) {
	c.tb.Helper()
	c.check(c.kafka.Corrupt(partitionOf(topic, partition), offset))
}

// ProduceTooLarge appends a message for which a consumer with cfg gets an error
// that matches [stream.ErrTooLarge], and returns its offset. The message is
// compressed, and its value is fetch.decompressed.max.bytes zeros. That is 64 MiB
// by default, so lower it to keep the test light.
func (c *Cluster) ProduceTooLarge(cfg *connector.Config, topic string, partition int32) int64 {
	c.tb.Helper()
	if !c.check(needConfig(cfg)) {
		return 0
	}
	size := records.DefaultMaxDecompressed
	if text, set := cfg.Get("fetch.decompressed.max.bytes"); set {
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			c.check(fmt.Errorf("fetch.decompressed.max.bytes: %w", err))
			return 0
		}
		size = int(n)
	}
	offset, err := c.kafka.AppendBatch(partitionOf(topic, partition), recordstest.Gzip,
		records.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, size)})
	c.check(err)
	return offset
}
