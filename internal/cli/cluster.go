package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/config/standalone"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// clusterFlags are the flags that say where a cluster is and how to reach it.
type clusterFlags struct {
	zookeeper     string
	bootstrap     string
	commandConfig string
	timeout       time.Duration

	cmd              *cobra.Command
	bootstrapAllowed bool
	socketTimeout    time.Duration // if set, replaces socket.timeout.ms
	// brief shortens socket.timeout.ms unless the properties set it, so that one
	// silent broker leaves time to show the rest.
	brief bool
	// silence, if set, replaces --timeout by a limit on the servers' silence.
	silence time.Duration
	// loaded, if set, stands for --command-config. Its keys in taken are the
	// command's own, and earn no warning.
	loaded *config.Props
	taken  map[string]bool
	// keepZooKeeper makes --bootstrap-server add to the file's zookeeper.connect
	// instead of replacing it, for a command that must see a group's members.
	keepZooKeeper bool
	// zooKeeperFirst says that --bootstrap-server alone serves only a part of the command's job.
	zooKeeperFirst bool
	// brokersOptional lets a command that only reads go on without the brokers.
	brokersOptional bool
	warned          bool // about the properties
}

const defaultTimeout, briefSocketTimeout = 30 * time.Second, 10 * time.Second

// register adds --zookeeper, --command-config and --timeout. Aliases are other
// names for --zookeeper, such as "zkconnect".
func (f *clusterFlags) register(cmd *cobra.Command, aliases ...string) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.zookeeper, "zookeeper", "", "ZooKeeper servers, as `host:port,...[/chroot]`")
	for _, alias := range aliases {
		flags.StringVar(&f.zookeeper, alias, "", "same as --zookeeper")
	}
	flags.StringVar(&f.commandConfig, "command-config", "", "properties `file` with addresses, TLS, SASL and ZooKeeper credentials")
	flags.DurationVar(&f.timeout, "timeout", defaultTimeout, "give up after this long; 0 waits for ever. The default limits only the servers' silence")
}

// registerBootstrap adds --bootstrap-server, and other names for it.
func (f *clusterFlags) registerBootstrap(cmd *cobra.Command, aliases ...string) {
	f.bootstrapAllowed = true
	cmd.Flags().StringVar(&f.bootstrap, "bootstrap-server", "", "Kafka brokers, as `host:port,...`")
	for _, alias := range aliases {
		cmd.Flags().StringVar(&f.bootstrap, alias, "", "same as --bootstrap-server")
	}
}

// within runs work under --timeout, and names the flag if that ends it. A limit
// that somebody chose is for the whole of work. The default cannot know how much
// there is to do, so it ends only a silence of the servers.
func (f *clusterFlags) within(ctx context.Context, work func(context.Context) error) error {
	if f.timeout < 0 {
		return fmt.Errorf("--timeout must not be negative, not %v", f.timeout)
	}
	if f.timeout == 0 {
		return work(ctx)
	}
	bound, limit, what := context.WithTimeout, f.timeout, ""
	if f.silence > 0 || f.timeout == defaultTimeout && !f.cmd.Flags().Changed("timeout") {
		bound, limit, what = retry.WithSilenceTimeout, cmp.Or(f.silence, f.timeout), " without an answer"
	}
	ctx, cancel := bound(ctx, limit)
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return gaveUpError{fmt.Sprintf("gave up after %v (--timeout)%s", limit, what), err}
	}
	return err
}

// gaveUpError is one line, however many requests the deadline has cut short.
type gaveUpError struct {
	text  string
	cause error
}

func (e gaveUpError) Unwrap() error { return e.cause }

func (e gaveUpError) Error() string {
	first, _, _ := strings.Cut(e.cause.Error(), "\n")
	return e.text + ": " + first
}

