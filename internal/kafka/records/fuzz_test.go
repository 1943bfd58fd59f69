package records_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

func FuzzRead(f *testing.F) {
	recs := rt.Values(3, "first", "", "third third third third")
	recs[1].Key, recs[1].Headers = []byte("key"), []kafka.Header{{Key: "name"}}
	for _, format := range formats() {
		f.Add(format.Append(nil, recs...), uint8(4))
	}
	f.Add(rt.AppendAbort(rt.Format{Magic: 2, Transactional: true, ProducerID: 1}.Append(nil, recs...), 6, 1), uint8(0))

	f.Fuzz(func(t *testing.T, data []byte, from uint8) {
		// Mended checksums let a mutation reach the code behind them.
		sealed := bytes.Clone(data)
		for rest := sealed; records.EntrySize(rest) >= 26 && records.EntrySize(rest) <= int64(len(rest)); {
			rt.Seal(rest[:records.EntrySize(rest)])
			rest = rest[records.EntrySize(rest):]
		}
		for _, data := range [][]byte{data, sealed} {
			chunk := feed.Chunk{Data: data, From: int64(from), Aborted: []feed.Aborted{{ProducerID: 1}}}
			checkRead(t, chunk)
			whole, next, _ := records.Scan(data, chunk.From)
			chunk.Data = data[:whole]
			if reached, clean := checkRead(t, chunk); clean && reached != next {
				t.Errorf("Scan goes on at %d, the Reader at %d", next, reached)
			}
		}
	})
}

func checkRead(t *testing.T, chunk feed.Chunk) (reached int64, clean bool) {
	r := records.Reader{MaxDecompressed: 1 << 20}
	got, err := readAll(&r, chunk, 2)
	if err != nil && !errors.Is(err, records.ErrCorrupt) && !errors.Is(err, records.ErrTooLarge) {
		t.Errorf("an error of no known kind: %v", err)
	}
	next := chunk.From
	for _, rec := range got {
		if rec.Offset < next || rec.Offset >= r.Offset() {
			t.Errorf("offsets %v between %d and %d", offsets(got), chunk.From, r.Offset())
		}
		next = rec.Offset + 1
	}
	return r.Offset(), err == nil
}
