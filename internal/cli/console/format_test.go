package console

import (
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

func TestFormatters(t *testing.T) {
	double := func(f float64) stream.Message {
		return stream.Message{Value: binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
	}
	const standard = "kafka.tools.DefaultMessageFormatter"
	plain := stream.Message{Key: []byte("k"), Value: []byte("v\xff"), Partition: 2, Offset: 7}
	stamped := stream.Message{Value: []byte{}, Timestamp: time.UnixMilli(1500), Headers: []stream.Header{{Key: "a", Value: []byte("1")}, {Key: "b"}}}
	doubles := Properties{"value.deserializer": "org.apache.kafka.common.serialization.DoubleDeserializer"}
	for _, c := range []struct {
		class string
		props Properties
		m     stream.Message
		want  string
	}{
		{standard, nil, plain, "v\xff\n"},
		{standard, Properties{"print.key": "TRUE", "key.separator": `\t`, "line.separator": ";"}, plain, "k\\tv\xff;"},
		{standard, Properties{"print.key": "yes"}, stream.Message{}, "null\n"},
		{standard, Properties{"print.key": "true", "print.value": "false", "print.timestamp": "true"}, plain, "NO_TIMESTAMP\tk\n"},
		{standard, Properties{"print.key": "true", "print.timestamp": "true", "print.headers": "true"}, stamped, "CreateTime:1500\ta:1,b:null\tnull\t\n"},
		{standard, Properties{"print.offset": "true", "print.partition": "true", "value.deserializer": "StringDeserializer"}, plain, "Partition:2\tOffset:7\tv\ufffd\n"},
		{standard, Properties{"value.deserializer": "ShortDeserializer"}, stream.Message{Value: []byte{0xff, 0xfe}}, "-2\n"},
		{standard, doubles, double(100), "100.0\n"},
		{standard, doubles, double(-1.5e-7), "-1.5E-7\n"},
		{standard, doubles, double(1e7), "1.0E7\n"},
		{"kafka.consumer.NoOpMessageFormatter", nil, plain, ""},
		// What kafka-console-consumer 0.8.2.1 prints for this message.
		{"ChecksumMessageFormatter", Properties{"topic": "t"}, stream.Message{Value: []byte("hello")}, "t:checksum:2275900082\n"},
	} {
		format, _, err := NewFormatter(c.class, c.props)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := format([]byte(">"), &c.m); string(got) != ">"+c.want || err != nil {
			t.Errorf("%s %v: %q, %v; want %q", c.class, c.props, got, err, c.want)
		}
	}
}
