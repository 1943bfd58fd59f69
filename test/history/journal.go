package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// Append writes an event in one call, so that goroutines can share a file that
// is open for appending, and kill -9 loses no event for which Append has returned.
func Append(w io.Writer, e Event) error { return json.NewEncoder(w).Encode(e) }

// ReadJournal returns the events in a file, leaving out an unfinished last line.
func ReadJournal(path string) ([]Event, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var events []Event
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var e Event
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, len(events)+1, err)
		}
		events = append(events, e)
	}
	return events, nil
}
