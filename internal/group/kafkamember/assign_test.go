package kafkamember

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

func subscribers(topics map[string][]string) (members []subscriber) {
	for _, id := range slices.Sorted(maps.Keys(topics)) {
		members = append(members, subscriber{id: id, topics: topics[id]})
	}
	return members
}

// The cases are the examples in the documentation of Kafka's Java assignors.
func TestAssignorsAgreeWithJava(t *testing.T) {
	even := map[string][]string{"C0": {"t0", "t1"}, "C1": {"t1", "t0"}}
	three := map[string][]int32{"t0": {0, 1, 2}, "t1": {0, 1, 2}}
	for _, c := range []struct {
		strategy   string
		members    map[string][]string
		partitions map[string][]int32
		want       string
	}{
		{"range", even, three, "[[t0-0 t0-1 t1-0 t1-1] [t0-2 t1-2]]"},
		{"roundrobin", even, three, "[[t0-0 t0-2 t1-1] [t0-1 t1-0 t1-2]]"},
		{
			"roundrobin",
			map[string][]string{"C0": {"t0"}, "C1": {"t0", "t1"}, "C2": {"t0", "t1", "t2"}},
			map[string][]int32{"t0": {0}, "t1": {0, 1}, "t2": {0, 1, 2}},
			"[[t0-0] [t1-0] [t1-1 t2-0 t2-1 t2-2]]",
		},
	} {
		if got := fmt.Sprint(assignors[c.strategy](subscribers(c.members), c.partitions)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.strategy, got, c.want)
		}
	}
}

func TestEveryPartitionGetsOneSubscriber(t *testing.T) {
	topic := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.MapOf(rapid.StringMatching(`m\d`), rapid.SliceOf(topic)).Draw(t, "members")
		partitions := map[string][]int32{}
		want := map[kafka.TopicPartition]int{}
		for name, n := range rapid.MapOf(topic, rapid.Int32Range(0, 9)).Draw(t, "topics") {
			for p := range n {
				partitions[name] = append(partitions[name], p)
				for _, topics := range members {
					if slices.Contains(topics, name) {
						want[kafka.TopicPartition{Topic: name, Partition: p}] = 1
					}
				}
			}
		}
		for name, assign := range assignors {
			owners := map[kafka.TopicPartition]int{}
			for i, share := range assign(subscribers(members), partitions) {
				id := subscribers(members)[i].id
				sent, _, err := decodeAssignment(encodeAssignment(share, nil), nil)
				if err != nil || !slices.Equal(sent, share) {
					t.Fatalf("%v arrives as %v, %v", share, sent, err)
				}
				for _, tp := range share {
					if owners[tp]++; !slices.Contains(members[id], tp.Topic) {
						t.Fatalf("%s gives %s to %s", name, tp, id)
					}
				}
			}
			if !maps.Equal(owners, want) {
				t.Fatalf("%s: owners %v, want %v", name, owners, want)
			}
		}
	})
}

func TestSpread(t *testing.T) {
	partitions := []kafka.TopicPartition{{Topic: "a", Partition: 4}, {Topic: "b"}, {Topic: "b", Partition: 2}, {Topic: "unasked"}}
	for pattern, want := range map[group.Pattern]string{
		group.Static:    "map[a-4:0 b-0:0 b-2:1]",
		group.Whitelist: "map[a-4:0 b-0:1 b-2:0]",
	} {
		if got := fmt.Sprint(spread(partitions, nil, pattern, map[string]int{"a": 2, "b": 2})); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

func TestOtherClientsSubscriptions(t *testing.T) {
	data := (&kmsg.ConsumerMemberMetadata{Version: 9, Topics: []string{"a"}, UserData: []byte(`{"data":"eA=="}`)}).AppendTo(nil)
	s, err := decodeSubscription("range", append(data, "a later field"...))
	if err != nil || !slices.Equal(s.topics, []string{"a"}) || s.note.ours() || s.note.UserData != nil {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := decodeSubscription("range", data[:7]); err == nil {
		t.Error("a truncated subscription was accepted")
	}
}

func TestLeaseEndsBeforeEitherTimeout(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	lease := session{timeout: 10 * time.Second, rebalanceTimeout: 30 * time.Second}
	for _, step := range []struct {
		sent        int64
		rebalancing bool
		want        int64
	}{{0, false, 9}, {5, false, 14}, {20, true, 29}, {28, true, 34}, {33, true, 34}} {
		lease.renew(at(step.sent), step.rebalancing)
		if got := lease.until(); !got.Equal(at(step.want)) {
			t.Errorf("after %+v: the lease ends at %d", step, got.Unix())
		}
	}
}
