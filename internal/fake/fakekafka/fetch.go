package fakekafka

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// fetchKey names a partition as a fetch does: by topic id from version 13.
type fetchKey struct {
	topic     string
	topicID   [16]byte
	partition int32
}

// wanted is one partition of a fetch, and what was last found for it.
type wanted struct {
	fetchKey
	request kmsg.FetchRequestTopicPartition
	found   kmsg.FetchResponseTopicPartition
	// sent is the high watermark and log start that a session's client has.
	sent [2]int64
}

// urgent reports whether what was found ends the wait, though it is no data.
func (w *wanted) urgent() bool {
	return w.found.ErrorCode != 0 || w.found.PreferredReadReplica >= 0 || w.found.DivergingEpoch.EndOffset >= 0
}

// fetch waits until it has the request's least bytes, something urgent, or no
// time left.
func (c *call) fetch(req *kmsg.FetchRequest) kmsg.Response {
	c.fetched = true
	session, err := c.broker.session(req)
	if err != nil {
		return &kmsg.FetchResponse{ErrorCode: err.Code}
	}
	c.later = func(ctx context.Context) (kmsg.Response, error) {
		waiting, cancel := context.WithTimeout(ctx, millis(req.MaxWaitMillis))
		defer cancel()
		for {
			changed := make(chan struct{})
			resp, delay := c.tryFetch(req, session, waiting.Err() != nil, changed)
			if resp != nil {
				if delay > 0 {
					retry.Sleep(ctx, delay)
				}
				return resp, ctx.Err()
			}
			select {
			case <-changed:
			case <-waiting.Done():
				c.cluster.mu.Lock()
				delete(c.cluster.waiting, changed)
				c.cluster.mu.Unlock()
			}
		}
	}
	return nil
}

// tryFetch returns a response and how long to hold it back, or else has
// changed closed when it is worth trying again.
func (c *call) tryFetch(req *kmsg.FetchRequest, session *fetchSession, due bool, changed chan struct{}) (*kmsg.FetchResponse, time.Duration) {
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	total, limit := 0, math.MaxInt32
	if req.Version >= 3 {
		limit = int(req.MaxBytes)
	}
	logs := make([]*partition, len(session.wanted))
	for i, w := range session.wanted {
		logs[i] = c.read(req, w, limit-total, total == 0)
		total += len(w.found.RecordBatches)
		due = due || w.urgent()
	}
	if !due && total < int(req.MinBytes) {
		c.cluster.waiting[changed] = logs
		return nil, 0
	}
	delay := c.charge(total)
	throttle := int32(delay.Milliseconds())
	if delay > 0 && c.cluster.opts.Era == Kafka39 {
		// From 2.0 a client that is over its quota gets nothing, pays for
		// nothing, and is not listened to for a while.
		c.charge(-total)
		c.mute = delay
		return &kmsg.FetchResponse{ThrottleMillis: throttle, SessionID: req.SessionID}, 0
	}
	resp := session.respond(req.SessionEpoch > 0)
	resp.ThrottleMillis = throttle
	return resp, delay
}

// read fills in w.found, with at most room bytes. It returns the log, unless
// there is an error.
func (c *call) read(req *kmsg.FetchRequest, w *wanted, room int, first bool) *partition {
	out := &w.found
	*out = kmsg.NewFetchResponseTopicPartition()
	out.Partition, out.HighWatermark, out.RecordBatches = w.partition, -1, []byte{}
	p, err := c.source(req, w)
	if err != nil {
		out.ErrorCode = err.Code
		return nil
	}
	offset := w.request.FetchOffset
	epoch, epochEnd := p.endOfEpoch(w.request.LastFetchedEpoch)
	checksEpoch := w.request.LastFetchedEpoch != noEpoch
	switch nearest := c.nearestReplica(p, req.Rack, offset); {
	case nearest != c.broker.id:
		out.PreferredReadReplica = nearest
	case checksEpoch && epoch != noEpoch && offset >= p.first && (epoch < w.request.LastFetchedEpoch || epochEnd < offset):
		out.DivergingEpoch.Epoch, out.DivergingEpoch.EndOffset = epoch, epochEnd
	case checksEpoch && epoch == noEpoch, offset < p.first, offset > p.end:
		out.ErrorCode = kerr.OffsetOutOfRange.Code
		return nil
	case offset > p.highWatermark() && offset < p.end && c.cluster.opts.Era == Kafka08:
		out.ErrorCode = kerr.UnknownServerError.Code // 0.8 throws here; later brokers give nothing
		return nil
	default:
		out.RecordBatches = p.read(offset, p.readableEnd(req.IsolationLevel), max(0, min(int(w.request.PartitionMaxBytes), room)), req.Version, first)
	}
	out.HighWatermark, out.LastStableOffset, out.LogStartOffset = p.highWatermark(), p.readableEnd(1), p.first
	return p
}

