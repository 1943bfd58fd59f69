package topicfilter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group"
)

func whitelist(expr string) group.Subscription {
	return group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{expr: 1}}
}

// budget is a context that ends after so many matches, for Expand looks at it before each.
type budget struct {
	context.Context
	left int
}

func (b *budget) Err() error {
	if b.left--; b.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestEachNameIsMatchedOnceAlsoAcrossACancellation(t *testing.T) {
	var m Matcher
	var topics []string
	for i := range 100 {
		topics = append(topics, fmt.Sprint("t", i))
	}
	expand := func(matches int) (map[string]int, error) {
		return m.Expand(&budget{t.Context(), matches}, whitelist("t.*"), topics, true)
	}
	if _, err := expand(60); !errors.Is(err, context.Canceled) {
		t.Fatalf("it went on after its context had ended: %v", err)
	}
	for _, matches := range []int{40, 1, 1} {
		if streams, err := expand(matches); len(streams) != len(topics) || err != nil {
			t.Fatalf("%d more matches gave %d of %d topics, %v", matches, len(streams), len(topics), err)
		}
		m.Forget()
		topics = append(topics, fmt.Sprint("t", len(topics)))
	}
	if m.Forget(); len(m.known) > 0 {
		t.Error("an expression that nobody uses is kept")
	}
}

func TestNamesThatCannotMatchCauseNoBacktracking(t *testing.T) {
	long := strings.Repeat("customer_", 20)
	topics := []string{long + ".metrics", long + ".events", "test_a.events"}
	streams, err := new(Matcher).Expand(t.Context(), whitelist(`(?!test)(\w+_?)+\.events`), topics, true)
	if len(streams) != 1 || streams[long+".events"] != 1 || err != nil {
		t.Fatalf("%v, %v", streams, err)
	}
}
