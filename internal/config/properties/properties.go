// Package properties reads Java properties files.
//
// The syntax is that of java.util.Properties.load. The encoding is detected
// instead of being assumed: UTF-16, UTF-8, or else ISO 8859-1. Nothing is
// expanded, and no error quotes the input, which may hold passwords.
package properties

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
)

// MaxSize is the largest input that Parse accepts, in bytes.
const MaxSize = 1 << 20

// blanks are the characters that Java takes for white space.
const blanks = " \t\f"

// Entry is one key and its value, with escapes resolved.
type Entry struct {
	Key, Value string
	// Line is the line on which the entry begins, counted from 1.
	Line int
}

// SyntaxError is a line that Java would refuse too.
type SyntaxError struct{ Line int }

func (e *SyntaxError) Error() string {
	return fmt.Sprintf(`line %d: \u must be followed by four hexadecimal digits; write a backslash as \\`, e.Line)
}

// Parse returns the entries of r in order, repeated keys included.
func Parse(r io.Reader) ([]Entry, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than %d bytes, the limit for a properties file", MaxSize)
	}
	text, err := Decode(data)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(text, "<?xml") {
		return nil, errors.New("XML properties are not supported; write key=value lines")
	}

	var entries []Entry
	for _, line := range logicalLines(text) {
		rawKey, rawValue := split(line.text)
		key, keyOK := unescape(rawKey)
		value, valueOK := unescape(rawValue)
		if !keyOK || !valueOK {
			return nil, &SyntaxError{Line: line.number}
		}
		entries = append(entries, Entry{Key: key, Value: value, Line: line.number})
	}
	return entries, nil
}

type logicalLine struct {
	text   string
	number int
}

// logicalLines drops comments and blank lines, and joins continued lines.
func logicalLines(text string) []logicalLine {
	var (
		lines   []logicalLine
		pending strings.Builder
		first   int
	)
	flush := func() {
		if pending.Len() > 0 {
			lines = append(lines, logicalLine{pending.String(), first})
			pending.Reset()
		}
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimLeft(line, blanks)
		if pending.Len() == 0 {
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			first = i + 1
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			pending.WriteString(line[:len(line)-1])
			continue
		}
		pending.WriteString(line)
		flush()
	}
	flush()
	return lines
}

// split cuts a line at its first unescaped separator.
func split(line string) (key, value string) {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '=', ':', ' ', '\t', '\f':
			value = strings.TrimLeft(line[i:], blanks)
			if value != "" && (value[0] == '=' || value[0] == ':') {
				value = strings.TrimLeft(value[1:], blanks)
			}
			return line[:i], value
		}
	}
	return line, ""
}

// unescape works in UTF-16 so that two \u escapes can form one character.
func unescape(s string) (string, bool) {
	if !strings.Contains(s, `\`) {
		return s, true
	}
	in := utf16.Encode([]rune(s))
	out := make([]uint16, 0, len(in))
	for i := 0; i < len(in); i++ {
		c := in[i]
		if c == '\\' && i+1 < len(in) {
			i++
			switch c = in[i]; c {
			case 't':
				c = '\t'
			case 'n':
				c = '\n'
			case 'f':
				c = '\f'
			case 'r':
				c = '\r'
			case 'u':
				if i+4 >= len(in) {
					return "", false
				}
				n, err := strconv.ParseUint(string(utf16.Decode(in[i+1:i+5])), 16, 16)
				if err != nil {
					return "", false
				}
				c = uint16(n)
				i += 4
			}
		}
		out = append(out, c)
	}
	return string(utf16.Decode(out)), true
}
