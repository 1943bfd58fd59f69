package coordinator

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

type offsets = map[kafka.TopicPartition]int64

func (r rig) lookingCreatesNothing(t *testing.T) {
	before, err := r.cluster.Topics(r.ctx)
	check(t, err)
	if ids, err := r.cluster.Partitions(r.ctx, "missing"); err != nil || len(ids) > 0 {
		t.Errorf("partitions %v, %v", ids, err)
	}
	if got, err := kafkaoffsets.ReadAll(r.ctx, r.cluster, "g"); err != nil || len(got) > 0 {
		t.Errorf("offsets %v, %v", got, err)
	}
	if d, err := kafkamember.Describe(r.ctx, r.cluster, "g"); err != nil || d.State != kafkamember.Dead {
		t.Errorf("group %+v, %v", d, err)
	}
	own := r.real.NewTopic(t, 1) // once this exists, so does anything asked for earlier
	if topics, err := r.cluster.Topics(r.ctx); err != nil || !slices.Equal(topics, slices.Sorted(slices.Values(append(before, own)))) {
		t.Errorf("topics %v, %v; want only %v and %s", topics, err, before, own)
	}
}

func (r rig) logOffsets(t *testing.T) {
	tp := kafka.TopicPartition{Topic: r.real.NewTopic(t, 1)}
	config, addrs, err := r.cluster.SaramaConfig(r.ctx)
	check(t, err)
	producer, err := sarama.NewSyncProducer(addrs, config)
	check(t, err)
	defer producer.Close()
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	for i := range 3 {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{
			Topic: tp.Topic, Value: sarama.StringEncoder("x"), Timestamp: start.Add(time.Duration(i) * time.Second),
		})
		check(t, err)
	}
	middle, future := start.UnixMilli()+500, start.Add(2*time.Hour).UnixMilli()
	want := map[int64]broker.Found{kafka.Earliest: {}, kafka.Latest: {Offset: 3}, middle: {Offset: 1}, future: {Offset: 3}}
	if !r.real.Version.AtLeast(realcluster.Kafka010) {
		want[middle], want[future] = broker.Found{Coarse: true}, broker.Found{Offset: 3, Coarse: true}
	}
	for at := range want {
		found, err := r.cluster.FindOffsets(r.ctx, []kafka.TopicPartition{tp}, at, broker.ReadCommitted)
		if err != nil || found[tp] != want[at] {
			t.Errorf("at %d: got %v, %v; want %v", at, found, err, want[at])
		}
	}
}

func (r rig) groupOffsets(t *testing.T) {
	topic, groupID := r.real.NewTopic(t, 2), realcluster.Name(t)
	both := []kafka.TopicPartition{{Topic: topic}, {Topic: topic, Partition: 1}}
	store := kafkaoffsets.NewOutsideStore(r.cluster, kafkaoffsets.Options{GroupID: groupID}, nil)
	if got, err := group.Offsets(store.Read(r.ctx, both)); err != nil || len(got) > 0 {
		t.Errorf("a new group has %v, %v", got, err)
	}
	want := offsets{both[1]: 7}
	check(t, kafkaoffsets.Write(r.ctx, r.cluster, groupID, want)[both[1]])
	if got, err := group.Offsets(store.Read(r.ctx, both)); err != nil || !maps.Equal(got, want) {
		t.Errorf("a member reads %v, %v", got, err)
	}
	if got, err := kafkaoffsets.ReadAll(r.ctx, r.cluster, groupID); err != nil || !maps.Equal(got, want) {
		t.Errorf("a tool reads %v, %v", got, err)
	}
}

// resumeAcrossStores moves a group from ZooKeeper to the coordinator and back,
// as far as the release allows. Each stage must go on where the last one stopped.
func (r rig) resumeAcrossStores(t *testing.T) {
	var there, back []string
	if connect := r.real.Connect(); connect != "" {
		zooKeeper := "zookeeper.connect=" + connect
		dual := zooKeeper + " offsets.storage=kafka"
		there, back = []string{zooKeeper, dual, dual + " dual.commit.enabled=false"}, []string{dual, zooKeeper}
	}
	if r.real.Version != realcluster.Kafka08 {
		coordinator := "bootstrap.servers=" + r.real.Bootstrap()
		there = append(there, coordinator, coordinator)
	}
	topic := r.real.NewTopic(t, 1)
	for _, stage := range slices.Concat(there, back) {
		want := r.real.Fill(t, topic, 0, 1)[0]
		if got := r.readOne(t, topic, stage); got != want {
			t.Fatalf("with %s: resumed at %d, want %d", stage, got, want)
		}
	}
}

// readOne reads and commits one message in the group named after topic.
func (r rig) readOne(t *testing.T, topic, properties string) int64 {
	cfg := connector.NewConfig("", topic)
	for property := range strings.FieldsSeq(properties + " auto.offset.reset=smallest") {
		key, value, _ := strings.Cut(property, "=")
		check(t, cfg.Set(key, value))
	}
	c, err := connector.Create(r.ctx, cfg)
	check(t, err)
	defer c.Abort()
	streams, err := c.CreateMessageStreams(r.ctx, map[string]int{topic: 1})
	check(t, err)
	m, err := streams[topic][0].Next(r.ctx)
	check(t, err)
	check(t, m.Ack())
	check(t, c.Shutdown(r.ctx))
	return m.Offset
}
