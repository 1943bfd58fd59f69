package connector

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// refusingStore has no offsets, and fails a read that names a refused partition.
type refusingStore struct {
	group.Store
	refused func(kafka.TopicPartition) bool
	reads   int
}

func (s *refusingStore) Read(_ context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	if s.reads++; slices.ContainsFunc(partitions, s.refused) {
		return nil, errors.New("not authorized")
	}
	return nil, nil
}

func TestSearchForUnreadableOffsetsIsBoundedAndStarvesNone(t *testing.T) {
	const total = 10000
	for _, refused := range []int32{1, 100, total} {
		store := &refusingStore{refused: func(tp kafka.TopicPartition) bool { return tp.Partition < refused }}
		c := &ZookeeperConsumerConnector{backend: backend{store: store}}
		unread := make([]kafka.TopicPartition, total)
		for i := range unread {
			unread[i].Partition = int32(i)
		}
		for round := 0; round == 0 || len(unread) > int(refused); round++ {
			store.reads = 0
			known, err := c.readOffsets(t.Context(), unread)
			if err == nil || store.reads > 300 || round > 100 {
				t.Fatalf("with %d refused, round %d made %d reads for %d partitions: %v", refused, round, store.reads, len(unread), err)
			}
			unread = slices.DeleteFunc(unread, func(tp kafka.TopicPartition) bool { _, ok := known[tp]; return ok })
		}
		if len(unread) != int(refused) {
			t.Errorf("%d partitions are left out, want %d", len(unread), refused)
		}
	}
}
