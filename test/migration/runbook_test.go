package migration

import (
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestRunbook(t *testing.T) {
	g := newGroup(t)
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: realcluster.Kafka08, OnMessage: func(m realcluster.Message) {
		g.record(m.Member, m.Partition, m.Offset, m.Value)
	}})
	jvm := func(name string, retries string) error {
		file := g.oldFile().with(properties{"rebalance.backoff.ms": "200", "rebalance.max.retries": retries})
		return host.Start(t.Context(), realcluster.Member{Name: name, Properties: file, Topics: []string{g.name}})
	}
	g.startLoad()
	names := []string{"a", "b", "c"}
	for _, name := range names {
		g.must(jvm("jvm-"+name, "100"))
	}
	g.awaitFlow("jvm-a", "jvm-b", "jvm-c")

	stop := map[string]func(){}
	for _, name := range names {
		g.expect(true, "migrate status", "is a JVM member")
		g.expect(false, "migrate switch", "is a JVM member")
		g.must(host.Shutdown(t.Context(), "jvm-"+name))
		stop[name] = g.start(name, g.oldFile())
		g.awaitFlow(name)
	}
	g.expect(true, "migrate status", "Next:     zkconsumer migrate switch --zookeeper")
	for _, step := range []string{"switch", "rollback", "switch"} {
		g.awaitFlow(names...)
		began := time.Now()
		g.expect(true, "migrate "+step, "members: 3, partitions: 6")
		g.awaitFlow(names...)
		t.Logf("%s: the longest pause of any partition was %v", step, g.longestPause(began))
	}

	if err := jvm("jvm-late", "4"); err == nil {
		t.Error("a JVM member has started in the switched group")
	}
	g.awaitReport("JVM members")

	for _, name := range names {
		stop[name]()
		g.start(name+"2", g.newFile())
		g.awaitFlow(name + "2")
		g.expect(false, "migrate rollback", "has no zookeeper.connect")
	}
	g.awaitFlow("a2", "b2", "c2")
	g.expect(true, "migrate status", "no member needs ZooKeeper")
	g.expectEveryMessage()
	g.await("no delivery by the late JVM member", func() bool {
		for _, d := range g.deliveries {
			if strings.HasSuffix(d.member, "late") {
				return false
			}
		}
		return true
	})
}

func (g *group) longestPause(since time.Time) (longest time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	last := map[int32]time.Time{}
	for _, d := range g.deliveries {
		if d.at.After(since) {
			longest = max(longest, d.at.Sub(last[d.Partition]))
		}
		last[d.Partition] = d.at
	}
	return longest.Round(time.Millisecond)
}
