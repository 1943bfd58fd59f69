// Package problem is how every part of a member says what is wrong: trouble
// that lasts is listed on a Board until its owner clears it, and the Board tells
// the application when it begins and from time to time after that.
package problem

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Kind sorts problems by their remedy. Package connector exports these values.
type Kind string

// The kinds of problem.
const (
	// Group: ZooKeeper or the coordinator is out of reach, the session is in
	// doubt, or the member cannot join or rebalance.
	Group Kind = "group"
	// Blocked: partitions of the assignment are still held by another member.
	Blocked Kind = "blocked"
	// Topic: a subscribed topic does not exist or cannot be described.
	Topic Kind = "topic"
	// Fetch: partitions have no leader, or it does not answer or refuses them.
	Fetch Kind = "fetch"
	// Throttled: a broker's quota slows the reading down.
	Throttled Kind = "throttled"
	// Message: a corrupt or oversized message holds up its partition.
	Message Kind = "message"
	// Offsets: offsets cannot be read or committed.
	Offsets Kind = "offsets"
	// Stuck: the application does not read, ack or return from a callback.
	Stuck Kind = "stuck"
	// Position: reading went on at another offset than the one that was due.
	Position Kind = "position"
	// Notice: anything that does not keep this member from reading.
	Notice Kind = "notice"
)

// Kinds lists every Kind.
var Kinds = []Kind{Group, Blocked, Topic, Fetch, Throttled, Message, Offsets, Stuck, Position, Notice}

// Problem is one thing that is wrong.
type Problem struct {
	Kind Kind
	// Partitions are those concerned, in order; none if it is the whole member.
	Partitions []kafka.TopicPartition
	// Since is when the trouble began.
	Since time.Time
	// Err is the cause, and names the remedy if there is one.
	Err error
}

// Error returns the text of the cause.
func (p *Problem) Error() string {
	if p.Err == nil {
		return string(p.Kind)
	}
	return p.Err.Error()
}

// Unwrap returns the cause.
func (p *Problem) Unwrap() error { return p.Err }
