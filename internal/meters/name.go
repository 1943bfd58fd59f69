package meters

import (
	"net/url"
	"strings"
)

// Metric identifies a kind of metric, as the JVM consumer's MBeans do.
type Metric struct{ Domain, Type, Name string }

const (
	consumerDomain = "kafka.consumer"
	serverDomain   = "kafka.server"
	connectorType  = "ZookeeperConsumerConnector"
)

// The metrics of the JVM consumer.
var (
	KafkaCommits      = Metric{consumerDomain, connectorType, "KafkaCommitsPerSec"}
	ZooKeeperCommits  = Metric{consumerDomain, connectorType, "ZooKeeperCommitsPerSec"}
	Rebalances        = Metric{consumerDomain, connectorType, "RebalanceRateAndTime"}
	OwnedPartitions   = Metric{consumerDomain, connectorType, "OwnedPartitionsCount"}
	FetchQueueSize    = Metric{consumerDomain, connectorType, "FetchQueueSize"}
	TopicMessages     = Metric{consumerDomain, "ConsumerTopicMetrics", "MessagesPerSec"}
	TopicBytes        = Metric{consumerDomain, "ConsumerTopicMetrics", "BytesPerSec"}
	MaxLag            = Metric{consumerDomain, "ConsumerFetcherManager", "MaxLag"}
	MinFetchRate      = Metric{consumerDomain, "ConsumerFetcherManager", "MinFetchRate"}
	FetchTime         = Metric{consumerDomain, "FetchRequestAndResponseMetrics", "FetchRequestRateAndTimeMs"}
	FetchResponseSize = Metric{consumerDomain, "FetchRequestAndResponseMetrics", "FetchResponseSize"}
	FetcherRequests   = Metric{serverDomain, "FetcherStats", "RequestsPerSec"}
	FetcherBytes      = Metric{serverDomain, "FetcherStats", "BytesPerSec"}
	FetcherLag        = Metric{serverDomain, "FetcherLagMetrics", "ConsumerLag"}
)

// The metrics that the JVM consumer lacks.
var (
	PartitionLag    = Metric{consumerDomain, connectorType, "PartitionLag"}
	RefusedCommits  = Metric{consumerDomain, connectorType, "RefusedCommitsPerSec"}
	SessionExpiries = Metric{consumerDomain, connectorType, "SessionExpiriesPerSec"}
	Problems        = Metric{consumerDomain, connectorType, "Problems"}
	ProblemsTold    = Metric{consumerDomain, connectorType, "ProblemsPerSec"}
)

// The metrics of package runner.
var (
	Handled         = Metric{consumerDomain, "Runner", "HandledMessages"}
	HandlerFailures = Metric{consumerDomain, "Runner", "HandlerFailures"}
	GivenUp         = Metric{consumerDomain, "Runner", "GivenUpMessages"}
	Retrying        = Metric{consumerDomain, "Runner", "RetryingMessages"}
)

// The keys of tags.
const (
	TagClient     = "clientId"
	TagConnector  = "connector"
	TagGroup      = "groupId"
	TagTopic      = "topic"
	TagPartition  = "partition"
	TagKind       = "kind"
	TagThread     = "threadId"
	TagBrokerHost = "brokerHost"
	TagBrokerPort = "brokerPort"
)

// Tag tells metrics of one kind apart.
type Tag struct{ Key, Value string }

// Name is the name of one metric in a registry.
type Name struct {
	Metric
	Tags []Tag
}

var escaper = strings.NewReplacer("%", "%25", ",", "%2C", "=", "%3D")

// String returns "domain:type=T,name=N,key=value,...".
func (n Name) String() string {
	parts := []string{n.Domain + ":type=" + n.Type, "name=" + n.Name}
	for _, tag := range n.Tags {
		parts = append(parts, tag.Key+"="+escaper.Replace(tag.Value))
	}
	return strings.Join(parts, ",")
}

// Tag returns the value of a tag, and whether the name has it.
func (n Name) Tag(key string) (string, bool) {
	for _, tag := range n.Tags {
		if tag.Key == key {
			return tag.Value, true
		}
	}
	return "", false
}

// ParseName undoes Name.String. It returns false for names of another form.
func ParseName(text string) (Name, bool) {
	domain, rest, _ := strings.Cut(text, ":")
	var tags []Tag
	for pair := range strings.SplitSeq(rest, ",") {
		key, escaped, ok := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !ok || err != nil {
			return Name{}, false
		}
		tags = append(tags, Tag{key, value})
	}
	if len(tags) < 2 || tags[0].Key != "type" || tags[1].Key != "name" {
		return Name{}, false
	}
	return Name{Metric{domain, tags[0].Value, tags[1].Value}, tags[2:]}, true
}
