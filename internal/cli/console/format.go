// Package console moves messages between Kafka and lines of text, in the
// formats of Kafka's console consumer and producer.
//
// A Printer lets a message be committed only once it is written out in full.
// Send returns only when the brokers have answered for every line that it read.
package console

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/stream"
)

// Formatter appends the text of one message to dst.
type Formatter func(dst []byte, m *stream.Message) ([]byte, error)

// simpleName takes Kafka's own packages off the name of a class.
func simpleName(class string) string {
	for _, pkg := range []string{
		"kafka.tools.", "kafka.consumer.", "org.apache.kafka.tools.consumer.", "org.apache.kafka.common.serialization.",
	} {
		class = strings.TrimPrefix(class, pkg)
	}
	return class
}

// NewFormatter returns the twin of one of Kafka's MessageFormatter classes, and
// warnings about properties that have no effect.
func NewFormatter(class string, props Properties) (_ Formatter, warnings []string, err error) {
	r := props.read()
	format, err := newFormatter(class, r)
	if err != nil {
		return nil, nil, err
	}
	return format, r.finish(simpleName(class)), nil
}

func newFormatter(class string, props *reading) (Formatter, error) {
	switch simpleName(class) {
	case "DefaultMessageFormatter", "LoggingMessageFormatter": // Kafka's tools do not show the latter's log
		return newDefaultFormatter(props)
	case "NoOpMessageFormatter":
		return func(dst []byte, _ *stream.Message) ([]byte, error) { return dst, nil }, nil
	case "ChecksumMessageFormatter":
		prefix := "checksum:"
		if topic, ok := props.lookup("topic"); ok {
			prefix = topic + ":" + prefix
		}
		return func(dst []byte, m *stream.Message) ([]byte, error) {
			return append(strconv.AppendUint(append(dst, prefix...), uint64(checksum(m)), 10), '\n'), nil
		}, nil
	}
	return nil, fmt.Errorf("unknown formatter %q: want DefaultMessageFormatter, LoggingMessageFormatter, NoOpMessageFormatter or ChecksumMessageFormatter", class)
}

func newDefaultFormatter(props *reading) (Formatter, error) {
	null := props.text("null.literal", "null")
	key, keyErr := props.deserializer("key.deserializer", null)
	value, valueErr := props.deserializer("value.deserializer", null)
	header, headerErr := props.deserializer("headers.deserializer", null)
	if err := cmp.Or(keyErr, valueErr, headerErr); err != nil {
		return nil, err
	}
	for _, name := range []string{"print.epoch", "print.delivery"} {
		if props.flag(name, false) {
			return nil, fmt.Errorf("the property %s is not supported: messages here carry neither a leader epoch nor a delivery count", name)
		}
	}
	var fields []Formatter
	add := func(property string, fallback bool, field Formatter) bool {
		wanted := props.flag(property, fallback)
		if wanted {
			fields = append(fields, field)
		}
		return wanted
	}
	add("print.timestamp", false, appendTimestamp)
	add("print.partition", false, func(dst []byte, m *stream.Message) ([]byte, error) {
		return strconv.AppendInt(append(dst, "Partition:"...), int64(m.Partition), 10), nil
	})
	add("print.offset", false, func(dst []byte, m *stream.Message) ([]byte, error) {
		return strconv.AppendInt(append(dst, "Offset:"...), m.Offset, 10), nil
	})
	add("print.headers", false, headersField(props.text("headers.separator", ","), header))
	add("print.key", false, func(dst []byte, m *stream.Message) ([]byte, error) { return key(dst, m.Key) })
	printValue := add("print.value", true, func(dst []byte, m *stream.Message) ([]byte, error) { return value(dst, m.Value) })

	between, end := props.text("key.separator", "\t"), props.text("line.separator", "\n")
	rawValueOnly := len(fields) == 1 && printValue && props.text("value.deserializer", "") == ""
	return func(dst []byte, m *stream.Message) (_ []byte, err error) {
		if rawValueOnly && m.Value != nil {
			return append(append(dst, m.Value...), end...), nil
		}
		for i, field := range fields {
			if dst, err = field(dst, m); err != nil {
				return nil, err
			}
			if i < len(fields)-1 {
				dst = append(dst, between...)
			} else {
				dst = append(dst, end...)
			}
		}
		return dst, nil
	}, nil
}

func appendTimestamp(dst []byte, m *stream.Message) ([]byte, error) {
	switch {
	case m.Timestamp.IsZero():
		return append(dst, "NO_TIMESTAMP"...), nil
	case m.LogAppendTime:
		dst = append(dst, "LogAppendTime:"...)
	default:
		dst = append(dst, "CreateTime:"...)
	}
	return strconv.AppendInt(dst, m.Timestamp.UnixMilli(), 10), nil
}

func headersField(separator string, value deserializer) Formatter {
	return func(dst []byte, m *stream.Message) (_ []byte, err error) {
		if len(m.Headers) == 0 {
			return append(dst, "NO_HEADERS"...), nil
		}
		for i, h := range m.Headers {
			if i > 0 {
				dst = append(dst, separator...)
			}
			if dst, err = value(append(append(dst, h.Key...), ':'), h.Value); err != nil {
				return nil, err
			}
		}
		return dst, nil
	}
}

// checksum is the CRC that m would have as an uncompressed message in format 0
// or, with a timestamp, format 1.
func checksum(m *stream.Message) uint32 {
	const logAppendTimeBit = 0x08
	head := make([]byte, 2, 10) // the format, then the attributes
	if !m.Timestamp.IsZero() {
		head[0] = 1
		if m.LogAppendTime {
			head[1] = logAppendTimeBit
		}
		head = binary.BigEndian.AppendUint64(head, uint64(m.Timestamp.UnixMilli()))
	}
	sum := crc32.ChecksumIEEE(head)
	for _, field := range [][]byte{m.Key, m.Value} {
		size := int32(len(field))
		if field == nil {
			size = -1
		}
		sum = crc32.Update(sum, crc32.IEEETable, binary.BigEndian.AppendUint32(head[:0], uint32(size)))
		sum = crc32.Update(sum, crc32.IEEETable, field)
	}
	return sum
}
