package connectortest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

// setup is one way to run a group.
type setup struct{ version, membership, storage string }

var (
	inZooKeeper = []setup{
		{"0.8.2", "zookeeper", "zookeeper"}, {"0.8.2", "zookeeper", "kafka"},
		{"1.1", "zookeeper", "zookeeper"}, {"1.1", "zookeeper", "kafka"}, {"3.9", "zookeeper", "zookeeper"},
	}
	underCoordinator = []setup{{"1.1", "kafka", "kafka"}, {"3.9", "kafka", "kafka"}}
	everySetup       = slices.Concat(inZooKeeper, underCoordinator)
)

// world is a cluster in virtual time, with a topic "orders" of two partitions
// and a group "g".
type world struct {
	*connectortest.Cluster
	setup
	t *testing.T

	mu     sync.Mutex
	values []string
	errs   []error
	lost   int
}

func play(t *testing.T, setups []setup, test func(*testing.T, *world)) {
	for _, s := range setups {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{setup: s, t: t, Cluster: connectortest.New(t,
					connectortest.InMemory(), connectortest.KafkaVersion(s.version), connectortest.WaitTimeout(2*time.Minute))}
				w.CreateTopic("orders", 2)
				test(t, w)
			})
		})
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) config(properties ...string) *connector.Config {
	cfg := w.KafkaConfig("g")
	if w.membership == "zookeeper" {
		cfg = w.Config("g")
		properties = append(properties, "offsets.storage="+w.storage, "dual.commit.enabled=false")
	}
	for _, property := range properties {
		key, value, _ := strings.Cut(property, "=")
		w.check(cfg.Set(key, value))
	}
	return cfg
}

// join starts a member, which reads until its first error.
func (w *world) join(cfg *connector.Config) *connector.ZookeeperConsumerConnector {
	w.t.Helper()
	cfg.OnLost = func(_ context.Context, lost []stream.TopicPartition) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lost += len(lost)
	}
	c, err := connector.Create(w.t.Context(), cfg)
	w.check(err)
	w.t.Cleanup(c.Abort)
	streams, err := c.CreateMessageStreams(w.t.Context(), map[string]int{"orders": 1})
	w.check(err)
	go func() {
		for m, err := range streams["orders"][0].Messages(context.Background()) {
			w.mu.Lock()
			if err != nil {
				w.errs = append(w.errs, err)
				w.mu.Unlock()
				return
			}
			w.values = append(w.values, string(m.Value))
			w.mu.Unlock()
		}
	}()
	return c
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	w.WaitFor(what, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return done()
	})
}

// expect waits for the commits, and compares all that has been delivered.
func (w *world) expect(want ...string) {
	w.t.Helper()
	w.WaitCommitted("g", "orders")
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := slices.Sorted(slices.Values(w.values)); !slices.Equal(got, want) {
		w.t.Errorf("delivered %q, want %q; errors: %v", got, want, w.errs)
	}
}

func (w *world) expectOwners(members ...*connector.ZookeeperConsumerConnector) {
	w.t.Helper()
	w.WaitOwners("g", "orders", len(members))
	time.Sleep(time.Second) // for them to hear of it
	var ids []string
	for _, m := range members {
		ids = append(ids, m.Status().MemberID)
	}
	slices.Sort(ids)
	owners := slices.Compact(slices.Sorted(maps.Values(w.Owners("g", "orders"))))
	if got := w.Members("g"); !slices.Equal(got, ids) || !slices.Equal(owners, ids) {
		w.t.Errorf("the members are %q and the owners %q, want %q", got, owners, ids)
	}
}

func TestGroupResumesFromASetOffset(t *testing.T) {
	play(t, everySetup, func(t *testing.T, w *world) {
		w.Produce("orders", 1, "a", "b")
		if w.storage == "kafka" {
			w.SetKafkaOffset("g", "orders", 1, 1)
		} else {
			w.SetOffset("g", "orders", 1, 1)
		}
		if got := w.Offsets("g", "orders"); !maps.Equal(got, map[int32]int64{1: 1}) {
			t.Errorf("offsets = %v", got)
		}
		w.join(w.config())
		w.expect("b")
	})
}

func TestLinkFaultsStrikeOneMember(t *testing.T) {
	play(t, everySetup, func(_ *testing.T, w *world) {
		cfg := w.config()
		victim, peer := w.join(cfg), w.join(w.config())
		w.expectOwners(victim, peer)

		copied := *cfg
		w.ExpireSession(&copied)
		w.until("one lost partition", func() bool { return w.lost == 1 })
		w.expectOwners(victim, peer)

		w.CutLink(cfg)
		w.expectOwners(peer)
		w.Produce("orders", 0, "a")
		w.Produce("orders", 1, "b")
		w.expect("a", "b")
		w.RestoreLink(cfg)
		w.expectOwners(victim, peer)
	})
}

