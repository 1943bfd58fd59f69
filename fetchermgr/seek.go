package fetchermgr

import (
	"cmp"
	"errors"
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
	for _, p := range parts {
		to, found := offsets[p.TopicPartition]
		reset := false
		m.mu.Lock()
		switch {
		case p.dead() || f.ctx.Err() != nil:
		case !found:
			m.lose(p, cmp.Or(err, errNoOffset))
		case to == p.offset:
			// It was refused a moment ago, so a reset could go round in circles.
			p.seek = 0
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
