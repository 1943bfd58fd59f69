package mirror

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/zkconsumer/zkconsumer/stream"
)

// Codec is a compression codec, by its number in the protocol.
type Codec int16

const (
	plain Codec = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// ParseCodec takes a codec's name or, as Kafka 0.8's producer does, its number.
func ParseCodec(text string) (Codec, error) {
	for i, name := range codecNames {
		if strings.EqualFold(text, name) || text == strconv.Itoa(i) {
			return Codec(i), nil
		}
	}
	return 0, fmt.Errorf("%q is not one of %s", text, strings.Join(codecNames, ", "))
}

// Where the fields of a record batch are.
const (
	lengthAt     = 8
	epochAt      = 12
	magicAt      = 16
	checksumAt   = 17
	attributesAt = 21
	lastDeltaAt  = 23
	firstTimeAt  = 27
	maxTimeAt    = 35
	producerAt   = 43
	sequenceAt   = 53
	countAt      = 57
	recordsAt    = 61
)

// sequenceMask wraps a sequence number as brokers do.
const sequenceMask = math.MaxInt32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batchHeader is what a batch in a log says of its producer.
type batchHeader struct {
	last         int64 // offset
	producerID   int64
	nextSequence int64
}

// readBatchHeader takes one whole batch, or a message of an older format, which
// has no producer.
func readBatchHeader(entry []byte) batchHeader {
	base := int64(binary.BigEndian.Uint64(entry))
	if len(entry) < recordsAt || entry[magicAt] != 2 {
		return batchHeader{last: base, producerID: -1}
	}
	delta := int64(binary.BigEndian.Uint32(entry[lastDeltaAt:]))
	return batchHeader{
		last:         base + delta,
		producerID:   int64(binary.BigEndian.Uint64(entry[producerAt:])),
		nextSequence: (int64(binary.BigEndian.Uint32(entry[sequenceAt:])) + delta + 1) & sequenceMask,
	}
}

// encoder writes batches of copies, one after the other, into one buffer.
type encoder struct {
	buf []byte

	// These describe the open batch.
	start, count       int
	firstTime, maxTime int64
	now                int64 // stands in for a missing timestamp

	// origin is the encoded header for the ten offsets from decade on, which differ
	// only in its last byte.
	origin []byte
	decade int64

	squeezed bytes.Buffer
	gzip     *gzip.Writer
	lz4      *lz4.Writer
	zstd     *zstd.Encoder
}

func (e *encoder) begin(now int64) {
	e.start, e.count, e.now = len(e.buf), 0, now
	e.buf = append(e.buf, make([]byte, recordsAt)...)
}

// size is that of the open batch before compression.
func (e *encoder) size() int { return len(e.buf) - e.start }

// add appends a copy of m, unless that takes a batch that is not empty over limit.
func (e *encoder) add(m *stream.Message, limit int) bool {
	timestamp := e.now
	if !m.Timestamp.IsZero() {
		timestamp = m.Timestamp.UnixMilli()
	}
	if e.count == 0 {
		e.firstTime, e.maxTime = timestamp, timestamp
	}
	if digit := m.Offset - e.decade; e.origin == nil || digit < 0 || digit > 9 {
		var room [24]byte
		e.decade = m.Offset - m.Offset%10
		e.origin = appendField(appendText(e.origin[:0], originKey), strconv.AppendInt(append(room[:0], originPrefix...), e.decade, 10))
	}
	size := 1 + varintSize(timestamp-e.firstTime) + varintSize(int64(e.count)) + fieldSize(len(m.Key)) + fieldSize(len(m.Value)) +
		varintSize(int64(len(m.Headers)+1)) + len(e.origin)
	for _, h := range m.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	if e.count > 0 && e.size()+fieldSize(size) > limit {
		return false
	}
	b := binary.AppendVarint(slices.Grow(e.buf, fieldSize(size)), int64(size))
	b = binary.AppendVarint(append(b, 0), timestamp-e.firstTime) // after the unused attributes
	b = binary.AppendVarint(b, int64(e.count))
	b = appendField(appendField(b, m.Key), m.Value)
	b = binary.AppendVarint(b, int64(len(m.Headers)+1))
	for _, h := range m.Headers {
		b = appendField(appendText(b, h.Key), h.Value)
	}
	b = append(b, e.origin...)
	b[len(b)-1] = '0' + byte(m.Offset-e.decade)
	e.buf = b
	e.count++
	e.maxTime = max(e.maxTime, timestamp)
	return true
}

// finish closes the open batch. The result is valid until the buffer is reused.
func (e *encoder) finish(codec Codec, producerID, sequence int64) ([]byte, error) {
	if codec != plain {
		squeezed, err := e.compress(codec, e.buf[e.start+recordsAt:])
		if err != nil {
			return nil, fmt.Errorf("compress with %s: %w", codecNames[codec], err)
		}
		e.buf = append(e.buf[:e.start+recordsAt], squeezed...)
	}
	b := e.buf[e.start:]
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-epochAt))
	binary.BigEndian.PutUint32(b[epochAt:], math.MaxUint32) // the leader fills it in
	b[magicAt] = 2
	binary.BigEndian.PutUint16(b[attributesAt:], uint16(codec))
	binary.BigEndian.PutUint32(b[lastDeltaAt:], uint32(e.count-1))
	binary.BigEndian.PutUint64(b[firstTimeAt:], uint64(e.firstTime))
	binary.BigEndian.PutUint64(b[maxTimeAt:], uint64(e.maxTime))
	binary.BigEndian.PutUint64(b[producerAt:], uint64(producerID)) // in epoch 0, for ever
	binary.BigEndian.PutUint32(b[sequenceAt:], uint32(sequence))
	binary.BigEndian.PutUint32(b[countAt:], uint32(e.count))
	binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b[attributesAt:], castagnoli))
	return b, nil
}

func (e *encoder) compress(codec Codec, data []byte) (_ []byte, err error) {
	e.squeezed.Reset()
	e.squeezed.Grow(snappy.MaxEncodedLen(len(data)))
	switch room := e.squeezed.AvailableBuffer(); codec {
	case snappyCodec:
		return snappy.Encode(room[:cap(room)], data), nil
	case zstdCodec:
		if e.zstd == nil {
			if e.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(maxBatchBytes)); err != nil {
				return nil, err
			}
		}
		return e.zstd.EncodeAll(data, room), nil
	case lz4Codec:
		if e.lz4 == nil {
			e.lz4 = lz4.NewWriter(nil)
			if err := e.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb)); err != nil {
				return nil, err
			}
		}
		e.lz4.Reset(&e.squeezed)
		if _, err = e.lz4.Write(data); err == nil {
			err = e.lz4.Close()
		}
	default:
		if e.gzip == nil {
			e.gzip = gzip.NewWriter(nil)
		}
		e.gzip.Reset(&e.squeezed)
		if _, err = e.gzip.Write(data); err == nil {
			err = e.gzip.Close()
		}
	}
	return e.squeezed.Bytes(), err
}

func appendField(b, field []byte) []byte {
	return append(binary.AppendVarint(b, fieldLength(field)), field...)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// fieldSize serves for null too, whose length takes one byte as 0 does.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(n int64) int {
	return int(uint(bits.Len64(uint64(n<<1)^uint64(n>>63)|1))+6) / 7
}
