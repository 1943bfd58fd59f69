package console

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// deserializer appends a key or a value as Java prints the object that one of
// Kafka's Deserializer classes makes of it.
type deserializer func(dst, data []byte) ([]byte, error)

// deserializer returns the one that a property such as key.deserializer names.
func (r *reading) deserializer(key, null string) (deserializer, error) {
	for _, name := range []string{key + ".encoding", key + ".deserializer.encoding", key + "." + key + ".encoding"} {
		if encoding := r.text(name, "UTF8"); !strings.EqualFold(strings.ReplaceAll(encoding, "-", ""), "UTF8") {
			return nil, fmt.Errorf("the property %s is not supported with %q: text is read as UTF-8", name, encoding)
		}
	}
	return newDeserializer(r.text(key, ""), null)
}

func newDeserializer(class, null string) (deserializer, error) {
	var size int // of a number
	var text func(dst, data []byte) []byte
	switch simpleName(class) {
	case "", "ByteArrayDeserializer":
		text = func(dst, data []byte) []byte { return append(dst, data...) }
	case "StringDeserializer":
		text = func(dst, data []byte) []byte { return append(dst, bytes.Map(func(r rune) rune { return r }, data)...) }
	case "ShortDeserializer":
		size, text = 2, appendInteger
	case "IntegerDeserializer":
		size, text = 4, appendInteger
	case "LongDeserializer":
		size, text = 8, appendInteger
	case "FloatDeserializer":
		size, text = 4, func(dst, data []byte) []byte {
			return appendJavaFloat(dst, float64(math.Float32frombits(binary.BigEndian.Uint32(data))), 32)
		}
	case "DoubleDeserializer":
		size, text = 8, func(dst, data []byte) []byte {
			return appendJavaFloat(dst, math.Float64frombits(binary.BigEndian.Uint64(data)), 64)
		}
	default:
		return nil, fmt.Errorf("unknown deserializer %q: want Kafka's StringDeserializer, or that for ByteArray, Short, Integer, Long, Float or Double", class)
	}
	return func(dst, data []byte) ([]byte, error) {
		switch {
		case data == nil:
			return append(dst, null...), nil
		case size > 0 && len(data) != size:
			return nil, fmt.Errorf("%s wants %d bytes, not %d", simpleName(class), size, len(data))
		}
		return text(dst, data), nil
	}, nil
}

func appendInteger(dst, data []byte) []byte {
	n := int64(int8(data[0]))
	for _, b := range data[1:] {
		n = n<<8 | int64(b)
	}
	return strconv.AppendInt(dst, n, 10)
}

// appendJavaFloat follows Java's Double.toString: 1.0, 0.001, 1.0E7, Infinity.
func appendJavaFloat(dst []byte, f float64, bits int) []byte {
	format := byte('E')
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs == 0 || abs >= 1e-3 && abs < 1e7:
		format = 'f'
	}
	mantissa, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
	dst = append(dst, mantissa...)
	if !strings.Contains(mantissa, ".") {
		dst = append(dst, ".0"...)
	}
	if scientific {
		power, _ := strconv.Atoi(exponent) // FormatFloat wrote it
		dst = fmt.Appendf(dst, "E%d", power)
	}
	return dst
}
