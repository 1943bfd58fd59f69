package records_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

func TestScan(t *testing.T) {
	plain := func(offsets ...int64) (data []byte) {
		for _, offset := range offsets {
			data = rt.Format{}.Append(data, rt.Values(offset, "v")...)
		}
		return data
	}
	one := len(plain(0))
	compacted := rt.Format{Magic: 2, Compacted: 3}.Append(nil, rt.Values(5, "v")...)
	padding := []byte("\xff\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x3d\x00\x00")
	for _, c := range []struct {
		name  string
		data  []byte
		from  int64
		whole int
		next  int64
		err   error
	}{
		{"nothing", nil, 4, 0, 4, nil},
		{"gaps", plain(5, 6, 9), 0, 3 * one, 10, nil},
		{"a cut-off tail", plain(5, 6)[:2*one-1], 5, one, 6, nil},
		{"a cut-off header", plain(5, 6)[:one+11], 5, one, 6, nil},
		{"nothing whole", plain(5)[:one-1], 5, 0, 5, nil},
		{"all below the offset", plain(3, 4), 5, 0, 5, nil},
		{"a compacted batch", compacted, 7, len(compacted), 9, nil},
		{"an emptied batch", rt.AppendEmpty(nil, 5, 8), 5, 61, 9, nil},
		{"padding after conversion", slices.Concat(plain(5), padding), 5, one, 6, nil},
		{"a message repeated after conversion", slices.Concat(plain(5, 5), padding), 4, one, 6, nil},
		{"an offset too high", plain(5, 100, 7), 5, one, 6, records.ErrCorrupt},
		{"the same, seen in the tail", plain(5, 100, 7)[:3*one-1], 5, one, 6, records.ErrCorrupt},
		{"an offset too low", plain(5, 6, 2, 8), 5, 2 * one, 7, records.ErrCorrupt},
		{"a first offset too low", plain(1, 6), 5, 0, 5, records.ErrCorrupt},
		{"zeros", slices.Concat(plain(5), make([]byte, 50)), 5, one, 6, records.ErrCorrupt},
	} {
		whole, next, err := records.Scan(c.data, c.from)
		if whole != c.whole || next != c.next || !errors.Is(err, c.err) {
			t.Errorf("%s: got %d, %d, %v; want %d, %d, %v", c.name, whole, next, err, c.whole, c.next, c.err)
		}
	}
}

func BenchmarkScan(b *testing.B) {
	data := typical(rt.Format{})
	for b.Loop() {
		if _, next, err := records.Scan(data, 0); next != typicalCount {
			b.Fatal(next, err)
		}
	}
	reportPerMessage(b)
}
