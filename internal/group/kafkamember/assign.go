package kafkamember

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// An assignor deals partitions, given in order by topic, to members, given in the
// order of compareSubscribers. It returns a list for each member, in order.
type assignor func(members []subscriber, partitions map[string][]int32) [][]kafka.TopicPartition

const sticky, cooperativeSticky = "sticky", "cooperative-sticky"

// assignors has the names of the Java consumer's. The first two also have its results.
var assignors = map[string]assignor{
	"range": assignRange, "roundrobin": assignRoundRobin, sticky: assignSticky, cooperativeSticky: assignCooperatively,
}

// compareSubscribers is Java's order. Static members come first, by instance id,
// so that a restart does not change what they get.
func compareSubscribers(a, b subscriber) int {
	if (a.instanceID == "") != (b.instanceID == "") {
		return cmp.Compare(b.instanceID, a.instanceID)
	}
	return cmp.Or(cmp.Compare(a.instanceID, b.instanceID), cmp.Compare(a.id, b.id))
}

// readers maps each topic to the indexes of its subscribers, in order.
func readers(members []subscriber) map[string][]int {
	byTopic := map[string][]int{}
	for i, member := range members {
		for _, topic := range member.topics {
			if known := byTopic[topic]; len(known) == 0 || known[len(known)-1] != i {
				byTopic[topic] = append(known, i)
			}
		}
	}
	return byTopic
}

func assignRange(members []subscriber, partitions map[string][]int32) [][]kafka.TopicPartition {
	plan := make([][]kafka.TopicPartition, len(members))
	byTopic := readers(members)
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		rest := partitions[topic]
		for done, i := range byTopic[topic] {
			left := len(byTopic[topic]) - done
			n := (len(rest) + left - 1) / left
			for _, p := range rest[:n] {
				plan[i] = append(plan[i], kafka.TopicPartition{Topic: topic, Partition: p})
			}
			rest = rest[n:]
		}
	}
	return plan
}

func assignRoundRobin(members []subscriber, partitions map[string][]int32) [][]kafka.TopicPartition {
	plan := make([][]kafka.TopicPartition, len(members))
	byTopic := readers(members)
	last := -1 // who got the previous partition
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		candidates := byTopic[topic]
		for _, p := range partitions[topic] {
			next, _ := slices.BinarySearch(candidates, last+1)
			last = candidates[next%len(candidates)]
			plan[last] = append(plan[last], kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return plan
}

// spread deals a member's partitions, given in order, to its streams. Those in
// kept stay where they are, and each of the rest goes to the stream with the
// fewest. Each named topic has streams of its own, while a wildcard's topics
// share theirs. Partitions of topics that are not in streams are left out.
func spread(partitions []kafka.TopicPartition, kept group.Assignment, pattern group.Pattern, streams map[string]int) group.Assignment {
	assignment := make(group.Assignment, len(partitions))
	loads := map[string][]int{}
	loadOf := func(topic string) []int {
		pool := ""
		if pattern == group.Static {
			pool = topic
		}
		if loads[pool] == nil {
			loads[pool] = make([]int, streams[topic])
		}
		return loads[pool]
	}
	for _, tp := range partitions {
		if stream, ok := kept[tp]; ok && stream < streams[tp.Topic] {
			assignment[tp] = stream
			loadOf(tp.Topic)[stream]++
		}
	}
	for _, tp := range partitions {
		if !has(assignment, tp) && streams[tp.Topic] > 0 {
			load := loadOf(tp.Topic)
			assignment[tp] = slices.Index(load, slices.Min(load))
			load[assignment[tp]]++
		}
	}
	return assignment
}
