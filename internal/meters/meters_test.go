package meters

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	metrics "github.com/rcrowley/go-metrics"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

var orders0, orders1 = kafka.TopicPartition{Topic: "orders"}, kafka.TopicPartition{Topic: "orders", Partition: 1}

func open(t *testing.T, opts Options) *Set {
	t.Helper()
	opts.ClientID, opts.GroupID = "c", "g"
	s, err := Open(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// oddStore refuses the partitions with odd numbers.
type oddStore struct{ group.Store }

func (oddStore) Commit(_ context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	failed := map[*group.Claim]error{}
	for claim := range offsets {
		if claim.Partition%2 == 1 {
			failed[claim] = group.ErrNotOwner
		}
	}
	return failed
}

// exercise touches every metric.
func exercise(s *Set) {
	s.AddPartition(orders0, func() Progress { return Progress{End: 100, Fetched: 90, Done: 60} })
	s.AddPartition(orders1, func() Progress { return Progress{End: -1} })
	s.AddQueue("orders", "g_m-0", func() int { return 2 })
	s.Delivered("orders", 5)
	s.Delivered("logs", 2)
	s.Fetched("orders", 300)
	s.Response(feed.Response{Broker: "b1:9092", Bytes: 400, Elapsed: 3 * time.Millisecond})
	s.Rebalanced(time.Second)
	s.Refused(3)
	s.Expired()
	offsets := map[*group.Claim]kafka.Position{{TopicPartition: orders0}: {Offset: 1}, {TopicPartition: orders1}: {Offset: 1}}
	s.CountZooKeeperCommits(oddStore{}).Commit(context.Background(), offsets)
	for range 2 {
		s.CountKafkaCommits(oddStore{}).Commit(context.Background(), offsets)
	}
}

// readings returns each gauge's value and the count of everything else.
func readings(r metrics.Registry) map[string]int64 {
	values := map[string]int64{}
	r.Each(func(name string, metric any) {
		switch m := metric.(type) {
		case interface{ Count() int64 }:
			values[name] = m.Count()
		case metrics.Gauge:
			values[name] = m.Value()
		case metrics.GaugeFloat64:
			values[name] = int64(m.Value())
		}
	})
	return values
}

func TestNamesAndValues(t *testing.T) {
	const (
		connector = "kafka.consumer:type=ZookeeperConsumerConnector,name="
		topic     = "kafka.consumer:type=ConsumerTopicMetrics,name="
		fetch     = "kafka.consumer:type=FetchRequestAndResponseMetrics,name="
		broker    = ",clientId=c,brokerHost=b1,brokerPort=9092"
	)
	r := metrics.NewRegistry()
	s := open(t, Options{Registry: r})
	exercise(s)
	got := readings(r)
	for name, want := range map[string]int64{
		connector + "ZooKeeperCommitsPerSec,clientId=c":                                            1,
		connector + "KafkaCommitsPerSec,clientId=c":                                                2,
		connector + "RefusedCommitsPerSec,clientId=c":                                              3,
		connector + "SessionExpiriesPerSec,clientId=c":                                             1,
		connector + "RebalanceRateAndTime,clientId=c":                                              1,
		connector + "OwnedPartitionsCount,clientId=c,groupId=g":                                    2,
		connector + "OwnedPartitionsCount,clientId=c,groupId=g,topic=logs":                         0,
		connector + "FetchQueueSize,clientId=c,topic=orders,threadId=g_m-0":                        2,
		connector + "PartitionLag,clientId=c,topic=orders,partition=0":                             40,
		connector + "PartitionLag,clientId=c,topic=orders,partition=1":                             -1,
		topic + "MessagesPerSec,clientId=c":                                                        7,
		topic + "MessagesPerSec,clientId=c,topic=orders":                                           5,
		topic + "BytesPerSec,clientId=c,topic=orders":                                              300,
		fetch + "FetchRequestRateAndTimeMs,clientId=c":                                             1,
		fetch + "FetchResponseSize" + broker:                                                       1,
		"kafka.consumer:type=ConsumerFetcherManager,name=MaxLag,clientId=c":                        10,
		"kafka.server:type=FetcherStats,name=BytesPerSec" + broker:                                 400,
		"kafka.server:type=FetcherStats,name=RequestsPerSec" + broker:                              1,
		"kafka.server:type=FetcherLagMetrics,name=ConsumerLag,clientId=c,topic=orders,partition=0": 10,
	} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s = %d (present: %v), want %d", name, value, ok, want)
		}
	}

	doc, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for key := range got {
		if name, ok := ParseName(key); !ok || !strings.Contains(string(doc), "| "+name.Type+" | "+name.Name+" |") {
			t.Errorf("%s is not documented", key)
		}
	}

	s.RemovePartition(orders0)
	s.RemoveQueues()
	after := readings(r)
	if len(after) != len(got)-3 || after[connector+"OwnedPartitionsCount,clientId=c,groupId=g"] != 1 {
		t.Errorf("after removing a partition and a queue: %v", after)
	}
}

