package records

import (
	"bytes"
	"math"
)

// Scan walks the headers in data, which a broker served for offset from. It
// returns the length of the prefix that holds whole messages and batches, and
// the offset that follows them. A cut-off tail is no error. If nothing whole
// reaches from, the results are 0 and from.
//
// With an error, whole and next describe the sound part before the damage.
// Offsets have no checksum, so Scan checks them against their neighbours: a
// wrong one must not make the consumer skip messages. One that still fits
// between its neighbours looks like compaction, and passes.
func Scan(data []byte, from int64) (whole int, next int64, err error) {
	sound, err := ScanBefore(data, from, math.MaxInt64)
	return sound.Size, sound.Next, err
}

// Prefix is the whole entries at the start of some data.
type Prefix struct {
	Size int
	// Next is the offset that follows them.
	Next int64
	// LastAt is where the last of them begins.
	LastAt int
}

// ScanBefore is Scan for a log that is known to end at offset end. It also
// refuses a jump to an offset beyond that.
func ScanBefore(data []byte, from, end int64) (Prefix, error) {
	var sound, previous Prefix // after the last accepted entry, and before it
	for rest := data; len(rest) >= bodyAt; rest = data[sound.Size:] {
		size, offset := EntrySize(rest), int64At(rest, 0)
		if offset == -1 && size > int64(len(rest)) {
			break // padding, from a broker that converts to an older format
		}
		if size < minEntrySize {
			return sound.result(from, corrupt("impossible length %d", size-bodyAt))
		}
		if offset < 0 || offset > maxOffset {
			return sound.result(from, corrupt("impossible offset %d", offset))
		}
		if n := min(len(rest), sound.Size); sound.LastAt == 0 && n > magicAt && bytes.Equal(rest[:n], data[:n]) {
			break // such a broker sends the first message twice if it comes after a transaction marker
		}
		if offset < sound.Next {
			err := errBackwards(offset, sound.Next-1)
			if offset > max(previous.Next, from) {
				// This offset fits the earlier ones: the last entry jumped.
				return previous.result(from, err)
			}
			return sound.result(from, err)
		}
		if size > int64(len(rest)) {
			break
		}

		last, wrapper := offset, false
		switch magic := rest[magicAt]; magic {
		case 0, 1:
			// A compressed set carries the offset of its last message.
			wrapper = rest[messageAttributesAt]&codecMask != 0
		case 2:
			if size < batchRecordsAt || int32At(rest, batchLastDeltaAt) < 0 {
				return sound.result(from, corrupt("malformed batch header"))
			}
			last += int64(int32At(rest, batchLastDeltaAt))
		default:
			return sound.result(from, corrupt("unknown message format %d", magic))
		}
		if offset > max(sound.Next, from) {
			if last >= end {
				return sound.result(from, corrupt("offset %d is beyond the log's end, %d", last, end))
			}
			if sound.Size > 0 && sound.Next <= from && !wrapper {
				return Prefix{Next: from}, errServedBelow(sound.Next-1, from)
			}
		}
		previous, sound = sound, Prefix{Size: sound.Size + int(size), Next: last + 1, LastAt: sound.Size}
	}
	return sound.result(from, nil)
}

func (p Prefix) result(from int64, err error) (Prefix, error) {
	if p.Next <= from {
		return Prefix{Next: from}, err
	}
	return p, err
}

// IsPadding reports whether data begins with the filler that a broker sends in
// place of messages which it could not convert to an older format.
func IsPadding(data []byte) bool { return len(data) >= bodyAt && int64At(data, 0) == -1 }
