package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
)

func newMigrateStatusCommand() *cobra.Command {
	var (
		f      migrateFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where a group stands, and the next step",
		Long: `Show a group's phase, what its members run, where its offsets are, what the brokers
support, and the next step. It changes nothing, and fails if something needs an
operator, such as a JVM member in a switched group.`,
		Example: `  zkconsumer migrate status --zookeeper zk1:2181 --group billing
  zkconsumer migrate status --zookeeper zk1:2181 --group billing --json`,
	}
	addJSONFlag(cmd, &asJSON)
	return f.attach(cmd, func(ctx context.Context, g migrate.Group) error {
		flags := fmt.Sprintf("--zookeeper %s --group %s", g.ZK.Ensemble(), f.group)
		if f.commandConfig != "" {
			flags += " --command-config " + f.commandConfig
		}
		status, err := g.Status(ctx, flags)
		if err != nil {
			return err
		}
		if asJSON {
			err = printJSON(cmd.OutOrStdout(), status)
		} else {
			err = printMigration(cmd.OutOrStdout(), status)
		}
		return errors.Join(err, reportTrouble(cmd, status.Notes, status.Problems))
	})
}

func printMigration(w io.Writer, s migrate.Status) error {
	yes := map[bool]string{true: "yes", false: "no"}
	agreement := fmt.Sprintf("%d differ", s.Offsets.Differing)
	switch o := s.Offsets; {
	case o.Differing == 0:
		agreement = "the stores agree"
	case o.Kafka == 0:
		agreement = fmt.Sprintf("%d only in ZooKeeper", o.Differing)
	case o.ZooKeeper == 0:
		agreement = fmt.Sprintf("%d only in Kafka", o.Differing)
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "Group:    %s\nPhase:    %s\n", safe(string(s.Group)), s.Phase)
	fmt.Fprintf(&text, "Brokers:  offset storage: %s; group coordinator: %s\n", yes[s.Brokers.Offsets], yes[s.Brokers.Coordinator])
	fmt.Fprintf(&text, "Offsets:  %d in ZooKeeper, %d in Kafka; %s; in use: %s\n",
		s.Offsets.ZooKeeper, s.Offsets.Kafka, agreement, safe(cmp.Or(string(s.Offsets.InUse), "unknown")))
	fmt.Fprintf(&text, "Members:  %d\n", len(s.Members))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if len(s.Members) > 0 {
		fmt.Fprintln(table, "  ID\tMEMBERSHIP\tKIND\tFOLLOWS")
	}
	for _, m := range s.Members {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", safe(m.ID), m.Membership, m.Kind, yes[m.Follows])
	}
	err := table.Flush()
	fmt.Fprintf(&text, "Next:     %s\n", safe(s.Next))
	_, writeErr := text.WriteTo(w)
	return errors.Join(err, writeErr)
}
