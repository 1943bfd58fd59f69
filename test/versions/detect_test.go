package versions

import (
	"regexp"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func init() {
	on("detection", testDetection, withZooKeeper...)
	on("time without timestamps", testTimeWithoutTimestamps, withZooKeeper...)
}

// unparsed matches what brokers log about a request that they cannot read.
var unparsed = regexp.MustCompile(`.*(Wrong request type|Processor got uncaught exception|InvalidRequestException).*`)

func testDetection(t *testing.T, c *realcluster.Cluster) {
	release := c.Version
	if release == realcluster.Kafka081 {
		release = realcluster.Kafka08 // they cannot be told apart
	}
	want, err := broker.ParseVersion(string(release))
	rig.Check(t, err)
	pins := []string{"auto"}
	if !c.Version.AtLeast(realcluster.Kafka0100) {
		pins = append(pins, "3.9") // a mistake that must do no harm
	}
	for _, pin := range pins {
		cluster := broker.NewCluster(broker.Options{Version: pin}, broker.Seeds(c.Addrs()...))
		t.Cleanup(cluster.Close)
		conn, got, err := cluster.Dial(t.Context(), c.Addrs()[0])
		rig.Check(t, err)
		conn.Close()
		for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.Metadata, kmsg.ListOffsets, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.JoinGroup} {
			gotMax, gotAny := got.Max(key.Int16())
			wantMax, wantAny := want.Max(key.Int16())
			// A broker that lists its versions may have more than the table of releases knows.
			if gotMax < wantMax || gotMax > wantMax && !c.Version.AtLeast(realcluster.Kafka0100) || gotAny != wantAny {
				t.Errorf("%s: %s is at %d (%t), want %d (%t)", pin, key.Name(), gotMax, gotAny, wantMax, wantAny)
			}
		}
		_, err = cluster.MayKnowGroup(t.Context(), "g")
		rig.Check(t, err)
	}
	if line := unparsed.FindString(c.Brokers[0].Log()); line != "" {
		t.Errorf("the broker logged %s", line)
	}
}

// A producer of the 0.8 protocol gives its messages no timestamp.
func testTimeWithoutTimestamps(t *testing.T, c *realcluster.Cluster) {
	tp := kafka.TopicPartition{Topic: c.NewTopic(t, 1)}
	old := broker.NewCluster(broker.Options{Version: "0.8.2"}, broker.Seeds(c.Addrs()...))
	t.Cleanup(old.Close)
	config, addrs, err := old.SaramaConfig(t.Context())
	rig.Check(t, err)
	producer, err := sarama.NewSyncProducer(addrs, config)
	rig.Check(t, err)
	defer producer.Close()
	for range 10 {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: tp.Topic, Value: sarama.StringEncoder("x")})
		rig.Check(t, err)
	}
	cluster := broker.NewCluster(broker.Options{}, broker.Seeds(c.Addrs()...))
	t.Cleanup(cluster.Close)
	found, err := cluster.FindOffsets(t.Context(), []kafka.TopicPartition{tp}, time.Now().Add(-time.Hour).UnixMilli(), broker.ReadUncommitted)
	if got, want := found[tp], (broker.Found{Offset: 0, Coarse: true}); err != nil || got != want {
		t.Errorf("an hour ago: got %+v, %v; want %+v", got, err, want)
	}
}
