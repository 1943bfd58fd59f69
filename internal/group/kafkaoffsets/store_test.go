package kafkaoffsets_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type offsets = map[kafka.TopicPartition]int64

var (
	a0, a1, a2 = partition(0), partition(1), partition(2)
	all        = []kafka.TopicPartition{a0, a1, a2}
	commits    = []kmsg.Key{kmsg.OffsetCommit}
	fetches    = []kmsg.Key{kmsg.OffsetFetch}
)

func partition(p int32) kafka.TopicPartition { return kafka.TopicPartition{Topic: "a", Partition: p} }

// run gives test three brokers with the topic "a" of four partitions, in virtual time.
func run(t *testing.T, era fakekafka.Era, test func(*testing.T, *fakekafka.Cluster, *broker.Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		fake, err := fakekafka.StartWith(nil, fakekafka.Options{Brokers: 3, Era: era, Listen: network.Listen})
		check(t, err)
		defer fake.Close()
		check(t, fake.CreateTopic("a", 4))
		cluster := broker.NewCluster(broker.Options{Dial: network.Dial}, broker.Seeds(fake.Addrs()...))
		defer cluster.Close()
		test(t, fake, cluster)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(cluster *broker.Cluster, groupID string) *kafkaoffsets.OutsideStore {
	return kafkaoffsets.NewOutsideStore(cluster, kafkaoffsets.Options{GroupID: groupID, Retries: 3, Backoff: time.Millisecond}, nil)
}

func claim(tp kafka.TopicPartition) *group.Claim {
	lease := group.NewLease()
	lease.Renew(time.Now().Add(time.Hour))
	return group.NewClaim(lease, tp, 0)
}

func commit(t *testing.T, store group.Store, want offsets) {
	t.Helper()
	byClaim := map[*group.Claim]kafka.Position{}
	for tp, offset := range want {
		byClaim[claim(tp)] = kafka.Position{Offset: offset}
	}
	for c, err := range store.Commit(t.Context(), byClaim) {
		t.Fatalf("commit %s: %v", c.TopicPartition, err)
	}
}

func expect(t *testing.T, store group.Store, want offsets) {
	t.Helper()
	if got, err := group.Offsets(store.Read(t.Context(), all)); err != nil || !maps.Equal(got, want) {
		t.Fatalf("read %v, %v; want %v", got, err, want)
	}
}

func TestRoundTripInEachVersion(t *testing.T) {
	for _, era := range fakekafka.Eras() {
		run(t, era, func(t *testing.T, _ *fakekafka.Cluster, cluster *broker.Cluster) {
			store := newStore(cluster, "g")
			commit(t, store, offsets{a0: 0, a2: 7})
			expect(t, store, offsets{a0: 0, a2: 7})
		})
	}
}

func TestNothingIsSentWithoutOwnership(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, _ *fakekafka.Cluster, cluster *broker.Cluster) {
		store := newStore(cluster, "g")
		good, lost, lapsed := claim(a0), claim(a1), group.NewClaim(group.NewLease(), a2, 0)
		lost.Lose()
		failed := store.Commit(t.Context(), map[*group.Claim]kafka.Position{good: {Offset: 1}, lost: {Offset: 2}, lapsed: {Offset: 3}})
		if len(failed) != 2 || !errors.Is(failed[lost], group.ErrNotOwner) || !errors.Is(failed[lapsed], kafkaoffsets.ErrLeaseLapsed) || lapsed.Lost() {
			t.Errorf("got %v", failed)
		}
		expect(t, store, offsets{a0: 1})
	})
}

func TestClaimLostBetweenAttemptsIsNotSentAgain(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		store, c := newStore(cluster, "g"), claim(a0)
		fake.Inject(fakekafka.Fault{Keys: commits, Err: kerr.NotCoordinator, When: func(kmsg.Request) bool { c.Lose(); return true }})
		if failed := store.Commit(t.Context(), map[*group.Claim]kafka.Position{c: {Offset: 1}}); !errors.Is(failed[c], group.ErrNotOwner) {
			t.Errorf("got %v, want ErrNotOwner", failed)
		}
		expect(t, store, offsets{})
	})
}

func TestFollowsTheCoordinator(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		store := newStore(cluster, "g")
		for offset := range int64(3) {
			check(t, fake.MoveCoordinator(0))
			fake.Inject(fakekafka.Fault{Keys: commits, Err: kerr.CoordinatorLoadInProgress, Count: 1})
			commit(t, store, offsets{a0: offset})
			fake.Inject(fakekafka.Fault{Keys: fetches, Err: kerr.CoordinatorLoadInProgress, Count: 2})
			expect(t, store, offsets{a0: offset})
		}
	})
}

