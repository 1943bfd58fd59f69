package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli/console"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

var errNewConsumer = errors.New("--new-consumer needs --bootstrap-server in place of --zookeeper")

type consumeFlags struct {
	memberFlags
	topic, whitelist, blacklist        string
	fromBeginning, deleteOffsets       bool
	maxMessages                        int64
	timeoutMillis                      int32
	isolation                          string
	formatter, formatterFile           string
	formatterProperties                []string
	keyDeserializer, valueDeserializer string
	skipErrors, systestEvents          bool
	csv, asJSON                        bool
	partition, offset                  string
	last                               decimal
	csvDir, metricsAddr                string
}

func newConsumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume",
		Short: "Print messages as a member of a group",
		Long: `Print messages as a member of a group, like kafka-console-consumer. It commits
exactly what it has written out, however it ends, unless auto.commit.enable=false.

With --partition or --last it joins no group and commits nothing.`,
		Example: `  zkconsumer consume --zookeeper zk1:2181 --topic orders --from-beginning
  zkconsumer consume --zookeeper zk1:2181/kafka --whitelist 'logs\..*' --group archive >> logs.txt
  zkconsumer consume --consumer.config consumer.properties --topic orders --property print.key=true
  zkconsumer consume --zookeeper zk1:2181 --topic orders --partition 3 --last 10`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.registerMember(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.topic, "topic", "", "the topic's `name`; with ZooKeeper, the same as --whitelist")
	flags.StringVar(&f.whitelist, "whitelist", "", "read the topics that match this Java `regex`")
	flags.StringVar(&f.whitelist, "include", "", "same as --whitelist")
	flags.StringVar(&f.blacklist, "blacklist", "", "read the topics that do not match this Java `regex`")
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "start at the oldest message, not after the newest")
	flags.BoolVar(&f.deleteOffsets, "delete-consumer-offsets", false, "first delete the group from ZooKeeper; refused while it has members")
	flags.Int64Var(&f.maxMessages, "max-messages", -1, "stop after this many messages")
	flags.Int32Var(&f.timeoutMillis, "timeout-ms", -1, "stop when no message comes for this long")
	flags.StringVar(&f.isolation, "isolation-level", "", "read_uncommitted (the default) or read_committed")
	flags.StringVar(&f.formatter, "formatter", "kafka.tools.DefaultMessageFormatter", "this `class`, or the NoOp, Checksum or Logging one")
	flags.StringArrayVar(&f.formatterProperties, "property", nil, "a `key=value` for the formatter, such as print.key=true; may be repeated")
	flags.StringVar(&f.formatterFile, "formatter-config", "", "a `file` of properties for the formatter; --property beats it")
	flags.StringVar(&f.keyDeserializer, "key-deserializer", "", "one of Kafka's Deserializer classes, for keys")
	flags.StringVar(&f.valueDeserializer, "value-deserializer", "", "one of Kafka's Deserializer classes, for values")
	flags.BoolVar(&f.skipErrors, "skip-message-on-error", false, "go on past a message that the formatter refuses")
	flags.BoolVar(&f.systestEvents, "enable-systest-events", false, "print shutdown_complete at the end")
	flags.BoolVar(&f.csv, "csv-reporter-enabled", false, "write metrics to CSV files every 5 s")
	flags.StringVar(&f.csvDir, "metrics-dir", "kafka_metrics", "the `directory` for the CSV files")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve /metrics (Prometheus), /healthz and /livez at `host:port`")
	flags.BoolVar(&f.asJSON, "json", false, "print each message as a line of JSON, with its place, key, timestamp and headers")
	flags.StringVar(&f.partition, "partition", "", "read only this `partition` of --topic, without a group")
	flags.StringVar(&f.offset, "offset", "", "with --partition, start at this `offset`: a number, earliest, latest (the default), a time, or -N for the last N messages")
	flags.Var(&f.last, "last", "print the last `N` messages of each partition, or of --partition, without a group, and end")
	flags.Bool("new-consumer", false, "")
	hideFlags(cmd, "new-consumer")
	f.completeNames(cmd)
	return cmd
}

