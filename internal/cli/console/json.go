package console

import (
	"encoding/base64"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/zkconsumer/zkconsumer/stream"
)

// AppendJSON appends a message as one line of JSON:
//
//	{"id":1,"topic":"t","partition":0,"offset":7,"key":null,"value":"hi","timestamp":null,"headers":[]}
//
// Bytes that are not UTF-8 cannot stand in a JSON string, so such a field holds
// base64 and is followed by one that says so, as in "value_encoding":"base64".
// A timestamp is in Unix milliseconds, and is followed by "timestamp_type".
func AppendJSON(dst []byte, id int64, m *stream.Message) []byte {
	dst = strconv.AppendInt(append(dst, `{"id":`...), id, 10)
	dst = appendJSONText(append(dst, `,"topic":`...), []byte(m.Topic))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(m.Partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), m.Offset, 10)
	dst = appendJSONField(append(dst, ','), "key", m.Key)
	dst = appendJSONField(append(dst, ','), "value", m.Value)
	switch dst = append(dst, `,"timestamp":`...); {
	case m.Timestamp.IsZero():
		dst = append(dst, "null"...)
	case m.LogAppendTime:
		dst = append(strconv.AppendInt(dst, m.Timestamp.UnixMilli(), 10), `,"timestamp_type":"LogAppendTime"`...)
	default:
		dst = append(strconv.AppendInt(dst, m.Timestamp.UnixMilli(), 10), `,"timestamp_type":"CreateTime"`...)
	}
	dst = append(dst, `,"headers":[`...)
	for i, h := range m.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendJSONField(append(dst, '{'), "key", append([]byte{}, h.Key...))
		dst = append(appendJSONField(append(dst, ','), "value", h.Value), '}')
	}
	return append(dst, "]}\n"...)
}

// NewJSONFormatter prints with AppendJSON, and numbers the messages from 1.
func NewJSONFormatter() Formatter {
	var id int64
	return func(dst []byte, m *stream.Message) ([]byte, error) {
		id++
		return AppendJSON(dst, id, m), nil
	}
}

func appendJSONField(dst []byte, name string, data []byte) []byte {
	switch dst = append(append(append(dst, '"'), name...), `":`...); {
	case data == nil:
		return append(dst, "null"...)
	case utf8.Valid(data):
		return appendJSONText(dst, data)
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, '"'), data)
	return append(append(append(dst, `","`...), name...), `_encoding":"base64"`...)
}

// appendJSONText escapes all that is not printable, so that a line can neither
// steer a terminal nor be split by a reader that knows Unicode's line breaks.
func appendJSONText(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for len(text) > 0 {
		plain := 0
		for plain < len(text) && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' && text[plain] != '\\' {
			plain++
		}
		if dst, text = append(dst, text[:plain]...), text[plain:]; len(text) == 0 {
			break
		}
		r, size := utf8.DecodeRune(text)
		switch text = text[size:]; {
		case r == '"', r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case unicode.IsPrint(r):
			dst = utf8.AppendRune(dst, r)
		default:
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				dst = append(dst, '\\', 'u', hex[unit>>12], hex[unit>>8&15], hex[unit>>4&15], hex[unit&15])
			}
		}
	}
	return append(dst, '"')
}
