package cli

import (
	"bufio"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/backup"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var targetFlags = []string{"to-earliest", "to-latest", "to-offset", "shift-by", "to-datetime", "by-duration", "to-current", "from-file"}

// resetFlags serve offsets reset and groups --reset-offsets.
type resetFlags struct {
	clusterFlags
	changeFlags
	groups, topics            []string
	allGroups, allTopics      bool
	earliest, latest, current bool
	offset, shift             decimal
	datetime, file            string
	ago                       span
	execute, export, force    bool
}

func newResetCommand() *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset [earliest|latest consumer.properties topic]",
		Short: "Move a stopped group's offsets (replaces UpdateOffsetsInZK)",
		Long: `Move a group's offsets, and show the old and new values. The group must have no
live members. An offset outside the log goes to the log's nearer end.

Every store that holds offsets of the group is written: ZooKeeper, Kafka or both.
Unlike groups --reset-offsets, this command writes unless it is given --dry-run.`,
		Example: `  zkconsumer offsets reset --zookeeper zk1:2181 --group billing --topic orders --to-earliest --dry-run
  zkconsumer offsets reset --zookeeper zk1:2181 --group billing --topic orders:0,3 --shift-by -100
  zkconsumer offsets reset --bootstrap-server kafka1:9092 --group billing --all-topics --to-datetime 2024-05-01T09:30:00Z
  zkconsumer offsets reset latest consumer.properties orders`,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return []string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: f.run,
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.Var((*nameList)(&f.groups), "group", "the consumer `group`; repeatable (default: group.id in --command-config)")
	flags.StringArrayVar(&f.topics, "topic", nil, "a `topic`, or some of its partitions as in orders:0,3; repeatable")
	flags.BoolVar(&f.execute, "execute", false, "write the new offsets, as it does anyway")
	f.registerReset(cmd)
	f.completeNames(cmd)
	return cmd
}

func (f *resetFlags) registerReset(cmd *cobra.Command) {
	f.keepZooKeeper, f.brief = true, true
	flags := cmd.Flags()
	flags.BoolVar(&f.allGroups, "all-groups", false, "every group")
	flags.BoolVar(&f.allTopics, "all-topics", false, "every topic in which the group has an offset")
	flags.BoolVar(&f.earliest, "to-earliest", false, "go to the oldest message")
	flags.BoolVar(&f.latest, "to-latest", false, "go to the end of the log")
	flags.BoolVar(&f.current, "to-current", false, "stay at the offset that counts, and write it to every store")
	flags.Var(&f.offset, "to-offset", "go to offset `N`")
	flags.Var(&f.shift, "shift-by", "go `N` messages on, or back if negative")
	flags.StringVar(&f.datetime, "to-datetime", "", "go to the first message from this `time`, as in 2024-05-01T09:30:00+02:00; UTC without a zone")
	flags.Var(&f.ago, "by-duration", "go to the first message from this long ago, as in 90m or PT1H30M")
	flags.StringVar(&f.file, "from-file", "", "go to the offsets in a `file` of lines [group,]topic,partition,offset")
	flags.BoolVar(&f.export, "export", false, "print the new offsets as --from-file takes them")
	takeMilliseconds(cmd, "a bare number is the ms for which the servers may be silent", func(d time.Duration) error {
		f.silence = d
		return nil
	})
	f.registerChange(cmd)
	addForceFlag(cmd, &f.force)
}

func (f *resetFlags) run(cmd *cobra.Command, args []string) error {
	given := givenFlags(cmd, targetFlags...)
	if len(args) == 0 {
		// Someone who exports a plan, as in Kafka's tool, does not expect it to be carried out.
		f.dryRun = f.dryRun || f.export && !f.execute
		return f.reset(cmd, given, nil)
	}
	if len(args) != 3 || args[0] != "earliest" && args[0] != "latest" {
		return errors.New("the arguments must be: earliest|latest consumer.properties topic")
	}
	if len(given)+len(f.topics) > 0 || f.allTopics || f.allGroups || f.export || f.commandConfig != "" {
		return errors.New("the three arguments already give the target, the properties and the topic")
	}
	f.earliest, f.latest, f.commandConfig, f.topics = args[0] == "earliest", args[0] == "latest", args[1], args[2:]
	if f.dryRun {
		return f.reset(cmd, []string{"to-" + args[0]}, nil)
	}
	return f.reset(cmd, []string{"to-" + args[0]}, printUpdates)
}

