package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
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

	overrides                      []string
	readerFile, reader             string
	keySerializer, valueSerializer string
	queue                          int
	memory, partitionMemory        int64
	blockMillis, expiryMillis      int64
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
	flags.StringArrayVar(&f.properties, "property", nil, "`key=value` for reading lines, such as parse.key=true or parse.headers=true; may be repeated")
	flags.StringVar(&f.codec, "compression-codec", "none", "none, gzip, snappy, lz4 or zstd")
	flags.Lookup("compression-codec").NoOptDefVal = "gzip"
	flags.StringVar(&f.acks, "request-required-acks", "all", "all (or -1), 1 or 0")
	flags.BoolVar(&f.sync, "sync", false, "wait for each line's acknowledgement before sending the next")
	flags.IntVar(&f.batch, "batch-size", 5000, "the most lines to send together")
	flags.IntVar(&f.retries, "message-send-max-retries", 20, "how often to send again after a failure")
	flags.Int32Var(&f.backoffMillis, "retry-backoff-ms", 250, "the pause before sending again")
	flags.Int32Var(&f.requestMillis, "request-timeout-ms", 10000, "how long a broker may wait for its replicas")
	flags.StringArrayVar(&f.overrides, "producer-property", nil, "a producer's property, as `key=value`, that beats the file; may be repeated")
	flags.StringVar(&f.readerFile, "reader-config", "", "a `file` of properties for reading lines; --property beats it")
	flags.Lookup("timeout").Usage = "give up starting after this long"
	takeMilliseconds(cmd, "a bare number is how many ms a line may wait for others, which it never does", func(time.Duration) error {
		f.silence = defaultTimeout
		return nil
	})
	f.registerTuning(cmd)
	f.completeNames(cmd)
	return cmd
}

// registerTuning adds, hidden, the flags that only old scripts need.
func (f *produceFlags) registerTuning(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.IntVar(&f.queue, "queue-size", math.MaxInt32, "")
	flags.Int64Var(&f.memory, "max-memory-bytes", console.BatchBytes, "")
	flags.Int64Var(&f.partitionMemory, "max-partition-memory-bytes", console.BatchBytes, "")
	flags.Int64Var(&f.blockMillis, "max-block-ms", 0, "")
	flags.Int64Var(&f.blockMillis, "metadata-fetch-timeout-ms", 0, "")
	flags.Int64Var(&f.expiryMillis, "metadata-expiry-ms", 600000, "")
	flags.StringVar(&f.reader, "line-reader", "LineMessageReader", "")
	flags.StringVar(&f.keySerializer, "key-serializer", "DefaultEncoder", "")
	flags.StringVar(&f.valueSerializer, "value-serializer", "DefaultEncoder", "")
	flags.Int64("socket-buffer-size", 0, "")
	flags.Int64("queue-enqueuetimeout-ms", 0, "")
	flags.Bool("new-producer", false, "")
	flags.Bool("old-producer", false, "")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(flags)
}

func (f *produceFlags) sender(cmd *cobra.Command) (s console.Sender, err error) {
	if err := f.takeProperties(); err != nil {
		return s, err
	}
	if err := f.check(); err != nil {
		return s, err
	}
	noteNoEffect(cmd, "the system sizes a socket's buffer", "socket-buffer-size")
	noteNoEffect(cmd, "no line is dropped; reading waits for the brokers", "queue-enqueuetimeout-ms")
	noteNoEffect(cmd, "keys are placed by murmur2, as by the Java producer", "old-producer")
	s = console.Sender{
		Topic: f.topic, Partition: f.partition, Batch: min(f.batch, f.queue), Warn: func(err error) { warn(cmd, err) },
		Bytes: int(max(min(f.memory, f.partitionMemory, console.BatchBytes), 1)),
	}
	if f.sync {
		s.Batch = 1
	}
	if f.blockMillis > 0 {
		f.silence = milliseconds(f.blockMillis)
	}
	props, err := loadPairs(f.readerFile, "--property", f.properties)
	if err != nil {
		return s, err
	}
	var warnings []string
	s.Parser, warnings, err = console.NewParser(props)
	warnAll(cmd, warnings)
	return s, err
}

func milliseconds(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt32)) * time.Millisecond
}

func (f *produceFlags) run(cmd *cobra.Command) error {
	sender, err := f.sender(cmd)
	if err != nil {
		return err
	}
	var c *connection
	err = f.within(cmd.Context(), func(ctx context.Context) (err error) {
		if c, err = f.connect(ctx); err != nil {
			return err
		}
		if sender.Producer, err = f.startProducer(ctx, c, sender.Parser.HasHeaders()); err != nil {
			return err
		}
		if limit := topicadmin.MaxMessageBytes(ctx, c.brokers, c.zk, f.topic); limit > 0 {
			sender.Bytes = min(sender.Bytes, limit)
		}
		return nil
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

// isClass reports whether a Java class has one of the simple names.
func isClass(class string, names ...string) bool {
	return slices.Contains(names, class[strings.LastIndexAny(class, ".$")+1:])
}

func (f *produceFlags) check() error {
	switch {
	case f.topic == "":
		return errors.New("--topic is required")
	case f.batch < 1 || f.requestMillis < 1:
		return errors.New("--batch-size and --request-timeout-ms must be at least 1")
	case f.retries < 0 || f.backoffMillis < 0 || f.partition < -1:
		return errors.New("--message-send-max-retries, --retry-backoff-ms and --partition must not be negative")
	case f.queue < 1 || f.expiryMillis < 0:
		return errors.New("--queue-size must be at least 1, and --metadata-expiry-ms not negative")
	case !isClass(f.reader, "LineMessageReader"):
		return fmt.Errorf("--line-reader cannot be %s: only Kafka's LineMessageReader is built in, and Java classes cannot be loaded", f.reader)
	}
	for _, class := range []string{f.keySerializer, f.valueSerializer} {
		if !isClass(class, "DefaultEncoder", "StringEncoder", "ByteArraySerializer", "StringSerializer") {
			return fmt.Errorf("--key-serializer and --value-serializer cannot be %s: a line is sent as its bytes, and Java classes cannot be loaded", class)
		}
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
	config.Metadata.RefreshFrequency = milliseconds(f.expiryMillis)
	p.Partitioner = console.NewPartitioner
	if f.partition >= 0 {
		p.Partitioner = sarama.NewManualPartitioner
	}
	return nil
}

func (f *produceFlags) startProducer(ctx context.Context, c *connection, headers bool) (sarama.SyncProducer, error) {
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
	if headers && !config.Version.IsAtLeast(sarama.V0_11_0_0) {
		return nil, errors.New("parse.headers needs Kafka 0.11: these brokers' messages have no headers")
	}
	config.Metadata.Full = false
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("these brokers cannot be sent to like this: %w", err)
	}
	return sarama.NewSyncProducer(addrs, config)
}
