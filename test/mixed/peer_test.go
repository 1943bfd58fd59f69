package mixed

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The same static and wildcard members get the same partitions, whether they
// are JVM consumers, ours, or both.
func TestSameOwners(t *testing.T) {
	eachRule(t, func(t *testing.T, r release, rule properties) {
		s, prefix := r.site.Get(t), realcluster.Name(t)
		topics := []string{prefix + ".a", prefix + ".b"}
		for _, topic := range topics {
			must(t, s.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: partitions}))
		}
		members := []member{
			{name: "m1", topics: topics, streams: 2},
			{name: "m10", whitelist: prefix + "[.].*", streams: 3},
			{name: "m2", topics: topics, streams: 11}, // thread 10 sorts before thread 2
		}
		if r == kafka11 || rule["partition.assignment.strategy"] == "range" { // the roundrobin of 0.8 refuses this
			members[0].topics = topics[:1]
		}
		var groups []*group
		for _, kinds := range [][]kind{{jvm, jvm, jvm}, {ours, ours, ours}, {jvm, ours, jvm}, {ours, jvm, ours}} {
			g := s.newGroup(t, "", rule.with(properties{"rebalance.backoff.ms": "200", "rebalance.max.retries": "50"}))
			for i, m := range members {
				m.kind = kinds[i]
				g.start(m)
			}
			groups = append(groups, g)
		}
		isLast := func(thread string) bool { return strings.HasPrefix(thread, "m2-") }
		await(t, func() error {
			for _, topic := range topics {
				want := groups[0].owners(topic)
				if len(want) != partitions || !slices.ContainsFunc(slices.Collect(maps.Values(want)), isLast) {
					return fmt.Errorf("the JVM members have not settled on %s: %v", topic, want)
				}
				for i, g := range groups[1:] {
					if got := g.owners(topic); !maps.Equal(got, want) {
						return fmt.Errorf("%s: group %d has %v, and the JVM members %v", topic, i+1, got, want)
					}
				}
			}
			return nil
		})
	})
}

// impatient makes a JVM member give up within a second.
var impatient = properties{"zookeeper.sync.time.ms": "200"}

func TestPeerThatGaveUpIsWoken(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := r.site.Get(t)
		g := s.newGroup(t, s.NewTopic(t, partitions), impatient)
		g.start(member{kind: jvm, name: "z"})
		g.start(member{kind: ours, name: "a"})
		g.settle()

		// A stranger holds the partition that the topic is about to gain.
		surrenders := func() int { return strings.Count(s.host.Log(), g.id("z")+" can't rebalance after") }
		before, reports := surrenders(), len(g.reported())
		obstacle := fmt.Sprintf("/consumers/%s/owners/%s/%d", g.name, g.topic, partitions)
		must(t, s.Znodes().Put(obstacle, "stranger-0"))
		must(t, s.GrowTopic(t.Context(), g.topic, partitions+1))
		await(t, func() error {
			if surrenders() == before {
				return errors.New("the JVM member has not given up")
			}
			return nil
		})
		s.Fill(t, g.topic, partitions, 1)
		must(t, s.Znodes().Delete(obstacle))

		g.awaitDelivery("z", partitions)
		g.awaitReport(g.id("z"), "waking them")
		if got := g.reported()[reports:]; slices.ContainsFunc(got, func(report string) bool { return strings.Contains(report, "leave their share unowned") }) {
			t.Errorf("the wakes were spent while they could not help: %q", got)
		}
	})
}

func (g *group) awaitDelivery(member string, partition int32) {
	g.tb.Helper()
	await(g.tb, func() error {
		if !slices.ContainsFunc(g.delivered(), func(d delivery) bool { return d.member == member && d.partition == partition }) {
			return fmt.Errorf("%s has delivered nothing of partition %d; the owners are %v", member, partition, g.owners(g.topic))
		}
		return nil
	})
}

