package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// anyState is the value of a --state that was given none.
const anyState = "any"

// groupActions has the flags that go with each action of groups.
var groupActions = map[string][]string{
	"list":           {"state"},
	"describe":       {"group", "all-groups", "topic", "offsets", "members", "state", "verbose"},
	"delete":         {"group", "all-groups", "topic", "match", "older-than", "backup-file", "dry-run", "force"},
	"delete-offsets": {"group", "topic", "backup-file", "dry-run", "force"},
	"reset-offsets":  append([]string{"group", "all-groups", "topic", "all-topics", "dry-run", "execute", "export", "force"}, targetFlags...),
	"coordinator":    {"group", "transactional-id"},
}

type groupsFlags struct {
	resetFlags
	members, verbose         bool
	state, transactionalID   string
	match, backupFile        string
	olderThan                span
	inZooKeeper, alsoInKafka bool // where to list and delete
}

type groupsAction func(context.Context, *cobra.Command, *operator) error

func newGroupsCommand() *cobra.Command {
	var f groupsFlags
	cmd := &cobra.Command{
		Use:   "groups",
		Short: "List, describe, reset and delete groups (replaces kafka-consumer-groups)",
		Long: `List, describe, reset and delete consumer groups, or find a coordinator.

--list and --delete work on ZooKeeper with --zookeeper, on Kafka with
--bootstrap-server, and on both with both. --describe and --reset-offsets use
every store that they can reach. --reset-offsets only shows its plan unless it is
given --execute. Nothing changes a group that is running.`,
		Example: `  zkconsumer groups --zookeeper zk1:2181 --list
  zkconsumer groups --zookeeper zk1:2181 --describe --group billing
  zkconsumer groups --bootstrap-server kafka1:9092 --reset-offsets --group billing --all-topics --by-duration PT1H --execute
  zkconsumer groups --zookeeper zk1:2181 --delete --match 'console-consumer-.*' --older-than 30d --dry-run
  zkconsumer groups --bootstrap-server kafka1:9092 --coordinator --transactional-id payments-1`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The value of --state is optional, so it arrives here.
			if len(args) == 1 && f.state == anyState {
				f.state = args[0]
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.Bool("list", false, "list the groups")
	flags.Bool("describe", false, "show the offsets, lag and members of --group")
	flags.Bool("delete", false, "delete each --group or those that --match, or --topic from them, or --topic from every stopped group")
	flags.Bool("delete-offsets", false, "delete the offsets of --group for --topic from Kafka")
	flags.Bool("reset-offsets", false, "plan new offsets for --group, and with --execute write them")
	flags.Bool("coordinator", false, "show the broker that coordinates --group or --transactional-id")
	flags.StringArrayVar(&f.groups, "group", nil, "the consumer `group`; repeatable")
	flags.Var((*nameList)(&f.topics), "topic", "a `topic`; for offsets also some of its partitions, as in orders:0,3")
	flags.StringVar(&f.transactionalID, "transactional-id", "", "a producer's transactional `id`")
	flags.Bool("offsets", false, "describe the offsets, which is the default")
	flags.BoolVar(&f.members, "members", false, "describe the members")
	flags.BoolVar(&f.verbose, "verbose", false, "add each member's partitions to --members")
	flags.StringVar(&f.state, "state", "", "describe the state; or list it, for all groups or those in these `states`")
	flags.Lookup("state").NoOptDefVal = anyState
	flags.BoolVar(&f.execute, "execute", false, "let --reset-offsets write")
	flags.StringVar(&f.match, "match", "", "delete the dead groups whose whole name matches this `regex`; needs --older-than")
	flags.Var(&f.olderThan, "older-than", "a group is dead after this long without members or commits, as in 30d")
	flags.StringVar(&f.backupFile, "backup-file", "", "first save what is deleted in this `file`, for offsets import")
	f.registerReset(cmd)
	flags.Lookup("dry-run").Usage = "show what would change, and change nothing"
	flags.Bool("new-consumer", false, "")
	hideFlags(cmd, "new-consumer")
	refuseFlags(cmd, "brokers before Kafka 4 have one type of group; zkconsumer inventory shows what runs each", "type")
	refuseFlags(cmd, "members here match topics by Java's expressions, not the brokers'; try one with topics --list --topic", "validate-regex")
	f.completeNames(cmd)
	return cmd
}

func (f *groupsFlags) run(cmd *cobra.Command) error {
	action, err := chooseAction(cmd)
	if err := errors.Join(err, checkGroups(f.groups...)); err != nil {
		return err
	}
	if cmd.Flags().Changed("new-consumer") && f.zookeeper != "" && f.bootstrap == "" {
		return errNewConsumer
	}
	if action == "reset-offsets" {
		if !f.execute && !f.dryRun {
			notef(cmd, "zkconsumer: note: without --execute, --reset-offsets only shows its plan")
			f.dryRun = true
		}
		return f.reset(cmd, givenFlags(cmd, targetFlags...), f.printNewOffsets)
	}
	f.brokersOptional, f.keepZooKeeper = action == "describe", strings.HasPrefix(action, "delete")
	work, err := f.plan(action)
	if err != nil {
		return err
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		f.inZooKeeper, f.alsoInKafka = op.ZK != nil && (f.zookeeper != "" || f.bootstrap == ""), op.ZK == nil || f.bootstrap != ""
		return work(ctx, cmd, op)
	})
}

// chooseAction returns the one action that was given, and refuses flags of the others.
func chooseAction(cmd *cobra.Command) (string, error) {
	all := []string{"list", "describe", "delete", "delete-offsets", "reset-offsets", "coordinator"}
	chosen := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return cmd.Flag(name).Value.String() != "true" })
	if len(chosen) != 1 {
		return "", errors.New("give exactly one of --list, --describe, --delete, --delete-offsets, --reset-offsets and --coordinator")
	}
	for _, other := range all {
		for _, name := range givenFlags(cmd, groupActions[other]...) {
			if !slices.Contains(groupActions[chosen[0]], name) {
				return "", fmt.Errorf("--%s does not go with --%s; it needs --%s", name, chosen[0], other)
			}
		}
	}
	return chosen[0], nil
}

