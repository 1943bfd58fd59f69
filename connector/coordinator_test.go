package connector_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/stream"
)

// coordinated is a member that reads the topic "orders" on two streams.
type coordinated struct {
	*connector.ZookeeperConsumerConnector
	handled, revoked atomic.Int32
}

// startBroker starts one broker in memory, with the topic "orders".
func startBroker(t *testing.T, partitions int) (*fakekafka.Cluster, *memnet.Network) {
	t.Helper()
	network := memnet.New()
	fake, err := fakekafka.StartWith(nil, fakekafka.Options{Brokers: 1, Era: fakekafka.Kafka39, Listen: network.Listen})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	if err := fake.CreateTopic("orders", partitions); err != nil {
		t.Fatal(err)
	}
	return fake, network
}

func startCoordinated(t *testing.T, cfg *connector.Config, properties ...string) *coordinated {
	t.Helper()
	for _, property := range properties {
		key, value, _ := strings.Cut(property, "=")
		if err := cfg.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	m := &coordinated{}
	cfg.OnRevoked = func(_ context.Context, partitions []stream.TopicPartition) { m.revoked.Add(int32(len(partitions))) }
	var err error
	if m.ZookeeperConsumerConnector, err = connector.Create(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Abort)
	streams, err := m.CreateMessageStreams(t.Context(), map[string]int{"orders": 2})
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range streams["orders"] {
		go func() {
			for _, err := range each.Messages(context.Background()) {
				if err != nil {
					return
				}
				m.handled.Add(1)
			}
		}()
	}
	return m
}

func TestPartitionsThatStayKeepTheirStreamPauseAndPosition(t *testing.T) {
	for _, switched := range []bool{false, true} {
		t.Run(fmt.Sprint("switched=", switched), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := connectortest.New(t, connectortest.InMemory(), connectortest.KafkaVersion("3.9"), connectortest.WaitTimeout(time.Minute))
				cluster.CreateTopic("orders", 4)
				config := cluster.KafkaConfig
				if switched {
					config = cluster.Config
				}
				properties := []string{"partition.assignment.strategy=cooperative-sticky", "auto.commit.enable=false", "auto.offset.reset=smallest"}
				m := startCoordinated(t, config("g"), properties...)
				if switched {
					cluster.Switch("g")
				}
				cluster.WaitFor("all partitions", func() bool { return m.Healthy() == nil && len(m.Status().Partitions) == 4 })
				cluster.Produce("orders", 0, "a")
				cluster.Produce("orders", 1, "b")
				cluster.WaitFor("two messages", func() bool { return m.handled.Load() == 2 })
				synctest.Wait()
				if err := m.Pause(stream.TopicPartition{Topic: "orders", Partition: 1}); err != nil {
					t.Fatal(err)
				}
				position, before := m.Position(), m.Status().Partitions[:2]
				m.revoked.Store(0)

				// A member that is cut off holds the next rebalance up.
				absent := config("g")
				startCoordinated(t, absent, properties...)
				cluster.WaitOwners("g", "orders", 2)
				cluster.CutLink(absent)
				cluster.GrowTopic("orders", 5)
				cluster.WaitFor("the rebalance", func() bool { return m.Status().State == connector.StateRebalancing })
				if now := m.Status().Partitions; !slices.Equal(now, before) {
					t.Errorf("it has %+v, and had %+v", now, before)
				}
				cluster.Produce("orders", 0, "c")
				cluster.WaitFor("one more message", func() bool { return m.handled.Load() == 3 })
				// The position also covers the partitions that have left, which may be refused.
				if written, err := m.Commit(t.Context(), position); written[stream.TopicPartition{Topic: "orders"}] != 1 {
					t.Errorf("a position from before the rebalance wrote %v, %v", written, err)
				}
				if state := m.Status().State; state != connector.StateRebalancing {
					t.Errorf("the member is %s", state)
				}
				cluster.RestoreLink(absent)
				cluster.WaitFor("the end of the rebalance", func() bool { return m.Healthy() == nil })
				if m.handled.Load() != 3 || m.revoked.Load() != 2 {
					t.Errorf("%d messages and %d revocations, want 3 and 2", m.handled.Load(), m.revoked.Load())
				}
			})
		})
	}
}

