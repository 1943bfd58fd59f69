// Package prommetrics presents a connector's metrics to Prometheus.
//
// Give the connector a go-metrics registry in Config.Metrics, and register a
// collector over it. docs/metrics.md lists the series. Programs that do not
// import this package do not link the Prometheus client.
package prommetrics

import (
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/meters"
)

// NewCollector returns a collector that reads registry at each scrape. It
// covers every connector that uses the registry, now or later, and leaves out
// the registry's other metrics. A nil registry yields nothing.
//
// A Prometheus registry accepts one such collector, so connectors that are
// scraped together should share their go-metrics registry.
func NewCollector(registry metrics.Registry) prometheus.Collector { return collector{registry} }

type collector struct{ registry metrics.Registry }

// family is one Prometheus metric, and the tags that give its own labels.
type family struct {
	desc *prometheus.Desc
	tags []string
}

var labelOf = map[string]string{
	meters.TagGroup: "group", meters.TagTopic: "topic", meters.TagPartition: "partition",
	meters.TagKind: "kind", meters.TagThread: "stream", meters.TagBrokerHost: "broker_host", meters.TagBrokerPort: "broker_port",
}

func newFamily(name, help string, tags ...string) family {
	labels := []string{"client_id", "connector"}
	for _, tag := range tags {
		labels = append(labels, labelOf[tag])
	}
	return family{prometheus.NewDesc("zkconsumer_"+name, help, labels, nil), tags}
}

var (
	byPartition = []string{meters.TagTopic, meters.TagPartition}
	byBroker    = []string{meters.TagBrokerHost, meters.TagBrokerPort}
)

// families leaves out what a query can derive: totals, rates and extremes.
var families = map[meters.Metric]family{
	meters.TopicMessages:     newFamily("messages_total", "Messages handed to the application.", meters.TagTopic),
	meters.TopicBytes:        newFamily("fetched_bytes_total", "Bytes of messages fetched, before decompression.", meters.TagTopic),
	meters.PartitionLag:      newFamily("partition_lag", "Offsets between the first unfinished message and the end of the log.", byPartition...),
	meters.FetcherLag:        newFamily("partition_fetch_lag", "Offsets between the next fetch and the end of the log.", byPartition...),
	meters.OwnedPartitions:   newFamily("owned_partitions", "Partitions that this member holds.", meters.TagGroup),
	meters.FetchQueueSize:    newFamily("queued_chunks", "Chunks waiting in a stream's queue.", meters.TagTopic, meters.TagThread),
	meters.ZooKeeperCommits:  newFamily("zookeeper_commits_total", "Partition offsets written to ZooKeeper."),
	meters.KafkaCommits:      newFamily("kafka_commits_total", "Partition offsets written to Kafka."),
	meters.RefusedCommits:    newFamily("refused_commits_total", "Partition offsets refused because this member did not own the partition."),
	meters.SessionExpiries:   newFamily("session_expiries_total", "Sessions that expired."),
	meters.Problems:          newFamily("problems", "Problems that last at present.", meters.TagKind),
	meters.ProblemsTold:      newFamily("problem_reports_total", "Problems given to OnError; one that lasts is given every 10 s.", meters.TagKind),
	meters.Handled:           newFamily("handled_messages_total", "Messages for which a runner's handler returned nil."),
	meters.HandlerFailures:   newFamily("handler_failures_total", "Calls of a runner's handler that failed or panicked."),
	meters.GivenUp:           newFamily("given_up_messages_total", "Messages that a runner's OnFailure gave up."),
	meters.Retrying:          newFamily("retrying_messages", "Messages on which a runner's handler has failed, and that are not done."),
	meters.Rebalances:        newFamily("rebalance_duration_seconds", "Time that rebalances took."),
	meters.FetchTime:         newFamily("fetch_duration_seconds", "Time that fetches took, long polls included.", byBroker...),
	meters.FetchResponseSize: newFamily("fetch_response_bytes", "Size of fetch responses.", byBroker...),
}

func (c collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range families {
		descs <- f.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if c.registry == nil {
		return
	}
	c.registry.Each(func(key string, metric any) {
		name, _ := meters.ParseName(unprefixed(key))
		f, known := families[name.Metric]
		if !known {
			return
		}
		labels, ok := f.labels(name)
		if !ok {
			return
		}
		if m, err := convert(f.desc, metric, labels); err != nil {
			out <- prometheus.NewInvalidMetric(f.desc, err)
		} else if m != nil {
			out <- m
		}
	})
}

// unprefixed drops what a metrics.PrefixedRegistry puts before a name.
func unprefixed(key string) string {
	domain, _, _ := strings.Cut(key, ":type=")
	return key[max(strings.LastIndex(domain, "kafka."), 0):]
}

// labels returns the label values, if name has exactly the family's tags.
func (f family) labels(name meters.Name) ([]string, bool) {
	client, ok := name.Tag(meters.TagClient)
	connector, shared := name.Tag(meters.TagConnector)
	want := len(f.tags) + 1
	if shared {
		want++
	}
	labels := []string{client, cmp.Or(connector, "1")}
	for _, tag := range f.tags {
		value, has := name.Tag(tag)
		ok = ok && has
		labels = append(labels, value)
	}
	return labels, ok && len(name.Tags) == want
}

var quantiles = []float64{0.5, 0.95, 0.99}

// convert returns nil for a gauge whose value is not known yet.
func convert(desc *prometheus.Desc, metric any, labels []string) (prometheus.Metric, error) {
	summary := func(count, sum int64, values []float64, unit float64) (prometheus.Metric, error) {
		byQuantile := make(map[float64]float64, len(quantiles))
		for i, q := range quantiles {
			byQuantile[q] = values[i] / unit
		}
		return prometheus.NewConstSummary(desc, uint64(count), float64(sum)/unit, byQuantile, labels...)
	}
	switch m := metric.(type) {
	case metrics.Meter:
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(m.Count()), labels...)
	case metrics.Counter:
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(m.Count()), labels...)
	case metrics.Timer:
		return summary(m.Count(), m.Sum(), m.Percentiles(quantiles), float64(time.Second))
	case metrics.Histogram:
		return summary(m.Count(), m.Sum(), m.Percentiles(quantiles), 1)
	case metrics.Gauge:
		if value := m.Value(); value >= 0 {
			return prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
		}
	}
	return nil, nil
}
