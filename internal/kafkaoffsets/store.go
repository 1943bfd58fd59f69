package kafkaoffsets

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/broker"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// ErrLeaseLapsed holds back a commit that nothing would fence. The claim may
// still be good, so the commit can be tried again.
var ErrLeaseLapsed = errors.New("not sent, because this member is out of touch with ZooKeeper and may have been replaced")

// Member is a membership under the coordinator, as the Store needs it.
type Member interface {
	// MemberID must not change while any claim is not lost.
	MemberID() string
	// Metadata is the text to store beside an offset of topic.
	Metadata(topic string) string
	// Refused says that the coordinator no longer accepts a claim's generation.
	Refused(*group.Claim)
}

// Store is a group.Store on the offsets topic.
type Store struct {
	cluster *broker.Cluster
	groupID string
	member  Member
}

var _ group.Store = (*Store)(nil)

// NewStore returns the store of a member, whose commits the coordinator fences
// by generation.
//
// A nil member stands for membership in ZooKeeper, of which the coordinator
// knows nothing. The only fence is then on our side: nothing is sent for a
// claim that is lost or whose lease has lapsed. A request that is delayed on
// its way can still land after the next owner's.
func NewStore(cluster *broker.Cluster, groupID string, member Member) *Store {
	return &Store{cluster: cluster, groupID: groupID, member: member}
}

// Expires reports true: brokers drop offsets after offsets.retention.minutes.
func (s *Store) Expires() bool { return true }

// Read returns the stored offsets, leaving out partitions that have none.
func (s *Store) Read(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	entries, err := query{partitions: partitions, resume: true}.run(ctx, s.cluster, s.groupID)
	return offsetsOf(entries), err
}

// Commit writes offsets and returns the reason for each that is not known to
// be written.
func (s *Store) Commit(ctx context.Context, offsets map[*group.Claim]int64) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	byAuthor := map[author]map[kafka.TopicPartition]*group.Claim{}
	for claim := range offsets {
		who := outsider
		if s.member != nil {
			// Read before Lost: a claim that is not lost after this belongs to it.
			who = author{generation: claim.Epoch, memberID: s.member.MemberID()}
		}
		if claim.Lost() {
			failed[claim] = group.ErrNotOwner
			continue
		}
		if byAuthor[who] == nil {
			byAuthor[who] = map[kafka.TopicPartition]*group.Claim{}
		}
		byAuthor[who][claim.TopicPartition] = claim
	}
	for who, claims := range byAuthor {
		w := write{
			groupID: s.groupID, author: who,
			entries: make(map[kafka.TopicPartition]Entry, len(claims)),
			allow:   func(tp kafka.TopicPartition) error { return s.allow(claims[tp]) },
		}
		for tp, claim := range claims {
			entry := Entry{Offset: offsets[claim]}
			if s.member != nil {
				entry.Metadata = s.member.Metadata(tp.Topic)
			}
			w.entries[tp] = entry
		}
		for tp, err := range w.run(ctx, s.cluster) {
			claim := claims[tp]
			if s.member != nil && notMember(err) {
				s.member.Refused(claim)
				claim.Lose()
				err = fmt.Errorf("%w: %w", group.ErrNotOwner, err)
			}
			failed[claim] = err
		}
	}
	return failed
}

func (s *Store) allow(claim *group.Claim) error {
	switch {
	case claim.Lost():
		return group.ErrNotOwner
	case s.member == nil && !claim.Lease().Valid():
		return ErrLeaseLapsed
	}
	return nil
}
