package kafkaoffsets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Member is a membership under the coordinator, as its store needs it.
type Member interface {
	// Identity is the name and generation under which the member commits now. It
	// is good for every claim that is found not to be lost afterwards.
	Identity() broker.GroupMember
	// Metadata is the text to store beside an offset of topic.
	Metadata(topic string) string
	// Vanished tells that offsets of topic have expired, or gone with an earlier
	// topic of that name.
	Vanished(topic string)
	// Refused tells of a commit that the coordinator did not take from author. If
	// that is the end of the member's claims, they are lost when it returns.
	Refused(author broker.GroupMember, code kafka.Code)
}

// MemberStore is the group.Store of a member under the coordinator, which fences
// commits by generation.
type MemberStore struct {
	*store
	member Member
}

var _ group.Store = (*MemberStore)(nil)

// NewMemberStore does no I/O.
func NewMemberStore(cluster *broker.Cluster, opts Options, member Member) *MemberStore {
	return &MemberStore{newStore(cluster, opts, member.Vanished), member}
}

// Read returns the stored positions, or ErrSealed for all.
func (s *MemberStore) Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]group.Stored {
	stored, sealed := s.read(ctx, partitions)
	if sealed {
		return group.Unread(partitions, ErrSealed)
	}
	return stored
}

// Commit writes offsets and returns the reason for each that is not known to be
// written. The coordinator takes none while it changes generations. For claims
// that outlive the change, Commit waits for up to the Timeout and tries again.
func (s *MemberStore) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	s.lookBeforeRewind(ctx, offsets)
	failed := map[*group.Claim]error{}
	backoff := retry.Backoff{Max: 200 * time.Millisecond}
	for waited := time.Duration(0); ; {
		author := s.member.Identity()
		again := map[*group.Claim]kafka.Position{}
		told := map[kafka.Code]bool{}
		for claim, err := range s.commit(ctx, write{author: author}, offsets, s.member.Metadata) {
			if failed[claim] = err; !fenced(err) {
				continue
			}
			if code, _ := errors.AsType[kafka.Code](err); !told[code] {
				told[code] = true
				s.member.Refused(author, code)
			}
			if claim.Lost() {
				failed[claim] = fmt.Errorf("%w: %w", group.ErrNotOwner, err)
			} else {
				again[claim] = offsets[claim]
			}
		}
		pause := backoff.Next()
		if waited += pause; len(again) == 0 || waited > s.opts.Timeout || !retry.Sleep(ctx, pause) {
			return failed
		}
		for claim := range again {
			delete(failed, claim)
		}
		offsets = again
	}
}
