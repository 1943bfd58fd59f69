package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupedit"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/admin/safefile"
)

// deletionsAtOnce keeps a far server busy without crowding its other clients.
const deletionsAtOnce = 16

type deletionReport struct {
	DryRun bool `json:"dry_run"`
	// Deletions were made, or would be in a dry run.
	Deletions []*groupedit.Deletion `json:"deletions"`
	Problems  []string              `json:"problems"`
	Notes     []string              `json:"notes"`

	// named says that the operator named each group. Otherwise one that is running
	// is only passed over.
	named bool
}

func (r *deletionReport) refuse(err error) {
	if !r.named && errors.Is(err, groupedit.ErrActive) {
		r.Notes = append(r.Notes, err.Error())
	} else {
		r.Problems = append(r.Problems, err.Error())
	}
}

func (f *groupsFlags) checkDelete() error {
	byAge, byName := f.cmd.Flags().Changed("older-than"), f.cmd.Flags().Changed("match")
	switch {
	case len(f.topics) > 1:
		return errors.New("--delete takes one --topic")
	case byName && (f.match == "" || f.allGroups || len(f.groups)+len(f.topics) > 0):
		return errors.New("--match must not be empty, and goes with neither --group, --all-groups nor --topic")
	case byName && !byAge, byAge && !byName && (!f.allGroups || len(f.topics) > 0):
		return errors.New("--match and --older-than go together; for every group of an age, say --match '.*'")
	case len(f.groups)+len(f.topics) == 0 && !byName && !f.allGroups:
		return errors.New("--delete needs --group, --topic or both, or --match with --older-than")
	case (byName || f.allGroups && len(f.topics) == 0) && f.backupFile == "" && !f.dryRun:
		return errors.New("deleting many groups needs --backup-file; --dry-run shows which would go")
	}
	_, err := wholeName("--match", f.match)
	return errors.Join(err, checkNames("--topic", f.topics...))
}

func (f *groupsFlags) newDeletionReport() *deletionReport {
	return &deletionReport{DryRun: f.dryRun, Deletions: []*groupedit.Deletion{}, Problems: []string{}, Notes: []string{}, named: len(f.groups) > 0}
}

