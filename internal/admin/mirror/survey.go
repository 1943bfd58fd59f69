package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// lagPatience is how long a new leader may give an end below its predecessor's.
const lagPatience = 3 * time.Second

// standing is how far one partition has been copied.
type standing struct {
	*tail
	source bounds
	// uncopied is the offset of the source's first message after the last copy or,
	// unless behind, where the readable log ends. Only findUncopied sets them.
	uncopied int64
	behind   bool
}

// expired reports whether the target's log has had messages and has none now,
// so that it does not tell how far it was copied.
func (s *standing) expired() bool { return s.last == nil && s.foreign == nil && s.end > 0 }

// survey reads where partitions stand. It fails unless each last copy still is
// what the source has at its origin, as far as the source has anything there.
func (p *Pair) survey(ctx context.Context, partitions []kafka.TopicPartition) (all map[kafka.TopicPartition]*standing, err error) {
	err = whileShifting(ctx, func() (err error) {
		all, err = p.surveyOnce(ctx, partitions)
		return err
	})
	if errors.Is(err, errSourceShort) && ctx.Err() == nil {
		err = permanent(err)
	}
	return all, err
}

// whileShifting repeats what retention or an election has got in the way of.
func whileShifting(ctx context.Context, try func() error) error {
	var backoff retry.Backoff
	for start := time.Now(); ; {
		err := try()
		again := errors.Is(err, errShifted) || errors.Is(err, errSourceShort)
		if !again || time.Since(start) > lagPatience || !backoff.Wait(ctx) {
			return err
		}
	}
}

const replacedAdvice = "the source's topic was created again or truncated, or the target holds copies from another cluster. " +
	"To start afresh, delete the topic on the target"

var errSourceShort = errors.New(replacedAdvice)

func (p *Pair) surveyOnce(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]*standing, error) {
	// The target comes first, so that every copy's origin is below the source's end.
	tails, err := p.target.reader().tails(ctx, partitions)
	if err != nil {
		return nil, err
	}
	logs, err := p.source.bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	all, lasts := map[kafka.TopicPartition]*standing{}, map[kafka.TopicPartition]*summary{}
	for _, tp := range partitions {
		s := &standing{tail: tails[tp], source: logs[tp]}
		switch all[tp] = s; {
		case s.last == nil || s.last.origin < s.source.start:
		case s.last.origin >= s.source.end:
			return nil, fmt.Errorf("%v ends at offset %d on the source, but the target has a copy of offset %d: %w",
				tp, s.source.end, s.last.origin, errSourceShort)
		default:
			lasts[tp] = s.last
		}
	}
	return all, p.checkOriginals(ctx, lasts)
}

// checkFirstCopies finds a topic that was created again even if its last copy is
// right, as when the new topic was read before the connector had noticed.
func (p *Pair) checkFirstCopies(ctx context.Context, all map[kafka.TopicPartition]*standing) error {
	from, firsts := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]*summary{}
	for tp, s := range all {
		if s.last != nil && s.last.offset > s.start {
			from[tp] = s.start
		}
	}
	if err := p.target.reader().read(ctx, from, probeBytes, func(tp kafka.TopicPartition, page *page) error {
		if len(page.records) == 0 { // retention has just taken it
			return nil
		}
		origin, err := page.origin(&page.records[0])
		if log := all[tp].source; origin >= log.start && origin < log.end {
			firsts[tp] = summarize(&page.records[0], origin)
		}
		return err
	}); err != nil {
		return err
	}
	return p.checkOriginals(ctx, firsts)
}

// checkOriginals fails if the source has another message at a copy's origin.
func (p *Pair) checkOriginals(ctx context.Context, copies map[kafka.TopicPartition]*summary) error {
	origins := map[kafka.TopicPartition]int64{}
	for tp, copied := range copies {
		origins[tp] = copied.origin
	}
	originals, err := p.source.reader().firsts(ctx, origins)
	if err != nil {
		return err
	}
	var problems []error
	for _, tp := range kafka.Sorted(originals) {
		if original, copied := originals[tp], copies[tp]; original.origin == copied.origin && !original.copiedAs(copied) {
			problems = append(problems, permanent(fmt.Errorf("%v has another message at offset %d on the source than its copy on the target: %s",
				tp, copied.origin, replacedAdvice)))
		}
	}
	return broker.Summary(problems)
}

func (s *summary) copiedAs(other *summary) bool {
	return s.digest == other.digest && (s.timestamp < 0 || other.stamped || s.timestamp == other.timestamp)
}

// findUncopied asks the source, because what follows the last copy may be no
// message: a transaction's marker, or a gap that compaction has left.
func (p *Pair) findUncopied(ctx context.Context, all map[kafka.TopicPartition]*standing) error {
	from := map[kafka.TopicPartition]int64{}
	for tp, s := range all {
		if s.uncopied = s.source.start; s.last != nil {
			s.uncopied = max(s.uncopied, s.last.origin+1)
		}
		if s.uncopied < s.source.end {
			from[tp] = s.uncopied
		}
	}
	firsts, err := p.source.reader().firsts(ctx, from)
	for tp, first := range firsts {
		all[tp].uncopied, all[tp].behind = first.offset, first.origin != foreign
	}
	return err
}

func errForeign(tp kafka.TopicPartition, offset int64) error {
	return permanent(fmt.Errorf("the target already holds other data: no mirror wrote the message at offset %d of %v. "+
		"Leave the topic out or, if nobody needs that data, delete the topic on the target", offset, tp))
}