func TestOffsetsAreKeptAliveWithoutAutoCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		var commits atomic.Int32
		fake, err := fakekafka.StartWith(nil, fakekafka.Options{Brokers: 1, Listen: network.Listen, OnCommit: func(fakekafka.Commit) { commits.Add(1) }})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(fake.Close)
		tp := stream.TopicPartition{Topic: "orders"}
		err = fake.CreateTopic("orders", 2)
		_, fillErr := fake.Fill(tp, 5)
		if err := errors.Join(err, fillErr, fake.SetOffset("g", tp, 2)); err != nil {
			t.Fatal(err)
		}
		cfg := connector.NewConfig("", "g")
		cfg.Dial = network.Dial
		m := startCoordinated(t, cfg, "bootstrap.servers="+fake.Addrs()[0], "auto.commit.enable=false")
		time.Sleep(25 * time.Minute)
		if stored := fake.Offsets("g"); commits.Load() != 2 || len(stored) != 1 || stored[tp].Offset != 2 || m.handled.Load() != 3 {
			t.Errorf("%d commits have left %v", commits.Load(), stored)
		}
	})
}

// Even with "latest", what is produced after streams were created is delivered.
func TestStreamCreationOutlastsTroubleInFindingTheStart(t *testing.T) {
	const lasts = 4 * time.Second // more than a handover waits for a lookup, less than creation does
	rebalance := func(fake *fakekafka.Cluster, join func()) {
		var once sync.Once
		until := time.Now().Add(lasts)
		fake.Intercept(func(_ context.Context, req fakekafka.Request) (kmsg.Response, error) {
			if req.Body.Key() == kmsg.ListOffsets.Int16() {
				once.Do(join)
				time.Sleep(time.Until(until))
			}
			return nil, nil
		})
	}
	refusal := func(fake *fakekafka.Cluster, _ func()) {
		fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.UnknownServerError, Count: 3})
	}
	for name, c := range map[string]struct {
		strategy string
		arrange  func(fake *fakekafka.Cluster, join func())
	}{
		"a rebalance": {"range", rebalance}, "a cooperative rebalance": {"cooperative-sticky", rebalance},
		"offsets that cannot be read at first": {"range", refusal},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fake, network := startBroker(t, 2)
				start := func() *coordinated {
					cfg := connector.NewConfig("", "g")
					cfg.Dial = network.Dial
					return startCoordinated(t, cfg, "bootstrap.servers="+fake.Addrs()[0], "auto.offset.reset=latest",
						"heartbeat.interval.ms=100", "partition.assignment.strategy="+c.strategy)
				}
				var peers sync.WaitGroup
				c.arrange(fake, func() { peers.Go(func() { start() }) })
				m := start()
				held := m.Status().Partitions
				for partition := range int32(2) {
					if _, err := fake.Fill(stream.TopicPartition{Topic: "orders", Partition: partition}, 1); err != nil {
						t.Fatal(err)
					}
				}
				time.Sleep(time.Minute)
				if peers.Wait(); len(held) == 0 || int(m.handled.Load()) < len(m.Status().Partitions) {
					t.Errorf("creation returned with %+v, and %d messages were delivered", held, m.handled.Load())
				}
			})
		})
	}
}

// The wait may follow a dead owner's session, so it cannot go unlisted until it times out.
func TestSilentOffsetStoreIsListedBeforeTheReadTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, network := startBroker(t, 1)
		cfg := connector.NewConfig("", "g")
		cfg.Dial = network.Dial
		m := startCoordinated(t, cfg, "bootstrap.servers="+fake.Addrs()[0], "metadata.max.age.ms=1000", "heartbeat.interval.ms=100")
		asked, answer := make(chan struct{}), make(chan struct{})
		tell := sync.OnceFunc(func() { close(asked) })
		var assigned atomic.Bool
		fake.Intercept(func(_ context.Context, req fakekafka.Request) (kmsg.Response, error) {
			switch key := kmsg.Key(req.Body.Key()); {
			case key == kmsg.SyncGroup:
				assigned.Store(true)
			case key == kmsg.OffsetFetch && assigned.Load():
				tell()
				<-answer
			}
			return nil, nil
		})
		if err := fake.GrowTopic("orders", 2); err != nil {
			t.Fatal(err)
		}
		<-asked
		time.Sleep(6 * time.Second)
		if listed := m.Status().Problems; len(listed) != 1 || len(listed[0].Partitions) != 2 {
			t.Errorf("while the store is silent, the problems are %+v", listed)
		}
		close(answer)
		time.Sleep(time.Second)
		if status := m.Status(); len(status.Problems) > 0 || len(status.Partitions) != 2 {
			t.Errorf("after the answer: %+v", status)
		}
	})
}
