package connector

import (
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/stream"
)

// ProblemKind sorts problems by their remedy. Later releases may add kinds.
type ProblemKind string

// The kinds of problem that make a member unhealthy while they last.
const (
	// ProblemGroup: ZooKeeper or the coordinator is out of reach, the session has
	// expired or is in doubt, or the member cannot join or rebalance.
	ProblemGroup = ProblemKind(problem.Group)
	// ProblemBlocked: partitions of the member's assignment are still held by another.
	ProblemBlocked = ProblemKind(problem.Blocked)
	// ProblemFetch: partitions have no leader, or it does not answer or refuses them.
	ProblemFetch = ProblemKind(problem.Fetch)
	// ProblemMessage: a corrupt or oversized message holds up its partition.
	ProblemMessage = ProblemKind(problem.Message)
	// ProblemOffsets: offsets cannot be found, read or committed.
	ProblemOffsets = ProblemKind(problem.Offsets)
	// ProblemStuck: the application does not read, ack or return from a callback.
	ProblemStuck = ProblemKind(problem.Stuck)
)

// The kinds of problem that leave a member healthy.
const (
	// ProblemTopic: a subscribed topic does not exist or cannot be described.
	ProblemTopic = ProblemKind(problem.Topic)
	// ProblemThrottled: a broker's quota slows the reading down.
	ProblemThrottled = ProblemKind(problem.Throttled)
	// ProblemPosition: reading went on at another offset than the one that was
	// due, after retention, a truncation, a re-created topic or expired offsets.
	ProblemPosition = ProblemKind(problem.Position)
	// ProblemNotice is anything else.
	ProblemNotice = ProblemKind(problem.Notice)
)

func (k ProblemKind) stopsReading() bool {
	return k != ProblemTopic && k != ProblemThrottled && k != ProblemPosition && k != ProblemNotice
}

// Problem is one thing that is wrong. [Status] lists those that last, and
// errors.As finds a *Problem in every error that OnError is given.
type Problem struct {
	Kind ProblemKind
	// Partitions are those concerned, in order; none if it is the whole member.
	Partitions []stream.TopicPartition
	// Since is when the trouble began.
	Since time.Time
	// Err is the cause. Its text names the remedy, if there is one.
	Err error
}

// Error returns the text of the cause.
func (p Problem) Error() string {
	if p.Err == nil {
		return string(p.Kind)
	}
	return p.Err.Error()
}

// Unwrap returns the cause.
func (p Problem) Unwrap() error { return p.Err }

// As lets errors.As find a Problem as well as a *Problem.
func (p Problem) As(target any) bool {
	switch target := target.(type) {
	case *Problem:
		*target = p
	case **Problem:
		*target = &p
	default:
		return false
	}
	return true
}

func exportProblem(p problem.Problem) Problem {
	return Problem{Kind: ProblemKind(p.Kind), Partitions: p.Partitions, Since: p.Since, Err: p.Err}
}

// concerning notes on err what it is about, for classify. It returns nil for nil.
func concerning(kind problem.Kind, partitions []kafka.TopicPartition, err error) error {
	if err == nil {
		return nil
	}
	return &problem.Problem{Kind: kind, Partitions: partitions, Err: err}
}

// classify makes a problem of err, of the given kind unless err says otherwise.
func classify(err error, kind problem.Kind) problem.Problem {
	if noted, ok := errors.AsType[*problem.Problem](err); ok {
		return problem.Problem{Kind: noted.Kind, Partitions: noted.Partitions, Err: err}
	}
	return problem.Problem{Kind: kind, Err: err}
}

// OffsetResetError tells OnError that reading went on at To, not at From. Either
// From was outside the log, and auto.offset.reset chose To; or the log was
// replaced, and a [Problem] around this error says how. If To is above From, the
// messages between were never delivered.
type OffsetResetError struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Error names the partition and both offsets.
func (e *OffsetResetError) Error() string {
	return fmt.Sprintf("offset %d is outside the log of topic %s partition %d; reading goes on at %d (auto.offset.reset)",
		e.From, e.Topic, e.Partition, e.To)
}

// As lets errors.As find a [Problem] of the kind ProblemPosition.
func (e *OffsetResetError) As(target any) bool {
	tp := stream.TopicPartition{Topic: e.Topic, Partition: e.Partition}
	return Problem{Kind: ProblemPosition, Partitions: []stream.TopicPartition{tp}, Since: time.Now(), Err: e}.As(target)
}

// replacedError is a jump because the log is not the one that was read.
type replacedError struct {
	reset *OffsetResetError
	how   error
}

func (e replacedError) Error() string {
	return fmt.Sprintf("offset %d of topic %s partition %d belongs to a log that was replaced: %v; reading goes on at %d",
		e.reset.From, e.reset.Topic, e.reset.Partition, e.how, e.reset.To)
}

func (e replacedError) Unwrap() []error { return []error{e.reset, e.how} }

func (p *parts) tellOfJump(tp kafka.TopicPartition, from int64, jump feed.Jump) {
	reset := &OffsetResetError{Topic: tp.Topic, Partition: tp.Partition, From: from, To: jump.To.Offset}
	told := problem.Problem{Kind: problem.Position, Partitions: []kafka.TopicPartition{tp}, Err: reset}
	if jump.Replaced != nil {
		told.Err = replacedError{reset, jump.Replaced}
	}
	p.problems.Tell(told)
}
