package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli/perf"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

const perfColumns = "fetch.size, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec"

// perfProperties are the flags that stand for consumer properties.
var perfProperties = []struct {
	flag, property string
	value          int32
	usage          string
}{
	{"num-fetch-threads", "num.consumer.fetchers", 1, "fetchers per broker"},
	{"fetch-size", "fetch.message.max.bytes", 1 << 20, "bytes per partition in one fetch"},
	{"socket-buffer-size", "socket.receive.buffer.bytes", 2 << 20, "the sockets' receive buffer, in bytes"},
	{"timeout-ms", "consumer.timeout.ms", 5000, "a thread ends when no message comes for this long"},
}

type perfFlags struct {
	memberFlags
	topic, dateFormat                string
	threads                          int
	messages, interval               int64
	fromLatest, detailed, hideHeader bool
	progress, asJSON                 bool
}

// perfRow is a line of perf --json: the summary, or one thread's detail.
type perfRow struct {
	Thread            *int      `json:"thread,omitempty"`
	Start             time.Time `json:"start"`
	End               time.Time `json:"end"`
	FetchSize         int       `json:"fetch_size"`
	Messages          int64     `json:"messages"`
	Bytes             int64     `json:"bytes"`
	MessagesPerSecond float64   `json:"messages_per_second"`
	MBPerSecond       float64   `json:"mb_per_second"`
}

