package properties

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errNotText = errors.New("not a text file in UTF-8, UTF-16 or ISO 8859-1")

// Decode returns data as text without byte order marks.
func Decode(data []byte) (string, error) {
	var text string
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return "", errNotText
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	} else {
		text = decodeBytes(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	}
	if strings.ContainsRune(text, 0) {
		return "", errNotText
	}
	// Joining two files leaves the second one's mark at the start of a line.
	text = strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")
	// DOS tools end a file with Ctrl-Z.
	return strings.TrimSuffix(strings.TrimLeft(text, byteOrderMark), "\x1a"), nil
}

const byteOrderMark = "\ufeff"

// utf16Order recognises UTF-16 by its mark or by an ASCII first character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// decodeBytes reads UTF-8, and as ISO 8859-1 each byte that is not part of it,
// so a comment typed in another editor does not change the values.
func decodeBytes(data []byte) string {
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size == 1 {
			r = rune(data[0])
		}
		text.WriteRune(r)
		data = data[size:]
	}
	return text.String()
}
