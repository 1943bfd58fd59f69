package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

type topicsFlags struct {
	clusterFlags
	list, create, ifNotExists, asJSON bool
	topic                             znodes.NewTopic
	config                            []string
}

func newTopicsCommand() *cobra.Command {
	var f topicsFlags
	cmd := &cobra.Command{
		Use:   "topics",
		Short: "List topics, or create one",
		Example: `  zkconsumer topics --zookeeper zk1:2181 --list
  zkconsumer topics --zookeeper zk1:2181 --create --topic orders --partitions 12 --replication-factor 2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd)
	f.registerBootstrap(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.list, "list", false, "list the topics")
	flags.BoolVar(&f.create, "create", false, "create a topic and wait until its partitions have leaders")
	flags.StringVar(&f.topic.Name, "topic", "", "the `name` to create, or a regular expression for those to list")
	flags.IntVar(&f.topic.Partitions, "partitions", 1, "number of partitions")
	flags.IntVar(&f.topic.ReplicationFactor, "replication-factor", 1, "number of copies of each partition")
	flags.StringArrayVar(&f.config, "config", nil, "a setting of the new topic, as `key=value`; may be repeated")
	flags.BoolVar(&f.ifNotExists, "if-not-exists", false, "succeed if the topic already exists")
	addJSONFlag(cmd, &f.asJSON)
	f.completeNames(cmd)
	return cmd
}

func (f *topicsFlags) run(cmd *cobra.Command) (err error) {
	action := f.printTopics
	switch {
	case f.list == f.create:
		return errors.New("give exactly one of --list and --create")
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

func (f *topicsFlags) printTopics(ctx context.Context, out io.Writer, c *connection) error {
	topics, err := c.topics(ctx)
	if err == nil && f.topic.Name != "" {
		topics, err = chooseTopics(topics, wildcard(f.topic.Name, false), false)
	}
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

// parsePairs reads the key=value arguments of a flag. A key alone has an empty value.
func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); key == "" {
			return nil, fmt.Errorf("%s wants key=value, and one has no key", flag)
		}
		values[key] = value
	}
	return values, nil
}
