package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A setter checks a value and stores it. Its error does not quote the value.
type setter func(d *draft, value string) error

func parseInt(value string, least int) (int, error) {
	n, err := strconv.ParseInt(value, 10, 32)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("want an integer from %d to %d", least, math.MaxInt32)
	case err != nil && arithmetic.MatchString(value):
		return 0, errors.New("want an integer; arithmetic is not evaluated, so write the result")
	case err != nil:
		return 0, errors.New("want an integer, in plain digits with no unit")
	case int(n) < least:
		return 0, fmt.Errorf("want at least %d", least)
	}
	return int(n), nil
}

func integer(least int, field func(*draft) *int) setter {
	return func(d *draft, value string) (err error) {
		*field(d), err = parseInt(value, least)
		return err
	}
}

func duration(unit time.Duration, least int, field func(*draft) *time.Duration) setter {
	return func(d *draft, value string) error {
		n, err := parseInt(value, least)
		*field(d) = time.Duration(n) * unit
		return err
	}
}

func millis(least int, field func(*draft) *time.Duration) setter {
	return duration(time.Millisecond, least, field)
}

func boolean(field func(*draft) *bool) setter {
	return anyCase(choice(field, option[bool]{"true", true}, option[bool]{"false", false}))
}

type option[T any] struct {
	name  string
	value T
}

func choice[T any](field func(*draft) *T, options ...option[T]) setter {
	return func(d *draft, value string) error {
		var names []string
		for _, o := range options {
			if o.name == value {
				*field(d) = o.value
				return nil
			}
			names = append(names, o.name)
		}
		return errors.New("want " + either(names))
	}
}

// upperCase accepts the given upper-case names in any case.
func upperCase(field func(*draft) *string, names ...string) setter {
	var options []option[string]
	for _, name := range names {
		options = append(options, option[string]{name, name})
	}
	set := choice(field, options...)
	return func(d *draft, value string) error { return set(d, strings.ToUpper(value)) }
}

func anyCase(set setter) setter {
	return func(d *draft, value string) error { return set(d, strings.ToLower(value)) }
}

func either(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

func text(field func(*draft) *string) setter {
	return func(d *draft, value string) error {
		if strings.Contains(value, "${") {
			return errors.New("want a literal value")
		}
		if strings.ContainsFunc(value, unicode.IsControl) {
			return errors.New(`want no control characters; in a file, write a backslash as \\`)
		}
		*field(d) = value
		return nil
	}
}

// The next three only check a value, for properties that are read together
// later, from the resolver's values.

func anything(*draft, string) error { return nil }

var literal = text(unstored)

func oneOf(names ...string) setter { return upperCase(unstored, names...) }

func unstored(*draft) *string { return new(string) }

// list splits a value at its commas.
func list(value string) []string {
	return strings.FieldsFunc(value, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func setBootstrap(d *draft, value string) error {
	d.BootstrapServers = nil
	if strings.Contains(value, ";") {
		return errors.New("separate brokers with commas, not semicolons")
	}
	for server := range strings.SplitSeq(value, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		if _, rest, ok := strings.Cut(server, "://"); ok {
			server = rest
		}
		host, port, err := net.SplitHostPort(server)
		n, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || n == 0 || !hostName.MatchString(host) {
			return errors.New("want host:port, or several with commas between them")
		}
		d.BootstrapServers = append(d.BootstrapServers, server)
	}
	if len(d.BootstrapServers) == 0 {
		return errors.New("want at least one host:port")
	}
	return nil
}

var (
	hostName      = regexp.MustCompile(`^[\w.:%-]+$`)
	className     = regexp.MustCompile(`^\w+(\.[\w$]+)+$`)
	arithmetic    = regexp.MustCompile(`^[\d\s()]+[*+/<-][\d\s()*+/<-]+$`)
	inlineComment = regexp.MustCompile(`#|\s(//|!|;)`)
	// A stray backslash joins the next line, and so its secret, to a value.
	holdsSecret = regexp.MustCompile(`(?i)(passw|pwd|secret|digest|jaas|token|credential|\.key)[\w.-]*\s*[=:\s]|PRIVATE KEY|:.*@`)
)

// habit names the habit from another file format that a refused value shows.
func habit(value string) string {
	switch {
	case placeholder.MatchString(value):
		return "; ${...} is not expanded unless config.providers lists its provider"
	case strings.Contains(value, "${"):
		return "; ${...} is not expanded, so substitute it first"
	case inlineComment.MatchString(value):
		return "; a comment must be on a line of its own"
	case strings.ContainsAny(value, `"'“”‘’`):
		return "; quotes are part of the value, so leave them out"
	case strings.HasSuffix(value, ";"), strings.HasSuffix(value, ","):
		return "; the punctuation at the end is part of the value"
	}
	return ""
}
