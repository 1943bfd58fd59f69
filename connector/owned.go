package connector

import (
	"fmt"
	"slices"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// owned is a claimed partition that is being read. The committer's turn guards its fields.
type owned struct {
	*queue.Partition
	// committed is the point of the last commit or, before any, what the store held.
	committed queue.CommitPoint
	// written is the offset that the last commit wrote. It is above committed's
	// if the store already held a higher one.
	written int64
	// landmark is the one that the store holds.
	landmark kafka.Landmark
}

func (o *owned) name() kafka.TopicPartition { return o.Claim().TopicPartition }

// ownedTable lists the partitions being read. Only the loop changes it.
type ownedTable struct {
	mu     sync.Mutex
	byName map[kafka.TopicPartition]*owned
}

func newOwnedTable() *ownedTable { return &ownedTable{byName: map[kafka.TopicPartition]*owned{}} }

func (t *ownedTable) add(o *owned) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byName[o.name()] = o
}

func (t *ownedTable) remove(tp kafka.TopicPartition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byName, tp)
}

// get returns nil for a partition that is not in the table.
func (t *ownedTable) get(tp kafka.TopicPartition) *owned {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[tp]
}

// require is get for the application's calls: it also refuses a lost claim.
func (t *ownedTable) require(tp kafka.TopicPartition) (*owned, error) {
	if o := t.get(tp); o != nil && !o.Claim().Lost() {
		return o, nil
	}
	return nil, fmt.Errorf("%v: %w; Status lists those that it does", tp, stream.ErrNotOwner)
}

// live returns the partitions whose claims are not lost, in no order.
func (t *ownedTable) live() []*owned {
	t.mu.Lock()
	defer t.mu.Unlock()
	live := make([]*owned, 0, len(t.byName))
	for _, o := range t.byName {
		if !o.Claim().Lost() {
			live = append(live, o)
		}
	}
	return live
}

// of returns the partitions of those claims that are being read.
func (t *ownedTable) of(claims []*group.Claim) []*owned {
	var found []*owned
	for _, claim := range claims {
		if o := t.get(claim.TopicPartition); o != nil {
			found = append(found, o)
		}
	}
	return found
}

// namesOf returns the partitions' names in order.
func namesOf(partitions []*owned) []kafka.TopicPartition {
	names := make([]kafka.TopicPartition, len(partitions))
	for i, o := range partitions {
		names[i] = o.name()
	}
	slices.SortFunc(names, kafka.Compare)
	return names
}
