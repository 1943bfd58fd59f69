// Package records reads the bytes that a broker serves for a partition:
// message sets in formats 0 and 1 and record batches in format 2, in any mix,
// plain or compressed with gzip, snappy, LZ4 or zstd.
//
// The work is split in two. A fetcher calls Scan, which looks only at headers,
// to learn where the next fetch starts. The stream's own goroutine then runs a
// Reader over the same bytes, which verifies every checksum and decompresses.
//
// Keys and values are not copied. They point into the chunk, or into
// decompressed bytes that are never reused. Any input is safe: damage is an
// error that matches ErrCorrupt, and memory is bounded by the Reader's limit.
package records

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var (
	// ErrCorrupt matches every error about bytes that are not valid messages.
	ErrCorrupt = errors.New("corrupt message")
	// ErrTooLarge matches every error about a message that exceeds a size limit.
	ErrTooLarge = errors.New("message too large")
)

// Record is one message. A null key or value is nil; an empty one is not.
type Record struct {
	Offset int64
	// Timestamp is in milliseconds since the epoch, or -1 if there is none.
	Timestamp  int64
	Key, Value []byte
	Headers    []kafka.Header
	// LogAppendTime says that the broker set Timestamp, not the producer.
	LogAppendTime bool
}

// An entry is a message of format 0 or 1, or a batch of format 2. These are
// positions within one. No checksum covers the offset or the length.
const (
	lengthAt = 8
	bodyAt   = 12 // the length counts from here
	magicAt  = 16

	messageCRCAt        = 12
	messageAttributesAt = 17
	messageFieldsAt     = 18
	minEntrySize        = 26 // format 0 with a null key and value

	batchEpochAt      = 12
	batchCRCAt        = 17
	batchAttributesAt = 21
	batchLastDeltaAt  = 23
	batchFirstTimeAt  = 27
	batchMaxTimeAt    = 35
	batchProducerAt   = 43
	batchCountAt      = 57
	batchRecordsAt    = 61
)

// Attribute bits.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

// maxOffset keeps sums of offsets from overflowing. No real log gets near it.
const maxOffset = 1 << 62

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// EntrySize returns the size that the first message or batch in data claims to
// have, or 0 if data is too short to tell.
func EntrySize(data []byte) int64 {
	if len(data) < bodyAt {
		return 0
	}
	return bodyAt + int64(int32At(data, lengthAt))
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func errBackwards(offset, before int64) error {
	return corrupt("offset %d follows offset %d", offset, before)
}

// errServedBelow is for an entry that lies wholly below the offset asked for and
// is followed by a gap. Its offset may be wrong. A fetcher that has made sure that
// it is not leaves such entries out.
func errServedBelow(offset, from int64) error {
	return corrupt("offset %d was served for offset %d", offset, from)
}
