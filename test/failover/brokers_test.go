package failover

import (
	"errors"
	"testing"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// One group reads a replicated topic, whose leaders move. Another reads an
// unreplicated one, whose partitions are left without a leader.
func testBrokersFail(t *testing.T, c *realcluster.Cluster) {
	topic := realcluster.Topic{Name: realcluster.Name(t), Partitions: 4, Replication: 2}
	rig.Check(t, c.CreateTopic(rig.Context(t), topic))
	replicated, single := rig.NewGroup(t, c, topic.Name), rig.NewGroup(t, c, c.NewTopic(t, 2))
	rig.Check(t, c.WaitInSync(rig.Context(t), topic.Name))
	replicated.Fill(500)
	single.Fill(10)
	// Small fetches leave most of the backlog on the brokers.
	a := replicated.Join("a", 2, "fetch.message.max.bytes=1024").Take(100)
	b := single.Join("b", 1).Read()
	single.WantEachOnce(b)

	t.Log("a leader is killed in the middle of a backlog")
	c.Brokers[0].Kill()
	a.Read()
	replicated.AwaitOffsets(map[int32]int64{0: 500, 1: 500, 2: 500, 3: 500})
	replicated.Fill(10)
	replicated.WantEachOnce(a)

	t.Log("a partition without a leader holds up no other")
	config := c.SaramaConfig()
	config.Metadata.Retry.Max = 0 // it would wait for partition 0
	producer, err := sarama.NewSyncProducer([]string{c.Brokers[1].Addr()}, config)
	rig.Check(t, err)
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: single.Topic, Partition: 1, Value: sarama.StringEncoder(realcluster.Value(1, 10))})
	rig.Check(t, errors.Join(err, producer.Close()))
	single.AwaitOffsets(map[int32]int64{0: 10, 1: 11})
	_ = b.AwaitError(single.Topic + "-0")

	t.Log("the broker returns, and the other hands its partitions over")
	rig.Check(t, c.Brokers[0].Start(rig.Context(t)))
	rig.Check(t, c.WaitInSync(rig.Context(t), topic.Name))
	single.Fill(10)
	single.WantEachOnce(b)
	rig.Check(t, c.Brokers[1].Stop(rig.Context(t)))
	replicated.Fill(10)
	replicated.WantEachOnce(a)

	t.Log("a member joins while no broker is registered")
	rig.Check(t, c.Brokers[0].Stop(rig.Context(t)))
	late := replicated.Join("late", 2).Read()
	_ = late.AwaitError("broker")
	rig.Check(t, c.Brokers[0].Start(rig.Context(t)))
	late.AwaitShare(2)
	replicated.Fill(10)
	replicated.WantEachOnce(a, late)
	if lost := append(a.Calls("lost"), b.Calls("lost", "revoked")...); len(lost) > 0 {
		t.Errorf("the brokers' faults cost claims: %v", lost)
	}
}

// No timeout can end the member's requests before the test's patience does.
func testShutdownWithASilentBroker(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 3))
	c.Fill(t, g.Topic, 0, 5)
	c.Fill(t, g.Topic, 1, 1000) // fills a stream that nobody reads
	m, err := g.Create(g.Config("a", "socket.timeout.ms=3600000", "auto.commit.interval.ms=3600000", "fetch.message.max.bytes=1024"))
	rig.Check(t, err)
	streams, err := m.CreateMessageStreamsByFilter(rig.Context(t), stream.Whitelist(g.Topic+".*"), 3)
	rig.Check(t, err)
	m.Streams = streams[:1]
	m.Read().AwaitDeliveries(5)
	_, err = streams[1].Peek(rig.Context(t))
	rig.Check(t, err)
	g.AwaitOffsets(map[int32]int64{0: 0, 1: 0, 2: 0})

	link := c.Brokers[0].Proxy
	link.DropReplies()
	defer link.Restore()
	rig.Await(t, func() error { return rig.Unless(link.Dropped() > 0, "no fetch is waiting") })
	ended, ctx := make(chan error, 2), rig.Context(t)
	go func() {
		_, err := streams[2].Next(ctx)
		ended <- rig.Unless(errors.Is(err, stream.ErrClosed), "a waiting reader got %v", err)
	}()
	go func() { ended <- m.Shutdown(ctx) }()
	for range 2 {
		select {
		case err := <-ended:
			rig.Check(t, err)
		case <-ctx.Done():
			t.Fatal("the shutdown waits for the broker")
		}
	}
	g.WantOffsets(map[int32]int64{0: 5, 1: 0, 2: 0})
	if left := births(t, c, g); len(left) > 0 {
		t.Errorf("the member left the nodes %v", left)
	}
}
