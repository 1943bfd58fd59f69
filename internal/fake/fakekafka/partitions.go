package fakekafka

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// This file has the requests about partitions, other than Fetch.

func (c *call) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID = kmsg.StringPtr(fmt.Sprintf("in-process-%d", c.cluster.brokers[0].port))
	for _, b := range c.broker.knownBrokers() {
		resp.ControllerID = b.id
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
	}
	known := c.broker.knownTopics()
	var names []string
	for _, t := range req.Topics {
		names = append(names, text(t.Topic))
	}
	if req.Topics == nil || req.Version == 0 && len(names) == 0 {
		names = slices.Sorted(maps.Keys(known))
	}
	for _, name := range names {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.IsInternal = &name, name == offsetsTopic
		if err := c.refusalOf(name, wholeTopic); err != nil {
			out.ErrorCode = err.Code
		} else if t := known[name]; t == nil {
			out.ErrorCode = kerr.UnknownTopicOrPartition.Code
		} else {
			out.TopicID, out.Partitions = t.id, t.describe()
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (t *topic) describe() (partitions []kmsg.MetadataResponseTopicPartition) {
	for _, id := range t.ids() {
		p := t.partitions[id]
		out := kmsg.MetadataResponseTopicPartition{Partition: id, Leader: p.leader, LeaderEpoch: p.epoch, Replicas: p.replicas, ISR: p.isr}
		if p.leader == noLeader {
			out.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		partitions = append(partitions, out)
	}
	return partitions
}

// replica returns a partition that the broker has a copy of. The client
// believes it to be in the given epoch, unless that is noEpoch.
func (c *call) replica(topic string, id, epoch int32) (*partition, *kerr.Error) {
	if err := c.refusalOf(topic, id); err != nil {
		return nil, err
	}
	switch p := c.broker.knownTopics()[topic].partition(id); {
	case p == nil:
		return nil, kerr.UnknownTopicOrPartition
	case !slices.Contains(p.replicas, c.broker.id):
		return nil, kerr.NotLeaderForPartition
	case epoch != noEpoch && epoch < p.epoch:
		return nil, kerr.FencedLeaderEpoch
	case epoch > p.epoch:
		return nil, kerr.UnknownLeaderEpoch
	default:
		return p, nil
	}
}

// led is replica for a partition that the broker must lead.
func (c *call) led(topic string, id, epoch int32) (*partition, *kerr.Error) {
	p, err := c.replica(topic, id, epoch)
	if err == nil && p.leader != c.broker.id {
		return nil, kerr.NotLeaderForPartition
	}
	return p, err
}

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := &kmsg.ListOffsetsResponse{}
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, want := range t.Partitions {
			out := kmsg.ListOffsetsResponseTopicPartition{Partition: want.Partition, Offset: -1, Timestamp: -1, LeaderEpoch: noEpoch}
			p, err := c.led(t.Topic, want.Partition, want.CurrentLeaderEpoch)
			// From 2.2 a new leader does not give an end that is below its predecessor's.
			if err == nil && p.lagging && c.cluster.opts.Era == Kafka39 && want.Timestamp == kafka.Latest && req.Version > 0 {
				if err = kerr.OffsetNotAvailable; req.Version < 5 {
					err = kerr.LeaderNotAvailable
				}
			}
			if out.ErrorCode = code(err); err == nil {
				out.Offset, out.Timestamp, out.LeaderEpoch = p.offsetAt(want.Timestamp, req.IsolationLevel)
			}
			if out.Offset >= 0 && want.MaxNumOffsets > 0 {
				out.OldStyleOffsets = []int64{out.Offset}
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (p *partition) offsetAt(at int64, isolation int8) (offset, timestamp int64, epoch int32) {
	switch at {
	case kafka.Earliest:
		return p.first, -1, p.epochs[0].epoch
	case kafka.Latest:
		return p.readableEnd(isolation), -1, p.epoch
	}
	for _, b := range p.log {
		for _, r := range b.records {
			if r.Timestamp >= at && r.Offset >= p.first && r.Offset < p.highWatermark() {
				return r.Offset, r.Timestamp, b.format.LeaderEpoch
			}
		}
	}
	return -1, -1, noEpoch
}

func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := &kmsg.OffsetForLeaderEpochResponse{}
	for _, t := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for _, want := range t.Partitions {
			p, err := c.led(t.Topic, want.Partition, want.CurrentLeaderEpoch)
			out := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: want.Partition, ErrorCode: code(err), LeaderEpoch: noEpoch, EndOffset: -1}
			if err == nil {
				out.LeaderEpoch, out.EndOffset = p.endOfEpoch(want.LeaderEpoch)
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// endOfEpoch returns the log's latest epoch that is not after the given one,
// and where that ends. An epoch from the future has no end.
func (p *partition) endOfEpoch(epoch int32) (int32, int64) {
	switch next := slices.IndexFunc(p.epochs, func(e epochStart) bool { return e.epoch > epoch }); {
	case epoch == p.epoch:
		return epoch, p.end
	case epoch == noEpoch || next < 0:
		return noEpoch, -1
	case next == 0:
		return epoch, p.epochs[0].offset
	default:
		return p.epochs[next-1].epoch, p.epochs[next].offset
	}
}

func (c *call) produce(req *kmsg.ProduceRequest) kmsg.Response {
	resp := &kmsg.ProduceResponse{}
	for _, t := range req.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic}
		limit, _ := strconv.Atoi(c.cluster.settings(t.Topic)["max.message.bytes"])
		for _, in := range t.Partitions {
			out := kmsg.NewProduceResponseTopicPartition()
			out.Partition, out.BaseOffset = in.Partition, -1
			p, err := c.led(t.Topic, in.Partition, noEpoch)
			switch recs, unreadable := records.ReadProduced(in.Records); {
			case err != nil:
				out.ErrorCode = err.Code
			case unreadable != nil:
				out.ErrorCode = kerr.CorruptMessage.Code
			case limit > 0 && largestEntry(in.Records) > int64(limit):
				out.ErrorCode = kerr.MessageTooLarge.Code
			case c.broker.stale != nil: // no follower will ever confirm it
				out.ErrorCode = kerr.RequestTimedOut.Code
			case strings.Contains(c.cluster.settings(t.Topic)["cleanup.policy"], "compact") && slices.ContainsFunc(recs, func(r records.Record) bool { return r.Key == nil }):
				out.ErrorCode = kerr.CorruptMessage.Code
			case producerOf(in.Records).id >= 0:
				c.cluster.storeOnce(p, producerOf(in.Records), recs, &out)
			default:
				out.BaseOffset, out.LogStartOffset = p.end, p.first
				c.cluster.storeEach(p, recs)
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// largestEntry takes messages or batches that are known to be whole.
func largestEntry(data []byte) (largest int64) {
	for len(data) > 0 {
		size := records.EntrySize(data)
		largest, data = max(largest, size), data[size:]
	}
	return largest
}
