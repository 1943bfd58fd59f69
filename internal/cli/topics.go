package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type topicsFlags struct {
	clusterFlags
	list, create, describe                         bool
	ifNotExists, ifExists, excludeInternal, asJSON bool
	withOverrides, unavailable, underReplicated    bool
	topic                                          znodes.NewTopic
	config                                         []string
}

func newTopicsCommand() *cobra.Command {
	var f topicsFlags
	cmd := &cobra.Command{
		Use:   "topics",
		Short: "List or describe topics, or create one",
		Example: `  zkconsumer topics --zookeeper zk1:2181 --list
  zkconsumer topics --zookeeper zk1:2181 --describe --under-replicated-partitions
  zkconsumer topics --zookeeper zk1:2181 --create --topic orders --partitions 12 --replication-factor 2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd)
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.list, "list", false, "list the topics")
	flags.BoolVar(&f.create, "create", false, "create a topic and wait until its partitions have leaders")
	flags.StringVar(&f.topic.Name, "topic", "", "the `name` to create, or a regular expression for those to list or describe")
	flags.IntVar(&f.topic.Partitions, "partitions", 1, "number of partitions")
	flags.IntVar(&f.topic.ReplicationFactor, "replication-factor", 1, "number of copies of each partition")
	flags.StringArrayVar(&f.config, "config", nil, "a setting of the new topic, as `key=value`; may be repeated")
	flags.BoolVar(&f.ifNotExists, "if-not-exists", false, "succeed if the topic already exists")
	flags.BoolVar(&f.describe, "describe", false, "show each topic's settings, and each partition's leader and replicas")
	flags.BoolVar(&f.ifExists, "if-exists", false, "let --describe succeed if no topic matches")
	flags.BoolVar(&f.excludeInternal, "exclude-internal", false, "leave out Kafka's own topics")
	flags.BoolVar(&f.withOverrides, "topics-with-overrides", false, "describe only topics that have settings of their own")
	flags.BoolVar(&f.unavailable, "unavailable-partitions", false, "describe only partitions that have no running leader")
	flags.BoolVar(&f.underReplicated, "under-replicated-partitions", false, "describe only partitions with a replica that is out of sync")
	flags.Bool("force", false, "")              // nothing asks a question
	flags.Bool("disable-rack-aware", false, "") // see createTopic
	hideFlags(cmd, "force", "disable-rack-aware")
	refuseFlags(cmd, "zkconsumer never changes or deletes a topic; use kafka-topics", "alter", "delete", "delete-config")
	refuseFlags(cmd, "replicas are spread evenly; to place them by hand, use kafka-topics", "replica-assignment")
	refuseFlags(cmd, "old brokers do not tell their min.insync.replicas; use --under-replicated-partitions", "at-min-isr-partitions", "under-min-isr-partitions")
	refuseFlags(cmd, "topics are chosen by name, with --topic", "topic-id")
	refuseFlags(cmd, "the brokers are asked about all partitions at once", "partition-size-limit-per-response")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *topicsFlags) run(cmd *cobra.Command) (err error) {
	action := f.printTopics
	if !f.create {
		noteNoEffect(cmd, "it goes with --create", "partitions", "replication-factor", "config", "if-not-exists", "disable-rack-aware")
	}
	if given := givenFlags(cmd, "if-exists", "topics-with-overrides", "unavailable-partitions", "under-replicated-partitions"); len(given) > 0 && !f.describe {
		return fmt.Errorf("--%s needs --describe", given[0])
	}
	switch {
	case countTrue(f.list, f.create, f.describe) != 1:
		return errors.New("give exactly one of --list and --create, or --describe")
	case f.describe:
		action = f.describeTopics
	case f.create && f.topic.Name == "":
		return errors.New("--create needs --topic")
	case f.create:
		if f.topic.Config, err = parsePairs("--config", f.config); err != nil {
			return err
		}
		if err := f.topic.Check(); err != nil {
			return err
		}
		action = f.createTopic
	}
	return f.within(cmd.Context(), func(ctx context.Context) error {
		c, err := f.connect(ctx)
		if err != nil {
			return err
		}
		defer c.close()
		return action(ctx, cmd.OutOrStdout(), c)
	})
}

// chosen lists the topics that --topic and --exclude-internal leave.
func (f *topicsFlags) chosen(ctx context.Context, c *connection) ([]string, error) {
	topics, err := c.topics(ctx)
	if f.excludeInternal {
		topics = slices.DeleteFunc(topics, topicfilter.IsInternal)
	}
	if err != nil || f.topic.Name == "" {
		return topics, err
	}
	return chooseTopics(topics, wildcard(f.topic.Name, false), false)
}

func (f *topicsFlags) printTopics(ctx context.Context, out io.Writer, c *connection) error {
	topics, err := f.chosen(ctx, c)
	if err != nil {
		return err
	}
	if f.asJSON {
		return printJSON(out, append([]string{}, topics...))
	}
	var text strings.Builder
	for _, topic := range topics {
		text.WriteString(safe(topic) + "\n")
	}
	_, err = io.WriteString(out, text.String())
	return err
}

func (f *topicsFlags) createTopic(ctx context.Context, out io.Writer, c *connection) (err error) {
	if c.zk == nil {
		noteNoEffect(f.cmd, "the brokers place the replicas; through --zookeeper racks are ignored", "disable-rack-aware")
	}
	if c.zk != nil {
		err = znodes.CreateTopic(ctx, c.zk, f.topic)
	} else if err = topicadmin.Create(ctx, c.brokers, f.topic); errors.Is(err, broker.ErrUnsupported) {
		err = fmt.Errorf("%w; use --zookeeper", err)
	}
	created := err == nil
	if !created && (!f.ifNotExists || !errors.Is(err, znodes.ErrTopicExists)) {
		return err
	}
	if created {
		if err := topicadmin.AwaitLeaders(ctx, c.brokers, f.topic.Name, f.topic.Partitions); err != nil {
			return fmt.Errorf("topic %q is created, but cannot be used yet: %w", f.topic.Name, err)
		}
	}
	if f.asJSON {
		return printJSON(out, struct {
			Topic   string `json:"topic"`
			Created bool   `json:"created"`
		}{f.topic.Name, created})
	}
	if created {
		_, err := fmt.Fprintf(out, "Created topic %q.\n", f.topic.Name)
		return err
	}
	return nil
}

// topics lists the cluster's topics. An empty list from a place without brokers
// would hide a wrong chroot, so that is an error.
func (c *connection) topics(ctx context.Context) ([]string, error) {
	if c.zk == nil {
		return c.brokers.Topics(ctx)
	}
	topics, err := znodes.Topics(ctx, c.zk)
	if err == nil && len(topics) == 0 {
		_, err = znodes.Brokers(ctx, c.zk)
	}
	return topics, err
}
