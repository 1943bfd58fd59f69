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
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func (f *groupsFlags) checkDescribe() error {
	switch {
	case len(f.groups) == 0 && !f.allGroups:
		return errors.New("--describe needs --group or --all-groups")
	case len(givenFlags(f.cmd, "offsets", "members", "state")) > 1:
		return errors.New("give at most one of --offsets, --members and --state")
	case f.state != "" && f.state != anyState:
		return errors.New("--state takes a value only with --list")
	case len(f.topics) > 0 && len(splitList(f.topics...)) == 0:
		return errors.New("--topic must not be empty")
	}
	if !f.members {
		noteNoEffect(f.cmd, "it goes with --members; --json has every detail", "verbose")
	}
	return checkNames("--topic", splitList(f.topics...)...)
}

func (f *groupsFlags) printDescriptions(ctx context.Context, cmd *cobra.Command, op *operator) (err error) {
	names := f.groups
	if f.allGroups {
		if names, err = f.chosenGroups(ctx, op); len(names) == 0 {
			return err
		}
	}
	views, missing := op.Load(ctx, names, splitList(f.topics...))
	for _, view := range views {
		var unprinted error
		switch w := cmd.OutOrStdout(); {
		case f.asJSON:
			unprinted = printJSON(w, view)
		case f.members:
			unprinted = f.printMembers(w, view)
		case f.state != "":
			unprinted = f.printState(ctx, w, op, view)
		default:
			unprinted = f.printOffsets(w, view, op.ZK == nil)
		}
		if unprinted != nil {
			return unprinted
		}
	}
	return errors.Join(err, missing, reportViews(cmd, views, len(names) > 1))
}

// printOffsets writes the table of kafka-consumer-groups 1.1, which has two more
// columns with --bootstrap-server.
func (f *groupsFlags) printOffsets(w io.Writer, view *groupview.View, withHosts bool) error {
	var rows [][]string
	add := func(m groupview.Member, cells ...string) {
		if cells = append(cells, cmp.Or(m.ID, "-"), ""); withHosts {
			cells = append(cells[:len(cells)-1], cmp.Or(m.Host, "-"), cmp.Or(m.ClientID, "-"))
		}
		rows = append(rows, cells)
	}
	add(groupview.Member{ID: "CONSUMER-ID", Host: "HOST", ClientID: "CLIENT-ID"}, "GROUP", "TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")
	members := map[string]groupview.Member{}
	for _, m := range view.Members {
		members[m.ID] = m
	}
	for _, r := range view.Rows {
		member := members[r.Member]
		member.ID = r.Member
		add(member, view.Group, r.Topic, strconv.Itoa(int(r.Partition)), numberOr(r.Offset, "-"), numberOr(r.LogEnd, "-"), numberOr(r.Lag, "-"))
	}
	for _, m := range view.Members {
		for i := 0; m.Partitions == 0 && (i == 0 || !withHosts && i < len(m.Subscription)); i++ {
			add(m, view.Group, "-", "-", "-", "-", "-")
		}
	}
	if withHosts {
		return f.printTable(w, rows, -15, 10, 15, 15, 15, -15, -15, 0)
	}
	return f.printTable(w, rows, -15, 10, 15, 15, 15, -15, 0)
}

func (f *groupsFlags) printMembers(w io.Writer, view *groupview.View) error {
	rows := [][]string{{"GROUP", "CONSUMER-ID", "HOST", "CLIENT-ID", "#PARTITIONS", ""}}
	if f.verbose {
		rows[0][5] = "ASSIGNMENT"
	}
	for _, m := range view.Members {
		var assignment string
		if f.verbose {
			assignment = assignmentOf(view, m.ID)
		}
		rows = append(rows, []string{view.Group, m.ID, cmp.Or(m.Host, "-"), cmp.Or(m.ClientID, "-"), strconv.Itoa(m.Partitions), assignment})
	}
	return f.printTable(w, rows, -15, -15, -15, 15, 0)
}

// assignmentOf gives a member's partitions as in "logs(0), orders(0,1)".
func assignmentOf(view *groupview.View, member string) string {
	var topics []string
	owned := map[string][]int32{}
	for _, r := range view.Rows {
		if r.Member == member {
			topics, owned[r.Topic] = append(topics, r.Topic), append(owned[r.Topic], r.Partition)
		}
	}
	topics = slices.Compact(topics)
	for i, topic := range topics {
		topics[i] = topic + "(" + joinNumbers(owned[topic]) + ")"
	}
	return cmp.Or(strings.Join(topics, ", "), "-")
}

func (f *groupsFlags) printState(ctx context.Context, w io.Writer, op *operator, view *groupview.View) error {
	g, coordinator := view.Source, "-"
	if g.Kafka.Exists() { // otherwise the question might make the brokers create their offsets topic
		if node, err := op.Brokers.Coordinator(ctx, broker.Group, g.ID); err != nil {
			view.Problems = append(view.Problems, err.Error())
		} else {
			coordinator = fmt.Sprintf("%s (%d)", node.Addr, node.ID)
		}
	}
	return f.printTable(w, [][]string{
		{"GROUP", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"},
		{g.ID, coordinator, g.Kafka.Strategy, stateOf(g), strconv.Itoa(len(view.Members))},
	}, -25, 25, 20, 0)
}

// printTable writes an empty line and a table whose first column, which has no
// width given, is the group. It is shown if there may be several, as by Kafka 2.4.
func (f *groupsFlags) printTable(w io.Writer, rows [][]string, widths ...int) error {
	if f.allGroups || len(f.groups) > 1 || f.file != "" && len(f.groups) == 0 {
		widths = slices.Insert(widths, 0, -15)
	} else {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return printColumns(w, rows, widths...)
}

// printColumns pads each cell to its column's width. A negative width is the least
// of a column that grows with its longest cell.
func printColumns(w io.Writer, rows [][]string, widths ...int) error {
	for _, row := range rows {
		for i := range row {
			if row[i] = safe(row[i]); widths[i] < 0 {
				widths[i] = min(widths[i], -utf8.RuneCountInString(row[i]))
			}
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = fmt.Sprintf("%-*s", max(widths[i], -widths[i]), cell)
		}
		fmt.Fprintln(out, strings.Join(row, " "))
	}
	return out.Flush()
}
