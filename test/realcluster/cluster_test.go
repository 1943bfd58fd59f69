package realcluster

import (
	"slices"
	"strings"
	"testing"
)

// consumeAll reads count numbered messages with a JVM member, and checks that
// each partition came whole and in order.
func consumeAll(t *testing.T, h *Host, count int) {
	t.Helper()
	messages := must(h.WaitMessages(t.Context(), count))(t)
	equal(t, "messages", len(messages), count)
	next := map[int32]int64{}
	for _, m := range messages {
		equal(t, "offset", m.Offset, next[m.Partition])
		equal(t, "value", m.Value, Value(m.Partition, m.Offset))
		next[m.Partition]++
	}
}

func TestKafka08(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := New(t, Options{Brokers: 2, Chroot: "/a/b"})
	const topic = "events"
	check(t, c.CreateTopic(ctx, Topic{Name: topic, Partitions: 2, Replication: 2, Config: map[string]string{"max.message.bytes": "2000"}}))
	equal(t, "brokers", must(c.ZooKeeper.Znodes().Children("/a/b/brokers/ids"))(t), []string{"0", "1"})
	refused(t, c.CreateTopic(ctx, Topic{Name: topic}), "already exists")
	_, err := c.Produce(ctx, Batch{Topic: topic, Records: Values(strings.Repeat("x", 3000))})
	refused(t, err, "too large")

	acked := must(c.ProduceJVM(ctx, EveryCodec(Kafka08, topic, 2, 2)...))(t)
	equal(t, "offsets of the last series", acked[7], []int64{6, 7})
	check(t, c.GrowTopic(ctx, topic, 3))
	equal(t, "filled", c.Fill(t, topic, 2, 2), []int64{0, 1})
	equal(t, "compressed", must(c.Produce(ctx, Batch{Topic: topic, Partition: 2, Codec: Gzip, Records: Numbered(2, 2, 2)}))(t), []int64{2, 3})
	ends := map[int32]int64{0: 8, 1: 8, 2: 4}
	equal(t, "end offsets", must(c.EndOffsets(ctx, topic))(t), ends)

	check(t, c.Brokers[1].Stop(ctx))
	equal(t, "leader after a stop", must(c.Leaders(ctx, topic))(t)[1].ID, 0)
	check(t, c.Brokers[1].Start(ctx))
	check(t, c.WaitInSync(ctx, topic))

	h := NewHost(t, HostOptions{})
	properties := map[string]string{
		"zookeeper.connect": c.Connect(), "group.id": "g", "auto.offset.reset": "smallest",
		"auto.commit.enable": "false", "rebalance.backoff.ms": "100", "rebalance.max.retries": "100",
	}
	check(t, h.Start(ctx, Member{Name: "first", Properties: properties, Topics: []string{topic}, Streams: 2, Limit: 5}))
	consumeAll(t, h, 5)
	check(t, h.Commit(ctx, "first"))
	equal(t, "owned partitions", len(must(c.Znodes().Owners("g", topic))(t)), 3)
	check(t, h.Shutdown(ctx, "first"))
	check(t, h.Start(ctx, Member{Name: "second", Properties: properties, Whitelist: "ev.*"}))
	consumeAll(t, h, 20)
	check(t, h.Commit(ctx, "second"))
	equal(t, "stored offsets", must(c.Znodes().Offsets("g", topic))(t), ends)

	must(h.Release(ctx, Member{Name: "x", Properties: properties, Topics: []string{topic}}, Member{Name: "y", Properties: properties, Blacklist: "other"}))(t)
	equal(t, "members", len(must(c.Znodes().IDs("g"))(t)), 3)
	refused(t, h.Start(ctx, Member{Name: "bad", Topics: []string{topic}}), "zookeeper.connect")
	refused(t, h.Commit(ctx, "bad"), "no member")
	check(t, h.Err())
	h.Kill()
	refused(t, h.Commit(ctx, "x"), "exited")
}

