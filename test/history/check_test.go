package history

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// parse makes a history of partition 0 from steps that are 10 ms apart. A step is
// "MEMBER VERB [OFFSET]": a kind of event or entry, or
//
//	own     claim, then assigned
//	eat     took, then handled
//	run     called, then handled; even and odd offsets have different keys
//	ask     begins the call that the member's next took ends
//	freeze  and thaw
//	late    a commit that was held up
//	trim    and replace: a drop at the offset
//
// A reset or seek may give its From after its offset. Member j is a JVM peer.
//
// The log holds end messages, all acknowledged.
func parse(script string, end int64) History {
	h := History{Journals: map[string][]Event{}, End: map[int32]int64{0: end}, Peers: map[string]bool{"j": true}}
	message := func(offset int64) Message {
		return Message{Offset: offset, Key: fmt.Sprint(offset % 2), Value: fmt.Sprint("m", offset)}
	}
	for offset := range end {
		h.Acked = append(h.Acked, message(offset))
	}
	now, asked, called := time.Unix(1e9, 0), map[string]time.Time{}, map[Message]time.Time{}
	for step := range strings.SplitSeq(script, ";") {
		var member, verb string
		var offset, from int64
		_, _ = fmt.Sscan(step, &member, &verb, &offset, &from) // the numbers are optional
		verbs := map[string][]string{"own": {"claim", "assigned"}, "eat": {"took", "handled"}, "run": {"called", "handled"}}[verb]
		if verbs == nil {
			verbs = []string{verb}
		}
		for _, verb := range verbs {
			now = now.Add(10 * time.Millisecond)
			switch verb {
			case "ask":
				asked[member] = now
			case "freeze":
				h.Freezes = append(h.Freezes, Freeze{Member: member, From: now})
			case "thaw":
				h.Freezes[len(h.Freezes)-1].To = now
			case "trim", "replace":
				h.Drops = append(h.Drops, Drop{Replaced: verb == "replace", Offset: offset, At: now})
			case "late":
				h.Ledger = append(h.Ledger, Entry{Kind: Commit, Member: member, Offset: offset, Late: true, At: now})
			case "claim", "release", "expire", "evict", "commit", "forget":
				h.Ledger = append(h.Ledger, Entry{Kind: EntryKind(verb), Member: member, Offset: offset, At: now})
			default:
				e := Event{Kind: EventKind(verb), Message: message(offset), At: now, Asked: now, From: from}
				if at, ok := asked[member]; ok && e.Kind == Took {
					e.Asked = at
					delete(asked, member)
				}
				switch e.Kind {
				case Called:
					called[e.Message] = now
				case Handled:
					e.Asked = called[e.Message]
				}
				h.Journals[member] = append(h.Journals[member], e)
			}
		}
	}
	return h
}

