package connectortest_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func TestMessageArrivesWhole(t *testing.T) {
	cluster := connectortest.New(t)
	cluster.CreateTopic("orders", 2)
	cluster.Produce("orders", 1, "")
	want := stream.Message{
		Topic: "orders", Partition: 1, Key: []byte("k"), Timestamp: time.UnixMilli(1234),
		Headers: []stream.Header{{Key: "h", Value: []byte("v")}},
	}
	want.Offset = cluster.ProduceMessage(want)
	var got []stream.Message
	stop := consume(cluster.Config("g"), func(m stream.Message) {
		got = append(got, stream.Message{
			Topic: m.Topic, Partition: m.Partition, Offset: m.Offset,
			Key: m.Key, Value: m.Value, Timestamp: m.Timestamp, Headers: m.Headers,
		})
	})
	cluster.WaitCommitted("g", "orders")
	stop()
	if len(got) != 2 || got[0].Value == nil || !reflect.DeepEqual(got[1], want) {
		t.Errorf("got %+v, want an empty value and then %+v", got, want)
	}
}

func TestConsumerOutlastsEveryBroker(t *testing.T) {
	cluster := connectortest.New(t, connectortest.Brokers(2))
	cluster.CreateTopic("orders", 1)
	var got string
	stop := consume(cluster.Config("g"), func(m stream.Message) { got += string(m.Value) })
	cluster.MoveLeader("orders", 0)
	if leader := cluster.Leader("orders", 0); leader != 2 {
		t.Errorf("leader = %d, want 2", leader)
	}
	cluster.Produce("orders", 0, "a")
	cluster.WaitCommitted("g", "orders")
	cluster.StopBroker(1)
	cluster.StopBroker(2)
	cluster.Produce("orders", 0, "b")
	cluster.StartBroker(1)
	cluster.WaitCommitted("g", "orders")
	stop()
	if got != "ab" {
		t.Errorf("got %q, want ab", got)
	}
}

func TestMisuseNamesTheCause(t *testing.T) {
	type cluster = *connectortest.Cluster
	for want, call := range map[string]func(cluster){
		`topic "t" already exists`:        func(c cluster) { c.CreateTopic("t", 1) },
		`"a/b" is not a topic name`:       func(c cluster) { c.CreateTopic("a/b", 1) },
		"number of partitions":            func(c cluster) { c.CreateTopic("u", 0) },
		"cannot grow to 1":                func(c cluster) { c.GrowTopic("t", 1) },
		`topic "t" has no partition 7`:    func(c cluster) { c.Produce("t", 7, "x") },
		`topic "u" does not exist`:        func(c cluster) { c.WaitCommitted("g", "u") },
		"no other running replica":        func(c cluster) { c.MoveLeader("t", 0) },
		"no broker 0":                     func(c cluster) { c.StopBroker(0) },
		"already running":                 func(c cluster) { c.StartBroker(1) },
		"runs from 0 to 1":                func(c cluster) { c.TruncateFrom("t", 0, 2) },
		"no session to expire":            func(c cluster) { c.ExpireSession(c.Config("g")) },
		"did not come from this cluster":  func(c cluster) { c.CutLink(connector.NewConfig(c.ZooKeeperAddr(), "g")) },
		"the logs end at map[0:1]":        func(c cluster) { c.WaitCommitted("g", "t") },
		"members are [] and the owners":   func(c cluster) { c.WaitOwners("g", "t", 1) },
		"has no message at offset 1":      func(c cluster) { c.CorruptMessage("t", 0, 1) },
		`topic "v" does not exist`:        func(c cluster) { c.RecreateTopic("v", 1) },
		"has no offsets in Kafka":         func(c cluster) { c.ExpireOffsets("g") },
		"could be the coordinator":        func(c cluster) { c.MoveCoordinator() },
		"the Config is nil":               func(c cluster) { c.Attach(nil) },
		"neither zookeeper.connect nor":   func(c cluster) { c.Attach(&connector.Config{}) },
		`roll back group "g"`:             func(c cluster) { c.Rollback("g") },
		`topic "w" does not exist`:        func(c cluster) { c.DeleteTopic("w") },
		`switch group "g"`:                func(c cluster) { c.Switch("g") },
		"waited 1ms for the sky to clear": func(c cluster) { c.WaitFor("the sky to clear", func() bool { return false }) },
	} {
		c, err := connectortest.Start(connectortest.Brokers(1), connectortest.WaitTimeout(time.Millisecond))
		if err != nil {
			t.Fatal(err)
		}
		c.CreateTopic("t", 1)
		c.Produce("t", 0, "x")
		call(c)
		if err := c.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestUnknownVersionIsRefused(t *testing.T) {
	const want = `KafkaVersion("2.8"): want one of ["0.8.2" "1.1" "3.9"]`
	if _, err := connectortest.Start(connectortest.KafkaVersion("2.8")); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}

type spy struct {
	*testing.T
	failed bool
}

func (s *spy) Fatal(...any) { s.failed = true }

func TestFailureReachesTheTest(t *testing.T) {
	starting, running := &spy{T: t}, &spy{T: t}
	connectortest.New(starting, connectortest.Brokers(0))
	connectortest.New(running).Produce("missing", 0, "x")
	if !starting.failed || !running.failed {
		t.Errorf("failed at the start: %v, later: %v", starting.failed, running.failed)
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		c, err := connectortest.Start()
		must(err)
		must(c.Close())
	}
}
