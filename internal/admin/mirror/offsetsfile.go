package mirror

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

const maxOffsetsFile = 64 << 20

// placeLine matches a line of an export, or topic, partition and offset between
// commas, colons or white space.
var placeLine = regexp.MustCompile(`^\s*(?:/consumers/[^/]+/offsets/([\w.-]+)/(\d+):|([\w.-]+)(?:\s*[,:]\s*|\s+)(\d+)(?:\s*[,:]\s*|\s+))(\d+)\s*$`)

// OffsetsFile is a text with one offset on each line, and maybe comments.
type OffsetsFile struct {
	Places []Place
	// between has the text before each offset, and that after the last.
	between []string
}

// ReadOffsetsFile fails for a line that it does not understand.
func ReadOffsetsFile(r io.Reader) (*OffsetsFile, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxOffsetsFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxOffsetsFile {
		return nil, fmt.Errorf("it is larger than %d MiB", maxOffsetsFile>>20)
	}
	text, f := strings.TrimPrefix(string(data), "\ufeff"), new(OffsetsFile)
	number, at, taken := 0, 0, 0
	for line := range strings.Lines(text) {
		number, at = number+1, at+len(line)
		bare := strings.TrimSpace(line)
		if bare == "" || bare[0] == '#' || number == 1 && strings.EqualFold(bare, "topic,partition,offset") {
			continue
		}
		m := placeLine.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("line %d is neither TOPIC,PARTITION,OFFSET nor /consumers/GROUP/offsets/TOPIC/PARTITION:OFFSET: %.80q", number, bare)
		}
		partition, partitionErr := strconv.ParseInt(m[2]+m[4], 10, 32)
		offset, offsetErr := strconv.ParseInt(m[5], 10, 64)
		if partitionErr != nil || offsetErr != nil {
			return nil, fmt.Errorf("line %d has a number that is too large: %.80q", number, bare)
		}
		start := at - len(line) + strings.LastIndex(line, m[5])
		f.Places = append(f.Places, Place{kafka.TopicPartition{Topic: m[1] + m[3], Partition: int32(partition)}, offset})
		f.between, taken = append(f.between, text[taken:start]), start+len(m[5])
	}
	if len(f.Places) == 0 {
		return nil, errors.New("it holds no offsets")
	}
	f.between = append(f.between, text[taken:])
	return f, nil
}

// With returns the file's text with other offsets, one for each of its Places.
func (f *OffsetsFile) With(offsets []int64) string {
	var b strings.Builder
	for i, offset := range offsets {
		b.WriteString(f.between[i])
		b.WriteString(strconv.FormatInt(offset, 10))
	}
	return b.String() + f.between[len(offsets)]
}
