package zkmember

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// snapshot is the group as last read.
type snapshot struct {
	members []peer // in order of id
	topics  map[string]topic
	// stamp changes with whatever makes a JVM peer rebalance.
	stamp stamp
}

type stamp struct {
	members, topics int64 // the zxids of the latest changes
	topicCount      int
}

// peer is a member, this one included. If its registration cannot be read or
// evaluated, it has no streams.
type peer struct {
	assign.Member
	ours       bool
	registered int64 // zxid
}

type topic struct {
	partitions []int32
	changed    int64 // zxid
}

// plan is what follows from a snapshot.
type plan struct {
	snapshot
	assign.Result
	target group.Target
	// waker says that this member is the one that wakes JVM peers.
	waker bool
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

// decide is the whole decision of a rebalance. It also returns what the
// application should hear about it.
func decide(s snapshot, opts *Options) (*plan, []error) {
	p := &plan{snapshot: s, Result: opts.Rule.Assign(s.assignable())}
	p.target = group.Target{Assignment: p.Share(opts.ConsumerID), ReleaseTimeout: opts.ReleaseTimeout}
	var notes []error
	if slices.ContainsFunc(s.members, func(p peer) bool { return !p.ours }) {
		// A JVM peer makes its last attempt after all its pauses but one.
		patience := opts.PeerBackoff * time.Duration(max(opts.PeerRetries-1, 0))
		p.target.ReleaseTimeout = min(opts.ReleaseTimeout, patience/2)
		first := slices.IndexFunc(s.members, func(p peer) bool { return p.ours })
		p.waker = first >= 0 && s.members[first].ID == opts.ConsumerID
		if p.JVMFails {
			notes = append(notes, errors.New("JVM members before 0.10.2 cannot use roundrobin when subscriptions or stream counts differ, as they do in this group: make them alike, use range, or set partition.assignment.dialect to the peers' version"))
		}
	}
	for _, member := range s.members {
		if member.ID != opts.ConsumerID {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(member.Streams)) {
			if _, ok := s.topics[name]; !ok {
				notes = append(notes, fmt.Errorf("topic %s does not exist; waiting for it", name))
			}
		}
	}
	return p, notes
}

// readingSince returns the zxid at which the oldest member that reads the topic registered.
func (s snapshot) readingSince(topic string, own int64) int64 {
	for _, p := range s.members {
		if p.Streams[topic] > 0 {
			own = min(own, p.registered)
		}
	}
	return own
}

// sleepers returns the JVM members that own none or only part of their share,
// although nobody is in their way.
func (p *plan) sleepers(owners map[kafka.TopicPartition]string) []string {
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
