// Package topicfilter decides which topics a subscription covers, as the JVM
// consumer does. Members of a group must agree on that, so a regular expression
// is either evaluated as Java would or refused with ErrUnsupported.
//
// Most expressions run on package regexp, in linear time. Those with
// look-around, back-references or possessive matching run on regexp2 under a
// time limit, and regexp2's clock goroutine ends by itself some two seconds
// after the last such match.
package topicfilter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	matchTimeout  = time.Second
	maxExprLength = 64 << 10
)

var (
	// ErrInvalid marks an expression that Java rejects too.
	ErrInvalid = errors.New("invalid regular expression")
	// ErrUnsupported marks an expression whose result in Java we cannot be sure
	// to reproduce, or that takes too long.
	ErrUnsupported = errors.New("cannot evaluate the Java regular expression")
)

// Normalize rewrites an expression as the JVM consumer does: commas become
// alternatives, and spaces and enclosing quotes go.
func Normalize(expr string) string {
	expr = strings.TrimFunc(expr, func(r rune) bool { return r <= ' ' })
	expr = strings.ReplaceAll(expr, ",", "|")
	expr = strings.ReplaceAll(expr, " ", "")
	return strings.Trim(expr, `"'`)
}

// IsInternal reports whether exclude.internal.topics hides topic from wildcards.
func IsInternal(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state"
}

// Filter is a compiled expression. It is safe for concurrent use.
type Filter struct {
	expr string
	// A name must match each of these that is not nil. Beside backtracking, linear
	// is a looser expression that rules most names out: it is on names which do not
	// match that backtracking runs away.
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

// Compile normalises and compiles a Java regular expression. Its errors match
// ErrInvalid or ErrUnsupported.
func Compile(expr string) (*Filter, error) {
	f := &Filter{expr: Normalize(expr)}
	if len(f.expr) > maxExprLength {
		return nil, f.fail(ErrUnsupported, fmt.Sprintf("it is longer than %d bytes", maxExprLength))
	}
	translated, backtracks, flaw := translate(f.expr, false)
	if flaw != nil {
		if flaw.kind == ErrInvalid && strings.Contains(flaw.reason, "{") { //nolint:errorlint // kind is never wrapped
			flaw.reason += " (a comma always means |, also between braces)"
		}
		return nil, f.fail(flaw.kind, flaw.reason)
	}
	whole := `\A(?:` + translated + `)\z`
	var err error
	if backtracks {
		if f.backtracking, err = regexp2.Compile(whole); err == nil {
			f.backtracking.MatchTimeout = matchTimeout
		}
		looser, _, _ := translate(f.expr, true)
		f.linear, _ = regexp.Compile(`\A(?:` + looser + `)\z`) // Match can do without it
	} else {
		f.linear, err = regexp.Compile(whole)
	}
	if err != nil {
		return nil, f.fail(ErrUnsupported, "it is too large or too deeply nested")
	}
	return f, nil
}

// Match reports whether the expression matches the whole of topic, which must
// be printable ASCII, as every topic that a broker accepts is.
func (f *Filter) Match(topic string) (bool, error) {
	if !printable(topic) {
		return false, f.fail(ErrUnsupported, fmt.Sprintf("%.100q is not a topic name", topic))
	}
	if f.linear != nil && !f.linear.MatchString(topic) {
		return false, nil
	}
	if f.backtracking == nil {
		return true, nil
	}
	matched, err := f.backtracking.MatchString(topic)
	if err != nil { // the time may have gone in a pause of the whole process
		matched, err = f.backtracking.MatchString(topic)
	}
	if err != nil {
		return false, f.fail(ErrUnsupported, fmt.Sprintf("it takes too long on the topic %q", topic))
	}
	return matched, nil
}

func (f *Filter) fail(kind error, reason string) error {
	return fmt.Errorf("%w %#.200q: %s", kind, f.expr, reason)
}

func printable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
}
