package connector

import (
	"fmt"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// holding is a claimed partition that is being read.
type holding struct {
	*queue.Partition
	// stored is what this member last read from the store or wrote to it. The
	// committer's turn guards it.
	stored queue.Mark
	// written is the offset of its last commit: stored's, or a higher one that it spared.
	written int64
}

// holdings is the table of partitions being read. Only the loop changes it.
type holdings struct {
	mu   sync.Mutex
	held map[kafka.TopicPartition]*holding
}

func newHoldings() *holdings { return &holdings{held: map[kafka.TopicPartition]*holding{}} }

func (t *holdings) add(h *holding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[h.Claim().TopicPartition] = h
}

func (t *holdings) remove(tp kafka.TopicPartition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.held, tp)
}

// get returns nil for a partition that is not in the table.
func (t *holdings) get(tp kafka.TopicPartition) *holding {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held[tp]
}

// owned is get for the application's calls: it also refuses a lost claim.
func (t *holdings) owned(tp kafka.TopicPartition) (*holding, error) {
	if h := t.get(tp); h != nil && !h.Claim().Lost() {
		return h, nil
	}
	return nil, fmt.Errorf("%v: %w; Status lists those that it does", tp, stream.ErrNotOwner)
}

// live returns the holdings whose claims are not lost, in order.
func (t *holdings) live() []*holding {
	t.mu.Lock()
	defer t.mu.Unlock()
	live := make([]*holding, 0, len(t.held))
	for _, tp := range kafka.Sorted(t.held) {
		if h := t.held[tp]; !h.Claim().Lost() {
			live = append(live, h)
		}
	}
	return live
}

// of returns the holdings of those claims that are being read.
func (t *holdings) of(claims []*group.Claim) []*holding {
	var held []*holding
	for _, claim := range claims {
		if h := t.get(claim.TopicPartition); h != nil {
			held = append(held, h)
		}
	}
	return held
}

func partitionsOf(held []*holding) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(held))
	for i, h := range held {
		partitions[i] = h.Claim().TopicPartition
	}
	return partitions
}
