package connector

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// ErrNotSubscribed is returned by a Consumer that has no subscription.
var ErrNotSubscribed = errors.New("the consumer is not subscribed: call Subscribe first")

// Listener holds the rebalance callbacks of one subscription. They work as the
// fields of [Config] that have the same names, and any may be nil. The Config's
// StartAt and OnRevoking serve every subscription.
type Listener struct {
	OnAssigned, OnRevoked, OnLost func(context.Context, []stream.TopicPartition)
}

// Consumer is a group member in the subscribe-and-poll style: a connector with
// one stream, under either membership. Unlike Kafka's Java consumer it stays in
// the group and rebalances between polls, and calls its listener on a goroutine
// other than the one that polls.
//
// Subscribe, Unsubscribe and Poll are for one goroutine at a time, and not for
// callbacks; a second gets [stream.ErrConcurrentUse]. The other methods may be
// called from anywhere. Those that it shares with the connector work as there.
type Consumer struct {
	cfg      Config
	fallback Listener
	listener atomic.Pointer[Listener]
	busy     atomic.Bool
	poller   atomic.Uint64 // the goroutine that got the last batch

	mu     sync.Mutex
	closed bool
	member *ZookeeperConsumerConnector // nil while there is no subscription
}

// NewConsumer checks the configuration. It connects at the first Subscribe.
func NewConsumer(cfg *Config) (*Consumer, error) {
	if _, _, err := cfg.resolve(); err != nil {
		return nil, err
	}
	c := &Consumer{cfg: *cfg, fallback: Listener{cfg.OnAssigned, cfg.OnRevoked, cfg.OnLost}}
	forward := func(pick func(*Listener) callback) callback {
		return func(ctx context.Context, partitions []stream.TopicPartition) {
			if f := pick(c.listener.Load()); f != nil {
				f(ctx, partitions)
			}
		}
	}
	c.cfg.OnAssigned = forward(func(l *Listener) callback { return l.OnAssigned })
	c.cfg.OnRevoked = forward(func(l *Listener) callback { return l.OnRevoked })
	c.cfg.OnLost = forward(func(l *Listener) callback { return l.OnLost })
	return c, nil
}

// Subscribe joins the group, or replaces the subscription. Like Poll, it
// finishes the last batch. Topics that it leaves are handed over before it
// returns, and what was buffered for them is dropped. An empty list
// unsubscribes. A nil listener means the callbacks of the Config.
func (c *Consumer) Subscribe(ctx context.Context, topics []string, listener *Listener) error {
	if len(topics) == 0 {
		return c.Unsubscribe(ctx)
	}
	counts := make(map[string]int, len(topics))
	for _, topic := range topics {
		counts[topic] = 1
	}
	sub, err := staticSubscription(counts)
	if err != nil {
		return err
	}
	return c.subscribe(ctx, sub, listener)
}

// SubscribeByFilter is Subscribe for all topics that the filter chooses, now or later.
func (c *Consumer) SubscribeByFilter(ctx context.Context, filter stream.TopicFilter, listener *Listener) error {
	sub, err := filterSubscription(filter, 1)
	if err != nil {
		return err
	}
	return c.subscribe(ctx, sub, listener)
}

func (c *Consumer) subscribe(ctx context.Context, sub group.Subscription, listener *Listener) error {
	if err := c.enter(ctx); err != nil {
		return err
	}
	defer c.busy.Store(false)
	if err := ctx.Err(); err != nil {
		return err
	}
	chosen := c.fallback
	if listener != nil {
		chosen = *listener
	}
	c.listener.Store(&chosen)
	member, err := c.current()
	switch {
	case err == nil:
		onlyQueue(member).Finish()
		if err := member.join(ctx, sub); err != nil {
			return err
		}
		member.awaitStart(ctx)
		return nil
	case errors.Is(err, ErrNotSubscribed):
		return c.connect(ctx, sub)
	default:
		return err
	}
}

func (c *Consumer) connect(ctx context.Context, sub group.Subscription) error {
	member, err := Create(ctx, &c.cfg)
	if err != nil {
		return err
	}
	if err = c.keep(member); err == nil { // before joining, for OnAssigned may seek
		err = member.start(ctx, sub, member.newStreamSet(map[string]int{anyTopic: 1}))
	}
	if err != nil {
		member.Abort()
		c.drop()
	}
	return err
}

// Poll waits up to timeout for a message, and returns those that are ready, at
// most max.poll.records. When the time passes it returns none and no error. In
// the default ack mode it finishes the batch before. An error is as from a
// stream's NextBatch.
func (c *Consumer) Poll(ctx context.Context, timeout time.Duration) ([]stream.Message, error) {
	if timeout < 0 {
		return nil, fmt.Errorf("the timeout of Poll must not be negative, but is %v", timeout)
	}
	if err := c.enter(ctx); err != nil {
		return nil, err
	}
	defer c.busy.Store(false)
	member, err := c.current()
	if err != nil {
		return nil, err
	}
	q := onlyQueue(member)
	q.SetTimeout(timeout)
	batch, err := (*stream.KafkaStream)(q).NextBatch(ctx, member.settings.MaxPollRecords)
	if len(batch) > 0 && member.settings.AckMode == config.AckNext {
		c.poller.Store(goroutineID())
	}
	if errors.Is(err, stream.ErrTimeout) {
		return nil, nil
	}
	return batch, err
}

// CommitPolled stores all that Poll has returned or, with ack.mode=manual, all
// that is acked. It is the connector's CommitOffsets.
func (c *Consumer) CommitPolled(ctx context.Context) (stream.Offsets, error) {
	member, err := c.current()
	if err != nil {
		return nil, err
	}
	return member.CommitOffsets(ctx)
}

