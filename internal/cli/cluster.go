package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// clusterFlags are the flags that say where a cluster is and how to reach it.
type clusterFlags struct {
	zookeeper     string
	bootstrap     string
	commandConfig string
	timeout       time.Duration

	bootstrapAllowed bool
	socketTimeout    time.Duration // if set, replaces socket.timeout.ms
}

// register adds --zookeeper, --command-config and --timeout. Aliases are other
// names for --zookeeper, such as "zkconnect".
func (f *clusterFlags) register(cmd *cobra.Command, aliases ...string) {
	flags := cmd.Flags()
	flags.StringVar(&f.zookeeper, "zookeeper", "", "ZooKeeper servers, as `host:port,...[/chroot]`")
	for _, alias := range aliases {
		flags.StringVar(&f.zookeeper, alias, "", "same as --zookeeper")
	}
	flags.StringVar(&f.commandConfig, "command-config", "", "properties `file` with addresses, TLS, SASL and ZooKeeper credentials")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "give up after this long; 0 waits for ever")
}

// registerBootstrap adds --bootstrap-server, and other names for it.
func (f *clusterFlags) registerBootstrap(cmd *cobra.Command, aliases ...string) {
	f.bootstrapAllowed = true
	cmd.Flags().StringVar(&f.bootstrap, "bootstrap-server", "", "Kafka brokers, as `host:port,...`")
	for _, alias := range aliases {
		cmd.Flags().StringVar(&f.bootstrap, alias, "", "same as --bootstrap-server")
	}
}

// within runs work under --timeout, and names the flag if that ends it.
func (f *clusterFlags) within(ctx context.Context, work func(context.Context) error) error {
	if f.timeout < 0 {
		return fmt.Errorf("--timeout must not be negative, not %v", f.timeout)
	}
	if f.timeout == 0 {
		return work(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("gave up after %v (--timeout): %w", f.timeout, err)
	}
	return err
}

// properties returns --command-config, with the addresses from the flags on top.
func (f *clusterFlags) properties() (props config.Props, err error) {
	if f.commandConfig != "" {
		if props, err = config.Load(f.commandConfig, ""); err != nil {
			return props, err
		}
	}
	if f.zookeeper != "" {
		return props.With("zookeeper.connect", f.zookeeper).With("group.membership", "zookeeper"), nil
	}
	if f.bootstrap != "" {
		return props.With("bootstrap.servers", f.bootstrap).With("group.membership", "kafka"), nil
	}
	return props, nil
}

// resolve returns the settings that the flags stand for.
func (f *clusterFlags) resolve() (*config.Settings, error) {
	props, err := f.properties()
	if err != nil {
		return nil, err
	}
	if !hasAddress(props) && f.bootstrapAllowed {
		return nil, errNoAddress
	}
	if _, ok := props.Get("zookeeper.connect"); !ok && !f.bootstrapAllowed {
		return nil, errNoZooKeeper
	}
	if _, ok := props.Get("client.id"); !ok {
		props = props.With("client.id", "zkconsumer")
	}
	s, _, err := config.ResolveWithoutGroup(props)
	// A tool holds no ephemeral node, so a long session costs nothing, and it
	// gives a busy server time for a large transaction.
	s.ZKSessionTimeout = max(s.ZKSessionTimeout, 30*time.Second)
	s.SocketTimeout = cmp.Or(f.socketTimeout, s.SocketTimeout)
	return &s, err
}

var (
	errNoZooKeeper = errors.New("--zookeeper is required")
	errNoAddress   = errors.New("--zookeeper or --bootstrap-server is required")
)

func hasAddress(props config.Props) bool {
	_, zookeeper := props.Get("zookeeper.connect")
	_, bootstrap := props.Get("bootstrap.servers")
	return zookeeper || bootstrap
}

// connection is the way to a cluster.
type connection struct {
	settings *config.Settings
	zk       *zksession.Session // nil if only brokers were named
	brokers  *broker.Cluster    // contacted at its first use
}

// connect opens a session if ZooKeeper was named, and finds the brokers there
// unless --bootstrap-server names them. The caller closes the connection.
func (f *clusterFlags) connect(ctx context.Context) (*connection, error) {
	s, err := f.resolve()
	if err != nil {
		return nil, err
	}
	return dial(ctx, s, f.bootstrap)
}

func dial(ctx context.Context, s *config.Settings, bootstrap string) (c *connection, err error) {
	c = &connection{settings: s}
	seeds := broker.Seeds(s.BootstrapServers...)
	if !s.KafkaMembership {
		if c.zk, err = zksession.Dial(ctx, s.ZooKeeper(nil)); err != nil {
			return nil, err
		}
		seeds = func(ctx context.Context) ([]string, error) {
			if bootstrap != "" {
				return splitList(bootstrap), nil
			}
			return znodes.BrokerAddrs(ctx, c.zk, s.SecurityProtocol)
		}
	}
	c.brokers = broker.NewCluster(s.Broker(nil), seeds)
	return c, nil
}

func (c *connection) close() {
	c.brokers.Close()
	if c.zk != nil {
		c.zk.Close()
	}
}
