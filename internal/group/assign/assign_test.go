package assign_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

var (
	byRange  = assign.Rule{Strategy: assign.Range, Dialect: assign.Dialect08}
	robin08  = assign.Rule{Strategy: assign.RoundRobin, Dialect: assign.Dialect08}
	robin102 = assign.Rule{Strategy: assign.RoundRobin, Dialect: assign.Dialect0102}
	robin10  = assign.Rule{Strategy: assign.RoundRobin, Dialect: assign.Dialect10}
)

// vector is an assignment recorded from real JVM consumers.
type vector struct {
	Name, Kafka string
	Strategy    assign.Strategy
	Topics      map[string]int
	Members     []struct {
		ID           string
		Pattern      group.Pattern
		Subscription map[string]int
	}
	Owners map[string][]string
}

func numbered(counts map[string]int) map[string][]int32 {
	partitions := make(map[string][]int32)
	for topic, n := range counts {
		for p := n - 1; p >= 0; p-- { // backwards: Assign must sort
			partitions[topic] = append(partitions[topic], int32(p))
		}
	}
	return partitions
}

func ids(r assign.Result) map[kafka.TopicPartition]string {
	owners := make(map[kafka.TopicPartition]string)
	for tp, thread := range r.Owners {
		owners[tp] = thread.String()
	}
	return owners
}

func TestRecordedJVMAssignments(t *testing.T) {
	data, err := os.ReadFile("testdata/assignments.json")
	if err != nil {
		t.Fatal(err)
	}
	var vectors []vector
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("%d vectors, %v", len(vectors), err)
	}
	dialects := map[string]assign.Dialect{"0.8.2.1": assign.Dialect08, "0.10.2.2": assign.Dialect0102, "1.1.1": assign.Dialect10}
	for _, v := range vectors {
		t.Run(v.Name, func(t *testing.T) {
			var members []assign.Member
			for _, m := range v.Members {
				sub := group.Subscription{Pattern: m.Pattern, Streams: m.Subscription}
				streams, err := topicfilter.Expand(sub, slices.Collect(maps.Keys(v.Topics)), true)
				if err != nil {
					t.Fatal(err)
				}
				members = append(members, assign.Member{ID: m.ID, Streams: streams})
			}
			want := make(map[kafka.TopicPartition]string)
			for topic, owners := range v.Owners {
				for p, owner := range owners {
					want[kafka.TopicPartition{Topic: topic, Partition: int32(p)}] = owner
				}
			}
			rule := assign.Rule{Strategy: v.Strategy, Dialect: dialects[v.Kafka]}
			result := rule.Assign(members, numbered(v.Topics))
			if got := ids(result); !maps.Equal(got, want) || result.JVMFails {
				t.Errorf("JVMFails=%v\n got %v\nwant %v", result.JVMFails, got, want)
			}
			fitting := assign.Explain(members, numbered(v.Topics), want)
			if !slices.ContainsFunc(fitting, func(r assign.Rule) bool { return r.String() == rule.String() }) {
				t.Errorf("Explain = %v, without %v", fitting, rule)
			}
		})
	}
}

func TestEveryPartitionGetsOneSubscribedThread(t *testing.T) {
	topic := rapid.SampledFrom([]string{"Aa", "BB", "orders", "logs", "a.b"})
	rapid.Check(t, func(t *rapid.T) {
		rule := rapid.SampledFrom([]assign.Rule{byRange, robin08, robin102, robin10}).Draw(t, "rule")
		counts := rapid.MapOf(topic, rapid.IntRange(0, 30)).Draw(t, "topics")
		subs := rapid.MapOfN(rapid.StringMatching(`c[-+1]{0,2}`), rapid.MapOf(topic, rapid.IntRange(1, 12)), 0, 6).Draw(t, "members")
		var members []assign.Member
		subscribed := make(map[string]int)
		for _, id := range slices.Sorted(maps.Keys(subs)) {
			members = append(members, assign.Member{ID: id, Streams: subs[id], Order: slices.Sorted(maps.Keys(subs[id]))})
			for name := range subs[id] {
				subscribed[name] = counts[name]
			}
		}
		result := rule.Assign(members, numbered(counts))

		want, shared := 0, 0
		for _, n := range subscribed {
			want += n
		}
		for _, m := range members {
			shared += len(result.Share(m.ID))
		}
		if len(result.Owners) != want || shared != want {
			t.Fatalf("%d partitions assigned and %d in shares, want %d", len(result.Owners), shared, want)
		}
		for tp, thread := range result.Owners {
			if int(tp.Partition) >= counts[tp.Topic] || thread.Number >= subs[thread.Member][tp.Topic] {
				t.Fatalf("%v went to %v", tp, thread)
			}
		}
		shuffled := rapid.Permutation(members).Draw(t, "listing")
		if !maps.Equal(rule.Assign(shuffled, numbered(counts)).Owners, result.Owners) {
			t.Fatal("the result depends on the order of the members")
		}
	})
}

