package mirror

import (
	"context"
	"math"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// beyondAll is an origin that no copy has, so a search for it finds the last.
const beyondAll = math.MaxInt64

// search finds the place in a target log that the copies with an origin below
// goal lie before. Foreign messages count as lying after it, so among them the
// result can be too early, and never too late.
type search struct {
	goal int64
	// The place is from low to high. The search is over when they meet.
	low, high int64
	// before and after are the nearest messages seen on either side, or nil.
	before, after *summary
	// guess is where the last copy below goal would be if the source had no gaps.
	guess  int64
	probes int
}

// next returns the offset to read. A guess is right at once in a log without
// gaps, and halving every other time keeps any other search short.
func (s *search) next() int64 {
	const freeGuesses = 2
	if s.probes++; s.probes > 1 && s.goal == beyondAll || s.probes > freeGuesses && s.probes%2 == 1 {
		return s.low + (s.high-s.low)/2
	}
	return min(max(s.guess, s.low), s.high-1)
}

// narrow takes in the page that was read at offset at.
func (s *search) narrow(at int64, p *page) error {
	var below *records.Record
	var belowOrigin int64
	closed := p.next >= s.high || len(p.records) == 0
	for i := range p.records {
		r := &p.records[i]
		if r.Offset >= s.high {
			break
		}
		origin, err := p.origin(r)
		if err != nil {
			return err
		}
		if origin == foreign || origin >= s.goal {
			if s.after, closed = summarize(r, origin), true; origin != foreign {
				s.guess = r.Offset - (origin - s.goal) - 1
			}
			break
		}
		below, belowOrigin = r, origin
	}
	if below != nil {
		s.before, s.low, at = summarize(below, belowOrigin), below.Offset+1, below.Offset+1
		s.guess = below.Offset + min(s.goal-belowOrigin-1, s.high)
	}
	if closed {
		s.high = at
	}
	return nil
}

// search runs all searches side by side. If not nil, seen is shown every page.
func (r *reader) search(ctx context.Context, searches map[kafka.TopicPartition]*search, seen func(kafka.TopicPartition, *page)) error {
	for {
		from := map[kafka.TopicPartition]int64{}
		for tp, s := range searches {
			if s.low < s.high {
				from[tp] = s.next()
			}
		}
		if len(from) == 0 {
			return nil
		}
		if err := r.read(ctx, from, probeBytes, func(tp kafka.TopicPartition, p *page) error {
			if p.outside || p.next <= from[tp] { // or a new leader's end lags
				return errShifted
			}
			if seen != nil {
				seen(tp, p)
			}
			return searches[tp].narrow(from[tp], p)
		}); err != nil {
			return err
		}
	}
}

// tail is how a target partition ends.
type tail struct {
	bounds
	// last is the last copy, or nil.
	last *summary
	// foreign is the first message after it that is no copy, or nil.
	foreign *summary
	// producerID and sequence are those with which the next batch is appended.
	producerID, sequence int64
}

// continues reports whether the sequence numbers show that only copies follow b:
// every offset from there to the end has taken one.
func (t *tail) continues(b batchHeader) bool {
	return b.producerID == t.producerID && (b.nextSequence+t.end-b.last-1)&sequenceMask == t.sequence
}

// tails reads the ends of target partitions.
func (r *reader) tails(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]*tail, error) {
	logs, err := r.bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	tails, searches := map[kafka.TopicPartition]*tail{}, map[kafka.TopicPartition]*search{}
	for tp, b := range logs {
		// In a log that only mirrors have written, sequence numbers are offsets. That
		// serves when retention has left no batch to tell.
		tails[tp] = &tail{bounds: b, producerID: firstProducerID, sequence: b.end & sequenceMask}
		searches[tp] = &search{goal: beyondAll, low: b.start, high: b.end, guess: b.end}
	}
	err = r.search(ctx, searches, func(tp kafka.TopicPartition, p *page) {
		for _, b := range p.batches {
			if t := tails[tp]; b.last == t.end-1 && isMirror(b.producerID) {
				t.producerID, t.sequence = b.producerID, b.nextSequence
			}
		}
	})
	for tp, s := range searches {
		tails[tp].last, tails[tp].foreign = s.before, s.after
	}
	return tails, err
}
