package records_test

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

func TestLargeBatchIsReadInPieces(t *testing.T) {
	const first, count, size = 50, 100, 100_000
	values := make([]string, count)
	for i := range values {
		values[i] = strings.Repeat(strconv.Itoa(i%10), size)
	}
	for _, f := range formats() {
		if f.Codec == rt.None || f.Codec == rt.Snappy || f.Codec == rt.LZ4Legacy {
			continue
		}
		data := f.Append(f.Append(nil, rt.Values(first, values...)...), rt.Values(first+count, "after")...)
		chunk := feed.Chunk{Data: data, From: first + 15}
		var r records.Reader
		r.Reset(chunk)
		next, dst := chunk.From, make([]records.Record, 256)
		for err := error(nil); !errors.Is(err, io.EOF); {
			var n int
			if n, err = r.Read(dst); err != nil && !errors.Is(err, io.EOF) || r.Inflated() > 3<<20 {
				t.Fatalf("%s: one read expanded %d bytes, %v", name(f), r.Inflated(), err)
			}
			for _, rec := range dst[:n] {
				if rec.Offset != next || next < first+count && string(rec.Value) != values[next-first] {
					t.Fatalf("%s: got offset %d with %.10q, want %d", name(f), rec.Offset, rec.Value, next)
				}
				next++
			}
		}
		if next != first+count+1 {
			t.Errorf("%s: it ended before %d", name(f), next)
		}
		if got, err := readAll(&records.Reader{MaxDecompressed: 9 << 20}, chunk, 256); len(got) > 0 || !errors.Is(err, records.ErrTooLarge) {
			t.Errorf("%s: above the limit it gave %d records, %v", name(f), len(got), err)
		}
	}
}

// Java stops reading where the compressed stream ends.
func TestBytesAfterTheCompressedStreamAreIgnored(t *testing.T) {
	for codec, tails := range map[rt.Codec][]string{
		rt.Gzip:         {"\x00", strings.Repeat("\x00", 100), "\x1f\x8b", "garbage that is no header"},
		rt.LZ4:          {"\x00\x00\x00\x00\x00"},
		rt.SnappyXerial: {"\x00\x00\x00"},
	} {
		for _, tail := range tails {
			data := append(rt.Format{Magic: 2, Codec: codec}.Append(nil, rt.Values(0, "a", "b")...), tail...)
			rt.Seal(data)
			if got, err := readAll(new(records.Reader), feed.Chunk{Data: data}, 7); err != nil || !slices.Equal(offsets(got), []int64{0, 1}) {
				t.Errorf("%s with %q: got %v, %v", codec, tail, offsets(got), err)
			}
		}
	}
}
