package versions

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func init() {
	on("topic made once more and refilled", testTopicRefilled, withZooKeeper[1:]...)
	on("many idle partitions", testManyIdlePartitions, realcluster.Kafka08, realcluster.Kafka11, realcluster.Kafka28, realcluster.Kafka39)
	on("quota", testQuota, realcluster.Kafka11, realcluster.Kafka28)
	on("compacted tail in an old format", testCompactedTailConverted, realcluster.Kafka11, realcluster.Kafka39)
	on("marker in an old format", testMarkerConverted, realcluster.Kafka39)
	on("bytes after a gzip stream", testBytesAfterGzip, realcluster.Kafka11)
}

func deleteTopic(t *testing.T, c *realcluster.Cluster, topic string) {
	t.Helper()
	rig.Check(t, c.Znodes().Put("/admin/delete_topics/"+topic, ""))
	rig.Await(t, func() error {
		pending, err := c.Znodes().Children("/admin/delete_topics")
		return errors.Join(err, rig.Unless(!slices.Contains(pending, topic), "the topic is not deleted"))
	})
}

func awaitCompaction(t *testing.T, c *realcluster.Cluster, topic string) {
	t.Helper()
	rig.Await(t, func() error {
		for line := range strings.Lines(c.Brokers[0].Log()) {
			if strings.Contains(line, "cleaned log") && strings.Contains(line, topic) {
				return nil
			}
		}
		return errors.New("the broker has not compacted the log")
	})
}

// The new life of the topic is longer than the old, so no offset is out of range.
func testTopicRefilled(t *testing.T, c *realcluster.Cluster) {
	topic := c.NewTopic(t, 1)
	tp := stream.TopicPartition{Topic: topic}
	c.Fill(t, topic, 0, 100)
	memberships := [][]string{{}}
	if c.Version.AtLeast(realcluster.Kafka11) {
		memberships = append(memberships, []string{"group.membership=kafka", "bootstrap.servers=" + c.Bootstrap()})
	}
	var afterwards []func() *rig.Member
	for _, properties := range memberships {
		join := func(g *rig.Group) *rig.Member { return g.Join("a", 1, properties...) }
		running, paused, stopped := join(rig.NewGroup(t, c, topic)).Read(), join(rig.NewGroup(t, c, topic)).Read(), rig.NewGroup(t, c, topic)
		join(stopped).Take(100).Leave()
		running.AwaitDeliveries(100)
		paused.AwaitDeliveries(100)
		rig.Check(t, paused.Pause(tp))
		afterwards = append(afterwards,
			func() *rig.Member { return running },
			func() *rig.Member {
				_ = paused.Resume(tp) // the partition may have been lost with its topic
				return paused
			})
		// Brokers delete the offsets that they keep together with the topic. A group that
		// was down meanwhile is then a new group.
		if len(properties) == 0 {
			afterwards = append(afterwards, func() *rig.Member { return stopped.Join("a", 1, "auto.offset.reset=largest").Read() })
		}
	}

	deleteTopic(t, c, topic)
	rig.Check(t, c.CreateTopic(rig.Context(t), realcluster.Topic{Name: topic}))
	produce(t, c, realcluster.Batch{Topic: topic, Records: realcluster.Numbered(7, 0, 150)})
	for _, member := range afterwards {
		m := member()
		rig.Await(t, func() error {
			return rig.Unless(slices.ContainsFunc(m.Errors(), func(err error) bool {
				p, ok := errors.AsType[*connector.Problem](err)
				return ok && p.Kind == connector.ProblemPosition
			}), "no report is among %q", m.Errors())
		})
		rig.Await(t, func() error {
			var offsets []int64
			for _, d := range m.Deliveries() {
				if string(d.Value) == realcluster.Value(7, d.Offset) {
					offsets = append(offsets, d.Offset)
				}
			}
			return rig.Unless(len(offsets) >= 150 && slices.Equal(offsets[len(offsets)-150:], span(0, 150)), "of the new topic came %v", offsets)
		})
	}
}

// With so many partitions the long poll has a fetch session, where brokers do.
func testManyIdlePartitions(t *testing.T, c *realcluster.Cluster) {
	const partitions = 40
	g := rig.NewGroup(t, c, c.NewTopic(t, partitions))
	g.Fill(1)
	m := g.Join("a", 1).Read()
	m.AwaitDeliveries(partitions)
	for n := range int32(30) {
		c.Fill(t, g.Topic, n*n%partitions, 1)
		c.Fill(t, g.Topic, 3, 1) // which makes it hot
		m.AwaitDeliveries(partitions + 2*int(n+1))
	}
	g.WantEachOnce(m)
	wantNoErrors(t, m)
}

