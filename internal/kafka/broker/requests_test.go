package broker_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// produce writes one message to a topic with one partition.
func produce(t *testing.T, c *broker.Cluster, topic string, at time.Time) int64 {
	t.Helper()
	config, addrs, err := c.SaramaConfig(testContext(t))
	if err != nil {
		t.Fatal(err)
	}
	producer, err := sarama.NewSyncProducer(addrs, config)
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("x"), Timestamp: at})
	if err != nil {
		t.Fatal(err)
	}
	return offset
}

// hold makes a node leave requests of one kind unanswered, and tells of each.
func hold(fake *kfake.Cluster, key kmsg.Key, node int32, arrived func()) {
	fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if fake.CurrentNode() != node {
			return nil, nil, false
		}
		arrived()
		return nil, nil, true
	})
}

func TestMetadataCreatesNoTopic(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(3, "a", "b"), kfake.AllowAutoTopicCreation())
	fake.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if req := r.(*kmsg.MetadataRequest); len(req.Topics) > 0 && (req.Version < 4 || *req.Topics[0].Topic == broker.OffsetsTopic) {
			t.Errorf("Metadata v%d names topics, which would create them", req.Version)
		}
		return nil, nil, false
	})
	for _, version := range []string{"0.10.0", "0.10.2", ""} {
		c := connect(t, broker.Options{Version: version}, fake.ListenAddrs()...)
		leaders, err := c.Leaders(testContext(t), []string{"a", "missing"})
		if err != nil || !slices.Equal(kafka.Sorted(leaders), partitionsOf("a", 3)) {
			t.Errorf("%q: leaders %v, %v", version, leaders, err)
		}
		for tp, node := range leaders {
			if node.ID != fake.LeaderFor("a", tp.Partition) || node.Addr != fake.ListenAddrs()[node.ID] {
				t.Errorf("%q: %s is not led by %v", version, tp, node)
			}
		}
		if known, err := c.MayKnowGroup(testContext(t), "g"); known || err != nil {
			t.Errorf("%q: a new cluster may know a group: %v, %v", version, known, err)
		}
		if topics, err := c.Topics(testContext(t)); err != nil || !slices.Equal(topics, []string{"a", "b"}) {
			t.Errorf("%q: topics %v, %v", version, topics, err)
		}
	}
}

func TestSilentSeedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(1, "a"))
	c := connect(t, broker.Options{Timeout: time.Hour}, serve(t, silent), fake.ListenAddrs()[0])
	if _, err := c.Topics(testContext(t)); err != nil {
		t.Fatal(err)
	}
}

func TestKnownBrokersServeWhileSeedsHang(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(1, "a"))
	seed := faultproxy.New(t, fake.ListenAddrs()[0])
	var calls atomic.Int32
	c := broker.NewCluster(broker.Options{Timeout: time.Hour}, func(ctx context.Context) ([]string, error) {
		if calls.Add(1) == 1 {
			return []string{seed.Addr()}, nil
		}
		<-ctx.Done()
		return nil, ctx.Err()
	})
	defer c.Close()
	for _, fault := range []func(){func() {}, seed.BlackHole} {
		fault()
		if _, err := c.Topics(testContext(t)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCallReplacesADeadIdleConnection(t *testing.T) {
	t.Parallel()
	link := faultproxy.New(t, startFake(t).ListenAddrs()[0])
	c := connect(t, broker.Options{})
	for range 2 {
		err := c.Call(testContext(t), link.Addr(), func(conn *broker.Conn) error {
			_, err := conn.GetMetadata(&sarama.MetadataRequest{Version: 1})
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		link.Cut()
		link.Restore()
	}
}

func TestCloseEndsCalls(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.NumBrokers(1))
	c := connect(t, broker.Options{Timeout: time.Hour}, fake.ListenAddrs()...)
	hold(fake, kmsg.Metadata, 0, c.Close)
	for range 2 {
		if _, err := c.Topics(testContext(t)); !errors.Is(err, broker.ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	}
}

func TestFindOffsets(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(1, "a"))
	c := connect(t, broker.Options{}, fake.ListenAddrs()...)
	start := time.Now().Truncate(time.Second)
	for i := range 3 {
		produce(t, c, "a", start.Add(time.Duration(i)*time.Second))
	}
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.NotLeaderForPartition, Count: 2})
	parts, ms := partitionsOf("a", 1), start.UnixMilli()
	for at, want := range map[int64]int64{kafka.Earliest: 0, kafka.Latest: 3, 0: 0, ms + 500: 1, ms + 2000: 2, ms + 2001: 3} {
		found, err := c.FindOffsets(testContext(t), parts, at, broker.ReadUncommitted)
		if err != nil || !maps.Equal(found, map[kafka.TopicPartition]broker.Found{parts[0]: {Offset: want}}) {
			t.Errorf("at %d: got %v, %v; want %d", at, found, err, want)
		}
	}
	offsets, err := c.ListOffsets(testContext(t), partitionsOf("a", 2), kafka.Latest, broker.ReadCommitted)
	if len(offsets) != 1 || err == nil || !strings.Contains(err.Error(), "a-1: no such partition") {
		t.Errorf("got %v, %v; want a-0 beside an error for a-1", offsets, err)
	}
}

func TestListOffsetsAsksEachLeaderOnce(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(10000, "a"))
	requests := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Observe: true, Count: -1})
	c := connect(t, broker.Options{}, fake.ListenAddrs()...)
	offsets, err := c.ListOffsets(testContext(t), partitionsOf("a", 10000), kafka.Latest, broker.ReadUncommitted)
	if err != nil || len(offsets) != 10000 || requests.Hits() != 3 {
		t.Errorf("%d offsets in %d requests, %v", len(offsets), requests.Hits(), err)
	}
}

