package fetch

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// Versions of Fetch that changed something for us.
const (
	versionThrottle     = 1
	versionOversized    = 3 // the first message comes whole, whatever its size
	versionTransactions = 4
	versionLogStart     = 5
	versionSessions     = 7
	versionReadReplica  = 11
	maxVersion          = 11 // the last without tagged fields
)

// ask is one partition's part of a request.
type ask struct {
	p      *partition
	offset int64
	size   int
}

// request is one Fetch request. Its lane reuses it.
type request struct {
	asks     []ask
	wait     time.Duration
	minBytes int
	started  time.Time
	answered bool // the response has begun
	cut      bool // we gave it up, through no fault of the broker

	// The rest is for the lane's goroutine only.
	version int16
	byName  map[kafka.TopicPartition]*ask // filled when first needed
	topics  map[string]int
	body    kmsg.FetchRequest
}

func (r *request) reset() {
	clear(r.asks)
	clear(r.byName)
	r.asks, r.wait, r.minBytes, r.answered, r.cut = r.asks[:0], 0, 0, false, false
}

func (r *request) add(p *partition, size int) {
	p.request = r
	r.asks = append(r.asks, ask{p, p.offset, size})
}

// build returns the request to send. The first ask stays first.
func (r *request) build(version int16, isolation broker.Isolation) *kmsg.FetchRequest {
	if r.topics == nil {
		r.topics, r.byName = map[string]int{}, map[kafka.TopicPartition]*ask{}
		r.body.Default()
	}
	clear(r.topics)
	topics := r.body.Topics[:0]
	var total int64
	t := -1
	for _, a := range r.asks {
		if t < 0 || topics[t].Topic != a.p.Topic {
			var known bool
			if t, known = r.topics[a.p.Topic]; !known {
				t, r.topics[a.p.Topic] = len(topics), len(topics)
				topics = appendTopic(topics, a.p.Topic)
			}
		}
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = a.p.Partition, a.offset, int32(a.size)
		topics[t].Partitions = append(topics[t].Partitions, part)
		total += int64(a.size)
	}
	r.version = version
	b := &r.body
	b.Version, b.Topics, b.IsolationLevel = version, topics, isolation
	b.ReplicaID, b.SessionEpoch = -1, -1
	b.MaxWaitMillis, b.MinBytes = int32(r.wait.Milliseconds()), int32(r.minBytes)
	b.MaxBytes = int32(min(total, math.MaxInt32))
	return b
}

// appendTopic reuses the list of partitions that an earlier request left there.
func appendTopic(topics []kmsg.FetchRequestTopic, name string) []kmsg.FetchRequestTopic {
	topic := kmsg.FetchRequestTopic{Topic: name}
	if n := len(topics); n < cap(topics) {
		topic.Partitions = topics[:n+1][n].Partitions[:0]
	}
	return append(topics, topic)
}

// find returns the ask that the response's nth partition answers, or nil.
// Most brokers answer in the order asked.
func (r *request) find(n int, tp kafka.TopicPartition) *ask {
	if n < len(r.asks) && r.asks[n].p.TopicPartition == tp {
		return &r.asks[n]
	}
	if len(r.byName) == 0 {
		for i := range r.asks {
			r.byName[r.asks[i].p.TopicPartition] = &r.asks[i]
		}
	}
	return r.byName[tp]
}
