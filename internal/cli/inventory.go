package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	defaultStalledAfter   = 5 * time.Minute
	defaultAbandonedAfter = 7 * 24 * time.Hour
	// defaultSample spans one commit of a Java consumer with its default settings.
	defaultSample = 5 * time.Second
)

// fleetFlags are the flags of inventory and exporter.
type fleetFlags struct {
	clusterFlags
	match                        string
	stalledAfter, abandonedAfter span
}

func (f *fleetFlags) registerFleet(cmd *cobra.Command) {
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	f.keepZooKeeper, f.brief, f.brokersOptional = true, true, true
	f.stalledAfter, f.abandonedAfter = span(defaultStalledAfter), span(defaultAbandonedAfter)
	flags := cmd.Flags()
	flags.StringVar(&f.match, "match", "", "only the groups whose whole name matches this `regex`")
	flags.Var(&f.stalledAfter, "stalled-after", "how long messages may wait for an offset to move; keep it well above the commit intervals")
	flags.Var(&f.abandonedAfter, "abandoned-after", "how long a group may have neither members nor commits")
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
}

func (f *fleetFlags) watcher() (*fleet.Watcher, error) {
	if f.stalledAfter == 0 || f.abandonedAfter == 0 {
		return nil, errors.New("--stalled-after and --abandoned-after must be above 0")
	}
	keep, err := wholeName("--match", f.match)
	return &fleet.Watcher{
		Thresholds: fleet.Thresholds{StalledAfter: time.Duration(f.stalledAfter), AbandonedAfter: time.Duration(f.abandonedAfter)}, Keep: keep,
	}, err
}

type inventoryFlags struct {
	fleetFlags
	groups, topics, kinds, verdicts, stores []string
	minLag                                  decimal
	olderThan, sample                       span
	sort                                    string
	wide, asJSON                            bool
}

// inventoryOrders put first what most needs a look.
var inventoryOrders = map[string]func(a, b *fleet.Status) int{
	"group":   func(_, _ *fleet.Status) int { return 0 },
	"kind":    func(a, b *fleet.Status) int { return rank(fleet.Kinds(), a.Kind, b.Kind) },
	"verdict": func(a, b *fleet.Status) int { return rank(fleet.Verdicts(), a.Verdict, b.Verdict) },
	"store":   func(a, b *fleet.Status) int { return cmp.Compare(a.Store, b.Store) },
	"next":    func(a, b *fleet.Status) int { return cmp.Compare(a.Next, b.Next) },
	"members": func(a, b *fleet.Status) int { return cmp.Compare(b.Members, a.Members) },
	"lag":     func(a, b *fleet.Status) int { return largestFirst(a.Lag, b.Lag) },
	"age":     func(a, b *fleet.Status) int { return largestFirst(a.CommitAge, b.CommitAge) },
}

func rank[T comparable](order []T, a, b T) int {
	return slices.Index(order, a) - slices.Index(order, b)
}

// largestFirst puts what is not known last.
func largestFirst[T int64 | float64](a, b *T) int {
	unknown := T(-1)
	return cmp.Compare(*cmp.Or(b, &unknown), *cmp.Or(a, &unknown))
}

