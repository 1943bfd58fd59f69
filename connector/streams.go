package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// ErrStreamsExist refuses a second creation of streams, as the JVM's
// MessageStreamsExistException does.
var ErrStreamsExist = errors.New("this connector already has its streams: ask for all topics in one call, or create another connector")

// startWait bounds how long stream creation waits for starting offsets.
const startWait = 5 * time.Second

// CreateMessageStreams joins the group and returns, for each topic, as many
// streams as asked for. Every stream must be read. A topic that does not exist
// yet is waited for.
//
// It returns when the member is registered and knows where to start in those
// of its partitions that are free, so that even with auto.offset.reset=largest
// a message produced afterwards is delivered. It waits at most 5 s for that, and
// not for partitions that another member has yet to release. The context bounds
// only this call. After an error it may be called again.
func (c *ZookeeperConsumerConnector) CreateMessageStreams(ctx context.Context, topicCounts map[string]int) (map[string][]*stream.KafkaStream, error) {
	sub, err := staticSubscription(topicCounts)
	if err != nil {
		return nil, err
	}
	set := c.newStreamSet(sub.Streams)
	if err := c.start(ctx, sub, set); err != nil {
		return nil, err
	}
	streams := make(map[string][]*stream.KafkaStream, len(topicCounts))
	for topic := range sub.Streams {
		streams[topic] = set.public(topic)
	}
	return streams, nil
}

// CreateMessageStreamsByFilter is CreateMessageStreams for all topics that the
// filter chooses, now or later. The topics share the count streams.
func (c *ZookeeperConsumerConnector) CreateMessageStreamsByFilter(ctx context.Context, filter stream.TopicFilter, count int) ([]*stream.KafkaStream, error) {
	sub, err := filterSubscription(filter, count)
	if err != nil {
		return nil, err
	}
	set := c.newStreamSet(map[string]int{anyTopic: count})
	if err := c.start(ctx, sub, set); err != nil {
		return nil, err
	}
	return set.public(anyTopic), nil
}

// join asks the loop to enter the group, or to change the subscription.
type join struct {
	ctx    context.Context
	sub    group.Subscription
	result chan error
}

func (c *ZookeeperConsumerConnector) start(ctx context.Context, sub group.Subscription, set *streamSet) error {
	if err := c.adopt(set); err != nil {
		return err
	}
	if err := c.join(ctx, sub); err != nil {
		c.mu.Lock()
		c.streams = nil
		c.mu.Unlock()
		return err
	}
	c.measureStreams(set)
	c.awaitStart(ctx)
	return nil
}

func (c *ZookeeperConsumerConnector) adopt(set *streamSet) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.running.Err() != nil:
		return stream.ErrClosed
	case c.streams != nil:
		return ErrStreamsExist
	}
	c.streams = set
	return nil
}

func (c *ZookeeperConsumerConnector) join(ctx context.Context, sub group.Subscription) error {
	request := join{ctx: ctx, sub: sub, result: make(chan error, 1)}
	select {
	case c.joins <- request:
		err := <-request.result
		if err != nil && c.running.Err() != nil {
			return stream.ErrClosed
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-c.running.Done():
		return stream.ErrClosed
	}
}

func (c *ZookeeperConsumerConnector) awaitStart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	for !c.started() {
		select {
		case <-c.progress:
		case <-ctx.Done():
			return
		case <-c.running.Done():
			return
		}
	}
}

func (c *ZookeeperConsumerConnector) started() bool {
	c.mu.Lock()
	served := c.view.served
	c.mu.Unlock()
	return served && !slices.ContainsFunc(c.holdings.live(), func(h *holding) bool {
		return h.State().Starting
	})
}

// anyTopic is the key of streams that all topics share.
const anyTopic = ""

// streamSet is a connector's streams, by topic. It never changes.
type streamSet struct{ queues map[string][]*queue.Queue }

func (c *ZookeeperConsumerConnector) newStreamSet(counts map[string]int) *streamSet {
	set := &streamSet{queues: make(map[string][]*queue.Queue, len(counts))}
	opts := c.queueOptions()
	for topic, count := range counts {
		for range count {
			set.queues[topic] = append(set.queues[topic], queue.New(opts))
		}
	}
	return set
}

func (c *ZookeeperConsumerConnector) streamSet() *streamSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams
}

func (s *streamSet) public(topic string) []*stream.KafkaStream {
	streams := make([]*stream.KafkaStream, len(s.queues[topic]))
	for i, q := range s.queues[topic] {
		streams[i] = (*stream.KafkaStream)(q)
	}
	return streams
}

// route returns the stream that reads a claim.
func (s *streamSet) route(claim *group.Claim) (*queue.Queue, error) {
	queues, ok := s.queues[claim.Topic]
	if !ok {
		queues = s.queues[anyTopic]
	}
	if claim.Stream >= len(queues) {
		return nil, fmt.Errorf("the group gave %v to stream %d, which this member does not have", claim.TopicPartition, claim.Stream)
	}
	return queues[claim.Stream], nil
}

// all returns every stream, none if s is nil.
func (s *streamSet) all() []*queue.Queue {
	if s == nil {
		return nil
	}
	return slices.Concat(slices.Collect(maps.Values(s.queues))...)
}

func streamName(topic string, n int) string {
	if topic == anyTopic {
		return "stream " + strconv.Itoa(n)
	}
	return fmt.Sprintf("stream %d of topic %s", n, topic)
}

var errLapsed = errors.New("delivery is suspended until the group confirms this member's session: ZooKeeper or the coordinator is slow or out of reach")

// watchStreams reports, once per stall, a stream whose messages stay put for
// longer than a handover would wait for it, and a lease that has lapsed.
func (c *ZookeeperConsumerConnector) watchStreams() {
	period := max(c.settings.ReleaseTimeout, time.Second)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	reported := map[*queue.Queue]queue.Stall{}
	wasLapsed := false
	for {
		select {
		case <-ticker.C:
		case <-c.running.Done():
			return
		}
		set := c.streamSet()
		if set == nil {
			continue
		}
		lapsed := slices.ContainsFunc(c.holdings.live(), func(h *holding) bool { return !h.Claim().Lease().Valid() })
		if lapsed && !wasLapsed {
			c.reporter.report(errLapsed)
		}
		wasLapsed = lapsed
		for topic, queues := range set.queues {
			for n, q := range queues {
				stall := q.Stalled()
				if stall != queue.Flowing && stall != reported[q] {
					c.reporter.report(c.stallError(streamName(topic, n), stall, period))
				}
				reported[q] = stall
			}
		}
	}
}

func (c *ZookeeperConsumerConnector) stallError(name string, stall queue.Stall, period time.Duration) error {
	if stall == queue.Unacked {
		return fmt.Errorf("%s has delivered nothing for %v, because %d messages (ack.max.pending) wait behind one that is not acked: ack every message, or raise the limit",
			name, period, c.settings.AckMaxPending)
	}
	return fmt.Errorf("%s has messages but was not read for %v: read every stream, each from its own goroutine", name, period)
}
