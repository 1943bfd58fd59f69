package connector

import (
	"fmt"
	"slices"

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
	// Problems is what is wrong now, oldest first. Trouble shows within 15 s, and
	// leaves the list when it is over.
	Problems []Problem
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
	// End is where the log ended at most a few seconds ago, and Lag is End minus
	// Done. Neither is known while the partition's leader is out of reach.
	End, Lag int64
	Paused   bool
	// Err is why the partition is held up: a corrupt or oversized message.
	Err error
}

// Status returns the member's present state. It does no I/O.
func (c *ZookeeperConsumerConnector) Status() Status {
	s := c.shared()
	status := Status{MemberID: c.backend.membership.MemberID(), LastError: c.reporter.lastError()}
	held, lapsed := claims{}, false
	live := c.owned.live()
	slices.SortFunc(live, func(a, b *owned) int { return kafka.Compare(a.name(), b.name()) })
	for _, o := range live {
		status.Partitions = append(status.Partitions, partitionStatus(o.Partition))
		held[o.name()] = o.Claim()
		lapsed = lapsed || !o.Claim().Lease().Valid()
	}
	status.Waiting = kafka.Sorted(held.lacking(s.target.Assignment))
	// In a cooperative rebalance the member reads on while it waits for its assignment.
	keepsSome := s.target.Pending && len(s.target.Assignment) > 0
	switch {
	case c.running.Err() != nil:
		status.State, status.Waiting = StateClosed, nil
		return status
	case s.streams == nil:
		status.State = StateIdle
	case s.failed || lapsed || !s.served && !keepsSome:
		status.State = StateJoining
	case keepsSome || len(status.Waiting) > 0 || len(held.beyond(s.target.Assignment)) > 0:
		status.State = StateRebalancing
	default:
		status.State = StateStable
	}
	for _, p := range c.problems.List() {
		status.Problems = append(status.Problems, exportProblem(p))
	}
	return status
}

// Healthy returns nil while the member holds exactly its assignment and can read
// and commit all of it, and otherwise why not, as a [*Problem] if one is listed.
// A rebalance fails it for a moment, so use it for readiness and alerts. It does no I/O.
func (c *ZookeeperConsumerConnector) Healthy() error { return c.Status().healthy() }

// Alive returns an error only for what a restart of the process may mend: the
// member is shut down, or the application has a [ProblemStuck]. Rebalances and
// outages of the servers do not fail it, so use it for a liveness probe.
func (c *ZookeeperConsumerConnector) Alive() error { return c.Status().alive() }

func (s Status) healthy() error {
	for _, p := range s.Problems {
		if p.Kind.stopsReading() {
			return &p
		}
	}
	for _, p := range s.Partitions {
		if p.Err != nil {
			return p.Err
		}
	}
	switch s.State {
	case StateStable:
		return nil
	case StateClosed:
		return stream.ErrClosed
	default:
		return fmt.Errorf("the member is %s", s.State)
	}
}

func (s Status) alive() error {
	for _, p := range s.Problems {
		if p.Kind == ProblemStuck {
			return &p
		}
	}
	if s.State == StateClosed {
		return stream.ErrClosed
	}
	return nil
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
