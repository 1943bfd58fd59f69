package kafkaoffsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// newPartitionAttempts gives an old coordinator about 0.3 s to hear of a
// partition that ZooKeeper already shows.
const newPartitionAttempts = 5

// Options describes a store.
type Options struct {
	GroupID string
	// Timeout bounds the coordinator's silence, in a read and in each attempt to
	// commit. Zero means the Cluster's.
	Timeout time.Duration
	// A commit that finds the coordinator unreachable, loading or elsewhere is
	// tried Retries more times, Backoff apart.
	Retries int
	Backoff time.Duration
}

// store is what MemberStore and OutsideStore have in common.
type store struct {
	cluster *broker.Cluster
	opts    Options
	history *history
}

func newStore(cluster *broker.Cluster, opts Options, onVanished func(topic string)) *store {
	opts.Timeout = cmp.Or(opts.Timeout, cluster.Timeout())
	return &store{cluster: cluster, opts: opts, history: newHistory(onVanished)}
}

// Expires reports true: brokers drop offsets after offsets.retention.minutes.
func (s *store) Expires() bool { return true }

// read has a result for every partition. Reading will start from it, so it waits
// for open transactions, and does not take "unknown partition" for "no offset":
// a coordinator may not have heard of the partition yet.
func (s *store) read(ctx context.Context, partitions []kafka.TopicPartition) (stored map[kafka.TopicPartition]group.Stored, sealed bool) {
	ctx, cancel := retry.WithSilenceTimeout(ctx, s.opts.Timeout)
	defer cancel()
	stored = make(map[kafka.TopicPartition]group.Stored, len(partitions))
	var backoff retry.Backoff
	for attempt := 1; ; attempt++ {
		results, err := fetch(ctx, s.cluster, s.opts.GroupID, partitions, true)
		unanswered := readError(s.opts.GroupID, err)
		var unknown []kafka.TopicPartition
		for _, tp := range partitions {
			switch result, answered := results[tp]; {
			case !answered:
				stored[tp] = group.Stored{Err: unanswered}
			case result.Err != nil:
				stored[tp] = group.Stored{Err: readError(s.opts.GroupID, fmt.Errorf("%s: %w", tp, result.Err))}
				if errors.Is(result.Err, kafka.UnknownTopicOrPartition) {
					unknown = append(unknown, tp)
				}
			case result.Offset < 0:
				stored[tp] = group.Stored{}
			default:
				stored[tp] = group.Stored{Position: kafka.Position{Offset: result.Offset, Landmark: decode(result).Landmark}, Found: true}
			}
			sealed = sealed || results[tp].Metadata == Seal
		}
		if partitions = unknown; len(unknown) == 0 || attempt == newPartitionAttempts || !backoff.Wait(ctx) {
			s.history.review(stored)
			return stored, sealed
		}
	}
}

// lookBeforeRewind reads the offsets that are about to move back. That is how a
// topic that was created again shows, and the commit would wipe out the only sign
// of it that old brokers give: that they have dropped its offsets.
func (s *store) lookBeforeRewind(ctx context.Context, offsets map[*group.Claim]kafka.Position) {
	var rewound []kafka.TopicPartition
	for claim, at := range offsets {
		if !claim.Lost() && s.history.above(claim.TopicPartition, at.Offset) {
			rewound = append(rewound, claim.TopicPartition)
		}
	}
	if len(rewound) > 0 {
		s.read(ctx, rewound)
	}
}

// commit writes offsets as w's author. Just before it sends one, it asks whether
// the claim is lost and, if no generation fences the author, whether its lease is valid.
func (s *store) commit(ctx context.Context, w write, offsets map[*group.Claim]kafka.Position, metadata func(topic string) string) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	claims := make(map[kafka.TopicPartition]*group.Claim, len(offsets))
	w.entries = make(map[kafka.TopicPartition]Entry, len(offsets))
	for claim, at := range offsets {
		if claim.Lost() { // and so not in the way of a later claim to its partition
			failed[claim] = group.ErrNotOwner
			continue
		}
		claims[claim.TopicPartition] = claim
		w.entries[claim.TopicPartition] = Entry{Offset: at.Offset, Metadata: metadata(claim.Topic), Landmark: at.Landmark}
	}
	w.allow = func(tp kafka.TopicPartition) error {
		switch claim := claims[tp]; {
		case claim.Lost():
			return group.ErrNotOwner
		case w.author.Generation < 0 && !claim.Lease().Valid():
			return ErrLeaseLapsed
		}
		return checkOffset(w.entries[tp].Offset)
	}
	refused := w.run(func(send func(*broker.Conn) error) error { return s.deliver(ctx, send) })
	for tp, claim := range claims {
		if err := refused[tp]; err != nil {
			failed[claim] = err
		} else {
			s.history.wrote(tp, w.entries[tp].Offset)
		}
	}
	return failed
}

func (s *store) deliver(ctx context.Context, send func(*broker.Conn) error) error {
	for retries := s.opts.Retries; ; retries-- {
		attempt, cancel := retry.WithSilenceTimeout(ctx, s.opts.Timeout)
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
