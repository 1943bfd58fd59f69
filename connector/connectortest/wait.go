package connectortest

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const pollInterval = 5 * time.Millisecond

// WaitFor waits until done returns true. If that takes too long it fails the
// test, saying what it was waiting for.
func (c *Cluster) WaitFor(what string, done func() bool) {
	c.tb.Helper()
	c.wait(done, func() string { return what })
}

// WaitCommitted waits until a group has committed every message now in a topic.
// An offset from before a RecreateTopic does not count.
//
// Under the default ack.mode a message is done once its stream is asked for the
// next one, so the consumer must keep reading, or ack, for this to return.
func (c *Cluster) WaitCommitted(group, topic string) {
	c.tb.Helper()
	ends := c.EndOffsets(topic)
	if len(ends) == 0 {
		return
	}
	c.wait(func() bool {
		current := map[int32]bool{} // asked first, so that it never vouches for an older offset
		for p := range ends {
			current[p] = c.commits.current(group, partitionOf(topic, p))
		}
		offsets := c.Offsets(group, topic)
		for p, end := range ends {
			first, _, err := c.kafka.Bounds(partitionOf(topic, p))
			if err != nil || first < end && (offsets[p] < end || !current[p]) {
				return false
			}
		}
		return true
	}, func() string {
		return fmt.Sprintf("group %q to commit all of topic %q: its offsets are %v and the logs end at %v",
			group, topic, c.Offsets(group, topic), ends)
	})
}

// WaitOwners waits until every partition of a topic is owned, by the given
// number of members between them. A member that owns none does not count.
func (c *Cluster) WaitOwners(group, topic string, members int) {
	c.tb.Helper()
	partitions := len(c.partitions(topic))
	if partitions == 0 {
		return
	}
	c.wait(func() bool {
		owners := slices.Sorted(maps.Values(c.Owners(group, topic)))
		return len(owners) >= partitions && len(slices.Compact(owners)) == members
	}, func() string {
		return fmt.Sprintf("%d members of group %q to own the %d partitions of topic %q: the members are %v and the owners %v",
			members, group, partitions, topic, c.Members(group), c.Owners(group, topic))
	})
}

func (c *Cluster) wait(done func() bool, what func() string) {
	c.tb.Helper()
	deadline := time.Now().Add(c.waitTimeout)
	for !done() {
		if time.Now().After(deadline) {
			c.check(fmt.Errorf("waited %v for %s", c.waitTimeout, what()))
			return
		}
		time.Sleep(pollInterval)
	}
}
