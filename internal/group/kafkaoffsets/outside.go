package kafkaoffsets

import (
	"context"
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// ErrLeaseLapsed holds back a commit that nothing would fence. The claim may
// still be good, so the commit can be tried again.
var ErrLeaseLapsed = errors.New("not sent, because this member is out of touch with ZooKeeper and may have been replaced")

// OutsideStore is the group.Store of a member in ZooKeeper, of which the
// coordinator knows nothing. The only fence is on our side: nothing is sent for
// a claim that is lost or whose lease has lapsed. A request that is delayed on
// its way can still land after the next owner's.
type OutsideStore struct {
	*store
	sealed    func() bool
	desertion desertion
}

var _ group.Store = (*OutsideStore)(nil)

// NewOutsideStore does no I/O. Commits carry the Seal while sealed, which may be
// nil, reports true.
func NewOutsideStore(cluster *broker.Cluster, opts Options, sealed func() bool) *OutsideStore {
	return &OutsideStore{store: newStore(cluster, opts, func(string) {}), sealed: sealed}
}

// Read returns the stored positions.
func (s *OutsideStore) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	stored, _ := s.read(ctx, partitions)
	return stored
}

// Commit writes offsets and returns the reason for each that is not known to be written.
func (s *OutsideStore) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	s.lookBeforeRewind(ctx, offsets)
	metadata := ""
	if s.sealed != nil && s.sealed() {
		metadata = Seal
	}
	w := write{author: broker.Outsider(s.opts.GroupID), desertion: &s.desertion}
	return s.commit(ctx, w, offsets, func(string) string { return metadata })
}
