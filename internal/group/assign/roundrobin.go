package assign

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

type card struct {
	kafka.TopicPartition
	hash int32
	rank int // of the topic, for equal hashes
}

func (g *roster) byRoundRobin(deck []card) map[kafka.TopicPartition]Thread {
	owners := make(map[kafka.TopicPartition]Thread, len(deck))
	cursor := 0
	for _, c := range deck {
		owners[c.TopicPartition], cursor = g.next(c.Topic, cursor)
	}
	return owners
}

// dealingOrder sorts the partitions of all subscribed topics as the JVM does.
func dealingOrder(d Dialect, g *roster, partitions map[string][]int32) []card {
	var deck []card
	for rank, topic := range g.tieOrder(d) {
		for _, p := range partitions[topic] {
			tp := kafka.TopicPartition{Topic: topic, Partition: p}
			deck = append(deck, card{TopicPartition: tp, hash: javaHash(label(d, tp)), rank: rank})
		}
	}
	slices.SortFunc(deck, func(a, b card) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.rank, b.rank), cmp.Compare(a.Partition, b.Partition))
	})
	return deck
}

// tieOrder lists the subscribed topics in the order that settles equal hashes.
// From 0.10.2 the JVM follows the first registration that ZooKeeper lists.
// Before, each member reverses its own; ours are all by name, so the best that
// they can do is to side with the same JVM member, one whose order differs.
func (g *roster) tieOrder(d Dialect) []string {
	var model *Member
	for i := range g.members {
		m := &g.members[i]
		if slices.IsSorted(m.Order) {
			continue
		}
		if d == Dialect08 && (model == nil || m.ID < model.ID) || d != Dialect08 && i == 0 {
			model = m
		}
	}
	topics := slices.Sorted(maps.Keys(g.streams))
	if model != nil {
		place := make(map[string]int, len(model.Order))
		for i, topic := range model.Order {
			place[topic] = i - len(model.Order) // negative: ahead of topics not listed
		}
		slices.SortStableFunc(topics, func(a, b string) int { return cmp.Compare(place[a], place[b]) })
	}
	if d == Dialect08 {
		slices.Reverse(topics)
	}
	return topics
}

func label(d Dialect, tp kafka.TopicPartition) string {
	if d == Dialect10 {
		return tp.String()
	}
	return "[" + tp.Topic + "," + strconv.Itoa(int(tp.Partition)) + "]"
}

// javaHash is Java's String.hashCode.
func javaHash(s string) int32 {
	var h int32
	for _, unit := range utf16.Encode([]rune(s)) {
		h = 31*h + int32(unit)
	}
	return h
}
