// Package config owns the table of properties and turns what a user has set
// into typed Settings.
//
// Resolving reports every problem at once, each with its file, line and key.
// It never applies a key that the JVM consumer would have taken for unknown,
// unless the table names it. No secret, and no value of an unknown key, appears
// in an error, a warning or any formatting of this package's types.
package config

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
)

// AckMode says when a message is done.
type AckMode int

// The values of ack.mode.
const (
	AckNext AckMode = iota
	AckManual
	AckDelivery
)

// Settings are the resolved properties. Where an old and a modern property
// mean the same, one field holds the result.
type Settings struct {
	GroupID    string // empty only from ResolveWithoutGroup
	ClientID   string
	ConsumerID string // without the group's prefix; empty means generate one

	// KafkaMembership is group.membership=kafka: ZooKeeper is not used at all.
	KafkaMembership bool
	// Assignors are the coordinator's protocols, in the user's order. Strategy is
	// the first that a ZooKeeper group has, or else range.
	Assignors       []string
	Strategy        assign.Strategy
	Dialect         assign.Dialect
	ExcludeInternal bool

	RebalanceBackoff    time.Duration
	RebalanceMaxRetries int
	ReleaseTimeout      time.Duration
	StuckTimeout        time.Duration // 0 is off

	// These apply under KafkaMembership, and hold their defaults otherwise.
	BootstrapServers  []string // host:port
	InstanceID        string   // group.instance.id
	SessionTimeout    time.Duration
	SessionTimeoutSet bool // by the user
	HeartbeatInterval time.Duration
	RebalanceTimeout  time.Duration // max.poll.interval.ms
	MetadataMaxAge    time.Duration

	ZKConnect        string // empty under KafkaMembership
	ZKSessionTimeout time.Duration
	ZKConnectTimeout time.Duration

	BrokerVersion string // empty means detect
	Listener      string // empty means the first with the SecurityProtocol
	Rack          string
	SocketTimeout time.Duration
	ReceiveBuffer int // 0 leaves it to the system

	FetchPartitionBytes  int // fetch.message.max.bytes
	FetchMinBytes        int
	FetchWait            time.Duration
	MaxDecompressedBytes int
	Fetchers             int
	buffers              buffers
	fetchWaitSet         bool
	leadersMaxAge        time.Duration // metadata.max.age.ms if it is set
	QueuedChunks         int
	QueueSizeSet         bool // by the user
	RefreshLeaderBackoff time.Duration
	ReadCommitted        bool

	ConsumerTimeout time.Duration // negative waits for ever
	MaxPollRecords  int
	AckMode         AckMode
	AckMaxPending   int

	AutoCommit         bool
	AutoCommitInterval time.Duration
	// ResetTo is kafka.Earliest, kafka.Latest, or 0 for none. A ResetAge above 0
	// overrides it with the first message that is no older.
	ResetTo  int64
	ResetAge time.Duration
	// KafkaOffsets is offsets.storage=kafka, which KafkaMembership implies.
	KafkaOffsets bool
	// DualCommit is true only if offsets go to both stores.
	DualCommit           bool
	OffsetsBackoff       time.Duration
	OffsetsTimeout       time.Duration
	OffsetsCommitRetries int

	CSVDir      string // empty unless the CSV reporter is on
	CSVInterval time.Duration

	// SecurityProtocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	SecurityProtocol string

	// Dial is the application's dialer, or nil. No property sets it.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)

	sasl             hidden[saslLogin]
	zkDigest         hidden[string]
	zkSecureACL      bool
	brokerTLS, zkTLS hidden[*tlsSource]
	ownTLS           hidden[*tls.Config]
}

// hidden keeps a value where reflection, and so fmt and slog, cannot reach it.
type hidden[T any] func() T

func hide[T any](v T) hidden[T] { return func() T { return v } }

func (h hidden[T]) get() (v T) {
	if h != nil {
		v = h()
	}
	return v
}
