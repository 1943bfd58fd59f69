package kafkamember

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Brokers keep these texts, so every later release must go on reading them.
func TestStoredFormats(t *testing.T) {
	if got, want := (baseline{"orders": 12}).metadata("orders"), "zkconsumer:baseline=12"; got != want {
		t.Errorf("the commit metadata is %q, want %q", got, want)
	}
	n := decodeNote([]byte(`{"zkconsumer":1,"baseline":{"orders":12},"data":"aGk=","partitions":14}`), nil)
	if !n.ours() || n.Baseline["orders"] != 12 || string(n.UserData) != "hi" {
		t.Errorf("the user data reads as %+v", n)
	}
}

func longTopics() (topics []string, counts baseline) {
	counts = baseline{}
	for i := range 400 {
		topics = append(topics, fmt.Sprintf("%0249d", i))
		counts[topics[i]] = int32(i % 20)
	}
	return topics, counts
}

func TestSubscriptionNamesEachTopicOnce(t *testing.T) {
	topics, counts := longTopics()
	bare := len((&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil))
	for strategy := range assignors {
		data := subscriber{topics: topics, note: note{Baseline: counts, UserData: []byte("x")}}.encode(strategy)
		if len(data) > bare*102/100 {
			t.Errorf("%s: %d bytes, of which the names take %d", strategy, len(data), bare)
		}
		if s, err := decodeSubscription(strategy, data); err != nil || !maps.Equal(s.note.Baseline, counts) || string(s.note.UserData) != "x" {
			t.Errorf("%s: the note arrives with %d topics, %v", strategy, len(s.note.Baseline), err)
		}
	}
}

// The first release knows a baseline only by name.
func TestFirstReleaseCanReadOurNotes(t *testing.T) {
	got := note{Baseline: baseline{"orders": 12}, UserData: []byte("hi"), After: 3}.encode([]string{"orders"})
	if want := `{"zkconsumer":1,"baseline":{"orders":12},"data":"aGk=","after":3}`; string(got) != want {
		t.Errorf("a small note is %s, want %s", got, want)
	}
	topics, counts := longTopics()
	old := subscriber{topics: topics, note: note{Version: byName, Baseline: counts}}
	if got, want := old.news(baseline{topics[7]: 2}), `{"zkconsumer":1,"baseline":{"`+topics[7]+`":2}}`; string(got) != want {
		t.Errorf("an old member is told %s, want %s", got, want)
	}
}

func TestCountsForOtherTopicsAreIgnored(t *testing.T) {
	data := note{Version: byPosition, Baseline: baseline{"a": 1}}.encode([]string{"a", "b"})
	if n := decodeNote(data, []string{"a", "b"}); !maps.Equal(n.Baseline, baseline{"a": 1}) {
		t.Errorf("%s reads as %+v", data, n)
	}
	if n := decodeNote(data, []string{"b", "c"}); len(n.Baseline) > 0 {
		t.Errorf("under another subscription, %s reads as %+v", data, n)
	}
}
