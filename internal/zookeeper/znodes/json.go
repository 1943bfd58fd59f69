package znodes

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The characters that JSON escapes with one letter, and those letters.
const (
	escapedChars  = "\"\\/\b\f\n\r\t"
	escapeLetters = `"\/bfnrt`
)

// appendQuoted writes a JSON string as Kafka 0.8.2 does. encoding/json differs:
// it leaves the slash alone and escapes HTML.
func appendQuoted(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch i := strings.IndexRune(escapedChars, r); {
		case i >= 0:
			b = append(b, '\\', escapeLetters[i])
		case unicode.IsControl(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}

// repairStrings escapes what consumers up to 0.8.1 leave bare inside strings:
// control characters, and backslashes that begin no JSON escape.
func repairStrings(data []byte) []byte {
	out := make([]byte, 0, len(data))
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
			out = append(out, c)
		case inString && c == '\\' && beginsEscape(data[i+1:]):
			i++
			out = append(out, c, data[i])
		case inString && (c == '\\' || c < ' '):
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return out
}

func beginsEscape(rest []byte) bool {
	if len(rest) >= 5 && rest[0] == 'u' {
		_, err := strconv.ParseUint(string(rest[1:5]), 16, 16)
		return err == nil
	}
	return len(rest) > 0 && strings.IndexByte(escapeLetters, rest[0]) >= 0
}

type entry struct {
	key   string
	value json.RawMessage
}

// objectEntries lists the entries of a JSON object in the order written.
func objectEntries(raw json.RawMessage) (entries []entry, ok bool) {
	dec := json.NewDecoder(bytes.NewReader(raw))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return nil, false
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, false
		}
		var e entry
		if e.key, ok = token.(string); !ok || dec.Decode(&e.value) != nil {
			return nil, false
		}
		entries = append(entries, e)
	}
	return entries, true
}
