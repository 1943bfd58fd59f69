package realcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

const kraftClusterID = "cmVhbGNsdXN0ZXItdGVzdA"

// Broker is one broker of a cluster.
type Broker struct {
	server
	ID int32
	// Proxy stands in front of the broker if Options.Proxied is set.
	Proxy *faultproxy.Proxy
	// Switch is there if Options.Switched is set.
	Switch *faultproxy.Switch
	// ZooKeeperLink is there if Options.ZooKeeperProxied is set. While it is
	// broken the broker serves clients and its peers, unaware that its 6 s
	// session has expired and that others lead its partitions.
	ZooKeeperLink *faultproxy.Proxy

	cluster       *Cluster
	port          int
	listenerPorts map[string]int
}

// Addr is the PLAINTEXT address that the broker advertises.
func (b *Broker) Addr() string {
	if b.Proxy != nil {
		return b.Proxy.Addr()
	}
	if b.Switch != nil {
		return b.Switch.Addr()
	}
	return hostPort(b.port)
}

// ListenerAddr is the advertised address of one of Options.Listeners, or else Addr.
func (b *Broker) ListenerAddr(name string) string {
	for _, l := range b.cluster.opts.Listeners {
		if l.Name == name {
			return cmp.Or(l.Host, loopback) + ":" + strconv.Itoa(b.listenerPorts[name])
		}
	}
	return b.Addr()
}

