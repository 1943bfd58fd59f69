package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// fetchVersion is the last that names topics.
	fetchVersion = 12
	// A probe asks for probeBytes, and for growth times more until a batch fits.
	probeBytes    = 8 << 10
	growth        = 8
	maxProbeBytes = 256 << 20
	// maxAnswerBytes bounds what one request asks of all its partitions.
	maxAnswerBytes = 8 << 20
)

// page is a piece of one log. It has no records only where the log has no more,
// or if the offset that was asked for is outside it.
type page struct {
	records []records.Record
	batches []batchHeader
	// next is the offset that follows the page.
	next    int64
	outside bool
}

// origin returns the source offset of one of the page's records.
func (p *page) origin(r *records.Record) (int64, error) {
	i := sort.Search(len(p.batches)-1, func(i int) bool { return p.batches[i].last >= r.Offset })
	return originOf(r, p.batches[i].producerID)
}

// probe is the unfinished reading of one page.
type probe struct {
	kafka.TopicPartition
	from    int64
	size    int
	batches []batchHeader // that held no record
	done    bool
}

// reader reads single pages of many partitions with few requests. Unlike a
// connector it shows who wrote each batch. It is for one goroutine at a time.
type reader struct {
	*cluster
	leaders map[kafka.TopicPartition]broker.Node
	decoder records.Reader
	scratch []records.Record
}

func (c *cluster) reader() *reader {
	return &reader{cluster: c, decoder: records.Reader{MaxDecompressed: c.settings.MaxDecompressedBytes}}
}

// read gives visit one page of about size bytes from each offset. A page is
// valid until the next is read. Changes of leader are waited out.
func (r *reader) read(ctx context.Context, from map[kafka.TopicPartition]int64, size int, visit func(kafka.TopicPartition, *page) error) error {
	var open []*probe
	names := kafka.Sorted(from)
	for _, tp := range names {
		open = append(open, &probe{TopicPartition: tp, from: from[tp], size: size})
	}
	backoff, answered := retry.Backoff{}, time.Now()
	for len(open) > 0 {
		err := r.askLeader(ctx, names, open, visit)
		open = slices.DeleteFunc(open, func(p *probe) bool { return p.done })
		if err == nil {
			answered = time.Now()
			continue
		}
		r.leaders = nil
		if isPermanent(err) || errors.Is(err, errShifted) || time.Since(answered) > r.brokers.Timeout()/3 || !backoff.Wait(ctx) {
			return r.blame(err)
		}
	}
	return nil
}

// askLeader sends one request, for the first probe and others of its leader.
func (r *reader) askLeader(ctx context.Context, names []kafka.TopicPartition, open []*probe, visit func(kafka.TopicPartition, *page) error) (err error) {
	if _, known := r.leaders[open[0].TopicPartition]; !known {
		if r.leaders, err = r.brokers.Leaders(ctx, topicsIn(names)); err != nil {
			return err
		}
	}
	leader, known := r.leaders[open[0].TopicPartition]
	if !known {
		return fmt.Errorf("%v has no leader", open[0].TopicPartition)
	}
	req, asked := kmsg.NewPtrFetchRequest(), map[kafka.TopicPartition]*probe{}
	req.ReplicaID, req.IsolationLevel, req.MaxBytes = -1, r.isolation, 0
	for _, p := range open {
		if r.leaders[p.TopicPartition] != leader || len(asked) > 0 && int(req.MaxBytes)+p.size > maxAnswerBytes {
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.Topic})
		}
		want, topic := kmsg.NewFetchRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = p.Partition, p.from, int32(p.size)
		topic.Partitions = append(topic.Partitions, want)
		req.MaxBytes += want.PartitionMaxBytes
		asked[p.TopicPartition] = p
	}
	var resp *kmsg.FetchResponse
	if err := r.brokers.Call(ctx, leader.Addr, func(conn *broker.Conn) (err error) {
		resp, err = broker.Send[*kmsg.FetchResponse](conn, req, fetchVersion)
		return err
	}); err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[i].Partition}
			if p := asked[tp]; p != nil {
				if err := r.take(p, &topic.Partitions[i], visit); err != nil {
					return fmt.Errorf("read %v at offset %d: %w", tp, p.from, err)
				}
				delete(asked, tp)
			}
		}
	}
	if len(asked) > 0 { // a quota does that
		return fmt.Errorf("broker %s left %s out of its answer", leader.Addr, kafka.Brief(kafka.Sorted(asked)))
	}
	return nil
}

// take finishes a probe, or prepares its next request.
func (r *reader) take(p *probe, answer *kmsg.FetchResponseTopicPartition, visit func(kafka.TopicPartition, *page) error) error {
	outside := kafka.Code(answer.ErrorCode) == kafka.OffsetOutOfRange
	if err := broker.CodeError(answer.ErrorCode); err != nil && !outside {
		return err
	}
	end := answer.HighWatermark
	if r.isolation == broker.ReadCommitted && answer.LastStableOffset >= 0 {
		end = answer.LastStableOffset
	}
	whole, next, err := records.Scan(answer.RecordBatches, p.from)
	if whole == 0 && err != nil {
		return permanent(err)
	}
	if whole == 0 && !outside && p.from < end {
		if p.size *= growth; p.size > maxProbeBytes {
			return permanent(errors.New("the broker sends no whole message"))
		}
		return nil
	}
	chunk := feed.Chunk{Data: answer.RecordBatches[:whole], From: p.from, Next: next}
	for _, a := range answer.AbortedTransactions {
		chunk.Aborted = append(chunk.Aborted, feed.Aborted{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset})
	}
	if err := r.decode(chunk); err != nil {
		return permanent(err)
	}
	for data := chunk.Data; len(data) > 0; data = data[records.EntrySize(data):] {
		p.batches = append(p.batches, readBatchHeader(data[:records.EntrySize(data)]))
	}
	if len(r.scratch) == 0 && !outside && next < end {
		p.from = next
		return nil
	}
	p.done = true
	return visit(p.TopicPartition, &page{records: r.scratch, batches: p.batches, next: next, outside: outside})
}

func (r *reader) decode(chunk feed.Chunk) error {
	const step = 256
	r.decoder.Reset(chunk)
	for r.scratch = r.scratch[:0]; ; {
		r.scratch = slices.Grow(r.scratch, step)
		n, err := r.decoder.Read(r.scratch[len(r.scratch):cap(r.scratch)])
		if r.scratch = r.scratch[:len(r.scratch)+n]; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// errShifted is worth another try, with the log's new bounds.
var errShifted = errors.New("the log's bounds have just changed")

// firsts returns the first message from each offset of the source on. Where
// there is none, the summary has no origin, and the offset at which reading ended.
func (r *reader) firsts(ctx context.Context, from map[kafka.TopicPartition]int64) (map[kafka.TopicPartition]*summary, error) {
	found := map[kafka.TopicPartition]*summary{}
	return found, r.read(ctx, from, probeBytes, func(tp kafka.TopicPartition, p *page) error {
		switch {
		case p.outside:
			return errShifted
		case len(p.records) == 0:
			found[tp] = &summary{offset: p.next, origin: foreign}
		default:
			found[tp] = summarize(&p.records[0], p.records[0].Offset)
		}
		return nil
	})
}
