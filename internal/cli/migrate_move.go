package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/mirror"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type moveFlags struct {
	pairFlags
	req                       mirror.MoveRequest
	all, wait, dryRun, asJSON bool
	storage, offsetsFile      string
}

func newMigrateMoveCommand() *cobra.Command {
	var f moveFlags
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Give groups their exact place on a cluster that their topics are mirrored to",
		Long: `Translate the offsets of stopped groups from the source to the target of
"zkconsumer mirror", and store them there. Started on the target, with any client,
a group reads the very message that it would have read next on the source.

The group is then closed on the source: a straggler that starts with the old
ZooKeeper address reads nothing. --back moves a group from the target to the
source again, with the same flags.

No group moves unless all can. If the command is interrupted, run it again.`,
		Example: `  zkconsumer migrate move --zookeeper old:2181 --target-bootstrap-server new:9092 --group billing --dry-run
  zkconsumer migrate move --zookeeper old:2181 --target-bootstrap-server new:9092 --group billing,audit --wait
  zkconsumer migrate move --zookeeper old:2181 --target-bootstrap-server new:9092 --group billing --back
  zkconsumer migrate move --zookeeper old:2181 --target-bootstrap-server new:9092 --offsets-file old.csv > new.csv`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(); err != nil {
				return err
			}
			if f.wait && !cmd.Flags().Changed("timeout") {
				f.timeout = 0
			}
			if f.offsetsFile != "" {
				return f.translateFile(cmd)
			}
			return f.onPair(cmd.Context(), f.move)
		},
	}
	f.registerPair(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.req.Groups, "group", nil, "the consumer `groups`, separated by commas; may be repeated")
	flags.BoolVar(&f.all, "all-groups", false, "move every group that has offsets, except the mirrors' own")
	flags.StringArrayVar(&f.req.Topics, "topic", nil, "move only the offsets of these `topics`; may be repeated")
	flags.BoolVar(&f.wait, "wait", false, "wait, for ever or until --timeout, for the members to stop and for the mirror to pass their offsets")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the offsets on both sides, and change nothing")
	flags.BoolVar(&f.req.Back, "back", false, "move from the target back to the source")
	flags.BoolVar(&f.req.AllowRewind, "allow-rewind", false, "also replace offsets that are higher than the new ones")
	flags.StringVar(&f.storage, "offsets-storage", "", "the `store` that the groups use on the source, zookeeper or kafka, if both have offsets")
	flags.StringVar(&f.offsetsFile, "offsets-file", "", "print this `file` with its offsets translated, and change nothing; - is standard input")
	addJSONFlag(cmd, &f.asJSON)
	refuseRepeats(cmd, "offsets-file", "offsets-storage")
	f.completeNames(cmd)
	return cmd
}

func (f *moveFlags) check() error {
	if countTrue(len(f.req.Groups) > 0, f.all, f.offsetsFile != "") != 1 {
		return errors.New("exactly one of --group, --all-groups and --offsets-file is required")
	}
	if given := givenFlags(f.cmd, "topic", "allow-rewind", "offsets-storage", "json"); f.offsetsFile != "" && len(given) > 0 {
		return fmt.Errorf("--%s does not go with --offsets-file", given[0])
	}
	if f.req.Storage = znodes.Storage(f.storage); f.storage != "" && f.req.Storage != znodes.ZooKeeperStorage && f.req.Storage != znodes.KafkaStorage {
		return fmt.Errorf("--offsets-storage must be zookeeper or kafka, not %q", f.storage)
	}
	for flag, list := range map[string]*[]string{"--group": &f.req.Groups, "--topic": &f.req.Topics} {
		names := slices.Compact(slices.Sorted(slices.Values(splitList(*list...))))
		if len(names) == 0 && len(*list) > 0 {
			return fmt.Errorf("%s must not be empty", flag)
		}
		if err := checkNames(flag, names...); err != nil {
			return err
		}
		*list = names
	}
	return nil
}

