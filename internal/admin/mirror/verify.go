package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	verifyWorkers = 4
	verifyBytes   = 1 << 20
	// verifyPatience is how long a running mirror has to bring the next copy.
	verifyPatience = 3 * time.Second
	// transactionPatience is longer than a broker leaves a transaction open by default.
	transactionPatience = 90 * time.Second
)

// errUnreadable says that the source keeps back messages that it has.
var errUnreadable = errors.New("a transaction is still open there, or a new leader lags")

// Comparison is the result for one partition.
type Comparison struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Equal counts the messages that are alike on both sides.
	Equal int64 `json:"equal"`
	// OnlySource and OnlyTarget count those that retention or compaction has removed
	// from the other side.
	OnlySource int64 `json:"only_on_source"`
	OnlyTarget int64 `json:"only_on_target"`
	// Difference describes the first one, at which the comparison ended.
	Difference string `json:"difference,omitempty"`
}

// Verify compares all that the source holds at the call with the target, message
// by message. It counts the messages in compared as it goes.
func (p *Pair) Verify(ctx context.Context, filter stream.TopicFilter, compared *atomic.Int64) ([]Comparison, error) {
	here, err := p.choose(ctx, filter)
	if err != nil {
		return nil, err
	}
	if len(here) == 0 {
		return nil, errNoTopics(filter)
	}
	there, err := p.target.partitionCounts(ctx, topicsOf(here))
	if err != nil {
		return nil, err
	}
	var results []Comparison
	for _, topic := range topicsOf(here) {
		if there[topic] == here[topic] {
			continue
		}
		text := fmt.Sprintf("the topic has %d partitions on the source and %d on the target", here[topic], there[topic])
		if there[topic] == 0 {
			text = "the topic is missing on the target"
		}
		results = append(results, Comparison{Topic: topic, Partition: -1, Difference: text})
		delete(here, topic)
	}
	partitions := partitionsOf(here)
	targets, err := p.target.bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	sources, err := p.source.bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	reached, err := p.mirrorsOffsets(ctx, targets)
	if err != nil {
		return nil, err
	}
	results = slices.Grow(results, len(partitions))
	jobs, began := make(chan *comparer, len(partitions)), time.Now()
	for _, tp := range partitions {
		results = append(results, Comparison{Topic: tp.Topic, Partition: tp.Partition})
		jobs <- &comparer{
			Comparison: &results[len(results)-1], compared: compared, began: began, reached: reached,
			source: cursor{name: tp, bounds: sources[tp], next: sources[tp].start},
			target: cursor{name: tp, bounds: targets[tp], next: targets[tp].start},
		}
	}
	close(jobs)
	workers, ctx := errgroup.WithContext(ctx)
	for range verifyWorkers {
		workers.Go(func() error {
			source, target := p.source.reader(), p.target.reader()
			for c := range jobs {
				c.source.reader, c.target.reader = source, target
				if err := c.run(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return results, workers.Wait()
}

// mirrorsOffsets returns those of the mirrors' group, if retention has emptied one
// of the logs. Such a log does not tell which messages it has had.
func (p *Pair) mirrorsOffsets(ctx context.Context, logs map[kafka.TopicPartition]bounds) (stream.Offsets, error) {
	for _, log := range logs {
		if log.start == log.end && log.end > 0 {
			g, err := p.source.readGroup(ctx, p.mirrorsGroup(p.source.settings.GroupID))
			if err != nil {
				return nil, err
			}
			offsets, _ := g.offsets("")
			return offsets, nil
		}
	}
	return nil, nil
}

// cursor walks through one log.
type cursor struct {
	reader *reader
	name   kafka.TopicPartition
	bounds
	next int64 // to fetch
	page *page
	rest []records.Record
}

// peek returns the next message, or nil if the log has no more at present.
func (c *cursor) peek(ctx context.Context) (*records.Record, error) {
	for len(c.rest) == 0 {
		if err := c.reader.read(ctx, stream.Offsets{c.name: c.next}, verifyBytes, func(_ kafka.TopicPartition, p *page) error {
			c.page, c.rest, c.next = p, p.records, p.next
			return nil
		}); err != nil {
			return nil, err
		}
		if !c.page.outside && len(c.rest) == 0 {
			return nil, nil
		}
		if c.page.outside { // retention has overtaken us
			logs, err := c.reader.bounds(ctx, []kafka.TopicPartition{c.name})
			if err != nil {
				return nil, err
			}
			if logs[c.name].start <= c.next {
				return nil, c.reader.blame(fmt.Errorf("%v was truncated while it was being compared", c.name))
			}
			c.start, c.next = logs[c.name].start, logs[c.name].start
		}
	}
	return &c.rest[0], nil
}

func (c *cursor) skip() { c.rest = c.rest[1:] }

// comparer merges the two logs of a partition by origin.
type comparer struct {
	*Comparison
	source, target cursor
	compared       *atomic.Int64
	began          time.Time
	reached        stream.Offsets // by the mirrors' group
}

func (c *comparer) differ(format string, args ...any) error {
	c.Difference = fmt.Sprintf(format, args...)
	return nil
}

func (c *comparer) run(ctx context.Context) error {
	// A message of the source may lack its copy only where the target's offsets show
	// that one has been removed. Every copy took one offset, from 0 on.
	lastOrigin, expected := int64(-1), int64(0)
	for waitingSince := c.began; ; {
		original, err := c.original(ctx)
		if errors.Is(err, errUnreadable) {
			if waitingSince = time.Now(); time.Since(c.began) > transactionPatience {
				return c.differ("the source's messages from offset %d on cannot be compared yet: %v", c.source.next, err)
			}
			if retry.Sleep(ctx, verifyPatience/10) {
				continue
			}
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		if original == nil && expected >= c.target.end {
			return nil
		}
		copied, err := c.target.peek(ctx)
		if err != nil {
			return err
		}
		removed := max(c.target.next, c.target.start) - expected
		origin := int64(beyondAll)
		if copied != nil {
			if origin, err = c.target.page.origin(copied); err != nil {
				return err
			}
			if removed = copied.Offset - expected; copied.Offset >= c.target.end {
				waitingSince = time.Now() // a mirror is at work
			}
		}
		switch {
		case origin == foreign:
			return c.differ("no mirror wrote the message at offset %d of the target", copied.Offset)
		case origin <= lastOrigin:
			return c.differ("the target repeats the source's offset %d at its offset %d", origin, copied.Offset)
		case original == nil && (copied == nil || copied.Offset >= c.target.end):
			return nil
		case original == nil && origin >= c.source.end:
			return c.differ("the target has a copy of offset %d at its offset %d, but the source ends at %d", origin, copied.Offset, c.source.end)
		case original == nil || origin < original.Offset:
			c.OnlyTarget++
		case origin == original.Offset:
			if what := differs(original, copied); what != "" {
				return c.differ("the message at offset %d of the source and its copy at offset %d of the target have %s", origin, copied.Offset, what)
			}
			c.Equal++
			c.source.skip()
		case removed > 0 && original.Offset < c.removedBelow(origin):
			expected, err = c.skipRemoved(ctx, c.removedBelow(origin), expected, removed)
			if err != nil && !errors.Is(err, errUnreadable) { // the next turn waits for that
				return err
			}
			continue
		case copied != nil:
			return c.differ("the message at offset %d of the source is missing before offset %d of the target", original.Offset, copied.Offset)
		case time.Since(waitingSince) > verifyPatience:
			return c.differ("the target lacks the source's messages from offset %d on (the source ends at %d): is the mirror behind, or stopped?", original.Offset, c.source.end)
		default:
			if !retry.Sleep(ctx, verifyPatience/30) {
				return ctx.Err()
			}
			continue
		}
		lastOrigin, expected = origin, copied.Offset+1
		c.target.skip()
		c.compared.Add(1)
	}
}

// original returns the source's next message, of those that it had at the start.
func (c *comparer) original(ctx context.Context) (*records.Record, error) {
	if len(c.source.rest) == 0 && c.source.next >= c.source.end {
		return nil, nil
	}
	r, err := c.source.peek(ctx)
	if r == nil && err == nil && c.source.next < c.source.end {
		return nil, errUnreadable
	}
	if r == nil || r.Offset >= c.source.end {
		c.source.next = c.source.end
		return nil, err
	}
	return r, nil
}

// removedBelow bounds the origins of copies that were removed before the next one.
// In an empty log there is no next one, and only the mirrors' group can tell.
func (c *comparer) removedBelow(next int64) int64 {
	if reached, known := c.reached[c.source.name]; known && next == beyondAll && c.target.start == c.target.end {
		return reached
	}
	return next
}

// skipRemoved passes over as many of the source's messages below origin as the
// target has lost offsets, and returns the first offset that is not accounted for.
func (c *comparer) skipRemoved(ctx context.Context, origin, expected, removed int64) (int64, error) {
	for ; removed > 0; removed-- {
		original, err := c.original(ctx)
		if original == nil || original.Offset >= origin {
			return expected, err
		}
		c.source.skip()
		c.compared.Add(1)
		c.OnlySource++
		expected++
	}
	return expected, nil
}

// differs names what a copy has not kept, or returns "".
func differs(original, copied *records.Record) string {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	switch headers := copied.Headers[:len(copied.Headers)-1]; {
	case !same(original.Key, copied.Key):
		return "different keys: " + contrast(original.Key, copied.Key)
	case !same(original.Value, copied.Value):
		return "different values: " + contrast(original.Value, copied.Value)
	case !slices.EqualFunc(original.Headers, headers, func(a, b kafka.Header) bool { return a.Key == b.Key && same(a.Value, b.Value) }):
		return fmt.Sprintf("different headers: %.40q and %.40q", original.Headers, headers)
	case original.Timestamp >= 0 && original.Timestamp != copied.Timestamp:
		return fmt.Sprintf("different timestamps: %d and %d", original.Timestamp, copied.Timestamp)
	}
	return ""
}

// contrast shows two fields from shortly before their first difference.
func contrast(a, b []byte) string {
	const lead, shown = 20, 40
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	at = max(at-lead, 0)
	show := func(field []byte) string {
		if field == nil {
			return "null"
		}
		return fmt.Sprintf("%q", field[at:min(len(field), at+shown)])
	}
	if at > 0 {
		return fmt.Sprintf("from byte %d on, %s and %s", at, show(a), show(b))
	}
	return show(a) + " and " + show(b)
}
