package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/internal/cli/child"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

type runFlags struct {
	memberFlags
	opts                           runner.Options
	whitelist, blacklist           string
	order, deadLetter, metricsAddr string
	fromBeginning                  bool
	answerTimeout                  time.Duration
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Have a program in any language handle a group's messages",
		Long: `Join a group, and have COMMAND handle its messages. It reads one JSON object a
line, with id, topic, partition, offset, key, value, timestamp and headers. It
answers each, in any order, with a line {"id":N} or {"id":N,"error":"why"}.

Only what it has answered without an error is committed; the rest comes again.
If it dies, hangs or writes anything else to standard output, it is restarted.`,
		Example: `  zkconsumer run --consumer.config consumer.properties --topic orders -- python3 worker.py
  zkconsumer run --zookeeper zk1:2181 --group billing --topic orders --max-tries 5 --dead-letter-topic orders.dead -- ./bill`,
		RunE: f.run,
	}
	f.registerMember(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.Lookup("group").Usage = "the group's `id`, if the file has none"
	flags.StringSliceVar(&f.opts.Topics, "topic", nil, "a topic's `name`; may be repeated")
	flags.StringVar(&f.whitelist, "whitelist", "", "read the topics that match this Java `regex`")
	flags.StringVar(&f.blacklist, "blacklist", "", "read the topics that do not match this Java `regex`")
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "where the group has no offset, start at the oldest message")
	flags.IntVar(&f.opts.Streams, "streams", 1, "the consumer threads that the group counts for this member")
	flags.IntVar(&f.opts.Workers, "in-flight", 16, "the most messages that the command has unanswered")
	flags.StringVar(&f.order, "order", "key", "send no message before the last of its key, or its partition, is answered; or none")
	flags.IntVar(&f.opts.MaxTries, "max-tries", 0, "after this many error answers, write a dead letter or else stop; 0 tries for ever")
	flags.StringVar(&f.deadLetter, "dead-letter-topic", "", "the `topic` for messages that are given up")
	flags.DurationVar(&f.answerTimeout, "answer-timeout", 30*time.Second, "restart the command if it leaves a message unanswered for this long")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve /metrics (Prometheus), /healthz and /livez at `host:port`")
	f.completeNames(cmd)
	return cmd
}

func (f *runFlags) check(args []string) error {
	f.opts.Filter = stream.TopicFilter{Pattern: cmp.Or(f.whitelist, f.blacklist), Exclude: f.blacklist != ""}
	f.opts.Order = map[string]runner.Order{"key": runner.ByKey, "partition": runner.ByPartition, "none": runner.Unordered}[f.order]
	switch {
	case len(args) == 0:
		return errors.New("give the command to run after --, as in: zkconsumer run --consumer.config FILE --topic orders -- python3 worker.py")
	case (len(f.opts.Topics) == 0) == (f.opts.Filter.Pattern == "") || f.whitelist != "" && f.blacklist != "":
		return errors.New("give exactly one of --topic, --whitelist and --blacklist")
	case f.opts.Order == 0:
		return fmt.Errorf("--order must be key, partition or none, not %q", f.order)
	case f.opts.Workers < 1 || f.opts.Streams < 1 || f.answerTimeout <= 0 || f.opts.MaxTries < 0:
		return errors.New("--in-flight, --streams and --answer-timeout must be positive, and --max-tries not negative")
	case f.deadLetter == "":
		return nil
	}
	f.opts.OnFailure = runner.DeadLetter(f.deadLetter)
	return znodes.CheckTopic(f.deadLetter)
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(args); err != nil {
		return err
	}
	props, err := f.givenProperties()
	if err != nil {
		return err
	}
	if _, given := props.Get("group.id"); !given {
		return errors.New("give --group, or a --consumer.config with a group.id")
	}
	if f.fromBeginning {
		if props, err = fromBeginning(cmd, props); err != nil {
			return err
		}
	}
	m, err := newMember(cmd, borrowing(props), "")
	if err != nil {
		return err
	}
	if !m.settings.AutoCommit {
		warn(cmd, errors.New("turning auto-commit off has no effect: run commits what the command has finished"))
	}
	if err := f.within(cmd.Context(), func(ctx context.Context) error { return f.checkTopics(ctx, m) }); err != nil {
		return err
	}
	cfg := new(connector.Config)
	if err := m.configure(cfg); err != nil {
		return err
	}
	monitor, err := startMonitor(cmd, f.metricsAddr, cfg)
	if err != nil {
		return err
	}
	defer monitor.close()
	f.opts.Monitor = new(runner.Monitor)
	monitor.watch(f.opts.Monitor)

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	worker, err := child.Start(ctx, child.Options{Args: args, Stderr: cmd.ErrOrStderr(), Timeout: f.answerTimeout, Warn: cfg.OnError}, stop)
	if err != nil {
		return err
	}
	err = runner.Each(ctx, cfg, f.opts, worker.Handle)
	stop()
	return errors.Join(worker.Close(), err)
}

// checkTopics finds before the first message what would hold up a later one.
func (f *runFlags) checkTopics(ctx context.Context, m *member) error {
	c, err := dial(ctx, &m.settings)
	if err != nil {
		return err
	}
	defer c.close()
	topics, err := c.topics(ctx)
	if err != nil || f.deadLetter == "" {
		return err
	}
	if !slices.Contains(topics, f.deadLetter) {
		return fmt.Errorf("the dead-letter topic %q does not exist: create it with zkconsumer topics --create", f.deadLetter)
	}
	read := f.opts.Topics
	if filter := f.opts.Filter; filter.Pattern != "" {
		read, err = chooseTopics(topics, wildcard(filter.Pattern, filter.Exclude), m.settings.ExcludeInternal)
	}
	if slices.Contains(read, f.deadLetter) {
		return fmt.Errorf("the dead-letter topic %q is among those to be read", f.deadLetter)
	}
	return err
}