func TestListOffsetsKeepsAnswersBesideASilentLeader(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(2, "a"))
	for p := range int32(2) {
		if err := fake.MoveTopicPartition("a", p, p); err != nil {
			t.Fatal(err)
		}
	}
	hold(fake, kmsg.ListOffsets, 0, func() {})
	parts := partitionsOf("a", 2)
	for timeout := 200 * time.Millisecond; timeout < time.Minute; timeout *= 2 { // longer on a busy machine
		offsets, err := connect(t, broker.Options{Timeout: timeout}, fake.ListenAddrs()...).ListOffsets(testContext(t), parts, kafka.Latest, 0)
		if _, ok := offsets[parts[1]]; ok {
			if len(offsets) != 1 || err == nil || !strings.Contains(err.Error(), "no answer within") {
				t.Errorf("got %v, %v", offsets, err)
			}
			return
		}
	}
	t.Error("the healthy leader's answer never came")
}

func TestCoordinatorLookup(t *testing.T) {
	t.Parallel()
	fake := startFake(t)
	c := connect(t, broker.Options{Timeout: time.Hour}, fake.ListenAddrs()...)
	lookup := []kmsg.Key{kmsg.FindCoordinator}
	for kind, denial := range map[broker.Kind]*kerr.Error{
		broker.Group: kerr.GroupAuthorizationFailed, broker.Transaction: kerr.TransactionalIDAuthorizationFailed,
	} {
		fake.Fault(kfake.Fault{Keys: lookup, Err: kerr.CoordinatorNotAvailable, Count: 4})
		fake.Fault(kfake.Fault{Keys: lookup, Err: kerr.CoordinatorLoadInProgress, Count: 4})
		if node, err := c.Coordinator(testContext(t), kind, "x"); err != nil || node.ID != fake.CoordinatorFor("x") {
			t.Errorf("%s: got %v, %v", kind, node, err)
		}
		denied := fake.Fault(kfake.Fault{Keys: lookup, Err: denial, Count: -1})
		if _, err := c.Coordinator(testContext(t), kind, "x"); !errors.Is(err, broker.ErrAuthorization) || !broker.Fatal(err) {
			t.Errorf("%s: got %v, want ErrAuthorization", kind, err)
		}
		denied.Remove()
	}
	old := connect(t, broker.Options{Version: "0.10.2"}, fake.ListenAddrs()...)
	if _, err := old.Coordinator(testContext(t), broker.Transaction, "x"); !errors.Is(err, broker.ErrUnsupported) {
		t.Errorf("got %v, want ErrUnsupported", err)
	}
}

func TestHeldRequestEndsWhenTheCoordinatorMoves(t *testing.T) {
	t.Parallel()
	fake := startFake(t)
	c := connect(t, broker.Options{}, fake.ListenAddrs()...)
	old := fake.CoordinatorFor("g")
	hold(fake, kmsg.Heartbeat, old, func() {})
	err := c.TryCoordinator(testContext(t), "g", time.Hour, func(conn *broker.Conn) error {
		for fake.CoordinatorFor("g") == old {
			fake.RehashCoordinators()
		}
		_, err := conn.Heartbeat(&sarama.HeartbeatRequest{GroupId: "g"})
		return err
	})
	if !errors.Is(err, sarama.ErrNotCoordinatorForConsumer) {
		t.Errorf("got %v, want the move", err)
	}
}

func TestPingWaitsForABroker(t *testing.T) {
	t.Parallel()
	var b changing
	b.hangUps.Store(9) // three attempts
	addr := scripted(t, b.answer)
	c := connect(t, broker.Options{}, addr)
	if err := c.Ping(testContext(t), 0); err == nil || !strings.Contains(err.Error(), addr) {
		t.Errorf("got %v, want an error that names the broker", err)
	}
	if err := c.Ping(testContext(t), time.Hour); err != nil {
		t.Error(err)
	}
}

func TestBrokerThatFailedIsAskedAgainWhileAnotherIsSilent(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.NumBrokers(1))
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable})
	c := connect(t, broker.Options{Timeout: time.Hour}, serve(t, silent), fake.ListenAddrs()[0])
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if _, err := c.Coordinator(ctx, broker.Group, "g"); err != nil {
		t.Fatal(err)
	}
}
