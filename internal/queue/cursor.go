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
	sink     *sink // nil between chunks
	chunk    feed.Chunk
	reader   records.Reader
	records  []records.Record
	pos      int // records[pos:end] are verified and not handed out
	end      int
	counted  int // records[:counted] went to OnDelivered
	inflated int // the bytes that were last decompressed, which records may point into
	// What follows records: the chunk's end, a failure, or else more messages.
	last    bool
	failure *MessageError
}

func (c *cursor) ready() bool { return c.pos < c.end && c.sink.deliverable() }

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
		case !c.sink.deliverable():
			if len(q.partitions) == 1 {
				return false // there is nothing else to read
			}
			q.setCursorAside()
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
	case !it.sink.live():
	case !it.deliverable() && it.sink.start.Offset >= 0:
		it.sink.setAside(it)
	case it.cursor != nil:
		*c = *it.cursor
	case it.jump != nil:
		it.sink.segment.partition.jump(*it.jump)
	case it.err != nil:
		c.sink, c.failure = it.sink, it.sink.failure(it.chunk.From, it.err)
	default:
		c.sink, c.chunk = it.sink, it.chunk
		c.sink.segment.landmark = it.chunk.Landmark
		c.reader.MaxDecompressed = q.opts.MaxDecompressed
		c.reader.Reset(it.chunk)
		q.opened += int64(len(it.chunk.Data))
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
	q.unlock()
	n, err := c.reader.Read(c.records)
	if n < used {
		clear(c.records[n:used])
	}
	q.lock()
	q.busy = false
	if inflated := c.reader.Inflated(); inflated > 0 {
		q.opened, c.inflated = q.opened+int64(inflated), inflated
	}
	c.end, c.last = n, errors.Is(err, io.EOF)
	if err != nil && !c.last {
		c.failure = c.sink.failure(c.reader.Offset(), err)
	}
}

// take hands out up to limit messages; deliverable has just been true.
func (q *Queue) take(limit int, visit Visit) int {
	c := &q.cursor
	segment := c.sink.segment
	n := min(limit, c.end-c.pos, q.room(), q.maxUnacked-segment.unfinished())
	taken := c.records[c.pos : c.pos+n]
	c.pos += n
	segment.handOut(taken)
	visit(taken, segment)
	segment.partition.recovered()
	if c.pos == c.end {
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
	c.sink.segment.next = max(c.sink.segment.next, c.chunk.Next)
	c.sink.segment.partition.recovered()
	c.sink.outstanding--
	if c.chunk.Loan != nil {
		q.noteLoan(c.chunk.Loan, c.sink.segment)
	}
	q.dropCursor()
}

// dropCursor lets go of the chunk, so that an idle stream keeps no bytes alive.
func (q *Queue) dropCursor() {
	c := &q.cursor
	q.count()
	clear(c.records[:c.end])
	c.reader.Reset(feed.Chunk{})
	c.sink, c.chunk, c.last, c.failure = nil, feed.Chunk{}, false, nil
	c.pos, c.end, c.counted, c.inflated = 0, 0, 0, 0
}

// fail returns the failure at the cursor and holds up its partition.
func (q *Queue) fail() error {
	err, p := q.cursor.failure, q.cursor.sink.segment.partition
	q.dropCursor()
	p.stall(err)
	return err
}