// source returns the log to read. From version 11 a follower's will do.
func (c *call) source(req *kmsg.FetchRequest, w *wanted) (*partition, *kerr.Error) {
	switch {
	case req.Version < 11:
		return c.led(w.topic, w.partition, w.request.CurrentLeaderEpoch)
	case req.Version < 13:
		return c.replica(w.topic, w.partition, w.request.CurrentLeaderEpoch)
	}
	for name, t := range c.broker.knownTopics() {
		if t.id == w.topicID {
			return c.replica(name, w.partition, w.request.CurrentLeaderEpoch)
		}
	}
	return nil, kerr.UnknownTopicID
}

// nearestReplica returns the broker that a client in rack should read from.
// Only a leader sends it elsewhere.
func (c *call) nearestReplica(p *partition, rack string, offset int64) int32 {
	if rack != "" && p.leader == c.broker.id && text(c.broker.rack) != rack && offset >= p.first && offset <= p.end {
		for _, id := range p.isr {
			if text(c.cluster.brokers[id-1].rack) == rack {
				return id
			}
		}
	}
	return c.broker.id
}

// read returns up to room bytes of the log, cut wherever room ends. From
// version 3 a response's first batch comes whole however large it is, and a
// partition with no room for a whole batch gives nothing.
func (p *partition) read(offset, end int64, room int, version int16, first bool) []byte {
	data := []byte{}
	for i, b := range p.log[p.find(offset):] {
		if max(b.base(), offset) >= end {
			break
		}
		if data = b.appendTo(data, int8(min(version/2, 2))); len(data) <= room {
			continue
		}
		switch {
		case i > 0 || version < 3:
			return data[:room]
		case first:
			return data
		default:
			return data[:0]
		}
	}
	return data
}

// appendTo writes the batch, converted down if its format is newer than magic.
func (b batch) appendTo(dst []byte, magic int8) []byte {
	if b.format.Magic > magic {
		dst = recordstest.Format{Magic: magic, Codec: b.format.Codec}.Append(dst, b.records...)
	} else {
		dst = append(dst, b.data...)
	}
	if b.corrupt {
		dst[len(dst)-1] ^= 0xff
	}
	return dst
}

// quotaWindow is how much of an unused quota a client can save up.
const quotaWindow = 10 * time.Second

// SetQuota limits each client id to so many fetched bytes a second from each
// broker, as consumer_byte_rate does. Zero lifts the limit.
func (c *Cluster) SetQuota(bytesPerSecond int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quota = bytesPerSecond
}

// charge takes bytes off the client's quota, and returns how long the client
// must wait to be within it again. A client has paid for its bytes up to some
// moment, and each byte moves that moment on.
func (c *call) charge(bytes int) time.Duration {
	if c.cluster.quota == 0 {
		return 0
	}
	paid := slices.MaxFunc([]time.Time{c.broker.paidUpTo[c.clientID], time.Now().Add(-quotaWindow)}, time.Time.Compare)
	paid = paid.Add(time.Duration(bytes) * time.Second / time.Duration(c.cluster.quota))
	c.broker.paidUpTo[c.clientID] = paid
	return max(0, time.Until(paid))
}
