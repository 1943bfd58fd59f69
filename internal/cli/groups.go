package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type groupsFlags struct {
	clusterFlags
	list, describe, delete, coordinator bool

	groups          []string
	topic           string
	transactionalID string
	dryRun, asJSON  bool
}

func newGroupsCommand() *cobra.Command {
	var f groupsFlags
	cmd := &cobra.Command{
		Use:   "groups",
		Short: "List, describe and delete groups (replaces kafka-consumer-groups)",
		Long: `List, describe and delete consumer groups, or find a coordinator.

--list shows the groups in ZooKeeper with --zookeeper, and those in Kafka with
--bootstrap-server. --describe reads both offset stores, Kafka first. --delete
works on ZooKeeper only, and refuses a group that has live members.`,
		Example: `  zkconsumer groups --zookeeper zk1:2181 --list
  zkconsumer groups --zookeeper zk1:2181 --describe --group billing
  zkconsumer groups --zookeeper zk1:2181 --delete --group billing --topic orders --dry-run
  zkconsumer groups --bootstrap-server kafka1:9092 --coordinator --transactional-id payments-1`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			action, err := f.action(cmd)
			if err != nil {
				return err
			}
			return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error { return action(ctx, cmd, op) })
		},
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.list, "list", false, "list the groups")
	flags.BoolVar(&f.describe, "describe", false, "show the offsets, lag and members of --group")
	flags.BoolVar(&f.delete, "delete", false, "delete each --group, or --topic from them, or --topic from every stopped group")
	flags.BoolVar(&f.coordinator, "coordinator", false, "show the broker that coordinates --group or --transactional-id")
	flags.StringArrayVar(&f.groups, "group", nil, "the consumer `group`; repeatable with --delete")
	flags.StringVar(&f.topic, "topic", "", "the topic to delete or describe")
	flags.StringVar(&f.transactionalID, "transactional-id", "", "a producer's transactional `id`")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show what --delete would remove, and change nothing")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

// action checks the flags and returns what they ask for.
func (f *groupsFlags) action(cmd *cobra.Command) (func(context.Context, *cobra.Command, *operator) error, error) {
	hasTopic := cmd.Flags().Changed("topic")
	if hasTopic {
		if err := checkNames("--topic", f.topic); err != nil {
			return nil, err
		}
	}
	chosen := slices.DeleteFunc([]bool{f.list, f.describe, f.delete, f.coordinator}, func(set bool) bool { return !set })
	switch {
	case len(chosen) != 1:
		return nil, errors.New("give exactly one of --list, --describe, --delete and --coordinator")
	case f.dryRun && !f.delete:
		return nil, errors.New("--dry-run needs --delete")
	case f.transactionalID != "" && !f.coordinator:
		return nil, errors.New("--transactional-id needs --coordinator")
	case f.list && (hasTopic || len(f.groups) > 0):
		return nil, errors.New("--list takes neither --group nor --topic")
	case f.list:
		return f.printList, nil
	case f.describe && len(f.groups) != 1:
		return nil, errors.New("--describe needs exactly one --group")
	case f.describe:
		return f.printDescription, checkNames("--group", f.groups...)
	case f.delete && len(f.groups) == 0 && !hasTopic:
		return nil, errors.New("--delete needs --group, --topic or both")
	case f.delete:
		return f.deleteGroups, checkNames("--group", f.groups...)
	case hasTopic || len(f.groups) > 1 || slices.Contains(f.groups, "") || (len(f.groups) == 1) == (f.transactionalID != ""):
		return nil, errors.New("--coordinator needs either one --group or --transactional-id")
	}
	return f.printCoordinator, nil
}

func listGroups(ctx context.Context, op *operator) ([]string, error) {
	if op.ZK == nil {
		return kafkamember.List(ctx, op.Brokers)
	}
	return znodes.Groups(ctx, op.ZK)
}

