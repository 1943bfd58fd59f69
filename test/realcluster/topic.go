package realcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

// Topic describes a topic. Partition p is first led by broker p modulo the
// number of brokers, with replicas on the brokers after it.
type Topic struct {
	Name        string
	Partitions  int // 0 means 1
	Replication int // 0 means 1
	Config      map[string]string
	// Shift moves every replica this many brokers on.
	Shift int
}

// CreateTopic returns once every partition has a leader that serves it.
func (c *Cluster) CreateTopic(ctx context.Context, t Topic) error {
	t.Partitions, t.Replication = max(t.Partitions, 1), max(t.Replication, 1)
	if err := c.createTopic(t); err != nil {
		return fmt.Errorf("create topic %s: %w", t.Name, err)
	}
	_, err := c.waitLeaders(ctx, t.Name, t.Partitions)
	return err
}

func (c *Cluster) createTopic(t Topic) error {
	if t.Replication > len(c.Brokers) {
		return fmt.Errorf("%d replicas, but %d brokers", t.Replication, len(c.Brokers))
	}
	assignment := c.assignment(0, t.Partitions, t.Replication, t.Shift)
	if c.Version.AtLeast(Kafka28) {
		detail := &sarama.TopicDetail{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment, ConfigEntries: map[string]*string{}}
		for key, value := range t.Config {
			detail.ConfigEntries[key] = &value
		}
		return c.admin(func(a sarama.ClusterAdmin) error { return a.CreateTopic(t.Name, detail, false) })
	}
	if _, err := c.Znodes().Get("/brokers/topics/" + t.Name); err == nil {
		return sarama.ErrTopicAlreadyExists
	}
	config := map[string]string{}
	maps.Copy(config, t.Config)
	return errors.Join(putVersioned(c, "/config/topics/"+t.Name, "config", config),
		putVersioned(c, "/brokers/topics/"+t.Name, "partitions", assignment))
}

// GrowTopic raises a topic's partition count to total and waits for the leaders.
func (c *Cluster) GrowTopic(ctx context.Context, topic string, total int) error {
	partitions, err := c.waitLeaders(ctx, topic, 1)
	if err != nil {
		return err
	}
	have := len(partitions)
	if total <= have {
		return fmt.Errorf("cannot grow topic %s from %d partitions to %d", topic, have, total)
	}
	assignment := c.assignment(have, total, len(partitions[0].Replicas), 0)
	if c.Version.AtLeast(Kafka28) {
		var added [][]int32
		for _, p := range slices.Sorted(maps.Keys(assignment)) {
			added = append(added, assignment[p])
		}
		err = c.admin(func(a sarama.ClusterAdmin) error { return a.CreatePartitions(topic, int32(total), added, false) })
	} else {
		for _, p := range partitions {
			assignment[p.ID] = p.Replicas
		}
		err = putVersioned(c, "/brokers/topics/"+topic, "partitions", assignment)
	}
	if err != nil {
		return fmt.Errorf("grow topic %s: %w", topic, err)
	}
	_, err = c.waitLeaders(ctx, topic, total)
	return err
}

func (c *Cluster) assignment(from, to, replication, shift int) map[int32][]int32 {
	assignment := map[int32][]int32{}
	for p := from; p < to; p++ {
		for r := range replication {
			assignment[int32(p)] = append(assignment[int32(p)], int32((p+r+shift)%len(c.Brokers)))
		}
	}
	return assignment
}

func putVersioned[K comparable, V any](c *Cluster, path, key string, value map[K]V) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Znodes().Put(path, fmt.Sprintf(`{"version":1,%q:%s}`, key, data))
}

func (c *Cluster) admin(f func(sarama.ClusterAdmin) error) error {
	config := c.SaramaConfig()
	config.Admin.Timeout = config.Net.ReadTimeout
	admin, err := sarama.NewClusterAdmin(c.Addrs(), config)
	if err != nil {
		return err
	}
	defer admin.Close()
	return f(admin)
}

// Leaders waits until each partition of a topic has a running leader on which
// all running brokers agree, and returns them by partition.
func (c *Cluster) Leaders(ctx context.Context, topic string) ([]*Broker, error) {
	partitions, err := c.waitLeaders(ctx, topic, 1)
	if err != nil {
		return nil, err
	}
	leaders := make([]*Broker, len(partitions))
	for i, p := range partitions {
		leaders[i] = c.Brokers[p.Leader]
	}
	return leaders, nil
}

