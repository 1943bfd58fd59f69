package groupcheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Kind classifies a Finding.
type Kind string

// The ways in which a group can be wrong.
const (
	Damaged      Kind = "damaged"      // a node cannot be read
	Unowned      Kind = "unowned"      // nobody reads a subscribed partition
	Stranger     Kind = "stranger"     // the owner is no subscribed thread
	Misassigned  Kind = "misassigned"  // the owner is not the thread that the rule names
	Idle         Kind = "idle"         // a member holds nothing of its share
	Disagreement Kind = "disagreement" // members follow different rules
)

// Finding is one reason for which a group fails.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

// Holding is what one member holds and should hold, as "topic-partition".
type Holding struct {
	ID    string   `json:"id"`
	Holds []string `json:"holds"`
	Share []string `json:"share"`
}

// Verdict is the result of Check.
type Verdict struct {
	Group string `json:"group"`
	OK    bool   `json:"ok"`
	// Strategy and Dialect are those of the rule that fits the owners best.
	Strategy assign.Strategy `json:"strategy"`
	Dialect  assign.Dialect  `json:"dialect,omitempty"`
	Members  []Holding       `json:"members"`
	Findings []Finding       `json:"findings"`
	// Notes are worth knowing and no failure.
	Notes []string `json:"notes"`
}

func (v *Verdict) findf(kind Kind, format string, args ...any) {
	v.Findings = append(v.Findings, Finding{kind, fmt.Sprintf(format, args...)})
}

// Check compares the owners with the assignment. Members do not publish their
// strategy, so any will do unless one is given.
func Check(snap Snapshot, strategy assign.Strategy) Verdict {
	v := Verdict{Group: snap.Group, Members: []Holding{}, Findings: []Finding{}, Notes: []string{}}
	for _, err := range snap.Damage {
		v.findf(Damaged, "%v", err)
	}
	rule, expected := closestRule(snap, strategy)
	v.Strategy, v.Dialect = rule.Strategy, rule.Dialect
	// With a registration or topic unread, the true assignment is unknown.
	certain := len(snap.Damage) == 0

	held := v.checkOwners(snap, expected, certain)
	for _, tp := range kafka.Sorted(expected) {
		switch _, owned := snap.Owners[tp]; {
		case !owned && certain:
			v.findf(Unowned, "%v has no owner; %s gives it to %v", tp, rule.Strategy, expected[tp])
		case !owned:
			v.findf(Unowned, "%v has no owner", tp)
		}
	}
	shares := map[string][]string{}
	if certain {
		for _, tp := range kafka.Sorted(expected) {
			shares[expected[tp].Member] = append(shares[expected[tp].Member], tp.String())
		}
	}
	for _, m := range snap.Members {
		h := Holding{ID: m.ID, Holds: []string{}, Share: append([]string{}, shares[m.ID]...)}
		for _, tp := range kafka.Sorted(held[m.ID]) {
			h.Holds = append(h.Holds, tp.String())
		}
		v.Members = append(v.Members, h)
		if len(h.Holds) == 0 && len(h.Share) > 0 {
			v.findf(Idle, "%s is registered but holds nothing of its share: it is still rebalancing or has given up", m.ID)
		}
	}
	if certain && len(v.Findings) > 0 {
		v.checkAgreement(snap, held)
	}
	v.addNotes(snap, certain)
	v.OK = len(v.Findings) == 0
	return v
}

// closestRule returns the first of the rules that explain the most owners.
func closestRule(snap Snapshot, strategy assign.Strategy) (best assign.Rule, expected map[kafka.TopicPartition]assign.Thread) {
	most := -1
	for _, rule := range []assign.Rule{
		{Strategy: assign.Range},
		{Strategy: assign.RoundRobin, Dialect: assign.Dialect08},
		{Strategy: assign.RoundRobin, Dialect: assign.Dialect0102},
		{Strategy: assign.RoundRobin, Dialect: assign.Dialect10},
	} {
		if strategy != "" && strategy != rule.Strategy {
			continue
		}
		owners, matches := rule.Assign(snap.Members, snap.Partitions).Owners, 0
		for tp, thread := range owners {
			if snap.Owners[tp] == thread.String() {
				matches++
			}
		}
		if matches > most {
			best, expected, most = rule, owners, matches
		}
	}
	return best, expected
}

// checkOwners judges each owner node and returns them by member.
func (v *Verdict) checkOwners(snap Snapshot, expected map[kafka.TopicPartition]assign.Thread, certain bool) map[string]map[kafka.TopicPartition]string {
	members := map[string]assign.Member{}
	held := map[string]map[kafka.TopicPartition]string{}
	for _, m := range snap.Members {
		members[m.ID], held[m.ID] = m, map[kafka.TopicPartition]string{}
	}
	for _, tp := range kafka.Sorted(snap.Owners) {
		owner := snap.Owners[tp]
		id, thread, ok := znodes.SplitThreadID(owner)
		m, registered := members[id]
		if !ok || !registered {
			v.findf(Stranger, "%v is held by %q, which is not a thread of a registered member; the node blocks every claim until it goes", tp, owner)
			continue
		}
		held[id][tp] = owner
		want, assigned := expected[tp]
		switch {
		case m.Streams != nil && thread >= m.Streams[tp.Topic]:
			v.findf(Stranger, "%v is held by %s, which is not subscribed to %s", tp, owner, tp.Topic)
		case !certain:
		case !assigned:
			v.Notes = append(v.Notes, fmt.Sprintf("%v is held by %s but does not exist", tp, owner))
		case want.String() != owner:
			v.findf(Misassigned, "%v is held by %s, but %s gives it to %v", tp, owner, v.Strategy, want)
		}
	}
	return held
}

// checkAgreement looks for members whose holdings each follow a rule, but not the same one.
func (v *Verdict) checkAgreement(snap Snapshot, held map[string]map[kafka.TopicPartition]string) {
	votes := map[assign.Rule]int{}
	var follows []string
	for _, m := range snap.Members {
		rules := assign.Explain(snap.Members, snap.Partitions, held[m.ID])
		for _, rule := range rules {
			votes[rule]++
		}
		if len(rules) > 0 {
			follows = append(follows, fmt.Sprintf("%s fits %v", m.ID, rules[0]))
		}
	}
	if len(follows) > 1 && slices.Max(slices.Collect(maps.Values(votes))) < len(follows) {
		v.findf(Disagreement, "members seem to be configured differently: %s", strings.Join(follows, "; "))
	}
}

func (v *Verdict) addNotes(snap Snapshot, certain bool) {
	if len(snap.Members) == 0 {
		v.Notes = append(v.Notes, "the group has no members")
	}
	if !certain {
		return
	}
	absent := map[string]bool{}
	for i, m := range snap.Members {
		for topic := range m.Streams {
			if len(snap.Partitions[topic]) == 0 {
				absent[topic] = true
			}
		}
		if len(v.Members[i].Share) == 0 {
			v.Notes = append(v.Notes, m.ID+" is a spare: the assignment gives it no partition")
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(absent)) {
		v.Notes = append(v.Notes, fmt.Sprintf("the subscribed topic %s does not exist", topic))
	}
}
