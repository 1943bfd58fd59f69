package kafkamember

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

const nobody = -1

// assignSticky evens out the members' numbers of partitions as far as their
// subscriptions allow, and moves no more from their previous owners than that takes.
func assignSticky(members []subscriber, partitions map[string][]int32) [][]kafka.TopicPartition {
	return balance(members, partitions, owners(members, func(s subscriber) ([]kafka.TopicPartition, int32) { return s.previous, s.previousGeneration }))
}

// assignCooperatively is assignSticky for members that go on reading. A partition
// that moves goes to nobody for now. Its owner sees that it must release it, and
// then starts the rebalance in which it is free.
func assignCooperatively(members []subscriber, partitions map[string][]int32) [][]kafka.TopicPartition {
	owner := owners(members, func(s subscriber) ([]kafka.TopicPartition, int32) { return s.owned, s.generation })
	plan := balance(members, partitions, owner)
	for i := range plan {
		plan[i] = slices.DeleteFunc(plan[i], func(tp kafka.TopicPartition) bool {
			who, owned := owner[tp]
			return owned && who != i
		})
	}
	return plan
}

// owners maps each partition that a member calls its own to that member's index.
// Of several, the one from the latest generation counts; a tie gives nobody.
func owners(members []subscriber, own func(subscriber) ([]kafka.TopicPartition, int32)) map[kafka.TopicPartition]int {
	owner, latest := map[kafka.TopicPartition]int{}, map[kafka.TopicPartition]int32{}
	for i, member := range members {
		partitions, generation := own(member)
		for _, tp := range partitions {
			switch rival, contested := latest[tp]; {
			case !contested || generation > rival:
				owner[tp], latest[tp] = i, generation
			case generation == rival:
				owner[tp] = nobody
			}
		}
	}
	return owner
}

// balancer is an assignment in the making.
type balancer struct {
	// reads says, by member and then by the number of a topic, who subscribes to what.
	reads [][]bool
	// held has each member's partitions; it gives up the last ones first.
	held [][]dealt
}

// dealt is a partition, with the number of its topic and the member that owned it.
type dealt struct {
	kafka.TopicPartition
	topic, owner int
}

func balance(members []subscriber, partitions map[string][]int32, owner map[kafka.TopicPartition]int) [][]kafka.TopicPartition {
	byTopic := readers(members)
	topics := slices.Sorted(maps.Keys(byTopic))
	b := balancer{reads: make([][]bool, len(members)), held: make([][]dealt, len(members))}
	for i := range members {
		b.reads[i] = make([]bool, len(topics))
	}
	var free []dealt
	for n, topic := range topics {
		for _, i := range byTopic[topic] {
			b.reads[i][n] = true
		}
		for _, p := range partitions[topic] {
			d := dealt{kafka.TopicPartition{Topic: topic, Partition: p}, n, nobody}
			if i, ok := owner[d.TopicPartition]; ok && i != nobody && b.reads[i][n] {
				d.owner = i
				b.held[i] = append(b.held[i], d)
			} else {
				free = append(free, d)
			}
		}
	}
	for _, held := range b.held { // so that a newcomer gets some of every topic
		slices.SortStableFunc(held, func(x, y dealt) int { return cmp.Compare(x.Partition, y.Partition) })
	}
	slices.SortStableFunc(free, func(x, y dealt) int { return cmp.Compare(len(byTopic[x.Topic]), len(byTopic[y.Topic])) })
	for _, d := range free {
		i := slices.MinFunc(byTopic[d.Topic], b.compareLoads)
		b.held[i] = append(b.held[i], d)
	}
	// If the free partitions can even it out, the second pass finds nothing to do.
	// So the second round of a cooperative rebalance is the last.
	b.even(false)
	b.even(true)

	plan := make([][]kafka.TopicPartition, len(members))
	for i, held := range b.held {
		for _, d := range held {
			plan[i] = append(plan[i], d.TopicPartition)
		}
		slices.SortFunc(plan[i], kafka.Compare)
	}
	return plan
}

func (b *balancer) compareLoads(i, j int) int {
	return cmp.Or(cmp.Compare(len(b.held[i]), len(b.held[j])), cmp.Compare(i, j))
}

// even passes partitions to the member with the fewest, from one that has at
// least two more, until no member can get another. Without takeOwned it leaves
// each partition that is with its owner.
func (b *balancer) even(takeOwned bool) {
	open := make([]int, len(b.held))
	for i := range open {
		open[i] = i
	}
	for len(open) > 1 {
		slices.SortFunc(open, b.compareLoads)
		if len(b.held[open[len(open)-1]])-len(b.held[open[0]]) < 2 {
			return
		}
		// Those that a vain search has reached hold all that any of them can read, and
		// have nothing to spare. They are done.
		if reached, moved := b.feed(open, takeOwned); !moved {
			open = slices.DeleteFunc(open, func(i int) bool { return slices.Contains(reached, i) })
		}
	}
}

// feed gets a partition for the first of open, which is in order of load. Where
// subscriptions differ that may take a chain of members, each of which takes one
// from the next; a search by breadth finds the shortest.
func (b *balancer) feed(open []int, takeOwned bool) (reached []int, moved bool) {
	type step struct{ to, index int } // who takes which of a member's partitions
	needy := open[0]
	steps := map[int]step{needy: {}}
	reached = []int{needy}
	for next := 0; next < len(reached); next++ {
		taker := reached[next]
		for _, giver := range slices.Backward(open) {
			if _, seen := steps[giver]; seen {
				continue
			}
			index := b.spare(giver, taker, takeOwned)
			if index < 0 {
				continue
			}
			steps[giver], reached = step{taker, index}, append(reached, giver)
			if len(b.held[giver]) < len(b.held[needy])+2 {
				continue
			}
			for giver != needy {
				s := steps[giver]
				b.held[s.to] = append(b.held[s.to], b.held[giver][s.index])
				b.held[giver] = slices.Delete(b.held[giver], s.index, s.index+1)
				giver = s.to
			}
			return reached, true
		}
	}
	return reached, false
}

// spare returns the index of the last partition of giver's that taker may have, or -1.
func (b *balancer) spare(giver, taker int, takeOwned bool) int {
	for index, d := range slices.Backward(b.held[giver]) {
		if d.owner == giver && !takeOwned {
			break // those that it owned come first
		}
		if b.reads[taker][d.topic] {
			return index
		}
	}
	return -1
}
