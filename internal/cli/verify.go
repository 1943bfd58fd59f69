package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupcheck"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const verifyPause = 250 * time.Millisecond

type verifyFlags struct {
	clusterFlags
	group, strategy string
	wait            time.Duration
	asJSON          bool
}

func newVerifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that a group has rebalanced (replaces VerifyConsumerRebalance)",
		Long: `Check that every subscribed partition is owned by the thread that the assignment
gives it to. If not, say why, and who holds what, and exit with status 1.

A group fails for a moment whenever it rebalances; --wait allows for that.`,
		Example: `  zkconsumer verify --zookeeper zk1:2181 --group billing
  zkconsumer verify --zookeeper zk1:2181 --group billing --wait 20s --strategy range`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "zookeeper.connect", "zkconnect")
	flags := cmd.Flags()
	flags.StringVar(&f.group, "group", "", "the consumer group")
	flags.StringVar(&f.strategy, "strategy", "", "accept only this assignment: range or roundrobin (default: either)")
	flags.DurationVar(&f.wait, "wait", 0, "look again for up to this long, beyond --timeout, until the group passes")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	_ = cmd.RegisterFlagCompletionFunc("strategy",
		cobra.FixedCompletions([]string{string(assign.Range), string(assign.RoundRobin)}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command) (err error) {
	if err := checkNames("--group", f.group); err != nil {
		return err
	}
	var strategy assign.Strategy
	if f.strategy != "" {
		if strategy, err = assign.ParseStrategy(f.strategy); err != nil {
			return fmt.Errorf("--strategy: %w", err)
		}
	}
	if f.wait < 0 {
		return errors.New("--wait must not be negative")
	}
	if f.timeout > 0 && cmd.Flags().Changed("timeout") {
		f.timeout += f.wait
	}
	return f.operateZooKeeper(cmd.Context(), func(ctx context.Context, zk *zksession.Session) error {
		if err := znodes.RequireInZooKeeper(ctx, zk, znodes.Group(f.group)); err != nil {
			return err
		}
		for deadline := time.Now().Add(f.wait); ; {
			snapshot, err := groupcheck.Load(ctx, zk, znodes.Group(f.group))
			if err != nil {
				return err
			}
			if verdict := groupcheck.Check(snapshot, strategy); verdict.OK || !time.Now().Before(deadline) {
				return f.print(cmd, verdict)
			}
			retry.Sleep(ctx, verifyPause)
		}
	})
}

func (f *verifyFlags) print(cmd *cobra.Command, v groupcheck.Verdict) (err error) {
	switch {
	case f.asJSON:
		err = printJSON(cmd.OutOrStdout(), v)
	case v.OK:
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "Rebalance operation successful !")
	default:
		for _, finding := range v.Findings {
			notef(cmd, "%s: %s", finding.Kind, finding.Message)
		}
		for _, m := range v.Members {
			notef(cmd, "member %s holds %s; its share is %s", m.ID, someOf(m.Holds), someOf(m.Share))
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "Rebalance operation failed !")
	}
	if err = errors.Join(err, reportTrouble(cmd, v.Notes, nil)); err == nil && !v.OK {
		return exitStatus(1)
	}
	return err
}

// someOf lists names, or the first of many.
func someOf(names []string) string {
	const most = 12
	switch {
	case len(names) == 0:
		return "nothing"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], " "), len(names)-most)
	}
	return strings.Join(names, " ")
}
