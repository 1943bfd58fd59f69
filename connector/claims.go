package connector

import (
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// claims is what the member holds, whether or not it is being read yet. Only
// the loop touches it.
type claims map[kafka.TopicPartition]*group.Claim

// where returns the claims that satisfy f, in order.
func (cs claims) where(f func(*group.Claim) bool) []*group.Claim {
	found := claims{}
	for tp, claim := range cs {
		if f(claim) {
			found[tp] = claim
		}
	}
	ordered := make([]*group.Claim, 0, len(found))
	for _, tp := range kafka.Sorted(found) {
		ordered = append(ordered, found[tp])
	}
	return ordered
}

// beyond returns the claims that are not in assignment, or not for the same stream.
func (cs claims) beyond(assignment group.Assignment) []*group.Claim {
	return cs.where(func(claim *group.Claim) bool {
		n, ok := assignment[claim.TopicPartition]
		return !ok || n != claim.Stream
	})
}

// lacking returns the part of assignment that is not held.
func (cs claims) lacking(assignment group.Assignment) group.Assignment {
	lacking := group.Assignment{}
	for tp, n := range assignment {
		if cs[tp] == nil {
			lacking[tp] = n
		}
	}
	return lacking
}