// WaitInSync waits until all replicas of a topic are in sync, so that the next
// broker can be taken down without loss.
func (c *Cluster) WaitInSync(ctx context.Context, topic string) error {
	return await(ctx, "the replicas of "+topic, func() error {
		partitions, err := c.partitions(topic)
		for _, p := range partitions {
			if !c.kraft() { // the metadata of old brokers misses changes to the set
				if p.Isr, err = c.storedInSync(topic, p.ID); err != nil {
					return err
				}
			}
			if len(p.Isr) < len(p.Replicas) {
				return fmt.Errorf("partition %d has %v of %v in sync", p.ID, p.Isr, p.Replicas)
			}
		}
		return err
	})
}

func (c *Cluster) storedInSync(topic string, partition int32) ([]int32, error) {
	data, err := c.Znodes().Get(fmt.Sprintf("/brokers/topics/%s/partitions/%d/state", topic, partition))
	if err != nil {
		return nil, err
	}
	var state struct{ ISR []int32 }
	err = json.Unmarshal([]byte(data), &state)
	return state.ISR, err
}

// EndOffsets returns the high watermark of each partition of a topic.
func (c *Cluster) EndOffsets(ctx context.Context, topic string) (ends map[int32]int64, err error) {
	err = await(ctx, "the end offsets of "+topic, func() error {
		partitions, err := c.partitions(topic)
		if err == nil {
			ends, err = c.endOffsets(topic, partitions)
		}
		return err
	})
	return ends, err
}

func (c *Cluster) waitLeaders(ctx context.Context, topic string, atLeast int) (partitions []*sarama.PartitionMetadata, err error) {
	err = await(ctx, "the leaders of "+topic, func() error {
		if partitions, err = c.partitions(topic); err != nil {
			return err
		}
		if len(partitions) < atLeast {
			return fmt.Errorf("%d of %d partitions exist", len(partitions), atLeast)
		}
		_, err = c.endOffsets(topic, partitions) // metadata can run ahead of the leader
		return err
	})
	return partitions, err
}

// partitions returns a topic's metadata in order, if all running brokers agree
// on its leaders.
func (c *Cluster) partitions(topic string) ([]*sarama.PartitionMetadata, error) {
	var agreed []*sarama.PartitionMetadata
	for _, b := range c.Brokers {
		if !b.Running() {
			continue
		}
		metadata, err := b.metadata()
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(metadata.Topics, func(t *sarama.TopicMetadata) bool { return t.Name == topic })
		if i < 0 || len(metadata.Topics[i].Partitions) == 0 {
			return nil, fmt.Errorf("broker %d does not know the topic", b.ID)
		}
		view := metadata.Topics[i].Partitions
		slices.SortFunc(view, func(a, b *sarama.PartitionMetadata) int { return int(a.ID - b.ID) })
		if agreed != nil && !slices.EqualFunc(agreed, view, func(a, b *sarama.PartitionMetadata) bool { return a.Leader == b.Leader }) {
			return nil, errors.New("the brokers disagree")
		}
		agreed = view
	}
	if agreed == nil {
		return nil, errors.New("no broker is running")
	}
	for i, p := range agreed {
		if int(p.ID) != i || p.Leader < 0 || int(p.Leader) >= len(c.Brokers) || !c.Brokers[p.Leader].Running() {
			return nil, fmt.Errorf("partition %d has no running leader", i)
		}
	}
	return agreed, nil
}

func (c *Cluster) endOffsets(topic string, partitions []*sarama.PartitionMetadata) (map[int32]int64, error) {
	led := map[int32][]int32{}
	for _, p := range partitions {
		led[p.Leader] = append(led[p.Leader], p.ID)
	}
	ends := map[int32]int64{}
	for leader, ids := range led {
		request := &sarama.OffsetRequest{}
		if c.Version.AtLeast(Kafka010) {
			request.Version = 1
		}
		for _, id := range ids {
			request.AddBlock(topic, id, sarama.OffsetNewest, 1)
		}
		err := c.Brokers[leader].call(func(conn *sarama.Broker) error {
			response, err := conn.GetAvailableOffsets(request)
			if err != nil {
				return err
			}
			for _, id := range ids {
				block := response.GetBlock(topic, id)
				if block == nil || !errors.Is(block.Err, sarama.ErrNoError) || len(block.Offsets) == 0 {
					return fmt.Errorf("broker %d does not serve partition %d: %+v", leader, id, block)
				}
				ends[id] = block.Offsets[0]
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return ends, nil
}
