// Package fetchermgr reads a partition from an offset or a time, with no group,
// as Kafka's SimpleConsumer did. It finds the leader, follows it when it moves,
// and verifies and decompresses the messages. It registers nothing and stores no
// offset: the caller keeps its own position.
//
//	client, err := fetchermgr.Open(ctx, connector.NewConfig("zk1:2181", ""))
//	...
//	defer client.Close()
//	first, end, err := client.Bounds(ctx, partition)
//	...
//	for m, err := range client.Read(ctx, partition, first, end) {
//		...
//	}
//
// To share partitions between processes, use package connector.
package fetchermgr

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config/standalone"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/fetch"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

// NoEnd is the end for a [Client.Read] that waits for new messages for ever.
const NoEnd = fetch.NoEnd

// ErrOutOfRange is the cause in a [stream.Error] for an offset that is not in
// the log, or whose log was truncated or created again during the read.
var ErrOutOfRange = feed.ErrOutOfRange

var errNotOpen = errors.New("the Client did not come from Open")

// Client reads the partitions of one cluster. It is safe for concurrent use.
type Client struct {
	cluster   *broker.Cluster
	zookeeper *zksession.Lazy // nil with bootstrap.servers
	opts      feed.Options
	closed    context.Context
	close     context.CancelFunc
}

// Open returns a Client once a broker has answered. It takes the addresses, the
// security settings and the fetch sizes from cfg, which needs no group.id. The
// context bounds only this call. The caller must Close the Client.
func Open(ctx context.Context, cfg *connector.Config) (*Client, error) {
	s, _, err := standalone.Resolve(cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{opts: s.Feed(cfg.Logger)}
	if s.KafkaMembership {
		c.cluster = s.Cluster(cfg.Logger, nil)
	} else {
		c.zookeeper = zksession.NewLazy(s.ZooKeeper(cfg.Logger))
		c.cluster = s.Cluster(cfg.Logger, c.zookeeper.Get)
	}
	c.closed, c.close = context.WithCancel(context.Background())
	if err := c.cluster.Ping(ctx, 0); err != nil {
		c.Close()
		return nil, fmt.Errorf("connect to the brokers: %w", err)
	}
	return c, nil
}

// Close ends all calls and reads, and closes the connections. It may be called twice.
func (c *Client) Close() {
	if c.cluster != nil {
		c.close()
		c.cluster.Close()
	}
	if c.zookeeper != nil {
		c.zookeeper.Close()
	}
}

// Partitions lists a topic's partitions in order. A topic that does not exist
// is an error, and is not created.
func (c *Client) Partitions(ctx context.Context, topic string) ([]stream.TopicPartition, error) {
	if c.cluster == nil {
		return nil, errNotOpen
	}
	numbers, err := c.cluster.Partitions(ctx, topic)
	if err == nil && len(numbers) == 0 {
		err = fmt.Errorf("topic %q does not exist", topic)
	}
	var partitions []stream.TopicPartition
	for _, n := range numbers {
		partitions = append(partitions, stream.TopicPartition{Topic: topic, Partition: n})
	}
	return partitions, err
}

// Bounds returns the partition's first offset, and the offset after its last
// readable message.
func (c *Client) Bounds(ctx context.Context, tp stream.TopicPartition) (first, end int64, err error) {
	if first, err = c.find(ctx, tp, kafka.Earliest); err != nil {
		return 0, 0, err
	}
	end, err = c.find(ctx, tp, kafka.Latest)
	return first, end, err
}

// OffsetAt returns the offset of the first message at or after t, or the log's
// end if there is none. Where messages have no timestamps, and on brokers before
// Kafka 0.10.1, it returns an earlier offset: the start of a log segment.
func (c *Client) OffsetAt(ctx context.Context, tp stream.TopicPartition, t time.Time) (int64, error) {
	return c.find(ctx, tp, max(t.UnixMilli(), 0))
}

func (c *Client) find(ctx context.Context, tp stream.TopicPartition, at int64) (int64, error) {
	if c.cluster == nil {
		return 0, errNotOpen
	}
	offsets, err := c.cluster.ListOffsets(ctx, []kafka.TopicPartition{tp}, at, broker.IsolationFor(c.opts.ReadCommitted))
	return offsets[tp], err
}

// Read yields the partition's messages in order, from offset from up to, but
// without, offset until. It waits for those that are not yet written. Each loop
// fetches on connections of its own, a few fetches ahead of the caller. Keys and
// values stay valid; the messages need no Ack.
//
// A [*stream.Error] names the offset that cannot be read, and ends the sequence.
// Its cause is [stream.ErrCorrupt], [stream.ErrTooLarge] or [ErrOutOfRange]:
// nothing is skipped, and auto.offset.reset does not apply. The end of ctx, and
// Close, end it too, with ctx's error and [stream.ErrClosed]. Any other error says
// that the partition has been out of reach for some seconds; a loop that goes on
// keeps trying.
func (c *Client) Read(ctx context.Context, tp stream.TopicPartition, from, until int64) iter.Seq2[stream.Message, error] {
	return func(yield func(stream.Message, error) bool) {
		if c.cluster == nil {
			yield(stream.Message{}, errNotOpen)
			return
		}
		reading, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(c.closed, stop)()
		for r, err := range fetch.Read(reading, c.cluster, c.opts, tp, from, until) {
			m := stream.Message{
				Topic: tp.Topic, Partition: tp.Partition, Offset: r.Offset,
				Key: r.Key, Value: r.Value, Headers: r.Headers, LogAppendTime: r.LogAppendTime,
			}
			if err != nil {
				err = c.explain(ctx, m, err)
			} else if r.Timestamp >= 0 {
				m.Timestamp = time.UnixMilli(r.Timestamp)
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

func (c *Client) explain(ctx context.Context, m stream.Message, err error) error {
	switch trouble, lasting := errors.AsType[*problem.Problem](err); {
	case lasting:
		return trouble.Err
	case ctx.Err() != nil:
		return ctx.Err()
	case c.closed.Err() != nil:
		return stream.ErrClosed
	default:
		return &stream.Error{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}
	}
}