// Start starts a stopped broker on its old ports and data, and waits until it
// answers. After Kill that includes the expiry of its 6 s ZooKeeper session.
func (b *Broker) Start(ctx context.Context) error {
	if b.Running() {
		return fmt.Errorf("%s is already running", b.name)
	}
	err := await(ctx, "the old registration of "+b.name+" to expire", func() error {
		if b.cluster.kraft() {
			return nil
		}
		ids, err := b.cluster.Znodes().Children("/brokers/ids")
		if slices.Contains(ids, fmt.Sprint(b.ID)) {
			return errors.New("it is still there")
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := b.launchJVM(ctx); err != nil {
		return err
	}
	return b.waitReady(ctx)
}

// Restart stops the broker cleanly, if it runs, and starts it again.
func (b *Broker) Restart(ctx context.Context) error {
	if err := b.Stop(ctx); err != nil {
		return err
	}
	return b.Start(ctx)
}

// prepare reserves the broker's ports and makes its directory.
func (b *Broker) prepare(ctx context.Context) (err error) {
	c := b.cluster
	b.name, b.dir = fmt.Sprintf("Kafka %s broker %d", c.Version, b.ID), filepath.Join(c.dir, fmt.Sprint(b.ID))
	if err := errors.Join(os.MkdirAll(b.DataDir(), 0o750), c.ports.fill(&b.port)); err != nil {
		return err
	}
	b.listenerPorts = map[string]int{}
	for _, l := range c.opts.Listeners {
		if b.listenerPorts[l.Name], err = c.ports.reserve(); err != nil {
			return err
		}
	}
	if c.opts.Switched {
		if b.Switch, err = faultproxy.StartSwitch(hostPort(b.port)); err != nil {
			return err
		}
	}
	if c.opts.Proxied {
		if b.Proxy, err = faultproxy.Start(b.Addr()); err != nil {
			return err
		}
	}
	if c.opts.ZooKeeperProxied {
		if b.ZooKeeperLink, err = faultproxy.Start(c.ZooKeeper.Servers[0].Addr()); err != nil {
			return err
		}
	}
	if err := writeProperties(b.configPath(), b.tuning(), b.identity(), c.opts.Properties); err != nil {
		return err
	}
	if !c.kraft() {
		return nil
	}
	result, err := RunTool(ctx, c.Version, "kafka.tools.StorageTool", "format", "-t", kraftClusterID, "-c", b.configPath())
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("format the storage of %s:\n%s%s", b.name, result.Stdout, result.Stderr)
	}
	return err
}

// tuning makes a broker small and quick. Each version ignores the keys it lacks.
func (b *Broker) tuning() map[string]string {
	replicas := strconv.Itoa(min(max(b.cluster.opts.Brokers, 1), 3))
	return map[string]string{
		"auto.leader.rebalance.enable":             "false",
		"controlled.shutdown.enable":               "true",
		"controlled.shutdown.retry.backoff.ms":     "200",
		"delete.topic.enable":                      "true",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "500",
		"log.cleaner.dedupe.buffer.size":           "4194304",
		"log.index.size.max.bytes":                 "1048576",
		"offsets.topic.num.partitions":             "2",
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "2",
		"transaction.state.log.replication.factor": replicas,
	}
}

// identity says who the broker is, where it listens and how it finds the rest.
func (b *Broker) identity() map[string]string {
	c := b.cluster
	props := map[string]string{"broker.id": fmt.Sprint(b.ID), "log.dirs": b.DataDir()}
	if c.Version.AtLeast(Kafka28) {
		props["broker.rack"] = fmt.Sprint("rack-", b.ID)
	}
	if !c.kraft() {
		props["zookeeper.connect"] = c.Connect()
		props["zookeeper.session.timeout.ms"] = "6000"
		props["zookeeper.connection.timeout.ms"] = "60000"
	}
	if b.ZooKeeperLink != nil {
		props["zookeeper.connect"] = b.ZooKeeperLink.Addr() + c.opts.Chroot
	}
	if !c.Version.AtLeast(Kafka09) {
		props["host.name"], props["port"] = loopback, strconv.Itoa(b.port)
		props["advertised.host.name"], props["advertised.port"], _ = strings.Cut(b.Addr(), ":")
		return props
	}
	var extra string
	protocols := "PLAINTEXT:PLAINTEXT"
	for _, l := range c.opts.Listeners {
		extra += "," + l.Name + "://" + b.ListenerAddr(l.Name)
		protocols += "," + l.Name + ":" + cmp.Or(l.Protocol, l.Name)
	}
	props["listeners"] = "PLAINTEXT://" + hostPort(b.port) + extra
	props["advertised.listeners"] = "PLAINTEXT://" + b.Addr() + extra
	if c.kraft() {
		protocols += ",CONTROLLER:PLAINTEXT"
		props["node.id"] = fmt.Sprint(b.ID)
		props["process.roles"] = "broker"
		props["controller.listener.names"] = "CONTROLLER"
		props["controller.quorum.voters"] = "0@" + hostPort(c.controllerPort)
		props["broker.heartbeat.interval.ms"] = "500"
		props["broker.session.timeout.ms"] = "6000"
		if b.ID == 0 {
			props["process.roles"] = "broker,controller"
			props["listeners"] += ",CONTROLLER://" + hostPort(c.controllerPort)
		}
	}
	props["listener.security.protocol.map"] = protocols
	return props
}

func (b *Broker) launchJVM(ctx context.Context) error {
	c := b.cluster
	tool := Tool{Version: c.Version, Class: "kafka.Kafka", Args: []string{b.configPath()}, JVM: c.opts.JVM, LogLevel: "INFO"}
	// The codecs unpack their native libraries there, and a killed JVM leaves them.
	tool.JVM.Flags = append([]string{"-Djava.io.tmpdir=" + b.dir}, tool.JVM.Flags...)
	cmd, err := tool.Command(ctx)
	if err != nil {
		return err
	}
	return b.launch(cmd)
}

// waitReady waits until the broker is registered and its metadata lists every
// running broker. Before 0.10 a broker lists none before there is a topic.
func (b *Broker) waitReady(ctx context.Context) error {
	c := b.cluster
	return b.awaitReady(ctx, func() error {
		if !c.kraft() {
			if _, err := c.Znodes().Get(fmt.Sprint("/brokers/ids/", b.ID)); err != nil {
				return err
			}
		}
		metadata, err := b.metadata()
		if err != nil || !c.Version.AtLeast(Kafka0100) {
			return err
		}
		for _, peer := range c.Brokers {
			listed := slices.ContainsFunc(metadata.Brokers, func(m *sarama.Broker) bool { return m.ID() == peer.ID })
			if peer.Running() && !listed {
				return fmt.Errorf("its metadata lacks broker %d", peer.ID)
			}
		}
		return nil
	})
}

// call runs f on a new connection, which bypasses the broker's Proxy.
func (b *Broker) call(f func(*sarama.Broker) error) error {
	conn := sarama.NewBroker(hostPort(b.port))
	if err := conn.Open(b.cluster.SaramaConfig()); err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Connected(); err != nil {
		return err
	}
	return f(conn)
}

// metadata asks about all topics, since naming one can create it.
func (b *Broker) metadata() (response *sarama.MetadataResponse, err error) {
	err = b.call(func(conn *sarama.Broker) error {
		response, err = conn.GetMetadata(sarama.NewMetadataRequest(b.cluster.Version.Sarama(), nil))
		return err
	})
	return response, err
}
