package records_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

// readAll reads a chunk in steps. A clean end is no error.
func readAll(r *records.Reader, c feed.Chunk, step int) (all []records.Record, err error) {
	r.Reset(c)
	dst := make([]records.Record, step)
	for err == nil {
		var n int
		n, err = r.Read(dst)
		all = append(all, dst[:n]...)
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return all, err
}

func offsets(recs []records.Record) (list []int64) {
	for _, rec := range recs {
		list = append(list, rec.Offset)
	}
	return list
}

func formats() (all []rt.Format) {
	for magic := range int8(3) {
		for _, codec := range rt.Codecs() {
			all = append(all, rt.Format{Magic: magic, Codec: codec})
		}
	}
	return all
}

func name(f rt.Format) string { return fmt.Sprintf("v%d-%s", f.Magic, f.Codec) }

// The files hold what a 0.8.2.1 broker served after its console producer had
// written the lines "message 0" to "message 49".
func TestBytesOfARealBroker(t *testing.T) {
	for _, codec := range []string{"gzip", "snappy", "lz4"} {
		data, err := os.ReadFile("testdata/kafka-0.8.2.1-" + codec + ".bin")
		if err != nil {
			t.Fatal(err)
		}
		got, err := readAll(new(records.Reader), feed.Chunk{Data: data, From: 10}, 7)
		if err != nil || len(got) != 40 {
			t.Fatalf("%s: %d records, %v", codec, len(got), err)
		}
		for i, rec := range got {
			if want := fmt.Sprint("message ", 10+i); rec.Offset != int64(10+i) || string(rec.Value) != want {
				t.Errorf("%s: got %q at %d, want %q", codec, rec.Value, rec.Offset, want)
			}
		}
		const frameAt, headerSize = 26, 7
		if ours := rt.LZ4Legacy.Compress([]byte("x")); codec == "lz4" && !bytes.HasPrefix(data[frameAt:], ours[:headerSize]) {
			t.Errorf("the test writer's LZ4 header %x is not the broker's", ours[:headerSize])
		}
	}
}

func TestRecordsStayValidAndApart(t *testing.T) {
	for _, f := range formats() {
		var r records.Reader
		first, _ := readAll(&r, feed.Chunk{Data: f.Append(nil, rt.Values(0, "a", "b")...)}, 8)
		_ = append(first[0].Value, "an application may append"...)
		if _, err := readAll(&r, feed.Chunk{Data: f.Append(nil, rt.Values(0, "y", "z")...)}, 8); err != nil {
			t.Fatal(err)
		}
		if string(first[0].Value)+string(first[1].Value) != "ab" || cap(first[0].Value) != 1 {
			t.Errorf("%s: got %v", name(f), first)
		}
	}
}

func TestEndComesWithTheLastRecords(t *testing.T) {
	for _, f := range formats() {
		data := f.Append(nil, rt.Values(0, "a", "b")...)
		for room, data := range map[int][]byte{2: data, 3: rt.AppendEmpty(rt.AppendCommit(data, 2, 1), 3, 9)} {
			var r records.Reader
			r.Reset(feed.Chunk{Data: data})
			if n, err := r.Read(make([]records.Record, room)); n != 2 || !errors.Is(err, io.EOF) {
				t.Errorf("%s with room for %d: got %d, %v", name(f), room, n, err)
			}
		}
	}
}

func TestTransactions(t *testing.T) {
	txn := func(data []byte, producer, offset int64) []byte {
		return rt.Format{Magic: 2, Transactional: true, ProducerID: producer}.Append(data, rt.Values(offset, "v")...)
	}
	data := txn(txn(txn(nil, 1, 0), 2, 1), 1, 2)
	data = rt.AppendAbort(rt.AppendCommit(data, 3, 2), 4, 1)
	data = txn(rt.AppendCommit(txn(txn(data, 1, 5), 2, 6), 7, 1), 1, 8)
	data = rt.Format{Magic: 2}.Append(rt.AppendAbort(data, 9, 2), rt.Values(10, "v")...)
	aborted := []feed.Aborted{{ProducerID: 1, FirstOffset: 8}, {ProducerID: 2, FirstOffset: 6}, {ProducerID: 1, FirstOffset: 0}}
	var r records.Reader
	for _, c := range []struct {
		chunk feed.Chunk
		want  []int64
	}{
		{feed.Chunk{Data: data, Aborted: aborted}, []int64{1, 5, 10}},
		{feed.Chunk{Data: data, Aborted: aborted, From: 5}, []int64{5, 10}},
		{feed.Chunk{Data: data}, []int64{0, 1, 2, 5, 6, 8, 10}},
	} {
		if got, err := readAll(&r, c.chunk, 2); err != nil || !slices.Equal(offsets(got), c.want) {
			t.Errorf("got %v, %v; want %v", offsets(got), err, c.want)
		}
	}
}

// Whatever bit flips, a consumer never gets a wrong message, and never moves
// past one that it did not get.
func TestNoFlippedBitGoesUnnoticed(t *testing.T) {
	const from, end = 100, 108
	for _, f := range formats() {
		if f.Codec != rt.None && f.Codec != rt.Snappy {
			continue // the checksum is verified before any codec runs, so one stands for all
		}
		var data []byte
		for first := int64(from); first < end; first += 2 {
			data = f.Append(data, rt.Values(first, fmt.Sprint(first), fmt.Sprint(first+1))...)
		}
		var r records.Reader
		want, _ := readAll(&r, feed.Chunk{Data: data}, 8)
		for bit := range 8 * len(data) {
			if bit == 7*8 && f.Magic == 1 && f.Codec != rt.None {
				continue // shifts the first set to 99 and 100, as in a sound, compacted log
			}
			damaged := bytes.Clone(data)
			damaged[bit/8] ^= 1 << (bit % 8)
			sound, _ := records.ScanBefore(damaged, from, end)
			whole, next := sound.Size, sound.Next
			got, err := readAll(&r, feed.Chunk{Data: damaged[:whole], From: from}, 8)
			if err != nil {
				next = r.Offset()
			}
			if len(got) > 0 && !reflect.DeepEqual(got, want[:len(got)]) || next != from+int64(len(got)) {
				t.Errorf("%s, byte %d bit %d: got %v, next %d, %v", name(f), bit/8, bit%8, offsets(got), next, err)
			}
		}
	}
}

func TestInnerChecksumIsVerified(t *testing.T) {
	set := rt.Format{}.Append(nil, rt.Values(5, "a", "b", "c")...)
	set[2*len(set)/3-1] ^= 1
	var r records.Reader
	got, err := readAll(&r, feed.Chunk{Data: wrap(1, 7, rt.Gzip.Compress(set)), From: 5}, 8)
	if len(got) != 1 || r.Offset() != 6 || !errors.Is(err, records.ErrCorrupt) {
		t.Errorf("got %v, then %v at %d", offsets(got), err, r.Offset())
	}
}

// wrap makes a message of format 0 that claims to be compressed.
func wrap(codec byte, offset int64, payload []byte) []byte {
	entry := rt.Format{}.Append(nil, records.Record{Offset: offset, Value: payload})
	entry[17] = codec
	rt.Seal(entry)
	return entry
}

func TestDecompressionLimit(t *testing.T) {
	const size = 700_000
	for _, f := range formats() {
		if f.Codec == rt.None {
			continue
		}
		chunk := feed.Chunk{Data: f.Append(nil, rt.Values(3, strings.Repeat("x", size))...), From: 3}
		r := records.Reader{MaxDecompressed: size}
		if _, err := readAll(&r, chunk, 1); !errors.Is(err, records.ErrTooLarge) || r.Offset() != 3 ||
			!strings.Contains(err.Error(), "fetch.decompressed.max.bytes") {
			t.Errorf("%s: got %v at %d", name(f), err, r.Offset())
		}
		r.MaxDecompressed += 100
		if got, err := readAll(&r, chunk, 1); err != nil || len(got[0].Value) != size {
			t.Errorf("%s: %v", name(f), err)
		}
	}
}

func TestHostileInputCostsLittleMemory(t *testing.T) {
	manyRecords := rt.Format{Magic: 2}.Append(nil, rt.Values(0, "a")...)
	binary.BigEndian.PutUint32(manyRecords[57:], 1<<30)
	rt.Seal(manyRecords)
	bomb := make([]byte, 32<<20)
	for what, data := range map[string][]byte{
		"record count":  manyRecords,
		"snappy size":   wrap(2, 0, binary.AppendUvarint(nil, 1<<30)),
		"zstd size":     wrap(4, 0, []byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x01\x00\x00")),
		"gzip bomb":     wrap(1, 0, rt.Gzip.Compress(bomb)),
		"LZ4 bomb":      wrap(3, 0, rt.LZ4.Compress(bomb)),
		"zstd bomb":     wrap(4, 0, rt.Zstd.Compress(bomb)),
		"nested sets":   wrap(1, 0, rt.Gzip.Compress(rt.Format{Codec: rt.Gzip}.Append(nil, rt.Values(0, "a")...))),
		"unknown codec": wrap(7, 0, []byte("a")),
		"null set":      wrap(2, 0, nil),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(&records.Reader{MaxDecompressed: 1 << 20}, feed.Chunk{Data: data}, 8)
		runtime.ReadMemStats(&after)
		if !errors.Is(err, records.ErrCorrupt) && !errors.Is(err, records.ErrTooLarge) {
			t.Errorf("%s: got %v", what, err)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 {
			t.Errorf("%s: allocated %d bytes", what, used)
		}
	}
}

func TestPlainMessagesNeedNoAllocation(t *testing.T) {
	for magic := range int8(3) {
		chunk, dst := feed.Chunk{Data: typical(rt.Format{Magic: magic})}, make([]records.Record, 64)
		var r records.Reader
		if allocs := testing.AllocsPerRun(3, func() { drain(t, &r, chunk, dst) }); allocs > 0 {
			t.Errorf("format %d: %v allocations per chunk", magic, allocs)
		}
	}
}

const typicalCount = 8000

// typical is about a megabyte of JSON messages of about 100 bytes, in batches.
func typical(f rt.Format, headers ...kafka.Header) (data []byte) {
	var recs []records.Record
	for i := range int64(typicalCount) {
		value := fmt.Appendf(nil, `{"id":%d,"user":"user-%d","action":"click","page":"/products/%x","agent":"Mozilla/5.0","ms":%d}`,
			i, i*7919%100_000, i*2654435761%(1<<24), i*31%977)
		recs = append(recs, records.Record{Offset: i, Timestamp: 1_700_000_000_000 + i, Value: value, Headers: headers})
	}
	for batch := range slices.Chunk(recs, 200) {
		data = f.Append(data, batch...)
	}
	return data
}

func drain(tb testing.TB, r *records.Reader, c feed.Chunk, dst []records.Record) {
	r.Reset(c)
	total := 0
	for err := error(nil); err == nil; {
		var n int
		n, err = r.Read(dst)
		total += n
	}
	if total != typicalCount {
		tb.Fatalf("read %d records", total)
	}
}

func BenchmarkRead(b *testing.B) {
	run := func(name string, f rt.Format, headers ...kafka.Header) {
		b.Run(name, func(b *testing.B) {
			chunk, dst := feed.Chunk{Data: typical(f, headers...)}, make([]records.Record, 128)
			var r records.Reader
			b.ReportAllocs()
			for b.Loop() {
				drain(b, &r, chunk, dst)
			}
			reportPerMessage(b)
		})
	}
	for _, f := range formats() {
		run(name(f), f)
	}
	run("v2-headers", rt.Format{Magic: 2}, kafka.Header{Key: "trace", Value: []byte("0123456789abcdef")})
}

func reportPerMessage(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/typicalCount, "ns/message")
}
