package versions

import (
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// severalHosts returns the cluster's connect string with two more hosts, one of
// which hangs up.
func severalHosts(t *testing.T, c *realcluster.Cluster) string {
	server := c.ZooKeeper.Connect()
	dead := faultproxy.New(t, server)
	dead.Cut()
	return strings.Join([]string{dead.Addr(), faultproxy.New(t, server).Addr(), c.Connect()}, ",")
}

func wantNoErrors(t *testing.T, members ...*rig.Member) {
	t.Helper()
	for _, m := range members {
		if errs := m.Errors(); len(errs) > 0 {
			t.Errorf("%s was told of %q", m.Status().MemberID, errs)
		}
	}
}

// Two members with two streams each read half of what the JVM's producer wrote,
// restart, and read the rest.
func testEveryCodec(t *testing.T, c *realcluster.Cluster) {
	const partitions, perCodec = 12, 50
	g := rig.NewGroup(t, c, c.NewTopic(t, partitions))
	_, err := c.ProduceJVM(t.Context(), realcluster.EveryCodec(c.Version, g.Topic, partitions, perCodec)...)
	rig.Check(t, err)
	perStream := partitions / 4 * perCodec * len(c.Version.Codecs())
	start := func(properties ...string) (a, b *rig.Member) {
		properties = append(properties, "zookeeper.connect="+severalHosts(t, c))
		a, b = g.Join("a", 2, properties...), g.Join("b", 2, properties...)
		a.AwaitShare(partitions / 2)
		b.AwaitShare(partitions / 2)
		return a, b
	}

	a, b := start("auto.commit.interval.ms=3600000")
	a.Take(perStream/2 + 7)
	b.Take(perStream/2 + 7)
	a.Leave()
	b.Leave()

	a2, b2 := start("num.consumer.fetchers=3")
	g.WantEachOnce(a, b, a2.Read(), b2.Read())
	wantNoErrors(t, a, b, a2, b2)
}

// Each member stops in the middle of a batch, and the next one starts there.
func testResumeInsideABatch(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 1))
	var members []*rig.Member
	for _, codec := range c.Version.Codecs() {
		if codec == realcluster.LZ4 && !c.Version.AtLeast(realcluster.Kafka0100) {
			continue // only the JVM's producer writes that framing, and it chooses its own batches
		}
		first := int64(10 * len(members))
		produce(t, c, realcluster.Batch{Topic: g.Topic, Codec: codec, Records: realcluster.Numbered(0, first, 10)})
		members = append(members, g.Join("a", 1).Take(min(int(first)+4, 10)).Leave())
		g.WantOffsets(map[int32]int64{0: first + 4})
	}
	g.WantEachOnce(append(members, g.Join("a", 1).Read())...)
}

func testVersionGiven(t *testing.T, c *realcluster.Cluster) {
	topic := c.NewTopic(t, 2)
	rig.NewGroup(t, c, topic).Fill(10)
	// A broker also serves a client that takes it for an older one.
	for _, version := range []realcluster.Version{c.Version, realcluster.Kafka08} {
		g := rig.NewGroup(t, c, topic)
		m := g.Join("a", 1, "broker.version="+string(version)).Read()
		g.WantEachOnce(m)
		wantNoErrors(t, m.Leave())
	}
}

// Until it has a topic, a 0.8 broker lists no brokers, not even itself.
func testEmptyCluster(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, realcluster.Name(t))
	m := g.Join("a", 2).Read()
	m.AwaitShare(0)
	if topics, err := c.Znodes().Children("/brokers/topics"); len(topics) > 0 || err != nil {
		t.Fatalf("the cluster has the topics %v, %v", topics, err)
	}
	rig.Check(t, c.CreateTopic(rig.Context(t), realcluster.Topic{Name: g.Topic, Partitions: 2}))
	g.Fill(10)
	g.WantEachOnce(m)
}

func produce(t *testing.T, c *realcluster.Cluster, batch realcluster.Batch) {
	t.Helper()
	_, err := c.Produce(rig.Context(t), batch)
	rig.Check(t, err)
}
