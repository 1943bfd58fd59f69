package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var targetFlags = []string{"to-earliest", "to-latest", "to-offset", "shift-by", "to-datetime", "by-duration"}

type resetFlags struct {
	clusterFlags
	changeFlags
	group                       string
	topics                      []string
	allTopics, earliest, latest bool
	offset, shift               decimal
	datetime                    string
	ago                         time.Duration
}

func newResetCommand() *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset [earliest|latest consumer.properties topic]",
		Short: "Move a stopped group's offsets (replaces UpdateOffsetsInZK)",
		Long: `Move a group's offsets, and show the old and new values. The group must have no
live members. An offset outside the log goes to the log's nearer end.

Every store that holds offsets of the group is written: ZooKeeper, Kafka or both.`,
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
	flags.StringVar(&f.group, "group", "", "the consumer group (default: group.id in --command-config)")
	flags.StringArrayVar(&f.topics, "topic", nil, "a `topic`, or some of its partitions as in orders:0,3; repeatable")
	flags.BoolVar(&f.allTopics, "all-topics", false, "every topic in which the group has an offset")
	flags.BoolVar(&f.earliest, "to-earliest", false, "go to the oldest message")
	flags.BoolVar(&f.latest, "to-latest", false, "go to the end of the log")
	flags.Var(&f.offset, "to-offset", "go to offset `N`")
	flags.Var(&f.shift, "shift-by", "go `N` messages on, or back if negative")
	flags.StringVar(&f.datetime, "to-datetime", "", "go to the first message from this `time`, as in 2024-05-01T09:30:00+02:00; UTC without a zone")
	flags.DurationVar(&f.ago, "by-duration", 0, "go to the first message from this long ago, as in 90m")
	f.registerChange(cmd)
	f.completeNames(cmd)
	return cmd
}

func (f *resetFlags) run(cmd *cobra.Command, args []string) error {
	given := slices.DeleteFunc(slices.Clone(targetFlags), func(name string) bool { return !cmd.Flags().Changed(name) })
	legacy := len(args) > 0
	if legacy {
		if len(args) != 3 || args[0] != "earliest" && args[0] != "latest" {
			return errors.New("the arguments must be: earliest|latest consumer.properties topic")
		}
		if len(given)+len(f.topics) > 0 || f.allTopics || f.commandConfig != "" {
			return errors.New("the three arguments already give the target, the properties and the topic")
		}
		f.earliest, f.latest, f.commandConfig, f.topics = args[0] == "earliest", args[0] == "latest", args[1], args[2:]
		given = []string{"to-" + args[0]}
	}
	target, err := f.target(given)
	if err != nil {
		return err
	}
	if f.allTopics == (len(f.topics) > 0) {
		return errors.New("give either --topic or --all-topics")
	}
	topics, err := parseTopicPartitions(f.topics)
	if err != nil {
		return err
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		req := groupedit.ResetRequest{
			Group: cmp.Or(f.group, op.settings.GroupID), Topics: topics, Target: target,
			Kafka: op.settings.KafkaOffsets, Dual: op.settings.DualCommit,
		}
		if err := checkNames("--group (or group.id)", req.Group); err != nil {
			return err
		}
		plan, err := groupedit.PlanReset(ctx, op.Source, req)
		if err != nil {
			return err
		}
		if !f.dryRun {
			err = plan.Apply(ctx)
		}
		if err := f.report(cmd, plan.Changes(), plan.Notes, legacy, err); err != nil || !legacy || f.dryRun || f.asJSON {
			return err
		}
		return printUpdates(cmd.OutOrStdout(), plan.Changes())
	})
}

func (f *resetFlags) target(given []string) (groupedit.Target, error) {
	switch {
	case len(given) != 1:
	case f.earliest:
		return groupedit.Earliest(), nil
	case f.latest:
		return groupedit.Latest(), nil
	case given[0] == "shift-by":
		return groupedit.Shift(int64(f.shift)), nil
	case f.offset < 0, f.ago < 0:
		return groupedit.Target{}, fmt.Errorf("--%s must not be negative", given[0])
	case given[0] == "to-offset":
		return groupedit.Offset(int64(f.offset)), nil
	case given[0] == "by-duration":
		return groupedit.Time(time.Now().Add(-f.ago)), nil
	case given[0] == "to-datetime":
		text := strings.Replace(strings.TrimSpace(f.datetime), " ", "T", 1)
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if t, err := time.Parse(layout, text); err == nil {
				return groupedit.Time(t), nil
			}
		}
		return groupedit.Target{}, fmt.Errorf("--to-datetime %q is not a time such as 2024-05-01T09:30:00Z", f.datetime)
	}
	return groupedit.Target{}, fmt.Errorf("give exactly one of --%s", strings.Join(targetFlags, ", --"))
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

// printUpdates writes what UpdateOffsetsInZK does: each partition once, whatever its stores.
func printUpdates(w io.Writer, changes []groupedit.Change) error {
	out, n := bufio.NewWriter(w), 0
	for _, c := range changes {
		if c.Store == changes[0].Store {
			fmt.Fprintf(out, "updating partition %d with new offset: %d\n", c.Partition, c.New)
			n++
		}
	}
	fmt.Fprintf(out, "updated the offset for %d partitions\n", n)
	return out.Flush()
}
