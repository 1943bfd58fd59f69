package perf

import (
	"testing"
	"time"
)

func TestFormatDate(t *testing.T) {
	at := time.Date(2015, 1, 2, 15, 4, 5, 7e6, time.FixedZone("CET", 3600))
	for pattern, want := range map[string]string{
		"yyyy-MM-dd HH:mm:ss:SSS":    "2015-01-02 15:04:05:007",
		"yyyy-MM-dd'T'HH:mmXXX":      "2015-01-02T15:04+01:00",
		"EEE d MMM yy, h 'o''c' a Z": "Fri 2 Jan 15, 3 o'c PM +0100",
		"qq":                         "",
		"'open":                      "",
	} {
		if got, err := FormatDate(pattern, at); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v; want %q", pattern, got, err, want)
		}
	}
}
