package config

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

var isoDuration = regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d{0,9})?)S)?)?$`)

// ParseISODuration reads a duration that is not negative as Java's Duration
// does, such as PT1H30M or P2D.
func ParseISODuration(text string) (time.Duration, error) {
	fields := isoDuration.FindStringSubmatch(text)
	if fields == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return 0, errors.New("want an ISO 8601 duration in days, hours, minutes and seconds, such as PT1H30M or P2D")
	}
	// Days are 24 times their number in hours. ParseDuration finds any overflow.
	hours := strings.Repeat("0"+fields[1]+"h", 24) + "0" + fields[2] + "h"
	d, err := time.ParseDuration(hours + "0" + fields[3] + "m0" + strings.ReplaceAll(fields[4], ",", ".") + "s")
	if err != nil {
		return 0, errors.New("want a duration of less than 290 years")
	}
	return d, nil
}