func TestFailCommitFailsOne(t *testing.T) {
	play(t, everySetup, func(t *testing.T, w *world) {
		c := w.join(w.config("auto.commit.interval.ms=3600000"))
		w.Produce("orders", 0, "a")
		time.Sleep(time.Second)
		w.FailCommit("other")
		w.FailCommit("g")
		if _, err := c.CommitOffsets(t.Context()); err == nil {
			t.Error("the commit succeeded")
		}
		_, err := c.CommitOffsets(t.Context())
		w.check(err)
		w.expect("a")
	})
}

func TestUnreadableMessages(t *testing.T) {
	for want, produce := range map[error]func(*world, *connector.Config) int64{
		stream.ErrTooLarge: func(w *world, cfg *connector.Config) int64 { return w.ProduceTooLarge(cfg, "orders", 0) },
		stream.ErrCorrupt: func(w *world, _ *connector.Config) int64 {
			w.Produce("orders", 0, "b")
			w.CorruptMessage("orders", 0, 1)
			return 1
		},
	} {
		play(t, everySetup, func(t *testing.T, w *world) {
			cfg := w.config("fetch.decompressed.max.bytes=1000")
			w.Produce("orders", 0, "a")
			offset := produce(w, cfg)
			w.join(cfg)
			w.until("an error", func() bool { return len(w.errs) > 0 })
			if err, ok := errors.AsType[*stream.Error](w.errs[0]); !ok || !errors.Is(err, want) || err.Offset != offset || len(w.values) != 1 {
				t.Errorf("after %q: %v, want %v at offset %d", w.values, w.errs[0], want, offset)
			}
		})
	}
}

// The old offset equals the new end, and must not pass for a commit.
func TestWaitCommittedSeesThroughARecreatedTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := connectortest.Start(connectortest.InMemory(), connectortest.WaitTimeout(time.Second))
		must(err)
		c.CreateTopic("orders", 1)
		c.SetOffset("g", "orders", 0, 1)
		c.RecreateTopic("orders", 2)
		c.Produce("orders", 0, "new")
		if got := c.EndOffsets("orders"); !maps.Equal(got, map[int32]int64{0: 1, 1: 0}) {
			t.Errorf("the logs end at %v", got)
		}
		c.WaitCommitted("g", "orders")
		c.SetOffset("g", "orders", 0, 1)
		c.WaitCommitted("g", "orders")
		if err := c.Close(); err == nil || strings.Count(err.Error(), "waited") != 1 {
			t.Errorf("got %v, want only the first wait to fail", err)
		}
	})
}

func TestGroupOutlastsItsCoordinator(t *testing.T) {
	play(t, underCoordinator, func(t *testing.T, w *world) {
		c := w.join(w.config())
		w.MoveCoordinator()
		w.Produce("orders", 0, "a")
		w.expect("a")
		w.check(c.Shutdown(t.Context()))
		w.ExpireOffsets("g")
		if got := w.Offsets("g", "orders"); len(got) != 0 || w.lost != 0 {
			t.Errorf("%d partitions were lost, and the offsets after expiry are %v", w.lost, got)
		}
	})
}

func TestSwitchAndRollback(t *testing.T) {
	play(t, inZooKeeper[2:], func(_ *testing.T, w *world) {
		a, b := w.join(w.config()), w.join(w.config())
		w.expectOwners(a, b)
		w.Produce("orders", 0, "a")
		w.Switch("g")
		w.expectOwners(a, b)
		w.Produce("orders", 0, "b")
		w.expect("a", "b")
		w.Rollback("g")
		w.expectOwners(a, b)
		w.Produce("orders", 0, "c")
		w.expect("a", "b", "c")
	})
}

func TestAttachRunsAProductionFile(t *testing.T) {
	play(t, underCoordinator, func(_ *testing.T, w *world) {
		cfg, err := connector.ReadConfig(strings.NewReader(`
bootstrap.servers=kafka.invalid:9093
group.id=g
auto.offset.reset=earliest
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
ssl.truststore.location=/no/such/file.pem
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";`))
		w.check(err)
		w.Attach(cfg)
		w.Produce("orders", 0, "a")
		w.join(cfg)
		w.expect("a")
		w.ExpireSession(cfg)
		w.until("the lost partitions", func() bool { return w.lost == 2 })
	})
}

func TestMessagesReadsATopicBack(t *testing.T) {
	play(t, inZooKeeper[1:3], func(t *testing.T, w *world) {
		want := []stream.Message{{Topic: "orders", Offset: 1, Value: []byte("a")}, {Topic: "orders", Partition: 1, Key: []byte("k")}}
		if w.version != "0.8.2" {
			want[0].Timestamp, want[1].Timestamp = time.UnixMilli(1), time.UnixMilli(2)
			want[1].Headers = []stream.Header{{Key: "h", Value: []byte("v")}}
		}
		w.Produce("orders", 0, "gone")
		w.ProduceMessage(want[1])
		w.ProduceMessage(want[0])
		w.TruncateBefore("orders", 0, 1)
		if got := w.Messages("orders"); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
