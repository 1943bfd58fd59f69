package fetch

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// maxAborted bounds the aborted transactions listed for one partition.
const maxAborted = 1 << 22

var errMalformed = errors.New("the answer is not a well-formed Fetch response")

// partitionHeader is what a response says of a partition, but for its records.
type partitionHeader struct {
	partitionKey
	code                      kafka.Code
	highWatermark, lastStable int64 // -1 if unknown
	aborted                   []feed.Aborted
	readReplica               int32 // the broker to fetch from instead, or -1
	divergesAt                int64 // where the epoch that we named ends, if before our offset; or -1
	size                      int   // of the records that follow
}

// end is that of the readable log, or -1.
func (h *partitionHeader) end(readCommitted bool) int64 {
	if readCommitted && h.lastStable >= 0 {
		return h.lastStable
	}
	return h.highWatermark
}

// response parses a Fetch response as it arrives, so that it is never in memory
// as a whole. After the first error, every read returns zero.
type response struct {
	in      *bufio.Reader
	left    int // bytes of the body not yet read
	version int16
	err     error

	throttle time.Duration
	code     kafka.Code
	session  int32
}

// partitions yields each partition's header, which is valid for that turn only.
// The loop may then call records; otherwise they are discarded.
func (r *response) partitions() iter.Seq[*partitionHeader] {
	return func(yield func(*partitionHeader) bool) {
		r.header()
		var h partitionHeader
		for topics := r.count(); topics > 0 && r.err == nil; topics-- {
			r.topic(&h.topicKey)
			for partitions := r.count(); partitions > 0; partitions-- {
				r.partition(&h)
				// The tagged fields come after the records. Those that matter come without any.
				empty := h.size == 0
				if empty {
					r.tags(&h)
				}
				after := r.left - h.size
				if r.err != nil || !yield(&h) {
					return
				}
				if r.skip(r.left - after); !empty {
					r.tags(nil)
				}
			}
			r.tags(nil)
		}
		if r.tags(nil); r.left > 0 {
			r.fail(errMalformed)
		}
	}
}

func (r *response) header() {
	r.tags(nil)
	if r.version >= versionThrottle {
		r.throttle = time.Duration(max(r.int32(), 0)) * time.Millisecond
	}
	if r.version >= versionSessions {
		r.code, r.session = kafka.Code(r.int16()), r.int32()
	}
}

func (r *response) topic(key *topicKey) {
	var n int
	switch {
	case r.version >= versionTopicIDs:
		copy(key.id[:], r.next(len(key.id)))
		return
	case r.version >= versionFlexible:
		n = r.uvarint() - 1
	default:
		n = int(r.int16())
	}
	if name := r.next(n); r.err == nil && string(name) != key.name {
		key.name = string(name)
	}
}

func (r *response) partition(h *partitionHeader) {
	h.partition, h.code, h.highWatermark = r.int32(), kafka.Code(r.int16()), r.int64()
	h.lastStable, h.aborted, h.readReplica, h.divergesAt = -1, nil, -1, -1
	if r.version >= versionTransactions {
		h.lastStable = r.int64()
		if r.version >= versionLogStart {
			r.skip(8)
		}
		n := r.count()
		if n > maxAborted {
			r.fail(errMalformed)
		}
		for ; n > 0 && r.err == nil; n-- {
			h.aborted = append(h.aborted, feed.Aborted{ProducerID: r.int64(), FirstOffset: r.int64()})
			r.tags(nil)
		}
	}
	if r.version >= versionReadReplica {
		h.readReplica = r.int32()
	}
	h.size = r.count()
}

// tags passes over tagged fields. Those of a partition go into h.
func (r *response) tags(h *partitionHeader) {
	if r.version < versionFlexible {
		return
	}
	const divergingEpoch, itsSize = 0, 4 + 8
	for n := r.uvarint(); n > 0 && r.err == nil; n-- {
		tag, size := r.uvarint(), r.uvarint()
		if h != nil && tag == divergingEpoch {
			r.skip(4) // the epoch
			h.divergesAt, size = r.int64(), size-itsSize
		}
		r.skip(size) // fails if the field was too short
	}
}

// records fills data with the next bytes.
func (r *response) records(data []byte) {
	if r.claim(len(data)) {
		_, err := io.ReadFull(r.in, data)
		r.fail(err)
	}
}

// count reads the length of an array or of bytes. Null counts as empty.
func (r *response) count() (n int) {
	if r.version >= versionFlexible {
		n = r.uvarint() - 1
	} else {
		n = int(r.int32())
	}
	if n < -1 || n > r.left {
		r.fail(errMalformed)
		return 0
	}
	return max(n, 0)
}

func (r *response) uvarint() int {
	var n uint64
	for shift := 0; shift < 32; shift += 7 {
		b := r.next(1)[0]
		if n |= uint64(b&0x7f) << shift; b < 0x80 && n <= math.MaxInt32 {
			return int(n)
		}
	}
	r.fail(errMalformed)
	return 0
}

func (r *response) int16() int16 { return int16(binary.BigEndian.Uint16(r.next(2))) }
func (r *response) int32() int32 { return int32(binary.BigEndian.Uint32(r.next(4))) }
func (r *response) int64() int64 { return int64(binary.BigEndian.Uint64(r.next(8))) }

var zeros [16]byte

// next returns n bytes that are valid until the next read.
func (r *response) next(n int) []byte {
	if r.claim(n) {
		b, err := r.in.Peek(n)
		if err == nil {
			_, _ = r.in.Discard(n) // they are buffered
			return b
		}
		r.fail(err)
	}
	return zeros[:]
}

func (r *response) skip(n int) {
	if r.claim(n) {
		_, err := r.in.Discard(n)
		r.fail(err)
	}
}

// claim reports whether n more bytes may be read, and counts them as read.
func (r *response) claim(n int) bool {
	if n < 0 || n > r.left {
		r.fail(errMalformed)
	}
	if r.err != nil {
		return false
	}
	r.left -= n
	return true
}

func (r *response) fail(err error) {
	if r.err == nil && err != nil {
		r.err = hungUp(err)
	}
}
