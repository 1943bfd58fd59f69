package kafkamember

import (
	"encoding/json"
	"hash/crc32"
	"strings"
)

// The versions of a note differ in how they give the baseline.
const (
	// byName has it in "baseline". The first release knows no other.
	byName = 1
	// byPosition has it in "counts". It is for long lists of topics: the coordinator
	// stores all subscriptions in one message, which has no room for each name twice.
	byPosition = 2

	// mostByName is the size of the largest baseline that is given by name.
	mostByName = 1 << 10
)

// note is what our members put in the user data of subscriptions and
// assignments. The assignors of other clients ignore it.
type note struct {
	Version  int      `json:"zkconsumer"`
	Baseline baseline `json:"baseline,omitempty"`
	// Counts has a number for each topic of the subscription, in its order, and -1
	// for none. Topics is a checksum of their names, because a static member may
	// get an assignment that was made for another subscription.
	Counts   []int32 `json:"counts,omitempty"`
	Topics   uint32  `json:"topics,omitempty"`
	UserData []byte  `json:"data,omitempty"`
	// After is the member's last generation, so each rejoining has a new note.
	// Otherwise the coordinator would answer a follower without a rebalance, even
	// if a topic has grown; and after a loss, new claims would share a generation,
	// and its fence, with the lost ones.
	After int32 `json:"after,omitempty"`
}

func (n note) ours() bool { return n.Version > 0 }

// encode takes the topics of the subscription. Unless n has a Version, it
// chooses one by size.
func (n note) encode(topics []string) []byte {
	if n.Version == 0 {
		size := 0
		for topic := range n.Baseline {
			size += len(topic) + len(`"":12,`)
		}
		if n.Version = byName; size > mostByName {
			n.Version = byPosition
		}
	}
	if n.Version >= byPosition && len(n.Baseline) > 0 {
		for _, topic := range topics {
			count, ok := n.Baseline[topic]
			if !ok {
				count = -1
			}
			n.Counts = append(n.Counts, count)
		}
		n.Baseline, n.Topics = nil, checksum(topics)
	}
	data, _ := json.Marshal(n) // these types cannot fail
	return data
}

// decodeNote undoes encode. It returns the zero note for another client's user data.
func decodeNote(data []byte, topics []string) note {
	var n note
	if json.Unmarshal(data, &n) != nil || n.Version < byName {
		return note{}
	}
	if len(n.Counts) > 0 && len(n.Counts) == len(topics) && n.Topics == checksum(topics) {
		n.Baseline = baseline{}
		for i, count := range n.Counts {
			if count >= 0 {
				n.Baseline[topics[i]] = count
			}
		}
	}
	n.Counts, n.Topics = nil, 0
	return n
}

func checksum(topics []string) uint32 { return crc32.ChecksumIEEE([]byte(strings.Join(topics, ","))) }

// news is the user data for a member's assignment: the part of oldest that is
// below its own baseline or missing there, in the version that it uses. It is nil
// if there is none, because while any assignment has user data, Kafka 4 turns away consumers
// with group.protocol=consumer.
func (s subscriber) news(oldest baseline) []byte {
	lowered := baseline{}
	for _, topic := range s.topics {
		n, known := oldest[topic]
		if own, has := s.note.Baseline[topic]; known && (!has || n < own) {
			lowered[topic] = n
		}
	}
	if len(lowered) == 0 || !s.note.ours() {
		return nil
	}
	return note{Version: min(s.note.Version, byPosition), Baseline: lowered}.encode(s.topics)
}
