package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	policyKey        = "cleanup.policy"
	maxBytesKey      = "max.message.bytes"
	timestampTypeKey = "message.timestamp.type"
	// copyOverhead is more than a batch and an origin add to a message.
	copyOverhead = 1024
)

// keptSettings say which messages a topic holds, and for how long. The others
// are about a cluster's disks and replicas.
var keptSettings = []string{
	policyKey, "retention.ms", "retention.bytes", "delete.retention.ms",
	"min.cleanable.dirty.ratio", "min.compaction.lag.ms", "max.compaction.lag.ms",
}

// prepareTopics gives the target the source's topics, with as many partitions.
func (m *Mirror) prepareTopics(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	// The target comes first, so that no peer can have grown it beyond what we read.
	there, err := m.target.partitionCounts(ctx, topics)
	if err != nil {
		return err
	}
	here, err := m.source.partitionCounts(ctx, topics)
	if err != nil {
		return err
	}
	maps.DeleteFunc(here, func(topic string, n int) bool { return n == there[topic] && m.matched[topic] > 0 })
	if len(here) == 0 {
		return nil
	}
	settings, complete, err := m.source.topicSettings(ctx, topicsOf(here))
	if err != nil {
		return err
	}
	// Nothing is created while a topic that exists stands in the way.
	if err := m.checkExisting(ctx, here, there); err != nil {
		return err
	}
	var created []string
	for _, topic := range topicsOf(here) {
		switch {
		case there[topic] == 0:
			created, err = append(created, topic), m.createTopic(ctx, topic, here[topic], settings[topic])
		case there[topic] < here[topic]:
			err = m.growTopic(ctx, topic, here[topic])
		}
		if err != nil {
			return m.target.blame(err)
		}
	}
	if !complete && len(created) > 0 {
		m.opts.Note("The source's brokers do not tell their defaults, so only a topic's own settings in ZooKeeper are copied. " +
			"If log.cleanup.policy or log.retention.* differ on the target, set them on its topics.")
	}
	return m.awaitTopics(ctx, here, settings)
}

// topicSettings reports whether the result has the brokers' defaults too.
func (c *cluster) topicSettings(ctx context.Context, topics []string) (_ map[string]map[string]string, complete bool, _ error) {
	settings, err := topicadmin.Settings(ctx, c.brokers, topics)
	if !errors.Is(err, broker.ErrUnsupported) {
		return settings, true, c.blame(err)
	}
	zk, err := c.zooKeeper(ctx)
	if zk == nil {
		return settings, false, c.blame(err)
	}
	described, err := topicadmin.FromZooKeeper(ctx, zk, topics)
	for _, t := range described {
		settings[t.Name] = t.Config
	}
	return settings, false, c.blame(err)
}

// checkExisting refuses target topics that hold other data or have other
// partitions. Fewer are in order if the topic was mirrored before it grew.
func (m *Mirror) checkExisting(ctx context.Context, here, there map[string]int) error {
	var unseen []kafka.TopicPartition
	for _, topic := range topicsOf(here) {
		if there[topic] > here[topic] {
			return errPartitions(topic, here[topic], there[topic])
		}
		if m.matched[topic] == 0 {
			unseen = append(unseen, partitionsOf(map[string]int{topic: there[topic]})...)
		}
	}
	for _, topic := range topicsIn(unseen) { // a peer may have only just created it
		if err := topicadmin.AwaitLeaders(ctx, m.target.brokers, topic, there[topic]); err != nil {
			return m.target.blame(err)
		}
	}
	all, err := m.survey(ctx, unseen)
	if err != nil {
		return err
	}
	mirrored := map[string]bool{}
	for _, tp := range unseen {
		if s := all[tp]; s.foreign != nil {
			return errForeign(tp, s.foreign.offset)
		} else if s.last != nil {
			mirrored[tp.Topic] = true
		}
	}
	for _, topic := range topicsIn(unseen) {
		if there[topic] == here[topic] || mirrored[topic] {
			continue
		}
		g, err := m.source.readGroup(ctx, m.group)
		if err != nil {
			return err
		}
		if !slices.Contains(g.topics(), topic) {
			return errPartitions(topic, here[topic], there[topic])
		}
	}
	return nil
}

func errPartitions(topic string, here, there int) error {
	return permanent(fmt.Errorf("the topic '%s' has %d partitions on the source and %d on the target, and a message must keep its partition. "+
		"Leave the topic out, or delete it on the target for the mirror to create", topic, here, there))
}

