package records

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is the unread part of a verified batch of format 2.
type batch struct {
	data          []byte
	left          int // records
	first, last   int64
	timestamp     int64 // the base of the deltas, or the log-append time
	logAppendTime bool
}

func startsWithControl(data []byte) bool {
	return len(data) >= batchRecordsAt && data[magicAt] == 2 && data[batchAttributesAt+1]&controlFlag != 0
}

// openBatch verifies a batch, then makes it the open one or passes over it.
func (r *Reader) openBatch(entry []byte) error {
	if len(entry) < batchRecordsAt {
		return corrupt("a batch of only %d bytes", len(entry))
	}
	stored := binary.BigEndian.Uint32(entry[batchCRCAt:])
	if sum := crc32.Checksum(entry[batchAttributesAt:], castagnoli); sum != stored {
		return errChecksum(stored, sum)
	}
	attributes := entry[batchAttributesAt+1]
	b := batch{
		data:          entry[batchRecordsAt:],
		left:          int(int32At(entry, batchCountAt)),
		first:         int64At(entry, 0),
		timestamp:     int64At(entry, batchFirstTimeAt),
		logAppendTime: attributes&logAppendTimeFlag != 0,
	}
	b.last = b.first + int64(int32At(entry, batchLastDeltaAt))
	if b.left < 0 || b.first < 0 || b.first > maxOffset || b.last < b.first {
		return corrupt("malformed batch header")
	}
	if b.first < r.next {
		return errBackwards(b.first, r.next-1)
	}
	if b.logAppendTime {
		b.timestamp = int64At(entry, batchMaxTimeAt)
	}

	producer, control := int64At(entry, batchProducerAt), attributes&controlFlag != 0
	aborted := attributes&(transactionalFlag|controlFlag) != 0 && r.aborted.covers(producer, b.last)
	// A control batch is opened only to see whether it ends an aborted transaction.
	if b.left == 0 || control != aborted || !control && b.last < r.from {
		r.next = b.last + 1
		return nil
	}
	if c := codec(attributes & codecMask); c != plain {
		var err error
		if b.data, err = r.decompress(c, b.data, recordSize); err != nil {
			return err
		}
	}
	if control {
		r.rest = nil
		return r.readMarker(&b, producer)
	}
	r.batch = b
	return nil
}

// readMarker reads a control batch of a producer whose transaction is aborted.
func (r *Reader) readMarker(b *batch, producer int64) error {
	var marker Record
	// The key is a version and a type, of two bytes each. Type 0 is abort.
	if r.parseRecord(b, b.data, &marker) < 0 || len(marker.Key) < 4 {
		return corrupt("malformed control record")
	}
	if binary.BigEndian.Uint16(marker.Key[2:]) == 0 {
		r.aborted.end(producer)
	}
	r.next = b.last + 1
	return nil
}

func (r *Reader) readBatch(dst []Record) (n int, err error) {
	b, data := &r.batch, r.batch.data
	for n < len(dst) && b.left > 0 {
		rec := &dst[n]
		size := r.parseRecord(b, data, rec)
		if size < 0 {
			if len(data) == 0 && r.rest != nil {
				break
			}
			return n, corrupt("malformed record in the batch at offset %d", b.first)
		}
		if rec.Offset < r.next {
			return n, errBackwards(rec.Offset, r.next-1)
		}
		data = data[size:]
		if b.left--; b.left == 0 && (len(data) > 0 || r.rest != nil && r.rest.left > 0) {
			return n, corrupt("the batch at offset %d holds more than its count of records", b.first)
		}
		r.next = rec.Offset + 1
		if rec.Offset >= r.from {
			n++
		}
	}
	b.data = data
	if b.left == 0 {
		r.next = b.last + 1
	}
	return n, nil
}

// recordSize is EntrySize for a record in a batch.
func recordSize(head []byte) int64 {
	length, at := varint(head, 0)
	if at > len(head) || length < 0 || length > math.MaxInt32 {
		return -1
	}
	return int64(at) + length
}

// parseRecord fills rec from the start of data. It returns the record's size,
// or -1 if it is malformed.
func (r *Reader) parseRecord(b *batch, data []byte, rec *Record) int {
	length, at := varint(data, 0)
	if length < 0 || length > int64(len(data)-at) {
		return -1
	}
	data = data[:at+int(length)]
	timeDelta, at := varint(data, at+1) // after the unused attributes
	offsetDelta, at := varint(data, at)
	rec.Key, at = recordField(data, at)
	rec.Value, at = recordField(data, at)
	rec.Headers = nil
	if at == len(data)-1 && data[at] == 0 {
		at++
	} else {
		rec.Headers, at = r.parseHeaders(data, at)
	}
	if at != len(data) || offsetDelta < 0 || offsetDelta > b.last-b.first {
		return -1
	}
	rec.Offset, rec.Timestamp, rec.LogAppendTime = b.first+offsetDelta, b.timestamp, b.logAppendTime
	if !b.logAppendTime {
		rec.Timestamp += timeDelta
	}
	return at
}

func (r *Reader) parseHeaders(data []byte, at int) ([]kafka.Header, int) {
	count, at := varint(data, at)
	// A header takes two bytes at least on the wire, and far more in memory.
	if count < 0 || count > int64(len(data)-at)/2 || count > maxHeaders {
		return nil, len(data) + 1
	}
	headers := r.headers.take(int(count))
	for i := range headers {
		var key []byte
		if key, at = recordField(data, at); key == nil {
			return nil, len(data) + 1
		}
		headers[i].Key = r.headers.intern(key)
		headers[i].Value, at = recordField(data, at)
	}
	return headers, at
}

// varint returns the zigzag number at b[at:] and the position after it. That
// position is beyond len(b) if the number is malformed or at already was.
func varint(b []byte, at int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(b)) && shift < 64; shift += 7 {
		c := b[at]
		at++
		u |= uint64(c&0x7f) << shift
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, len(b) + 1
}

// recordField is messageField for format 2.
func recordField(b []byte, at int) ([]byte, int) {
	n, at := varint(b, at)
	if n == -1 {
		return nil, at
	}
	if n < 0 || n > int64(len(b)-at) {
		return nil, len(b) + 1
	}
	end := at + int(n)
	return b[at:end:end], end
}
