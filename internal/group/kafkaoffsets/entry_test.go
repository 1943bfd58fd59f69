package kafkaoffsets_test

import (
	"context"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

var marked = kafka.Position{Offset: 8, Landmark: kafka.Landmark{HasEntry: true, Offset: 7, Checksum: 99, HasEpoch: true, LeaderEpoch: 3}}

func commitAt(t *testing.T, store group.Store, at kafka.Position) {
	t.Helper()
	for _, err := range store.Commit(t.Context(), map[*group.Claim]kafka.Position{claim(a0): at}) {
		t.Fatal(err)
	}
}

func TestLandmarkIsKeptInEveryEra(t *testing.T) {
	for _, era := range fakekafka.Eras() {
		run(t, era, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
			commitAt(t, newStore(cluster, "g"), marked)
			if got := newStore(cluster, "g").Read(t.Context(), all)[a0]; got.Position != marked {
				t.Errorf("%s: read %+v", era, got)
			}
			// Brokers keep this text, so every later release must go on reading it.
			want := fakekafka.Offset{Offset: 8, LeaderEpoch: -1, Metadata: ";zkconsumer:at=" + marked.Landmark.Encode()}
			if era == fakekafka.Kafka39 {
				want.LeaderEpoch = 3
			}
			if got := fake.Offsets("g")[a0]; got != want {
				t.Errorf("%s: stored %+v, want %+v", era, got, want)
			}
		})
	}
}

func TestWhatOthersHaveStored(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, _ *fakekafka.Cluster, cluster *broker.Cluster) {
		for stored, want := range map[broker.GroupOffset]kafkaoffsets.Entry{
			{LeaderEpoch: -1, Metadata: "zkconsumer:baseline=12"}: {Metadata: "zkconsumer:baseline=12"},
			{LeaderEpoch: -1, Metadata: kafkaoffsets.Seal}:        {Metadata: kafkaoffsets.Seal},
			{LeaderEpoch: 4, Metadata: "Java's"}:                  {Metadata: "Java's", Landmark: kafka.Landmark{HasEpoch: true, LeaderEpoch: 4}},
			{LeaderEpoch: -1, Metadata: "later;zkconsumer:at=Ag"}: {Metadata: "later"},
		} {
			check(t, cluster.OnCoordinator(t.Context(), "g", func(conn *broker.Conn) error {
				_, err := conn.CommitGroupOffsets(broker.Outsider("g"), map[kafka.TopicPartition]broker.GroupOffset{a0: stored}, 0)
				return err
			}))
			if got, err := kafkaoffsets.Inspect(t.Context(), cluster, "g", all); err != nil || len(got) != 1 || got[a0] != want {
				t.Errorf("%+v reads as %+v, %v", stored, got, err)
			}
		}
	})
}

func TestOffsetIsStoredWhereALandmarkDoesNotFit(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		fake.Inject(fakekafka.Fault{Keys: commits, Err: kerr.OffsetMetadataTooLarge, When: func(req kmsg.Request) bool {
			commit, _ := req.(*kmsg.OffsetCommitRequest)
			return len(*commit.Topics[0].Partitions[0].Metadata) > 10
		}})
		store := newStore(cluster, "g")
		commitAt(t, store, marked)
		expect(t, store, offsets{a0: 8})
	})
}

func TestExpiredOffsetHasVanished(t *testing.T) {
	run(t, fakekafka.Kafka11, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		writer, reader := newStore(cluster, "g"), newStore(cluster, "g")
		commit(t, writer, offsets{a0: 5})
		expect(t, reader, offsets{a0: 5})
		if got := reader.Read(t.Context(), all)[a1]; got != (group.Stored{}) {
			t.Errorf("a partition that never had an offset has %+v", got)
		}
		fake.ExpireOffsets("g")
		for _, store := range []group.Store{writer, reader} {
			if got := store.Read(t.Context(), all); !got[a0].Vanished || !got[a1].Vanished {
				t.Errorf("got %+v", got)
			}
		}
	})
}

func TestOffsetsOfADesertedGroupGetTheirOwnRetention(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		var own atomic.Bool
		fake.Intercept(func(_ context.Context, req fakekafka.Request) (kmsg.Response, error) {
			if commit, ok := req.Body.(*kmsg.OffsetCommitRequest); ok {
				own.Store(commit.Version < 5 && commit.RetentionTimeMillis > 0)
			}
			return nil, nil //nolint:nilnil // lets the request pass
		})
		store := newStore(cluster, "g")
		if commitAt(t, store, marked); own.Load() {
			t.Error("the broker's retention is overridden for a group that never had members")
		}
		joined, err := cluster.JoinGroup(t.Context(), broker.JoinRequest{
			GroupMember: broker.GroupMember{Group: "g", InstanceID: "x"}, SessionTimeout: time.Minute, RebalanceTimeout: time.Minute,
			ProtocolType: "consumer", Protocols: []broker.GroupProtocol{{Name: "range"}},
		})
		check(t, err)
		check(t, cluster.LeaveGroup(t.Context(), "g", joined.MemberID))
		time.Sleep(time.Minute)
		if commitAt(t, store, marked); !own.Swap(false) {
			t.Error("a member's commit will expire with the group")
		}
		check(t, kafkaoffsets.Replace(t.Context(), cluster, "g", map[kafka.TopicPartition]kafkaoffsets.Entry{a0: {Offset: 1}}, func() error { return nil })[a0])
		if !own.Load() {
			t.Error("a migration's copy will expire with the group")
		}
	})
}

func TestTimeoutBoundsSilenceAndNotWork(t *testing.T) {
	run(t, fakekafka.Kafka39, func(t *testing.T, fake *fakekafka.Cluster, cluster *broker.Cluster) {
		topic := strings.Repeat("x", 249)
		check(t, fake.CreateTopic(topic, 9000))
		fake.Intercept(func(context.Context, fakekafka.Request) (kmsg.Response, error) {
			time.Sleep(time.Second)
			return nil, nil //nolint:nilnil // lets the request pass
		})
		_, err := cluster.Coordinator(t.Context(), broker.Group, "g")
		check(t, err)
		check(t, cluster.OnCoordinator(t.Context(), "g", func(*broker.Conn) error { return nil })) // connects
		store := kafkaoffsets.NewOutsideStore(cluster, kafkaoffsets.Options{GroupID: "g", Timeout: 3 * time.Second}, nil)
		want := offsets{}
		for p := range int32(9000) {
			want[kafka.TopicPartition{Topic: topic, Partition: p}] = int64(p)
		}
		commit(t, store, want)
		if got, err := group.Offsets(store.Read(t.Context(), kafka.Sorted(want))); err != nil || !maps.Equal(got, want) {
			t.Errorf("read %d offsets, %v", len(got), err)
		}
	})
}
