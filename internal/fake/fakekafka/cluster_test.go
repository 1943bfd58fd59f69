package fakekafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var first = kafka.TopicPartition{Topic: "t"}

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start gives two brokers and a topic "t" whose one partition broker 1 leads.
func start(t *testing.T) (*fakezk.Server, *fakekafka.Cluster) {
	t.Helper()
	t.Parallel()
	zk, err := fakezk.Start()
	must(t, err)
	t.Cleanup(zk.Close)
	c, err := fakekafka.Start(zk, 2)
	must(t, err)
	t.Cleanup(c.Close)
	must(t, c.CreateTopic("t", 1))
	return zk, c
}

func TestSaramaProducesAndConsumes(t *testing.T) {
	versions := []sarama.KafkaVersion{sarama.V0_8_2_0, sarama.V0_10_1_0, sarama.V1_1_0_0, sarama.DefaultVersion}
	for _, version := range versions {
		for _, codec := range []sarama.CompressionCodec{sarama.CompressionNone, sarama.CompressionGZIP} {
			t.Run(fmt.Sprint(version, codec), func(t *testing.T) {
				_, c := start(t)
				config := sarama.NewConfig()
				config.Version, config.Producer.Compression = version, codec
				config.Producer.Return.Successes, config.Producer.Flush.Messages = true, 3
				config.Producer.Flush.Frequency = config.Net.ReadTimeout
				producer, err := sarama.NewSyncProducer(c.Addrs(), config)
				must(t, err)
				defer func() { must(t, producer.Close()) }()
				var batch []*sarama.ProducerMessage
				for _, v := range []string{"a", "b", "c"} {
					batch = append(batch, &sarama.ProducerMessage{Topic: "t", Value: sarama.StringEncoder(v)})
				}
				must(t, producer.SendMessages(batch))

				consumer, err := sarama.NewConsumer(c.Addrs(), config)
				must(t, err)
				defer func() { must(t, consumer.Close()) }()
				partition, err := consumer.ConsumePartition("t", 0, 1)
				must(t, err)
				defer func() { must(t, partition.Close()) }()
				for i, want := range []string{"b", "c"} {
					if m := <-partition.Messages(); string(m.Value) != want || m.Offset != int64(i+1) || m.Key != nil {
						t.Errorf("got %+v, want %q", m, want)
					}
				}
			})
		}
	}
}

func fetch(t *testing.T, addr string, version int16, offset int64, size int32) *sarama.FetchResponseBlock {
	t.Helper()
	b := sarama.NewBroker(addr)
	must(t, b.Open(nil))
	defer func() { _ = b.Close() }()
	req := &sarama.FetchRequest{Version: version, MaxBytes: 1 << 20, MinBytes: 1, MaxWaitTime: 20000}
	req.AddBlock("t", 0, offset, size, -1)
	resp, err := b.Fetch(req)
	must(t, err)
	return resp.GetBlock("t", 0)
}

func TestFetchSizeLimits(t *testing.T) {
	_, c := start(t)
	big := strings.Repeat("x", 100)
	_, err := c.Append(first, recordstest.Values(0, big, big, big)...)
	must(t, err)
	for _, tc := range []struct {
		version int16
		size    int32
		whole   int
		cut     bool
	}{{0, 1000, 3, false}, {0, 200, 1, true}, {0, 50, 0, true}, {3, 50, 1, false}, {3, 200, 1, true}} {
		var whole int
		var cut bool
		for _, set := range fetch(t, c.Addrs()[0], tc.version, 0, tc.size).RecordsSet {
			whole += len(set.MsgSet.Messages)
			cut = cut || set.MsgSet.PartialTrailingMessage
		}
		if whole != tc.whole || cut != tc.cut {
			t.Errorf("%+v: %d whole messages, cut tail %v", tc, whole, cut)
		}
	}
}

func TestFaults(t *testing.T) {
	zk, c := start(t)
	expect := func(broker int, offset int64, want sarama.KError) {
		t.Helper()
		if got := fetch(t, c.Addrs()[broker-1], 0, offset, 1000).Err; !errors.Is(got, want) {
			t.Errorf("broker %d, offset %d: %v, want %v", broker, offset, got, want)
		}
	}
	state := func(want string) {
		t.Helper()
		if got, _ := zk.Get("/brokers/topics/t/partitions/0/state"); string(got) != `{"controller_epoch":1,`+want {
			t.Errorf("state = %s, want …%s", got, want)
		}
	}
	_, err := c.Append(first, recordstest.Values(0, "a", "b", "c", "d")...)
	must(t, err)
	must(t, c.TruncateBefore(first, 1))
	must(t, c.TruncateFrom(first, 3))
	expect(1, 0, sarama.ErrOffsetOutOfRange)
	expect(1, 2, sarama.ErrNoError)
	expect(1, 4, sarama.ErrOffsetOutOfRange)

	must(t, c.MoveLeader(first))
	expect(1, 2, sarama.ErrNotLeaderForPartition)
	state(`"leader":2,"version":1,"leader_epoch":2,"isr":[1,2]}`)
	must(t, c.StopBroker(2))
	expect(1, 2, sarama.ErrNoError)
	must(t, c.StopBroker(1))
	state(`"leader":-1,"version":1,"leader_epoch":4,"isr":[]}`)
	must(t, c.StartBroker(2))
	expect(2, 2, sarama.ErrNoError)
	if got := zk.Children(znodes.BrokersPath); !slices.Equal(got, []string{"2"}) {
		t.Errorf("registered brokers = %v", got)
	}
}

func TestTopicWrittenToZooKeeperComesToLife(t *testing.T) {
	zk, _ := start(t)
	s, err := zksession.Dial(t.Context(), zksession.Options{Connect: zk.Addr()})
	must(t, err)
	defer s.Close()
	must(t, znodes.CreateTopic(t.Context(), s, znodes.NewTopic{Name: "new", Partitions: 3, ReplicationFactor: 1}))
	addrs, err := znodes.BrokerAddrs(t.Context(), s, "PLAINTEXT")
	must(t, err)
	client := broker.NewCluster(broker.Options{}, broker.Seeds(addrs...))
	defer client.Close()
	leaders, err := client.Leaders(t.Context(), []string{"new"})
	if err != nil || len(leaders) != 3 {
		t.Fatalf("leaders = %v, %v", leaders, err)
	}
}
