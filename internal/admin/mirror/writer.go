package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// Produce requests carry record batches from firstBatchVersion on, and zstd
	// from zstdVersion.
	firstBatchVersion, zstdVersion, produceVersion = 3, 7, 9
	// maxBatchBytes is a compromise: a partition gets one batch per round trip, and
	// a search reads one per probe.
	maxBatchBytes = 512 << 10
	// troubleAfter is how long writes fail before that is a problem.
	troubleAfter = 3 * time.Second
)

// writer appends the messages of some partitions to the target, in rounds of one
// batch for each.
type writer struct {
	*member
	key     string // on the board
	reader  *reader
	encoder encoder
	busy    []*partition // those with messages in hand

	wake  retry.Signal
	mu    sync.Mutex // guards inbox
	inbox []run
}

// attempt is one batch, and what became of it.
type attempt struct {
	*partition
	batch       []byte
	count, size int   // size is before compression
	last        int64 // origin
	answer      kmsg.ProduceResponseTopicPartition
	err         error
}

func (w *writer) post(r run) {
	w.mu.Lock()
	w.inbox = append(w.inbox, r)
	w.mu.Unlock()
	w.wake.Send()
}

// work returns when ctx ends, or with an error that waiting does not mend.
func (w *writer) work(ctx context.Context) error {
	defer w.board.Clear(w.key)
	var backoff retry.Backoff
	var failingSince time.Time
	for ctx.Err() == nil {
		if w.collect(); len(w.busy) == 0 {
			failingSince = time.Time{}
			w.board.Clear(w.key)
			w.wake.Wait(ctx)
			continue
		}
		began := time.Now()
		written, err := w.round(ctx)
		switch {
		case ctx.Err() != nil:
		case isPermanent(err) || errors.Is(err, errStartOver):
			return err
		case err == nil:
			failingSince = time.Time{}
			backoff.Reset()
			w.board.Clear(w.key)
		default:
			if failingSince = cmp.Or(failingSince, began); time.Since(failingSince) > troubleAfter {
				w.board.Raise(w.key, problem.Problem{Kind: problemTarget, Since: failingSince, Err: fmt.Errorf("cannot write, and keeps trying: %w", err)})
			}
			if !written {
				backoff.Wait(ctx)
			}
		}
	}
	return nil
}

// collect takes in new messages, and lets go of those that need no writing.
func (w *writer) collect() {
	w.mu.Lock()
	inbox := w.inbox
	w.inbox = nil
	w.mu.Unlock()
	for _, r := range inbox {
		if len(r.partition.runs) == 0 && !slices.Contains(w.busy, r.partition) {
			w.busy = append(w.busy, r.partition)
		}
		r.partition.runs = append(r.partition.runs, r)
	}
	w.busy = slices.DeleteFunc(w.busy, func(p *partition) bool {
		w.budget.Release(p.settle())
		return len(p.runs) == 0
	})
}

// round reports whether it has written anything.
func (w *writer) round(ctx context.Context) (written bool, err error) {
	problems := []error{w.lookAgain(ctx)}
	if isPermanent(problems[0]) || errors.Is(problems[0], errStartOver) {
		return false, problems[0]
	}
	w.collect()
	byLeader, err := w.prepare(ctx)
	problems = append(problems, err)
	var senders sync.WaitGroup
	for leader, attempts := range byLeader {
		senders.Go(func() { w.send(ctx, leader, attempts) })
	}
	senders.Wait()
	for _, attempts := range byLeader {
		for _, a := range attempts {
			if a.err == nil {
				written = true
				problems = append(problems, w.accepted(ctx, a))
			} else {
				w.reader.leaders = nil
				problems = append(problems, a.refused())
			}
		}
	}
	problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil })
	if i := slices.IndexFunc(problems, isPermanent); i >= 0 {
		return written, problems[i]
	}
	return written, broker.Summary(problems)
}

