package queue

import (
	"errors"
	"io"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// window is how many messages are verified at a time: few enough that their
// bytes are still in the cache when the application reads them.
const window = 256

// cursor is the reader's place in the chunk that it is reading. While the
// queue is busy, reader and records belong to the busy call.
type cursor struct {
	sink    *sink // nil between chunks
	next    int64 // the offset after the chunk
	reader  records.Reader
	records []records.Record
	pos     int // records[pos:end] are verified and not handed out
	end     int
	counted int // records[:counted] went to OnDelivered
	// What follows records: the chunk's end, a failure, or else more messages.
	last    bool
	failure *MessageError
}

func (c *cursor) ready() bool { return c.pos < c.end && c.sink.live() }

// advance moves the cursor to the next message without waiting, and reports
// whether that may be handed out. It stops at a failure and leaves it in place.
func (q *Queue) advance() bool {
	c := &q.cursor
	for !c.ready() {
		switch {
		case c.sink == nil && q.first == len(q.items):
			return false
		case c.sink == nil:
			q.open(q.pop())
		case !c.sink.live():
			q.dropCursor()
		case c.failure != nil:
			return false
		case c.last:
			q.endChunk()
		default:
			q.decode()
		}
	}
	return q.deliverable()
}

func (q *Queue) open(it item) {
	c := &q.cursor
	switch {
	case !it.live():
	case it.reset:
		it.sink.run.partition.reset(it.chunk.Next)
	case it.err != nil:
		c.sink, c.failure = it.sink, it.sink.failure(it.chunk.From, it.err)
	default:
		c.sink, c.next = it.sink, it.chunk.Next
		c.reader.Reset(it.chunk)
	}
}

func (q *Queue) decode() {
	c := &q.cursor
	if c.records == nil {
		c.records = make([]records.Record, window)
	}
	used := c.end
	c.pos, c.end, c.counted = 0, 0, 0
	q.busy = true
	q.mu.Unlock()
	n, err := c.reader.Read(c.records)
	if n < used {
		clear(c.records[n:used])
	}
	q.mu.Lock()
	q.busy = false
	c.end, c.last = n, errors.Is(err, io.EOF)
	if err != nil && !c.last {
		c.failure = c.sink.failure(c.reader.Offset(), err)
	}
}

// take hands out up to limit messages; deliverable has just been true.
func (q *Queue) take(limit int, visit Visit) int {
	c := &q.cursor
	n := min(limit, c.end-c.pos, q.room())
	taken, run := c.records[c.pos:c.pos+n], c.sink.run
	c.pos += n
	run.handOut(taken)
	visit(taken, run)
	if c.pos == c.end {
		run.partition.recovered()
		q.count()
		if c.last {
			q.endChunk()
		}
	}
	return n
}

func (q *Queue) count() {
	if c := &q.cursor; c.pos > c.counted {
		q.opts.OnDelivered(c.sink.claim.Topic, c.pos-c.counted)
		c.counted = c.pos
	}
}

// endChunk moves the position past whatever followed the chunk's last message:
// control batches, aborted transactions, compacted offsets.
func (q *Queue) endChunk() {
	c := &q.cursor
	c.sink.run.next = max(c.sink.run.next, c.next)
	c.sink.outstanding--
	q.dropCursor()
}

// dropCursor lets go of the chunk, so that an idle stream keeps no bytes alive.
func (q *Queue) dropCursor() {
	c := &q.cursor
	q.count()
	clear(c.records[:c.end])
	c.reader.Reset(feed.Chunk{})
	c.sink, c.last, c.failure = nil, false, nil
	c.pos, c.end, c.counted = 0, 0, 0
}

// fail returns the failure at the cursor and holds up its partition.
func (q *Queue) fail() error {
	err, p := q.cursor.failure, q.cursor.sink.run.partition
	q.dropCursor()
	p.stall(err)
	return err
}