func TestNameRoundTrip(t *testing.T) {
	want := Name{FetcherBytes, []Tag{{TagClient, "a,b=c%2C+d"}, {TagBrokerHost, "::1"}}}
	if got, ok := ParseName(want.String()); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if name, ok := ParseName("requests-in-flight"); ok {
		t.Errorf("a foreign name parsed as %v", name)
	}
}

func TestNothingIsMeasuredUnlessAsked(t *testing.T) {
	s := open(t, Options{})
	if s != nil {
		t.Fatal("got a Set without a registry or a reporter")
	}
	exercise(s)
	s.RemovePartition(orders0)
	s.RemoveQueues()
}

func TestSharedRegistry(t *testing.T) {
	r := metrics.NewRegistry()
	metrics.NewRegisteredCounter("the application's", r)
	first, second := open(t, Options{Registry: r}), open(t, Options{Registry: r})
	var wg sync.WaitGroup
	wg.Go(func() { exercise(first) })
	wg.Go(func() { exercise(second) })
	wg.Go(func() { readings(r) })
	wg.Go(first.Close)
	wg.Wait()

	second.Delivered("orders", 1)
	got := readings(r)
	if n := got["kafka.consumer:type=ConsumerTopicMetrics,name=MessagesPerSec,clientId=c,connector=2"]; n != 8 {
		t.Errorf("the second connector counted %d messages, want 8", n)
	}
	second.Close()
	exercise(second)
	if left := readings(r); len(left) != 1 {
		t.Errorf("left after Close: %v", left)
	}
}

func TestSumsCoverMoreThanTheSample(t *testing.T) {
	s := open(t, Options{Registry: metrics.NewRegistry()})
	for range 3000 {
		s.Response(feed.Response{Broker: "b1:1", Bytes: 2, Elapsed: 3})
	}
	if size, took := s.allFetches.size.Sum(), s.allFetches.time.Sum(); size != 6000 || took != 9000 {
		t.Errorf("got %d bytes in %d ns", size, took)
	}
}

func TestCSVAppendsAcrossRuns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for range 2 {
		s := open(t, Options{CSVDir: dir, CSVInterval: time.Hour, Problems: problem.NewBoard(func(p problem.Problem) { t.Error(p.Err) })})
		exercise(s)
		s.AddQueue(`../.*|`+strings.Repeat("x", 300), "0", func() int { return 0 })
		s.Close()
	}
	for file, want := range map[string]string{
		"ConsumerTopicMetrics.MessagesPerSec,clientId=c,topic=orders.csv": `^# time,count,1 min rate,mean rate,5 min rate,15 min rate\n(\d+,5(,[\d.]+){4}\n){2}$`,
		"ConsumerFetcherManager.MaxLag,clientId=c.csv":                    `^# time,value\n(\d+,10\n){2}$`,
		"ZookeeperConsumerConnector.RebalanceRateAndTime,clientId=c.csv":  `^# time,min,max,mean,median,stddev,95%,99%,99.9%\n(\d+(,1000){4},0(,1000){3}\n){2}$`,
	} {
		if got, err := os.ReadFile(filepath.Join(dir, file)); err != nil || !regexp.MustCompile(want).Match(got) {
			t.Errorf("%s: got %q, %v", file, got, err)
		}
	}
}

func TestCSVFailureIsReportedOnce(t *testing.T) {
	dir := t.TempDir()
	blocked := filepath.Join(dir, "ConsumerFetcherManager.MaxLag,clientId=c.csv")
	if err := os.Mkdir(blocked, 0o700); err != nil {
		t.Fatal(err)
	}
	reports := make(chan error, 100)
	s := open(t, Options{CSVDir: dir, CSVInterval: 10 * time.Millisecond, Problems: problem.NewBoard(func(p problem.Problem) { reports <- p.Err })})
	if err := <-reports; !strings.Contains(err.Error(), blocked) {
		t.Errorf("got %v", err)
	}
	s.Close()
	if len(reports) > 0 {
		t.Errorf("reported again: %v", <-reports)
	}

	file := filepath.Join(dir, "ConsumerFetcherManager.MinFetchRate,clientId=c.csv")
	if _, err := Open(Options{CSVDir: file, CSVInterval: time.Hour}); err == nil || !strings.Contains(err.Error(), "kafka.csv.metrics.dir") {
		t.Errorf("a file as the directory: got %v", err)
	}
}