func (f *consumeFlags) run(cmd *cobra.Command) error {
	printer, err := f.printer(cmd)
	if err != nil {
		return err
	}
	props, err := f.consumerProperties(cmd)
	if err != nil {
		return err
	}
	m, err := newMember(cmd, props, "console-consumer-")
	if err != nil {
		return err
	}
	if len(givenFlags(cmd, "partition", "offset", "last")) > 0 {
		return f.runAlone(cmd, printer, m)
	}
	sub, err := f.subscription(cmd, &m.settings)
	if err != nil {
		return err
	}
	cfg := new(connector.Config)
	monitor, err := startMonitor(cmd, f.metricsAddr, cfg)
	if err != nil {
		return err
	}
	defer monitor.close()
	defer surviveClosedPipe()()

	var s *stream.KafkaStream
	err = f.within(cmd.Context(), func(ctx context.Context) error {
		err := m.join(ctx, cfg, func(ctx context.Context, c *connection) error { return f.prepare(ctx, c, m, sub) })
		if err == nil {
			monitor.watch(m.connector)
			s, err = oneStream(ctx, m.connector, sub)
		}
		return err
	})
	if err != nil {
		return errors.Join(err, m.leave())
	}
	count, err := printer.Run(cmd.Context(), s)
	return f.finish(cmd, count, errors.Join(err, m.leave()))
}

// finish prints the closing lines. The count comes last, where scripts look for it.
func (f *consumeFlags) finish(cmd *cobra.Command, count int64, err error) error {
	if errors.Is(err, console.ErrOutput) {
		notef(cmd, "Unable to write to standard out, closing consumer.")
	} else if f.systestEvents {
		_, failure := fmt.Fprintln(cmd.OutOrStdout(), "shutdown_complete")
		err = errors.Join(err, failure)
	}
	if err != nil {
		notef(cmd, "zkconsumer: %v", err)
		err = exitStatus(1)
	}
	notef(cmd, "Processed a total of %d messages", count)
	return err
}

func (f *consumeFlags) printer(cmd *cobra.Command) (console.Printer, error) {
	p := console.Printer{Out: cmd.OutOrStdout(), Limit: f.maxMessages}
	if f.maxMessages < -1 {
		return p, fmt.Errorf("--max-messages must not be negative, not %d", f.maxMessages)
	}
	if f.skipErrors {
		p.Skip = func(err error) { warn(cmd, fmt.Errorf("skipping a message: %w", err)) }
	}
	if f.asJSON {
		if given := givenFlags(cmd, "formatter", "formatter-config", "property", "key-deserializer", "value-deserializer", "enable-systest-events"); len(given) > 0 {
			return p, fmt.Errorf("--json has one format, so it cannot go with --%s", given[0])
		}
		p.Format = console.NewJSONFormatter()
		return p, nil
	}
	props, err := loadPairs(f.formatterFile, "--property", f.formatterProperties)
	if err != nil {
		return p, err
	}
	for key, class := range map[string]string{"key.deserializer": f.keyDeserializer, "value.deserializer": f.valueDeserializer} {
		if class != "" {
			props[key] = class
		}
	}
	var warnings []string
	p.Format, warnings, err = console.NewFormatter(f.formatter, props)
	warnAll(cmd, warnings)
	return p, err
}

func (f *consumeFlags) consumerProperties(cmd *cobra.Command) (config.Props, error) {
	props, err := f.memberProperties()
	if err != nil {
		return props, err
	}
	if f.fromBeginning {
		if props, err = fromBeginning(cmd, props); err != nil {
			return props, err
		}
	}
	if cmd.Flags().Changed("timeout-ms") {
		props = props.With("consumer.timeout.ms", strconv.Itoa(int(f.timeoutMillis)))
	}
	if f.isolation != "" {
		props = props.With("isolation.level", f.isolation)
	}
	if f.csv {
		props = props.With("kafka.csv.metrics.reporter.enabled", "true").
			With("kafka.csv.metrics.dir", f.csvDir).With("kafka.metrics.polling.interval.secs", "5")
	} else {
		noteNoEffect(cmd, "it goes with --csv-reporter-enabled", "metrics-dir")
	}
	return props, nil
}

