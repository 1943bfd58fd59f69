package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
)

func newOffsetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets",
		Short: "Export, import and reset a group's offsets",
		Example: `  zkconsumer offsets export --zookeeper zk1:2181 --group billing --output-file billing.offsets
  zkconsumer offsets reset --zookeeper zk1:2181 --group billing --topic orders --to-earliest
  zkconsumer offsets import --zookeeper zk1:2181 --input-file billing.offsets`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say export, import or reset; see zkconsumer offsets --help")
		},
	}
	cmd.AddCommand(newExportCommand(), newImportCommand(), newResetCommand())
	return cmd
}

// changeFlags are the flags of the commands that set offsets.
type changeFlags struct {
	dryRun, asJSON bool
}

// addForceFlag adds --force.
func addForceFlag(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "go on although a job without members may be writing the group's offsets")
}

// addStoreFlag adds --store, and returns a function that checks it.
func addStoreFlag(cmd *cobra.Command, usage string) func() (groupview.Store, error) {
	text := cmd.Flags().String("store", "", usage)
	return func() (groupview.Store, error) {
		store := groupview.Store(*text)
		if store != "" && store != groupview.ZooKeeper && store != groupview.Kafka {
			return "", fmt.Errorf("--store must be zookeeper or kafka, not %q", *text)
		}
		return store, nil
	}
}

// readInput hands a file, or standard input for "-", to read.
func readInput[T any](cmd *cobra.Command, name string, read func(io.Reader) (T, error)) (none T, err error) {
	in := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return none, err
		}
		defer file.Close()
		in = file
	}
	// A read cannot be interrupted, so it is left behind if a signal comes.
	var content T
	done := make(chan error, 1)
	go func() {
		var err error
		content, err = read(in)
		done <- err
	}()
	select {
	case <-cmd.Context().Done():
		return none, cmd.Context().Err()
	case err := <-done:
		return content, err
	}
}

func (f *changeFlags) registerChange(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the old and new offsets, and change nothing")
	addJSONFlag(cmd, &f.asJSON)
}

// report shows the fate of changes, and returns the command's result. With
// quiet, standard output belongs to an old tool's format, so the table goes to
// standard error.
func (f *changeFlags) report(cmd *cobra.Command, changes []groupedit.Change, notes []string, quiet bool, failure error) error {
	count := map[groupedit.Status]int{}
	for _, c := range changes {
		count[c.Status]++
	}
	problems := []string{}
	if failure != nil {
		summary := fmt.Sprintf("%d of %d offsets were written", count[groupedit.Written], len(changes))
		if n := count[groupedit.Unknown]; n > 0 {
			summary += fmt.Sprintf(", and %d more may have been", n)
		} else if count[groupedit.Written] == 0 {
			summary = "nothing was written"
		}
		failure = fmt.Errorf("%s: %w", summary, failure)
		problems = append(problems, failure.Error())
	}
	var err error
	switch {
	case f.asJSON:
		err = printJSON(cmd.OutOrStdout(), struct {
			DryRun   bool               `json:"dry_run"`
			Changes  []groupedit.Change `json:"changes"`
			Problems []string           `json:"problems"`
			Notes    []string           `json:"notes"`
		}{f.dryRun, changes, problems, append([]string{}, notes...)})
	case quiet:
		err = printChanges(cmd.ErrOrStderr(), changes)
	default:
		err = printChanges(cmd.OutOrStdout(), changes)
	}
	if f.dryRun {
		notes = append(notes, "this was a dry run; nothing was written")
	}
	return errors.Join(failure, err, reportTrouble(cmd, notes, nil))
}

func printChanges(w io.Writer, changes []groupedit.Change) error {
	buffered := bufio.NewWriter(w)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GROUP\tTOPIC\tPARTITION\tSTORE\tOLD\tNEW\tSTATUS")
	for _, c := range changes {
		old := numberOr(c.Old, "-")
		if c.Damaged != "" {
			old = "damaged"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%d\t%s\n", safe(c.Group), safe(c.Topic), c.Partition, c.Store, old, c.New, c.Status)
	}
	return errors.Join(table.Flush(), buffered.Flush())
}
