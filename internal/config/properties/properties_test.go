package properties

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func TestAgreesWithJava(t *testing.T) {
	data, err := os.ReadFile("testdata/java17.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var vector struct {
			Input string
			Want  map[string]string // nil if Java refuses the input
		}
		if err := json.Unmarshal(line, &vector); err != nil {
			t.Fatal(err)
		}
		var latin1 []byte
		for _, r := range vector.Input {
			latin1 = append(latin1, byte(r))
		}
		entries, err := Parse(bytes.NewReader(latin1))
		got := map[string]string{}
		for _, e := range entries {
			got[e.Key] = e.Value
		}
		// Java makes an empty entry of a lone backslash at the end; we make none.
		if value, ok := vector.Want[""]; ok && value == "" && strings.HasSuffix(strings.TrimRight(vector.Input, "\r\n"), `\`) {
			delete(vector.Want, "")
			delete(got, "")
		}
		if (err != nil) != (vector.Want == nil) || !maps.Equal(got, vector.Want) {
			t.Errorf("%q: got %q, %v; Java gives %q", vector.Input, got, err, vector.Want)
		}
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEncodingsAndLineNumbers(t *testing.T) {
	const text = "a=café\r\n# née\r\n\r\nb=1,\\\r\n  2\r\nc 3"
	want := []Entry{{"a", "café", 1}, {"b", "1,2", 4}, {"c", "3", 6}}
	for name, input := range map[string]string{
		"UTF-8":             text,
		"UTF-8 with a mark": "\ufeff" + text,
		"ISO 8859-1":        strings.ReplaceAll(text, "é", "\xe9"),
		"mixed":             strings.ReplaceAll(text, "née", "n\xe9e"),
		"UTF-16LE":          inUTF16("\ufeff"+text, binary.LittleEndian),
		"UTF-16BE":          inUTF16("\ufeff"+text, binary.BigEndian),
		"bare UTF-16LE":     inUTF16(text, binary.LittleEndian),
		"bare UTF-16BE":     inUTF16(text, binary.BigEndian),
		"two files joined":  strings.Replace(text, "b=", "\ufeffb=", 1),
		"old Mac":           strings.ReplaceAll(text, "\r\n", "\r"),
		"DOS":               text + "\x1a",
	} {
		if got, err := Parse(strings.NewReader(input)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for input, want := range map[string]string{
		"a=1\npassword=hunter\\u2":     `line 2: \u must be followed by four`,
		"PK\x03\x04\x00\x00hunter":     "not a text file",
		"\xff\xfea\x00=":               "not a text file",
		`<?xml version="1.0"?>`:        "XML properties are not supported",
		strings.Repeat("a", MaxSize+1): "larger than 1048576 bytes",
	} {
		_, err := Parse(strings.NewReader(input))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.30q: got %v, want %q", input, err, want)
		}
	}
	if _, err := Parse(strings.NewReader(strings.Repeat("a", MaxSize))); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Parse(iotest.ErrReader(os.ErrClosed)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("failing reader: got %v", err)
	}
}

// FuzzParse checks that what was parsed survives being written and parsed again.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a=b\\\r\n c\n#d", `k\ \u00e9:\ud83d\ude00\`, "\xff\xfea\x00=\x00b\x00", "\\\n\\\n=\\u"} {
		f.Add([]byte(seed))
	}
	escape := func(s string) string {
		var b strings.Builder
		for _, unit := range utf16.Encode([]rune(s)) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
		return b.String()
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := Parse(bytes.NewReader(data))
		if err != nil || len(data) > MaxSize/8 {
			return
		}
		var text strings.Builder
		line := 1
		for _, e := range entries {
			if e.Line < line {
				t.Fatalf("line %d follows line %d", e.Line, line-1)
			}
			text.WriteString(strings.Repeat("\n", e.Line-line) + escape(e.Key) + "=" + escape(e.Value) + "\n")
			line = e.Line + 1
		}
		if again, err := Parse(strings.NewReader(text.String())); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("got %v, %v; want %v", again, err, entries)
		}
	})
}
