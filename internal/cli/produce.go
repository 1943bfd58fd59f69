package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/cli/console"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type produceFlags struct {
	clusterFlags
	topic, codec, acks           string
	partition                    int32
	properties                   []string
	sync                         bool
	batch, retries               int
	backoffMillis, requestMillis int32
}

func newProduceCommand() *cobra.Command {
	var f produceFlags
	cmd := &cobra.Command{
		Use:   "produce",
		Short: "Send each line of standard input as a message",
		Long: `Send each line of standard input as a message, like kafka-console-producer.
Lines without a key go to the partitions in turn, and keys are placed as the Java
producer places them. The exit status is 0 only if every line was acknowledged.`,
		Example: `  seq 100 | zkconsumer produce --zookeeper zk1:2181 --topic orders
  zkconsumer produce --broker-list k1:9092 --topic users --property parse.key=true --property key.separator=: < users.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The value of --compression-codec is optional, so it arrives here.
			if len(args) == 1 && f.codec == "gzip" {
				f.codec = args[0]
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd)
	f.registerBootstrap(cmd, "broker-list")
	flags := cmd.Flags()
	flags.StringVar(&f.commandConfig, "producer.config", "", "same as --command-config")
	flags.StringVar(&f.topic, "topic", "", "the topic's `name`")
	flags.Int32Var(&f.partition, "partition", -1, "send everything to this partition")
	flags.StringArrayVar(&f.properties, "property", nil, "`key=value` for parse.key, key.separator, ignore.error or null.marker; may be repeated")
	flags.StringVar(&f.codec, "compression-codec", "none", "none, gzip, snappy, lz4 or zstd")
	flags.Lookup("compression-codec").NoOptDefVal = "gzip"
	flags.StringVar(&f.acks, "request-required-acks", "all", "all (or -1), 1 or 0")
	flags.BoolVar(&f.sync, "sync", false, "wait for each line's acknowledgement before sending the next")
	flags.IntVar(&f.batch, "batch-size", 5000, "the most lines to send together")
	flags.IntVar(&f.retries, "message-send-max-retries", 20, "how often to send again after a failure")
	flags.Int32Var(&f.backoffMillis, "retry-backoff-ms", 250, "the pause before sending again")
	flags.Int32Var(&f.requestMillis, "request-timeout-ms", 10000, "how long a broker may wait for its replicas")
	timeout := flags.Lookup("timeout")
	timeout.Value, timeout.Usage = lingerTolerant{timeout.Value}, "give up starting after this long; a bare number is ignored"
	f.completeNames(cmd)
	return cmd
}

// lingerTolerant lets a duration flag pass over kafka-console-producer's
// --timeout, the milliseconds for which lines may wait. Here they never do.
type lingerTolerant struct{ pflag.Value }

func (l lingerTolerant) Set(text string) error {
	if _, err := strconv.ParseUint(text, 10, 32); err == nil {
		return nil
	}
	return l.Value.Set(text)
}

func (f *produceFlags) run(cmd *cobra.Command) (err error) {
	sender := console.Sender{Topic: f.topic, Partition: f.partition, Batch: f.batch}
	if f.sync {
		sender.Batch = 1
	}
	if sender.Properties, err = parsePairs("--property", f.properties); err != nil {
		return err
	}
	if err := f.check(); err != nil {
		return err
	}
	var c *connection
	err = f.within(cmd.Context(), func(ctx context.Context) (err error) {
		if c, err = f.connect(ctx); err == nil {
			sender.Producer, err = f.startProducer(ctx, c)
		}
		return err
	})
	if c != nil {
		defer c.close()
	}
	if err != nil {
		return err
	}
	defer sender.Producer.Close()
	sent, err := sender.Send(cmd.Context(), cmd.InOrStdin())
	if err != nil {
		return fmt.Errorf("%w; %d messages were sent", err, sent)
	}
	return nil
}

func (f *produceFlags) check() error {
	switch {
	case f.topic == "":
		return errors.New("--topic is required")
	case f.batch < 1 || f.requestMillis < 1:
		return errors.New("--batch-size and --request-timeout-ms must be at least 1")
	case f.retries < 0 || f.backoffMillis < 0 || f.partition < -1:
		return errors.New("--message-send-max-retries, --retry-backoff-ms and --partition must not be negative")
	}
	if err := znodes.CheckTopic(f.topic); err != nil {
		return err
	}
	return f.configure(sarama.NewConfig())
}

func (f *produceFlags) configure(config *sarama.Config) error {
	p := &config.Producer
	if err := p.Compression.UnmarshalText([]byte(f.codec)); err != nil {
		return fmt.Errorf("--compression-codec must be none, gzip, snappy, lz4 or zstd, not %q", f.codec)
	}
	var known bool
	p.RequiredAcks, known = map[string]sarama.RequiredAcks{
		"all": sarama.WaitForAll, "-1": sarama.WaitForAll, "1": sarama.WaitForLocal, "0": sarama.NoResponse,
	}[f.acks]
	if !known {
		return fmt.Errorf("--request-required-acks must be all, -1, 1 or 0, not %q", f.acks)
	}
	p.MaxMessageBytes = console.MaxLine + 1<<10 // the brokers have the say
	p.Retry.Max, p.Retry.Backoff = f.retries, time.Duration(f.backoffMillis)*time.Millisecond
	p.Timeout = time.Duration(f.requestMillis) * time.Millisecond
	p.Partitioner = console.NewPartitioner
	if f.partition >= 0 {
		p.Partitioner = sarama.NewManualPartitioner
	}
	return nil
}

func (f *produceFlags) startProducer(ctx context.Context, c *connection) (sarama.SyncProducer, error) {
	if err := topicadmin.Ensure(ctx, c.brokers, f.topic); errors.Is(err, topicadmin.ErrNoTopic) {
		return nil, fmt.Errorf("topic %q does not exist: create it with zkconsumer topics --create", f.topic)
	} else if err != nil {
		return nil, fmt.Errorf("look up topic %q: %w", f.topic, err)
	}
	config, addrs, err := c.brokers.SaramaConfig(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.configure(config); err != nil {
		return nil, err
	}
	config.Metadata.Full = false
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("these brokers cannot be sent to like this: %w", err)
	}
	return sarama.NewSyncProducer(addrs, config)
}
