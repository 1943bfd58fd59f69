package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/mirror"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/stream"
)

// pairFlags name a source and a target cluster.
type pairFlags struct {
	memberFlags
	target, targetConfig string
	targetOverrides      []string
}

func (f *pairFlags) registerPair(cmd *cobra.Command) {
	f.register(cmd)
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.Lookup("zookeeper").Usage = "the source's ZooKeeper servers, as `host:port,...[/chroot]`"
	flags.Lookup("bootstrap-server").Usage = "the source's brokers, as `host:port,...`, if it has no ZooKeeper"
	flags.Lookup("command-config").Usage = "same as --consumer.config"
	flags.StringVar(&f.commandConfig, "consumer.config", "", "properties `file` for the source: addresses, TLS, SASL")
	flags.StringArrayVar(&f.overrides, "consumer-property", nil, "a property for the source, as `key=value`, that beats the file; may be repeated")
	flags.StringVar(&f.target, "target-bootstrap-server", "", "the target's brokers, as `host:port,...`")
	flags.StringVar(&f.targetConfig, "producer.config", "", "properties `file` for the target: addresses, TLS, SASL")
	flags.StringVar(&f.targetConfig, "target-command-config", "", "same as --producer.config")
	flags.StringArrayVar(&f.targetOverrides, "producer-property", nil, "a property for the target, as `key=value`, that beats the file; may be repeated")
	refuseRepeats(cmd, "consumer.config", "command-config", "producer.config", "target-command-config", "target-bootstrap-server")
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
}

// sides are the properties of both clusters.
type sides struct{ source, target config.Props }

func (f *pairFlags) readSides() (s sides, err error) {
	f.keepZooKeeper = true
	if s.source, err = f.givenProperties(); err != nil {
		return s, err
	}
	// A copy is in no transaction, so an aborted message would count on the target.
	if _, given := s.source.Get("isolation.level"); !given {
		s.source = s.source.With("isolation.level", "read_committed")
	}
	if f.targetConfig != "" {
		if s.target, err = config.Load(f.targetConfig, ""); err != nil {
			return s, err
		}
	}
	overrides, err := parsePairs("--producer-property", f.targetOverrides)
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		s.target = s.target.With(key, overrides[key])
	}
	modern, _ := s.target.Get("bootstrap.servers")
	old, _ := s.target.Get("metadata.broker.list")
	addrs := cmp.Or(f.target, modern, old)
	if err == nil && addrs == "" {
		err = errors.New("--target-bootstrap-server is required, or a --producer.config that names the target's brokers")
	}
	s.target = s.target.With("bootstrap.servers", addrs)
	return s, err
}

// open connects to both clusters. The caller closes the Pair.
func (f *pairFlags) open(ctx context.Context, s sides) (*mirror.Pair, error) {
	f.loaded = &s.source
	source, err := f.resolve()
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	target, warnings, err := config.ResolveProducer(s.target)
	if printWarnings(f.cmd, warnings); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	target.Dial = source.Dial
	// This finds a mistyped chroot, and a file that names two clusters.
	op, err := f.openOperator(ctx)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	op.close()
	return mirror.Open(ctx, source, &target)
}

// onPair connects, runs work under --timeout, and closes.
func (f *pairFlags) onPair(ctx context.Context, work func(context.Context, *mirror.Pair) error) error {
	s, err := f.readSides()
	if err != nil {
		return err
	}
	return f.within(ctx, func(ctx context.Context) error {
		pair, err := f.open(ctx, s)
		if err != nil {
			return err
		}
		defer pair.Close()
		return work(ctx, pair)
	})
}

// filterFlags choose topics as MirrorMaker's flags do.
type filterFlags struct{ whitelist, blacklist string }

func (f *filterFlags) registerFilter(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.whitelist, "whitelist", "", "the topics, as a Java `regex` in which a comma means \"or\"")
	cmd.Flags().StringVar(&f.whitelist, "include", "", "same as --whitelist")
	cmd.Flags().StringVar(&f.blacklist, "blacklist", "", "all topics except those that match this `regex`")
	refuseRepeats(cmd, "whitelist", "include", "blacklist")
}

func (f *filterFlags) filter() (stream.TopicFilter, error) {
	if (f.whitelist == "") == (f.blacklist == "") {
		return stream.TopicFilter{}, errors.New("exactly one of --whitelist and --blacklist is required")
	}
	filter := stream.TopicFilter{Pattern: cmp.Or(f.whitelist, f.blacklist), Exclude: f.blacklist != ""}
	_, err := chooseTopics(nil, wildcard(filter.Pattern, filter.Exclude), true)
	return filter, err
}
