package fetch

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// maxAborted bounds the aborted transactions listed for one partition.
const maxAborted = 1 << 22

var errMalformed = errors.New("the answer is not a well-formed Fetch response")

// share is the header of one partition's part of a response.
type share struct {
	kafka.TopicPartition
	code                      sarama.KError
	highWatermark, lastStable int64 // -1 if unknown
	aborted                   []feed.Aborted
	size                      int // of the records that follow
}

// response parses a Fetch response as it arrives, so that it is never in memory
// as a whole. After the first error, every read returns zero.
type response struct {
	in       *bufio.Reader
	left     int // bytes of the body not yet read
	version  int16
	throttle time.Duration
	err      error
}

// shares yields each partition's header, which is valid for that turn only.
// The loop may then call records; otherwise they are discarded.
func (r *response) shares() iter.Seq[*share] {
	return func(yield func(*share) bool) {
		r.header()
		var s share
		for topics := r.count(); topics > 0 && r.err == nil; topics-- {
			s.Topic = r.string()
			for partitions := r.count(); partitions > 0; partitions-- {
				r.share(&s)
				after := r.left - s.size
				if r.err != nil || !yield(&s) {
					return
				}
				r.skip(r.left - after)
			}
		}
		if r.left > 0 {
			r.fail(errMalformed)
		}
	}
}

func (r *response) header() {
	if r.version >= versionThrottle {
		r.throttle = time.Duration(max(r.int32(), 0)) * time.Millisecond
	}
	if r.version >= versionSessions {
		r.fail(broker.CodeError(sarama.KError(r.int16())))
		r.skip(4) // the session's id
	}
}

func (r *response) share(s *share) {
	s.Partition, s.code, s.highWatermark = r.int32(), sarama.KError(r.int16()), r.int64()
	s.lastStable, s.aborted = -1, nil
	if r.version >= versionTransactions {
		s.lastStable = r.int64()
		if r.version >= versionLogStart {
			r.skip(8)
		}
		n := r.count()
		if n > maxAborted {
			r.fail(errMalformed)
		}
		for ; n > 0 && r.err == nil; n-- {
			s.aborted = append(s.aborted, feed.Aborted{ProducerID: r.int64(), FirstOffset: r.int64()})
		}
	}
	if r.version >= versionReadReplica {
		r.skip(4) // we name no rack, so the leader names no other replica
	}
	s.size = r.count()
}

// records reads the next n bytes into memory of their own.
func (r *response) records(n int) []byte {
	if !r.claim(n) {
		return nil
	}
	data := make([]byte, n)
	_, err := io.ReadFull(r.in, data)
	r.fail(err)
	return data
}

// count reads the length of an array or of bytes. Null counts as empty.
func (r *response) count() int {
	n := int(r.int32())
	if n < -1 || n > r.left {
		r.fail(errMalformed)
		return 0
	}
	return max(n, 0)
}

func (r *response) string() string {
	n := int(r.int16())
	if b := r.next(n); r.err == nil {
		return string(b)
	}
	return ""
}

func (r *response) int16() int16 { return int16(binary.BigEndian.Uint16(r.next(2))) }
func (r *response) int32() int32 { return int32(binary.BigEndian.Uint32(r.next(4))) }
func (r *response) int64() int64 { return int64(binary.BigEndian.Uint64(r.next(8))) }

var zeros [8]byte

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
