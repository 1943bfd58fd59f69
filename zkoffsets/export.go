package zkoffsets

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	maxExportBytes = 64 << 20
	maxComplaints  = 10
	lineForm       = "/consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET"
)

// Entry is one line of an export file.
type Entry struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the next one to read. Consumers take a negative one for none.
	Offset int64 `json:"offset"`
}

// Path returns the node that holds the offset, without any chroot.
func (e Entry) Path() string {
	return znodes.Group(e.Group).Offset(kafka.TopicPartition{Topic: e.Topic, Partition: e.Partition})
}

func (e Entry) check() error {
	for _, name := range []string{e.Group, e.Topic} {
		if name == "" || strings.Contains(name, "/") || name != trim(name) {
			return fmt.Errorf("%.60q cannot be the name of a group or topic", name)
		}
	}
	if e.Partition < 0 {
		return fmt.Errorf("the partition %d is negative", e.Partition)
	}
	return zksession.CheckPath(e.Path())
}

// WriteExport writes entries, in the order given, as ExportZkOffsets does. It
// writes nothing if one of them does not name a valid node.
func WriteExport(w io.Writer, entries []Entry) error {
	for _, e := range entries {
		if err := e.check(); err != nil {
			return err
		}
	}
	out := bufio.NewWriter(w)
	for _, e := range entries {
		fmt.Fprintf(out, "%s:%d\n", e.Path(), e.Offset)
	}
	return out.Flush()
}

// ReadExport reads a file of up to 64 MB in the format of ExportZkOffsets: one
// "/consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET" per line.
//
// It accepts UTF-8 and UTF-16 with a byte order mark, any line ending, blank
// lines, lines that start with #, and white space around the path and the offset.
// A repeated line counts once. Anything else, such as another kind of path or two
// offsets for one partition, is an error that names the lines, and then no entry
// is returned.
func ReadExport(r io.Reader) ([]Entry, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxExportBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxExportBytes {
		return nil, fmt.Errorf("the file is larger than %d MB; split it", maxExportBytes>>20)
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}

	type sighting struct {
		line   int
		offset int64
	}
	var entries []Entry
	var complaints []error
	seen := map[string]sighting{}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = trim(line); line == "" || line[0] == '#' {
			continue
		}
		e, err := parseLine(line)
		first, repeated := seen[e.Path()]
		if err == nil && repeated && first.offset != e.Offset {
			err = fmt.Errorf("%s is %d here but %d on line %d; keep one", e.Path(), e.Offset, first.offset, first.line)
		}
		switch {
		case err != nil && len(complaints) == maxComplaints:
			return nil, errors.Join(append(complaints, fmt.Errorf("and more, from line %d on", number))...)
		case err != nil:
			complaints = append(complaints, fmt.Errorf("line %d: %w", number, err))
		case !repeated:
			seen[e.Path()] = sighting{number, e.Offset}
			entries = append(entries, e)
		}
	}
	if len(complaints) > 0 {
		return nil, errors.Join(complaints...)
	}
	return entries, nil
}

func parseLine(line string) (Entry, error) {
	colon := strings.LastIndexByte(line, ':')
	if colon < 0 {
		return Entry{}, fmt.Errorf("%.100q has no offset; want %s", line, lineForm)
	}
	path, value := trim(line[:colon]), trim(line[colon+1:])
	parts := strings.Split(path, "/")
	if len(parts) != 6 || parts[0] != "" || parts[1] != "consumers" || parts[3] != "offsets" {
		hint := ""
		if strings.HasPrefix(path, "/") && strings.Index(path, znodes.ConsumersPath+"/") > 0 {
			hint = " (a chroot belongs in the connect string)"
		}
		return Entry{}, fmt.Errorf("%.100q is not an offset path; want %s%s", path, lineForm, hint)
	}
	partition, err := znodes.ParseNumber(parts[5])
	if err != nil {
		return Entry{}, fmt.Errorf("%.40q is not a partition number", parts[5])
	}
	offset, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return Entry{}, fmt.Errorf("the offset %.40q is not a whole number of 64 bits; write digits only", value)
	}
	e := Entry{Group: parts[2], Topic: parts[4], Partition: partition, Offset: offset}
	return e, e.check()
}

// trim drops white space, and the invisible marks that editors and joined files leave.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool {
		return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\x1a'
	})
}

// decodeText returns data as UTF-8 with plain line feeds.
func decodeText(data []byte) (string, error) {
	text := string(data)
	little := strings.HasPrefix(text, "\xff\xfe")
	if little || strings.HasPrefix(text, "\xfe\xff") {
		if len(data)%2 != 0 {
			return "", errors.New("the file is UTF-16 and is cut off in the middle of a character")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			high, low := data[2*i], data[2*i+1]
			if little {
				high, low = low, high
			}
			units[i] = uint16(high)<<8 | uint16(low)
		}
		text = string(utf16.Decode(units))
	}
	if strings.ContainsRune(text, 0) {
		return "", errors.New("the file is not text, or is UTF-16 without a byte order mark; save it as UTF-8")
	}
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text), nil
}