func (f *groupsFlags) deleteGroups(ctx context.Context, cmd *cobra.Command, op *operator) error {
	report, topic := f.newDeletionReport(), strings.Join(f.topics, "")
	if topic != "" && !f.inZooKeeper {
		return errors.New("--delete --topic needs --zookeeper; --delete-offsets removes a topic's offsets from Kafka")
	}
	groups, err := f.doomed(ctx, op, topic, report)
	if err != nil {
		return err
	}
	req := groupedit.DeleteRequest{Topic: topic, InZooKeeper: f.inZooKeeper, InKafka: f.alsoInKafka, Force: f.force}
	var plans []*groupedit.Deletion
	var stopped []*groupview.Group
	for _, g := range groups {
		if d, err := groupedit.PlanDeletion(op.Source, g, req); err != nil {
			report.refuse(err)
		} else {
			plans, stopped = append(plans, d), append(stopped, g)
		}
	}
	if err := f.carryOut(ctx, op, report, plans, stopped); err != nil {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, d := range report.Deletions {
		if !f.asJSON {
			fmt.Fprint(out, f.describeDeletion(d))
		}
	}
	if topic != "" && !report.named && !f.dryRun && !f.asJSON && len(report.Problems) == 0 {
		fmt.Fprintf(out, "Deleted consumer group information for all inactive consumer groups for topic '%s' in zookeeper.\n", safe(topic))
	}
	return errors.Join(out.Flush(), f.finishDeletion(report))
}

// doomed reads the groups that the flags choose.
func (f *groupsFlags) doomed(ctx context.Context, op *operator, topic string, report *deletionReport) ([]*groupview.Group, error) {
	ids := f.groups
	var err error
	switch {
	case f.cmd.Flags().Changed("older-than"):
		return f.deadGroups(ctx, op, report)
	case len(ids) > 0:
	case topic == "":
		ids, err = f.chosenGroups(ctx, op)
	default:
		if ids, err = groupedit.GroupsOfTopic(ctx, op.ZK, topic); err == nil && len(ids) == 0 {
			err = fmt.Errorf("no group has offsets for the topic '%s' in ZooKeeper", topic)
		}
	}
	if err != nil {
		return nil, err
	}
	return op.Read(ctx, ids...)
}

// deadGroups reads the whole fleet, since the writes of other groups are what
// dates the departure of a group's last member.
func (f *groupsFlags) deadGroups(ctx context.Context, op *operator, report *deletionReport) (dead []*groupview.Group, err error) {
	matches, _ := wholeName("--match", f.match) // checkDelete has compiled it
	bar := newProgress(f.cmd)
	defer bar.clear()
	age := time.Duration(f.olderThan)
	watcher := fleet.Watcher{
		Thresholds: fleet.Thresholds{StalledAfter: defaultStalledAfter, AbandonedAfter: age},
		Exhaustive: true, Progress: bar.counter("reading groups"),
	}
	r, err := watcher.Read(ctx, op.Source)
	if err != nil {
		return nil, err
	}
	if used, _ := op.UsesKafka(ctx); used && r.BrokersErr != nil {
		return nil, fmt.Errorf("cannot tell which groups are alive in Kafka: %w", r.BrokersErr)
	}
	var running, young int
	var undated []string
	for _, s := range r.Groups {
		g := s.Source
		switch inReach := f.inZooKeeper && g.ZooKeeper.Exists || f.alsoInKafka && g.Kafka.Exists(); {
		case !inReach, matches != nil && !matches(s.Group):
		case s.Members > 0:
			running++
		case s.IdleSince.IsZero():
			undated = append(undated, s.Group)
		case r.Time.Sub(s.IdleSince) < age:
			young++
		default:
			dead = append(dead, g)
		}
	}
	report.Notes = append(report.Notes, fmt.Sprintf("%d groups match: %d are dead, %d have members, and %d have shown life within --older-than",
		len(dead)+running+young+len(undated), len(dead), running, young))
	if len(undated) > 0 {
		report.Notes = append(report.Notes, "left out, because their last commit cannot be dated: "+someOf(undated))
	}
	return dead, nil
}

// carryOut saves what the plans remove, and then applies them. It returns an error
// only if it has stopped as a whole.
func (f *groupsFlags) carryOut(ctx context.Context, op *operator, report *deletionReport, plans []*groupedit.Deletion, groups []*groupview.Group) (err error) {
	var writers groupedit.Writers
	if !f.force {
		if writers, err = groupedit.FindWriters(ctx, op.Source, groups); err != nil {
			return err
		}
	}
	report.Notes = append(report.Notes, writers.Notes...)
	var admitted []*groupedit.Deletion
	for _, d := range plans {
		if err = writers.Active[d.Group]; err == nil {
			err = d.CheckBrokers(ctx)
		}
		if err != nil {
			report.refuse(err)
		} else {
			admitted, report.Notes = append(admitted, d), append(report.Notes, d.Notes...)
		}
	}
	if f.dryRun {
		report.Deletions = append(report.Deletions, admitted...)
		return ctx.Err()
	}
	if err := errors.Join(ctx.Err(), f.save(report, admitted)); err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	bar := newProgress(f.cmd)
	defer bar.clear()
	errs, count := make([]error, len(admitted)), bar.counter("deleting groups")
	var pool errgroup.Group
	pool.SetLimit(deletionsAtOnce)
	for i, d := range admitted {
		count(i, len(admitted))
		pool.Go(func() error {
			errs[i] = d.Apply(ctx)
			return nil
		})
	}
	_ = pool.Wait()
	for i, d := range admitted {
		if errs[i] == nil {
			report.Deletions = append(report.Deletions, d)
		} else if ctx.Err() == nil {
			report.refuse(errs[i])
		}
	}
	if done := len(report.Deletions); ctx.Err() != nil && done < len(admitted) {
		return fmt.Errorf("%d of %d deletions are known to be done; run it again for the rest: %w", done, len(admitted), ctx.Err())
	}
	return nil
}

// save writes the backup: to --backup-file, or else to standard error.
func (f *groupsFlags) save(report *deletionReport, plans []*groupedit.Deletion) error {
	var text strings.Builder
	for _, d := range plans {
		for _, line := range d.Offsets {
			text.WriteString(line + "\n")
		}
	}
	const heading = "# offsets to be deleted; zkconsumer offsets import takes these lines\n"
	if f.backupFile == "" || f.backupFile == "-" {
		if text.Len() == 0 {
			return nil
		}
		_, err := fmt.Fprint(f.cmd.ErrOrStderr(), heading, safeLines(text.String()))
		return err
	}
	if len(plans) == 0 {
		return nil
	}
	kept, err := safefile.Write(f.backupFile, []byte(heading+text.String()), false)
	if kept != "" {
		report.Notes = append(report.Notes, "the earlier backup is kept as "+kept)
	}
	return err
}

func (f *groupsFlags) finishDeletion(report *deletionReport) (err error) {
	if f.asJSON {
		err = printJSON(f.cmd.OutOrStdout(), report)
	}
	return errors.Join(err, reportTrouble(f.cmd, report.Notes, report.Problems))
}

func (f *groupsFlags) describeDeletion(d *groupedit.Deletion) (text string) {
	group := safe(d.Group)
	switch {
	case f.dryRun:
		what := fmt.Sprintf("the topic '%s' from the group '%s'", safe(d.Topic), group)
		if d.Whole {
			what = fmt.Sprintf("the group '%s'", group)
		}
		text = safeLines(strings.Join(slices.Concat([]string{"# would delete " + what}, d.Offsets, []string{""}), "\n"))
	case d.Topic != "" && len(f.groups) > 0:
		text = fmt.Sprintf("Deleted consumer group information for group '%s' topic '%s' in zookeeper.\n", group, safe(d.Topic))
	case d.Topic == "":
		if d.InKafka {
			text = fmt.Sprintf("Deletion of requested consumer groups ('%s') was successful.\n", group)
		}
		if d.InZooKeeper {
			text += fmt.Sprintf("Deleted all consumer group information for group '%s' in zookeeper.\n", group)
		}
	}
	return text
}

func (f *groupsFlags) deleteOffsets(ctx context.Context, cmd *cobra.Command, op *operator) error {
	topics, err := parseTopicPartitions(f.topics)
	if err != nil {
		return err
	}
	groups, err := op.Read(ctx, f.groups...)
	if err != nil {
		return err
	}
	d, err := groupedit.PlanOffsetDeletion(op.Source, groups[0], topics)
	if err != nil {
		return err
	}
	report := f.newDeletionReport()
	switch err = f.carryOut(ctx, op, report, []*groupedit.Deletion{d}, groups); {
	case err != nil:
		return err
	case f.asJSON, len(report.Deletions) == 0:
	case f.dryRun:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "# would delete\n%s\n", safeLines(strings.Join(d.Offsets, "\n")))
	default:
		rows := [][]string{{"GROUP", "TOPIC", "PARTITION", "STATUS"}}
		for _, tp := range d.Partitions() {
			rows = append(rows, []string{d.Group, tp.Topic, fmt.Sprint(tp.Partition), "Successful"})
		}
		err = f.printTable(cmd.OutOrStdout(), rows, 30, 15, 15)
	}
	return errors.Join(err, f.finishDeletion(report))
}
