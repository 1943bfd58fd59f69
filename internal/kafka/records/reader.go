package records

import (
	"cmp"
	"errors"
	"io"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// DefaultMaxDecompressed is the limit of a Reader that was given none.
const DefaultMaxDecompressed = 64 << 20

// inflatePerRead ends a Read early, so that the records of one call do not
// hold many large decompressed batches at once.
const inflatePerRead = 1 << 20

// Reader turns chunks into records. The zero value is ready for Reset. It is
// for one goroutine at a time, and needs no closing.
type Reader struct {
	// MaxDecompressed limits the bytes that one compressed batch may expand to.
	MaxDecompressed int

	data     []byte // the entries not yet opened
	from     int64
	next     int64 // every offset below it has been read or passed over
	err      error
	inflated int // bytes decompressed by the current Read

	set     messageSet // the open compressed set of format 0 or 1
	batch   batch      // the open batch of format 2
	rest    *pieces    // what is still compressed of either, if it is large
	aborted abortedSet
	headers headerStore
}

// Reset drops what is left of the last chunk and starts on c.
func (r *Reader) Reset(c feed.Chunk) {
	r.data, r.from, r.next, r.err = c.Data, c.From, 0, nil
	r.set, r.batch, r.rest = messageSet{}, batch{}, nil
	r.aborted.reset(c.Aborted)
}

// Offset returns the first offset that has not been read. After an error, that
// is where the damage starts.
func (r *Reader) Offset() int64 { return max(r.from, r.next) }

// Read fills dst with verified records at or after the chunk's From, leaving
// out control records and aborted transactions. Records may come together with
// an error. The error is io.EOF as soon as the chunk is used up; any other
// matches ErrCorrupt or ErrTooLarge. Once returned, it repeats until Reset.
func (r *Reader) Read(dst []Record) (n int, err error) {
	r.inflated = 0
	for r.err == nil {
		var got int
		switch {
		case r.rest != nil && len(r.set.data) == 0 && len(r.batch.data) == 0:
			if n > 0 {
				return n, nil
			}
			r.err = r.nextPiece()
		case len(r.set.data) == 0 && r.batch.left == 0 && len(r.data) == 0:
			r.data, r.set, r.batch = nil, messageSet{}, batch{} // let the bytes go
			r.err = io.EOF
		case n == len(dst):
			return n, nil
		case len(r.set.data) > 0:
			got, r.err = r.readSet(dst[n:])
		case r.batch.left > 0:
			got, r.err = r.readBatch(dst[n:])
		case n > 0 && r.inflated >= inflatePerRead && !startsWithControl(r.data):
			return n, nil
		default:
			got, r.err = r.readEntries(dst[n:])
		}
		n += got
	}
	return n, r.err
}

// readEntries reads plain messages until it meets a batch or a compressed set,
// which it opens.
func (r *Reader) readEntries(dst []Record) (n int, err error) {
	data := r.data
	for n < len(dst) && len(data) > 0 {
		size := EntrySize(data)
		if size < minEntrySize || size > int64(len(data)) {
			return n, errLength(data)
		}
		entry := data[:size]
		data = data[size:]
		if entry[magicAt] == 2 {
			r.data = data
			return n, r.openBatch(entry)
		}
		rec := &dst[n]
		if err := parseMessage(entry, rec); err != nil {
			return n, err
		}
		if rec.Offset < r.next {
			return n, errBackwards(rec.Offset, r.next-1)
		}
		if c := codec(entry[messageAttributesAt] & codecMask); c != plain {
			r.data = data
			return n, r.openSet(rec, entry[magicAt], c)
		}
		r.next = rec.Offset + 1
		if rec.Offset >= r.from {
			n++
		}
	}
	r.data = data
	return n, nil
}

func errLength(data []byte) error {
	return corrupt("a message of %d bytes where %d are left", EntrySize(data), len(data))
}

// Inflated returns the bytes that the last Read decompressed.
func (r *Reader) Inflated() int { return r.inflated }

// decompress returns the content of src. If that is large it returns only the
// first piece, and leaves the others in r.rest.
func (r *Reader) decompress(c codec, src []byte, entrySize func([]byte) int64) ([]byte, error) {
	if c > zstdCodec {
		return nil, errCodec(c)
	}
	limit := cmp.Or(max(r.MaxDecompressed, 0), DefaultMaxDecompressed)
	whole := min(limit, maxWhole)
	if c == snappyCodec && openSnappy(src).bare {
		whole = limit // one block cannot be taken apart
	}
	out, err := decompress(c, src, whole)
	if errors.Is(err, errLimit) && whole < limit {
		if r.rest, err = openPieces(c, src, limit, entrySize); err == nil {
			out, err = r.rest.next()
		}
	}
	if err != nil {
		return nil, c.explain(err, limit)
	}
	r.inflated += len(out)
	return out, nil
}

// nextPiece goes on with a large batch or set, or ends it.
func (r *Reader) nextPiece() error {
	piece, err := r.rest.next()
	r.inflated += len(piece)
	switch {
	case err != nil:
		return corrupt("%v", err)
	case len(piece) == 0:
		r.rest = nil
	case r.batch.left > 0:
		r.batch.data = piece
	default:
		r.set.data = piece
	}
	return nil
}
