package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

type importFlags struct {
	clusterFlags
	changeFlags
	file string
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Write exported offsets to ZooKeeper (replaces ImportZkOffsets)",
		Long: `Write the offsets of an export file to ZooKeeper, and show the old and new values.

Nothing is written if a line is wrong or a group has live members. Up to about
1 MB of changes are one transaction; a larger import stops at the first that
fails and says which offsets were written.`,
		Example: `  zkconsumer offsets import --zookeeper zk1:2181 --input-file billing.offsets --dry-run
  zkconsumer offsets export --zookeeper old:2181 | zkconsumer offsets import --zookeeper new:2181 --input-file -`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries, err := f.read(cmd)
			if err != nil {
				return err
			}
			return f.operateZooKeeper(cmd.Context(), func(ctx context.Context, zk *zksession.Session) error {
				plan, err := groupedit.PlanWrite(ctx, zk, entries)
				if err != nil {
					return err
				}
				notes := plan.UnknownPartitions(ctx)
				if !f.dryRun {
					err = plan.Apply(ctx)
				}
				return f.report(cmd, plan.Changes, notes, true, err)
			})
		},
	}
	f.register(cmd, "zkconnect")
	cmd.Flags().StringVar(&f.file, "input-file", "", "the `file` to read; - is standard input")
	f.registerChange(cmd)
	return cmd
}

func (f *importFlags) read(cmd *cobra.Command) ([]zkoffsets.Entry, error) {
	if f.file == "" {
		return nil, errors.New("--input-file is required")
	}
	in, name := cmd.InOrStdin(), "standard input"
	if f.file != "-" {
		file, err := os.Open(f.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in, name = file, f.file
	}
	// A read cannot be interrupted, so it is left behind if a signal comes.
	var entries []zkoffsets.Entry
	done := make(chan error, 1)
	go func() {
		var err error
		entries, err = zkoffsets.ReadExport(in)
		done <- err
	}()
	select {
	case <-cmd.Context().Done():
		return nil, cmd.Context().Err()
	case err := <-done:
		if err == nil && len(entries) == 0 {
			err = errors.New("it holds no offsets")
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was imported from %s: %w", name, err)
		}
		return entries, nil
	}
}
