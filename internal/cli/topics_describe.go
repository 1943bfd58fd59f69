package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
)

func (f *topicsFlags) describeTopics(ctx context.Context, w io.Writer, c *connection) error {
	names, err := f.chosen(ctx, c)
	if err != nil {
		return err
	}
	if len(names) == 0 && f.topic.Name != "" && !f.ifExists {
		return fmt.Errorf("no topic matches %q", f.topic.Name)
	}
	var topics []topicadmin.Topic
	if c.zk != nil {
		topics, err = topicadmin.FromZooKeeper(ctx, c.zk, names)
	} else if topics, err = topicadmin.FromBrokers(ctx, c.brokers, names); err == nil && len(topics) > 0 && topics[0].Config == nil {
		notef(f.cmd, "zkconsumer: note: brokers before Kafka 0.11 do not tell a topic's settings; --zookeeper shows them")
	}
	out := bufio.NewWriter(w)
	troubleOnly := f.unavailable || f.underReplicated
	for _, t := range topics {
		if troubleOnly {
			t.Partitions = slices.DeleteFunc(t.Partitions, func(p topicadmin.Partition) bool {
				return (p.Available || !f.unavailable) && (!p.UnderReplicated() || !f.underReplicated)
			})
		}
		switch {
		case len(t.Partitions) == 0, f.withOverrides && len(t.Config) == 0:
		case f.asJSON:
			err = errors.Join(err, printJSON(out, t))
		default:
			printTopic(out, t, !troubleOnly, troubleOnly || !f.withOverrides)
		}
	}
	return errors.Join(err, out.Flush())
}

// printTopic writes the lines of kafka-topics, from 0.8.2 to 1.1.
func printTopic(out *bufio.Writer, t topicadmin.Topic, heading, partitions bool) {
	if heading {
		var settings []string
		for _, key := range slices.Sorted(maps.Keys(t.Config)) {
			settings = append(settings, key+"="+t.Config[key])
		}
		fmt.Fprintf(out, "Topic:%s\tPartitionCount:%d\tReplicationFactor:%d\tConfigs:%s\n",
			safe(t.Name), len(t.Partitions), len(t.Partitions[0].Replicas), safe(strings.Join(settings, ",")))
	}
	if !partitions {
		return
	}
	for _, p := range t.Partitions {
		fmt.Fprintf(out, "\tTopic: %s\tPartition: %d\tLeader: %d\tReplicas: %s\tIsr: %s\n",
			safe(t.Name), p.ID, p.Leader, joinNumbers(p.Replicas), joinNumbers(p.ISR))
	}
}

func joinNumbers(numbers []int32) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(int(n))
	}
	return strings.Join(texts, ",")
}
