package fakekafka

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicDefaults and brokerDefaults are the settings that DescribeConfigs gives.
// The brokers act on none of them.
var (
	topicDefaults = map[string]string{
		"cleanup.policy": "delete", "max.message.bytes": "1000012", "message.timestamp.type": "CreateTime",
		"min.insync.replicas": "1", "retention.bytes": "-1", "retention.ms": "604800000",
	}
	brokerDefaults = map[string]string{"auto.create.topics.enable": "false", "message.max.bytes": "1000012"}
)

// change carries out one part of a request that only a controller can serve.
// Any live broker will do, as in clusters that forward such requests.
func (c *call) change(topic string, refusal *kerr.Error, dryRun bool, do func() error) (int16, *string) {
	if c.broker.stale != nil {
		refusal = kerr.NotController
	}
	if err := cmp.Or(c.refusalOf(topic, wholeTopic), refusal); err != nil || dryRun {
		return code(err), nil
	}
	if err := do(); err != nil {
		return kerr.UnknownServerError.Code, kmsg.StringPtr(err.Error())
	}
	return 0, nil
}

func (c *call) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := &kmsg.CreateTopicsResponse{}
	for _, t := range req.Topics {
		partitions, replicas := int(t.NumPartitions), int(t.ReplicationFactor)
		if req.Version >= 4 && partitions == -1 {
			partitions = 1
		}
		if req.Version >= 4 && replicas == -1 {
			replicas = len(c.broker.knownBrokers())
		}
		var refusal *kerr.Error
		switch {
		case checkTopic(t.Topic, 1) != nil:
			refusal = kerr.InvalidTopicException
		case c.cluster.topics[t.Topic] != nil:
			refusal = kerr.TopicAlreadyExists
		case len(t.ReplicaAssignment) > 0:
			refusal = kerr.InvalidReplicaAssignment
		case partitions < 1:
			refusal = kerr.InvalidPartitions
		case replicas < 1 || replicas > len(c.broker.knownBrokers()):
			refusal = kerr.InvalidReplicationFactor
		}
		settings := map[string]string{}
		for _, setting := range t.Configs {
			settings[setting.Name] = text(setting.Value)
		}
		out := kmsg.CreateTopicsResponseTopic{Topic: t.Topic, NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}
		out.ErrorCode, out.ErrorMessage = c.change(t.Topic, refusal, req.ValidateOnly, func() error {
			return c.cluster.createTopic(t.Topic, partitions, replicas, settings)
		})
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (c *Cluster) needTopic(name string) *kerr.Error {
	if c.topics[name] == nil {
		return kerr.UnknownTopicOrPartition
	}
	return nil
}

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	resp := &kmsg.DeleteTopicsResponse{}
	for _, name := range req.TopicNames {
		out := kmsg.DeleteTopicsResponseTopic{Topic: &name}
		out.ErrorCode, out.ErrorMessage = c.change(name, c.cluster.needTopic(name), false, func() error { return c.cluster.deleteTopic(name) })
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := &kmsg.CreatePartitionsResponse{}
	for _, t := range req.Topics {
		refusal := c.cluster.needTopic(t.Topic)
		if refusal == nil && int(t.Count) <= len(c.cluster.topics[t.Topic].partitions) {
			refusal = kerr.InvalidPartitions
		}
		out := kmsg.CreatePartitionsResponseTopic{Topic: t.Topic}
		out.ErrorCode, out.ErrorMessage = c.change(t.Topic, refusal, req.ValidateOnly, func() error {
			return c.cluster.growTopic(t.Topic, int(t.Count))
		})
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := &kmsg.DescribeConfigsResponse{}
	for _, want := range req.Resources {
		var all, own map[string]string
		err := c.refusalOf(want.ResourceName, wholeTopic)
		switch want.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			err = cmp.Or(err, c.cluster.needTopic(want.ResourceName))
			all, own = maps.Clone(topicDefaults), c.cluster.settings(want.ResourceName)
			maps.Copy(all, own)
		case kmsg.ConfigResourceTypeBroker:
			all = maps.Clone(brokerDefaults)
			all["offsets.retention.minutes"] = map[Era]string{Kafka11: "1440", Kafka39: "10080"}[c.cluster.opts.Era]
		default:
			err = kerr.InvalidRequest
		}
		out := kmsg.DescribeConfigsResponseResource{ErrorCode: code(err), ResourceType: want.ResourceType, ResourceName: want.ResourceName}
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if err != nil || len(want.ConfigNames) > 0 && !slices.Contains(want.ConfigNames, name) {
				continue
			}
			setting := kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: kmsg.StringPtr(all[name]), Source: kmsg.ConfigSourceDynamicTopicConfig}
			if _, set := own[name]; !set {
				setting.IsDefault, setting.Source = true, kmsg.ConfigSourceDefaultConfig
			}
			out.Configs = append(out.Configs, setting)
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}
