package connectortest_test

import (
	"context"
	"net"
	"slices"
	"testing"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// dialer fits Cluster.Dial to sarama.
type dialer struct{ cluster *connectortest.Cluster }

func (d dialer) Dial(network, addr string) (net.Conn, error) {
	return d.cluster.Dial(context.Background(), network, addr)
}

func TestOtherClientsReachTheServers(t *testing.T) {
	w := &world{t: t, Cluster: connectortest.New(t, connectortest.InMemory())}
	w.CreateTopic("orders", 1)

	config := sarama.NewConfig()
	config.Version, config.Producer.Return.Successes = sarama.V1_1_0_0, true
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dialer{w.Cluster}
	producer, err := sarama.NewSyncProducer(w.BrokerAddrs(), config)
	w.check(err)
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")})
	w.check(err)
	w.check(producer.Close())
	if got := w.Messages("orders"); len(got) != 1 || string(got[0].Value) != "tea" {
		t.Errorf("the topic has %+v", got)
	}

	session, err := zksession.Dial(t.Context(), zksession.Options{Connect: w.ZooKeeperAddr(), Dial: w.Dial})
	w.check(err)
	defer session.Close()
	if addrs, err := znodes.BrokerAddrs(t.Context(), session, "PLAINTEXT"); err != nil || !slices.Equal(addrs, w.BrokerAddrs()) {
		t.Errorf("ZooKeeper lists the brokers %q, %v; want %q", addrs, err, w.BrokerAddrs())
	}
}

func TestGroupReadsATopicThatIsDeletedAndCreatedLater(t *testing.T) {
	play(t, everySetup, func(_ *testing.T, w *world) {
		m := w.join(w.config())
		w.Produce("orders", 0, "a", "b")
		w.expect("a", "b")
		w.DeleteTopic("orders")
		w.WaitFor("the member to miss the topic", func() bool { return len(m.Status().Problems) > 0 })
		w.CreateTopic("orders", 2)
		w.Produce("orders", 0, "c")
		w.WaitFor("the old offset to be given up", func() bool { return w.Offsets("g", "orders")[0] == 1 })
		w.expect("a", "b", "c")
	})
}

func TestGrownTopicIsRead(t *testing.T) {
	play(t, everySetup, func(t *testing.T, w *world) {
		w.join(w.config("auto.offset.reset=largest"))
		w.GrowTopic("orders", 3)
		w.Produce("orders", 2, "a")
		w.expect("a")
		if ends := w.EndOffsets("orders"); len(ends) != 3 || ends[2] != 1 {
			t.Errorf("the logs end at %v", ends)
		}
	})
}