func (f *groupsFlags) printList(ctx context.Context, cmd *cobra.Command, op *operator) error {
	names, err := listGroups(ctx, op)
	if err == nil && op.ZK != nil && f.bootstrap != "" {
		var more []string
		more, err = kafkamember.List(ctx, op.Brokers)
		names = slices.Compact(slices.Sorted(slices.Values(append(names, more...))))
	}
	if err != nil && len(names) == 0 {
		return err
	}
	if f.asJSON {
		return errors.Join(err, printJSON(cmd.OutOrStdout(), map[string][]string{"groups": append([]string{}, names...)}))
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, name := range names {
		fmt.Fprintln(out, safe(name))
	}
	return errors.Join(err, out.Flush())
}

func (f *groupsFlags) printDescription(ctx context.Context, cmd *cobra.Command, op *operator) error {
	view, err := op.Load(ctx, f.groups[0], splitList(f.topic))
	if err != nil {
		return err
	}
	if f.asJSON {
		err = printJSON(cmd.OutOrStdout(), view)
	} else {
		err = printGroupTable(cmd.OutOrStdout(), view, op.ZK == nil)
	}
	return errors.Join(err, reportTrouble(cmd, view.Notes, view.Problems))
}

// printGroupTable writes the table of kafka-consumer-groups 1.1, which has two
// more columns with --bootstrap-server.
func printGroupTable(w io.Writer, view *groupview.View, withHosts bool) error {
	type line struct {
		topic, partition, offset, end, lag string
		member                             groupview.Member
	}
	lines := []line{{
		"TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG",
		groupview.Member{ID: "CONSUMER-ID", Host: "HOST", ClientID: "CLIENT-ID"},
	}}
	members := map[string]groupview.Member{}
	for _, m := range view.Members {
		members[m.ID] = m
	}
	for _, r := range view.Rows {
		member := members[r.Member]
		member.ID = r.Member
		lines = append(lines, line{
			safe(r.Topic), strconv.Itoa(int(r.Partition)), numberOr(r.Offset, "-"), numberOr(r.LogEnd, "-"), numberOr(r.Lag, "-"), member,
		})
	}
	for _, m := range view.Members {
		if m.Partitions > 0 {
			continue
		}
		repeats := 1
		if !withHosts {
			repeats = max(len(m.Subscription), 1)
		}
		lines = append(lines, slices.Repeat([]line{{"-", "-", "-", "-", "-", m}}, repeats)...)
	}
	topicWidth, idWidth, hostWidth := 15, 15, 15
	for _, l := range lines {
		topicWidth = max(topicWidth, utf8.RuneCountInString(l.topic))
		idWidth = max(idWidth, utf8.RuneCountInString(safe(l.member.ID)))
		hostWidth = max(hostWidth, utf8.RuneCountInString(safe(l.member.Host)))
	}
	out := bufio.NewWriter(w)
	fmt.Fprintln(out)
	for _, l := range lines {
		fmt.Fprintf(out, "%-*s %-10s %-15s %-15s %-15s %-*s ",
			topicWidth, l.topic, l.partition, l.offset, l.end, l.lag, idWidth, cmp.Or(safe(l.member.ID), "-"))
		if withHosts {
			fmt.Fprintf(out, "%-*s %s", hostWidth, cmp.Or(safe(l.member.Host), "-"), cmp.Or(safe(l.member.ClientID), "-"))
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func (f *groupsFlags) printCoordinator(ctx context.Context, cmd *cobra.Command, op *operator) error {
	kind, typ, id := broker.Transaction, "transaction", f.transactionalID
	if id == "" {
		kind, typ, id = broker.Group, "group", f.groups[0]
	}
	node, err := op.Brokers.Coordinator(ctx, kind, id)
	if err != nil {
		return err
	}
	if f.asJSON {
		return printJSON(cmd.OutOrStdout(), struct {
			Type    string `json:"type"`
			ID      string `json:"id"`
			Broker  int32  `json:"broker"`
			Address string `json:"address"`
		}{typ, id, node.ID, node.Addr})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%d -> %s\n", node.ID, safe(node.Addr))
	return err
}