func newPerfCommand() *cobra.Command {
	var f perfFlags
	cmd := &cobra.Command{
		Use:   "perf",
		Short: "Measure how fast a topic can be consumed",
		Long: `Read a topic as fast as possible and print the rate, like kafka-consumer-perf-test.
The time runs from joining the group to the last message. A group that you name
resumes from its offsets and commits; it is never deleted.`,
		Example: `  zkconsumer perf --zookeeper zk1:2181 --topic orders --threads 4
  zkconsumer perf --zookeeper zk1:2181 --topic orders --messages 1000000 --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.registerMember(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.topic, "topic", "", "the topic's `name`")
	flags.Int64Var(&f.messages, "messages", -1, "the most messages that each thread reads")
	flags.IntVar(&f.threads, "threads", 10, "number of streams")
	for _, p := range perfProperties {
		flags.Int32(p.flag, p.value, p.usage)
	}
	flags.BoolVar(&f.fromLatest, "from-latest", false, "without stored offsets, start after the newest message")
	flags.BoolVar(&f.detailed, "show-detailed-stats", false, "print rows for each thread in place of the summary")
	flags.Int64Var(&f.interval, "reporting-interval", 5000, "messages between a thread's rows")
	flags.StringVar(&f.dateFormat, "date-format", "yyyy-MM-dd HH:mm:ss:SSS", "a Java date `pattern`")
	flags.BoolVar(&f.hideHeader, "hide-header", false, "print no header")
	flags.BoolVar(&f.progress, "progress", false, "report each second on standard error; the default if standard output is a terminal")
	for _, name := range []string{"message-size", "batch-size", "compression-codec"} {
		flags.String(name, "", "ignored, as by kafka-consumer-perf-test")
		flags.Lookup(name).Hidden = true
	}
	flags.Bool("new-consumer", false, "")
	hideFlags(cmd, "new-consumer")
	refuseFlags(cmd, "those are the Java client's metrics; consume --metrics-addr serves ours", "print-metrics")
	takeMilliseconds(cmd, "a bare number means --timeout-ms", func(d time.Duration) error {
		return flags.Set("timeout-ms", strconv.FormatInt(d.Milliseconds(), 10))
	})
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *perfFlags) check() error {
	switch {
	case f.topic == "":
		return errors.New("--topic is required")
	case f.threads < 1 || f.threads > znodes.MaxStreams:
		return fmt.Errorf("--threads must be from 1 to %d, not %d", znodes.MaxStreams, f.threads)
	case f.interval < 1:
		return errors.New("--reporting-interval must be at least 1")
	case f.messages < -1:
		return errors.New("--messages must not be negative")
	}
	_, err := perf.FormatDate(f.dateFormat, time.Now())
	return err
}

// consumerProperties lets flags and their defaults beat the file, as the JVM
// tool does, and --consumer-property beat the defaults.
func (f *perfFlags) consumerProperties(cmd *cobra.Command) (config.Props, error) {
	props, err := f.memberProperties()
	if err != nil {
		return props, err
	}
	overrides, err := parsePairs("--consumer-property", f.overrides)
	set := func(flag, property, value string) {
		if _, overridden := overrides[property]; !overridden || cmd.Flags().Changed(flag) {
			props = props.With(property, value)
		}
	}
	for _, p := range perfProperties {
		set(p.flag, p.property, cmd.Flags().Lookup(p.flag).Value.String())
	}
	if f.fromLatest {
		set("from-latest", "auto.offset.reset", "largest")
	} else {
		set("from-latest", "auto.offset.reset", "smallest")
	}
	return props, err
}

func (f *perfFlags) run(cmd *cobra.Command) error {
	if err := f.check(); err != nil {
		return err
	}
	props, err := f.consumerProperties(cmd)
	if err != nil {
		return err
	}
	m, err := newMember(cmd, props, "perf-consumer-")
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("new-consumer") && !m.settings.KafkaMembership {
		return errNewConsumer
	}
	noteNoEffect(cmd, "it is for producers, and kafka-consumer-perf-test ignores it too", "message-size", "batch-size", "compression-codec")
	defer surviveClosedPipe()()
	var start time.Time
	var streams map[string][]*stream.KafkaStream
	err = f.within(cmd.Context(), func(ctx context.Context) error {
		err := m.join(ctx, new(connector.Config), f.requireTopic)
		if err == nil {
			start = time.Now()
			streams, err = m.connector.CreateMessageStreams(ctx, map[string]int{f.topic: f.threads})
		}
		return err
	})
	if err == nil {
		err = f.measure(cmd, start, streams[f.topic], m.settings.FetchPartitionBytes)
	}
	return errors.Join(err, m.leave())
}

func (f *perfFlags) requireTopic(ctx context.Context, c *connection) error {
	topics, err := c.topics(ctx)
	if err == nil && !slices.Contains(topics, f.topic) {
		return fmt.Errorf("topic %q does not exist", f.topic)
	}
	return err
}

func (f *perfFlags) measure(cmd *cobra.Command, start time.Time, streams []*stream.KafkaStream, fetchSize int) error {
	out := &lockedWriter{w: cmd.OutOrStdout()}
	test := &perf.Test{Limit: f.messages, Interval: f.interval}
	header := "start.time, end.time, "
	if f.detailed {
		header = "time, "
		test.Report = func(thread int, now, before perf.Sample) error {
			return f.printRow(out, &thread, fetchSize, now, before)
		}
	}
	if !f.hideHeader && !f.asJSON {
		if _, err := fmt.Fprintln(out, header+perfColumns); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(cmd.Context())
	var reporter sync.WaitGroup
	if f.progress || !cmd.Flags().Changed("progress") && !f.detailed && redraws(cmd.OutOrStdout()) {
		reporter.Go(func() { showProgress(ctx, cmd, test) })
	}
	total, err := test.Run(ctx, start, streams)
	stop()
	reporter.Wait()
	if err != nil || f.detailed {
		return err
	}
	return f.printRow(out, nil, fetchSize, total, perf.Sample{Time: start})
}

func showProgress(ctx context.Context, cmd *cobra.Command, test *perf.Test) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for before := test.Progress(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := test.Progress()
		mb, messages := now.Rates(before)
		notef(cmd, "%d messages, %.1f MB so far; %.0f messages/s, %.1f MB/s", now.Messages, now.MB(), messages, mb)
		before = now
	}
}

// printRow prints one thread's row or, if thread is nil, the summary.
func (f *perfFlags) printRow(w io.Writer, thread *int, fetchSize int, now, before perf.Sample) error {
	mb, messages := now.Rates(before)
	if f.asJSON {
		return printJSON(w, perfRow{thread, before.Time, now.Time, fetchSize, now.Messages, now.Bytes, messages, mb})
	}
	date := func(t time.Time) string {
		text, _ := perf.FormatDate(f.dateFormat, t) // check has tried the pattern
		return text
	}
	first, second := date(before.Time), date(now.Time)
	if thread != nil {
		first, second = second, strconv.Itoa(*thread)
	}
	_, err := fmt.Fprintf(w, "%s, %s, %d, %.4f, %.4f, %d, %.4f\n", first, second, fetchSize, now.MB(), mb, now.Messages, messages)
	return err
}
