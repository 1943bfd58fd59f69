package zkoffsets_test

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

type job struct {
	*zkoffsets.Group
	t       *testing.T
	cluster *connectortest.Cluster
	cfg     *connector.Config
}

func withJob(t *testing.T, test func(*testing.T, job)) {
	synctest.Test(t, func(t *testing.T) {
		j := job{t: t, cluster: connectortest.New(t, connectortest.InMemory())}
		j.cluster.CreateTopic("t", 2)
		j.cfg = j.cluster.Config("g")
		var err error
		j.Group, err = zkoffsets.Open(t.Context(), j.cfg)
		j.check(err)
		defer j.Close()
		test(t, j)
	})
}

func (j job) check(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

func (j job) want(want stream.Offsets, wantErr error, topics ...string) {
	j.t.Helper()
	if got, err := j.Read(j.t.Context(), topics...); !maps.Equal(got, want) || !errors.Is(err, wantErr) {
		j.t.Fatalf("read %v, %v; want %v, %v", got, err, want, wantErr)
	}
}

func (j job) startMember() (*connector.ZookeeperConsumerConnector, *stream.KafkaStream) {
	c, err := connector.Create(j.t.Context(), j.cluster.Config("g"))
	j.check(err)
	j.t.Cleanup(c.Abort)
	streams, err := c.CreateMessageStreams(j.t.Context(), map[string]int{"t": 1})
	j.check(err)
	return c, streams["t"][0]
}

func tp(topic string, partition int32) stream.TopicPartition {
	return stream.TopicPartition{Topic: topic, Partition: partition}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestMemberGoesOnWhereTheJobStoppedAndIsNotDisturbed(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		j.cluster.Produce("t", 0, "a", "b", "c")
		j.want(nil, nil)
		j.check(j.Write(t.Context(), stream.Offsets{tp("t", 0): 2, tp("other", 5): 9}))
		j.want(stream.Offsets{tp("t", 0): 2}, nil, "t", "unknown")

		c, s := j.startMember()
		if m, err := s.Next(t.Context()); err != nil || m.Offset != 2 {
			t.Fatalf("the member began at %d, %v", m.Offset, err)
		}
		if err := j.Write(t.Context(), stream.Offsets{tp("other", 5): 0}); !errors.Is(err, zkoffsets.ErrActive) {
			t.Fatalf("a write beside a live member returned %v", err)
		}
		j.want(stream.Offsets{tp("other", 5): 9}, nil, "other")
		c.Abort()
		j.check(j.Write(t.Context(), stream.Offsets{tp("other", 5): 0}))
		j.want(stream.Offsets{tp("other", 5): 0}, nil, "other")
	})
}

func TestWritersOfDifferentPartitionsShareANewGroup(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		want := stream.Offsets{}
		var writers sync.WaitGroup
		for p := range int32(20) {
			want[tp("t", p)] = int64(p)
			writers.Go(func() {
				if err := j.Write(t.Context(), stream.Offsets{tp("t", p): int64(p)}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		j.want(want, nil)
	})
}

func TestGroupOutlivesItsSessionUntilClose(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		j.cluster.ExpireSession(j.cfg)
		j.check(j.Write(t.Context(), stream.Offsets{tp("t", 0): 1}))
		j.cluster.CutLink(j.cfg)
		wantText(t, j.Write(t.Context(), stream.Offsets{tp("t", 0): 2}), "connect to ZooKeeper")
		j.cluster.RestoreLink(j.cfg)
		j.want(stream.Offsets{tp("t", 0): 1}, nil)
		j.Close()
		j.want(nil, stream.ErrClosed)
	})
}

func TestOffsetsOfAnEarlierTopicAreNotPassedOff(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		j.check(j.Write(t.Context(), stream.Offsets{tp("t", 0): 100}))
		j.cluster.RecreateTopic("t", 2)
		j.want(stream.Offsets{tp("t", 0): 0}, zkoffsets.ErrTopicRecreated)
		j.check(j.Write(t.Context(), stream.Offsets{tp("t", 0): 3}))
		j.want(stream.Offsets{tp("t", 0): 3}, nil)
	})
}

func TestSwitchedGroupIsRefused(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		j.startMember()
		j.cluster.Switch("g")
		_, err := j.Read(t.Context())
		wantText(t, err, "switched")
		wantText(t, j.Write(t.Context(), stream.Offsets{tp("t", 0): 1}), "switched")
	})
}

func TestBadInput(t *testing.T) {
	withJob(t, func(t *testing.T, j job) {
		wantText(t, j.Write(t.Context(), stream.Offsets{tp("t", 0): 1, tp("t", 1): -1}), "negative")
		wantText(t, j.Write(t.Context(), stream.Offsets{tp("t", -1): 1}), "negative")
		wantText(t, j.Write(t.Context(), stream.Offsets{tp("a/b", 0): 1}), "not a topic name")
		_, err := j.Read(t.Context(), "")
		wantText(t, err, "not a topic name")
		j.want(nil, nil)

		inKafka, misspelt := j.cluster.Config("g"), j.cluster.Config("g")
		j.check(inKafka.Set("offsets.storage", "kafka"))
		j.check(misspelt.Set("zookeeper.connect", j.cluster.ZooKeeperAddr()+"/kafak"))
		for cfg, text := range map[*connector.Config]string{
			nil: "nil", j.cluster.Config(""): "group.id", inKafka: "in Kafka", j.cluster.KafkaConfig("g"): "in Kafka", misspelt: "chroot /kafak",
		} {
			_, err := zkoffsets.Open(t.Context(), cfg)
			wantText(t, err, text)
		}
	})
}