func TestAnotherAssignmentIsReported(t *testing.T) {
	t.Parallel()
	byRange, robin08, robin10 := assign.Rule{Strategy: assign.Range, Dialect: assign.Dialect08},
		assign.Rule{Strategy: assign.RoundRobin, Dialect: assign.Dialect08}, assign.Rule{Strategy: assign.RoundRobin, Dialect: assign.Dialect10}
	for _, c := range []struct {
		name         string
		release      release
		theirs, mine assign.Rule
	}{
		{"range", kafka11, byRange, robin10},
		{"roundrobin", kafka08, robin08, byRange},
		{"older dialect", kafka08, robin08, robin10},
		{"newer dialect", kafka11, robin10, robin08},
	} {
		for _, late := range []kind{ours, jvm} {
			t.Run(fmt.Sprintf("%s/%s late", c.name, late), func(t *testing.T) {
				t.Parallel()
				g := disagree(t, c.release.site.Get(t), map[kind]assign.Rule{jvm: c.theirs, ours: c.mine}, late)
				if late == ours {
					g.awaitReport(g.id("JVM"), "another assignment", c.theirs.String(), "this member has "+c.mine.String())
				} else { // it holds nothing, so there is nothing to tell its rule by
					g.awaitReport(g.id("JVM"), "check that their partition.assignment.strategy", "partition.assignment.dialect", c.mine.String())
				}
			})
		}
	}
}

// disagree starts one member of each kind, named after it, under rules that
// clash. The late one hears of the topic once the other has claimed its share.
func disagree(t *testing.T, s *site, rules map[kind]assign.Rule, late kind) *group {
	g := s.newGroup(t, contestedTopic(t, rules), impatient)
	links := map[kind]*faultproxy.Proxy{jvm: faultproxy.New(t, s.Connect()), ours: faultproxy.New(t, s.Connect())}
	t.Cleanup(func() { // before the links close
		for _, link := range links {
			link.Restore()
		}
		g.stop(slices.Collect(maps.Keys(g.live))...)
	})
	for kind, rule := range rules {
		g.start(member{kind: kind, name: string(kind), streams: 2, properties: properties{
			"zookeeper.connect":             links[kind].Addr(),
			"partition.assignment.strategy": string(rule.Strategy), "partition.assignment.dialect": string(rule.Dialect),
		}})
	}
	links[late].BlackHole()
	// The late one's session is running out, and claims need no leaders.
	created := make(chan error, 1)
	go func() {
		created <- s.CreateTopic(t.Context(), realcluster.Topic{Name: g.topic, Partitions: partitions})
	}()
	claimed := func() error {
		if o := g.owners(g.topic); len(o) != partitions/2 {
			return fmt.Errorf("the first member has claimed %v", o)
		}
		return nil
	}
	await(t, func() error {
		if late == jvm {
			return claimed()
		}
		links[jvm].Restore()
		if err := claimed(); err != nil {
			return err
		}
		// The JVM member may have one more round to run, in which it would let go.
		links[jvm].BlackHole()
		return claimed()
	})
	links[late].Restore()
	must(t, <-created)
	return g
}

// contestedTopic finds a name under which both members want some partition.
// Whether two dialects differ depends on the name's hash.
func contestedTopic(t *testing.T, rules map[kind]assign.Rule) string {
	ids := make([]int32, partitions)
	for i := range ids {
		ids[i] = int32(i)
	}
	base := realcluster.Name(t)
	for n := range 1000 {
		topic := fmt.Sprintf("%d-%s", n, base)
		streams, topics := map[string]int{topic: 2}, map[string][]int32{topic: ids}
		members := []assign.Member{{ID: string(jvm), Streams: streams}, {ID: string(ours), Streams: streams}}
		mine := rules[ours].Assign(members, topics).Share(string(ours))
		for tp := range rules[jvm].Assign(members, topics).Share(string(jvm)) {
			if _, contested := mine[tp]; contested {
				return topic
			}
		}
	}
	t.Fatalf("%v always agree", rules)
	return ""
}

// A handler that hangs must not outlast the retries of a JVM member that joins.
func TestReleaseTimeoutIsCappedForAPeer(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const limit = 500 * (41 - 1) / 2 * time.Millisecond
		s := r.site.Get(t)
		g := s.newGroup(t, s.NewTopic(t, 2), properties{"rebalance.backoff.ms": "500", "rebalance.max.retries": "41", "rebalance.release.timeout.ms": "600000"})
		s.Fill(t, g.topic, 1, 1)
		taken, abandoned := make(chan struct{}, 1), make(chan time.Time, 1)
		g.start(member{kind: ours, name: "a", handle: func(m stream.Message) {
			taken <- struct{}{}
			<-m.Context().Done()
			abandoned <- time.Now()
		}})
		await(t, func() error {
			if len(taken) == 0 {
				return errors.New("the message has not come")
			}
			return nil
		})

		joined, err := g.release(member{kind: jvm, name: "z"}) // no second chance
		must(t, err)
		if waited := (<-abandoned).Sub(joined); waited < limit {
			t.Errorf("the handler was given %v, not %v", waited, limit)
		}
		g.awaitReport("were not finished in time")
		g.awaitDelivery("z", 1)
	})
}
