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
	versionOversized    = 3 // the first entry comes whole, whatever its size
	versionTransactions = 4
	versionLogStart     = 5
	versionSessions     = 7
	versionClientWaits  = 8 // a throttled client is answered at once, and must wait by itself
	versionReadReplica  = 11
	versionFlexible     = 12
	versionTopicIDs     = 13
	maxVersion          = 13
)

// request is one Fetch request. From flush until finish its connection may read
// the first group of fields, which the scheduler then leaves alone.
type request struct {
	conn       *fetchConn
	partitions []partitionRequest
	wait       time.Duration
	minBytes   int
	maxBytes   int
	rack       string

	started, heardAt time.Time
	lateAt           time.Time // zero while it holds no credit
	late             bool
	answered         bool // the response has begun
	news             bool // it has held data, an error or a new end
}

// partitionRequest is one partition's part of a request. Only the scheduler may
// follow p; the other fields are copies for the connection.
type partitionRequest struct {
	p *partition
	kafka.TopicPartition
	route     route
	purpose   purpose
	offset    int64
	size      int
	lastEpoch int32          // for the broker to check, or noEpoch
	check     kafka.Landmark // for us to check, if it has an entry

	from    int64 // the position
	end     int64 // of the log, as known
	recheck bool
}

func (r *request) reset(conn *fetchConn, now time.Time) *request {
	clear(r.partitions)
	*r = request{conn: conn, partitions: r.partitions[:0], started: now}
	return r
}

// version returns the highest version up to limit that can name all partitions.
func (r *request) version(limit int16) int16 {
	for i := 0; i < len(r.partitions) && limit >= versionTopicIDs; i++ {
		if r.partitions[i].route.topicID == [16]byte{} {
			return versionTopicIDs - 1
		}
	}
	return limit
}

// topicKey names a topic as a request does: by id from version 13.
type topicKey struct {
	name string
	id   [16]byte
}

type partitionKey struct {
	topicKey
	partition int32
}

func (pr *partitionRequest) key(version int16) partitionKey {
	if version >= versionTopicIDs {
		return partitionKey{topicKey{id: pr.route.topicID}, pr.Partition}
	}
	return partitionKey{topicKey{name: pr.Topic}, pr.Partition}
}

// encoder turns one connection's requests into Kafka's, and finds the partition
// that each part of the answer is for. It reuses its memory.
type encoder struct {
	body    kmsg.FetchRequest
	topics  map[topicKey]int
	byKey   map[partitionKey]int // filled when first needed
	session session
}

// encode returns the request to send. The first partition stays first, and each
// topic is named once, because old brokers keep only its last mention.
func (e *encoder) encode(req *request, version int16, isolation broker.Isolation) *kmsg.FetchRequest {
	b := &e.body
	if e.topics == nil {
		e.topics, e.byKey = map[topicKey]int{}, map[partitionKey]int{}
		b.Default()
	}
	clear(e.topics)
	clear(e.byKey)
	b.Version, b.IsolationLevel, b.Rack, b.ReplicaID = version, isolation, req.rack, -1
	b.MaxWaitMillis, b.MinBytes = int32(req.wait.Milliseconds()), int32(req.minBytes)
	b.MaxBytes = int32(min(req.maxBytes, math.MaxInt32))
	b.Topics = b.Topics[:0]
	e.session.begin(b, req)
	t, last := -1, topicKey{}
	for i := range req.partitions {
		pr := &req.partitions[i]
		key := pr.key(version)
		if e.session.knows(i, key, pr) {
			continue
		}
		if t < 0 || key.topicKey != last {
			var named bool
			if t, named = e.topics[key.topicKey]; !named {
				t, e.topics[key.topicKey] = len(b.Topics), len(b.Topics)
				b.Topics = appendTopic(b.Topics, key.topicKey)
			}
			last = key.topicKey
		}
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = pr.Partition, pr.offset, int32(pr.size)
		part.CurrentLeaderEpoch, part.LastFetchedEpoch = pr.route.epoch, pr.lastEpoch
		b.Topics[t].Partitions = append(b.Topics[t].Partitions, part)
	}
	b.ForgottenTopics = e.session.forgotten(len(req.partitions))
	return b
}

// appendTopic reuses the list of partitions that an earlier request left there.
func appendTopic(topics []kmsg.FetchRequestTopic, key topicKey) []kmsg.FetchRequestTopic {
	topic := kmsg.FetchRequestTopic{Topic: key.name, TopicID: key.id}
	if n := len(topics); n < cap(topics) {
		topic.Partitions = topics[:n+1][n].Partitions[:0]
	}
	return append(topics, topic)
}

// find returns the part of req that the response's nth partition answers, or nil.
// Most brokers answer in the order asked.
func (e *encoder) find(req *request, n int, key partitionKey) *partitionRequest {
	version := e.body.Version
	if n < len(req.partitions) && req.partitions[n].key(version) == key {
		return &req.partitions[n]
	}
	if cached := e.session.cached[key]; cached != nil {
		return &req.partitions[cached.index]
	}
	if len(e.byKey) == 0 {
		for i := range req.partitions {
			e.byKey[req.partitions[i].key(version)] = i
		}
	}
	if i, found := e.byKey[key]; found {
		return &req.partitions[i]
	}
	return nil
}
