package queue

import (
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// sink is the feed.Sink of one partition. Closing it voids its queued items,
// which the reader drops as it meets them.
type sink struct {
	queue   *Queue
	claim   *group.Claim
	segment *Segment
	start   kafka.Position
	closed  atomic.Bool

	// The queue's mutex guards these.
	outstanding int // items queued, set aside or being read
	aside       []item
	openAside   int // what the half-read chunk among them holds, if there is one
}

func (s *sink) live() bool { return !s.closed.Load() && !s.claim.Lost() }

func (s *sink) deliverable() bool { return s.live() && !s.segment.partition.heldBack() }

func (s *sink) Partition() kafka.TopicPartition { return s.claim.TopicPartition }
func (s *sink) Start() kafka.Position           { return s.start }
func (s *sink) Budget() *feed.Budget            { return &s.queue.budget }
func (s *sink) Closed() bool                    { return !s.live() }
func (s *sink) SetEnd(offset int64)             { s.segment.partition.SetEnd(offset) }

func (s *sink) Push(chunk feed.Chunk) {
	s.queue.opts.OnFetched(s.claim.Topic, len(chunk.Data))
	s.segment.partition.fetched.Store(chunk.Next)
	s.offer(item{sink: s, chunk: chunk})
}

func (s *sink) Fail(offset int64, err error) {
	s.offer(item{sink: s, chunk: feed.Chunk{From: offset}, err: err})
}

// Reset waits behind chunks that are already queued: the broker may have
// deleted those messages since, but they can still be delivered.
func (s *sink) Reset(jump feed.Jump) {
	s.offer(item{sink: s, jump: &jump})
}

func (s *sink) offer(it item) {
	s.queue.lock()
	defer s.queue.unlock()
	switch {
	case !s.live():
	case it.jump != nil && s.outstanding == 0:
		s.segment.partition.jump(*it.jump)
	case it.err == nil && len(it.chunk.Data) == 0 && s.outstanding == 0:
		s.segment.landmark = it.chunk.Landmark // there is nothing for a reader to do
	default:
		s.queue.push(it)
	}
}

func (s *sink) failure(offset int64, err error) *MessageError {
	return &MessageError{Topic: s.claim.Topic, Partition: s.claim.Partition, Offset: offset, Err: err}
}
