package console

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Properties are the values of --property.
type Properties map[string]string

// reading is Properties that note which of them have been looked at, so that
// the rest can be named.
type reading struct {
	props    Properties
	seen     map[string]bool
	warnings []string
}

func (p Properties) read() *reading { return &reading{props: p, seen: map[string]bool{}} }

func (r *reading) lookup(key string) (string, bool) {
	r.seen[key] = true
	value, ok := r.props[key]
	return value, ok
}

func (r *reading) text(key, fallback string) string {
	if value, ok := r.lookup(key); ok {
		return value
	}
	return fallback
}

// flag is true only for "true", in any case, as in Kafka's tools.
func (r *reading) flag(key string, fallback bool) bool {
	text := strings.ToLower(strings.TrimSpace(r.text(key, strconv.FormatBool(fallback))))
	if text != "true" && text != "false" {
		r.warnings = append(r.warnings, fmt.Sprintf("the property %s is %q, which counts as false; write true or false", key, text))
	}
	return text == "true"
}

// finish returns a warning for each property that nothing has looked at.
func (r *reading) finish(user string) []string {
	for _, key := range slices.Sorted(maps.Keys(r.props)) {
		if !r.seen[key] {
			r.warnings = append(r.warnings, fmt.Sprintf("the property %s has no effect: %s does not know it", key, user))
		}
	}
	return r.warnings
}