func TestThreadsSortByUTF16(t *testing.T) {
	// In UTF-8 the emoji sorts last; as a surrogate pair it sorts first.
	members := []assign.Member{{ID: "\uff21", Streams: map[string]int{"t": 1}}, {ID: "😀", Streams: map[string]int{"t": 1}}}
	got := byRange.Assign(members, numbered(map[string]int{"t": 1})).Owners[kafka.TopicPartition{Topic: "t"}]
	if got.Member != "😀" {
		t.Errorf("the partition went to %v", got)
	}
}

func TestOldRoundRobinFailsOnDifferingSubscriptions(t *testing.T) {
	members := []assign.Member{{ID: "a", Streams: map[string]int{"t": 1}}, {ID: "b", Streams: map[string]int{"t": 1, "absent": 1}}}
	for rule, want := range map[assign.Rule]bool{byRange: false, robin08: true, robin102: false, {Strategy: assign.RoundRobin}: true} {
		if got := rule.Assign(members, numbered(map[string]int{"t": 2})); got.JVMFails != want || len(got.Owners) != 2 {
			t.Errorf("%v: %+v", rule, got)
		}
	}
}

func TestEqualHashesFollowAPeersKeyOrder(t *testing.T) {
	streams := map[string]int{"Aa": 1, "BB": 1}
	ours := assign.Member{ID: "a", Streams: streams, Order: []string{"Aa", "BB"}}
	peer := assign.Member{ID: "b", Streams: streams, Order: []string{"BB", "Aa"}}
	for _, c := range []struct {
		rule    assign.Rule
		members []assign.Member
		first   string
	}{
		{robin08, []assign.Member{ours, peer}, "Aa"},
		{robin102, []assign.Member{ours, peer}, "Aa"},
		{robin102, []assign.Member{peer, ours}, "BB"},
	} {
		share := c.rule.Assign(c.members, numbered(streams)).Share("a")
		if want := (map[kafka.TopicPartition]int{{Topic: c.first}: 0}); !maps.Equal(share, want) {
			t.Errorf("%v, %s listed first: got %v, want %v", c.rule, c.members[0].ID, share, want)
		}
	}
}

func TestExplainTellsRulesApart(t *testing.T) {
	members := []assign.Member{{ID: "a", Streams: map[string]int{"orders": 1}}, {ID: "b", Streams: map[string]int{"orders": 2}}}
	partitions := numbered(map[string]int{"orders": 12})
	for rule, want := range map[assign.Rule][]assign.Rule{byRange: {byRange}, robin08: {robin08, robin102}, robin10: {robin10}} {
		if got := assign.Explain(members, partitions, ids(rule.Assign(members, partitions))); !slices.Equal(got, want) {
			t.Errorf("owners by %v are explained by %v", rule, got)
		}
	}
	for _, observed := range []map[kafka.TopicPartition]string{nil, {{Topic: "orders"}: "stranger-0"}} {
		if got := assign.Explain(members, partitions, observed); len(got) != 0 {
			t.Errorf("%v is explained by %v", observed, got)
		}
	}
}

func TestParsers(t *testing.T) {
	if s, err := assign.ParseStrategy("roundrobin"); s != assign.RoundRobin || err != nil {
		t.Error(s, err)
	}
	if d, err := assign.ParseDialect("0.10.2"); d != assign.Dialect0102 || err != nil {
		t.Error(d, err)
	}
	if _, err := assign.ParseStrategy("sticky"); err == nil {
		t.Error("sticky was accepted")
	}
	if _, err := assign.ParseDialect("0.9"); err == nil {
		t.Error("0.9 was accepted")
	}
}

func BenchmarkAssign10000Partitions50Members(b *testing.B) {
	counts, streams := make(map[string]int), make(map[string]int)
	for i := range 100 {
		counts[fmt.Sprint("topic", i)], streams[fmt.Sprint("topic", i)] = 100, 4
	}
	var members []assign.Member
	for i := range 50 {
		members = append(members, assign.Member{ID: fmt.Sprint("group_host", i), Streams: streams})
	}
	partitions := numbered(counts)
	for _, rule := range []assign.Rule{byRange, robin08} {
		b.Run(string(rule.Strategy), func(b *testing.B) {
			for b.Loop() {
				rule.Assign(members, partitions)
			}
		})
	}
}
