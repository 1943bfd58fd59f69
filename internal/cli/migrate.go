package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// moveTimeout leaves room for slow handlers, a dead member's session and the
// coordinator's first rebalance.
const moveTimeout = 2 * time.Minute

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a group from ZooKeeper to Kafka's coordinator or to another cluster, and back",
		Example: `  zkconsumer migrate status --zookeeper zk1:2181 --group billing
  zkconsumer migrate switch --zookeeper zk1:2181 --group billing
  zkconsumer migrate rollback --zookeeper zk1:2181 --group billing`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say status, switch, rollback, copy-offsets or move; see zkconsumer migrate --help")
		},
	}
	cmd.AddCommand(newMigrateStatusCommand(), newSwitchCommand(), newRollbackCommand(), newCopyOffsetsCommand(), newMigrateMoveCommand())
	return cmd
}

// migrateFlags are the flags of every subcommand of migrate.
type migrateFlags struct {
	clusterFlags
	group string
}

// attach adds the flags to cmd, and makes it run work on the group.
func (f *migrateFlags) attach(cmd *cobra.Command, work func(context.Context, migrate.Group) error) *cobra.Command {
	f.register(cmd)
	cmd.Flags().StringVar(&f.group, "group", "", "the consumer `group`")
	f.completeNames(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkNames("--group", f.group); err != nil {
			return err
		}
		return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
			if op.ZK == nil {
				return errNoZooKeeper
			}
			return work(ctx, migrate.Group{ID: znodes.Group(f.group), ZK: op.ZK, Brokers: op.Brokers})
		})
	}
	return cmd
}

func newSwitchCommand() *cobra.Command {
	return moveCommand(znodes.InKafka, "under Kafka's coordinator", &cobra.Command{
		Use:   "switch",
		Short: "Move a running group to Kafka's coordinator",
		Long: `Make the members of a running group finish what is in hand, leave ZooKeeper, bring
both stores to the same offsets and join the coordinator. Their streams stay open.

It refuses a group with a JVM member, and brokers before 0.9. It returns once all
partitions flow again. If it is interrupted, run it again, or run rollback.`,
		Example: `  zkconsumer migrate switch --zookeeper zk1:2181 --group billing --dry-run
  zkconsumer migrate switch --zookeeper zk1:2181 --group billing`,
	})
}

func newRollbackCommand() *cobra.Command {
	return moveCommand(znodes.InZooKeeper, "in ZooKeeper", &cobra.Command{
		Use:   "rollback",
		Short: "Move a switched group back to ZooKeeper",
		Long: `Make the members of a switched group finish what is in hand, leave the coordinator,
copy their offsets to ZooKeeper and register there. Their streams stay open. It
also calls off a switch that has not finished.

It refuses if a member has dropped zookeeper.connect or is another client. It
returns once all partitions flow again. If it is interrupted, run it again.`,
		Example: `  zkconsumer migrate rollback --zookeeper zk1:2181 --group billing --dry-run
  zkconsumer migrate rollback --zookeeper zk1:2181 --group billing`,
	})
}

func moveCommand(to znodes.Phase, where string, cmd *cobra.Command) *cobra.Command {
	var f migrateFlags
	dryRun := cmd.Flags().Bool("dry-run", false, "make the checks, and leave the group as it is")
	f.attach(cmd, func(ctx context.Context, g migrate.Group) error {
		warn := func() {
			if to == znodes.InKafka {
				notef(cmd, "zkconsumer: note: %s", safe(g.ExpiryWarning(ctx)))
			}
		}
		if *dryRun {
			if err := g.Check(ctx, to); err != nil {
				return err
			}
			warn()
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Nothing stands in the way of the %s; this was a dry run.\n", cmd.Name())
			return err
		}
		outcome, err := g.Move(ctx, to, func(phase znodes.Phase) { notef(cmd, "phase: %s", phase) })
		if err != nil {
			return err
		}
		warn()
		state := "it has no members now"
		if outcome.Members > 0 {
			state = fmt.Sprintf("members: %d, partitions: %d", outcome.Members, outcome.Partitions)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The group '%s' is %s (%s).\n", safe(f.group), where, state)
		return err
	})
	f.timeout, cmd.Flags().Lookup("timeout").DefValue = moveTimeout, moveTimeout.String()
	cmd.Flags().Lookup("timeout").Usage = "give up after this long; 0 waits for ever"
	return cmd
}

func newCopyOffsetsCommand() *cobra.Command {
	var (
		f      migrateFlags
		change changeFlags
		force  bool
	)
	cmd := &cobra.Command{
		Use:   "copy-offsets",
		Short: "Copy a stopped group's offsets between ZooKeeper and Kafka",
		Long: `Copy the offsets of a stopped group from ZooKeeper to Kafka or back, for example
to start it with another client, and read every one back.

Nothing is written if the group has live members, or if an offset would move back
and --allow-rewind is not given.`,
		Example: `  zkconsumer migrate copy-offsets --zookeeper zk1:2181 --group billing --to kafka --dry-run
  zkconsumer migrate copy-offsets --zookeeper zk1:2181 --group billing --to zookeeper`,
	}
	to := cmd.Flags().String("to", "", "the `store` to write: kafka or zookeeper")
	rewind := cmd.Flags().Bool("allow-rewind", false, "also replace offsets that are higher than the copy")
	change.registerChange(cmd)
	addForceFlag(cmd, &force)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if store := groupview.Store(*to); store != groupview.Kafka && store != groupview.ZooKeeper {
			return fmt.Errorf("--to must be kafka or zookeeper, not %q", *to)
		}
		return nil
	}
	return f.attach(cmd, func(ctx context.Context, g migrate.Group) error {
		plan, err := groupedit.PlanCopy(ctx, groupview.Source{ZK: g.ZK, Brokers: g.Brokers}, f.group, groupview.Store(*to))
		if err != nil {
			return err
		}
		if !force {
			if err := plan.RequireNoWriters(ctx); err != nil {
				return err
			}
		}
		if back := plan.Rewinds(); len(back) > 0 && !*rewind {
			err = fmt.Errorf("the offsets of %s would move back; if those in %s are out of date, add --allow-rewind", kafka.Brief(back), *to)
		} else if !change.dryRun {
			if err = plan.Apply(ctx); err == nil && groupview.Store(*to) == groupview.Kafka {
				err = g.Unseal(ctx)
			}
		}
		return change.report(cmd, plan.Changes(), plan.Notes, false, err)
	})
}