// CommitPositions stores the given positions, and nothing if there are none. It
// is the connector's Commit.
func (c *Consumer) CommitPositions(ctx context.Context, positions []stream.Position) (stream.Offsets, error) {
	member, err := c.current()
	if err != nil {
		return nil, err
	}
	return member.Commit(ctx, positions...)
}

// Commit is CommitPolled if positions is nil, and otherwise CommitPositions.
//
// Deprecated: Commit(ctx, succeeded...) commits everything when nothing has
// succeeded and the slice is nil. Call CommitPolled or CommitPositions.
func (c *Consumer) Commit(ctx context.Context, positions ...stream.Position) (stream.Offsets, error) {
	if positions == nil {
		return c.CommitPolled(ctx)
	}
	return c.CommitPositions(ctx, positions)
}

// Committed reads stored offsets.
func (c *Consumer) Committed(ctx context.Context, partitions ...stream.TopicPartition) (stream.Offsets, error) {
	member, err := c.current()
	if err != nil {
		return nil, err
	}
	return member.Committed(ctx, partitions...)
}

// Seek moves the position in a partition that the consumer holds.
func (c *Consumer) Seek(partition stream.TopicPartition, offset int64) error {
	return c.with(func(member *ZookeeperConsumerConnector) error { return member.Seek(partition, offset) })
}

// SeekToTime moves the position to the first message from t on.
func (c *Consumer) SeekToTime(ctx context.Context, partition stream.TopicPartition, t time.Time) error {
	return c.with(func(member *ZookeeperConsumerConnector) error { return member.SeekToTime(ctx, partition, t) })
}

// Skip gives up the message that holds a partition up.
func (c *Consumer) Skip(partition stream.TopicPartition, offset int64) error {
	return c.with(func(member *ZookeeperConsumerConnector) error { return member.Skip(partition, offset) })
}

// Pause stops delivery from partitions that the consumer holds.
func (c *Consumer) Pause(partitions ...stream.TopicPartition) error {
	return c.with(func(member *ZookeeperConsumerConnector) error { return member.Pause(partitions...) })
}

// Resume lets paused partitions go on.
func (c *Consumer) Resume(partitions ...stream.TopicPartition) error {
	return c.with(func(member *ZookeeperConsumerConnector) error { return member.Resume(partitions...) })
}

// Status returns the consumer's present state, which is idle without a subscription.
func (c *Consumer) Status() Status {
	switch member, err := c.current(); {
	case err == nil:
		return member.Status()
	case errors.Is(err, ErrNotSubscribed):
		return Status{State: StateIdle}
	default:
		return Status{State: StateClosed}
	}
}

// Healthy returns nil while the consumer can read all of its assignment.
func (c *Consumer) Healthy() error { return c.Status().healthy() }

// Alive returns an error only for what a restart of the process may mend.
func (c *Consumer) Alive() error { return c.Status().alive() }

// Unsubscribe leaves the group as Close does, but Subscribe may follow.
func (c *Consumer) Unsubscribe(ctx context.Context) error {
	if err := c.enter(ctx); err != nil {
		return err
	}
	defer c.busy.Store(false)
	err := c.with(func(member *ZookeeperConsumerConnector) error { return leaveAsReader(ctx, member) })
	if errors.Is(err, ErrNotSubscribed) {
		return nil
	}
	c.drop()
	return err
}

// Close leaves the group as the connector's Shutdown does, and ends a Poll that
// is waiting. It does not finish the last batch, since a deferred Close also runs
// after a failure: commit first to have that batch count as done.
//
// Called from another goroutine than the one that polled, it first waits for
// that one to commit, poll or close, at most rebalance.release.timeout.ms. If it
// stops waiting, OnError hears of that, and the batch is delivered again.
func (c *Consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	member := c.member
	c.closed = true
	c.mu.Unlock()
	if member == nil {
		return nil
	}
	if member.settings.AckMode != config.AckNext || c.poller.Load() == goroutineID() {
		return leaveAsReader(ctx, member)
	}
	wait, cancel := context.WithCancel(ctx)
	defer cancel()
	limit := member.settings.ReleaseTimeout
	if _, ok := ctx.Deadline(); !ok {
		limit = min(limit, shutdownWait)
	}
	defer time.AfterFunc(limit, cancel).Stop()
	return member.shutdown(wait)
}

func leaveAsReader(ctx context.Context, member *ZookeeperConsumerConnector) error {
	for _, q := range member.shared().streams.all() {
		q.Abandon()
	}
	return member.Shutdown(ctx)
}

func onlyQueue(member *ZookeeperConsumerConnector) *queue.Queue {
	return member.shared().streams.queues[anyTopic][0]
}

func (c *Consumer) enter(ctx context.Context) error {
	if ctx.Value(callbackKey{}) != nil {
		return fmt.Errorf("a listener may not subscribe, unsubscribe or poll: %w", stream.ErrConcurrentUse)
	}
	if !c.busy.CompareAndSwap(false, true) {
		return fmt.Errorf("a Consumer subscribes and polls from one goroutine at a time: %w", stream.ErrConcurrentUse)
	}
	return nil
}

// current still gives the member while Close runs, for OnRevoked may commit.
func (c *Consumer) current() (*ZookeeperConsumerConnector, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.member != nil:
		return c.member, nil
	case c.closed:
		return nil, stream.ErrClosed
	default:
		return nil, ErrNotSubscribed
	}
}

func (c *Consumer) with(f func(*ZookeeperConsumerConnector) error) error {
	member, err := c.current()
	if err != nil {
		return err
	}
	return f(member)
}

func (c *Consumer) keep(member *ZookeeperConsumerConnector) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return stream.ErrClosed
	}
	c.member = member
	return nil
}

func (c *Consumer) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.member = nil
}
