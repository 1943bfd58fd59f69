package queue

import (
	"context"
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// CommitPoint is an offset to commit, tied to the segment that it was read in.
// After a seek to kafka.Earliest or kafka.Latest it may be that, until Resolve.
type CommitPoint struct {
	Segment *Segment
	Offset  int64
}

// Position is what stream.Position holds: at most one point per partition.
type Position struct{ points []CommitPoint }

// NewPosition takes points over.
func NewPosition(points []CommitPoint) Position { return Position{points} }

// Points returns the points, which must not be changed.
func (p Position) Points() []CommitPoint { return p.points }

// Done returns the offset below which every message is finished, and whether
// delivery waits for it to be stored. The offset is negative while there is
// none to store.
func (p *Partition) Done() (point CommitPoint, awaited bool) {
	p.queue.lock()
	defer p.queue.unlock()
	if p.segment.unconfirmed() {
		return CommitPoint{p.segment, -1}, false
	}
	return CommitPoint{p.segment, p.segment.done()}, p.unstored
}

// unconfirmed reports a position whose only sign of a re-created topic is that
// it was stored before the topic was made. Storing it again would wipe that sign.
func (s *Segment) unconfirmed() bool { return s.landmark.TopicIsNewer && !s.landmark.HasEntry }

// At returns a point for any offset of the present segment.
func (p *Partition) At(offset int64) CommitPoint {
	p.queue.lock()
	defer p.queue.unlock()
	return CommitPoint{p.segment, offset}
}

// Extent says how far the points of a commit reach.
type Extent int

// The extents of a commit.
const (
	// HandedOut declares done all that was handed out, except unacked messages in AckManual.
	HandedOut Extent = iota
	// OnlyDone declares nothing done that is not.
	OnlyDone
)

// Points returns a point for each partition that is still held and has a position.
func (q *Queue) Points(extent Extent) []CommitPoint {
	q.lock()
	defer q.unlock()
	points := make([]CommitPoint, 0, len(q.partitions))
	for p := range q.partitions {
		switch s := p.segment; {
		case s.next < 0 && !p.sought || s.unconfirmed() || p.claim.Lost():
		case extent == OnlyDone:
			points = append(points, CommitPoint{s, s.done()})
		default:
			points = append(points, CommitPoint{s, s.limit(s.next)})
		}
	}
	return points
}

// Noted returns the points that a commit by the caller would store now.
func (q *Queue) Noted() []CommitPoint {
	if q.opts.InCallback != nil && q.opts.InCallback() {
		return q.Points(OnlyDone)
	}
	return q.Points(HandedOut)
}

// Forfeited returns the partitions that went, other than by a clean handover,
// with messages that were handed out and not committed. A commit of all that
// was handed out must not call itself complete then. Each is returned until the
// reader reads on after such a commit.
func (q *Queue) Forfeited() []kafka.TopicPartition {
	q.lock()
	defer q.unlock()
	for p := range q.partitions {
		p.noteForfeit()
	}
	q.forfeitsTold = len(q.forfeited) > 0
	return kafka.Sorted(q.forfeited)
}

func (p *Partition) noteForfeit() {
	s := p.segment
	if !p.forfeitNoted && (p.claim.Lost() && s.last > p.stored || p.frozen && s.unfinished() > 0) {
		p.forfeitNoted = true
		p.queue.forfeited[p.claim.TopicPartition], p.queue.forfeitsTold = struct{}{}, false
	}
}

// Commit stores what the queue has handed out.
func (q *Queue) Commit(ctx context.Context) (map[kafka.TopicPartition]int64, error) {
	if q.opts.Commit == nil {
		return nil, ErrNoStream
	}
	return q.opts.Commit(ctx, q)
}

// limit keeps an offset from passing a message that no commit may declare done.
func (s *Segment) limit(offset int64) int64 {
	if s.unfinished() > 0 && (s.partition.frozen || s.partition.queue.opts.Mode == AckManual) {
		return min(offset, max(s.done(), s.sent))
	}
	return offset
}

// Resolve returns the point that may be written for c, or why none may.
func (c CommitPoint) Resolve() (CommitPoint, error) {
	q := c.Segment.partition.queue
	q.lock()
	defer q.unlock()
	if c.Offset < 0 && c.Segment.next >= 0 {
		c.Offset = c.Segment.lookedUp
	}
	s, err := c.Segment.present(c.Offset)
	if err != nil {
		return c, err
	}
	if c.Offset < 0 {
		return c, errors.New("it is not yet known where its seek leads")
	}
	if s.last > 0 && c.Offset == s.last {
		c.Offset = s.next // only offsets without a message lie between
	}
	offset := s.limit(c.Offset)
	if offset <= s.last && q.opts.Mode != AckManual {
		s.sent = max(s.sent, offset)
	}
	return CommitPoint{s, offset}, nil
}

// Position returns the offset with what is known of the log that it lies in.
func (c CommitPoint) Position() kafka.Position {
	q := c.Segment.partition.queue
	q.lock()
	defer q.unlock()
	return kafka.Position{Offset: c.Offset, Landmark: c.Segment.landmark}
}

// Stored records that a resolved point was written: the messages below it are
// done, and a partition that waited for its offset to be stored starts.
func (c CommitPoint) Stored() {
	p := c.Segment.partition
	p.change(func() {
		p.stored = c.Offset
		s, err := c.Segment.present(c.Offset)
		if err != nil {
			return
		}
		if n, _ := s.find(c.Offset); n > 0 {
			s.declared = max(s.declared, c.Offset)
			s.finish(n)
		}
		if c.Segment == s && c.Offset >= p.storeFirst {
			p.unstored = false
		}
	})
}
