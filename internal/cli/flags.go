package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/config"
)

// refusedFlagError is a flag of one of Kafka's tools that cannot be honoured. It
// is its own pflag.Value, which fails whatever it is given.
type refusedFlagError struct{ name, reason string }

func (r refusedFlagError) Error() string    { return "--" + r.name + " is not supported: " + r.reason }
func (r refusedFlagError) Set(string) error { return r }
func (r refusedFlagError) String() string   { return "" }
func (r refusedFlagError) Type() string     { return "refused" }

// refuseFlags adds hidden flags that end the command with a reason.
func refuseFlags(cmd *cobra.Command, reason string, names ...string) {
	for _, name := range names {
		cmd.Flags().AddFlag(&pflag.Flag{Name: name, Value: refusedFlagError{name, reason}, NoOptDefVal: "true", Hidden: true})
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if refused, ok := errors.AsType[refusedFlagError](err); ok {
		return refused
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

func hideFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cmd.Flags().Lookup(name).Hidden = true
	}
}

// givenFlags returns those of names that are on the command line.
func givenFlags(cmd *cobra.Command, names ...string) (given []string) {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			given = append(given, name)
		}
	}
	return given
}

func countTrue(flags ...bool) int {
	return len(slices.DeleteFunc(flags, func(set bool) bool { return !set }))
}

// noteNoEffect says why each of the named flags that was given changes nothing.
func noteNoEffect(cmd *cobra.Command, reason string, names ...string) {
	for _, name := range givenFlags(cmd, names...) {
		notef(cmd, "zkconsumer: note: --%s has no effect: %s", name, reason)
	}
}

// refuseRepeats makes a flag that holds one value fail when it gets a second,
// other one. Otherwise the last would win, and the first be dropped in silence.
func refuseRepeats(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Value.Type() == "string" {
			if _, repeatable := flag.Value.(*nameList); !repeatable {
				flag.Value = &singleValue{Value: flag.Value}
			}
		}
	}
	for _, sub := range cmd.Commands() {
		refuseRepeats(sub, names...)
	}
}

type singleValue struct{ pflag.Value }

func (s *singleValue) Set(text string) error {
	if earlier := s.String(); earlier != "" && earlier != "-" && earlier != text {
		return fmt.Errorf("it takes one value, and already has %q", earlier)
	}
	return s.Value.Set(text)
}

// takeMilliseconds lets --timeout take a bare number, as Kafka's tools' flags of
// that name do, and gives it to set.
func takeMilliseconds(cmd *cobra.Command, usage string, set func(time.Duration) error) {
	flag := cmd.Flags().Lookup("timeout")
	flag.Value, flag.Usage = bareNumber{flag.Value, set}, flag.Usage+"; "+usage
}

type bareNumber struct {
	pflag.Value
	set func(time.Duration) error
}

func (b bareNumber) Set(text string) error {
	if n, err := strconv.ParseUint(text, 10, 32); err == nil && n > 0 {
		return b.set(time.Duration(n) * time.Millisecond)
	}
	return b.Value.Set(text)
}

// span is a flag that takes 90m, 30d or Java's PT1H30M.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return "0"
	}
	return fleet.Brief(time.Duration(*s))
}

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); err != nil && ok {
		var n float64
		if n, err = strconv.ParseFloat(days, 64); math.Abs(n) < 100000 {
			d = time.Duration(n * float64(24*time.Hour))
		} else {
			err = strconv.ErrRange
		}
	}
	if err != nil {
		d, err = config.ParseISODuration(text)
	}
	if err != nil || d < 0 {
		return errors.New("not a duration such as 90m, 30d or PT1H30M; it must not be negative")
	}
	*s = span(d)
	return nil
}

// nameList is a flag that may be repeated. Its type is that of a single name, which
// it once was.
type nameList []string

func (l *nameList) String() string { return strings.Join(*l, ",") }
func (l *nameList) Type() string   { return "string" }

func (l *nameList) Set(name string) error {
	*l = append(*l, name)
	return nil
}

// decimal is a flag in base 10, where an integer flag would read 0100 as 64.
type decimal int64

func (d *decimal) String() string { return strconv.FormatInt(int64(*d), 10) }
func (d *decimal) Type() string   { return "int" }

func (d *decimal) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("not a whole number of 64 bits")
	}
	*d = decimal(n)
	return nil
}

// parsePairs reads the key=value arguments of a flag. A key alone has an empty value.
func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); key == "" {
			return nil, fmt.Errorf("%s wants key=value, and one has no key", flag)
		}
		values[key] = value
	}
	return values, nil
}

// loadPairs is parsePairs on top of a properties file, if one is named.
func loadPairs(file, flag string, pairs []string) (map[string]string, error) {
	values, err := parsePairs(flag, pairs)
	if err != nil || file == "" {
		return values, err
	}
	props, err := config.Load(file, "")
	for key, value := range props.All() {
		if _, overridden := values[key]; !overridden {
			values[key] = value
		}
	}
	return values, err
}

// wholeName compiles the value of a flag that must match all of a name. An empty
// one matches any.
func wholeName(flag, expr string) (func(string) bool, error) {
	if expr == "" {
		return nil, nil
	}
	if _, err := regexp.Compile(expr); err != nil {
		return nil, fmt.Errorf("%s takes a regular expression, such as 'test-.*': %w", flag, err)
	}
	pattern, err := regexp.Compile(`^(?s:` + expr + `)$`)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return pattern.MatchString, nil
}

// splitList splits comma-separated values, trims them and drops empty ones.
func splitList(lists ...string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
