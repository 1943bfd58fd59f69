// Package recordstest writes messages the way a broker serves them, in every
// format and codec. It is for tests and for the in-process broker.
package recordstest

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// Format says how to write records. The zero value is plain format 0.
type Format struct {
	// Magic is the message format: 0, 1 or 2. Format 0 drops timestamps, and
	// only format 2 keeps headers.
	Magic int8
	Codec Codec
	// LogAppendTime marks the greatest timestamp as set by the broker.
	LogAppendTime bool

	// The rest is for format 2 only.

	// LeaderEpoch is that of the leader that wrote the batch.
	LeaderEpoch int32
	// Transactional makes the batch part of ProducerID's open transaction.
	Transactional bool
	ProducerID    int64
	// Compacted is the number of offsets that the batch spans after its last
	// record, as when compaction has removed them.
	Compacted int32
}

// Values returns one record for each value, with offsets that count up from first.
func Values(first int64, values ...string) []records.Record {
	recs := make([]records.Record, len(values))
	for i, v := range values {
		recs[i] = records.Record{Offset: first + int64(i), Timestamp: -1, Value: []byte(v)}
	}
	return recs
}

// Append writes recs, whose offsets must ascend, after dst: as one batch, one
// compressed set, or a run of plain messages.
func (f Format) Append(dst []byte, recs ...records.Record) []byte {
	if len(recs) == 0 {
		return dst
	}
	first, last := recs[0].Offset, recs[len(recs)-1].Offset
	if f.Magic == 2 {
		return f.appendBatch(dst, 0, first, last+int64(f.Compacted), recs)
	}
	if f.Codec == None {
		for _, rec := range recs {
			dst = f.appendMessage(dst, rec)
		}
		return dst
	}
	var set []byte
	for _, rec := range recs {
		if f.Magic == 1 {
			rec.Offset -= first
		}
		set = Format{Magic: f.Magic}.appendMessage(set, rec)
	}
	return f.appendMessage(dst, records.Record{Offset: last, Timestamp: maxTimestamp(recs), Value: f.Codec.Compress(set)})
}

// AppendEmpty writes a batch that compaction has left without records.
func AppendEmpty(dst []byte, first, last int64) []byte {
	return Format{}.appendBatch(dst, 0, first, last, nil)
}

// AppendCommit writes the control batch that commits a producer's transaction.
func AppendCommit(dst []byte, offset, producerID int64) []byte {
	return appendMarker(dst, offset, producerID, 1)
}

// AppendAbort writes the control batch that aborts a producer's transaction.
func AppendAbort(dst []byte, offset, producerID int64) []byte {
	return appendMarker(dst, offset, producerID, 0)
}

func appendMarker(dst []byte, offset, producerID int64, kind byte) []byte {
	const control = 0x20
	marker := records.Record{Offset: offset, Key: []byte{0, 0, 0, kind}, Value: make([]byte, 6)}
	f := Format{Transactional: true, ProducerID: producerID}
	return f.appendBatch(dst, control, offset, offset, []records.Record{marker})
}

// Seal sets the length and checksum of one message or batch to fit its bytes.
func Seal(entry []byte) {
	binary.BigEndian.PutUint32(entry[8:], uint32(len(entry)-12))
	if entry[16] == 2 {
		binary.BigEndian.PutUint32(entry[17:], crc32.Checksum(entry[21:], crc32.MakeTable(crc32.Castagnoli)))
	} else {
		binary.BigEndian.PutUint32(entry[12:], crc32.ChecksumIEEE(entry[16:]))
	}
}

func (f Format) attributes() byte {
	attributes := f.Codec.id()
	if f.LogAppendTime && f.Magic > 0 {
		attributes |= 0x08
	}
	return attributes
}

func (f Format) appendMessage(dst []byte, rec records.Record) []byte {
	start := len(dst)
	dst = binary.BigEndian.AppendUint64(dst, uint64(rec.Offset))
	dst = append(dst, make([]byte, 8)...) // length and checksum
	dst = append(dst, byte(f.Magic), f.attributes())
	if f.Magic == 1 {
		dst = binary.BigEndian.AppendUint64(dst, uint64(rec.Timestamp))
	}
	for _, field := range [][]byte{rec.Key, rec.Value} {
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(fieldLength(field))), field...)
	}
	Seal(dst[start:])
	return dst
}

func (f Format) appendBatch(dst []byte, flags byte, first, last int64, recs []records.Record) []byte {
	firstTime, producer := int64(-1), int64(-1)
	if len(recs) > 0 {
		firstTime = recs[0].Timestamp
	}
	if f.Transactional {
		flags, producer = flags|0x10, f.ProducerID
	}
	var body, record []byte
	for _, rec := range recs {
		record = appendRecord(record[:0], rec, first, firstTime)
		body = appendField(body, record)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint64(dst, uint64(first))
	dst = append(dst, make([]byte, 4)...) // length
	dst = binary.BigEndian.AppendUint32(dst, uint32(f.LeaderEpoch))
	dst = append(dst, 2, 0, 0, 0, 0, 0, flags|f.attributes())
	dst = binary.BigEndian.AppendUint32(dst, uint32(last-first))
	dst = binary.BigEndian.AppendUint64(dst, uint64(firstTime))
	dst = binary.BigEndian.AppendUint64(dst, uint64(maxTimestamp(recs)))
	dst = binary.BigEndian.AppendUint64(dst, uint64(producer))
	dst = append(dst, make([]byte, 6)...) // producer epoch and first sequence
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(recs)))
	dst = append(dst, f.Codec.Compress(body)...)
	Seal(dst[start:])
	return dst
}

func appendRecord(dst []byte, rec records.Record, first, firstTime int64) []byte {
	dst = append(dst, 0)
	dst = binary.AppendVarint(dst, rec.Timestamp-firstTime)
	dst = binary.AppendVarint(dst, rec.Offset-first)
	dst = appendField(appendField(dst, rec.Key), rec.Value)
	dst = binary.AppendVarint(dst, int64(len(rec.Headers)))
	for _, h := range rec.Headers {
		dst = appendField(appendField(dst, []byte(h.Key)), h.Value)
	}
	return dst
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, fieldLength(field)), field...)
}

func fieldLength(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}

func maxTimestamp(recs []records.Record) int64 {
	latest := int64(-1)
	for _, rec := range recs {
		latest = max(latest, rec.Timestamp)
	}
	return latest
}
