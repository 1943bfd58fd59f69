package fakekafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const noLeader = -1

// CreateTopic creates a topic with a replica of each partition on every broker
// and the leaders spread evenly.
func (c *Cluster) CreateTopic(topic string, partitions int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := (znodes.NewTopic{Name: topic, Partitions: partitions, ReplicationFactor: 1}).Check(); err != nil {
		return err
	}
	if c.topics[topic] != nil {
		return fmt.Errorf("topic %q already exists", topic)
	}
	return c.resize(topic, partitions)
}

// GrowTopic adds partitions to a topic until it has the given number.
func (c *Cluster) GrowTopic(topic string, partitions int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch have := len(c.topics[topic]); {
	case have == 0:
		return fmt.Errorf("topic %q does not exist", topic)
	case partitions <= have:
		return fmt.Errorf("topic %q has %d partitions and cannot grow to %d", topic, have, partitions)
	}
	return c.resize(topic, partitions)
}

func (c *Cluster) resize(topic string, partitions int) error {
	node := znodes.Topic{}
	for id := range int32(partitions) {
		if p := c.topics[topic][id]; p != nil {
			node[id] = p.replicas
			continue
		}
		for i := range c.brokers {
			node[id] = append(node[id], c.brokers[(int(id)+i)%len(c.brokers)].id)
		}
	}
	if err := c.zk.Put(znodes.TopicPath(topic), znodes.EncodeTopic(node)); err != nil {
		return err
	}
	return c.load(topic)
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
func (c *Cluster) load(topic string) error {
	data, exists := c.zk.Get(znodes.TopicPath(topic))
	if !exists {
		delete(c.topics, topic)
		c.wakeFetches()
		return nil
	}
	node, err := znodes.DecodeTopic(data)
	if err != nil {
		return err
	}
	if c.topics[topic] == nil {
		c.topics[topic] = map[int32]*partition{}
	}
	for id, replicas := range node {
		if c.topics[topic][id] == nil {
			name := kafka.TopicPartition{Topic: topic, Partition: id}
			c.topics[topic][id] = &partition{name: name, leader: noLeader, epoch: -1}
		}
		c.topics[topic][id].replicas = replicas
	}
	return c.electTopic(topic)
}

// inSync returns a partition's running replicas.
func (c *Cluster) inSync(p *partition) []int32 {
	return slices.DeleteFunc(append([]int32{}, p.replicas...), func(id int32) bool { return !c.running(id) })
}

// elect keeps the wanted leader if it is in sync, else takes the first replica
// that is, and publishes any change.
func (c *Cluster) elect(p *partition, leader int32) error {
	isr := c.inSync(p)
	if len(isr) == 0 {
		leader = noLeader
	} else if !slices.Contains(isr, leader) {
		leader = isr[0]
	}
	if p.epoch >= 0 && leader == p.leader && slices.Equal(isr, p.isr) {
		return nil
	}
	p.leader, p.isr = leader, isr
	p.epoch++
	c.wakeFetches()
	return c.zk.Put(znodes.PartitionStatePath(p.name),
		fmt.Appendf(nil, `{"controller_epoch":1,"leader":%d,"version":1,"leader_epoch":%d,"isr":%s}`,
			leader, p.epoch, strings.ReplaceAll(fmt.Sprint(isr), " ", ",")))
}

func (c *Cluster) electTopic(topic string) (err error) {
	for _, p := range c.topics[topic] {
		err = errors.Join(err, c.elect(p, p.leader))
	}
	return err
}

func (c *Cluster) electAll() (err error) {
	for topic := range c.topics {
		err = errors.Join(err, c.electTopic(topic))
	}
	return err
}

// Leader returns the id of a partition's leader, or -1 if it has none.
func (c *Cluster) Leader(tp kafka.TopicPartition) (id int32, err error) {
	err = c.with(tp, func(p *partition) error {
		id = p.leader
		return nil
	})
	return id, err
}

// MoveLeader hands a partition to its next running replica.
func (c *Cluster) MoveLeader(tp kafka.TopicPartition) error {
	return c.with(tp, func(p *partition) error {
		if len(p.isr) < 2 {
			return fmt.Errorf("partition %s has no other running replica to lead it", tp)
		}
		return c.elect(p, p.isr[(slices.Index(p.isr, p.leader)+1)%len(p.isr)])
	})
}

// StopBroker drops a broker's connections and its registration. Its partitions
// go to other replicas, or have no leader until one runs.
func (c *Cluster) StopBroker(id int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, err := c.broker(id)
	if err != nil {
		return err
	}
	if !b.running {
		return fmt.Errorf("broker %d is already stopped", id)
	}
	b.stop()
	return errors.Join(c.zk.Delete(znodes.BrokerPath(id)), c.electAll())
}

// StartBroker brings a stopped broker back at its old address.
func (c *Cluster) StartBroker(id int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, err := c.broker(id)
	if err != nil {
		return err
	}
	if b.running {
		return fmt.Errorf("broker %d is already running", id)
	}
	b.running = true
	node := fmt.Appendf(nil, `{"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},`+
		`"endpoints":["PLAINTEXT://%s"],"jmx_port":-1,"host":%q,"timestamp":"%d","port":%d,"version":4}`,
		b.addr, b.addr.Addr(), time.Now().UnixMilli(), b.addr.Port())
	return errors.Join(c.zk.Put(znodes.BrokerPath(id), node), c.electAll())
}
