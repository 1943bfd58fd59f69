package kafkamember

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// randomGroup gives each partition a random owner, or none. Unless same is set,
// the members' subscriptions differ.
func randomGroup(seed uint64, same bool) ([]subscriber, map[string][]int32) {
	random := rand.New(rand.NewPCG(seed, 0))
	members, partitions := make([]subscriber, 1+random.IntN(7)), map[string][]int32{}
	for n := range 1 + random.IntN(5) {
		topic := fmt.Sprint("t", n)
		for i := range members {
			if same || random.IntN(2) == 0 {
				members[i].topics = append(members[i].topics, topic)
			}
		}
		for p := range random.Int32N(12) {
			partitions[topic] = append(partitions[topic], p)
			if i := random.IntN(len(members) + 1); i < len(members) {
				members[i].owned = append(members[i].owned, kafka.TopicPartition{Topic: topic, Partition: p})
				members[i].previous = members[i].owned
			}
		}
	}
	return members, partitions
}

func TestStickyIsAsEvenAsSubscriptionsAllow(t *testing.T) {
	for seed := range uint64(2000) {
		members, partitions := randomGroup(seed, seed%2 == 0)
		plan := assignSticky(members, partitions)
		for rich := range plan {
			for poor, member := range members {
				if len(plan[rich]) > len(plan[poor])+1 && slices.ContainsFunc(plan[rich], func(tp kafka.TopicPartition) bool { return slices.Contains(member.topics, tp.Topic) }) {
					t.Fatalf("seed %d: member %d could take from %d: %v", seed, poor, rich, plan)
				}
			}
		}
	}
}

func TestStickyMovesNoMoreThanItMust(t *testing.T) {
	for seed := range uint64(2000) {
		members, partitions := randomGroup(seed, true)
		total := 0
		for _, ids := range partitions {
			total += len(ids)
		}
		// Each may keep its even part, and some one more.
		part, spare := total/len(members), total%len(members)
		kept, most := 0, 0
		for i, assigned := range assignSticky(members, partitions) {
			previous := members[i].previous
			kept += len(slices.DeleteFunc(assigned, func(tp kafka.TopicPartition) bool { return !slices.Contains(previous, tp) }))
			if most += min(len(previous), part); len(previous) > part && spare > 0 {
				most, spare = most+1, spare-1
			}
		}
		if kept != most {
			t.Fatalf("seed %d: %d partitions stay, want %d", seed, kept, most)
		}
	}
}

func TestCooperativeMovesOnlyFreePartitionsAndEndsInTwoRounds(t *testing.T) {
	for seed := range uint64(2000) {
		members, partitions := randomGroup(seed, seed%2 == 0)
		want := len(slices.Concat(assignRange(members, partitions)...))
		got := 0
		for round := range 2 {
			owner := owners(members, func(s subscriber) ([]kafka.TopicPartition, int32) { return s.owned, 0 })
			plan := assignCooperatively(members, partitions)
			for i, assigned := range plan {
				for _, tp := range assigned {
					if who, owned := owner[tp]; owned && who != i {
						t.Fatalf("seed %d, round %d: %v goes straight from %d to %d", seed, round, tp, who, i)
					}
				}
				members[i].owned = assigned
			}
			got = len(slices.Concat(plan...))
		}
		if got != want {
			t.Fatalf("seed %d: %d of %d partitions have an owner after two rounds", seed, got, want)
		}
	}
}

func TestContestedPartition(t *testing.T) {
	owned, topics := []kafka.TopicPartition{{Topic: "a"}}, []string{"a"}
	for generation, want := range map[int32]string{4: "[[a-0] []]", 5: "[[] []]", 6: "[[] [a-0]]"} {
		members := []subscriber{{topics: topics, owned: owned, generation: 5}, {topics: topics, owned: owned, generation: generation}}
		if got := fmt.Sprint(assignCooperatively(members, map[string][]int32{"a": {0}})); got != want {
			t.Errorf("generation 5 against %d: got %s, want %s", generation, got, want)
		}
	}
}

func TestStickyCopesWithALargeGroup(t *testing.T) {
	members, partitions := make([]subscriber, 200), map[string][]int32{}
	for n := range 500 {
		topic := fmt.Sprint("t", n)
		for p := range int32(28) {
			partitions[topic] = append(partitions[topic], p)
			members[0].previous = append(members[0].previous, kafka.TopicPartition{Topic: topic, Partition: p})
		}
		for i := range members {
			members[i].topics = append(members[i].topics, topic)
		}
	}
	for i, assigned := range assignSticky(members, partitions) {
		if len(assigned) != 70 {
			t.Fatalf("member %d has %d partitions, want 70", i, len(assigned))
		}
	}
}
