package fakekafka

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// maxMetadata is a real broker's default offset.metadata.max.bytes.
const maxMetadata = 4096

// Offset is what a group keeps in Kafka for one partition.
type Offset struct {
	Offset int64
	// LeaderEpoch is -1 if the commit had none.
	LeaderEpoch int32
	Metadata    string
}

// Commit is one offset that the coordinator has accepted.
type Commit struct {
	Group     string
	Partition kafka.TopicPartition
	Offset
	// ClientID and MemberID name the author. One from outside the group has no
	// member id, and generation -1.
	ClientID, MemberID string
	Generation         int32
}

// Offsets returns what a group keeps in Kafka.
func (c *Cluster) Offsets(group string) map[kafka.TopicPartition]Offset {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.coordinator.groups[group]; g != nil {
		return maps.Clone(g.offsets)
	}
	return nil
}

// SetOffset stores an offset, whether or not the group has members. OnCommit is
// not told.
func (c *Cluster) SetOffset(group string, tp kafka.TopicPartition, offset int64) error {
	return c.with(tp, func(*partition) error {
		c.needGroup(group).offsets[tp] = Offset{Offset: offset, LeaderEpoch: noEpoch}
		return c.needOffsetsTopic()
	})
}

// ExpireOffsets forgets a group's offsets, as offsets.retention.minutes does,
// and the group too if it is empty.
func (c *Cluster) ExpireOffsets(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.coordinator.groups[group]; g != nil {
		if clear(g.offsets); g.state == Empty {
			delete(c.coordinator.groups, group)
		}
	}
}

func (co *coordinator) forgetTopic(topic string) {
	for _, g := range co.groups {
		maps.DeleteFunc(g.offsets, func(tp kafka.TopicPartition, _ Offset) bool { return tp.Topic == topic })
	}
}

// checkAuthor takes a commit from a member of the present generation, or from
// outside while the group is empty. A member's commit counts as a heartbeat.
func (c *call) checkAuthor(req *kmsg.OffsetCommitRequest) *kerr.Error {
	g := c.cluster.coordinator.groups[req.Group]
	switch err := c.coordinating(); {
	case req.Version == 0: // a real broker would write to ZooKeeper
		return kerr.UnsupportedVersion
	case err != nil:
		return err
	case c.cluster.opts.Era == Kafka08, req.Generation < 0 && (g == nil || g.state == Empty):
		return nil
	case g == nil:
		return kerr.IllegalGeneration
	case g.state == Completing && c.cluster.opts.Era == Kafka11: // 1.1 says so before it looks at the author
		return kerr.RebalanceInProgress
	}
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	if g.state == Completing {
		return kerr.RebalanceInProgress
	}
	g.touch(m)
	return nil
}

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest) kmsg.Response {
	resp := &kmsg.OffsetCommitResponse{}
	refused := c.checkAuthor(req)
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			tp := kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			offset := Offset{p.Offset, p.LeaderEpoch, text(p.Metadata)}
			err := c.refusalOf(tp.Topic, tp.Partition)
			switch {
			case err != nil:
			case c.cluster.topics[tp.Topic].partition(tp.Partition) == nil:
				err = kerr.UnknownTopicOrPartition
			case refused != nil:
				err = refused
			case len(offset.Metadata) > maxMetadata:
				err = kerr.OffsetMetadataTooLarge
			default:
				c.cluster.needGroup(req.Group).offsets[tp] = offset
				if tell := c.cluster.opts.OnCommit; tell != nil {
					tell(Commit{req.Group, tp, offset, c.clientID, req.MemberID, req.Generation})
				}
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) kmsg.Response {
	refused := cmp.Or(c.refusal(), c.coordinating())
	if req.Version == 0 { // a real broker would read ZooKeeper
		refused = kerr.UnsupportedVersion
	}
	resp := &kmsg.OffsetFetchResponse{ErrorCode: code(refused)}
	if refused != nil && req.Version >= 2 { // before that, each partition carries the error
		return resp
	}
	var stored map[kafka.TopicPartition]Offset
	if g := c.cluster.coordinator.groups[req.Group]; g != nil {
		stored = g.offsets
	}
	var asked []kafka.TopicPartition
	if req.Topics == nil && req.Version >= 2 {
		asked = kafka.Sorted(stored)
	}
	for _, t := range req.Topics {
		for _, id := range t.Partitions {
			asked = append(asked, kafka.TopicPartition{Topic: t.Topic, Partition: id})
		}
	}
	for _, tp := range asked {
		err := cmp.Or(refused, c.refusalOf(tp.Topic, tp.Partition))
		if c.cluster.opts.Era == Kafka08 && c.cluster.topics[tp.Topic].partition(tp.Partition) == nil {
			err = kerr.UnknownTopicOrPartition
		}
		offset, found := stored[tp]
		if !found || err != nil {
			offset = Offset{Offset: -1, LeaderEpoch: noEpoch}
		}
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != tp.Topic {
			resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: tp.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition{
			Partition: tp.Partition, Offset: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: &offset.Metadata, ErrorCode: code(err),
		})
	}
	return resp
}

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest) kmsg.Response {
	g := c.cluster.coordinator.groups[req.Group]
	if err := cmp.Or(c.refusal(), c.coordinating()); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code}
	} else if g == nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupIDNotFound.Code}
	}
	resp := &kmsg.OffsetDeleteResponse{}
	for _, t := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition}
			if g.subscribes(t.Topic) {
				out.ErrorCode = kerr.GroupSubscribedToTopic.Code
			} else {
				delete(g.offsets, kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition})
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// subscribes takes a member whose subscription it cannot read to want every topic.
func (g *group) subscribes(topic string) bool {
	return slices.ContainsFunc(g.members, func(m *member) bool {
		var subscription kmsg.ConsumerMemberMetadata
		return subscription.ReadFrom(m.protocols[0].Metadata) != nil || slices.Contains(subscription.Topics, topic)
	})
}
