package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// EpochEnd is the offset that follows the last one of a leader epoch.
type EpochEnd struct {
	Epoch  int32
	Offset int64
}

// EpochEnds asks the leader at addr, for each partition, where the last epoch of
// its log ends that is not above the given one. It leaves out what it cannot find
// out, for whatever reason. Brokers tell consumers from Kafka 2.3 on.
func (c *Cluster) EpochEnds(ctx context.Context, addr string, epochs map[kafka.TopicPartition]int32) map[kafka.TopicPartition]EpochEnd {
	const forConsumers, latest = 3, 4
	if len(epochs) == 0 {
		return nil
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	for _, tp := range kafka.Sorted(epochs) {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: tp.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
			Partition: tp.Partition, CurrentLeaderEpoch: -1, LeaderEpoch: epochs[tp],
		})
	}
	ends := map[kafka.TopicPartition]EpochEnd{}
	_ = c.lend(ctx, addr, 0, func(conn *Conn) error {
		if version, _ := conn.Max(req.Key()); version < forConsumers {
			return nil
		}
		resp, err := Send[*kmsg.OffsetForLeaderEpochResponse](conn, req, latest)
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 && p.EndOffset >= 0 {
					ends[kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = EpochEnd{p.LeaderEpoch, p.EndOffset}
				}
			}
		}
		return nil
	})
	return ends
}