// properties returns --command-config, with the addresses from the flags on top.
func (f *clusterFlags) properties() (props config.Props, err error) {
	if f.loaded != nil {
		props = *f.loaded
	} else if f.commandConfig != "" {
		if props, err = config.Load(f.commandConfig, ""); err != nil {
			return props, err
		}
	}
	if f.zookeeper != "" {
		return props.With("zookeeper.connect", f.zookeeper).With("group.membership", "zookeeper"), nil
	}
	if _, inFile := props.Get("zookeeper.connect"); f.bootstrap != "" && inFile && f.keepZooKeeper {
		return props.With("group.membership", "zookeeper"), nil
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
	if !hasAddress(props) && f.zooKeeperFirst {
		return nil, fmt.Errorf("%w, or --bootstrap-server for offsets in Kafka alone", errNoZooKeeper)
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
	s, warnings, err := config.ResolveWithoutGroup(props)
	if !f.warned {
		warnings = slices.DeleteFunc(warnings, func(w config.Warning) bool { return f.taken[w.Key] })
		printWarnings(f.cmd, warnings)
		for _, w := range warnings {
			if f.loaded != nil && w.Level() < slog.LevelWarn { // no application shares these properties
				notef(f.cmd, "zkconsumer: note: the property %s has no effect here", w.Key)
			}
		}
	}
	f.warned, s.Dial = true, dialerOf(f.cmd)
	// A tool holds no ephemeral node, so a long session costs nothing, and it
	// gives a busy server time for a large transaction.
	s.ZKSessionTimeout = max(s.ZKSessionTimeout, 30*time.Second)
	if _, set := props.Get("socket.timeout.ms"); f.brief && !set {
		s.SocketTimeout = briefSocketTimeout
	}
	s.SocketTimeout = cmp.Or(f.socketTimeout, s.SocketTimeout)
	return &s, err
}

func printWarnings(cmd *cobra.Command, warnings []config.Warning) {
	for _, w := range warnings {
		if w.Level() >= slog.LevelWarn {
			notef(cmd, "zkconsumer: warning: %s", w)
		}
	}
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
	c, err := dial(ctx, s)
	if err != nil || c.zk == nil {
		return c, err
	}
	if f.bootstrap != "" {
		c.brokers.Close()
		c.brokers = broker.NewCluster(s.Broker(nil), broker.Seeds(splitList(f.bootstrap)...))
	}
	if err := f.requireOneCluster(ctx, c); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// requireOneCluster refuses brokers, named by the flag or in the file, that do
// not belong to the ZooKeeper: the offsets of one mean nothing in the other.
func (f *clusterFlags) requireOneCluster(ctx context.Context, c *connection) error {
	named, source, brokers := f.bootstrap, "--bootstrap-server", c.brokers
	if named == "" {
		props, err := f.properties()
		if named, _ = props.Get("bootstrap.servers"); err != nil || named == "" {
			return err
		}
		options := c.settings.Broker(nil)
		options.Timeout = min(options.Timeout, defaultTimeout/3)
		source, brokers = "bootstrap.servers in "+f.commandConfig, broker.NewCluster(options, broker.Seeds(splitList(named)...))
		defer brokers.Close()
	}
	switch err := topicadmin.RequireSameCluster(ctx, c.zk, brokers); {
	case err == nil:
	case errors.Is(err, topicadmin.ErrTwoClusters):
		return fmt.Errorf("ZooKeeper at %s and the brokers at %s (%s) cannot be used together, because %w", c.zk.Ensemble(), named, source, err)
	case f.bootstrap == "" && ctx.Err() == nil:
		notef(f.cmd, "zkconsumer: note: %s does not answer, so the brokers in ZooKeeper are used: %v", source, err)
	case !f.brokersOptional || ctx.Err() != nil:
		return fmt.Errorf("check that %s belongs to ZooKeeper at %s: %w", source, c.zk.Ensemble(), err)
	}
	return nil
}

func dial(ctx context.Context, s *config.Settings) (*connection, error) {
	c, err := standalone.Connect(ctx, s, nil)
	if err != nil {
		return nil, err
	}
	return &connection{s, c.ZooKeeper, c.Brokers}, nil
}

func (c *connection) close() {
	c.brokers.Close()
	if c.zk != nil {
		c.zk.Close()
	}
}
