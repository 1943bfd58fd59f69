package connectortest

import (
	"errors"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
)

// ExpireSession ends the ZooKeeper session of the member that was created from
// cfg. Its registration and owner nodes are gone when the call returns. The
// member finds out when it reconnects, calls OnLost and joins again.
func (c *Cluster) ExpireSession(cfg *connector.Config) {
	c.tb.Helper()
	if link := c.link(cfg); link != nil && link.ExpireSessions() == 0 {
		c.check(errors.New("no session to expire: no connector is connected with this Config"))
	}
}

// CutLink silences a member's link to ZooKeeper, as a network partition does,
// until RestoreLink. The member still reaches the brokers. Its session expires
// after zookeeper.session.timeout.ms, and it can open no other.
func (c *Cluster) CutLink(cfg *connector.Config) {
	c.tb.Helper()
	if link := c.link(cfg); link != nil {
		link.Cut()
	}
}

// RestoreLink ends a CutLink.
func (c *Cluster) RestoreLink(cfg *connector.Config) {
	c.tb.Helper()
	if link := c.link(cfg); link != nil {
		link.Restore()
	}
}

func (c *Cluster) link(cfg *connector.Config) *fakezk.Link {
	c.tb.Helper()
	var link *fakezk.Link
	if cfg != nil {
		connect, _ := cfg.Get("zookeeper.connect")
		c.mu.Lock()
		link = c.links[connect]
		c.mu.Unlock()
	}
	if link == nil {
		c.check(errors.New("the Config did not come from this cluster's Config method, or its zookeeper.connect was changed"))
	}
	return link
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
