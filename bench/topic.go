package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
	"github.com/zkconsumer/zkconsumer/bench/internal/wire"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// A batch has 200 messages, as the 0.8 producer's do, if they fit batchBytes.
const (
	batchMessages = 200
	batchBytes    = 200_000
)

const usualPartitions = 12

// shape describes a topic to be made. Zero means 0.8.2.1, 12 partitions and
// plain 100-byte values.
type shape struct {
	servers
	partitions, valueSize int
	codec                 recordstest.Codec
	messages, keys        int
	// hot puts all messages into partition 0.
	hot bool
}

// topic writes to a topic and remembers what a reader must find there.
type topic struct {
	shape
	name   string
	conns  []*wire.Conn // by broker; they lead the partitions in turn
	format recordstest.Format
	random *rand.Rand

	length  int64    // of each partition
	digests []uint64 // the sum of job.Fingerprint, by partition
	lines   uint64   // the sum of the values' CRCs
}

// newTopic makes and fills a topic.
func (r *rig) newTopic(ctx context.Context, prefix string, s shape) (t *topic, err error) {
	s.version, s.partitions, s.valueSize = cmp.Or(s.version, realcluster.Kafka08), cmp.Or(s.partitions, usualPartitions), cmp.Or(s.valueSize, 100)
	t = &topic{shape: s, name: r.name(prefix), format: recordstest.Format{Codec: s.codec}, random: rand.New(rand.NewPCG(1, 2))}
	if s.version != realcluster.Kafka08 {
		t.format.Magic = 2
	}
	if err := r.use(ctx, s.servers); err != nil {
		return nil, err
	}
	if err := r.createTopic(ctx, t.name, s.partitions); err != nil {
		return nil, err
	}
	for _, addr := range r.cluster.Addrs() {
		conn, err := wire.Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		t.conns = append(t.conns, conn)
	}
	t.digests = make([]uint64, s.partitions)
	err = t.fill(max(s.messages/t.written(), 1))
	syscall.Sync() // or the kernel would write the log out during a measurement
	return t, err
}

// createTopic waits longer than the cluster would, for a topic may have thousands of logs.
func (r *rig) createTopic(ctx context.Context, name string, partitions int) (err error) {
	if r.servers.version == realcluster.Kafka08 && r.servers.brokers == 1 && partitions > usualPartitions {
		err = r.createWhileStopped(ctx, name, partitions)
	} else {
		err = r.cluster.CreateTopic(ctx, realcluster.Topic{Name: name, Partitions: partitions})
	}
	for began := time.Now(); errors.Is(err, context.DeadlineExceeded) && time.Since(began) < patience; {
		_, err = r.cluster.Leaders(ctx, name)
	}
	return err
}

// createWhileStopped has a lone 0.8 broker find a topic as it starts. One that runs
// needs a time that grows far faster than the number of partitions.
func (r *rig) createWhileStopped(ctx context.Context, name string, partitions int) error {
	broker, nodes := r.cluster.Brokers[0], r.cluster.Znodes()
	if err := broker.Stop(ctx); err != nil {
		return err
	}
	err := errors.Join(nodes.Put("/config/topics/"+name, `{"version":1,"config":{}}`),
		nodes.Put("/brokers/topics/"+name, topicNode(partitions)), broker.Start(ctx))
	if err == nil {
		_, err = r.cluster.Leaders(ctx, name)
	}
	return err
}

// topicNode is the znode of a topic that is all on broker 0.
func topicNode(partitions int) string {
	replicas := make([]string, partitions)
	for p := range replicas {
		replicas[p] = fmt.Sprintf(`"%d":[0]`, p)
	}
	return `{"version":1,"partitions":{` + strings.Join(replicas, ",") + `}}`
}

// written is the number of partitions that get messages.
func (t *topic) written() int {
	if t.hot {
		return 1
	}
	return t.partitions
}

// count is the number of messages in the topic.
func (t *topic) count() float64 { return float64(t.length) * float64(t.written()) }

// digest is what a reader must report for j.
func (t *topic) digest(j job.Job) (sum uint64) {
	for _, digest := range t.digests {
		sum += digest
	}
	for _, p := range j.Ignored {
		sum -= t.digests[p]
	}
	return sum
}

// fill appends n messages to each partition.
func (t *topic) fill(n int) error {
	shares := make([]kmsg.ProduceRequestTopicPartition, t.written())
	batch := make([]records.Record, min(batchMessages, batchBytes/t.valueSize))
	for ; n > 0; n -= len(batch) {
		batch = batch[:min(n, len(batch))]
		now := time.Now().UnixMilli()
		for p := range shares {
			for i := range batch {
				value := t.value(batch[i].Value)
				batch[i] = records.Record{Offset: int64(i), Timestamp: now, Value: value}
				if t.keys > 0 {
					batch[i].Key = strconv.AppendInt(nil, t.random.Int64N(int64(t.keys)), 10)
				}
				t.digests[p] += job.Fingerprint(t.length+int64(i), value)
				t.lines += uint64(crc32.ChecksumIEEE(value))
			}
			shares[p].Partition, shares[p].Records = int32(p), t.format.Append(shares[p].Records[:0], batch...)
		}
		if err := t.produce(shares...); err != nil {
			return err
		}
		t.length += int64(len(batch))
	}
	return nil
}

func (t *topic) produce(shares ...kmsg.ProduceRequestTopicPartition) error {
	byBroker := make([][]kmsg.ProduceRequestTopicPartition, len(t.conns))
	for _, share := range shares {
		leader := int(share.Partition) % len(t.conns)
		byBroker[leader] = append(byBroker[leader], share)
	}
	for leader, led := range byBroker {
		if err := t.produceTo(t.conns[leader], led); err != nil {
			return err
		}
	}
	return nil
}

func (t *topic) produceTo(conn *wire.Conn, shares []kmsg.ProduceRequestTopicPartition) error {
	if len(shares) == 0 {
		return nil
	}
	request := &kmsg.ProduceRequest{Acks: 1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{Topic: t.name, Partitions: shares}}}
	if t.version.AtLeast(realcluster.Kafka28) {
		request.Version = 7 // the first for zstd
	} else if t.format.Magic == 2 {
		request.Version = 3
	}
	var response kmsg.ProduceResponse
	if err := conn.Ask(request, &response); err != nil {
		return fmt.Errorf("produce to %s: %w", t.name, err)
	}
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode != 0 {
			return fmt.Errorf("produce to %s partition %d: error code %d", t.name, p.Partition, p.ErrorCode)
		}
	}
	return nil
}

var words = []string{"view", "click", "cart", "order", "refund", "search", "login", "share"}

// value writes over buf a JSON event that ends in a random token.
func (t *topic) value(buf []byte) []byte {
	const tail = len(`","token":"12345678"}`)
	buf = strconv.AppendInt(append(buf[:0], `{"user":`...), t.random.Int64N(1e6), 10)
	buf = strconv.AppendInt(append(buf, `,"cents":`...), t.random.Int64N(1e4), 10)
	buf = append(buf, `,"path":"`...)
	for len(buf) < t.valueSize-tail {
		buf = append(append(buf, '/'), words[t.random.IntN(len(words))]...)
	}
	buf = append(buf[:t.valueSize-tail], `","token":"`...)
	return append(strconv.AppendUint(buf, uint64(t.random.Uint32()|1<<31), 16), `"}`...)
}