func newInventoryCommand() *cobra.Command {
	f := inventoryFlags{sample: span(defaultSample)}
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Show every group: what runs it, how it is doing, and its next step off ZooKeeper",
		Long: `Show a row for each group in ZooKeeper and under Kafka's coordinator, whatever its client.

Kinds:    jvm, zkconsumer, mixed, other client, offsets only, storm, console
Verdicts: keeping up, falling behind, stalled, abandoned, losing data, unknown

Groups that have messages waiting are read twice, --sample apart, to see how they
move. The command changes nothing. Its status is 1 if anything could not be read.`,
		Example: `  zkconsumer inventory --zookeeper zk1:2181
  zkconsumer inventory --zookeeper zk1:2181 --verdict stalled,losing-data --sort lag --wide
  zkconsumer inventory --zookeeper zk1:2181 --topic orders --json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.registerFleet(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.groups, "group", nil, "only this `group`; repeatable")
	flags.StringSliceVar(&f.topics, "topic", nil, "only the groups that read one of these `topics`")
	flags.StringSliceVar(&f.kinds, "kind", nil, "only the groups of these `kinds`")
	flags.StringSliceVar(&f.verdicts, "verdict", nil, "only the groups with these `verdicts`")
	flags.StringSliceVar(&f.stores, "store", nil, "only the groups whose offsets are in these `stores`: zookeeper, kafka, both, none")
	flags.Var(&f.minLag, "min-lag", "only the groups that are at least `N` messages behind")
	flags.Var(&f.olderThan, "older-than", "only the groups that have had neither members nor commits for this long, as in 30d")
	flags.StringVar(&f.sort, "sort", "group", "sort by these `columns`: group, kind, members, store, age, lag, verdict, next")
	flags.Var(&f.sample, "sample", "how long to watch the groups move; 0 reads them once")
	flags.BoolVar(&f.wide, "wide", false, "add the reason for each verdict")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

// chooseFrom turns the values of a flag into known ones. A hyphen may stand for a space.
func chooseFrom[T ~string](flag string, given []string, known ...T) (chosen []T, err error) {
	for _, text := range given {
		value := T(strings.NewReplacer("-", " ", "_", " ").Replace(strings.ToLower(strings.TrimSpace(text))))
		if !slices.Contains(known, value) {
			return nil, fmt.Errorf("%s must be some of %q, not %q", flag, known, text)
		}
		chosen = append(chosen, value)
	}
	return chosen, nil
}

// selection returns a function that filters and sorts the groups of a report.
func (f *inventoryFlags) selection() (func(*fleet.Report) []*fleet.Status, error) {
	kinds, badKind := chooseFrom("--kind", f.kinds, fleet.Kinds()...)
	verdicts, badVerdict := chooseFrom("--verdict", f.verdicts, fleet.Verdicts()...)
	stores, badStore := chooseFrom("--store", f.stores, "zookeeper", "kafka", "both", "none")
	columns, badColumn := chooseFrom("--sort", splitList(f.sort), slices.Sorted(maps.Keys(inventoryOrders))...)
	return func(r *fleet.Report) []*fleet.Status {
		rows := slices.DeleteFunc(slices.Clone(r.Groups), func(s *fleet.Status) bool {
			return !among(kinds, s.Kind) || !among(verdicts, s.Verdict) || !among(stores, s.Store) || !among(f.topics, s.Topics...) ||
				f.minLag > 0 && (s.Lag == nil || *s.Lag < int64(f.minLag)) ||
				f.cmd.Flags().Changed("older-than") && (s.IdleSince.IsZero() || r.Time.Sub(s.IdleSince) < time.Duration(f.olderThan))
		})
		for _, column := range slices.Backward(columns) {
			slices.SortStableFunc(rows, inventoryOrders[column])
		}
		return rows
	}, errors.Join(badKind, badVerdict, badStore, badColumn, checkGroups(f.groups...))
}

// among reports whether a filter lets one of values through. An empty one does.
func among[T comparable](filter []T, values ...T) bool {
	return len(filter) == 0 || slices.ContainsFunc(values, func(v T) bool { return slices.Contains(filter, v) })
}

func (f *inventoryFlags) run(cmd *cobra.Command) error {
	watcher, err := f.watcher()
	choose, badFilter := f.selection()
	if err := errors.Join(err, badFilter); err != nil {
		return err
	}
	if matches := watcher.Keep; len(f.groups) > 0 {
		watcher.Keep = func(id string) bool { return slices.Contains(f.groups, id) && (matches == nil || matches(id)) }
	}
	if f.timeout > 0 && cmd.Flags().Changed("timeout") {
		f.timeout += time.Duration(f.sample)
	}
	return f.operate(cmd.Context(), func(ctx context.Context, op *operator) error {
		report, err := f.read(ctx, op, watcher)
		if err != nil {
			return err
		}
		if report.BrokersErr != nil {
			report.Problems = append(report.Problems, "cannot ask the brokers, so lag, verdicts and the groups in Kafka are missing: "+report.BrokersErr.Error())
		}
		for _, id := range f.groups {
			if !slices.ContainsFunc(report.Groups, func(s *fleet.Status) bool { return s.Group == id }) {
				report.Problems = append(report.Problems, fmt.Sprintf("the consumer group '%s' was not found", id))
			}
		}
		if op.ZK == nil {
			report.Notes = append(report.Notes, "only Kafka was read; --zookeeper adds the groups in ZooKeeper")
		}
		rows := choose(report)
		if err = f.print(cmd.OutOrStdout(), rows); !f.asJSON {
			notef(cmd, "%s", summarize(rows, len(report.Groups)))
		}
		return errors.Join(err, reportTrouble(cmd, report.Notes, report.Problems))
	})
}

func (f *inventoryFlags) read(ctx context.Context, op *operator, watcher *fleet.Watcher) (*fleet.Report, error) {
	bar := newProgress(f.cmd)
	defer bar.clear()
	watcher.Progress = bar.counter("reading groups")
	start := time.Now()
	report, err := watcher.Read(ctx, op.Source)
	if err != nil || f.sample == 0 || len(report.InDoubt()) == 0 {
		return report, err
	}
	// The groups are read again in the same order, so the time counts from the first.
	sample := time.Duration(f.sample)
	for end := time.Now().Add(max(sample-time.Since(start), sample/2)); time.Now().Before(end); retry.Progress(ctx) {
		bar.show(fmt.Sprintf("watching %d groups that have messages waiting: %v", len(report.InDoubt()), time.Until(end).Round(time.Second)))
		if !retry.Sleep(ctx, min(time.Until(end), time.Second)) {
			return nil, ctx.Err()
		}
	}
	watcher.Progress = bar.counter("reading them again")
	return report, watcher.Reread(ctx, op.Source, report)
}

func (f *inventoryFlags) print(w io.Writer, rows []*fleet.Status) error {
	out := bufio.NewWriter(w)
	if f.asJSON {
		for _, s := range rows {
			if err := printJSON(out, s); err != nil {
				return err
			}
		}
		return out.Flush()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(reason string, cells ...string) {
		if f.wide {
			cells = append(cells, safe(reason))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	line("REASON", "GROUP", "KIND", "MEMBERS", "STORE", "LAST-COMMIT", "LAG", "VERDICT", "NEXT")
	for _, s := range rows {
		age := "-"
		if s.CommitAge != nil {
			age = fleet.Brief(time.Duration(*s.CommitAge * float64(time.Second)))
		}
		line(strings.Join(append([]string{s.Reason}, s.Notes...), "; "),
			safe(s.Group), string(s.Kind), fmt.Sprint(s.Members), s.Store, age, numberOr(s.Lag, "-"), string(s.Verdict), s.Next)
	}
	return errors.Join(table.Flush(), out.Flush())
}

// summarize counts the verdicts, as in "3 of 40 groups: 1 stalled, 2 keeping up".
func summarize(rows []*fleet.Status, total int) string {
	counts, noted := map[fleet.Verdict]int{}, 0
	for _, s := range rows {
		counts[s.Verdict]++
		noted += min(len(s.Notes), 1)
	}
	text, separator := fmt.Sprintf("%d of %d groups", len(rows), total), ": "
	for _, verdict := range fleet.Verdicts() {
		if counts[verdict] > 0 {
			text, separator = fmt.Sprintf("%s%s%d %s", text, separator, counts[verdict], verdict), ", "
		}
	}
	if noted > 0 {
		text += fmt.Sprintf("; %d with notes, which --wide shows", noted)
	}
	return text
}