// reset carries out the one target among given. If format is set, it prints an
// old tool's output, with one change for each partition.
func (f *resetFlags) reset(cmd *cobra.Command, given []string, format func(io.Writer, []groupedit.Change) error) error {
	req, err := f.request(cmd, given)
	if err != nil {
		return err
	}
	if f.export {
		format = func(w io.Writer, changes []groupedit.Change) error { return printCSV(w, changes, len(req.Groups) != 1) }
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		plan, err := groupedit.PlanReset(ctx, op.Source, req)
		if err != nil {
			return err
		}
		if !f.dryRun {
			err = plan.Apply(ctx)
		}
		if err := f.report(cmd, plan.Changes(), plan.Notes, format != nil, err); err != nil || format == nil || f.asJSON {
			return err
		}
		return format(cmd.OutOrStdout(), oncePerPartition(plan.Changes()))
	})
}

func (f *resetFlags) request(cmd *cobra.Command, given []string) (req groupedit.ResetRequest, err error) {
	fromFile := slices.Equal(given, []string{"from-file"})
	switch {
	case f.execute && f.dryRun:
		return req, errors.New("give --dry-run or --execute, not both")
	case f.export && f.asJSON:
		return req, errors.New("give --export or --json, not both")
	case f.allGroups && len(f.groups) > 0:
		return req, errors.New("give --group or --all-groups, not both")
	case fromFile && len(f.topics) > 0:
		return req, errors.New("--from-file names the partitions itself, so it cannot go with --topic")
	}
	props, err := f.properties()
	if err != nil {
		return req, err
	}
	req = groupedit.ResetRequest{Groups: f.groups, Force: f.force}
	switch inFile, _ := props.Get("group.id"); {
	case inFile == "" || f.allGroups:
	case len(f.groups) == 0:
		req.Groups = []string{strings.TrimSpace(inFile)}
	case !slices.Contains(f.groups, strings.TrimSpace(inFile)):
		notef(cmd, "zkconsumer: note: %s is for the group '%s', but --group decides", f.commandConfig, inFile)
	}
	if fromFile {
		err = f.readPlan(cmd, &req)
	} else if req.Target, err = f.target(cmd, given); err == nil && f.allTopics == (len(f.topics) > 0) {
		err = errors.New("give either --topic or --all-topics")
	}
	if err != nil {
		return req, err
	}
	if len(req.Groups) == 0 && !f.allGroups {
		return req, errors.New("--group (or group.id) is required")
	}
	req.Topics, err = parseTopicPartitions(f.topics)
	return req, errors.Join(err, checkGroups(req.Groups...))
}

// readPlan reads --from-file, and refuses lines that would be passed over.
func (f *resetFlags) readPlan(cmd *cobra.Command, req *groupedit.ResetRequest) error {
	entries, err := readInput(cmd, f.file, backup.ReadCSV)
	if err == nil && len(entries) == 0 {
		err = errors.New("it holds no offsets")
	}
	if err != nil {
		return fmt.Errorf("--from-file %s: %w", f.file, err)
	}
	named := len(req.Groups) > 0
	for i := range entries {
		switch e := &entries[i]; {
		case e.Group == "" && (!named || len(req.Groups) > 1):
			return fmt.Errorf("--from-file %s has lines without a group, so it needs exactly one --group", f.file)
		case e.Group == "":
			e.Group = req.Groups[0]
		case slices.Contains(req.Groups, e.Group):
		case named:
			return fmt.Errorf("--from-file %s has lines for the group '%s', which --group does not name", f.file, e.Group)
		default:
			req.Groups = append(req.Groups, e.Group)
		}
	}
	req.Target = groupedit.Listed(entries)
	return nil
}

