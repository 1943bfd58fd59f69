package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// cleanupTimeout bounds a silence during the deletion of a temporary group.
const cleanupTimeout = 10 * time.Second

// memberFlags are the flags of the commands that join a group.
type memberFlags struct {
	clusterFlags
	group     string
	overrides []string
}

func (f *memberFlags) registerMember(cmd *cobra.Command) {
	f.register(cmd)
	f.registerBootstrap(cmd, "broker-list")
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "give up starting after this long; 0 waits for ever. The default limits only the servers' silence"
	flags.StringVar(&f.commandConfig, "consumer.config", "", "consumer properties `file`")
	flags.Lookup("command-config").Usage = "same as --consumer.config"
	flags.StringArrayVar(&f.overrides, "consumer-property", nil, "a consumer property, as `key=value`, that beats the file; may be repeated")
	flags.StringVar(&f.group, "group", "", "the group's `id`; without one, a temporary group is used")
}

// memberProperties is for a command that reads a stream. When a message counts as
// done is its own business, whatever the application that shares the file does.
func (f *memberFlags) memberProperties() (config.Props, error) {
	props, err := f.givenProperties()
	return borrowing(props).With("ack.mode", "next"), err
}

// borrowing is for a command that keeps no bytes of a message that is done.
func borrowing(props config.Props) config.Props {
	if _, given := props.Get("message.buffers"); given {
		return props
	}
	return props.With("message.buffers", "borrowed")
}

// givenProperties returns the file, with the flags of registerMember on top.
func (f *memberFlags) givenProperties() (config.Props, error) {
	if f.zookeeper != "" && f.bootstrap != "" {
		return config.Props{}, errors.New("give --zookeeper or --bootstrap-server, not both: they are different ways to be in a group")
	}
	props, err := f.properties()
	if err != nil {
		return props, err
	}
	overrides, err := parsePairs("--consumer-property", f.overrides)
	if err != nil {
		return props, err
	}
	inFile, _ := props.Get("group.id")
	id := cmp.Or(f.group, overrides["group.id"], inFile)
	for _, other := range []string{overrides["group.id"], inFile} {
		if other != "" && other != id {
			return props, fmt.Errorf("the group ids %q and %q differ: --group, --consumer-property and --consumer.config must agree", id, other)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		props = props.With(key, overrides[key])
	}
	if f.group != "" {
		props = props.With("group.id", f.group)
	}
	if !hasAddress(props) {
		return props, errNoAddress
	}
	return props, nil
}

// member is a command's place in a group, from before it joins until it has left.
type member struct {
	cmd      *cobra.Command
	props    config.Props
	settings config.Settings
	// prefix begins the id of a temporary group. It is empty for a given group.
	prefix string
	// reserved says that the temporary group's node is ours to delete.
	reserved  bool
	connector *connector.ZookeeperConsumerConnector
}

// newMember checks the properties and prints their warnings. It contacts nothing.
func newMember(cmd *cobra.Command, props config.Props, temporaryPrefix string) (*member, error) {
	m := &member{cmd: cmd, props: props}
	if _, given := props.Get("group.id"); !given {
		m.prefix = temporaryPrefix
		m.pickGroup()
	}
	s, warnings, err := config.Resolve(m.props)
	printWarnings(cmd, warnings)
	s.Dial = dialerOf(cmd)
	m.settings = s
	if m.prefix != "" && s.KafkaMembership {
		// Offsets in Kafka would outlast the temporary group.
		for _, key := range []string{"auto.commit.enable", "enable.auto.commit"} {
			if _, given := props.Get(key); given {
				return m, err
			}
		}
		m.props = m.props.With("enable.auto.commit", "false")
	}
	return m, err
}

func (m *member) pickGroup() {
	m.settings.GroupID = m.prefix + strconv.Itoa(rand.IntN(100000))
	m.props = m.props.With("group.id", m.settings.GroupID)
}

// join checks that there is a cluster, lets prepare look at it, and creates the
// connector from cfg. Whatever it returns, the caller must call leave.
func (m *member) join(ctx context.Context, cfg *connector.Config, prepare func(context.Context, *connection) error) error {
	c, err := dial(ctx, &m.settings)
	if err != nil {
		return err
	}
	defer c.close()
	if c.zk != nil {
		if _, err := m.settings.BrokerAddrs(ctx, c.zk); err != nil {
			return err
		}
	}
	if err := prepare(ctx, c); err != nil {
		return err
	}
	if c.zk != nil && m.prefix != "" {
		if err := m.reserve(ctx, c.zk); err != nil {
			return fmt.Errorf("create a temporary group: %w", err)
		}
	}
	if err := m.configure(cfg); err != nil {
		return err
	}
	m.connector, err = connector.Create(ctx, cfg)
	return err
}

// configure gives cfg the member's properties, and has its trouble printed.
func (m *member) configure(cfg *connector.Config) error {
	for key, value := range m.props.AsCode(m.settings.KafkaMembership) {
		if err := cfg.Set(key, value); err != nil {
			return err
		}
	}
	cfg.Dial = m.settings.Dial
	cfg.OnError = func(err error) { warn(m.cmd, err) }
	return nil
}

// reserve creates the temporary group's node, under another id if that one is
// taken, so that leave never deletes somebody else's group.
func (m *member) reserve(ctx context.Context, zk *zksession.Session) error {
	if err := zk.EnsurePath(ctx, znodes.ConsumersPath); err != nil {
		return err
	}
	for {
		err := zk.Create(ctx, znodes.Group(m.settings.GroupID).Root(), nil, zksession.Persistent)
		if !errors.Is(err, zksession.ErrNodeExists) {
			m.reserved = err == nil
			return err
		}
		m.pickGroup()
	}
}

// leave commits what is done, leaves the group, and deletes it if it is temporary.
func (m *member) leave() error {
	ctx := context.WithoutCancel(m.cmd.Context())
	var err error
	if m.connector != nil {
		// A write that still hangs has been warned of. Its lines are not committed
		// and come again, as after any other ending, so that is no failure.
		err = problem.Without(m.connector.Shutdown(ctx), connector.ErrUnfinished)
	}
	if !m.reserved {
		return err
	}
	ctx, cancel := retry.WithSilenceTimeout(ctx, cleanupTimeout)
	defer cancel()
	zk, failure := zksession.Dial(ctx, m.settings.ZooKeeper(nil))
	if failure == nil {
		defer zk.Close()
		failure = deleteIdleGroup(ctx, zk, znodes.Group(m.settings.GroupID))
	}
	if failure != nil {
		warn(m.cmd, fmt.Errorf("the temporary group %s is left behind: %w", m.settings.GroupID, failure))
	}
	return err
}

func deleteIdleGroup(ctx context.Context, zk *zksession.Session, g znodes.Group) error {
	members, err := znodes.Members(ctx, zk, g)
	if err != nil {
		return err
	}
	if len(members) > 0 {
		return fmt.Errorf("group %s has live members, such as %q", g, members[0].ID)
	}
	return zk.DeleteTree(ctx, g.Root())
}

// wildcard is a subscription with one stream, by regular expression.
func wildcard(expr string, exclude bool) group.Subscription {
	sub := group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{expr: 1}}
	if exclude {
		sub.Pattern = group.Blacklist
	}
	return sub
}

// chooseTopics returns those of topics that sub covers.
func chooseTopics(topics []string, sub group.Subscription, excludeInternal bool) ([]string, error) {
	covered, err := topicfilter.Expand(sub, topics, excludeInternal)
	return slices.DeleteFunc(topics, func(topic string) bool { return covered[topic] == 0 }), err
}
