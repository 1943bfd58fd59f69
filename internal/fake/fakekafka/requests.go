package fakekafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// maxVersions are those of Kafka 1.1.
var maxVersions = map[kmsg.Key]int16{
	kmsg.Produce: 5, kmsg.Fetch: 7, kmsg.ListOffsets: 2, kmsg.Metadata: 5, kmsg.ApiVersions: 1,
}

func apiVersions(version int16) kmsg.Response {
	if version > maxVersions[kmsg.ApiVersions] {
		return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code}
	}
	resp := &kmsg.ApiVersionsResponse{Version: version}
	for _, key := range slices.Sorted(maps.Keys(maxVersions)) {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: maxVersions[key]})
	}
	return resp
}

func (c *Cluster) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	resp := &kmsg.MetadataResponse{Version: req.Version}
	for _, b := range c.brokers {
		if b.running {
			resp.ControllerID = b.id
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{
				NodeID: b.id, Host: b.addr.Addr().String(), Port: int32(b.addr.Port()),
			})
		}
	}
	var names []string
	for _, t := range req.Topics {
		if t.Topic != nil {
			names = append(names, *t.Topic)
		}
	}
	if req.Topics == nil || req.Version == 0 && len(names) == 0 {
		names = slices.Sorted(maps.Keys(c.topics))
	}
	for _, name := range names {
		topic := kmsg.MetadataResponseTopic{Topic: &name}
		if c.topics[name] == nil {
			topic.ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
		for id, p := range c.topics[name] {
			out := kmsg.MetadataResponseTopicPartition{Partition: id, Leader: p.leader, Replicas: p.replicas, ISR: p.isr}
			if p.leader == noLeader {
				out.ErrorCode = kerr.LeaderNotAvailable.Code
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// led returns a partition that b leads, or else the error code for it.
func (b *broker) led(topic string, id int32) (*partition, int16) {
	switch p := b.cluster.topics[topic][id]; {
	case p == nil:
		return nil, kerr.UnknownTopicOrPartition.Code
	case p.leader != b.id:
		return nil, kerr.NotLeaderForPartition.Code
	default:
		return p, 0
	}
}

func (b *broker) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	resp := &kmsg.ListOffsetsResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, want := range t.Partitions {
			p, code := b.led(t.Topic, want.Partition)
			out := kmsg.ListOffsetsResponseTopicPartition{Partition: want.Partition, ErrorCode: code, Offset: -1, Timestamp: -1}
			if p != nil {
				out.Offset, out.Timestamp = p.offsetAt(want.Timestamp)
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

func (p *partition) offsetAt(at int64) (offset, timestamp int64) {
	switch at {
	case kafka.Earliest:
		return p.first, -1
	case kafka.Latest:
		return p.end(), -1
	}
	for _, r := range p.log {
		if r.Timestamp >= at {
			return r.Offset, r.Timestamp
		}
	}
	return -1, -1
}

func (b *broker) produce(req *kmsg.ProduceRequest) kmsg.Response {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	defer b.cluster.wakeFetches()
	resp := &kmsg.ProduceResponse{Version: req.Version}
	for _, t := range req.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, in := range t.Partitions {
			p, code := b.led(t.Topic, in.Partition)
			out := kmsg.ProduceResponseTopicPartition{Partition: in.Partition, ErrorCode: code, BaseOffset: -1, LogAppendTime: -1}
			if recs, err := records.ReadProduced(in.Records); err != nil {
				out.ErrorCode = kerr.CorruptMessage.Code
			} else if p != nil {
				out.BaseOffset, out.LogStartOffset = p.append(recs), p.first
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
