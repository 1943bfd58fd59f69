package fakekafka

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// broker keeps its ports while it is stopped, and hangs up on callers, so that
// no other test's server can appear at its address.
type broker struct {
	cluster    *Cluster
	id         int32
	addr, host string
	port       int32
	rack       *string

	running  bool
	stale    *snapshot // set while it is deposed
	conns    map[*conn]struct{}
	sessions map[int32]*fetchSession
	paidUpTo map[string]time.Time // by client id; see charge
}

// snapshot is the cluster as one broker knows it.
type snapshot struct {
	brokers []*broker
	topics  map[string]*topic
}

func (b *broker) advertise(addr string) error {
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	b.addr, b.host, b.port = addr, host, int32(port)
	return err
}

// live reports whether the controller counts on the broker.
func (b *broker) live() bool { return b.running && b.stale == nil }

func (b *broker) knownTopics() map[string]*topic {
	if b.stale != nil {
		return b.stale.topics
	}
	return b.cluster.topics
}

func (b *broker) knownBrokers() (brokers []*broker) {
	if b.stale != nil {
		return b.stale.brokers
	}
	for _, other := range b.cluster.brokers {
		if other.live() {
			brokers = append(brokers, other)
		}
	}
	return brokers
}

func (b *broker) stop() {
	b.running, b.stale = false, nil
	for conn := range b.conns {
		conn.hangUp()
	}
}

func (b *broker) registration() []byte {
	common := fmt.Sprintf(`"jmx_port":-1,"host":%q,"timestamp":"%d","port":%d`, b.host, time.Now().UnixMilli(), b.port)
	if b.cluster.opts.Era == Kafka08 {
		return fmt.Appendf(nil, `{%s,"version":1}`, common)
	}
	if b.rack != nil {
		common += fmt.Sprintf(`,"rack":%q`, *b.rack)
	}
	version := `"version":4`
	if b.cluster.opts.Era == Kafka39 {
		version = `"features":{},"version":5`
	}
	return fmt.Appendf(nil, `{"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"endpoints":["PLAINTEXT://%s"],%s,%s}`,
		b.addr, common, version)
}

// withBroker calls fn on a broker while the cluster is locked, and then holds
// the elections that follow from what it did.
func (c *Cluster) withBroker(id int32, fn func(*broker) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id < 1 || int(id) > len(c.brokers) {
		return fmt.Errorf("no broker %d: the ids are 1 to %d", id, len(c.brokers))
	}
	return errors.Join(fn(c.brokers[id-1]), c.electAll())
}

// StopBroker drops a broker's connections and its registration. Its partitions
// go to other replicas, or have no leader until one runs.
func (c *Cluster) StopBroker(id int32) error {
	return c.withBroker(id, func(b *broker) error {
		if !b.running {
			return fmt.Errorf("broker %d is already stopped", id)
		}
		registered := b.live()
		if b.stop(); !registered {
			return nil
		}
		return c.zk.Delete(znodes.BrokerPath(id))
	})
}

// StartBroker brings a stopped or deposed broker back at its old address.
func (c *Cluster) StartBroker(id int32) error {
	return c.withBroker(id, func(b *broker) error {
		if b.live() {
			return fmt.Errorf("broker %d is already running", id)
		}
		if !b.running {
			b.sessions, b.paidUpTo = map[int32]*fetchSession{}, map[string]time.Time{}
		}
		b.running, b.stale = true, nil
		c.wakeFetches(nil)
		return c.zk.Put(znodes.BrokerPath(id), b.registration())
	})
}

// DeposeBroker cuts a broker off from ZooKeeper and its peers, but not from its
// clients, until StartBroker. Others take over its partitions and it never hears
// of that: it goes on giving the metadata and the logs of this moment, so a
// later offset is out of its range. It can store nothing, and gives up its groups.
func (c *Cluster) DeposeBroker(id int32) error {
	return c.withBroker(id, func(b *broker) error {
		if !b.live() {
			return fmt.Errorf("broker %d is already stopped or deposed", id)
		}
		stale := &snapshot{brokers: b.knownBrokers(), topics: map[string]*topic{}}
		for name, t := range c.topics {
			stale.topics[name] = t.clone()
		}
		b.stale = stale
		return c.zk.Delete(znodes.BrokerPath(id))
	})
}