func TestKRaft(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := New(t, Options{Version: Kafka41, Proxied: true, Listeners: []Listener{{Name: "OTHER", Protocol: "PLAINTEXT"}}})
	topic := c.NewTopic(t, 1)
	check(t, c.GrowTopic(ctx, topic, 2))
	for i, codec := range Kafka41.Codecs() {
		must(c.Produce(ctx, Batch{Topic: topic, Partition: 1, Codec: codec, Records: Numbered(1, int64(2*i), 2)}))(t)
	}

	h := NewHost(t, HostOptions{Version: Kafka41})
	properties := map[string]string{"bootstrap.servers": c.Brokers[0].ListenerAddr("OTHER"), "group.id": "g", "auto.offset.reset": "earliest"}
	check(t, h.Start(ctx, Member{Name: "first", Properties: properties, Topics: []string{topic}, Limit: 3}))
	consumeAll(t, h, 3)
	equal(t, "assigned partitions", len(h.Assigned("first")), 2)
	check(t, h.Commit(ctx, "first"))
	check(t, h.Shutdown(ctx, "first"))

	properties["bootstrap.servers"] = c.Bootstrap()
	before := c.Brokers[0].Proxy.Accepted()
	check(t, h.Start(ctx, Member{Name: "second", Properties: properties, Whitelist: topic}))
	consumeAll(t, h, 10)
	equal(t, "read through the proxy", c.Brokers[0].Proxy.Accepted() > before+1, true)
}

func TestEnsemble(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	z := NewZooKeeper(t, ZooKeeperOptions{Servers: 3, Config: map[string]string{"syncLimit": "4"}})
	check(t, z.Znodes().Put("/a/b", "kept"))

	follower := must(z.Follower(ctx))(t)
	follower.Isolate()
	eventually(t, "the isolated follower to say that it does not serve", func() bool {
		answer, _ := follower.FourLetter(ctx, "srvr")
		return strings.Contains(answer, "not currently serving")
	})
	check(t, z.Znodes().Put("/a/c", "written by the others"))
	follower.Rejoin()
	check(t, follower.WaitReady(ctx))

	leader := must(z.Leader(ctx))(t)
	leader.Kill()
	equal(t, "the leader changed", must(z.Leader(ctx))(t) != leader, true)
	equal(t, "children", must(z.Znodes().Children("/a"))(t), []string{"b", "c"})
}

func TestZooKeeperRestarts(t *testing.T) {
	t.Parallel()
	z := NewZooKeeper(t, ZooKeeperOptions{})
	check(t, z.Znodes().Put("/a/b", "kept"))
	check(t, z.Restart(t.Context()))
	equal(t, "data", must(z.Znodes().Get("/a/b"))(t), "kept")
	check(t, z.RestartEmpty(t.Context()))
	equal(t, "root", must(z.Znodes().Children("/"))(t), []string{"zookeeper"})
	z.Close()
	equal(t, "running or on disk after Close", z.Servers[0].Running() || exists(z.dir), false)
}

func TestFailedStartShowsTheLog(t *testing.T) {
	Require(t)
	_, err := StartZooKeeper(t.Context(), ZooKeeperOptions{Config: map[string]string{"tickTime": "soon"}})
	refused(t, err, `"soon"`)
}

func TestToolReportsOutputAndExitCode(t *testing.T) {
	Require(t)
	result := must(RunTool(t.Context(), Kafka08, "kafka.tools.ConsoleConsumer"))(t)
	equal(t, "exit code", result.ExitCode, 1)
	equal(t, "usage on stderr", slices.Contains(strings.Fields(result.Stderr), "--zookeeper"), true)
}

func TestBadOptions(t *testing.T) {
	for reason, opts := range map[string]Options{
		"not one of":    {Version: "2.0"},
		"one listener":  {Listeners: []Listener{{Name: "SSL"}}},
		"slash":         {Chroot: "kafka"},
		"use ZooKeeper": {Version: Kafka41, Chroot: "/kafka"},
	} {
		_, err := Start(t.Context(), opts)
		refused(t, err, reason)
	}
}
