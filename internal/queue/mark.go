package queue

import (
	"context"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Mark is an offset to commit, tied to the run that it was read in.
type Mark struct {
	Run    *Run
	Offset int64
}

// Position is what stream.Position holds: at most one mark per partition.
type Position struct{ marks []Mark }

// NewPosition takes marks over.
func NewPosition(marks []Mark) Position { return Position{marks} }

// Marks returns the marks, which must not be changed.
func (p Position) Marks() []Mark { return p.marks }

// Done returns the offset below which every message is finished, and whether
// delivery waits for it to be stored. The offset is negative while unknown.
func (p *Partition) Done() (mark Mark, held bool) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return Mark{p.run, p.run.done()}, p.held
}

// At returns a mark for any offset of the present run.
func (p *Partition) At(offset int64) Mark {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return Mark{p.run, offset}
}

// Marks returns the position after all that was handed out, for each partition
// that is still held and has one.
func (q *Queue) Marks() []Mark {
	q.mu.Lock()
	defer q.mu.Unlock()
	marks := make([]Mark, 0, len(q.partitions))
	for p := range q.partitions {
		if r := p.run; r.next >= 0 && !p.claim.Lost() {
			marks = append(marks, Mark{r, r.limit(r.next)})
		}
	}
	return marks
}

// Commit writes the queue's marks.
func (q *Queue) Commit(ctx context.Context) (map[kafka.TopicPartition]int64, error) {
	if q.opts.Commit == nil {
		return nil, ErrNoStream
	}
	return q.opts.Commit(ctx, q.Marks)
}

// limit keeps an offset from passing a message that no commit may declare done.
func (r *Run) limit(offset int64) int64 {
	if r.unfinished() > 0 && (r.partition.frozen || r.partition.queue.opts.Mode == AckManual) {
		return min(offset, r.done())
	}
	return offset
}

// Resolve returns the mark that may be written for m, or why none may.
func (m Mark) Resolve() (Mark, error) {
	r := m.Run
	r.partition.queue.mu.Lock()
	defer r.partition.queue.mu.Unlock()
	if err := r.check(); err != nil {
		return m, err
	}
	if r.last > 0 && m.Offset == r.last {
		m.Offset = r.next // only offsets without a message lie between
	}
	m.Offset = r.limit(m.Offset)
	return m, nil
}

// Stored records that a resolved mark was written: the messages below it are
// done, and a partition that waited for its offset to be stored starts.
func (m Mark) Stored() {
	r, p := m.Run, m.Run.partition
	p.change(func() {
		n, _ := r.find(m.Offset)
		r.finish(n)
		if r == p.run && m.Offset >= p.heldAt {
			p.held = false
		}
	})
}
