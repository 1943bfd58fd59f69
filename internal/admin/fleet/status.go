// Package fleet looks at all the groups of a cluster, whatever their clients: what
// each is, whether it keeps up, and what its next step off ZooKeeper would be.
// It only reads. docs/fleet.md gives the rules in an operator's words.
package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Kind says what runs a group.
type Kind string

// The kinds.
const (
	JVM         Kind = "jvm" // the high-level consumer
	Ours        Kind = "zkconsumer"
	Mixed       Kind = "mixed"
	OtherClient Kind = "other client"
	OffsetsOnly Kind = "offsets only"
	Storm       Kind = "storm"
	Console     Kind = "console"
	UnknownKind Kind = "unknown"
)

// Kinds lists them all.
func Kinds() []Kind {
	return []Kind{JVM, Ours, Mixed, OtherClient, OffsetsOnly, Storm, Console, UnknownKind}
}

// Verdict says how a group is doing.
type Verdict string

// The verdicts.
const (
	LosingData    Verdict = "losing data"
	Stalled       Verdict = "stalled"
	FallingBehind Verdict = "falling behind"
	Unknown       Verdict = "unknown"
	Abandoned     Verdict = "abandoned"
	KeepingUp     Verdict = "keeping up"
)

// Verdicts lists them all, the most urgent first.
func Verdicts() []Verdict {
	return []Verdict{LosingData, Stalled, FallingBehind, Unknown, Abandoned, KeepingUp}
}

// Status is one group. A nil number is not known.
type Status struct {
	Group string `json:"group"`
	Kind  Kind   `json:"kind"`
	// Membership is where the members are: zookeeper, kafka, both or none.
	Membership string `json:"membership"`
	Members    int    `json:"members"`
	// Store is where the offsets that count are: zookeeper, kafka, both or none.
	Store      string     `json:"store"`
	Topics     []string   `json:"topics"`
	Partitions int        `json:"partitions"`
	LastCommit *time.Time `json:"last_commit"`
	// CommitAge is the age of LastCommit at the time of the reading, in seconds.
	CommitAge *float64 `json:"last_commit_age_seconds"`
	// Lag and Lost are of the topics that the group still reads.
	Lag     *int64   `json:"lag"`
	Lost    int64    `json:"lost"`
	Verdict Verdict  `json:"verdict"`
	Reason  string   `json:"reason"`
	Next    string   `json:"next"`
	Notes   []string `json:"notes,omitempty"`

	// IdleSince is when a group without members last showed any life, or later.
	// It is zero if that is not known.
	IdleSince time.Time `json:"-"`
	// Offsets has every offset that counts, in order.
	Offsets []Offset `json:"-"`
	// Source is what the status was worked out from.
	Source *groupview.Group `json:"-"`
}

// Offset is a group's offset in one partition.
type Offset struct {
	kafka.TopicPartition
	Value int64
}

// temporary matches the ids that Kafka's console tools, and ours, make up.
var temporary = regexp.MustCompile(`^(console|perf)-consumer-\d+$`)

func kindOf(g *groupview.Group) Kind {
	kinds := map[Kind]bool{}
	for _, m := range g.ZooKeeper.Members {
		switch {
		case m.Ours:
			kinds[Ours] = true
		// The JVM consumer always begins a member's id with its group's.
		case m.Err == nil && strings.HasPrefix(m.ID, g.ID+"_"):
			kinds[JVM] = true
		default:
			kinds[OtherClient] = true
		}
	}
	for _, m := range g.Kafka.Members {
		switch {
		case m.Ours:
			kinds[Ours] = true
		case g.Kafka.State == kafkamember.Stable:
			kinds[OtherClient] = true
		case len(kinds) == 0: // the coordinator does not tell during a rebalance
			return UnknownKind
		}
	}
	if len(kinds) > 1 {
		return Mixed
	}
	for kind := range kinds {
		return kind
	}
	switch {
	case temporary.MatchString(g.ID):
		return Console
	case slices.ContainsFunc(g.ZooKeeper.Foreign, func(n groupview.ForeignNode) bool { return n.Storm != nil }):
		return Storm
	case g.ZooKeeper.Err != nil, g.Kafka.Err != nil && len(g.ZooKeeper.Offsets) == 0:
		return UnknownKind
	}
	return OffsetsOnly
}

func where(inZooKeeper, inKafka bool) string {
	switch {
	case inZooKeeper && inKafka:
		return "both"
	case inZooKeeper:
		return string(groupview.ZooKeeper)
	case inKafka:
		return string(groupview.Kafka)
	}
	return "none"
}

func storeOf(g *groupview.Group, offsets map[kafka.TopicPartition]groupview.Offset) string {
	storage := g.Storage()
	var inZooKeeper, inKafka bool
	for _, o := range offsets {
		dual := o.Other >= 0 && (storage == znodes.DualStorage || storage == "" && o.Other == o.Value)
		inZooKeeper, inKafka = inZooKeeper || dual || o.Store != groupview.Kafka, inKafka || dual || o.Store == groupview.Kafka
	}
	return where(inZooKeeper, inKafka)
}

// nextStep says what would bring a group closer to needing no ZooKeeper. The
// index is nil if no broker could be asked.
func nextStep(s *Status, index *groupview.Index) string {
	g := s.Source
	z, inKafka := &g.ZooKeeper, s.Store == string(groupview.Kafka)
	jvm := 0
	for _, m := range z.Members {
		if !m.Ours {
			jvm++
		}
	}
	switch phase := z.Marker.Phase; {
	case z.Err != nil:
		return "see migrate status"
	case phase.Switching():
		return "finish migrate switch"
	case phase.RollingBack():
		return "finish migrate rollback"
	case s.Verdict == Abandoned:
		return "delete it"
	case jvm > 0:
		return fmt.Sprintf("swap %d of %d members for zkconsumer", jvm, len(z.Members))
	case s.Kind == Storm:
		return "move to storm-kafka-client"
	case s.Kind == UnknownKind:
		return "look again"
	case slices.ContainsFunc(g.Kafka.Members, groupview.NeedsZooKeeper):
		return "drop zookeeper.connect"
	case len(z.Members) == 0 && (len(g.Kafka.Members) > 0 || phase == znodes.InKafka || inKafka && !z.Exists):
		if z.Exists {
			return "delete its ZooKeeper nodes"
		}
		return "none"
	case index != nil && !index.Coordinates:
		return "upgrade the brokers to 0.9"
	case len(z.Members) > 0:
		return "migrate switch"
	case !g.Kafka.Sealed && (inKafka || copied(s, index)):
		return "start it with bootstrap.servers"
	}
	return "migrate copy-offsets --to kafka"
}

// copied reports whether Kafka has every offset that counts, but for those of deleted topics.
func copied(s *Status, index *groupview.Index) bool {
	inKafka := s.Source.Kafka.Offsets
	return index != nil && len(inKafka) > 0 && !slices.ContainsFunc(s.Offsets, func(o Offset) bool {
		offset, found := inKafka[o.TopicPartition]
		return (!found || offset != o.Value) && slices.Contains(index.Meta.Partitions[o.Topic], o.Partition)
	})
}
