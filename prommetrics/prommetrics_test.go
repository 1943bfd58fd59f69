package prommetrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/meters"
)

func scrape(t *testing.T, registry metrics.Registry) string {
	t.Helper()
	gatherer := prometheus.NewPedanticRegistry()
	gatherer.MustRegister(NewCollector(registry))
	response := httptest.NewRecorder()
	promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if response.Code != http.StatusOK {
		t.Fatalf("status %d: %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func ofRunner(metric meters.Metric) string {
	return meters.Name{Metric: metric, Tags: []meters.Tag{{Key: meters.TagClient, Value: "a,b"}}}.String()
}

func TestCollector(t *testing.T) {
	doc, err := os.ReadFile("../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, registry := range []metrics.Registry{metrics.NewRegistry(), metrics.NewPrefixedRegistry("app.kafka.")} {
		metrics.NewRegisteredCounter("the application's", registry)
		for _, metric := range []meters.Metric{meters.Handled, meters.HandlerFailures, meters.GivenUp} {
			metrics.NewRegisteredCounter(ofRunner(metric), registry).Inc(3)
		}
		metrics.NewRegisteredGauge(ofRunner(meters.Retrying), registry)
		for n := 1; n <= 2; n++ {
			s, err := meters.Open(meters.Options{Registry: registry, ClientID: "a,b", GroupID: "g"})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(s.Close)
			s.Delivered("orders", 5*n)
			s.AddPartition(kafka.TopicPartition{Topic: "orders"}, func() meters.Progress { return meters.Progress{End: 9, Fetched: 7, Done: 3} })
			s.AddPartition(kafka.TopicPartition{Topic: "orders", Partition: 1}, func() meters.Progress { return meters.Progress{End: -1} })
			s.AddQueue("orders", "g_m-0", func() int { return 2 })
			s.Response(feed.Response{Broker: "b1:9092", Bytes: 400, Elapsed: 250 * time.Millisecond})
		}

		got := scrape(t, registry)
		for _, want := range []string{
			`zkconsumer_messages_total{client_id="a,b",connector="1",topic="orders"} 5`,
			`zkconsumer_messages_total{client_id="a,b",connector="2",topic="orders"} 10`,
			`zkconsumer_partition_lag{client_id="a,b",connector="1",partition="0",topic="orders"} 6`,
			`zkconsumer_partition_fetch_lag{client_id="a,b",connector="1",partition="0",topic="orders"} 2`,
			`zkconsumer_handled_messages_total{client_id="a,b",connector="1"} 3`,
			`zkconsumer_owned_partitions{client_id="a,b",connector="1",group="g"} 2`,
			`zkconsumer_fetch_duration_seconds_sum{broker_host="b1",broker_port="9092",client_id="a,b",connector="1"} 0.25`,
			`zkconsumer_fetch_response_bytes{broker_host="b1",broker_port="9092",client_id="a,b",connector="1",quantile="0.5"} 400`,
		} {
			if !strings.Contains(got, want+"\n") {
				t.Errorf("no %s in:\n%s", want, got)
			}
		}
		if strings.Count(got, "zkconsumer_messages_total{") != 2 || strings.Contains(got, `partition="1"`) {
			t.Errorf("a total or an unknown lag is exported:\n%s", got)
		}

		types := regexp.MustCompile(`# TYPE (\S+) (\S+)`).FindAllStringSubmatch(got, -1)
		if documented := strings.Count(string(doc), "| `zkconsumer_"); len(types) != len(families) || len(types) != documented {
			t.Errorf("%d families are exported, %d defined and %d documented", len(types), len(families), documented)
		}
		for _, m := range types {
			if !strings.Contains(string(doc), "| `"+m[1]+"` | "+m[2]+" |") {
				t.Errorf("%s is not documented as a %s", m[1], m[2])
			}
		}
	}
}

func TestNilRegistry(t *testing.T) {
	if got := scrape(t, nil); got != "" {
		t.Errorf("got %s", got)
	}
}
