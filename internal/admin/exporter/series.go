package exporter

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// page is text in Prometheus's format. It is written once for each reading, where
// a registry would build several hundred thousand objects for each scrape.
type page struct {
	bytes.Buffer
	name string // of the family that is being written
}

func (p *page) family(name, kind, help string) {
	p.name = name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func (p *page) gauge(name, help string) { p.family(name, "gauge", help) }

// sample takes the labels as pairs of a name and a value.
func (p *page) sample(value float64, labels ...string) {
	line := append(p.AvailableBuffer(), p.name...)
	for i := 0; i < len(labels); i += 2 {
		line = append(append(line, "{,"[min(i, 1)]), labels[i]...)
		line = append(appendLabel(append(line, `="`...), labels[i+1]), '"')
	}
	if len(labels) > 0 {
		line = append(line, '}')
	}
	p.Write(append(strconv.AppendFloat(append(line, ' '), value, 'f', -1, 64), '\n'))
}

// appendLabel shows what is not printable as a Go escape, as the tables do. One
// byte that is not UTF-8 would make Prometheus refuse the whole page.
func appendLabel(dst []byte, text string) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch char := text[:size]; {
		case r == '"', r == '\\':
			dst = append(dst, '\\', byte(r))
		case unicode.IsPrint(r) && utf8.ValidString(char):
			dst = append(dst, char...)
		default:
			dst = append(append(dst, '\\'), strings.Trim(strconv.Quote(char), `"`)...)
		}
		text = text[size:]
	}
	return dst
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func number(n int32) string { return strconv.Itoa(int(n)) }

// addTopics writes kafka_exporter's series about brokers and topics.
func (p *page) addTopics(layout topicadmin.Layout, bounds map[kafka.TopicPartition]groupview.Bounds) {
	p.gauge("kafka_brokers", "Number of live brokers.")
	p.sample(float64(len(layout.Brokers)))
	p.gauge("kafka_broker_info", "A live broker.")
	for _, b := range layout.Brokers {
		p.sample(1, "address", b.Addr, "id", number(b.ID))
	}
	p.gauge("kafka_topic_partitions", "Number of partitions of the topic.")
	for _, t := range layout.Topics {
		p.sample(float64(len(t.Partitions)), "topic", t.Name)
	}
	type partition struct {
		topicadmin.Partition
		groupview.Bounds
	}
	for _, series := range []struct {
		name, help string
		ofLog      bool
		value      func(partition) float64
	}{
		{"current_offset", "End of the partition's log.", true, func(p partition) float64 { return float64(p.End) }},
		{"oldest_offset", "Start of the partition's log.", true, func(p partition) float64 { return float64(p.Start) }},
		{"leader", "Id of the partition's leader, or -1.", false, func(p partition) float64 { return float64(p.Leader) }},
		{"leader_is_preferred", "1 if the first replica leads.", false, func(p partition) float64 { return flag(len(p.Replicas) > 0 && p.Replicas[0] == p.Leader) }},
		{"replicas", "Number of replicas.", false, func(p partition) float64 { return float64(len(p.Replicas)) }},
		{"in_sync_replica", "Number of replicas that are in sync.", false, func(p partition) float64 { return float64(len(p.ISR)) }},
		{"under_replicated_partition", "1 if a replica is out of sync.", false, func(p partition) float64 { return flag(p.UnderReplicated()) }},
	} {
		p.gauge("kafka_topic_partition_"+series.name, series.help)
		for _, t := range layout.Topics {
			for _, own := range t.Partitions {
				if b, known := bounds[kafka.TopicPartition{Topic: t.Name, Partition: own.ID}]; known || !series.ofLog {
					p.sample(series.value(partition{own, b}), "partition", number(own.ID), "topic", t.Name)
				}
			}
		}
	}
}

// addOffsets writes kafka_exporter's series about groups. A figure that is not
// known is left out, and so is a sum that would lack it.
func (p *page) addOffsets(r *fleet.Report) {
	for _, series := range []struct {
		name, help string
		value      func(fleet.Offset) (int64, bool)
	}{
		{"kafka_consumergroup_current_offset", "The group's committed offset", func(o fleet.Offset) (int64, bool) { return o.Value, true }},
		{"kafka_consumergroup_lag", "Messages that the group has yet to read", func(o fleet.Offset) (int64, bool) {
			b, known := r.Bounds[o.TopicPartition]
			lag, _ := b.Unread(o.Value)
			return max(lag, 0), known
		}},
	} {
		each := func(visit func(group string, o fleet.Offset, lastOfTopic bool)) {
			for _, s := range r.Groups {
				for i, o := range s.Offsets {
					if s.Source.Kafka.Err == nil {
						visit(s.Group, o, i+1 == len(s.Offsets) || s.Offsets[i+1].Topic != o.Topic)
					}
				}
			}
		}
		p.gauge(series.name, series.help+".")
		each(func(group string, o fleet.Offset, _ bool) {
			if value, known := series.value(o); known {
				p.sample(float64(value), "consumergroup", group, "partition", number(o.Partition), "topic", o.Topic)
			}
		})
		p.gauge(series.name+"_sum", series.help+", summed over the topic's partitions.")
		sum, whole := int64(0), true
		each(func(group string, o fleet.Offset, lastOfTopic bool) {
			value, known := series.value(o)
			if sum, whole = sum+value, whole && known; lastOfTopic {
				if whole {
					p.sample(float64(sum), "consumergroup", group, "topic", o.Topic)
				}
				sum, whole = 0, true
			}
		})
	}
}

func (p *page) addGroups(r *fleet.Report) {
	p.gauge("kafka_consumergroup_members", "Number of members, in ZooKeeper or under the coordinator.")
	for _, s := range r.Groups {
		p.sample(float64(s.Members), "consumergroup", s.Group)
	}
	p.gauge("zkconsumer_group_verdict", "1 for the group's present verdict, and 0 for the others.")
	for _, s := range r.Groups {
		for _, verdict := range fleet.Verdicts() {
			p.sample(flag(s.Verdict == verdict), "consumergroup", s.Group, "verdict", string(verdict))
		}
	}
	p.gauge("zkconsumer_group_info", "What runs the group, where it lives, and its next step off ZooKeeper.")
	for _, s := range r.Groups {
		p.sample(1, "consumergroup", s.Group, "kind", string(s.Kind), "membership", s.Membership, "next", s.Next, "store", s.Store)
	}
	p.gauge("zkconsumer_group_lag", "Messages that the group has yet to read, in the topics that it still reads.")
	for _, s := range r.Groups {
		if s.Lag != nil {
			p.sample(float64(*s.Lag), "consumergroup", s.Group)
		}
	}
	p.gauge("zkconsumer_group_lost_messages", "Unread messages that retention has deleted.")
	for _, s := range r.Groups {
		if s.Lag != nil {
			p.sample(float64(s.Lost), "consumergroup", s.Group)
		}
	}
	p.gauge("zkconsumer_group_last_commit_timestamp_seconds", "When the group last committed.")
	for _, s := range r.Groups {
		if s.LastCommit != nil {
			p.sample(float64(s.LastCommit.Unix()), "consumergroup", s.Group)
		}
	}
}
