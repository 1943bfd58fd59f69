package backup

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// ReadCSV reads the plan that kafka-consumer-groups exports: lines of
// "topic,partition,offset", or of "group,topic,partition,offset". It checks all
// of it, and returns nothing beside an error.
func ReadCSV(r io.Reader) (entries []zkoffsets.Entry, err error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.Comment = -1, true, '#'
	seen := map[zkoffsets.Entry]int64{}
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		if strings.Join(fields, "") == "" {
			continue
		}
		line, _ := reader.FieldPos(0)
		if len(fields) == 3 {
			fields = slices.Insert(fields, 0, "")
		}
		if len(fields) != 4 {
			return nil, fmt.Errorf("line %d: want topic,partition,offset or group,topic,partition,offset", line)
		}
		partition, badPartition := strconv.ParseUint(fields[2], 10, 31)
		offset, badOffset := strconv.ParseUint(fields[3], 10, 63)
		if badPartition != nil || badOffset != nil {
			return nil, fmt.Errorf("line %d: the partition %.20q and the offset %.30q must be whole numbers, and not negative", line, fields[2], fields[3])
		}
		e := zkoffsets.Entry{Group: fields[0], Topic: fields[1], Partition: int32(partition)}
		if earlier, repeated := seen[e]; !repeated {
			seen[e] = int64(offset)
			e.Offset = int64(offset)
			entries = append(entries, e)
		} else if earlier != int64(offset) {
			return nil, fmt.Errorf("line %d: %s-%d already has the offset %d; keep one", line, e.Topic, e.Partition, earlier)
		}
	}
}
