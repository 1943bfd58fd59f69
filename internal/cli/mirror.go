package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/admin/mirror"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

type mirrorFlags struct {
	pairFlags
	filterFlags
	opts             mirror.Options
	metricsAddr      string
	progressInterval time.Duration
}

func newMirrorCommand() *cobra.Command {
	var f mirrorFlags
	cmd := &cobra.Command{
		Use:   "mirror",
		Short: "Copy topics to another cluster, each message exactly once (replaces MirrorMaker)",
		Long: `Copy topics from any Kafka to one from 0.11 on. Each message keeps its partition,
order, key, value, headers and timestamp, and gets one more header with its offset
on the source. Missing topics and partitions are created.

A mirror goes on from the last copy that the target holds, so it may be stopped or
killed at any time. Start it several times to share the work. It waits out outages,
and ends with an error where it would otherwise have to skip a message.

Nothing else may write to the target's topics while they are mirrored.`,
		Example: `  zkconsumer mirror --zookeeper old:2181 --target-bootstrap-server new:9092 --whitelist 'orders.*'
  zkconsumer mirror --consumer.config old.properties --producer.config new.properties --whitelist '.*' --until-drained`,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.registerPair(cmd)
	f.registerFilter(cmd)
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "give up connecting after this long or, with --until-drained, catching up; 0 waits for ever. The default limits only a silence at the start"
	flags.StringVar(&f.group, "group", "", "the mirrors' own group on the source, never an application's; the default `id` follows from the target")
	flags.BoolVar(&f.opts.UntilDrained, "until-drained", false, "end when the target has caught up")
	flags.IntVar(&f.opts.ReplicationFactor, "replication-factor", 0, "`replicas` of each topic that is created (default 3, or as many brokers as there are)")
	flags.IntVar(&f.opts.Streams, "num.streams", 1, "`number` of streams that read the source")
	flags.IntVar(&f.opts.Writers, "num.producers", 4, "`number` of writers to the target")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve /metrics, /healthz and /livez at `host:port`")
	flags.DurationVar(&f.progressInterval, "progress-interval", 5*time.Second, "how often to show progress; 0 never")
	flags.Int("queue.size", 0, "the most `messages` that wait for the target (default 8 MB of them)")
	flags.Int("offset.commit.interval.ms", 1000, "how often the mirrors' group commits, in `milliseconds`")
	flags.String("abort.on.send.failure", "true", "")
	flags.Bool("new.producer", false, "")
	flags.Bool("new.consumer", false, "")
	hideFlags(cmd, "abort.on.send.failure", "new.producer", "new.consumer")
	refuseFlags(cmd, "Java classes cannot be loaded", "message.handler", "message.handler.args", "consumer.rebalance.listener", "rebalance.listener.args")
	cmd.AddCommand(newMirrorVerifyCommand())
	return cmd
}

func (f *mirrorFlags) run(cmd *cobra.Command) (err error) {
	if f.opts.Filter, err = f.filter(); err != nil {
		return err
	}
	if err := f.checkNumbers(); err != nil {
		return err
	}
	noteNoEffect(cmd, "the properties decide", "new.producer", "new.consumer")
	if value := cmd.Flags().Lookup("abort.on.send.failure").Value.String(); value != "true" {
		noteNoEffect(cmd, "a message is never skipped", "abort.on.send.failure")
	}
	s, err := f.readSides()
	if err != nil {
		return err
	}
	s.source = f.takeConsumerProperties(s.source)
	if err := f.takeProducerProperties(s.target); err != nil {
		return err
	}
	if f.opts.UntilDrained && cmd.Flags().Changed("timeout") {
		return f.within(cmd.Context(), func(ctx context.Context) error { return f.mirror(ctx, s) })
	}
	return f.mirror(cmd.Context(), s)
}

func (f *mirrorFlags) checkNumbers() error {
	for name, most := range map[string]int{
		"num.streams": 1000, "num.producers": 1000, "replication-factor": math.MaxInt16, "queue.size": math.MaxInt32, "offset.commit.interval.ms": math.MaxInt32,
	} {
		if n, _ := f.cmd.Flags().GetInt(name); f.cmd.Flags().Changed(name) && (n < 1 || n > most) {
			return fmt.Errorf("--%s must be from 1 to %d, not %d", name, most, n)
		}
	}
	if f.progressInterval < 0 {
		return errors.New("--progress-interval must not be negative")
	}
	return nil
}

func (f *mirrorFlags) takeConsumerProperties(props config.Props) config.Props {
	for flag, key := range map[string]string{"queue.size": "ack.max.pending", "offset.commit.interval.ms": "auto.commit.interval.ms"} {
		if f.cmd.Flags().Changed(flag) {
			props = props.With(key, f.cmd.Flags().Lookup(flag).Value.String())
		}
	}
	for key, value := range props.All() {
		if reason := mirror.Overruled(key, value); reason != "" {
			notef(f.cmd, "zkconsumer: note: %s=%s has no effect: %s", key, value, reason)
		}
	}
	f.opts.Consumer = props
	return props
}

// takeProducerProperties follows those that shape a batch, and says of the rest,
// unless they serve the connection, that they change nothing.
func (f *mirrorFlags) takeProducerProperties(props config.Props) (err error) {
	var idle []string
	for key, value := range props.All() {
		switch value = strings.TrimSpace(value); {
		case key == "compression.type", key == "compression.codec":
			f.opts.Codec, err = mirror.ParseCodec(value)
		case key == "max.request.size":
			if f.opts.BatchBytes, err = strconv.Atoi(value); err != nil || f.opts.BatchBytes < 1 {
				err = fmt.Errorf("%q is not a number of bytes", value)
			}
		case key != "metadata.broker.list" && !config.ForConnection(key):
			idle = append(idle, key)
		}
		if err != nil {
			return fmt.Errorf("the target's property %s: %w", key, err)
		}
	}
	if len(idle) > 0 {
		notef(f.cmd, "zkconsumer: note: these properties of the target have no effect, because a mirror always sends at once, "+
			"waits for all replicas and keeps trying: %s", strings.Join(idle, ", "))
	}
	return nil
}

func (f *mirrorFlags) mirror(ctx context.Context, s sides) error {
	var pair *mirror.Pair
	if err := f.within(ctx, func(ctx context.Context) (err error) {
		pair, err = f.open(ctx, s)
		return err
	}); err != nil {
		return err
	}
	defer pair.Close()

	f.opts.Note, f.opts.Report = func(text string) { notef(f.cmd, "%s", text) }, func(err error) { warn(f.cmd, err) }
	m := pair.NewMirror(f.opts)
	copied := prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "zkconsumer_mirror_copied_messages_total", Help: "Messages that this process has appended to the target."},
		func() float64 { return float64(m.Copied()) })
	var cfg connector.Config
	monitor, err := startMonitor(f.cmd, f.metricsAddr, &cfg, copied)
	if err != nil {
		return err
	}
	defer monitor.close()
	m.Metrics = cfg.Metrics
	monitor.watch(m)

	showing, stop := context.WithCancel(ctx)
	var shower sync.WaitGroup
	shower.Go(func() { f.showProgress(showing, m) })
	start := time.Now()
	err = m.Run(ctx)
	stop()
	shower.Wait()
	if err == nil && f.opts.UntilDrained {
		_, err = fmt.Fprintf(f.cmd.OutOrStdout(), "The target has caught up. This mirror copied %d messages in %v.\n", m.Copied(), time.Since(start).Round(time.Millisecond))
	} else if err == nil {
		notef(f.cmd, "Stopped. This mirror copied %d messages.", m.Copied())
	}
	return err
}

// showProgress prints a line at each interval, unless it would repeat the last.
func (f *mirrorFlags) showProgress(ctx context.Context, m *mirror.Mirror) {
	var last string
	for before := m.Progress(); f.progressInterval > 0 && retry.Sleep(ctx, f.progressInterval); {
		now := m.Progress()
		if line := now.Since(before); line != last {
			notef(f.cmd, "%s", line)
			last = line
		}
		before = now
	}
}
