package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const completionTimeout = 2 * time.Second

// operator is the connection of a command that looks after groups.
type operator struct {
	*connection
	groupview.Source
}

// openOperator connects, and refuses a mistyped or forgotten chroot, in which every
// group would seem to be missing and an import would make a tree of its own.
func (f *clusterFlags) openOperator(ctx context.Context) (*operator, error) {
	c, err := f.connect(ctx)
	if err != nil {
		return nil, err
	}
	if c.zk != nil {
		if err := f.checkChroot(ctx, c.zk); err != nil {
			c.close()
			return nil, err
		}
	}
	return &operator{c, groupview.Source{
		ZK: c.zk, Brokers: c.brokers, Isolation: broker.IsolationFor(c.settings.ReadCommitted), Configured: f.configuredStorage(c.settings),
	}}, nil
}

func (f *clusterFlags) checkChroot(ctx context.Context, zk *zksession.Session) error {
	if found, _, err := zk.Exists(ctx, znodes.BrokersPath); found || err != nil {
		return err
	}
	if err := zk.RequireChroot(ctx); errors.Is(err, zksession.ErrNoChroot) {
		return fmt.Errorf("the chroot of %s %w", zk.Ensemble(), zksession.ErrNoChroot)
	}
	names, _, _ := zk.Children(ctx, "/") // only for a hint
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = "/" + name + znodes.BrokersPath
	}
	for i, node := range zk.ExistsAll(ctx, paths) {
		if node.Err != nil {
			continue
		}
		err := fmt.Errorf("no Kafka cluster lives at %s, but one does at %[1]s/%s: is the chroot missing?", zk.Ensemble(), names[i])
		if !slices.Contains(names, path.Base(znodes.ConsumersPath)) {
			return err
		}
		warn(f.cmd, err)
		break
	}
	return ctx.Err()
}

// configuredStorage gives the offsets.storage of --command-config to the group
// that the file is for, or to any if it names none.
func (f *clusterFlags) configuredStorage(s *config.Settings) func(string) znodes.Storage {
	props, _ := f.properties() // resolve has read them
	storage := znodes.ZooKeeperStorage
	switch _, set := props.Get("offsets.storage"); {
	case !set || s.KafkaMembership:
		return nil
	case s.DualCommit:
		storage = znodes.DualStorage
	case s.KafkaOffsets:
		storage = znodes.KafkaStorage
	}
	return func(group string) znodes.Storage {
		if s.GroupID != "" && s.GroupID != group {
			return ""
		}
		return storage
	}
}

// operate connects, runs work under --timeout, and closes.
func (f *clusterFlags) operate(ctx context.Context, work func(context.Context, *operator) error) error {
	return f.within(ctx, func(ctx context.Context) error {
		op, err := f.openOperator(ctx)
		if err != nil {
			return err
		}
		defer op.close()
		return work(ctx, op)
	})
}

// operateZooKeeper is operate for work that needs nothing but ZooKeeper.
func (f *clusterFlags) operateZooKeeper(ctx context.Context, work func(context.Context, *zksession.Session) error) error {
	return f.operate(ctx, func(ctx context.Context, op *operator) error {
		if op.ZK == nil {
			return errNoZooKeeper
		}
		return work(ctx, op.ZK)
	})
}

// checkNames refuses a value of flag that would reach some other node than it names.
func checkNames(flag string, names ...string) error {
	for _, name := range names {
		if name == "" {
			return fmt.Errorf("%s is required, and must not be empty", flag)
		}
		if !groupview.FitsZooKeeper(name) {
			return fmt.Errorf("%s %q is not a valid name", flag, name)
		}
	}
	return nil
}

// checkGroups takes any name that Kafka does, which is any but the empty one.
func checkGroups(names ...string) error {
	if slices.Contains(names, "") {
		return errors.New("--group must not be empty")
	}
	return nil
}

// completeNames makes the shell complete --group and --topic from the cluster
// that is already on the command line.
func (f *clusterFlags) completeNames(cmd *cobra.Command) {
	for flag, list := range map[string]func(context.Context, *operator) ([]string, error){
		"group": listGroups,
		"topic": func(ctx context.Context, op *operator) ([]string, error) {
			if op.ZK == nil {
				return op.Brokers.Topics(ctx)
			}
			return znodes.Topics(ctx, op.ZK)
		},
	} {
		// This fails only for a flag that the command does not have.
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			var matches []string
			f.timeout, f.silence = completionTimeout, 0
			_ = f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
				names, err := list(ctx, op)
				for _, name := range names {
					if strings.HasPrefix(name, prefix) && safe(name) == name {
						matches = append(matches, name)
					}
				}
				return err
			})
			return matches, cobra.ShellCompDirectiveNoFileComp
		})
	}
}

// reportTrouble prints notes, and returns an error if there are problems.
func reportTrouble(cmd *cobra.Command, notes, problems []string) error {
	for _, note := range notes {
		notef(cmd, "zkconsumer: note: %s", safe(note))
	}
	if len(problems) == 0 {
		return nil
	}
	if most := 100; len(problems) > most {
		problems = append(slices.Clip(problems[:most]), fmt.Sprintf("and %d more problems", len(problems)-most))
	}
	return errors.New(strings.Join(problems, "\nzkconsumer: "))
}