// patiently repeats try, under --wait, while what stands in its way can pass.
func (f *moveFlags) patiently(ctx context.Context, try func() error) error {
	var last error
	var told time.Time
	for backoff := (retry.Backoff{Min: 100 * time.Millisecond}); ; {
		err := try()
		switch {
		case err != nil && last != nil && ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		case !errors.Is(err, mirror.ErrNotYet):
			return err
		case !f.wait:
			return fmt.Errorf("%w (--wait waits for that)", err)
		case time.Since(told) > 10*time.Second:
			notef(f.cmd, "Waiting: %v", err)
			told = time.Now()
		}
		last = err
		backoff.Wait(ctx)
	}
}

func (f *moveFlags) move(ctx context.Context, pair *mirror.Pair) error {
	var moves []*mirror.Move
	begun := false // by any plan, not only the last
	failure := f.patiently(ctx, func() (err error) {
		if f.wait && moves != nil { // this costs far less than a plan
			if err := mirror.RequireStopped(ctx, moves); err != nil {
				return err
			}
		}
		moves, err = pair.PlanMoves(ctx, f.req)
		for i := 0; i < len(moves) && err == nil && !f.dryRun; i++ {
			begun = begun || moves[i].Status == mirror.Planned
			err = moves[i].Apply(ctx)
		}
		return err
	})
	if failure != nil && !begun {
		failure = fmt.Errorf("nothing was moved: %w", failure)
	}
	var notes []string
	for _, m := range moves {
		for _, note := range m.Notes {
			notes = append(notes, fmt.Sprintf("the group '%s': %s", m.Group, note))
		}
	}
	if f.dryRun {
		notes = append(notes, "this was a dry run; nothing was written")
	}
	return errors.Join(failure, f.printMoves(moves, failure), reportTrouble(f.cmd, notes, nil))
}

func (f *moveFlags) printMoves(moves []*mirror.Move, failure error) error {
	if f.asJSON {
		problems := []string{}
		if failure != nil {
			problems = append(problems, failure.Error())
		}
		return printJSON(f.cmd.OutOrStdout(), struct {
			DryRun   bool           `json:"dry_run"`
			Groups   []*mirror.Move `json:"groups"`
			Problems []string       `json:"problems"`
		}{f.dryRun, append([]*mirror.Move{}, moves...), problems})
	}
	if len(moves) == 0 {
		return nil
	}
	buffered := bufio.NewWriter(f.cmd.OutOrStdout())
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GROUP\tTOPIC\tPARTITION\tSOURCE\tTARGET\tSTATUS")
	for _, m := range moves {
		for _, p := range m.Partitions {
			fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n", safe(m.Group), safe(p.Topic), p.Partition, numberOr(p.Source, "-"), numberOr(p.Target, "-"), m.Status)
		}
	}
	return errors.Join(table.Flush(), buffered.Flush())
}

func (f *moveFlags) translateFile(cmd *cobra.Command) error {
	in, name := cmd.InOrStdin(), "standard input"
	if f.offsetsFile != "-" {
		opened, err := os.Open(f.offsetsFile)
		if err != nil {
			return err
		}
		defer opened.Close()
		in, name = opened, f.offsetsFile
	}
	// A read cannot be interrupted, so it is left behind if a signal comes.
	var file *mirror.OffsetsFile
	done := make(chan error, 1)
	go func() {
		var err error
		file, err = mirror.ReadOffsetsFile(in)
		done <- err
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case err := <-done:
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return f.onPair(cmd.Context(), func(ctx context.Context, pair *mirror.Pair) error {
		return f.patiently(ctx, func() error {
			offsets, notes, err := pair.Translate(ctx, file.Places, f.req.Back)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), file.With(offsets))
			}
			return errors.Join(err, reportTrouble(cmd, notes, nil))
		})
	})
}