// lookAgain reads the tails of the partitions that are in doubt.
func (w *writer) lookAgain(ctx context.Context) error {
	var doubtful []*partition
	var names []kafka.TopicPartition
	for _, p := range w.busy {
		if p.inDoubt = p.inDoubt || p.overslept(); p.inDoubt {
			doubtful, names = append(doubtful, p), append(names, p.name)
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	counts, err := w.target.partitionCounts(ctx, topicsIn(names))
	if err != nil {
		return err
	}
	for _, tp := range names {
		if int(tp.Partition) >= counts[tp.Topic] {
			return fmt.Errorf("%v is gone from the target; %w", tp, errStartOver)
		}
	}
	tails, err := w.reader.tails(ctx, names)
	if err != nil {
		return err
	}
	for _, p := range doubtful {
		if tails[p.name].end == p.end+p.sent {
			w.copied.Add(p.sent)
		}
		if err := p.adopt(tails[p.name]); err != nil {
			return err
		}
	}
	return nil
}

// prepare encodes a batch for each partition that has a leader and is not in doubt.
func (w *writer) prepare(ctx context.Context) (byLeader map[broker.Node][]*attempt, err error) {
	var names, leaderless []kafka.TopicPartition
	for _, p := range w.busy {
		names = append(names, p.name)
	}
	if slices.ContainsFunc(names, func(tp kafka.TopicPartition) bool { return w.reader.leaders[tp] == broker.Node{} }) {
		if w.reader.leaders, err = w.target.brokers.Leaders(ctx, w.topicsHeld()); len(w.reader.leaders) == 0 && err != nil {
			return nil, w.target.blame(err)
		}
	}
	byLeader, w.encoder.buf = map[broker.Node][]*attempt{}, w.encoder.buf[:0]
	for _, p := range w.busy {
		leader, led := w.reader.leaders[p.name]
		if !led {
			leaderless, p.inDoubt = append(leaderless, p.name), true
		}
		if p.inDoubt {
			continue
		}
		a, err := p.encode(&w.encoder, w.opts.Codec)
		if err != nil {
			return nil, permanent(err)
		}
		byLeader[leader] = append(byLeader[leader], a)
	}
	if len(leaderless) > 0 {
		return byLeader, w.target.blame(cmp.Or(err, fmt.Errorf("no leader for %s", kafka.Brief(leaderless))))
	}
	return byLeader, nil
}

var errNotAnswered = errors.New("the broker left it out of its answer")

// send writes batches to their leader, and notes the outcome in each attempt.
func (w *writer) send(ctx context.Context, leader broker.Node, attempts []*attempt) {
	req, byName := kmsg.NewPtrProduceRequest(), map[kafka.TopicPartition]*attempt{}
	req.Acks, req.TimeoutMillis = -1, int32(w.target.brokers.Timeout().Milliseconds()*2/3)
	slices.SortFunc(attempts, func(a, b *attempt) int { return kafka.Compare(a.name, b.name) })
	for _, a := range attempts {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != a.name.Topic {
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: a.name.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: a.name.Partition, Records: a.batch})
		byName[a.name] = a
	}
	var resp *kmsg.ProduceResponse
	err := w.target.brokers.Call(ctx, leader.Addr, func(conn *broker.Conn) (err error) {
		if version, _ := conn.Max(kmsg.Produce.Int16()); w.opts.Codec == zstdCodec && version < zstdVersion {
			return permanent(errors.New("zstd needs Kafka 2.1: choose another compression.type"))
		}
		resp, err = broker.Send[*kmsg.ProduceResponse](conn, req, produceVersion)
		return err
	})
	for _, a := range attempts {
		a.err = cmp.Or(err, errNotAnswered)
	}
	if err != nil {
		return
	}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			if a := byName[kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}]; a != nil {
				a.answer, a.err = answer, broker.CodeError(answer.ErrorCode)
				if a.err == nil && answer.BaseOffset < a.end { // it was taken for an older batch
					a.err = broker.CodeError(kafka.DuplicateSequenceNumber)
				}
			}
		}
	}
}

// accepted handles a batch that the leader has said yes to.
func (w *writer) accepted(ctx context.Context, a *attempt) error {
	// A leader also says yes to a batch with the same sequence numbers as one that
	// it has. That may be another mirror's, which holds other messages if the source
	// was compacted between the two readings. Only such an answer has an append
	// time, since the topic keeps the producer's timestamps.
	repeated := a.answer.LogAppendTime != -1
	if !repeated && a.answer.BaseOffset == a.end {
		a.advance(a.count, a.last)
		w.copied.Add(int64(a.count))
		return nil
	}
	if a.inDoubt = true; a.answer.BaseOffset == a.end {
		return nil
	}
	// Something has come between the end that we knew and our batch.
	return w.reader.read(ctx, map[kafka.TopicPartition]int64{a.name: a.end}, probeBytes, func(tp kafka.TopicPartition, p *page) error {
		for i := range p.records {
			if origin, err := p.origin(&p.records[i]); err == nil && origin == foreign {
				return errForeign(tp, p.records[i].Offset)
			}
		}
		w.opts.Report(fmt.Errorf("%v may repeat messages from offset %d of the target on: two mirrors wrote at once, "+
			"and the broker had forgotten their sequence numbers (producer.id.expiration.ms)", tp, a.answer.BaseOffset))
		return nil
	})
}