const (
	begin    = "a own; a commit 0; a eat 0; a commit 1;"
	takeOver = "a expire; b own; b eat 1; b eat 2; b commit 3"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		name, script string
		want         []Rule
	}{
		{"a clean handover", begin + "a revoked; a release; b own; b eat 1; b eat 2; b commit 3", nil},
		{"a crash repeats what was not committed", begin + "a eat 1;" + takeOver, nil},
		{"a crash in the handover does too", begin + "a eat 1; a revoked;" + takeOver, nil},
		{"a partition comes back", begin + "a eat 1; a lost; a expire; a own; a eat 1; a eat 2; a commit 3", nil},
		{"a reported reset", begin + "a eat 1; a commit 2; a reset 0; a commit 0; a eat 0; a eat 1; a eat 2; a commit 3", nil},
		{"frozen in the call", begin + "a ask; a freeze;" + takeOver + "; a thaw; a took 1", nil},
		{"evicted and not yet told", begin + "a evict; b own; a eat 1; b eat 1; b eat 2; b commit 3; a lost", nil},
		{"retention, reported", begin + "- trim 2; a reset 3 1; a commit 3", nil},
		{"a seek forward", begin + "a seek 2 1; a eat 2; a commit 3", nil},
		{"a seek back", begin + "a seek 0 1; a revoked; a commit 0; a release; b own; b eat 0; b eat 1; b eat 2; b commit 3", nil},
		{"a handover with a warning", begin + "a eat 1; a revoked; a warned; a release; b own; b eat 1; b eat 2; b commit 3", nil},
		{"a commit that was held up", begin + takeOver + "; a late 1; b commit 3", nil},
		{"a JVM zombie", "j claim; j eat 0; j expire; b own; j eat 1; j eat 2; b eat 0; j commit 3; b commit 1; b eat 1; b eat 2; b commit 3", nil},
		{"an expired offset", begin + "a revoked; a release; - forget; b own; b commit 0; b eat 0; b eat 1; b eat 2; b commit 3", nil},
		{"a runner retries while another key goes on", "a own; a called 0; a run 1; a run 0; a run 2; a commit 3", nil},

		{"a runner passes a failed message of its key", "a own; a called 0; a run 1; a run 2; a run 0; a commit 3", []Rule{KeyDisorder}},
		{"a runner repeats within an ownership", begin + "a expire; b own; b run 1; b called 2; b run 2; b run 2; b commit 3", []Rule{KeyDisorder}},
		{"a runner repeats what was committed", begin + "a expire; b own; b run 0; b run 1; b run 2; b commit 3", []Rule{WrongStart}},
		{"a runner leaves a gap", "a own; a commit 0; a run 1; a revoked; a release; b own; b run 0; b run 1; b run 2; b commit 3", []Rule{UncleanHandover}},
		{"a runner is a zombie", "a own; a commit 0; a run 0; a commit 1;" + takeOver + "; a run 1", []Rule{TwoOwners}},
		{"taken but never handled", begin + "a took 1; a eat 2; a commit 3", []Rule{Loss, Overtaking}},
		{"committed while in hand", begin + "a took 1; a commit 2; a handled 1; a eat 2; a commit 3", []Rule{Overtaking}},
		{"swapped", begin + "a eat 2; a eat 1; a commit 3", []Rule{Disorder}},
		{"repeated within an ownership", begin + "a eat 0; a eat 1; a eat 2; a commit 3", []Rule{Disorder}},
		{"a successor repeats what was committed", begin + "a expire; b own; b eat 0; b eat 1; b eat 2; b commit 3", []Rule{WrongStart}},
		{"a clean handover repeats", begin + "a eat 1; a revoked; a release; b own; b eat 1; b eat 2; b commit 3", []Rule{UncleanHandover}},
		{"an owner rewinds", begin + "a commit 0; a eat 1; a eat 2; a commit 3", []Rule{Rewind}},
		{"an earlier ownership's reset", begin + "a reset 0; a lost; a expire; a own; a commit 0; a eat 1; a eat 2; a commit 3", []Rule{Rewind}},
		{"a stale commit rewinds", begin + takeOver + "; a commit 1; b commit 3", []Rule{Rewind, StaleCommit}},
		{"a commit without an owner", begin + "a evict; a commit 1; b own; b eat 1; b eat 2; b commit 3", []Rule{StaleCommit}},
		{"a zombie", begin + takeOver + "; a eat 1", []Rule{TwoOwners}},
		{"a zombie that was waiting", begin + "a ask;" + takeOver + "; a eat 1", []Rule{TwoOwners}},
		{"asked after the thaw", begin + "a freeze;" + takeOver + "; a thaw; a eat 1", []Rule{TwoOwners}},
		{"another member was frozen", begin + "a ask; c freeze;" + takeOver + "; c thaw; a eat 1", []Rule{TwoOwners}},
		{"evicted and told", begin + "a evict; a lost; a eat 1; b own; b eat 1; b eat 2; b commit 3", []Rule{TwoOwners}},
		{"two claims", begin + "b own; b eat 1; b eat 2; b commit 3", []Rule{TwoOwners}},
		{"assigned without a claim", begin + "b assigned; a eat 1; a eat 2; a commit 3", []Rule{TwoOwners}},
		{"taken without an assignment", begin + "b eat 1; a eat 1; a eat 2; a commit 3", []Rule{TwoOwners}},
		{"the last commit is missing", begin + "a eat 1; a eat 2", []Rule{Lag}},
		{"retention, not reported", begin + "- trim 2; a eat 2; a commit 3", []Rule{Loss, Overtaking, Disorder}},
		{"a reset past messages that are there", begin + "- trim 1; a reset 3 1; a commit 3", []Rule{Loss, Overtaking}},
		{"a report about the log before", begin + "- trim 2; a reset 2 1; - replace 0; a eat 2; a commit 3", []Rule{Loss}},
		{"a seek that is ignored", begin + "a seek 0 1; a eat 1; a eat 2; a commit 3", []Rule{Disorder}},
		{"a seek that is not stored", begin + "a seek 0 1; a revoked; a release; b own; b eat 1; b eat 2; b commit 3", []Rule{UncleanHandover}},
		{"nothing happened", "a own", []Rule{Loss, Lag}},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := Check(parse(c.script, 3))
			slices.Sort(c.want)
			if got := slices.Sorted(maps.Keys(report.Violations)); !slices.Equal(got, c.want) || report.OK() != (c.want == nil) {
				t.Errorf("want %q, got %v", c.want, report)
			}
		})
	}
}

func TestOnlyMessagesFromFirstAreOwed(t *testing.T) {
	h := parse("a own; a commit 2; a eat 2; a commit 3", 3)
	if report := Check(h); len(report.Violations[Loss]) != 2 {
		t.Errorf("from 0: %v", report)
	}
	h.First = map[int32]int64{0: 2}
	if report := Check(h); !report.OK() || report.Acked != 1 {
		t.Errorf("from 2: %v", report)
	}
}

func TestAnotherValueAtTheOffsetIsALoss(t *testing.T) {
	h := parse(begin+takeOver, 3)
	h.Acked[1].Value = "other"
	if report := Check(h); len(report.Violations[Loss]) != 1 {
		t.Error(report)
	}
}

func TestCounts(t *testing.T) {
	got := Check(parse(begin+"a eat 1; a ask; a freeze;"+takeOver+"; a thaw; a eat 2", 3)).String()
	want := "3 acknowledged, 3 handled, 0 lost, 2 repeated; 2 ownerships; 3 commits, 0 stale; late hand-outs excused: 1 frozen, 0 evicted"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestJournalSurvivesATornLine(t *testing.T) {
	want := parse(begin, 1).Journals["a"]
	var text strings.Builder
	for _, e := range want {
		if err := Append(&text, e); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "journal")
	if err := os.WriteFile(path, []byte(text.String()+`{"Kind":"to`), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := ReadJournal(path)
	same := func(a, b Event) bool {
		return a.Kind == b.Kind && a.Message == b.Message && a.At.Equal(b.At) && a.Asked.Equal(b.Asked)
	}
	if err != nil || !slices.EqualFunc(got, want, same) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