func TestEveryFailureIsReturned(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		store := newStore(cluster, "g")
		fake.Inject(fakekafka.Fault{Keys: commits, Topic: "a", Partitions: []int32{1}, Err: kerr.OffsetMetadataTooLarge})
		fake.Inject(fakekafka.Fault{Keys: commits, Topic: "a", Partitions: []int32{2}, Err: kerr.CoordinatorLoadInProgress})
		requests := fake.Inject(fakekafka.Fault{Keys: commits})
		good, refused, stuck, negative := claim(a0), claim(a1), claim(a2), claim(partition(3))
		failed := store.Commit(t.Context(), map[*group.Claim]kafka.Position{good: {Offset: 1}, refused: {Offset: 2}, stuck: {Offset: 3}, negative: {Offset: -1}})
		if failed[good] != nil || failed[negative] == nil || !errors.Is(failed[refused], kafka.OffsetMetadataTooLarge) ||
			!errors.Is(failed[stuck], kafka.CoordinatorLoadInProgress) {
			t.Errorf("got %v", failed)
		}
		if requests.Hits() != 4 {
			t.Errorf("%d requests, want one and three retries", requests.Hits())
		}

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if failed := store.Commit(ctx, map[*group.Claim]kafka.Position{good: {Offset: 9}}); !errors.Is(failed[good], context.Canceled) {
			t.Errorf("got %v, want context.Canceled", failed)
		}
		expect(t, store, offsets{a0: 1})
	})
}

func TestUnreadOffsetIsNotReportedAbsent(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		store := newStore(cluster, "g")
		commit(t, store, offsets{a0: 1, a1: 2})
		unknown := fakekafka.Fault{Keys: fetches, Topic: "a", Partitions: []int32{1}, Err: kerr.UnknownTopicOrPartition, Count: 2}
		fake.Inject(unknown)
		expect(t, store, offsets{a0: 1, a1: 2})
		unknown.Count = 0
		fake.Inject(unknown)
		if got, err := group.Offsets(store.Read(t.Context(), all)); err == nil || !maps.Equal(got, offsets{a0: 1}) {
			t.Errorf("got %v, %v; want a-0 beside an error", got, err)
		}
	})
}

func TestToolsReadAndWriteManyOffsets(t *testing.T) {
	for _, era := range fakekafka.Eras() {
		run(t, era, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
			check(t, fake.GrowTopic("a", 2500))
			lookups := fake.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}})
			if got, err := kafkaoffsets.ReadAll(t.Context(), cluster, "g"); err != nil || len(got) > 0 || lookups.Hits() > 0 {
				t.Errorf("%q: a new cluster gave %v, %v after %d coordinator lookups", era, got, err, lookups.Hits())
			}
			want := offsets{}
			for p := range int32(2400) {
				want[partition(p)] = int64(p)
			}
			if failed := kafkaoffsets.Write(t.Context(), cluster, "g", want); len(failed) > 0 {
				t.Fatalf("%q: %d offsets failed, such as: %v", era, len(failed), slices.Collect(maps.Values(failed))[0])
			}
			if got, err := kafkaoffsets.ReadAll(t.Context(), cluster, "g"); err != nil || !maps.Equal(got, want) {
				t.Errorf("%q: read %d offsets, %v", era, len(got), err)
			}
			if got, err := kafkaoffsets.Read(t.Context(), cluster, "g", all[2:]); err != nil || !maps.Equal(got, offsets{a2: 2}) {
				t.Errorf("%q: read %v, %v", era, got, err)
			}
		})
	}
}

// Two groups on one cluster stand in for the two stores.
func TestDual(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		dual := kafkaoffsets.Dual{Kafka: newStore(cluster, "first"), ZooKeeper: newStore(cluster, "second")}
		refuse := func(keys []kmsg.Key, groupID string, p int32) {
			fake.Inject(fakekafka.Fault{Keys: keys, Group: groupID, Topic: "a", Partitions: []int32{p}, Err: kerr.TopicAuthorizationFailed, Count: 1})
		}
		commit(t, dual.Kafka, offsets{a0: 10, a1: 20})
		commit(t, dual.ZooKeeper, offsets{a0: 15, a1: 5, a2: 30})
		expect(t, dual, offsets{a0: 15, a1: 20, a2: 30})

		refuse(fetches, "first", 1)
		if got, err := group.Offsets(dual.Read(t.Context(), all)); err == nil || !maps.Equal(got, offsets{a0: 15, a2: 30}) {
			t.Errorf("got %v, %v; want only the partitions that both stores could read", got, err)
		}

		refuse(commits, "first", 1)
		refuse(commits, "second", 2)
		c0, c1, c2 := claim(a0), claim(a1), claim(a2)
		if failed := dual.Commit(t.Context(), map[*group.Claim]kafka.Position{c0: {Offset: 1}, c1: {Offset: 2}, c2: {Offset: 3}}); failed[c0] != nil || failed[c1] == nil || failed[c2] == nil {
			t.Errorf("got %v, want a-1 and a-2 to fail", failed)
		}
		expect(t, dual.ZooKeeper, offsets{a0: 1, a1: 5, a2: 30})
		expect(t, dual, offsets{a0: 1, a1: 20, a2: 30})
	})
}
