package realcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

// Options describes a cluster. The zero value is one Kafka 0.8.2.1 broker with
// one ZooKeeper 3.4.6 server.
type Options struct {
	Version Version
	// Brokers is their number; 0 means 1. Their ids count from 0. Under KRaft
	// broker 0 is also the only controller, so take down the others.
	Brokers int
	// ZooKeeper describes the ensemble that the cluster starts for itself. Its
	// version defaults to 3.4.6 for Kafka up to 1.1.1, unless it is Secure.
	ZooKeeper ZooKeeperOptions
	// Ensemble, if set, is used instead. The cluster does not close it.
	Ensemble *ZooKeeper
	// Chroot, such as "/kafka", is where the cluster lives in ZooKeeper.
	Chroot string
	// Properties override each broker's server.properties. An empty value takes
	// a key out.
	Properties map[string]string
	// Listeners come beside PLAINTEXT, which brokers and this package use.
	// Their stores and credentials go in Properties. 0.8 has none.
	Listeners []Listener
	// Proxied makes each broker advertise the address of its Proxy in place of
	// its PLAINTEXT port. Other brokers go through it too.
	Proxied bool
	// Switched puts a Switch before each broker's PLAINTEXT port, behind any Proxy.
	Switched bool
	// ZooKeeperProxied makes each broker reach ZooKeeper, and only its first
	// server, through the broker's ZooKeeperLink.
	ZooKeeperProxied bool
	JVM              JVM
}

// Listener is one more port on each broker.
type Listener struct {
	Name     string // such as SSL or CLIENTS
	Protocol string // SSL, SASL_PLAINTEXT or SASL_SSL; the default is Name
	Host     string // a name of the loopback address to advertise; the default is the address
}

// Cluster is a running Kafka cluster.
type Cluster struct {
	Version   Version
	ZooKeeper *ZooKeeper // nil under KRaft
	Brokers   []*Broker  // indexed by id

	opts           Options
	dir            string
	ports          ports
	controllerPort int
}

// Start returns once every broker answers and knows all the others.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Version == "" {
		opts.Version = Kafka08
	}
	if opts.ZooKeeper.Version == "" && !opts.Version.AtLeast(Kafka28) && !opts.ZooKeeper.Secure {
		opts.ZooKeeper.Version = ZooKeeper34
	}
	c := &Cluster{Version: opts.Version, ZooKeeper: opts.Ensemble, opts: opts}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("start Kafka %s: %w", c.Version, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	switch {
	case !slices.Contains(Versions(), c.Version):
		return fmt.Errorf("the version is not one of %v", Versions())
	case !c.Version.AtLeast(Kafka09) && len(c.opts.Listeners) > 0:
		return errors.New("it has only one listener")
	case c.opts.Chroot != "" && !strings.HasPrefix(c.opts.Chroot, "/"):
		return fmt.Errorf("chroot %q does not begin with a slash", c.opts.Chroot)
	case c.kraft() && (c.opts.Chroot != "" || c.opts.Ensemble != nil || c.opts.ZooKeeperProxied):
		return errors.New("it does not use ZooKeeper")
	}
	if c.dir, err = tempDir("kafka"); err != nil {
		return err
	}
	if c.kraft() {
		err = c.ports.fill(&c.controllerPort)
	} else if c.ZooKeeper == nil {
		c.ZooKeeper, err = StartZooKeeper(ctx, c.opts.ZooKeeper)
	}
	if err != nil {
		return err
	}
	if c.opts.Chroot != "" { // brokers that start together race to make it
		if err := c.ZooKeeper.Znodes().Put(c.opts.Chroot, ""); err != nil {
			return err
		}
	}
	for id := range int32(max(c.opts.Brokers, 1)) {
		b := &Broker{ID: id, cluster: c}
		c.Brokers = append(c.Brokers, b)
		if err := b.prepare(ctx); err != nil {
			return err
		}
		if err := b.launchJVM(ctx); err != nil {
			return err
		}
	}
	for _, b := range c.Brokers {
		if err := b.waitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) kraft() bool { return c.Version.AtLeast(Kafka41) }

// Connect is the value for zookeeper.connect, with the chroot. It is empty under KRaft.
func (c *Cluster) Connect() string {
	if c.ZooKeeper == nil {
		return ""
	}
	return c.ZooKeeper.Connect() + c.opts.Chroot
}

// Znodes returns a client for the cluster's chroot. KRaft clusters have none.
func (c *Cluster) Znodes() *Znodes { return c.ZooKeeper.Znodes().Chroot(c.opts.Chroot) }

// Addrs lists the brokers' PLAINTEXT addresses.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Brokers))
	for i, b := range c.Brokers {
		addrs[i] = b.Addr()
	}
	return addrs
}

// Bootstrap is the value for bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// SaramaConfig returns a new configuration for this cluster's version, whose
// producer takes explicit partitions and waits for all replicas in sync.
func (c *Cluster) SaramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = "realcluster"
	config.Version = c.Version.Sarama()
	config.ApiVersionsRequest = c.Version.AtLeast(Kafka28)
	config.Metadata.AllowAutoTopicCreation = false
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.MetricRegistry = quietRegistry{config.MetricRegistry}
	return config
}

// LogTails returns the end of each server's log.
func (c *Cluster) LogTails() string {
	var text strings.Builder
	if c.ZooKeeper != nil {
		text.WriteString(c.ZooKeeper.LogTails())
	}
	for _, b := range c.Brokers {
		text.WriteString(b.logTail())
	}
	return text.String()
}

// Close kills the servers and removes their data. It may be called twice.
func (c *Cluster) Close() {
	for _, b := range c.Brokers {
		b.Kill()
		if b.Proxy != nil {
			b.Proxy.Close()
		}
		if b.ZooKeeperLink != nil {
			b.ZooKeeperLink.Close()
		}
		if b.Switch != nil {
			b.Switch.Close()
		}
	}
	if c.ZooKeeper != nil && c.opts.Ensemble == nil {
		c.ZooKeeper.Close()
	}
	c.ports.release()
	_ = os.RemoveAll(c.dir)
}

// quietRegistry hands out meters that do nothing. A real one starts a goroutine
// in go-metrics that never ends, which would fail the caller's leak check.
type quietRegistry struct{ metrics.Registry }

func (r quietRegistry) GetOrRegister(name string, metric any) any {
	if _, ok := metric.(func() metrics.Meter); ok {
		return metrics.NilMeter{}
	}
	return r.Registry.GetOrRegister(name, metric)
}
