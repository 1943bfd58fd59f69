package mixed

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/chaos/txnlog"
	"github.com/zkconsumer/zkconsumer/test/load"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// fair is as in production: JVMs with their own compiler and collector, and a
// ZooKeeper that syncs its log.
var fair = shareSite(realcluster.Options{
	Version: realcluster.Kafka08, JVM: realcluster.JVM{Fair: true},
	ZooKeeper: realcluster.ZooKeeperOptions{JVM: realcluster.JVM{Fair: true}, Config: map[string]string{"forceSync": "yes"}},
})

// quiet is how long a group is left alone before and after a change, so that
// the polling for its end does not compete with it.
const quiet = 500 * time.Millisecond

// BenchmarkThirdMember lets a third member join two, and leave again.
func BenchmarkThirdMember(b *testing.B) {
	compare(b, 10, func(g *group, kind kind, f figures) {
		if len(g.live) == 0 {
			g.start(member{kind: kind, name: "a"})
			g.start(member{kind: kind, name: "c"})
		}
		g.measure(f, "join-", func() time.Time {
			began, err := g.release(member{kind: kind, name: "b"})
			must(g.tb, err)
			return began
		})
		g.measure(f, "leave-", func() time.Time {
			began := time.Now()
			g.stop("b")
			return began
		})
	})
}

// BenchmarkTenMembers releases ten members from a barrier.
func BenchmarkTenMembers(b *testing.B) {
	compare(b, 3, func(g *group, kind kind, f figures) {
		var members []member
		var names []string
		for i := range 10 {
			names = append(names, fmt.Sprint("m", i))
			// With the default of 4, one of ten JVM members now and then fails to start.
			members = append(members, member{kind: kind, name: names[i], properties: properties{"rebalance.max.retries": "20"}})
		}
		g.measure(f, "", func() time.Time {
			began, err := g.release(members...)
			must(g.tb, err)
			return began
		})
		g.stop(names...)
	})
}

// figures holds each round's value, by unit.
type figures map[string][]float64

func (f figures) add(unit string, d time.Duration) { f[unit] = append(f[unit], d.Seconds()*1000) }

// compare runs rounds for each kind of member, on 12 partitions under 1,000
// messages a second. It reports medians, and for repeats the mean.
func compare(b *testing.B, warmUp int, round func(*group, kind, figures)) {
	for _, kind := range []kind{ours, jvm} {
		b.Run(string(kind), func(b *testing.B) {
			s := fair.Get(b)
			g := s.newGroup(b, s.NewTopic(b, partitions), properties{"zookeeper.session.timeout.ms": "6000", "fetch.wait.max.ms": "100"}) // the defaults
			load.Start(b, s.Cluster, load.Options{Topic: g.topic, Partitions: partitions, Burst: partitions, Period: partitions * time.Millisecond})
			for range warmUp {
				round(g, kind, figures{})
			}
			f := figures{}
			for b.Loop() {
				round(g, kind, f)
			}
			b.ReportMetric(0, "ns/op")
			for unit, values := range f {
				slices.Sort(values)
				b.Logf("%s: %.0f", unit, values)
				figure := values[len(values)/2]
				if strings.HasSuffix(unit, "repeats") {
					figure = 0
					for _, value := range values {
						figure += value / float64(len(values))
					}
				}
				b.ReportMetric(figure, unit)
			}
		})
	}
}

// measure makes one change, which returns when it began, and adds these figures:
//
//	settle-ms  until the last owner node was created, by ZooKeeper's log
//	flow-ms    until every partition had delivered under its last claim
//	repeats    messages delivered again
//	pause-ms   the longest gap between messages of a partition that kept its owner
//	calm-ms    the same just before the change: what the load and the machine cause
func (g *group) measure(f figures, prefix string, change func() time.Time) {
	var before owners
	if len(g.live) > 0 {
		before = g.settle()
		g.awaitFlow(before)
	}
	time.Sleep(quiet)
	began := change()
	time.Sleep(quiet)
	g.awaitFlow(g.settle())
	time.Sleep(quiet) // a JVM member may have one more round to run
	after := g.settle()
	g.awaitFlow(after)

	claims, deliveries := g.lastClaims(), g.delivered()
	settled, flowing := began, began
	for p, claimed := range claims {
		if claimed.After(settled) {
			settled = claimed
		}
		first := slices.IndexFunc(deliveries, func(d delivery) bool {
			return d.partition == p && d.member == after.member(p) && d.at.After(claimed)
		})
		if first < 0 {
			g.tb.Fatalf("partition %d was claimed again after the group had settled", p)
		}
		if deliveries[first].at.After(flowing) {
			flowing = deliveries[first].at
		}
	}
	f.add(prefix+"settle-ms", settled.Sub(began))
	f.add(prefix+"flow-ms", flowing.Sub(began))
	f[prefix+"repeats"] = append(f[prefix+"repeats"], float64(repeatsSince(deliveries, began)))
	if before != nil {
		stayed := func(p int32) bool { return before[p] == after[p] }
		f.add(prefix+"pause-ms", longestGap(deliveries, stayed, began, flowing))
		f.add(prefix+"calm-ms", longestGap(deliveries, stayed, began.Add(-quiet/2), began.Add(-quiet/4)))
	}
}

// lastClaims returns when each partition's owner node was last created.
func (g *group) lastClaims() map[int32]time.Time {
	changes, err := txnlog.Read(g.ZooKeeper.Servers[0].DataDir())
	must(g.tb, err)
	claims, format := map[int32]time.Time{}, "/consumers/"+g.name+"/owners/"+g.topic+"/%d"
	for _, c := range changes {
		if c.Kind != txnlog.Create {
			continue
		}
		var p int32
		if _, err := fmt.Sscanf(c.Path, format, &p); err == nil {
			claims[p] = c.At
		}
	}
	return claims
}

func repeatsSince(deliveries []delivery, since time.Time) (repeats int) {
	seen := map[[2]int64]bool{}
	for _, d := range deliveries {
		key := [2]int64{int64(d.partition), d.offset}
		if seen[key] && d.at.After(since) {
			repeats++
		}
		seen[key] = true
	}
	return repeats
}

// longestGap looks at the gaps in the chosen partitions that overlap a span.
func longestGap(deliveries []delivery, chosen func(int32) bool, from, to time.Time) (longest time.Duration) {
	previous := map[int32]time.Time{}
	for _, d := range deliveries {
		if last, ok := previous[d.partition]; ok && chosen(d.partition) && d.at.After(from) && last.Before(to) {
			longest = max(longest, d.at.Sub(last))
		}
		previous[d.partition] = d.at
	}
	return longest
}
