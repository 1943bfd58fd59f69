package kafkamember

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// troubledInterval is the longest between two looks at a topic that has a fault.
const troubledInterval = 5 * time.Second

var errFilter = errors.New("the topic filter failed")

// view is the metadata that a member joins on. A change calls for a rebalance.
type view struct {
	sub *group.Subscription
	// streams has the stream count of each topic that sub covers.
	streams map[string]int
	// counts has the number of partitions of those topics and, for the leader,
	// of all topics in the group. It lacks those that were not described.
	counts map[string]int
	// ids has the topics' ids, from Kafka 2.8 on.
	ids map[string][16]byte
	// fault is why a covered topic cannot be read, a permanent cause if there is one.
	fault error
}

func (v view) topics() []string { return slices.Sorted(maps.Keys(v.streams)) }

// differs names a topic that has appeared, gone or changed in size.
func (v view) differs(now view) (string, bool) {
	for topic, count := range now.counts {
		if count != v.counts[topic] {
			return topic, true
		}
	}
	return "", false
}

// readTopics reads the metadata of the topics that sub covers, and of others.
func (m *Member) readTopics(ctx context.Context, sub *group.Subscription, others []string) (view, error) {
	var names []string // nil means all
	if sub.Pattern == group.Static {
		names = slices.AppendSeq(append([]string{}, others...), maps.Keys(sub.Streams))
		slices.Sort(names)
		names = slices.Compact(names)
	}
	meta, err := m.cluster.Metadata(ctx, names)
	if err != nil {
		return view{}, err
	}
	existing := slices.AppendSeq(slices.Collect(maps.Keys(meta.Partitions)), maps.Keys(meta.Errors))
	streams, err := m.expand(ctx, *sub, existing)
	if ctx.Err() != nil {
		return view{}, context.Cause(ctx)
	} else if err != nil {
		return view{}, fmt.Errorf("%w: %w", errFilter, err)
	}
	v := view{sub: sub, streams: streams, counts: map[string]int{}, ids: meta.TopicIDs}
	for _, topic := range append(v.topics(), others...) {
		if meta.Errors[topic] == nil {
			v.counts[topic] = len(meta.Partitions[topic])
		}
	}
	for _, topic := range v.topics() {
		switch err := meta.Errors[topic]; {
		case permanent(err) && !permanent(v.fault):
			v.fault = err
		case v.fault == nil && v.counts[topic] == 0:
			v.fault = cmp.Or(err, fmt.Errorf("topic %s does not exist; waiting for it", topic))
		}
	}
	return v, nil
}

// expand matches each name once, however often the topics are looked at.
func (m *Member) expand(ctx context.Context, sub group.Subscription, topics []string) (map[string]int, error) {
	select {
	case matcher := <-m.matcher:
		defer func() { m.matcher <- matcher }()
		defer matcher.Forget()
		return matcher.Expand(ctx, sub, topics, m.opts.ExcludeInternal)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// watchTopics starts a rebalance when the metadata that the generation rests on
// has changed, and reports topics that cannot be read.
func (m *Member) watchTopics(ctx context.Context) {
	looked := time.Now()
	for retry.Sleep(ctx, min(m.opts.MetadataInterval, troubledInterval)) {
		m.mu.Lock()
		g := m.last
		due := m.state.phase == stable && (m.topicTrouble.err != nil || time.Since(looked) >= m.opts.MetadataInterval)
		m.mu.Unlock()
		if !due {
			continue
		}
		looked = time.Now()
		v, err := m.readTopics(ctx, g.view.sub, slices.Collect(maps.Keys(g.view.counts)))
		topic, changed := g.view.differs(v)
		if !changed {
			m.noteTopics(ctx, cmp.Or(err, v.fault), true)
			continue
		}
		m.update(func(now time.Time) {
			if m.last == g && m.state.phase == stable {
				m.state.rebalance(now, "the partitions of "+topic+" have changed")
			}
		})
	}
}

// noteTopics takes the outcome of a look at the topics. Only a second look may
// raise a problem: a topic is often created just after its readers start.
func (m *Member) noteTopics(ctx context.Context, fault error, mayRaise bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || m.state.phase == out {
		return
	}
	now := time.Now()
	if m.topicTrouble.note(now, fault); mayRaise || fault == nil {
		m.events.Problems.Raise(problemPrefix+"topics", m.topicTrouble.problem(now, problem.Topic, "read the topics of", m.opts.GroupID))
	}
}
