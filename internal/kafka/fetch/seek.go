package fetch

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

func (f *fetcher) addSeeker(p *partition) {
	f.seekers = append(f.seekers, p)
	f.seekWake.send()
}

// seek looks up the ends of logs. Each fetcher does so for its own partitions,
// so that a silent broker holds up no others.
func (f *fetcher) seek() {
	for f.seekWake.wait(f.ctx) {
		byEnd := map[int64][]*partition{}
		f.m.mu.Lock()
		for _, p := range living(f.seekers) {
			byEnd[p.seek] = append(byEnd[p.seek], p)
		}
		f.seekers, f.seeking = nil, time.Now()
		f.m.mu.Unlock()
		for end, parts := range byEnd {
			f.seekTo(end, parts)
		}
		f.m.mu.Lock()
		f.seeking = time.Time{}
		f.m.mu.Unlock()
	}
}

func (f *fetcher) seekTo(end int64, parts []*partition) {
	m := f.m
	names := make([]kafka.TopicPartition, len(parts))
	for i, p := range parts {
		names[i] = p.TopicPartition
	}
	offsets, err := m.cluster.ListOffsets(f.ctx, names, end, m.isolation())
	var starts, ends map[kafka.TopicPartition]int64
	if err == nil && slices.ContainsFunc(parts, func(p *partition) bool { return p.offset >= 0 }) {
		if starts, err = m.cluster.ListOffsets(f.ctx, names, kafka.Earliest, broker.ReadUncommitted); err == nil {
			ends, err = m.cluster.ListOffsets(f.ctx, names, kafka.Latest, broker.ReadUncommitted)
		}
	}
	for _, p := range parts {
		to, found := offsets[p.TopicPartition]
		reset := false
		m.mu.Lock()
		switch {
		case p.dead() || f.ctx.Err() != nil:
		case !found || p.offset >= 0 && err != nil:
			m.lose(p, cmp.Or(err, errNoOffset))
		case p.offset >= starts[p.TopicPartition] && p.offset <= ends[p.TopicPartition]:
			// The broker that refused the offset was no longer the leader.
			p.seek, p.refusedBy = 0, broker.Node{}
			m.lose(p, sarama.ErrOffsetOutOfRange)
		case p.offset >= 0 && p.refusedBy != f.leader:
			// A new leader's end can lag behind its log. So the leader is looked up
			// again, and must itself refuse the offset.
			p.seek, p.refusedBy = 0, f.leader
			m.lose(p, sarama.ErrOffsetOutOfRange)
		default:
			reset = true
			m.forget(p)
		}
		m.mu.Unlock()
		if reset {
			p.sink.Reset(feed.Jump{To: kafka.Position{Offset: to}})
		}
	}
}

var errNoOffset = errors.New("the broker named no offset to start from")

func (m *Manager) isolation() broker.Isolation { return broker.IsolationFor(m.opts.ReadCommitted) }
