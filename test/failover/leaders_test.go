package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// TestLeaders has two brokers without leader epochs, and two with them.
func TestLeaders(t *testing.T) {
	run := func(v realcluster.Version) func(*testing.T, struct{}) {
		return func(t *testing.T, _ struct{}) {
			c := realcluster.New(t, realcluster.Options{Version: v, Brokers: 2, ZooKeeperProxied: true, Properties: map[string]string{
				"unclean.leader.election.enable": "true", "auto.leader.rebalance.enable": "false",
				"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
			}})
			if v.AtLeast(realcluster.Kafka28) {
				t.Run("nearest replica", func(t *testing.T) { testNearestReplica(t, c) })
			}
			t.Run("unclean election", func(t *testing.T) { testUncleanElection(t, c) })
			t.Run("deposed leader", func(t *testing.T) { testDeposedLeader(t, c) })
		}
	}
	rig.Together(t, struct{}{}, map[string]func(*testing.T, struct{}){"0.8": run(realcluster.Kafka08), "3.9": run(realcluster.Kafka39)})
}

// replicatedGroup reads one partition that broker 0 leads and broker 1 follows.
func replicatedGroup(t *testing.T, c *realcluster.Cluster) *rig.Group {
	topic := realcluster.Topic{Name: realcluster.Name(t), Replication: 2}
	rig.Check(t, c.CreateTopic(rig.Context(t), topic))
	rig.Check(t, c.WaitInSync(rig.Context(t), topic.Name))
	return rig.NewGroup(t, c, topic.Name)
}

type countedConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func testNearestReplica(t *testing.T, c *realcluster.Cluster) {
	const size = 500_000
	g := replicatedGroup(t, c)
	_, err := c.Produce(rig.Context(t), realcluster.Batch{Topic: g.Topic, Records: realcluster.Values(strings.Repeat("x", size))})
	rig.Check(t, err)
	// The leader names a follower only once that has asked for the offset after the message.
	c.Fill(t, g.Topic, 0, 1)
	var fromFollower atomic.Int64
	cfg := g.Config("a", "client.rack=rack-1")
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil && addr == c.Brokers[1].Addr() {
			conn = countedConn{conn, &fromFollower}
		}
		return conn, err
	}
	m, err := g.Create(cfg)
	rig.Check(t, err)
	rig.Check(t, m.Subscribe(1))
	m.Read().AwaitDeliveries(2)
	c.Fill(t, g.Topic, 0, 1)
	m.AwaitDeliveries(3)
	if n := fromFollower.Load(); n < size || len(m.Errors()) > 0 {
		t.Errorf("%d bytes came from the follower; errors: %v", n, m.Errors())
	}
}

// The election cuts 200 messages to 100, and 150 more come before the next fetch.
func testUncleanElection(t *testing.T, c *realcluster.Cluster) {
	g := replicatedGroup(t, c)
	tp, stopped := stream.TopicPartition{Topic: g.Topic}, rig.NewGroup(t, c, g.Topic)
	g.Fill(100)
	rig.Check(t, c.Brokers[1].Stop(rig.Context(t)))
	g.Fill(100)
	paused := g.Join("a", 1).Read()
	paused.AwaitDeliveries(200)
	rig.Check(t, paused.Pause(tp))
	stopped.Join("a", 1).Take(200).Leave()

	c.Brokers[0].Kill()
	rig.Check(t, c.Brokers[1].Start(rig.Context(t)))
	_, err := c.Produce(rig.Context(t), realcluster.Batch{Topic: g.Topic, Records: realcluster.Numbered(7, 100, 150)})
	rig.Check(t, err)
	rig.Check(t, paused.Resume(tp))
	for _, m := range []*rig.Member{paused, stopped.Join("a", 1, "auto.offset.reset=largest").Read()} {
		reset, _ := errors.AsType[*connector.OffsetResetError](m.AwaitError("truncated"))
		if exact := c.Version.AtLeast(realcluster.Kafka28); reset == nil || reset.From != 200 || reset.To > 100 || exact && reset.To != 100 {
			t.Errorf("the report is of %+v", reset)
		}
		rig.Await(t, func() error {
			fresh := slices.DeleteFunc(m.Deliveries(), func(d rig.Delivery) bool { return string(d.Value) != realcluster.Value(7, d.Offset) })
			return rig.Unless(len(fresh) == 150, "%d of the new messages came", len(fresh))
		})
	}
	rig.Check(t, c.Brokers[0].Start(rig.Context(t)))
}

// The leader loses ZooKeeper and nothing else, so it goes on answering polls.
func testDeposedLeader(t *testing.T, c *realcluster.Cluster) {
	g := replicatedGroup(t, c)
	g.Fill(5)
	m := g.Join("a", 1).Read()
	m.AwaitDeliveries(5)
	unread := rig.NewGroup(t, c, g.Topic).Join("a", 1)
	c.Brokers[0].ZooKeeperLink.BlackHole()
	rig.Await(t, func() error {
		state, err := c.Znodes().Get(fmt.Sprintf("/brokers/topics/%s/partitions/0/state", g.Topic))
		return errors.Join(err, rig.Unless(strings.Contains(state, `"leader":1`), "the state is %s", state))
	})
	rig.Await(t, func() error {
		client, err := sarama.NewClient([]string{c.Brokers[1].Addr()}, c.SaramaConfig())
		if err != nil {
			return err
		}
		defer client.Close()
		// The old leader would take the message, and never answer.
		if leader, err := client.Leader(g.Topic, 0); err != nil || leader.ID() != 1 {
			return errors.Join(err, errors.New("the successor does not know that it leads"))
		}
		producer, err := sarama.NewSyncProducerFromClient(client)
		if err != nil {
			return err
		}
		_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: g.Topic, Value: sarama.StringEncoder("to the successor")})
		return errors.Join(err, producer.Close(), rig.Unless(offset >= 5, "it went to offset %d", offset))
	})
	m.AwaitDeliveries(6)

	// Neither a stream that nobody reads nor a cluster that is dead passes for healthy.
	rig.Await(t, func() error {
		return rig.Unless(rig.Mentions(unread.Alive(), "was not read"), "the problems are %v", unread.Status().Problems)
	})
	c.Brokers[0].Kill()
	c.Brokers[1].Kill()
	rig.Await(t, func() error {
		p, _ := errors.AsType[*connector.Problem](m.Healthy())
		status := m.Status()
		lagUnknown := len(status.Partitions) == 1 && status.Partitions[0].Lag == -1
		return rig.Unless(p != nil && p.Kind == connector.ProblemFetch && lagUnknown && m.Alive() == nil, "the status is %+v", status)
	})
}
