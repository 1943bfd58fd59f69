package mirror

import (
	"errors"
	"fmt"
	"sort"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	// A writer that has held messages for sleepLimit without news of their partition
	// may have been frozen, and looks at the target before it writes.
	sleepLimit = 2 * time.Second
	// newIDAfter is how many refusals show that a leader remembers a sequence
	// number which its empty log does not tell.
	newIDAfter = 6
)

// errStartOver makes a mirror leave its group, join again and resume from what
// the target holds. That is the one remedy for all that is rare.
var errStartOver = errors.New("going on from what the target holds")

// partition is the state of copying during one claim. It does no I/O.
type partition struct {
	name   kafka.TopicPartition
	writer *writer
	// delivered is the source offset after the last message that was read. It
	// belongs to the stream's goroutine.
	delivered int64
	// next is the source offset below which all is on the target.
	next atomic.Int64
	// written is a copy of end for other goroutines.
	written atomic.Int64

	// The rest belongs to the writer.
	runs                 []run
	end                  int64 // of the target's log
	producerID, sequence int64
	// inDoubt says that the three above must be read again before the next write.
	inDoubt   bool
	confirmed time.Time
	sent      int64 // messages in the last batch, until its fate is known
	// refusals counts those of a sequence number while the log has not grown.
	refusals        int
	limit, maxLimit int // on a batch's bytes
	// squeeze compresses the next batch, whose one message was too large.
	squeeze bool
}

// settle acks what is on the target, and drops all if the claim is over. It
// returns the budget that is free again.
func (p *partition) settle() (freed int64) {
	next := p.next.Load()
	for len(p.runs) > 0 {
		r := &p.runs[0]
		if r.messages[0].Context().Err() == nil {
			n := sort.Search(len(r.messages), func(i int) bool { return r.messages[i].Offset >= next })
			_ = stream.Ack(r.messages[:n]) // the next owner asks the target, not the group
			if r.messages = r.messages[n:]; len(r.messages) > 0 {
				break
			}
		}
		freed += r.weight
		r.release()
		p.runs = p.runs[1:]
	}
	return freed
}

func (p *partition) overslept() bool {
	return time.Since(p.runs[0].received) > sleepLimit && time.Since(p.confirmed) > sleepLimit
}

// adopt makes t the log that the next batch is appended to.
func (p *partition) adopt(t *tail) error {
	switch {
	case t.foreign != nil:
		return errForeign(p.name, t.foreign.offset)
	case t.last != nil && t.last.origin+1 >= p.next.Load():
		p.next.Store(t.last.origin + 1)
	case t.end != p.end:
		return fmt.Errorf("%v no longer ends with the copy of offset %d on the target; %w", p.name, p.next.Load()-1, errStartOver)
	}
	if t.end != p.end {
		p.refusals = 0
	}
	p.end, p.producerID, p.sequence = t.end, t.producerID, t.sequence
	p.written.Store(p.end)
	// Before Kafka 2.5, a leader that has forgotten the producer takes only number 0.
	// Trying that is safe, because one that remembers refuses it.
	if p.refusals >= newIDAfter && t.start == t.end {
		p.producerID, p.sequence = firstProducerID+t.end, 0
	} else if p.refusals%2 == 1 {
		p.sequence = 0
	}
	p.inDoubt, p.confirmed, p.sent = false, time.Now(), 0
	return nil
}

// encode makes a batch of the first messages in hand.
func (p *partition) encode(e *encoder, codec Codec) (a *attempt, err error) {
	a = &attempt{partition: p}
	if p.squeeze {
		codec = gzipCodec
	}
	e.begin(time.Now().UnixMilli())
fill:
	for _, r := range p.runs {
		for i := range r.messages {
			if !e.add(&r.messages[i], p.limit) {
				break fill
			}
			a.last = r.messages[i].Offset
		}
	}
	a.count, a.size, p.sent = e.count, e.size(), int64(e.count)
	a.batch, err = e.finish(codec, p.producerID, p.sequence)
	return a, err
}

// advance notes that count copies, up to the origin last, were appended.
func (p *partition) advance(count int, last int64) {
	p.next.Store(last + 1)
	p.end += int64(count)
	p.written.Store(p.end)
	p.sequence = (p.sequence + int64(count)) & sequenceMask
	p.confirmed, p.sent, p.refusals, p.squeeze = time.Now(), 0, 0, false
	p.limit = min(p.limit+p.limit/4+recordsAt, p.maxLimit)
}

// refused prepares the next try after a failure, and returns what is worth telling.
func (a *attempt) refused() error {
	code, _ := errors.AsType[kafka.Code](a.err)
	remedy := remedies[code]
	switch {
	case code == kafka.OutOfOrderSequenceNumber, code == kafka.DuplicateSequenceNumber, code == kafka.UnknownProducerID:
		a.inDoubt, a.refusals = true, a.refusals+1
	case remedy == "":
		a.inDoubt = true
	case a.count > 1: // halve the batch until the culprit is alone
		a.limit = a.size / 2
		return nil
	case !a.squeeze && (code == kafka.MessageTooLarge || code == kafka.RecordListTooLarge):
		// The source may have taken it only because it was compressed.
		a.squeeze, a.limit = true, 0
		return nil
	default:
		if words := a.answer.ErrorMessage; words != nil {
			a.err = fmt.Errorf("%w (%s)", a.err, *words)
		}
		return permanent(fmt.Errorf("the target refuses the message at offset %d of %v, whose copy has %d bytes. Nothing was skipped: %s, and start the mirror again. The broker says: %w",
			a.last, a.name, a.size, remedy, a.err))
	}
	return fmt.Errorf("the target: %v: %w", a.name, a.err)
}

const keyRemedy = "if it has no key, the target topic's cleanup.policy must not be compact"

// remedies has the codes with which a broker refuses a message for what it is.
var remedies = map[kafka.Code]string{
	kafka.MessageTooLarge:             "raise max.message.bytes of the target's topic",
	kafka.RecordListTooLarge:          "raise segment.bytes of the target's topic",
	kafka.InvalidTimestamp:            "widen the target topic's limits on timestamps (message.timestamp.*.max.ms)",
	kafka.InvalidRecord:               "check the target's topic (" + keyRemedy + ")",
	kafka.CorruptMessage:              "check the target's topic (" + keyRemedy + ")",
	kafka.UnsupportedForMessageFormat: "set message.format.version of the target's topic to 0.11 or later",
	kafka.UnsupportedCompressionType:  "choose another compression.type",
}
