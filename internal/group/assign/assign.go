// Package assign computes which thread of a group reads which partition, with
// the same result as the JVM consumer. It does no I/O and keeps no state.
//
// Every partition of a subscribed topic gets exactly one subscribed thread.
package assign

import (
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Member is one registered consumer.
type Member struct {
	ID string
	// Streams maps topics to stream counts, with wildcards already expanded.
	// Topics that do not exist belong in it too: they count for roundrobin.
	Streams map[string]int
	// Order lists the keys of the subscription as the registration does. It may
	// be nil, which means by name.
	Order []string
}

// Thread is one stream of one member.
type Thread struct {
	Member string
	Number int
}

// String returns the thread id, which is what an owner node holds.
func (t Thread) String() string { return t.Member + "-" + strconv.Itoa(t.Number) }

// Result is the assignment of a whole group.
type Result struct {
	Owners map[kafka.TopicPartition]Thread
	// JVMFails says that JVM consumers of this dialect cannot rebalance at all,
	// because their roundrobin needs the same threads on every topic. Owners is
	// complete all the same.
	JVMFails bool
}

// Share returns one member's partitions, each with its thread number.
func (r Result) Share(member string) map[kafka.TopicPartition]int {
	share := make(map[kafka.TopicPartition]int)
	for tp, thread := range r.Owners {
		if thread.Member == member {
			share[tp] = thread.Number
		}
	}
	return share
}

// Assign deals the partitions, given by topic in any order, to the members'
// threads. Pass the members in the order in which ZooKeeper lists them.
func (r Rule) Assign(members []Member, partitions map[string][]int32) Result {
	g := newRoster(members)
	if r.Strategy != RoundRobin {
		return Result{Owners: g.byRange(partitions)}
	}
	return Result{
		Owners:   g.byRoundRobin(dealingOrder(r.dialect(), g, partitions)),
		JVMFails: r.dialect() == Dialect08 && !g.uniform(),
	}
}

// roster is a group laid out for dealing.
type roster struct {
	members []Member
	// seats holds every thread of every member, sorted by thread id.
	seats []seat
	// streams maps each subscribed topic to the members' counts, by index.
	streams map[string][]int
}

type seat struct {
	member, number int
	id             []uint16 // Java compares strings by UTF-16 unit
}

func newRoster(members []Member) *roster {
	g := &roster{members: members, streams: make(map[string][]int)}
	for i, m := range members {
		most := 0
		for topic, count := range m.Streams {
			if count < 1 {
				continue
			}
			if g.streams[topic] == nil {
				g.streams[topic] = make([]int, len(members))
			}
			g.streams[topic][i] = count
			most = max(most, count)
		}
		for n := range most {
			id := Thread{Member: m.ID, Number: n}.String()
			g.seats = append(g.seats, seat{member: i, number: n, id: utf16.Encode([]rune(id))})
		}
	}
	slices.SortFunc(g.seats, func(a, b seat) int { return slices.Compare(a.id, b.id) })
	return g
}

// next returns the first thread at or after the cursor that is subscribed to
// topic, and the cursor after it. The seats form a circle.
func (g *roster) next(topic string, cursor int) (Thread, int) {
	counts := g.streams[topic]
	for {
		s := g.seats[cursor%len(g.seats)]
		cursor = cursor%len(g.seats) + 1
		if s.number < counts[s.member] {
			return Thread{Member: g.members[s.member].ID, Number: s.number}, cursor
		}
	}
}

// uniform reports whether all topics have the same threads.
func (g *roster) uniform() bool {
	var first []int
	for _, counts := range g.streams {
		if first == nil {
			first = counts
		}
		if !slices.Equal(first, counts) {
			return false
		}
	}
	return true
}

func (g *roster) byRange(partitions map[string][]int32) map[kafka.TopicPartition]Thread {
	owners := make(map[kafka.TopicPartition]Thread)
	for topic, counts := range g.streams {
		threads := 0
		for _, count := range counts {
			threads += count
		}
		left := slices.Sorted(slices.Values(partitions[topic]))
		for cursor := 0; len(left) > 0; threads-- {
			var thread Thread
			thread, cursor = g.next(topic, cursor)
			// Rounding up gives the remainder to the first threads, one each.
			take := (len(left) + threads - 1) / threads
			for _, p := range left[:take] {
				owners[kafka.TopicPartition{Topic: topic, Partition: p}] = thread
			}
			left = left[take:]
		}
	}
	return owners
}