// fromBeginning applies --from-beginning.
func fromBeginning(cmd *cobra.Command, props config.Props) (config.Props, error) {
	reset, given := props.Get("auto.offset.reset")
	if reset = strings.TrimSpace(reset); given && reset != "smallest" && reset != "earliest" {
		return props, refuse(cmd, "Can't simultaneously specify --from-beginning and 'auto.offset.reset=%s', please remove one option", reset)
	}
	return props.With("auto.offset.reset", "smallest"), nil
}

// refuse fails with one of kafka-console-consumer's own sentences, unadorned.
func refuse(cmd *cobra.Command, format string, args ...any) error {
	notef(cmd, format, args...)
	return exitStatus(1)
}

func (f *consumeFlags) subscription(cmd *cobra.Command, s *config.Settings) (group.Subscription, error) {
	expr := cmp.Or(f.topic, f.whitelist, f.blacklist)
	sub := wildcard(expr, f.blacklist != "")
	switch given := cmd.Flags().Changed; {
	case expr == "" || expr != f.topic+f.whitelist+f.blacklist:
		return sub, refuse(cmd, "Exactly one of whitelist/blacklist/topic is required.")
	case given("new-consumer") && !s.KafkaMembership:
		return sub, errNewConsumer
	case f.deleteOffsets && s.KafkaOffsets:
		return sub, errors.New("--delete-consumer-offsets cannot delete offsets that are in Kafka: use zkconsumer offsets reset")
	case f.topic != "" && s.KafkaMembership:
		sub.Pattern = group.Static
		return sub, znodes.CheckTopic(f.topic)
	}
	_, err := chooseTopics(nil, sub, false)
	return sub, err
}

// prepare deals with the group's earlier offsets, and warns of a wait that
// would look like an empty topic.
func (f *consumeFlags) prepare(ctx context.Context, c *connection, m *member, sub group.Subscription) error {
	topics, err := c.topics(ctx)
	if err == nil {
		topics, err = chooseTopics(topics, sub, m.settings.ExcludeInternal)
	}
	if err != nil {
		return err
	}
	switch g := znodes.Group(m.settings.GroupID); {
	case c.zk == nil || m.prefix != "":
	case f.deleteOffsets:
		if err := deleteIdleGroup(ctx, c.zk, g); err != nil {
			return fmt.Errorf("--delete-consumer-offsets: %w", err)
		}
	case f.fromBeginning:
		if found, _, err := c.zk.Exists(ctx, g.Offsets()); err != nil {
			return err
		} else if found {
			return refuse(m.cmd, "Found previous offset information for this group %s. Please use --delete-consumer-offsets to delete previous offsets metadata", g)
		}
	}
	if len(topics) == 0 {
		warn(m.cmd, errors.New("no topic matches yet; waiting for one"))
	}
	return nil
}

func oneStream(ctx context.Context, c *connector.ZookeeperConsumerConnector, sub group.Subscription) (*stream.KafkaStream, error) {
	var key string
	for key = range sub.Streams {
		break
	}
	if sub.Pattern == group.Static {
		streams, err := c.CreateMessageStreams(ctx, sub.Streams)
		if err != nil {
			return nil, err
		}
		return streams[key][0], nil
	}
	streams, err := c.CreateMessageStreamsByFilter(ctx, stream.TopicFilter{Pattern: key, Exclude: sub.Pattern == group.Blacklist}, 1)
	if err != nil {
		return nil, err
	}
	return streams[0], nil
}