// A first fetch of the whole backlog would be held back, or refused, for minutes.
func testQuota(t *testing.T, c *realcluster.Cluster) {
	const partitions, size = 4, 1000
	g := rig.NewGroup(t, c, c.NewTopic(t, partitions))
	for n := range int32(10 * partitions) {
		produce(t, c, realcluster.Batch{Topic: g.Topic, Partition: n % partitions, Records: slices.Repeat(realcluster.Values(strings.Repeat("x", size)), 100)})
	}
	rig.Check(t, c.Znodes().Put("/config/clients/"+g.Name, `{"version":1,"config":{"consumer_byte_rate":"50000"}}`))
	rig.Check(t, c.Znodes().Put("/config/changes/config_change_1000000000", fmt.Sprintf(`{"version":2,"entity_path":"clients/%s"}`, g.Name)))
	rig.Await(t, func() error {
		return rig.Unless(strings.Contains(c.Brokers[0].Log(), "quota for client-id "+g.Name), "the broker has not taken the quota")
	})
	m := g.Join("a", partitions, "client.id="+g.Name).Read()
	rig.Await(t, func() error {
		problems := m.Status().Problems
		return rig.Unless(slices.ContainsFunc(problems, func(p connector.Problem) bool { return p.Kind == connector.ProblemThrottled }),
			"the problems are %v", problems)
	})
	m.AwaitDeliveries(600_000 / size) // more than the quota's window allows at once
}

// Compaction has removed the tail of a batch, and the group resumes just after its
// last survivor. The broker converts the batch to messages that all lie below that.
func testCompactedTailConverted(t *testing.T, c *realcluster.Cluster) {
	topic, filler := newSegmentedTopic(t, c, "cleanup.policy", "compact")
	for _, keys := range []string{"abcc", "cd"} {
		batch := realcluster.Batch{Topic: topic, Codec: realcluster.Gzip, Records: realcluster.Numbered(0, 0, len(keys))}
		for i, key := range keys {
			batch.Records[i].Key = []byte{byte(key)}
		}
		produce(t, c, batch)
	}
	produce(t, c, filler)
	awaitCompaction(t, c, topic)
	// A member with another version sees the landmark's entry in another format.
	for _, versions := range [][2]string{{"0.8.2", "0.8.2"}, {"0.10.2", "0.10.2"}, {"auto", "0.8.2"}, {"0.8.2", "auto"}} {
		g := rig.NewGroup(t, c, topic)
		wantDelivered(t, g.Join("a", 1, "broker.version="+versions[0]).Take(2).Leave(), 0, []int64{0, 1})
		m := g.Join("a", 1, "broker.version="+versions[1]).Take(3).Leave()
		wantDelivered(t, m, 0, []int64{4, 5, 6})
		wantNoErrors(t, m)
	}
}

// A transaction's marker ends the log. In an old format it becomes mere padding.
func testMarkerConverted(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 2))
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.TransactionalID(g.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Check(t, err)
	defer producer.Close()
	transact := func() {
		rig.Check(t, producer.BeginTransaction())
		rig.Check(t, producer.ProduceSync(rig.Context(t), &kgo.Record{Topic: g.Topic, Value: []byte("v")}).FirstErr())
		rig.Check(t, producer.EndTransaction(rig.Context(t), kgo.TryCommit))
	}
	transact()
	rig.Await(t, func() error { return rig.Unless(g.Ends()[0] == 2, "the marker is not written") })
	m := g.Join("a", 1, "broker.version=0.8.2").Read()
	m.AwaitDeliveries(1)
	for n := range 20 { // meanwhile the marker is asked for
		c.Fill(t, g.Topic, 1, 1)
		m.AwaitDeliveries(2 + n)
	}
	transact()
	m.AwaitDeliveries(22)
	wantDelivered(t, m, 0, []int64{0, 2})
	wantNoErrors(t, m)
}

// Some producers pad a batch. The broker stores it as it came, and Java reads it.
func testBytesAfterGzip(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 1))
	g.Fill(1) // which waits until the broker leads
	format := recordstest.Format{Magic: 2, Codec: recordstest.Gzip}
	batch := append(format.Append(nil, recordstest.Values(0, "a", "b")...), make([]byte, 12)...)
	recordstest.Seal(batch)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.MaxVersions(kversion.V1_1_0()))
	rig.Check(t, err)
	defer client.Close()
	req := kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Topic: g.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}}
	req.Acks, req.TimeoutMillis = -1, 30_000
	resp, err := req.RequestWith(rig.Context(t), client)
	rig.Check(t, err)
	rig.Check(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	wantDelivered(t, g.Join("a", 1).Take(3), 0, []int64{0, 1, 2})
}
