package mirror

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// The last header of every copy is originKey. Its value is a version, a colon
// and the offset on the source in decimal, such as "1:4711".
const (
	originKey    = "zkconsumer.origin"
	originPrefix = "1:"
)

// Mirrors write under producer ids from firstProducerID up to lastProducerID.
// Brokers give ids out from 0 upwards, and never get there.
const (
	firstProducerID int64 = 0x7a << 56
	lastProducerID  int64 = 0x7b<<56 - 1
)

func isMirror(producerID int64) bool {
	return producerID >= firstProducerID && producerID <= lastProducerID
}

// foreign is the origin of a message that no mirror wrote.
const foreign int64 = -1

// originOf returns the source offset of a message on the target. The header
// alone does not make a copy, since applications pass headers on.
func originOf(r *records.Record, producerID int64) (int64, error) {
	if !isMirror(producerID) {
		return foreign, nil
	}
	var value []byte
	if n := len(r.Headers); n > 0 && r.Headers[n-1].Key == originKey {
		value = r.Headers[n-1].Value
	}
	if digits, ok := bytes.CutPrefix(value, []byte(originPrefix)); ok {
		if origin, err := strconv.ParseInt(string(digits), 10, 64); err == nil && origin >= 0 {
			return origin, nil
		}
	}
	return 0, permanent(fmt.Errorf("the copy at offset %d has the %s header %.40q, which needs a later release of zkconsumer", r.Offset, originKey, value))
}

// summary is what is kept of a message once its fetch is gone.
type summary struct {
	offset, origin int64
	timestamp      int64
	stamped        bool   // by the broker
	digest         uint64 // of key and value
}

var digestSeed = maphash.MakeSeed()

func summarize(r *records.Record, origin int64) *summary {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	for _, field := range [][]byte{r.Key, r.Value} {
		maphash.WriteComparable(&h, fieldLength(field))
		_, _ = h.Write(field) // never fails
	}
	return &summary{offset: r.Offset, origin: origin, timestamp: r.Timestamp, stamped: r.LogAppendTime, digest: h.Sum64()}
}

// fieldLength is -1 for null, as on the wire.
func fieldLength(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}
