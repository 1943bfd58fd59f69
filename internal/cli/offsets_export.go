package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/admin/safefile"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type exportFlags struct {
	clusterFlags
	groups                         []string
	file                           string
	overwrite, skipDamaged, asJSON bool
	store                          func() (groupview.Store, error)
}

func newExportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Save the offsets of groups (replaces ExportZkOffsets)",
		Long: `Write the offsets from which groups would go on, whether they are kept in ZooKeeper
or in Kafka, one "/consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET" per line.

The file appears whole or not at all. An earlier one with other content is kept
as FILE.~1~, FILE.~2~ and so on.`,
		Example: `  zkconsumer offsets export --zookeeper zk1:2181 --group billing
  zkconsumer offsets export --zkconnect zk1:2181 --output-file all.offsets`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	f.keepZooKeeper, f.zooKeeperFirst, f.brief = true, true, true
	flags := cmd.Flags()
	flags.StringArrayVar(&f.groups, "group", nil, "the consumer `group`; repeatable (default: all)")
	flags.StringVar(&f.file, "output-file", "-", "the `file` to write; - is standard output")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an earlier file without keeping it")
	flags.BoolVar(&f.skipDamaged, "skip-damaged", false, "name what is damaged or missing, export the rest, and succeed")
	f.store = addStoreFlag(cmd, "export what this `store` holds, whether it counts or not: zookeeper or kafka")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *exportFlags) run(cmd *cobra.Command) error {
	only, err := f.store()
	if err := errors.Join(err, checkGroups(f.groups...)); err != nil {
		return err
	}
	switch f.file {
	case "":
		return errors.New("--output-file must not be empty")
	case "-", "/dev/stdout": // the latter may lead to a file that the shell appends to
		f.file = "-"
		noteNoEffect(cmd, "it goes with --output-file", "overwrite")
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		if only == groupview.ZooKeeper && op.ZK == nil {
			return errNoZooKeeper
		}
		export, notes, err := backup.Export(ctx, op.Source, f.groups, only)
		if err != nil {
			return err
		}
		if op.ZK == nil {
			notes = append(notes, "only Kafka was read; for groups that keep offsets in ZooKeeper, give --zookeeper")
		}
		if len(export.Offsets)+len(export.Nodes)+len(export.Problems) == 0 {
			if err := requireBrokersNode(ctx, op); err != nil {
				return err
			}
			notes = append(notes, "no group has offsets")
		}
		return f.write(cmd, export, notes)
	})
}

// requireBrokersNode tells a cluster without offsets from a place without a cluster.
func requireBrokersNode(ctx context.Context, op *operator) error {
	if op.ZK == nil {
		return nil
	}
	found, _, err := op.ZK.Exists(ctx, znodes.BrokersPath)
	if err == nil && !found {
		return fmt.Errorf("there are no offsets at %s, and no Kafka cluster lives there; check the address and the chroot", op.ZK.Ensemble())
	}
	return err
}

func (f *exportFlags) write(cmd *cobra.Command, export *backup.Backup, notes []string) (err error) {
	problems := export.Problems
	if f.skipDamaged {
		notes, problems = append(notes, problems...), nil
	}
	switch {
	case f.file != "-" && len(problems) > 0:
		err = fmt.Errorf("%s was not written; --skip-damaged exports the rest", f.file)
	case f.file != "-":
		var more []string
		more, err = f.replaceFile(export)
		notes = append(notes, more...)
	case !f.asJSON:
		_, err = cmd.OutOrStdout().Write(export.Text())
	}
	if f.asJSON {
		err = errors.Join(err, printJSON(cmd.OutOrStdout(), export))
	}
	return errors.Join(reportTrouble(cmd, notes, problems), err)
}

// replaceFile does not let an export of the wrong place, or of the wrong groups,
// take a good backup with it.
func (f *exportFlags) replaceFile(export *backup.Backup) (notes []string, err error) {
	earlier, now, overwrite := groupsInFile(f.file), export.Groups(), f.overwrite
	missing := slices.DeleteFunc(slices.Clone(earlier), func(id string) bool {
		_, found := slices.BinarySearch(now, id)
		return found
	})
	switch {
	case len(earlier) > 0 && len(now) == 0:
		return nil, fmt.Errorf("%s was not written: it holds offsets, and this export has none", f.file)
	case len(missing) > 0:
		notes = append(notes, "the earlier file has groups that this export lacks: "+someOf(missing))
		overwrite = overwrite && len(missing) < len(earlier)
	}
	kept, err := safefile.Write(f.file, export.Text(), overwrite)
	if kept != "" {
		notes = append(notes, "the earlier file is kept as "+kept)
	}
	return notes, err
}

// groupsInFile returns nothing for what is no export.
func groupsInFile(name string) []string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	saved, err := backup.Read(file)
	if err != nil {
		return nil
	}
	return saved.Groups()
}
