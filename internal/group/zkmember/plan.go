package zkmember

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// plan is what follows from a snapshot.
type plan struct {
	snapshot
	assign.Result
	target group.Target
	// first says that no other member of ours has a lower id, so this one does the
	// group's chores. hasJVM says that there are JVM members.
	first, hasJVM bool
	// problems is what is wrong with the snapshot, by key.
	problems map[string]problem.Problem
}

func (s snapshot) assignable() ([]assign.Member, map[string][]int32) {
	members := make([]assign.Member, 0, len(s.members))
	for _, p := range s.members {
		if p.Streams != nil {
			members = append(members, p.Member)
		}
	}
	partitions := make(map[string][]int32, len(s.topics))
	for name, t := range s.topics {
		partitions[name] = t.partitions
	}
	return members, partitions
}

// decide is the whole decision of a rebalance.
func decide(s snapshot, opts *Options) *plan {
	p := &plan{snapshot: s, Result: opts.Rule.Assign(s.assignable()), problems: s.problems(opts.ConsumerID)}
	p.target = group.Target{Assignment: p.Share(opts.ConsumerID), ReleaseTimeout: opts.ReleaseTimeout}
	first := slices.IndexFunc(s.members, func(p peer) bool { return p.ours })
	p.first = first >= 0 && s.members[first].ID == opts.ConsumerID
	if p.hasJVM = slices.ContainsFunc(s.members, func(p peer) bool { return !p.ours }); p.hasJVM {
		// A JVM peer makes its last attempt after all its pauses but one.
		patience := opts.PeerBackoff * time.Duration(max(opts.PeerRetries-1, 0))
		p.target.ReleaseTimeout = min(opts.ReleaseTimeout, patience/2)
		if p.JVMFails {
			p.problems["roundrobin"] = problem.Problem{Kind: problem.Notice, Err: errJVMRoundRobin}
		}
	}
	return p
}

var errJVMRoundRobin = errors.New("JVM members before 0.10.2 cannot use roundrobin when subscriptions or stream counts differ, as they do in this group: " +
	"make them alike, use range, or set partition.assignment.dialect to the peers' version")

// problems lists the members and topics that are left out of the assignment.
func (s snapshot) problems(self string) map[string]problem.Problem {
	found := map[string]problem.Problem{}
	note := func(key string, kind problem.Kind, err error) { found[key] = problem.Problem{Kind: kind, Err: err} }
	for name, t := range s.topics {
		if t.unreadable != nil {
			note("topic/"+name, problem.Topic, fmt.Errorf("topic %s is not read, because %s is unreadable: %w", name, znodes.TopicPath(name), t.unreadable))
		}
	}
	for _, member := range s.members {
		kind := problem.Notice
		if member.ID == self {
			kind = problem.Group
			for name := range member.Streams {
				if _, ok := s.topics[name]; !ok {
					note("topic/"+name, problem.Topic, fmt.Errorf("topic %s does not exist; waiting for it", name))
				}
			}
		}
		if member.unusable != nil {
			note("member/"+member.ID, kind, fmt.Errorf("member %q is left out of the assignment, because its registration cannot be used: %w", member.ID, member.unusable))
		}
	}
	return found
}

// oldestReader returns the zxid at which the oldest member that reads the topic registered.
func (s snapshot) oldestReader(topic string, own int64) int64 {
	for _, p := range s.members {
		if p.Streams[topic] > 0 {
			own = min(own, p.registered)
		}
	}
	return own
}

// idlePeers returns the JVM members that own none or only part of their assignment,
// although nobody is in their way.
func (p *plan) idlePeers(owners map[kafka.TopicPartition]string) []string {
	lacking, hindered := map[string]bool{}, map[string]bool{}
	for tp, thread := range p.Owners {
		switch owner, owned := owners[tp]; {
		case !owned:
			lacking[thread.Member] = true
		case memberOf(owner) != thread.Member:
			hindered[thread.Member] = true
		}
	}
	var ids []string
	for _, member := range p.members {
		if !member.ours && lacking[member.ID] && !hindered[member.ID] {
			ids = append(ids, member.ID)
		}
	}
	return ids
}
