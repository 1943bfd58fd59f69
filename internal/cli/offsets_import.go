package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
)

type importFlags struct {
	clusterFlags
	changeFlags
	file  string
	force bool
	store func() (groupview.Store, error)
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Restore exported offsets (replaces ImportZkOffsets)",
		Long: `Write the offsets of an export, as lines or as JSON, and show the old and new values.
Each group's go to every store that it uses: ZooKeeper, Kafka or both.

Nothing is written if a line is wrong or a group is running. A large import takes
several transactions, stops at the first that fails, and says which offsets were written.`,
		Example: `  zkconsumer offsets import --zookeeper zk1:2181 --input-file billing.offsets --dry-run
  zkconsumer offsets export --zookeeper old:2181 | zkconsumer offsets import --zookeeper new:2181 --input-file -`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	f.keepZooKeeper, f.zooKeeperFirst, f.brief = true, true, true
	cmd.Flags().StringVar(&f.file, "input-file", "", "the `file` to read; - is standard input")
	f.store = addStoreFlag(cmd, "write only this `store`: zookeeper or kafka")
	f.registerChange(cmd)
	addForceFlag(cmd, &f.force)
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command) error {
	only, err := f.store()
	if err != nil {
		return err
	}
	if f.file == "" {
		return errors.New("--input-file is required")
	}
	saved, err := readInput(cmd, f.file, backup.Read)
	if err == nil && len(saved.Offsets)+len(saved.Nodes) == 0 {
		err = errors.New("it holds no offsets")
	}
	if name := f.file; err != nil {
		if name == "-" {
			name = "standard input"
		}
		return fmt.Errorf("nothing was imported from %s: %w", name, err)
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		if only == groupview.ZooKeeper && op.ZK == nil {
			return errNoZooKeeper
		}
		plan, err := groupedit.PlanImport(ctx, op.Source, saved, only, f.force)
		if err != nil {
			return err
		}
		if !f.dryRun {
			err = plan.Apply(ctx)
		}
		return f.report(cmd, plan.Changes(), plan.Notes, !f.dryRun, err)
	})
}
