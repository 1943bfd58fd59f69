// Package group defines the connector's two seams, Membership and Store, and
// the claims and leases that pass through them. It does no I/O.
package group

import (
	"context"
	"errors"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// ErrNotOwner refuses a commit, ack or seek for a partition that this member
// does not hold, or did not hold without a break.
var ErrNotOwner = errors.New("this member does not own the partition")

// Pattern says how to read a Subscription. The values are those in the JVM
// consumer's registration.
type Pattern string

// The three kinds of subscription.
const (
	Static    Pattern = "static"
	Whitelist Pattern = "white_list"
	Blacklist Pattern = "black_list"
)

// Subscription is what a member wants to read.
type Subscription struct {
	Pattern Pattern
	// Streams maps each topic, or the one regular expression, to a stream count.
	Streams map[string]int
}

// Assignment maps partitions to the number of the stream that reads each.
type Assignment map[kafka.TopicPartition]int

// Target is what a member should hold now.
type Target struct {
	Assignment Assignment
	// ReleaseTimeout bounds the wait for messages in hand from partitions that
	// are no longer in Assignment.
	ReleaseTimeout time.Duration
	// Pending says that the group has not yet told this member its assignment.
	Pending bool
}

// Events is how a Membership reaches the connector. It may do so from any
// goroutine, and is never blocked.
type Events struct {
	// Wake asks for another round: the target has changed, a claim is lost, or
	// a partition that could not be claimed has become free.
	Wake func()
	// Problems lists trouble for as long as it lasts. It may be nil.
	Problems *problem.Board
}

// Membership decides who reads what. The connector's one loop calls Join and
// then runs rounds: Reconcile; Release for what it holds beyond the target, once
// that is drained and committed; Claim for what it lacks. A round that fails
// is run again after a pause. Only Partitions and MemberID are called from
// other goroutines.
type Membership interface {
	// Join enters the group, or replaces the subscription of a member that is
	// in it. It fails on what waiting cannot mend, or when ctx ends. From then
	// on the Membership gets back into the group by itself.
	Join(ctx context.Context, sub Subscription) error
	// Reconcile mends the member's own standing with the group, such as a lost
	// session or registration, and returns what it should hold now. It does not
	// wait for other members.
	Reconcile(ctx context.Context) (Target, error)
	// Claim takes those of the wanted partitions that are free, and wakes the
	// loop when others become so. Claims returned beside an error are held.
	Claim(ctx context.Context, want Assignment) ([]*Claim, error)
	// Release gives claims up, lost ones included. After an error the
	// Membership finishes the job itself in a later round.
	Release(ctx context.Context, claims []*Claim) error
	// Withdraw loses any claims that are left and leaves the group, so that the
	// others take this member's share, until the next Join.
	Withdraw(ctx context.Context) error
	// Partitions lists a topic's partitions in order, none if it does not exist.
	Partitions(ctx context.Context, topic string) ([]int32, error)
	// MemberID is the name under which the group knows this member.
	MemberID() string
	// Close leaves the group, which frees every claim, and ends all goroutines.
	Close(ctx context.Context) error
}

// Store keeps a group's offsets. An offset is always the next one to read.
// It is safe for concurrent use; the connector makes one Commit at a time.
type Store interface {
	// Read has a result for every partition that is asked for.
	Read(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Stored
	// Commit writes offsets and returns the reason for each one that is not
	// known to be written. A claim that the fence refuses is marked lost, and
	// its error matches ErrNotOwner.
	Commit(ctx context.Context, offsets map[*Claim]kafka.Position) map[*Claim]error
	// Expires reports whether offsets vanish unless they are written again.
	Expires() bool
}
