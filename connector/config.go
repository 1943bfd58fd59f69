package connector

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Config holds a consumer's properties, under the names that the JVM consumer
// gives them, and in its fields what a file cannot hold. docs/configuration.md
// lists the properties.
//
// The zero Config is empty and ready to use, and a copy made by assignment is
// independent of the original. A Config must not be changed while another
// goroutine uses it. Printing or logging one never shows a secret.
type Config struct {
	// Logger receives the connector's log. Nil discards it.
	Logger *slog.Logger
	// Metrics receives the metrics in docs/metrics.md. Connectors may share one.
	Metrics metrics.Registry
	// OnError is told of trouble that the connector goes on through, such as an
	// expired session, a failed commit, a blocked claim or a reset offset. Each
	// error is a [*Problem], in which errors.As finds the cause, such as an
	// [*OffsetResetError]. Trouble that lasts is told again every 10 s or so. Calls
	// come in order, on a goroutine that holds nothing up, and may call any method.
	OnError func(error)
	// Dial, if set, opens every connection to ZooKeeper, the brokers and an OAuth
	// token endpoint, for example through a tunnel. TLS and SASL run on top of
	// what it returns.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// TLS, if set, secures the connections to the brokers in place of the ssl.*
	// properties. security.protocol must be SSL or SASL_SSL. Create copies it, and
	// an empty ServerName stands for each broker's host.
	TLS *tls.Config
	// TokenSource, if set, gives the token for sasl.mechanism=OAUTHBEARER, which is
	// how a cloud's login plugs in. It is called for each login on each connection,
	// from several goroutines, so it should keep a token while that is good. Its
	// error fails Create; later ones are reported, and it is called again.
	TokenSource func(ctx context.Context) (string, error)

	// StartAt, if set, gives starting offsets from the application's own store.
	// It runs when partitions are claimed, before OnAssigned. A partition that it
	// leaves out starts at the group's stored offset. After an error nothing is
	// read from those partitions: it is reported, and StartAt is called again.
	// With auto-commit on, an offset in a log that has since been replaced is
	// noticed and reported, as the group's own would be.
	StartAt func(ctx context.Context, partitions []stream.TopicPartition) (stream.Offsets, error)

	// The next four are the rebalance listener. Each gets only the partitions
	// that come or go, in order, and never none. They run one at a time, on a
	// goroutine of the connector's, while the other partitions go on delivering.
	// They may call any method of the connector and a stream's Commit, but must
	// not read a stream. Shutdown or Abort called from one takes 2 s.

	// OnAssigned runs when partitions are claimed, before their first delivery,
	// which is the place to Seek. The first call may come before stream creation
	// returns. The member does not rebalance until it returns. Its context ends
	// at shutdown.
	OnAssigned func(context.Context, []stream.TopicPartition)
	// OnRevoking runs when the delivery of partitions has stopped, before the wait
	// for their messages in hand, so that a batching sink can flush and ack them.
	OnRevoking func(context.Context, []stream.TopicPartition)
	// OnRevoked runs before partitions are released, at Shutdown too. Their
	// delivery has stopped, and the wait for their messages is over. It may
	// commit, though no commit covers a message that the wait gave up on. Its
	// context ends after rebalance.release.timeout.ms (at least 1 s), when the
	// handover goes on without it.
	OnRevoked func(context.Context, []stream.TopicPartition)
	// OnLost runs in place of OnRevoked for partitions that are already gone:
	// after an expired session, a deleted owner node or Abort. Another member may
	// be reading them, and commits for them are refused. Its context ends at shutdown.
	OnLost func(context.Context, []stream.TopicPartition)

	props config.Props
}

// NewConfig returns a Config with zookeeper.connect and group.id set. An empty
// argument sets nothing. Create checks both.
func NewConfig(zookeeperConnect, groupID string) *Config {
	c := new(Config)
	if zookeeperConnect != "" {
		c.props = c.props.With("zookeeper.connect", zookeeperConnect)
	}
	if groupID != "" {
		c.props = c.props.With("group.id", groupID)
	}
	return c
}

// A LoadOption changes how LoadConfig and ReadConfig read properties.
type LoadOption func(*loadOptions)

type loadOptions struct{ prefix string }

// WithPrefix keeps only the keys that begin with prefix, such as "kafka.", and
// takes the prefix off them. It is an error if no key begins with it.
func WithPrefix(prefix string) LoadOption {
	return func(o *loadOptions) { o.prefix = prefix }
}

func collectLoadOptions(options []LoadOption) (o loadOptions) {
	for _, apply := range options {
		apply(&o)
	}
	return o
}

// LoadConfig reads a Java properties file of at most 1 MiB. It checks only the
// syntax, so that Set can still complete or correct what the file says; Create
// checks the values, and names the line of each bad one.
func LoadConfig(path string, options ...LoadOption) (*Config, error) {
	props, err := config.Load(path, collectLoadOptions(options).prefix)
	if err != nil {
		return nil, err
	}
	return &Config{props: props}, nil
}

// ReadConfig is LoadConfig for properties that are not in a file.
func ReadConfig(r io.Reader, options ...LoadOption) (*Config, error) {
	props, err := config.Read(r, "", collectLoadOptions(options).prefix)
	if err != nil {
		return nil, err
	}
	return &Config{props: props}, nil
}

// Set sets a property, without the white space around its value. A value that
// the property can never have is an error and changes nothing. An unknown key
// is kept for Get, and has no other effect. Where a setting has two names, such
// as auto.commit.enable and enable.auto.commit, Set overrides both.
func (c *Config) Set(key, value string) error {
	if err := config.Check(key, value); err != nil {
		return err
	}
	c.props = c.props.With(key, value)
	return nil
}

// Get returns the value that was set or loaded for key, and whether there is
// one. It does not return defaults.
func (c *Config) Get(key string) (value string, ok bool) { return c.props.Get(key) }

// All yields every key that was set or loaded, with its value. Unlike String,
// it includes secrets and unknown keys.
func (c *Config) All() iter.Seq2[string, string] { return c.props.All() }

// String lists the known properties that are set, with secrets hidden.
func (c Config) String() string { return c.props.String() }

// LogValue makes log/slog print what String returns.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

func (c *Config) resolve() (config.Settings, []config.Warning, error) {
	if c == nil {
		return config.Settings{}, nil, errors.New("the Config is nil: make one with LoadConfig or NewConfig")
	}
	return config.ResolveWith(c.props, config.Hooks{Dial: c.Dial, TLS: c.TLS, Token: c.TokenSource})
}
