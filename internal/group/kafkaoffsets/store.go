package kafkaoffsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// ErrLeaseLapsed holds back a commit that nothing would fence. The claim may
// still be good, so the commit can be tried again.
var ErrLeaseLapsed = errors.New("not sent, because this member is out of touch with ZooKeeper and may have been replaced")

// newPartitionAttempts gives an old coordinator about 0.3 s to hear of a
// partition that ZooKeeper already shows.
const newPartitionAttempts = 5

// Member is a membership under the coordinator, as the Store needs it.
type Member interface {
	// MemberID must not change while any claim is not lost.
	MemberID() string
	// Metadata is the text to store beside an offset of topic.
	Metadata(topic string) string
	// Refused says that the coordinator no longer accepts a claim's generation.
	Refused(*group.Claim)
}

// Options describes a Store.
type Options struct {
	GroupID string
	// Member is the membership under the coordinator, which fences commits by
	// generation.
	//
	// Nil stands for membership in ZooKeeper, of which the coordinator knows
	// nothing. The only fence is then on our side: nothing is sent for a claim
	// that is lost or whose lease has lapsed. A request that is delayed on its
	// way can still land after the next owner's.
	Member Member
	// Sealed, if set, says whether commits without a Member carry the Seal.
	Sealed func() bool
	// Timeout bounds a read, and each attempt to commit. Zero means the Cluster's.
	Timeout time.Duration
	// A commit that finds the coordinator unreachable, loading or elsewhere is
	// tried Retries more times, Backoff apart.
	Retries int
	Backoff time.Duration
}

// Store is a group.Store on the offsets topic.
type Store struct {
	cluster *broker.Cluster
	opts    Options
}

var _ group.Store = (*Store)(nil)

// NewStore does no I/O.
func NewStore(cluster *broker.Cluster, opts Options) *Store {
	opts.Timeout = cmp.Or(opts.Timeout, cluster.Timeout())
	return &Store{cluster: cluster, opts: opts}
}

// Expires reports true: brokers drop offsets after offsets.retention.minutes.
func (s *Store) Expires() bool { return true }

// Read returns the stored offsets.
func (s *Store) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	var backoff retry.Backoff
	for attempt := 1; ; attempt++ {
		entries, err := query{partitions: partitions, resume: true, blanks: true}.run(ctx, s.cluster, s.opts.GroupID)
		if s.opts.Member != nil && Sealed(entries) {
			return group.Unread(partitions, ErrSealed)
		}
		if !errors.Is(err, sarama.ErrUnknownTopicOrPartition) || attempt == newPartitionAttempts || !backoff.Wait(ctx) {
			stored := group.Unread(partitions, err)
			for tp, offset := range offsetsOf(entries) {
				stored[tp] = group.Stored{Position: kafka.Position{Offset: offset}, Found: true}
			}
			return stored
		}
	}
}

// Commit writes offsets and returns the reason for each that is not known to
// be written.
func (s *Store) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	byAuthor := map[author]map[kafka.TopicPartition]*group.Claim{}
	for claim := range offsets {
		who := outsider
		if s.opts.Member != nil {
			// Read before Lost: a claim that is not lost after this belongs to it.
			who = author{generation: claim.Epoch, memberID: s.opts.Member.MemberID()}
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
	deliver := func(send func(*broker.Conn) error) error { return s.deliver(ctx, send) }
	for who, claims := range byAuthor {
		w := write{
			groupID: s.opts.GroupID, author: who,
			entries: make(map[kafka.TopicPartition]Entry, len(claims)),
			allow:   func(tp kafka.TopicPartition) error { return s.allow(claims[tp]) },
		}
		for tp, claim := range claims {
			entry := Entry{Offset: offsets[claim].Offset}
			if s.opts.Member != nil {
				entry.Metadata = s.opts.Member.Metadata(tp.Topic)
			} else if s.opts.Sealed != nil && s.opts.Sealed() {
				entry.Metadata = Seal
			}
			w.entries[tp] = entry
		}
		for tp, err := range w.run(deliver) {
			claim := claims[tp]
			if s.opts.Member != nil && notMember(err) {
				s.opts.Member.Refused(claim)
				claim.Lose()
				err = fmt.Errorf("%w: %w", group.ErrNotOwner, err)
			}
			failed[claim] = err
		}
	}
	return failed
}

func (s *Store) deliver(ctx context.Context, send func(*broker.Conn) error) error {
	for retries := s.opts.Retries; ; retries-- {
		attempt, cancel := context.WithTimeout(ctx, s.opts.Timeout)
		err := s.cluster.TryCoordinator(attempt, s.opts.GroupID, 0, send)
		cancel()
		if !broker.Transient(err) || retries <= 0 || ctx.Err() != nil {
			return err
		}
		if !retry.Sleep(ctx, s.opts.Backoff) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

func (s *Store) allow(claim *group.Claim) error {
	switch {
	case claim.Lost():
		return group.ErrNotOwner
	case s.opts.Member == nil && !claim.Lease().Valid():
		return ErrLeaseLapsed
	}
	return nil
}
