package group

import (
	"context"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Claim is one unbroken ownership of one partition. Claims are compared by
// pointer: a partition that leaves and comes back has a new one. The
// Membership fills the fields before it hands the claim out.
type Claim struct {
	kafka.TopicPartition
	// Stream is the number of the stream that reads the partition.
	Stream int
	// Epoch is what the Store shows to the fence: the version of the epoch node
	// in ZooKeeper, or the coordinator's generation.
	Epoch int32
	// Added says that the partition was created while the group was already
	// reading, so without a stored offset it is read from its beginning.
	Added bool
	// TopicCreated is the zxid at which ZooKeeper created the topic's node, as of
	// the claim. It is zero under the coordinator.
	TopicCreated int64

	lease *Lease
	ctx   context.Context
	lose  context.CancelFunc
}

// NewClaim returns a claim that lasts no longer than lease.
func NewClaim(lease *Lease, tp kafka.TopicPartition, stream int) *Claim {
	ctx, lose := context.WithCancel(lease.ctx)
	return &Claim{TopicPartition: tp, Stream: stream, lease: lease, ctx: ctx, lose: lose}
}

// Lose ends the claim for good; delivery stops at once. The connector also
// calls it on every claim that it has released.
func (c *Claim) Lose() { c.lose() }

// Lost reports whether the claim or its lease has ended.
func (c *Claim) Lost() bool { return c.ctx.Err() != nil }

// Context ends when the claim is lost.
func (c *Claim) Context() context.Context { return c.ctx }

// Lease returns the lease that the claim rests on.
func (c *Claim) Lease() *Lease { return c.lease }
