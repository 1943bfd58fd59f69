package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/zksession"
)

// clusterFlags are the flags that say where a cluster is and how to reach it.
type clusterFlags struct {
	zookeeper     string
	bootstrap     string
	commandConfig string
	timeout       time.Duration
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

// session opens a ZooKeeper session, which the caller closes.
func (f *clusterFlags) session(ctx context.Context) (*zksession.Session, error) {
	if f.zookeeper == "" {
		return nil, errors.New("--zookeeper is required")
	}
	return zksession.Dial(ctx, zksession.Options{Connect: f.zookeeper})
}
