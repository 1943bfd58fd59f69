package mixed

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/load"
)

func TestRollingSwap(t *testing.T) {
	eachRule(t, func(t *testing.T, r release, rule properties) {
		for _, syncTime := range []string{"2000", "200"} {
			t.Run("zookeeper.sync.time.ms="+syncTime, func(t *testing.T) {
				t.Parallel()
				rollingSwap(t, r.site.Get(t), rule.with(properties{"zookeeper.sync.time.ms": syncTime}))
			})
		}
	})
}

// rollingSwap replaces three JVM members with ours, one at a time, and back.
func rollingSwap(t *testing.T, s *site, file properties) {
	g := s.newGroup(t, s.NewTopic(t, partitions), file)
	flow := load.Start(t, s.Cluster, load.Options{Topic: g.topic, Partitions: partitions, Burst: 2 * partitions, Period: 250 * time.Millisecond})
	// The names put the two kinds between each other in the order of threads.
	old, next := []string{"b", "d", "f"}, []string{"e", "a", "c"}
	for _, name := range old {
		g.start(member{kind: jvm, name: name, streams: 2})
	}
	g.awaitFlow(g.settle())
	for _, kind := range []kind{ours, jvm} {
		for i := range old {
			g.stop(old[i])
			if i == 0 { // the others are replaced in the midst of the rebalance
				g.awaitFlow(g.settle())
			}
			g.start(member{kind: kind, name: next[i], streams: 2})
			g.awaitFlow(g.settle())
		}
		g.expectSoleOwners()
		old, next = next, old
	}
	flow.Stop()
	g.expectAllDelivered(flow.Acks())
}

// expectSoleOwners checks that new messages go to each partition's owner alone.
func (g *group) expectSoleOwners() {
	o := g.settle()
	from := g.awaitFlow(o)
	g.awaitFlow(o) // time for a second reader to show
	for _, d := range g.delivered() {
		if d.offset >= from[d.partition] && d.member != o.member(d.partition) {
			g.tb.Fatalf("%s delivered offset %d of partition %d, which %s owns", d.member, d.offset, d.partition, o[d.partition])
		}
	}
}

// expectAllDelivered checks that nothing is lost, and that the lag reaches 0.
func (g *group) expectAllDelivered(acks []load.Ack) {
	ends, err := g.EndOffsets(g.tb.Context(), g.topic)
	must(g.tb, err)
	await(g.tb, func() error {
		stored, err := g.Znodes().Offsets(g.name, g.topic)
		if err == nil && !maps.Equal(stored, ends) {
			err = fmt.Errorf("the stored offsets are %v, and the logs end at %v", stored, ends)
		}
		return err
	})
	await(g.tb, func() error { // a JVM member may commit a message before it tells of it
		seen := map[load.Ack]bool{}
		for _, d := range g.delivered() {
			seen[load.Ack{Partition: d.partition, Offset: d.offset, Value: d.value}] = true
		}
		for _, ack := range acks {
			if !seen[ack] {
				return fmt.Errorf("%+v is lost; %d of %d were delivered", ack, len(seen), len(acks))
			}
		}
		g.tb.Logf("%d messages, none lost, %d repeated", len(acks), len(g.delivered())-len(seen))
		return nil
	})
	must(g.tb, g.host.Err())
}