func (m *Mirror) createTopic(ctx context.Context, topic string, partitions int, source map[string]string) error {
	t := znodes.NewTopic{Name: topic, Partitions: partitions, ReplicationFactor: m.opts.ReplicationFactor, Config: map[string]string{}}
	if t.ReplicationFactor == 0 {
		layout, err := topicadmin.ReadLayout(ctx, m.target.brokers, false)
		if err != nil {
			return err
		}
		t.ReplicationFactor = min(3, len(layout.Brokers))
	}
	for _, key := range keptSettings {
		if value := source[key]; value != "" {
			t.Config[key] = value
		}
	}
	// Where the source does not tell its limit, its consumers must allow for it.
	limit, _ := strconv.Atoi(source[maxBytesKey])
	t.Config[maxBytesKey] = strconv.Itoa(min(cmp.Or(limit, m.source.settings.FetchPartitionBytes), math.MaxInt32-copyOverhead) + copyOverhead)
	t.Config[timestampTypeKey] = "CreateTime"
	// From Kafka 4 on, the default refuses a timestamp that is an hour ahead.
	const aheadKey = "message.timestamp.after.max.ms"
	t.Config[aheadKey] = cmp.Or(source[aheadKey], strconv.FormatInt(math.MaxInt64, 10))
	for {
		err := topicadmin.Create(ctx, m.target.brokers, t)
		code, _ := errors.AsType[kafka.Code](err)
		switch unknown := unknownSetting(err, t.Config); {
		case err == nil:
			m.opts.Note(fmt.Sprintf("Created the topic '%s' on the target (partitions: %d, replicas: %d).", topic, partitions, t.ReplicationFactor))
			return nil
		case errors.Is(err, znodes.ErrTopicExists):
			return nil
		case unknown != "":
			if delete(t.Config, unknown); unknown != aheadKey {
				m.opts.Note(fmt.Sprintf("The target does not know the setting %s, so the topic '%s' goes without it.", unknown, topic))
			}
		case code == kafka.InvalidConfig, code == kafka.PolicyViolation, code == kafka.InvalidPartitions, code == kafka.InvalidTopic,
			code == kafka.InvalidReplicationFactor && m.opts.ReplicationFactor > 0:
			return permanent(fmt.Errorf("%w; see --replication-factor, or create the topic yourself (partitions: %d)", err, partitions))
		default:
			return err
		}
	}
}

// unknownSetting returns the setting that a broker says it has never heard of.
func unknownSetting(err error, settings map[string]string) string {
	for key := range settings {
		if errors.Is(err, kafka.InvalidConfig) && strings.Contains(err.Error(), "Unknown") && strings.Contains(err.Error(), " "+key) {
			return key
		}
	}
	return ""
}

func (m *Mirror) growTopic(ctx context.Context, topic string, partitions int) error {
	switch err := topicadmin.Grow(ctx, m.target.brokers, topic, partitions); {
	case err == nil:
		m.opts.Note(fmt.Sprintf("The topic '%s' now has %d partitions on the target too.", topic, partitions))
	case errors.Is(err, broker.ErrUnsupported):
		return permanent(fmt.Errorf("%w; add them with kafka-topics.sh", err))
	case !errors.Is(err, kafka.InvalidPartitions): // a peer was quicker
		return err
	}
	return nil
}

// awaitTopics waits until the target serves the topics, and notes them as matched.
func (m *Mirror) awaitTopics(ctx context.Context, counts map[string]int, source map[string]map[string]string) error {
	for topic, n := range counts {
		if err := topicadmin.AwaitLeaders(ctx, m.target.brokers, topic, n); err != nil {
			return m.target.blame(err)
		}
	}
	there, err := m.target.partitionCounts(ctx, topicsOf(counts))
	if err != nil {
		return err
	}
	target, _, err := m.target.topicSettings(ctx, topicsOf(counts))
	if err != nil {
		return err
	}
	for _, topic := range topicsOf(counts) {
		if there[topic] > counts[topic] { // the next try tells whether the source has grown too
			return fmt.Errorf("the topic '%s' has just got %d partitions on the target", topic, there[topic])
		}
		if m.matched[topic] == 0 {
			for _, risk := range risks(source[topic], target[topic]) {
				m.opts.Report(fmt.Errorf("the topic '%s' %s", topic, risk))
			}
		}
		limit, _ := strconv.Atoi(target[topic][maxBytesKey])
		m.matched[topic] = min(cmp.Or(limit, maxBatchBytes), cmp.Or(m.opts.BatchBytes, maxBatchBytes), maxBatchBytes)
	}
	return nil
}

// risks names the settings by which a target topic keeps less than its source.
func risks(source, target map[string]string) (found []string) {
	if target[timestampTypeKey] == "LogAppendTime" {
		found = append(found, "has "+timestampTypeKey+"=LogAppendTime on the target, so the copies lose their timestamps")
	}
	here, there := cmp.Or(source[policyKey], "delete"), cmp.Or(target[policyKey], "delete")
	for policy := range strings.SplitSeq(there, ",") {
		if !strings.Contains(here, strings.TrimSpace(policy)) {
			found = append(found, fmt.Sprintf("has %s=%s on the target and %s on the source, so the target may drop messages that the source keeps", policyKey, there, here))
		}
	}
	for _, key := range []string{"retention.ms", "retention.bytes"} {
		kept, err := strconv.ParseInt(source[key], 10, 64)
		limit, _ := strconv.ParseInt(target[key], 10, 64)
		if err == nil && strings.Contains(there, "delete") && limit > 0 && (kept < 0 || limit < kept) {
			found = append(found, fmt.Sprintf("has %s=%d on the target and %d on the source, so the target drops messages sooner", key, limit, kept))
		}
	}
	return found
}
