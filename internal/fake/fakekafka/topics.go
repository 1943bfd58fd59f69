package fakekafka

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// topic is one life of a topic.
type topic struct {
	name       string
	id         [16]byte
	partitions map[int32]*partition
}

// partition returns nil if there is none, or no topic.
func (t *topic) partition(id int32) *partition {
	if t == nil {
		return nil
	}
	return t.partitions[id]
}

func (t *topic) ids() []int32 {
	if t == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(t.partitions))
}

// clone returns a copy that later changes do not reach.
func (t *topic) clone() *topic {
	frozen := &topic{name: t.name, id: t.id, partitions: map[int32]*partition{}}
	for id, p := range t.partitions {
		copied := *p
		copied.log, copied.epochs = slices.Clone(p.log), slices.Clone(p.epochs)
		frozen.partitions[id] = &copied
	}
	return frozen
}

// Partitions returns a topic's partitions in order; none if it does not exist.
func (c *Cluster) Partitions(topic string) []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.topics[topic].ids()
}

// CreateTopic creates a topic with a replica of each partition on every broker
// and the leaders spread evenly.
func (c *Cluster) CreateTopic(topic string, partitions int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.createTopic(topic, partitions, len(c.brokers), nil)
}

// GrowTopic adds partitions to a topic until it has the given number.
func (c *Cluster) GrowTopic(topic string, partitions int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.growTopic(topic, partitions)
}

// DeleteTopic removes a topic and its znodes. Except in 0.8, the offsets that
// groups keep for it in Kafka go with it. Those in ZooKeeper always stay.
func (c *Cluster) DeleteTopic(topic string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deleteTopic(topic)
}

// RecreateTopic is DeleteTopic and CreateTopic, with no request served between.
func (c *Cluster) RecreateTopic(topic string, partitions int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := checkTopic(topic, partitions); err != nil {
		return err
	}
	if err := c.deleteTopic(topic); err != nil {
		return err
	}
	return c.createTopic(topic, partitions, len(c.brokers), nil)
}

func checkTopic(name string, partitions int) error {
	return znodes.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1}.Check()
}

// configNode is a topic's own settings, as its znode has them.
type configNode struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
}

func (c *Cluster) createTopic(name string, partitions, replicas int, settings map[string]string) error {
	if err := checkTopic(name, partitions); err != nil {
		return err
	}
	if c.topics[name] != nil {
		return fmt.Errorf("topic %q already exists", name)
	}
	node := configNode{Version: 1, Config: map[string]string{}}
	maps.Copy(node.Config, settings)
	data, _ := json.Marshal(node) // this type cannot fail
	if err := c.zk.Put(znodes.TopicConfigPath(name), data); err != nil {
		return err
	}
	return c.resize(c.newTopic(name), partitions, replicas)
}

func (c *Cluster) newTopic(name string) *topic {
	t := &topic{name: name, id: [16]byte{0x7a}, partitions: map[int32]*partition{}}
	binary.BigEndian.PutUint64(t.id[8:], uint64(c.nextID()))
	c.topics[name] = t
	return t
}

// settings returns those that a topic was given; none if its znode is bad.
func (c *Cluster) settings(topic string) map[string]string {
	var node configNode
	if data, _ := c.zk.Get(znodes.TopicConfigPath(topic)); json.Unmarshal(data, &node) != nil {
		return nil
	}
	return node.Config
}

func (c *Cluster) growTopic(name string, partitions int) error {
	t := c.topics[name]
	switch have := t.ids(); {
	case len(have) == 0:
		return fmt.Errorf("topic %q does not exist", name)
	case partitions <= len(have):
		return fmt.Errorf("topic %q has %d partitions and cannot grow to %d", name, len(have), partitions)
	default:
		return c.resize(t, partitions, min(len(t.partitions[have[0]].replicas), len(c.brokers)))
	}
}

func (c *Cluster) resize(t *topic, partitions, replicas int) error {
	node := znodes.Topic{}
	for id := range int32(partitions) {
		if p := t.partitions[id]; p != nil {
			node[id] = p.replicas
			continue
		}
		for i := range replicas {
			node[id] = append(node[id], c.brokers[(int(id)+i)%len(c.brokers)].id)
		}
	}
	data := znodes.EncodeTopic(node)
	if c.opts.Era == Kafka39 {
		data = fmt.Appendf(nil, `{"topic_id":%q,%s`, base64.RawURLEncoding.EncodeToString(t.id[:]), data[1:])
	}
	if err := c.zk.Put(znodes.TopicPath(t.name), data); err != nil {
		return err
	}
	return c.load(t.name)
}

func (c *Cluster) deleteTopic(name string) error {
	if c.topics[name] == nil || name == offsetsTopic {
		return fmt.Errorf("topic %q does not exist", name)
	}
	return errors.Join(c.deleteZnodes(znodes.TopicPath(name)), c.deleteZnodes(znodes.TopicConfigPath(name)), c.load(name))
}

func (c *Cluster) deleteZnodes(path string) (err error) {
	if _, exists := c.zk.Get(path); !exists {
		return nil
	}
	for _, child := range c.zk.Children(path) {
		err = errors.Join(err, c.deleteZnodes(path+"/"+child))
	}
	return errors.Join(err, c.zk.Delete(path))
}

func (c *Cluster) znodeChanged(path string) {
	topic, ok := strings.CutPrefix(path, znodes.TopicsPath+"/")
	if !ok || strings.Contains(topic, "/") {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.load(topic) // as with a real controller, a bad node gives no topic
}

// load makes a topic what its znode says.
func (c *Cluster) load(name string) error {
	data, exists := c.zk.Get(znodes.TopicPath(name))
	if !exists {
		delete(c.topics, name)
		if c.opts.Era != Kafka08 {
			c.coordinator.forgetTopic(name)
		}
		c.wakeFetches(nil)
		return nil
	}
	node, err := znodes.DecodeTopic(data)
	if err != nil {
		return err
	}
	t := c.topics[name]
	if t == nil {
		t = c.newTopic(name)
	}
	for id, replicas := range node {
		if t.partitions[id] == nil {
			t.partitions[id] = &partition{name: kafka.TopicPartition{Topic: name, Partition: id}, leader: noLeader, epoch: noEpoch}
		}
		t.partitions[id].replicas = replicas
	}
	return c.electTopic(t)
}
