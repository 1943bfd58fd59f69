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

func (c *ZookeeperConsumerConnector) start(ctx context.Context, sub group.Subscription, set *streamSet) error {
	if err := c.adopt(set); err != nil {
		return err
	}
	if err := c.join(ctx, sub); err != nil {
		c.share(func(s *sharedState) { s.streams = nil })
		return err
	}
	c.measureStreams(set)
	c.awaitStart(ctx)
	return nil
}

func (p *parts) adopt(set *streamSet) (err error) {
	p.share(func(s *sharedState) {
		switch {
		case p.running.Err() != nil:
			err = stream.ErrClosed
		case s.streams != nil:
			err = ErrStreamsExist
		default:
			s.streams = set
		}
	})
	return err
}

func (c *ZookeeperConsumerConnector) join(ctx context.Context, sub group.Subscription) error {
	request := joinRequest{ctx: ctx, sub: sub, result: make(chan error, 1)}
	select {
	case c.loop.joins <- request:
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

func (p *parts) awaitStart(ctx context.Context) {
	ctx, cancel := either(ctx, p.running)
	defer cancel()
	ctx, cancelTimer := context.WithTimeout(ctx, startWait)
	defer cancelTimer()
	for waiting := true; waiting && !p.started(); {
		waiting = p.progress.Wait(ctx)
	}
}

// started reads the state on both sides of the partitions, which a rebalance may
// bring or take away meanwhile.
func (p *parts) started() bool {
	opened := func() bool { s := p.shared(); return s.served && s.opened }
	before := opened()
	starting := slices.ContainsFunc(p.owned.live(), func(o *owned) bool { return o.State().Starting })
	return before && !starting && opened()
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
