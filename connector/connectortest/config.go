package connectortest

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
)

const (
	zookeeperKey = "zookeeper.connect"
	bootstrapKey = "bootstrap.servers"
)

// link is one member's own way to the servers.
type link struct {
	zk    *fakezk.Link
	kafka *fakekafka.Link
}

// Config returns a new configuration for one member of a group in ZooKeeper. It
// has addresses and a Dial of its own, by which the faults find that member, so
// call Config once for each connector.
//
// To suit tests it sets auto.offset.reset=smallest, auto.commit.interval.ms=50
// and refresh.leader.backoff.ms=20. Change these, or any other, with Set.
func (c *Cluster) Config(group string) *connector.Config {
	c.tb.Helper()
	return c.forTests(connector.NewConfig(c.zk.Addr(), group))
}

// KafkaConfig is Config for a group under Kafka's coordinator: it has
// bootstrap.servers in place of zookeeper.connect. It also sets
// heartbeat.interval.ms=100, for that is how soon a member hears of a rebalance.
func (c *Cluster) KafkaConfig(group string) *connector.Config {
	c.tb.Helper()
	cfg := connector.NewConfig("", group)
	c.check(errors.Join(cfg.Set(bootstrapKey, c.kafka.Addrs()[0]), cfg.Set("heartbeat.interval.ms", "100")))
	return c.forTests(cfg)
}

func (c *Cluster) forTests(cfg *connector.Config) *connector.Config {
	c.tb.Helper()
	c.check(errors.Join(
		cfg.Set("auto.offset.reset", "smallest"),
		cfg.Set("auto.commit.interval.ms", "50"),
		cfg.Set("refresh.leader.backoff.ms", "20"),
		c.attach(cfg),
	))
	return cfg
}

// Attach points a configuration of your own at the cluster, for example the
// file that you run in production. Like the result of Config, it then stands
// for one member.
//
// It replaces Dial and whichever of zookeeper.connect and bootstrap.servers is
// set. The servers have no TLS or SASL, so it turns those off. All else stays.
func (c *Cluster) Attach(cfg *connector.Config) {
	c.tb.Helper()
	if c.check(needConfig(cfg)) {
		c.check(c.attach(cfg))
	}
}

func (c *Cluster) attach(cfg *connector.Config) error {
	_, hasZooKeeper := cfg.Get(zookeeperKey)
	if _, hasBrokers := cfg.Get(bootstrapKey); !hasZooKeeper && !hasBrokers {
		return errors.New("the Config has neither zookeeper.connect nor bootstrap.servers: set the one that it should use, to any address")
	}
	zk, err := c.zk.NewLink()
	if err != nil {
		return err
	}
	kafka, err := c.kafka.NewLink()
	if err != nil {
		return err
	}
	l, brokers := &link{zk, kafka}, strings.Join(kafka.Addrs(), ",")
	c.mu.Lock()
	c.links[zk.Addr()], c.links[brokers] = l, l
	c.mu.Unlock()
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		return c.dial(ctx, network, kafka.Route(addr))
	}
	for key, value := range map[string]string{
		zookeeperKey: zk.Addr(), bootstrapKey: brokers, "security.protocol": "PLAINTEXT", "zookeeper.ssl.client.enable": "false",
	} {
		if _, set := cfg.Get(key); set {
			err = errors.Join(err, cfg.Set(key, value))
		}
	}
	return err
}

func needConfig(cfg *connector.Config) error {
	if cfg == nil {
		return errors.New("the Config is nil")
	}
	return nil
}

// link finds a member by its addresses, so a copy of its Config will do.
func (c *Cluster) link(cfg *connector.Config) *link {
	c.tb.Helper()
	if cfg != nil {
		for _, key := range []string{zookeeperKey, bootstrapKey} {
			addr, _ := cfg.Get(key)
			c.mu.Lock()
			l := c.links[addr]
			c.mu.Unlock()
			if l != nil {
				return l
			}
		}
	}
	c.check(errors.New("the Config did not come from this cluster's Config, KafkaConfig or Attach method, or its address was changed"))
	return nil
}
