package records_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line names another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var fields = rapid.OneOf(
	rapid.Just([]byte(nil)),
	rapid.Just([]byte{}),
	rapid.SliceOfN(rapid.Byte(), 1, 150),
	rapid.Map(rapid.IntRange(1, 12_000), func(n int) []byte { return slices.Repeat([]byte("blocks "), n) }),
)

// drawLog returns entries in any formats, and the records that they must yield.
func drawLog(t *rapid.T, codecs []rt.Codec) (data []byte, want []records.Record) {
	offset := rapid.Int64Range(0, 1<<40).Draw(t, "first")
	for range rapid.IntRange(1, 4).Draw(t, "entries") {
		f := rt.Format{Magic: rapid.Int8Range(0, 2).Draw(t, "magic"), Codec: rapid.SampledFrom(codecs).Draw(t, "codec")}
		f.LogAppendTime = f.Magic > 0 && rapid.Bool().Draw(t, "log-append time")
		recs := make([]records.Record, rapid.IntRange(1, 5).Draw(t, "records"))
		latest := int64(-1)
		for i := range recs {
			rec := records.Record{Offset: offset, Timestamp: -1, Key: fields.Draw(t, "key"), Value: fields.Draw(t, "value")}
			offset += rapid.Int64Range(1, 300).Draw(t, "gap")
			if f.Magic > 0 {
				rec.Timestamp, rec.LogAppendTime = rapid.Int64Range(0, 1<<41).Draw(t, "time"), f.LogAppendTime
			}
			for f.Magic == 2 && rapid.IntRange(0, 2).Draw(t, "header") == 2 {
				rec.Headers = append(rec.Headers, kafka.Header{Key: rapid.String().Draw(t, "name"), Value: fields.Draw(t, "value")})
			}
			recs[i], latest = rec, max(latest, rec.Timestamp)
		}
		data = f.Append(data, recs...)
		for _, rec := range recs {
			if f.LogAppendTime && (f.Magic == 2 || f.Codec != rt.None) {
				rec.Timestamp = latest
			}
			want = append(want, rec)
		}
	}
	return data, want
}

func TestReadsWhatWasWritten(t *testing.T) {
	var r records.Reader
	rapid.Check(t, func(t *rapid.T) {
		data, want := drawLog(t, rt.Codecs())
		want = want[rapid.IntRange(0, len(want)-1).Draw(t, "skipped"):]
		from := want[0].Offset
		got, err := readAll(&r, feed.Chunk{Data: data, From: from}, rapid.IntRange(1, 9).Draw(t, "step"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got offsets %v and %v, want %v", offsets(got), err, offsets(want))
		}
	})
}

func TestAgreesWithSarama(t *testing.T) {
	decode := saramaDecoder(t)
	codecs := slices.DeleteFunc(rt.Codecs(), func(c rt.Codec) bool { return c == rt.LZ4Legacy }) // which it cannot read
	var r records.Reader
	rapid.Check(t, func(t *rapid.T) {
		data, _ := drawLog(t, codecs)
		data = data[:len(data)-rapid.IntRange(0, 25).Draw(t, "cut off")]
		whole, next, scanErr := records.Scan(data, 0)
		got, readErr := readAll(&r, feed.Chunk{Data: data[:whole]}, 8)
		want, saramaErr := decode(data)
		if err := errors.Join(scanErr, readErr, saramaErr); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(got, want) || len(want) > 0 && next != want[len(want)-1].Offset+1 {
			t.Fatalf("got offsets %v and next %d, sarama %v", offsets(got), next, offsets(want))
		}
	})
}

// saramaDecoder serves bytes to sarama, whose decoder is reachable only by fetching.
func saramaDecoder(t *testing.T) func([]byte) ([]records.Record, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	config := sarama.NewConfig()
	config.Version, config.ApiVersionsRequest = sarama.V1_1_0_0, false
	client := sarama.NewBroker(listener.Addr().String())
	if err := client.Open(config); err != nil {
		t.Fatal(err)
	}
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Close(), client.Close() })
	return func(data []byte) ([]records.Record, error) {
		served := make(chan error, 1)
		go func() { served <- serve(server, data) }()
		resp, err := client.Fetch(&sarama.FetchRequest{Version: 4})
		if err := errors.Join(err, <-served); err != nil {
			return nil, err
		}
		return fromSarama(resp.GetBlock("t", 0)), nil
	}
}

func serve(conn net.Conn, data []byte) error {
	header := make([]byte, 12) // size, key, version, correlation id
	if _, err := io.ReadFull(conn, header); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header))-8); err != nil {
		return err
	}
	resp := kmsg.FetchResponse{Version: 4, Topics: []kmsg.FetchResponseTopic{
		{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: data}}},
	}}
	frame := resp.AppendTo(header[4:])
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := conn.Write(frame)
	return err
}

func fromSarama(block *sarama.FetchResponseBlock) (all []records.Record) {
	add := func(rec records.Record, own, appended time.Time) {
		if rec.LogAppendTime {
			own = appended
		}
		if rec.Timestamp = -1; !own.IsZero() {
			rec.Timestamp = own.UnixMilli()
		}
		all = append(all, rec)
	}
	for _, set := range block.RecordsSet {
		if b := set.RecordBatch; b != nil {
			for _, r := range b.Records {
				rec := records.Record{Offset: b.FirstOffset + r.OffsetDelta, Key: r.Key, Value: r.Value, LogAppendTime: b.LogAppendTime}
				for _, h := range r.Headers {
					rec.Headers = append(rec.Headers, kafka.Header{Key: string(h.Key), Value: h.Value})
				}
				add(rec, b.FirstTimestamp.Add(r.TimestampDelta), b.MaxTimestamp)
			}
			continue
		}
		for _, outer := range set.MsgSet.Messages {
			inner := outer.Messages()
			base := outer.Offset - inner[len(inner)-1].Offset
			for _, m := range inner {
				rec := records.Record{Offset: base + m.Offset, Key: m.Msg.Key, Value: m.Msg.Value, LogAppendTime: outer.Msg.LogAppendTime}
				add(rec, m.Msg.Timestamp, outer.Msg.Timestamp)
			}
		}
	}
	return all
}