// plan checks the flags of an action and returns its work.
func (f *groupsFlags) plan(action string) (groupsAction, error) {
	if f.allGroups && len(f.groups) > 0 {
		return nil, errors.New("give --group or --all-groups, not both")
	}
	switch action {
	case "list":
		return f.printList, checkStates(f.state)
	case "describe":
		return f.printDescriptions, f.checkDescribe()
	case "delete":
		return f.deleteGroups, f.checkDelete()
	case "delete-offsets":
		if len(f.groups) != 1 || len(f.topics) == 0 {
			return nil, errors.New("--delete-offsets needs exactly one --group, and --topic")
		}
		return f.deleteOffsets, nil
	}
	if len(f.groups) > 1 || (len(f.groups) == 1) == (f.transactionalID != "") {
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

// chosenGroups lists the groups in the places that the flags name. Groups returned
// beside an error are good.
func (f *groupsFlags) chosenGroups(ctx context.Context, op *operator) ([]string, error) {
	names, err := listGroups(ctx, op)
	if err == nil && op.ZK != nil && f.alsoInKafka {
		var more []string
		more, err = kafkamember.List(ctx, op.Brokers)
		names = slices.Compact(slices.Sorted(slices.Values(append(names, more...))))
	}
	return names, err
}

func (f *groupsFlags) printList(ctx context.Context, cmd *cobra.Command, op *operator) error {
	names, err := f.chosenGroups(ctx, op)
	if err != nil && len(names) == 0 {
		return err
	}
	if f.state != "" {
		return errors.Join(err, f.printStates(ctx, cmd, op, names))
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

func checkStates(list string) error {
	known := []string{anyState, "stable", "empty", "dead", "preparingrebalance", "completingrebalance", "awaitingsync", "assigning", "reconciling", "unknown"}
	for _, state := range splitList(list) {
		if !slices.Contains(known, strings.ToLower(state)) {
			return fmt.Errorf("--state must be some of Stable, Empty, PreparingRebalance and CompletingRebalance, not %q", state)
		}
	}
	return nil
}

// stateOf gives a group in ZooKeeper the coordinator's words for having members or none.
func stateOf(g *groupview.Group) string {
	switch {
	case len(g.Kafka.Members) > 0:
		return g.Kafka.State
	case len(g.ZooKeeper.Members) > 0:
		return kafkamember.Stable
	case g.ZooKeeper.Err != nil, g.Kafka.Err != nil:
		return "Unknown"
	}
	return kafkamember.Empty
}

func (f *groupsFlags) printStates(ctx context.Context, cmd *cobra.Command, op *operator, names []string) error {
	groups, err := op.Read(ctx, names...)
	if err != nil {
		return err
	}
	rows, states, listed := [][]string{{"GROUP", "STATE"}}, map[string]string{}, []string{}
	for _, g := range groups {
		if err == nil {
			err = errors.Join(g.ZooKeeper.Err, g.Kafka.Err)
		}
		state := stateOf(g)
		if f.state == anyState || slices.Contains(splitList(strings.ToLower(f.state)), strings.ToLower(state)) {
			rows, states[g.ID], listed = append(rows, []string{g.ID, state}), state, append(listed, g.ID)
		}
	}
	if f.asJSON {
		return errors.Join(err, printJSON(cmd.OutOrStdout(), struct {
			Groups []string          `json:"groups"`
			States map[string]string `json:"states"`
		}{listed, states}))
	}
	return errors.Join(err, printColumns(cmd.OutOrStdout(), rows, -15, 0))
}

// printNewOffsets writes the table of kafka-consumer-groups 1.1, after a column
// for the group if there may be several.
func (f *groupsFlags) printNewOffsets(w io.Writer, changes []groupedit.Change) error {
	rows := [][]string{{"GROUP", "TOPIC", "PARTITION", "NEW-OFFSET"}}
	for _, c := range changes {
		rows = append(rows, []string{c.Group, c.Topic, fmt.Sprint(c.Partition), fmt.Sprint(c.New)})
	}
	return f.printTable(w, rows, 30, 10, 15)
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
