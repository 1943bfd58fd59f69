package groupcheck

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// twoMembers has a and b on the four partitions of t. A dash stands for no owner.
func twoMembers(owners string) Snapshot {
	streams := map[string]int{"t": 1}
	snap := Snapshot{
		Members:    []assign.Member{{ID: "a", Streams: streams}, {ID: "b", Streams: streams}},
		Partitions: map[string][]int32{"t": {0, 1, 2, 3}},
		Owners:     map[kafka.TopicPartition]string{},
	}
	for p, owner := range strings.Fields(owners) {
		if owner != "-" {
			snap.Owners[kafka.TopicPartition{Topic: "t", Partition: int32(p)}] = owner
		}
	}
	return snap
}

func kinds(v Verdict) []Kind {
	var all []Kind
	for _, f := range v.Findings {
		all = append(all, f.Kind)
	}
	return all
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		owners   string
		strategy assign.Strategy
		want     []Kind
	}{
		"range":                  {"a-0 a-0 b-0 b-0", "", nil},
		"roundrobin":             {"a-0 b-0 a-0 b-0", "", nil},
		"not the one asked for":  {"a-0 b-0 a-0 b-0", assign.Range, []Kind{Misassigned, Misassigned}},
		"a member has given up":  {"a-0 a-0 - -", "", []Kind{Unowned, Unowned, Idle}},
		"a member will not free": {"a-0 a-0 a-0 a-0", "", []Kind{Misassigned, Misassigned, Idle}},
		"an owner has left":      {"a-0 a-0 b-0 c-0", "", []Kind{Stranger}},
		"no such thread":         {"a-0 a-0 b-0 b-1", "", []Kind{Stranger}},
		"not a thread id":        {"a-0 a-0 b-0 junk", "", []Kind{Stranger}},
	} {
		v := Check(twoMembers(c.owners), c.strategy)
		if got := kinds(v); !slices.Equal(got, c.want) || v.OK != (c.want == nil) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestCheckNamesMembersThatFollowDifferentRules(t *testing.T) {
	// Only range gives 0 and 1 to a, and only roundrobin gives 3 to b.
	snap := twoMembers("a-0 a-0 - b-0 - b-0 - b-0")
	snap.Partitions["t"] = []int32{0, 1, 2, 3, 4, 5, 6, 7}
	if v := Check(snap, ""); !slices.Contains(kinds(v), Disagreement) {
		t.Fatalf("%+v", v)
	}
}

func TestCheckDoesNotGuessBesideDamage(t *testing.T) {
	snap := twoMembers("a-0 a-0 b-0 b-0")
	snap.Members[1].Streams, snap.Damage = nil, []error{errors.New("b is unreadable")}
	if v := Check(snap, ""); !slices.Equal(kinds(v), []Kind{Damaged}) {
		t.Fatalf("%+v", v)
	}
}

func TestSparesAndAbsentTopicsAreNoFailure(t *testing.T) {
	snap := twoMembers("a-0 a-0 a-0 a-0")
	snap.Members[1].Streams = map[string]int{"later": 1}
	if v := Check(snap, ""); !v.OK || len(v.Notes) != 2 {
		t.Fatalf("%+v", v)
	}
}
