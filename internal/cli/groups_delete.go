package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type deletionReport struct {
	DryRun bool `json:"dry_run"`
	// Deletions were made, or would be in a dry run.
	Deletions []*groupedit.Deletion `json:"deletions"`
	Problems  []string              `json:"problems"`
	Notes     []string              `json:"notes"`
}

func (f *groupsFlags) deleteGroups(ctx context.Context, cmd *cobra.Command, op *operator) (err error) {
	if op.ZK == nil {
		return errors.New("--delete needs --zookeeper; the brokers drop a stopped group themselves after offsets.retention.minutes")
	}
	groups, named := f.groups, len(f.groups) > 0
	if !named {
		if groups, err = groupedit.GroupsOfTopic(ctx, op.ZK, f.topic); err != nil {
			return err
		}
		if len(groups) == 0 {
			return fmt.Errorf("no group has offsets for the topic '%s' in ZooKeeper", f.topic)
		}
	}
	report := deletionReport{DryRun: f.dryRun, Deletions: []*groupedit.Deletion{}, Problems: []string{}, Notes: []string{}}
	var text strings.Builder
	for i, g := range groups {
		if slices.Contains(groups[:i], g) {
			continue
		}
		d, err := groupedit.PlanDeletion(ctx, op.ZK, znodes.Group(g), f.topic)
		if err == nil && !f.dryRun {
			if !f.asJSON && len(d.Offsets) > 0 {
				notef(cmd, "# offsets to be deleted; zkconsumer offsets import takes these lines\n%s", strings.Join(d.Offsets, "\n"))
			}
			err = d.Apply(ctx)
		}
		switch {
		case !named && errors.Is(err, groupedit.ErrActive):
			report.Notes = append(report.Notes, err.Error())
		case err != nil:
			report.Problems = append(report.Problems, err.Error())
		default:
			report.Deletions = append(report.Deletions, d)
			text.WriteString(f.describeDeletion(d))
		}
	}
	if !named && !f.dryRun && len(report.Problems) == 0 {
		fmt.Fprintf(&text, "Deleted consumer group information for all inactive consumer groups for topic '%s' in zookeeper.\n", f.topic)
	}
	if f.asJSON {
		err = printJSON(cmd.OutOrStdout(), report)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), safeLines(text.String()))
	}
	return errors.Join(err, reportTrouble(cmd, report.Notes, report.Problems))
}

func (f *groupsFlags) describeDeletion(d *groupedit.Deletion) string {
	switch {
	case f.dryRun:
		what := fmt.Sprintf("the topic '%s' from the group '%s'", d.Topic, d.Group)
		if d.Whole {
			what = fmt.Sprintf("the group '%s'", d.Group)
		}
		return strings.Join(slices.Concat([]string{"# would delete " + what}, d.Offsets, []string{""}), "\n")
	case len(f.groups) == 0:
		return ""
	case d.Topic != "":
		return fmt.Sprintf("Deleted consumer group information for group '%s' topic '%s' in zookeeper.\n", d.Group, d.Topic)
	}
	return fmt.Sprintf("Deleted all consumer group information for group '%s' in zookeeper.\n", d.Group)
}
