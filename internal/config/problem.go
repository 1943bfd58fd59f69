package config

import (
	"fmt"
	"log/slog"
	"strings"
)

// PropertyError is something wrong with one property.
type PropertyError struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

func (p PropertyError) Error() string {
	var b strings.Builder
	switch {
	case p.File != "" && p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.Line > 0:
		fmt.Fprintf(&b, "line %d: ", p.Line)
	}
	if p.Key != "" {
		b.WriteString(p.Key + ": ")
	}
	return b.String() + p.Message
}

// PropertyErrors is the error of Resolve: all that is wrong, one to a line.
type PropertyErrors []PropertyError

func (ps PropertyErrors) Error() string {
	if len(ps) == 1 {
		return ps[0].Error()
	}
	lines := []string{fmt.Sprintf("%d problems in the configuration:", len(ps))}
	for _, p := range ps {
		lines = append(lines, p.Error())
	}
	return strings.Join(lines, "\n  ")
}

// Kind classifies a Warning.
type Kind string

// The kinds of warning. Only a Risky property is applied.
const (
	Unknown  Kind = "unknown"  // probably the application's own key
	Unneeded Kind = "unneeded" // one of Kafka's keys, whose loss does no harm
	Ignored  Kind = "ignored"  // one of Kafka's keys, with no effect here
	Misspelt Kind = "misspelt" // close to a known key
	Obsolete Kind = "obsolete" // a key of Kafka 0.7
	Risky    Kind = "risky"    // valid, but probably not what was meant
)

// Warning is a property that does not stop the consumer but deserves a look.
type Warning struct {
	Kind    Kind   `json:"kind"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

func (w Warning) String() string {
	return PropertyError{File: w.File, Line: w.Line, Key: w.Key, Message: w.Message}.Error()
}

// Harmless reports that w is only a note.
func (w Warning) Harmless() bool { return w.Kind == Unknown || w.Kind == Unneeded }

// Level is the level at which to log w.
func (w Warning) Level() slog.Level {
	if w.Harmless() {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}
