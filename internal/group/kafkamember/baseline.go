package kafkamember

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// baseline maps each topic to the number of partitions it had when the group
// began to read it. Partitions from that number on count as added.
//
// A member starts from what it sees itself and lowers that by what others saw
// earlier. Living members tell it through the leader, in the user data of
// subscriptions and assignments. Past ones left it beside their offsets, which
// covers a restart and a leader that is another client.
type baseline map[string]int32

const (
	metadataPrefix = "zkconsumer:baseline="
	// witnesses is how many of a topic's partitions are asked for the baseline.
	// Every commit carries it, and the lowest partitions are the oldest.
	witnesses = 16
)

// lower takes over the smaller numbers of other, for the topics in b.
func (b baseline) lower(other baseline) {
	for topic, n := range other {
		if own, ok := b[topic]; ok && n >= 0 && n < own {
			b[topic] = n
		}
	}
}

// learn is lower, but also takes over the topics that b lacks: a member can be
// given partitions of a topic that its own broker could not describe.
func (b baseline) learn(other baseline) {
	for topic, n := range other {
		if own, ok := b[topic]; n >= 0 && (!ok || n < own) {
			b[topic] = n
		}
	}
}

func (b baseline) added(tp kafka.TopicPartition) bool {
	n, ok := b[tp.Topic]
	return ok && tp.Partition >= n
}

// metadata is the text to commit beside an offset of topic.
func (b baseline) metadata(topic string) string {
	n, ok := b[topic]
	if !ok {
		return ""
	}
	return metadataPrefix + strconv.Itoa(int(n))
}

// updateBaseline brings the baseline up to date with a view, and returns a copy.
func (m *Member) updateBaseline(v view) baseline {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, ids := baseline{}, map[string][16]byte{}
	for topic := range v.streams {
		ids[topic] = cmp.Or(v.ids[topic], m.topicIDs[topic])
		count, described := v.counts[topic]
		old, known := m.baseline[topic]
		switch {
		case m.topicIDs[topic] != [16]byte{} && m.topicIDs[topic] != ids[topic]:
			next[topic] = 0 // it has been created again
		case known && described:
			next[topic] = min(old, int32(count)) // fewer means that it was deleted
		case known:
			next[topic] = old
		case v.sub == m.baselineFor && v.sub.Pattern != group.Static:
			next[topic] = 0 // it has appeared under a running wildcard
		case described:
			next[topic] = int32(count)
		}
	}
	m.baseline, m.baselineFor, m.topicIDs = next, v.sub, ids
	return maps.Clone(next)
}

// loadBaseline lowers the baseline by what past members stored, once per
// generation. It looks for a seal on every subscribed topic, because partitions
// and topics that are newer than the rollback have none.
func (m *Member) loadBaseline(ctx context.Context, g *generation) error {
	m.mu.Lock()
	own := baseline{}
	if !g.baselineLoaded {
		for topic := range g.view.streams {
			if g.view.counts[topic] > 0 {
				own[topic] = 0
			}
		}
		for _, tp := range g.partitions {
			own[tp.Topic] = m.baseline[tp.Topic]
		}
	}
	m.mu.Unlock()
	stored, err := storedBaseline(ctx, m.cluster, m.opts.GroupID, own)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.baseline.learn(stored)
	g.baselineLoaded = true
	return nil
}

// storedBaseline reads what commits say about the topics in own, asking at
// least each one's first partition. It fails if it finds the seal of a rollback.
func storedBaseline(ctx context.Context, cluster *broker.Cluster, groupID string, own baseline) (baseline, error) {
	var partitions []kafka.TopicPartition
	for topic, n := range own {
		for p := range min(max(n, 1), witnesses) {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	entries, err := kafkaoffsets.Inspect(ctx, cluster, groupID, partitions)
	if kafkaoffsets.Sealed(entries) {
		return nil, kafkaoffsets.ErrSealed
	}
	if err != nil && !permanent(err) {
		return nil, err
	}
	// A lasting error is about single topics, and comes up again when their
	// offsets are read; it must not hold up the rest.
	stored := baseline{}
	for tp, entry := range entries {
		text, ours := strings.CutPrefix(entry.Metadata, metadataPrefix)
		n, err := strconv.ParseInt(text, 10, 32)
		if seen, ok := stored[tp.Topic]; ours && err == nil && (!ok || int32(n) < seen) {
			stored[tp.Topic] = int32(n)
		}
	}
	return stored, nil
}
