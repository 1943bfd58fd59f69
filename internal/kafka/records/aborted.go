package records

import (
	"cmp"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// abortedSet follows, along a chunk, which producers are inside a transaction
// that will abort.
type abortedSet struct {
	ahead []feed.Aborted // not yet begun, in order of offset
	open  map[int64]bool
}

func (s *abortedSet) reset(aborted []feed.Aborted) {
	s.ahead, s.open = nil, nil
	if len(aborted) == 0 {
		return
	}
	s.ahead, s.open = slices.Clone(aborted), map[int64]bool{}
	slices.SortFunc(s.ahead, func(a, b feed.Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
}

// covers reports whether the producer's batch that ends at last is aborted.
// Batches must be asked about in order.
func (s *abortedSet) covers(producer, last int64) bool {
	for len(s.ahead) > 0 && s.ahead[0].FirstOffset <= last {
		s.open[s.ahead[0].ProducerID] = true
		s.ahead = s.ahead[1:]
	}
	return s.open[producer]
}

// end notes the producer's abort marker.
func (s *abortedSet) end(producer int64) { delete(s.open, producer) }
