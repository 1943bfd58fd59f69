package records

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// Describe returns the landmark of the first entry in data, of which it needs
// only the header. Without that, the landmark is the zero value.
func Describe(data []byte) (l kafka.Landmark) {
	size := EntrySize(data)
	if len(data) < minEntrySize || size < minEntrySize || int64At(data, 0) < 0 {
		return l
	}
	l = kafka.Landmark{HasEntry: true, Offset: int64At(data, 0), Size: int32(size), Format: int8(data[magicAt])}
	switch {
	case l.Format == 0 || l.Format == 1:
		l.Checksum = binary.BigEndian.Uint32(data[messageCRCAt:])
	case l.Format == 2 && len(data) >= batchRecordsAt:
		l.Offset += int64(int32At(data, batchLastDeltaAt))
		l.Checksum = binary.BigEndian.Uint32(data[batchCRCAt:])
		if epoch := int32At(data, batchEpochAt); epoch >= 0 {
			l.HasEpoch, l.LeaderEpoch = true, epoch
		}
	default:
		return kafka.Landmark{}
	}
	return l
}

// Below returns how many bytes at the start of data are whole entries that lie
// below offset, and the landmark of the last of them.
func Below(data []byte, offset int64) (n int, last kafka.Landmark) {
	for {
		l := Describe(data[n:])
		if !l.HasEntry || l.Offset >= offset || int(l.Size) > len(data)-n || l.Size <= 0 {
			return n, last
		}
		n, last = n+int(l.Size), l
	}
}

// EpochStart returns the first offset of the first batch in data that was
// written in the given leader epoch, or -1. All entries must be whole.
func EpochStart(data []byte, epoch int32) int64 {
	for l := Describe(data); l.HasEntry; l = Describe(data) {
		if l.HasEpoch && l.LeaderEpoch == epoch {
			return int64At(data, 0)
		}
		data = data[l.Size:]
	}
	return -1
}

// Match is the outcome of Compare.
type Match int

const (
	// Incomplete says that more of the entry is needed to tell.
	Incomplete Match = iota
	// Same says that the log still holds the landmark's entry.
	Same
	// Different says that another entry has taken its offset.
	Different
	// Unknown says that compaction has removed or rewritten the entry, or that the
	// broker now serves it in another format.
	Unknown
)

// Compare tells whether data, which a broker served for the landmark's offset,
// is of the log in which the landmark was taken.
func Compare(want kafka.Landmark, data []byte) Match {
	got := Describe(data)
	switch {
	case !got.HasEntry:
		return Incomplete
	case got.Format != want.Format || got.Offset < want.Offset:
		return Unknown
	case got.Format == 2:
		return compareBatch(want, got, data)
	case got.Offset == want.Offset && got.Checksum == want.Checksum:
		return Same
	case data[messageAttributesAt]&codecMask != 0:
		return compareSet(want, got, data)
	case got.Offset > want.Offset:
		return Unknown
	default:
		return Different
	}
}

// compareBatch relies on compaction keeping a batch's range of offsets and its
// leader epoch, and rewriting it only to drop records or to mark tombstones.
func compareBatch(want, got kafka.Landmark, data []byte) Match {
	rewritten := int32At(data, batchCountAt) <= int32At(data, batchLastDeltaAt) || data[batchAttributesAt+1]&deleteHorizonFlag != 0
	switch {
	case int64At(data, 0) > want.Offset:
		return Unknown
	case got.Offset != want.Offset, got.HasEpoch && want.HasEpoch && got.LeaderEpoch != want.LeaderEpoch:
		return Different
	case got.Checksum == want.Checksum:
		return Same
	case rewritten:
		return Unknown
	default:
		return Different
	}
}

// compareSet is for a compressed set of format 0 or 1 that is not the landmark's.
// Compaction may have made it of the landmark's set, if it is smaller and all its
// messages have keys; or may have removed that set, if this one begins later.
func compareSet(want, got kafka.Landmark, data []byte) Match {
	if int(got.Size) > len(data) {
		return Incomplete
	}
	var reader Reader
	reader.Reset(feed.Chunk{Data: data[:got.Size]})
	var one [1]Record
	for first := true; ; first = false {
		n, err := reader.Read(one[:])
		switch {
		case n == 0 || err != nil && !errors.Is(err, io.EOF), first && one[0].Offset > want.Offset:
			return Unknown
		case got.Offset != want.Offset || got.Size >= want.Size || one[0].Key == nil:
			return Different
		case err != nil:
			return Unknown
		}
	}
}

// UnbrokenSet returns the first offset of the compressed set at the start of data,
// if that has the landmark's format, ends at its offset and lacks none; or else -1.
// Compaction can have made such a set only by removing the offset before it.
func UnbrokenSet(want kafka.Landmark, data []byte) int64 {
	got := Describe(data)
	if !got.HasEntry || got.Format != want.Format || got.Format == 2 || got.Offset != want.Offset || int(got.Size) > len(data) {
		return -1
	}
	var reader Reader
	reader.Reset(feed.Chunk{Data: data[:got.Size]})
	var one [1]Record
	for first, count := int64(-1), int64(0); ; {
		n, err := reader.Read(one[:])
		if count += int64(n); n > 0 && first < 0 {
			first = one[0].Offset
		}
		if errors.Is(err, io.EOF) && first+count-1 == want.Offset {
			return first
		} else if err != nil || n == 0 {
			return -1
		}
	}
}
