package kafkamember

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

var errFilter = errors.New("the topic filter failed")

// view is the metadata that a member joins on. A change calls for a rebalance.
type view struct {
	sub *group.Subscription
	// streams has the stream count of each topic that sub covers.
	streams map[string]int
	// counts has the number of partitions of those topics and, for the leader,
	// of all topics in the group.
	counts map[string]int
}

func (v view) topics() []string { return slices.Sorted(maps.Keys(v.streams)) }

func (v view) partitions() (total int) {
	for _, count := range v.counts {
		total += count
	}
	return total
}

// look reads the metadata of the topics that sub covers, and of others.
func (m *Member) look(ctx context.Context, sub *group.Subscription, others []string) (view, *broker.Metadata, error) {
	var names []string // nil means all
	if sub.Pattern == group.Static {
		names = slices.AppendSeq(append([]string{}, others...), maps.Keys(sub.Streams))
		slices.Sort(names)
		names = slices.Compact(names)
	}
	meta, err := m.cluster.Metadata(ctx, names)
	if err != nil {
		return view{}, nil, err
	}
	existing := slices.AppendSeq(slices.Collect(maps.Keys(meta.Partitions)), maps.Keys(meta.Errors))
	streams, err := topicfilter.Expand(*sub, existing, m.opts.ExcludeInternal)
	if err != nil {
		return view{}, nil, fmt.Errorf("%w: %w", errFilter, err)
	}
	v := view{sub: sub, streams: streams, counts: map[string]int{}}
	for _, topic := range append(v.topics(), others...) {
		if meta.Errors[topic] == nil {
			v.counts[topic] = len(meta.Partitions[topic])
		}
	}
	return v, meta, nil
}

// refusal returns the error of a covered topic that cannot be read as things are.
func (v view) refusal(meta *broker.Metadata) error {
	for _, topic := range v.topics() {
		if err := meta.Errors[topic]; err != nil && hopeless(err) {
			return err
		}
	}
	return nil
}

// absence names a covered topic that does not exist.
func (v view) absence() error {
	for _, topic := range v.topics() {
		if count, described := v.counts[topic]; described && count == 0 {
			return fmt.Errorf("topic %s does not exist; waiting for it", topic)
		}
	}
	return nil
}

// survey brings the baseline up to date with a view.
func (m *Member) survey(v view) baseline {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := baseline{}
	for topic := range v.streams {
		count, described := v.counts[topic]
		old, known := m.baseline[topic]
		switch {
		case known && described:
			next[topic] = min(old, int32(count)) // fewer means that it was deleted
		case known:
			next[topic] = old
		case v.sub == m.surveyed && v.sub.Pattern != group.Static:
			next[topic] = 0 // it has appeared under a running wildcard
		case described:
			next[topic] = int32(count)
		}
	}
	m.baseline, m.surveyed = next, v.sub
	return maps.Clone(next)
}

// watch revokes a generation when the metadata that it rests on has changed.
func (m *Member) watch(g *generation) {
	trouble := m.newTrouble("read the topics of")
	watched := slices.Collect(maps.Keys(g.view.counts))
	for retry.Sleep(g.open, m.opts.MetadataInterval) {
		now, meta, err := m.look(g.open, g.view.sub, watched)
		if g.revoked() {
			return
		}
		if err == nil {
			if topic, changed := g.view.differs(now); changed {
				m.revoke(g, "the partitions of "+topic+" have changed")
				return
			}
			err = cmp.Or(now.refusal(meta), now.absence())
		}
		if err != nil {
			trouble.note(err)
		} else {
			trouble.clear()
		}
	}
}

// differs names a topic that has appeared, gone or changed in size.
func (v view) differs(now view) (string, bool) {
	for topic, count := range now.counts {
		if count != v.counts[topic] {
			return topic, true
		}
	}
	return "", false
}
