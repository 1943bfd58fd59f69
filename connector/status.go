package connector

import (
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// State is where a member stands with its group.
type State string

// The states of a member.
const (
	// StateIdle is before streams are created.
	StateIdle State = "idle"
	// StateJoining is while the member does not know its share, or has not heard
	// from the group for too long to deliver.
	StateJoining State = "joining"
	// StateRebalancing is while it hands partitions over or waits for some.
	StateRebalancing State = "rebalancing"
	// StateStable is while it holds exactly its share, which may be empty.
	StateStable State = "stable"
	// StateClosed is from the start of Shutdown or Abort.
	StateClosed State = "closed"
)

// Status describes a member at one moment.
type Status struct {
	// MemberID is the name under which the group knows the member.
	MemberID string
	State    State
	// Partitions are those that the member holds and reads, in order.
	Partitions []PartitionStatus
	// Waiting are those of its share that it does not read yet, in order.
	Waiting []stream.TopicPartition
	// LastError is the latest error given to OnError, which may be mended since.
	LastError error
}

// PartitionStatus describes a partition that a member holds. An offset or lag
// that is not known yet is -1.
type PartitionStatus struct {
	Topic     string
	Partition int32
	// Stream is the index of the stream that reads it.
	Stream int
	// Next is the next offset to be handed out, and Done the offset below which
	// every message is done.
	Next, Done int64
	// End is where the log ended at most a few seconds ago, and Lag is End minus Done.
	End, Lag int64
	Paused   bool
	// Err is why the partition is held up: a corrupt or oversized message.
	Err error
}

// view is what the loop shows to other goroutines.
type view struct {
	target group.Target
	failed bool // the target is out of date
	served bool // a round has claimed what it could of a known share
}

func (c *ZookeeperConsumerConnector) observe(change func(*view)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.view)
}

// Status returns the member's present state. It does no I/O.
func (c *ZookeeperConsumerConnector) Status() Status {
	c.mu.Lock()
	v, idle := c.view, c.streams == nil
	c.mu.Unlock()
	status := Status{MemberID: c.backend.membership.MemberID(), LastError: c.reporter.lastError()}
	held, lapsed := claims{}, false
	for _, h := range c.holdings.live() {
		status.Partitions = append(status.Partitions, partitionStatus(h.Partition))
		held[h.Claim().TopicPartition] = h.Claim()
		lapsed = lapsed || !h.Claim().Lease().Valid()
	}
	status.Waiting = kafka.Sorted(held.lacking(v.target.Assignment))
	switch {
	case c.running.Err() != nil:
		status.State, status.Waiting = StateClosed, nil
	case idle:
		status.State = StateIdle
	case !v.served || v.failed || v.target.Pending || lapsed:
		status.State = StateJoining
	case len(status.Waiting) > 0 || len(held.beyond(v.target.Assignment)) > 0:
		status.State = StateRebalancing
	default:
		status.State = StateStable
	}
	return status
}

func partitionStatus(p *queue.Partition) PartitionStatus {
	state := p.State()
	status := PartitionStatus{
		Topic: p.Claim().Topic, Partition: p.Claim().Partition, Stream: p.Claim().Stream,
		Next: max(state.Next, -1), Done: max(state.Done, -1), End: state.End, Lag: -1, Paused: state.Paused,
	}
	if status.Done >= 0 && status.End >= 0 {
		status.Lag = max(status.End-status.Done, 0)
	}
	if state.Failure != nil {
		status.Err = (*stream.Error)(state.Failure)
	}
	return status
}
