package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/admin/safefile"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

type exportFlags struct {
	clusterFlags
	groups                         []string
	file                           string
	overwrite, skipDamaged, asJSON bool
}

func newExportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Save the offsets kept in ZooKeeper (replaces ExportZkOffsets)",
		Long: `Write the offsets kept in ZooKeeper, one "/consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET"
per line.

The file appears whole or not at all. An earlier one with other content is kept
as FILE.~1~, FILE.~2~ and so on.`,
		Example: `  zkconsumer offsets export --zookeeper zk1:2181 --group billing
  zkconsumer offsets export --zkconnect zk1:2181 --output-file all.offsets`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkNames("--group", f.groups...); err != nil {
				return err
			}
			if f.file == "" {
				return errors.New("--output-file must not be empty")
			}
			if f.file == "/dev/stdout" { // may lead to a file that the shell appends to
				f.file = "-"
			}
			return f.operateZooKeeper(cmd.Context(), func(ctx context.Context, zk *zksession.Session) error {
				export, err := groupview.ReadExport(ctx, zk, f.groups)
				if err != nil {
					return err
				}
				return f.write(cmd, export)
			})
		},
	}
	f.register(cmd, "zkconnect")
	flags := cmd.Flags()
	flags.StringArrayVar(&f.groups, "group", nil, "the consumer `group`; repeatable (default: all)")
	flags.StringVar(&f.file, "output-file", "-", "the `file` to write; - is standard output")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an earlier file without keeping it")
	flags.BoolVar(&f.skipDamaged, "skip-damaged", false, "name what is damaged or missing, export the rest, and succeed")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *exportFlags) write(cmd *cobra.Command, export groupview.Export) error {
	notes, problems := []string(nil), export.Problems
	if f.skipDamaged {
		notes, problems = problems, nil
	}
	var text bytes.Buffer
	err := zkoffsets.WriteExport(&text, export.Offsets)
	switch {
	case err != nil:
	case f.file != "-" && len(problems) > 0:
		problems = append(problems, fmt.Sprintf("%s was not written; --skip-damaged exports the rest", f.file))
	case f.file != "-":
		var kept string
		if kept, err = safefile.Write(f.file, text.Bytes(), f.overwrite); kept != "" {
			notes = append(notes, "the earlier file is kept as "+kept)
		}
	case !f.asJSON:
		_, err = cmd.OutOrStdout().Write(text.Bytes())
	}
	if err == nil && f.asJSON {
		err = printJSON(cmd.OutOrStdout(), export)
	}
	if len(export.Offsets)+len(export.Problems) == 0 {
		notes = append(notes, "no group has offsets in ZooKeeper")
	}
	return errors.Join(reportTrouble(cmd, notes, problems), err)
}
