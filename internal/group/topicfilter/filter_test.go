package topicfilter

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group"
)

func TestNormalize(t *testing.T) {
	for given, want := range map[string]string{
		"logs, audit.*": "logs|audit.*",
		"\t '\"a b\"' ": "ab",
		"a{1,3}":        "a{1|3}",
		"a'b":           "a'b",
	} {
		if got := Normalize(given); got != want {
			t.Errorf("Normalize(%q) = %q, want %q", given, got, want)
		}
	}
}

func TestExpand(t *testing.T) {
	topics := []string{"orders", "orders.eu", "logs", "__consumer_offsets", "__transaction_state", "stray\n"}
	for _, c := range []struct {
		pattern  group.Pattern
		key      string
		internal bool
		want     string
	}{
		{group.Static, "absent", false, "absent"},
		{group.Static, "__consumer_offsets", false, "__consumer_offsets"},
		{group.Whitelist, "orders", false, "orders"},
		{group.Whitelist, "'logs, orders\\..*'", false, "logs orders.eu"},
		{group.Whitelist, "(?!orders).*", false, "logs"},
		{group.Whitelist, "_.*", true, "__consumer_offsets __transaction_state"},
		{group.Blacklist, "orders", false, "logs orders.eu"},
	} {
		want := make(map[string]int)
		for topic := range strings.FieldsSeq(c.want) {
			want[topic] = 3
		}
		got, err := Expand(group.Subscription{Pattern: c.pattern, Streams: map[string]int{c.key: 3}}, topics, !c.internal)
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%s %q: %v, %v; want %v", c.pattern, c.key, got, err, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		expr string
		kind error
		text string
	}{
		{"*.eu", ErrInvalid, "* has nothing to repeat"},
		{"a{1,3}", ErrInvalid, "a comma always means |"},
		{"(a", ErrInvalid, "not closed"},
		{`\p{InGreek}`, ErrUnsupported, "InGreek"},
		{strings.Repeat("(", 5000), ErrUnsupported, "nested"},
		{strings.Repeat("[", 5000), ErrUnsupported, "nested"},
		{strings.Repeat("a", maxExprLength+1), ErrUnsupported, "longer"},
	} {
		if _, err := Compile(c.expr); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%.20s: %v", c.expr, err)
		}
	}
}

func TestRunawayExpressionEnds(t *testing.T) {
	t.Parallel()
	topics := []string{strings.Repeat("a", 200) + "-"}
	expand := func(expr string) (map[string]int, error) {
		return Expand(group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{expr: 1}}, topics, true)
	}
	if got, err := expand(`(a|aa|\w+)+\d`); len(got) != 0 || err != nil {
		t.Errorf("in linear time: %v, %v", got, err)
	}
	if got, err := expand(`(?!b)(a|aa|\w+)+\d`); len(got) != 0 || err != nil {
		t.Errorf("ruled out in linear time: %v, %v", got, err)
	}
	if _, err := expand(`(a|aa|\w+)+(?<!a)-`); !errors.Is(err, ErrUnsupported) {
		t.Errorf("with backtracking: %v", err)
	}
}

func FuzzCompile(f *testing.F) {
	for _, expr := range evaluable {
		f.Add(expr)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		if _, err := answer(expr); err != nil && !errors.Is(err, ErrUnsupported) {
			t.Error(err)
		}
	})
}
