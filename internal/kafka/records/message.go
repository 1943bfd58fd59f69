package records

import (
	"encoding/binary"
)

// messageSet is the unread content of a compressed message of format 0 or 1.
type messageSet struct {
	data          []byte
	base          int64 // added to the inner offsets
	last          int64
	logAppendTime bool
	timestamp     int64
}

// parseMessage verifies a message of format 0 or 1 and fills rec. The entry
// has at least minEntrySize bytes.
func parseMessage(entry []byte, rec *Record) error {
	magic := entry[magicAt]
	if magic > 1 {
		return corrupt("unknown message format %d", magic)
	}
	stored := binary.BigEndian.Uint32(entry[messageCRCAt:])
	if sum := messageChecksum(entry); sum != stored {
		return errChecksum(stored, sum)
	}
	rec.Offset = int64At(entry, 0)
	if rec.Offset < 0 || rec.Offset > maxOffset {
		return corrupt("impossible offset %d", rec.Offset)
	}
	rec.Timestamp, rec.LogAppendTime, rec.Headers = -1, false, nil
	at := messageFieldsAt
	if magic == 1 {
		rec.Timestamp = int64At(entry, at)
		rec.LogAppendTime = entry[messageAttributesAt]&logAppendTimeFlag != 0
		at += 8
	}
	rec.Key, at = messageField(entry, at)
	rec.Value, at = messageField(entry, at)
	if at != len(entry) {
		return corrupt("key and value do not add up to the message's length")
	}
	return nil
}

// messageField returns the key or value at b[at:] and the position after it.
// That position is beyond len(b) if the field is malformed or at already was.
func messageField(b []byte, at int) ([]byte, int) {
	if len(b)-at >= 4 {
		n := int(int32At(b, at))
		at += 4
		if n == -1 {
			return nil, at
		}
		if uint(n) <= uint(len(b)-at) {
			return b[at : at+n : at+n], at + n
		}
	}
	return nil, len(b) + 1
}

func errChecksum(stored, computed uint32) error {
	return corrupt("stored checksum %08x, computed %08x", stored, computed)
}

// messageSize is EntrySize, or -1 for a size that no message can have.
func messageSize(head []byte) int64 {
	if size := EntrySize(head); size >= minEntrySize {
		return size
	}
	return -1
}

// openSet decompresses a verified wrapper and checks the lengths inside it.
func (r *Reader) openSet(wrapper *Record, magic byte, c codec) error {
	data, err := r.decompress(c, wrapper.Value, messageSize)
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return corrupt("a compressed set holds no message")
	}
	var last int64
	for rest := data; len(rest) > 0; {
		size := EntrySize(rest)
		if size < minEntrySize || size > int64(len(rest)) {
			return errLength(rest)
		}
		last, rest = int64At(rest, 0), rest[size:]
	}
	if r.rest != nil {
		last = int64At(r.rest.lastHead[:], 0)
	}
	// Inner offsets are absolute in format 0 and relative in format 1.
	if last < 0 || last > wrapper.Offset || magic == 0 && last != wrapper.Offset {
		return corrupt("a compressed set at offset %d ends with offset %d", wrapper.Offset, last)
	}
	base := wrapper.Offset - last
	if r.next > 0 && r.next <= r.from && base+int64At(data, 0) > r.from {
		return errServedBelow(r.next-1, r.from) // Scan cannot see where a set starts
	}
	r.set = messageSet{
		data: data, base: base, last: wrapper.Offset,
		logAppendTime: wrapper.LogAppendTime, timestamp: wrapper.Timestamp,
	}
	return nil
}

func (r *Reader) readSet(dst []Record) (n int, err error) {
	set, data := &r.set, r.set.data
	for n < len(dst) && len(data) > 0 {
		size := EntrySize(data)
		entry, rec := data[:size], &dst[n]
		data = data[size:]
		if err := parseMessage(entry, rec); err != nil {
			return n, err
		}
		if entry[messageAttributesAt]&codecMask != 0 {
			return n, corrupt("a compressed set inside a compressed set")
		}
		rec.Offset += set.base
		if rec.Offset < r.next {
			return n, errBackwards(rec.Offset, r.next-1)
		}
		if rec.Offset > set.last {
			return n, errBackwards(set.last, rec.Offset)
		}
		if rec.LogAppendTime = set.logAppendTime; set.logAppendTime {
			rec.Timestamp = set.timestamp
		}
		r.next = rec.Offset + 1
		if rec.Offset >= r.from {
			n++
		}
	}
	set.data = data
	return n, nil
}
