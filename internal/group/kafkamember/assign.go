package kafkamember

import (
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// An assignor deals partitions, given in order by topic, to members, given with
// their topics. Each member's result is in order.
type assignor func(members map[string][]string, partitions map[string][]int32) map[string][]kafka.TopicPartition

// assignors has the names and the results of the Java consumer's.
var assignors = map[string]assignor{"range": assignRange, "roundrobin": assignRoundRobin}

// readers maps each topic to its subscribers, in order.
func readers(members map[string][]string) map[string][]string {
	byTopic := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		for _, topic := range members[id] {
			byTopic[topic] = slices.Compact(append(byTopic[topic], id))
		}
	}
	return byTopic
}

func assignRange(members map[string][]string, partitions map[string][]int32) map[string][]kafka.TopicPartition {
	plan := map[string][]kafka.TopicPartition{}
	byTopic := readers(members)
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		rest, ids := partitions[topic], byTopic[topic]
		for i, id := range ids {
			left := len(ids) - i
			n := (len(rest) + left - 1) / left
			for _, p := range rest[:n] {
				plan[id] = append(plan[id], kafka.TopicPartition{Topic: topic, Partition: p})
			}
			rest = rest[n:]
		}
	}
	return plan
}

func assignRoundRobin(members map[string][]string, partitions map[string][]int32) map[string][]kafka.TopicPartition {
	plan := map[string][]kafka.TopicPartition{}
	byTopic := readers(members)
	last := "" // who got the previous partition; no member id is empty
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		ids := byTopic[topic]
		for _, p := range partitions[topic] {
			next, found := slices.BinarySearch(ids, last)
			if found {
				next++
			}
			last = ids[next%len(ids)]
			plan[last] = append(plan[last], kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return plan
}

// spread deals a member's partitions, given in order, to its streams. Each
// named topic has streams of its own, while a wildcard's topics share theirs.
// Partitions of topics that are not in streams are left out.
func spread(partitions []kafka.TopicPartition, pattern group.Pattern, streams map[string]int) group.Assignment {
	shares := make(group.Assignment, len(partitions))
	dealt := map[string]int{}
	for _, tp := range partitions {
		if streams[tp.Topic] < 1 {
			continue
		}
		pool := ""
		if pattern == group.Static {
			pool = tp.Topic
		}
		shares[tp] = dealt[pool] % streams[tp.Topic]
		dealt[pool]++
	}
	return shares
}
