package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// watchEvery is how often a mirror looks for what no message would tell it.
const watchEvery = 20 * time.Second

// watchTarget returns an error once the target has lost copies. A writer notices
// that with its next batch, but a quiet partition may never have one.
func (m *member) watchTarget(ctx context.Context) error {
	var before []kafka.TopicPartition
	for retry.Sleep(ctx, watchEvery) {
		short := m.shortOnTarget(ctx)
		for _, tp := range short {
			if slices.Contains(before, tp) { // once could be a new leader that lags
				return fmt.Errorf("the target has lost copies in %s; %w", kafka.Brief(short), errStartOver)
			}
		}
		before = short
	}
	return nil
}

// shortOnTarget returns the partitions that are gone or end below their last copy.
// It leaves out those that it cannot ask about: an outage is the writers' to report.
func (m *member) shortOnTarget(ctx context.Context) (short []kafka.TopicPartition) {
	written := map[kafka.TopicPartition]int64{}
	m.mu.Lock()
	for tp, p := range m.partitions {
		if end := p.written.Load(); end > 0 {
			written[tp] = end
		}
	}
	m.mu.Unlock()
	if len(written) == 0 {
		return nil
	}
	names := kafka.Sorted(written)
	counts, err := m.target.partitionCounts(ctx, topicsIn(names))
	if err != nil {
		return nil
	}
	gone := func(tp kafka.TopicPartition) bool { return int(tp.Partition) >= counts[tp.Topic] }
	ends, _ := m.target.brokers.ListOffsets(ctx, slices.DeleteFunc(slices.Clone(names), gone), kafka.Latest, broker.ReadUncommitted)
	for _, tp := range names {
		if end, known := ends[tp]; gone(tp) || known && end < written[tp] {
			short = append(short, tp)
		}
	}
	return short
}
