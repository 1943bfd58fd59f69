package perf

import (
	"fmt"
	"strings"
	"time"
)

// dateNumbers are the letters of Java's SimpleDateFormat that stand for a
// number, padded to as many digits as there are letters.
var dateNumbers = map[byte]func(time.Time) int{
	'y': time.Time.Year, 'd': time.Time.Day, 'D': time.Time.YearDay,
	'H': time.Time.Hour, 'm': time.Time.Minute, 's': time.Time.Second,
	'M': func(t time.Time) int { return int(t.Month()) },
	'h': func(t time.Time) int { return (t.Hour()+11)%12 + 1 },
	'S': func(t time.Time) int { return t.Nanosecond() / 1e6 },
}

// dateLayouts are the other runs of letters, with their layouts in package time.
var dateLayouts = map[string]string{
	"yy": "06", "MMM": "Jan", "MMMM": "January", "E": "Mon", "EE": "Mon", "EEE": "Mon", "EEEE": "Monday",
	"a": "PM", "z": "MST", "zzz": "MST", "Z": "-0700", "X": "Z07", "XX": "Z0700", "XXX": "Z07:00",
}

// FormatDate writes t by a pattern of Java's SimpleDateFormat. Whether it fails
// depends only on the pattern.
func FormatDate(pattern string, t time.Time) (string, error) {
	var b strings.Builder
	quoted := false
	for rest := pattern; rest != ""; {
		c, size := rest[0], 1
		switch {
		case strings.HasPrefix(rest, "''"):
			b.WriteByte(c)
			size = 2
		case c == '\'':
			quoted = !quoted
		case quoted || (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'):
			b.WriteByte(c)
		default:
			size = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			if layout, ok := dateLayouts[rest[:size]]; ok {
				b.WriteString(t.Format(layout))
			} else if number, ok := dateNumbers[c]; ok {
				fmt.Fprintf(&b, "%0*d", size, number(t))
			} else {
				return "", fmt.Errorf("the date format %q has %s, which is not supported", pattern, rest[:size])
			}
		}
		rest = rest[size:]
	}
	if quoted {
		return "", fmt.Errorf("the date format %q has an unclosed quote", pattern)
	}
	return b.String(), nil
}
