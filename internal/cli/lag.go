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
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// errLagExceeded is the exit status for --max-lag, which monitoring can tell from a failure.
const errLagExceeded exitStatus = 2

type lagFlags struct {
	clusterFlags
	groups     nameList
	topics     []string
	brokerInfo bool
	socketMs   int
	backoffMs  int
	asJSON     bool
	maxLag     int64
	limited    bool
	watch      bool
	interval   time.Duration
	count      int
}

// lagReport is one reading.
type lagReport struct {
	Time time.Time `json:"time"`
	*groupview.View
	Brokers []lagBroker      `json:"brokers,omitempty"`
	Rates   *groupview.Rates `json:"rates,omitempty"`
}

type lagBroker struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
}

func newLagCommand() *cobra.Command {
	var f lagFlags
	cmd := &cobra.Command{
		Use:   "lag",
		Short: "Show how far a group is behind (replaces ConsumerOffsetChecker)",
		Long: `Show each partition's committed offset, log end, lag and owner. The offset is the one
from which the group would go on, whether it is kept in ZooKeeper or in Kafka.

The exit status is 1 if anything could not be read, and 2 if --max-lag is exceeded.`,
		Example: `  zkconsumer lag --zookeeper zk1:2181 --group billing
  zkconsumer lag --zookeeper zk1:2181 --group billing --watch
  zkconsumer lag --bootstrap-server kafka1:9092 --group billing --max-lag 10000 --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			return f.run(cmd)
		},
	}
	f.register(cmd, "zkconnect")
	f.registerBootstrap(cmd)
	f.brokersOptional = true
	flags := cmd.Flags()
	flags.Var(&f.groups, "group", "the consumer `group`; repeatable")
	flags.StringArrayVar(&f.topics, "topic", nil, "only these `topics`, separated by commas (default: all that the group reads)")
	flags.BoolVar(&f.brokerInfo, "broker-info", false, "also list the brokers that lead the partitions")
	flags.IntVar(&f.socketMs, "socket.timeout.ms", 6000, "limit for one request to a broker")
	flags.IntVar(&f.backoffMs, "retry.backoff.ms", 0, "if the brokers cannot tell a group's offsets, ask once more after this long")
	flags.Int64Var(&f.maxLag, "max-lag", 0, "exit with status 2 if a partition is more than `N` messages behind")
	flags.BoolVar(&f.watch, "watch", false, "repeat until interrupted, with rates and the time to catch up")
	flags.DurationVar(&f.interval, "interval", 5*time.Second, "pause between the readings of --watch")
	flags.IntVar(&f.count, "count", 0, "end --watch after `N` readings")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *lagFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	f.topics, f.limited = splitList(f.topics...), given("max-lag")
	switch {
	case f.maxLag < 0, f.count < 0:
		return errors.New("--max-lag and --count must not be negative")
	case f.interval <= 0, f.socketMs <= 0:
		return errors.New("--interval and --socket.timeout.ms must be positive")
	case !f.watch && (given("interval") || given("count")):
		return errors.New("--interval and --count need --watch")
	case len(f.groups) == 0:
		return errors.New("--group is required")
	case given("topic") && len(f.topics) == 0:
		return errors.New("--topic must not be empty")
	}
	return cmp.Or(checkGroups(f.groups...), checkNames("--topic", f.topics...))
}

func (f *lagFlags) run(cmd *cobra.Command) error {
	if f.commandConfig == "" || cmd.Flags().Changed("socket.timeout.ms") {
		f.socketTimeout = time.Duration(f.socketMs) * time.Millisecond
	}
	var op *operator
	defer func() {
		if op != nil {
			op.close()
		}
	}()
	trends := map[string]*groupview.Trend{}
	shown := false
	for n := 1; ; n++ {
		var unprinted error
		err := f.within(cmd.Context(), func(ctx context.Context) (err error) {
			if op != nil && op.ZK != nil && op.ZK.Err() != nil {
				op.close()
				op = nil
			}
			if op == nil {
				if op, err = f.openOperator(ctx); err != nil {
					return err
				}
			}
			views, missing := f.load(ctx, op)
			for i, view := range views {
				if unprinted, shown = f.print(cmd.OutOrStdout(), f.report(ctx, op, view, trends), i == 0), true; unprinted != nil {
					return unprinted
				}
			}
			return f.judge(cmd, views, missing)
		})
		// Once under way, a watch outlasts an outage.
		switch {
		case f.watch && shown && cmd.Context().Err() != nil:
			return nil
		case !f.watch, !shown, n == f.count, unprinted != nil:
			return err
		case err != nil && !errors.Is(err, errLagExceeded):
			warn(cmd, err)
		}
		select {
		case <-time.After(f.interval):
		case <-cmd.Context().Done():
			return nil
		}
	}
}

func (f *lagFlags) load(ctx context.Context, op *operator) ([]*groupview.View, error) {
	views, missing := op.Load(ctx, f.groups, f.topics)
	unanswered := slices.ContainsFunc(views, func(v *groupview.View) bool { return v.Source.Kafka.Err != nil })
	if unanswered && f.backoffMs > 0 && retry.Sleep(ctx, milliseconds(int64(f.backoffMs))) {
		return op.Load(ctx, f.groups, f.topics)
	}
	return views, missing
}

func (f *lagFlags) report(ctx context.Context, op *operator, view *groupview.View, trends map[string]*groupview.Trend) lagReport {
	report := lagReport{Time: time.Now(), View: view}
	if f.watch {
		trends[view.Group] = cmp.Or(trends[view.Group], new(groupview.Trend))
		report.Rates = trends[view.Group].Add(report.Time, view)
	}
	if f.brokerInfo {
		leaders, err := op.Leaders(ctx, view)
		if err != nil {
			view.Problems = append(view.Problems, "cannot list the leaders: "+err.Error())
		}
		for _, node := range leaders {
			report.Brokers = append(report.Brokers, lagBroker{node.ID, node.Addr})
		}
	}
	return report
}

// judge prints what is wrong with a reading, and returns the command's result.
func (f *lagFlags) judge(cmd *cobra.Command, views []*groupview.View, missing error) error {
	several := len(f.groups) > 1
	for _, view := range views {
		if len(view.Rows) == 0 && len(view.Problems) == 0 {
			view.Notes = append(view.Notes, "the group has not read any partition that exists; name a topic with --topic")
		}
	}
	err := errors.Join(missing, reportViews(cmd, views, several))
	exceeded := false
	for _, view := range views {
		if !f.limited {
			break
		}
		for _, r := range view.Over(f.maxLag) {
			what := fmt.Sprint(prefixOf(view, several), r.TopicPartition())
			switch exceeded = true; {
			case r.PastEnd:
				notef(cmd, "zkconsumer: %s has an offset past the end of its log, so it cannot be held to --max-lag", what)
			case r.Lag != nil:
				notef(cmd, "zkconsumer: %s is %d behind, more than --max-lag %d", what, *r.Lag+r.Lost, f.maxLag)
			default:
				notef(cmd, "zkconsumer: %s has no offset, so it may be %d behind, more than --max-lag %d", what, *r.LogEnd-r.LogStart, f.maxLag)
			}
		}
	}
	if err == nil && exceeded {
		return errLagExceeded
	}
	return err
}

// reportViews is reportTrouble for views. Among several, each line names its group.
func reportViews(cmd *cobra.Command, views []*groupview.View, several bool) error {
	var notes, problems []string
	for _, view := range views {
		for _, note := range view.Notes {
			notes = append(notes, prefixOf(view, several)+note)
		}
		for _, problem := range view.Problems {
			problems = append(problems, prefixOf(view, several)+problem)
		}
	}
	return reportTrouble(cmd, notes, problems)
}

func prefixOf(view *groupview.View, several bool) string {
	if !several {
		return ""
	}
	return "group '" + safe(view.Group) + "': "
}

func (f *lagFlags) print(w io.Writer, report lagReport, first bool) error {
	if f.asJSON {
		return printJSON(w, report)
	}
	const format = "%-15s %-30s %-3v %-15s %-15s %-15s %s\n"
	out := bufio.NewWriter(w)
	if first || f.watch || f.brokerInfo {
		fmt.Fprintf(out, format, "Group", "Topic", "Pid", "Offset", "logSize", "Lag", "Owner")
	}
	for _, r := range report.Rows {
		noOffset := "-1"
		if r.Damaged {
			noOffset = "unknown"
		}
		fmt.Fprintf(out, format, safe(report.Group), safe(r.Topic), r.Partition,
			numberOr(r.Offset, noOffset), numberOr(r.LogEnd, "unknown"), numberOr(r.Lag, "unknown"), cmp.Or(safe(r.Owner), "none"))
	}
	if f.brokerInfo {
		fmt.Fprintln(out, "BROKER INFO")
		for _, b := range report.Brokers {
			fmt.Fprintf(out, "%d -> %s\n", b.ID, safe(b.Address))
		}
	}
	if f.watch {
		fmt.Fprintf(out, "%s  total lag %d%s\n\n", report.Time.Format(time.TimeOnly), report.TotalLag, describeRates(report.Rates))
	}
	return out.Flush()
}

func describeRates(r *groupview.Rates) string {
	if r == nil {
		return ""
	}
	const year = 365 * 24 * time.Hour
	var outlook string
	switch {
	case r.CatchUp == nil || *r.CatchUp > year.Seconds():
		outlook = "not catching up"
	case *r.CatchUp == 0:
		outlook = "caught up"
	default:
		outlook = "catches up in " + max(time.Duration(*r.CatchUp)*time.Second, time.Second).String()
	}
	return fmt.Sprintf(", consumed %.1f/s, produced %.1f/s, %s", r.Consumed, r.Produced, outlook)
}

func numberOr(n *int64, missing string) string {
	if n == nil {
		return missing
	}
	return strconv.FormatInt(*n, 10)
}
