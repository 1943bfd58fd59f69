package topicfilter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// An expression is given up when its slow matches add up to slowTotal in one call.
// Quick ones do not count, so the number of topics is no reason.
const (
	slowMatch = 50 * time.Millisecond
	slowTotal = 10 * time.Second
)

// Matcher expands subscriptions, and remembers every result, so that each
// expression meets each name once however many members have it. The zero value is
// ready to use. It is not safe for concurrent use.
type Matcher struct {
	known map[string]*results // by expression
}

type results struct {
	filter  *Filter
	err     error // of Compile
	matches map[string]bool
	// tooSlow says why the expression was given up, which stands for as long as
	// the topic lastTried does.
	tooSlow   error
	lastTried string
	used      bool // since the last Forget
}

// Expand is Matcher.Expand for a caller that asks once.
func Expand(sub group.Subscription, topics []string, excludeInternal bool) (map[string]int, error) {
	return new(Matcher).Expand(context.Background(), sub, topics, excludeInternal)
}

// Expand maps each topic that sub covers to its stream count. A static
// subscription covers the topics that it names, whether they exist or not. A
// wildcard chooses among topics, and passes over names that are not printable
// ASCII, which no client can read.
//
// When ctx ends it returns that error, and the next call goes on from there.
func (m *Matcher) Expand(ctx context.Context, sub group.Subscription, topics []string, excludeInternal bool) (map[string]int, error) {
	if sub.Pattern != group.Whitelist && sub.Pattern != group.Blacklist {
		return maps.Clone(sub.Streams), nil
	}
	if len(sub.Streams) != 1 {
		return nil, fmt.Errorf("a %s subscription needs one regular expression, not %d", sub.Pattern, len(sub.Streams))
	}
	streams := make(map[string]int)
	for expr, count := range sub.Streams {
		r := m.resultsOf(expr)
		if err := r.learn(ctx, topics); err != nil {
			return nil, err
		}
		for _, topic := range topics {
			matched, readable := r.matches[topic]
			if readable && matched == (sub.Pattern == group.Whitelist) && (!excludeInternal || !IsInternal(topic)) {
				streams[topic] = count
			}
		}
	}
	return streams, nil
}

// Forget drops the expressions that have not been used since it was last called.
func (m *Matcher) Forget() {
	maps.DeleteFunc(m.known, func(_ string, r *results) bool {
		used := r.used
		r.used = false
		return !used
	})
}

func (m *Matcher) resultsOf(expr string) *results {
	r := m.known[expr]
	if r == nil {
		r = &results{matches: map[string]bool{}}
		r.filter, r.err = Compile(expr)
		if m.known == nil {
			m.known = map[string]*results{}
		}
		m.known[expr] = r
	}
	r.used = true
	return r
}

// learn matches the names that are new.
func (r *results) learn(ctx context.Context, topics []string) error {
	switch {
	case r.err != nil:
		return r.err
	case r.tooSlow != nil && slices.Contains(topics, r.lastTried):
		return r.tooSlow
	case len(r.matches) > 2*len(topics): // most are of deleted topics
		kept := make(map[string]bool, len(topics))
		for _, topic := range topics {
			if matched, ok := r.matches[topic]; ok {
				kept[topic] = matched
			}
		}
		r.matches = kept
	}
	r.tooSlow = nil
	var slow time.Duration
	for _, topic := range topics {
		if _, ok := r.matches[topic]; ok || !printable(topic) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		began := time.Now()
		matched, err := r.filter.Match(topic)
		if took := time.Since(began); took > slowMatch {
			slow += min(took, matchTimeout)
		}
		if err == nil && slow > slowTotal {
			err = r.filter.fail(ErrUnsupported, fmt.Sprintf("it takes too long on %d topics", len(topics)))
		}
		retry.Progress(ctx)
		if err != nil {
			r.tooSlow, r.lastTried = err, topic
			return err
		}
		r.matches[topic] = matched
	}
	return nil
}