func (f *resetFlags) target(cmd *cobra.Command, given []string) (groupedit.Target, error) {
	switch {
	case len(given) != 1:
	case f.earliest:
		return groupedit.Earliest(), nil
	case f.latest:
		return groupedit.Latest(), nil
	case f.current:
		return groupedit.Current(), nil
	case given[0] == "shift-by":
		return groupedit.Shift(int64(f.shift)), nil
	case f.offset < 0:
		return groupedit.Target{}, errors.New("--to-offset must not be negative")
	case given[0] == "to-offset":
		return groupedit.Offset(int64(f.offset)), nil
	case given[0] == "by-duration":
		return groupedit.Time(time.Now().Add(-time.Duration(f.ago))), nil
	case given[0] == "to-datetime":
		t, err := parseTime(cmd, "--to-datetime", f.datetime)
		return groupedit.Time(t), err
	}
	return groupedit.Target{}, fmt.Errorf("give exactly one of --%s", strings.Join(targetFlags, ", --"))
}

// parseTime reads a time of ISO 8601, in which the seconds, the zone or the
// whole time of day may be missing.
func parseTime(cmd *cobra.Command, flag, text string) (time.Time, error) {
	normal := strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", ""} {
			t, err := time.Parse(time.DateOnly+clock+zone, normal)
			if err != nil {
				continue
			}
			if _, ahead := t.Local().Zone(); zone == "" && ahead != 0 {
				notef(cmd, "zkconsumer: note: %s has no zone, so it is taken as UTC, which is %s here", flag, t.Local().Format(time.RFC3339))
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %q is not a time such as 2024-05-01T09:30:00Z", flag, text)
}

// parseTopicPartitions reads "orders" and "orders:0,3". A whole topic maps to nil.
func parseTopicPartitions(specs []string) (map[string][]int32, error) {
	topics := map[string][]int32{}
	for _, spec := range specs {
		topic, list, some := strings.Cut(spec, ":")
		if err := checkNames("--topic", topic); err != nil {
			return nil, err
		}
		numbers, seen := topics[topic]
		whole := !some || seen && numbers == nil
		for name := range strings.SplitSeq(list, ",") {
			n, err := znodes.ParseNumber(strings.TrimSpace(name))
			if err != nil && some {
				return nil, fmt.Errorf("--topic %q: %q is not a partition number", spec, name)
			}
			numbers = append(numbers, n)
		}
		if topics[topic] = numbers; whole {
			topics[topic] = nil
		}
	}
	return topics, nil
}

// oncePerPartition drops the second change of a partition that is in both stores.
func oncePerPartition(changes []groupedit.Change) []groupedit.Change {
	seen := map[groupedit.Change]bool{}
	return slices.DeleteFunc(changes, func(c groupedit.Change) bool {
		key := groupedit.Change{Group: c.Group, Topic: c.Topic, Partition: c.Partition}
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}

// printUpdates writes what UpdateOffsetsInZK does.
func printUpdates(w io.Writer, changes []groupedit.Change) error {
	out := bufio.NewWriter(w)
	for _, c := range changes {
		fmt.Fprintf(out, "updating partition %d with new offset: %d\n", c.Partition, c.New)
	}
	fmt.Fprintf(out, "updated the offset for %d partitions\n", len(changes))
	return out.Flush()
}

func printCSV(w io.Writer, changes []groupedit.Change, withGroup bool) error {
	lines := make([][]string, len(changes))
	for i, c := range changes {
		if lines[i] = []string{c.Group, c.Topic, strconv.Itoa(int(c.Partition)), strconv.FormatInt(c.New, 10)}; !withGroup {
			lines[i] = lines[i][1:]
		}
	}
	return csv.NewWriter(w).WriteAll(lines)
}
