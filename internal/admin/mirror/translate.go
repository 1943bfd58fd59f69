package mirror

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/stream"
)

// ErrNotYet matches what stands in the way of a move and can pass by itself: a
// group's members, and a mirror that has not come far enough.
var ErrNotYet = errors.New("not yet")

type notYetError struct{ error }

func (notYetError) Is(target error) bool { return target == ErrNotYet }

// translation is the offsets on one side that match given ones on the other.
type translation struct {
	offsets stream.Offsets
	// inexact has the partitions in which messages may repeat.
	inexact  []kafka.TopicPartition
	problems map[kafka.TopicPartition]error
}

func newTranslation() *translation {
	return &translation{offsets: stream.Offsets{}, problems: map[kafka.TopicPartition]error{}}
}

// err matches ErrNotYet only if every problem does.
func (t *translation) err() error {
	var lasting, passing []error
	for _, tp := range kafka.Sorted(t.problems) {
		if err := t.problems[tp]; errors.Is(err, ErrNotYet) {
			passing = append(passing, err)
		} else {
			lasting = append(lasting, err)
		}
	}
	if len(lasting) > 0 {
		return broker.Summary(lasting)
	}
	return broker.Summary(passing)
}

func (t *translation) notes() []string {
	if len(t.inexact) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the copies that would tell the exact place in %s have expired or are mixed with other data; nothing is skipped, but messages may repeat",
		kafka.Brief(t.inexact))}
}

// surveyTopics is survey for whole topics, which must match on both sides.
func (p *Pair) surveyTopics(ctx context.Context, topics []string) (map[kafka.TopicPartition]*standing, error) {
	there, err := p.target.partitionCounts(ctx, topics)
	if err != nil {
		return nil, err
	}
	here, err := p.source.partitionCounts(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		switch {
		case here[topic] == 0:
			return nil, fmt.Errorf("the source has no topic '%s'", topic)
		case there[topic] == 0:
			return nil, notYetError{fmt.Errorf("the target has no topic '%s': mirror it first", topic)}
		case there[topic] < here[topic]:
			return nil, notYetError{fmt.Errorf("the topic '%s' has %d partitions on the source and only %d on the target: is the mirror running?", topic, here[topic], there[topic])}
		case there[topic] > here[topic]:
			return nil, fmt.Errorf("the topic '%s' has %d partitions on the source and %d on the target", topic, here[topic], there[topic])
		}
	}
	all, err := p.survey(ctx, partitionsOf(here))
	if err == nil {
		err = p.findUncopied(ctx, all)
	}
	return all, err
}

// toTarget finds, for each source offset, the place on the target from which the
// same messages follow.
func (p *Pair) toTarget(ctx context.Context, all map[kafka.TopicPartition]*standing, offsets stream.Offsets) (*translation, error) {
	t, searches := newTranslation(), map[kafka.TopicPartition]*search{}
	// front has the partitions whose place is the start of a log that retention has
	// cut, and the origin of the first copy there.
	front := stream.Offsets{}
	for tp, offset := range offsets {
		switch s := all[tp]; {
		case offset > s.source.end:
			t.problems[tp] = fmt.Errorf("the offset %d is past the end of %v on the source, %d: reset it first", offset, tp, s.source.end)
		case s.last == nil && s.start > 0:
			t.offsets[tp], front[tp] = s.start, beyondAll
		case s.foreign != nil && s.behind:
			t.problems[tp] = fmt.Errorf("the target lacks %v from the source's offset %d on, and no mirror can add that, because others have written there from offset %d on",
				tp, s.uncopied, s.foreign.offset)
		case s.last != nil && s.last.origin >= offset:
			searches[tp] = &search{goal: offset, low: s.start, high: s.last.offset, after: s.last, guess: s.last.offset - (s.last.origin - offset) - 1}
		case s.uncopied < offset:
			t.problems[tp] = notYetError{fmt.Errorf("the mirror has copied %v up to offset %d, and not yet up to %d", tp, s.uncopied, offset)}
		case s.last != nil:
			t.offsets[tp] = s.last.offset + 1
		default:
			t.offsets[tp] = s.start
		}
	}
	if err := p.target.reader().search(ctx, searches, nil); err != nil {
		return nil, err
	}
	for _, tp := range kafka.Sorted(searches) {
		s := searches[tp]
		if t.offsets[tp] = s.high; s.after.origin == foreign {
			t.inexact = append(t.inexact, tp)
		} else if s.before == nil && all[tp].start > 0 && s.after.origin > s.goal {
			front[tp] = s.after.origin
		}
	}
	return t, p.checkFronts(ctx, all, offsets, front, t)
}

// checkFronts refuses a place before which the target has lost unread messages.
func (p *Pair) checkFronts(ctx context.Context, all map[kafka.TopicPartition]*standing, offsets, front stream.Offsets, t *translation) error {
	if len(front) == 0 {
		return nil
	}
	from := stream.Offsets{}
	for tp := range front {
		from[tp] = max(offsets[tp], all[tp].source.start)
	}
	unread, err := p.source.reader().firsts(ctx, from)
	if err != nil {
		return err
	}
	settings, _, err := p.target.topicSettings(ctx, topicsIn(kafka.Sorted(front)))
	if err != nil {
		return err
	}
	for _, tp := range kafka.Sorted(front) {
		s, next := all[tp], unread[tp].origin
		switch {
		case next == foreign && s.expired() && s.behind: // what was read may still be copied
			t.inexact = append(t.inexact, tp)
		case next == foreign || next >= front[tp]:
		case s.expired():
			t.problems[tp] = notYetError{fmt.Errorf("%v is empty on the target: the message at the source's offset %d has expired there, or is not copied yet", tp, next)}
		case strings.Contains(settings[tp.Topic][policyKey], "delete"):
			t.problems[tp] = fmt.Errorf("retention on the target has removed the unread message at offset %d of %v: read on at the source first, "+
				"or delete the topic on the target and mirror it again", next, tp)
		}
	}
	return nil
}

// toSource is the way back.
func (p *Pair) toSource(ctx context.Context, all map[kafka.TopicPartition]*standing, offsets stream.Offsets) (*translation, error) {
	t, from := newTranslation(), stream.Offsets{}
	for _, tp := range kafka.Sorted(offsets) {
		s, offset := all[tp], offsets[tp]
		switch {
		case offset > s.end || offset < s.start && s.last != nil:
			t.problems[tp] = fmt.Errorf("the offset %d is outside %v on the target, which runs from %d to %d: reset it first", offset, tp, s.start, s.end)
			continue
		case s.last != nil:
			t.offsets[tp] = s.last.origin + 1
		default:
			if t.offsets[tp] = s.source.start; s.start > 0 && s.behind {
				t.inexact = append(t.inexact, tp)
			}
		}
		if s.foreign != nil {
			offset = max(offset, s.foreign.offset)
		}
		if offset = max(offset, s.start); offset < s.end {
			from[tp] = offset
		}
	}
	suspect := stream.Offsets{}
	err := p.target.reader().read(ctx, from, probeBytes, func(tp kafka.TopicPartition, page *page) error {
		if page.outside {
			return errShifted
		}
		if len(page.records) == 0 {
			return nil
		}
		r := &page.records[0]
		origin, err := page.origin(r)
		if origin == foreign {
			t.problems[tp] = errOnlyOnTarget(tp, r.Offset)
		} else if all[tp].foreign == nil && !all[tp].continues(page.batches[0]) {
			suspect[tp] = r.Offset
		}
		// What lies between was compacted away, and had lower origins.
		t.offsets[tp] = origin - (r.Offset - from[tp])
		return err
	})
	if err == nil {
		err = p.findForeign(ctx, all, suspect, t)
	}
	for tp, offset := range t.offsets {
		s := all[tp]
		if s.foreign != nil && s.last != nil && offsets[tp] <= s.last.offset && t.problems[tp] == nil {
			t.problems[tp] = errShifted // the foreign messages have gone meanwhile
		}
		if offset < s.source.start && t.problems[tp] == nil {
			if s.last.origin < offset { // all that was copied is read, and the rest is lost either way
				t.offsets[tp] = s.source.start
			} else {
				t.problems[tp] = fmt.Errorf("retention on the source has removed the unread message at offset %d of %v: read on at the target first", offset, tp)
			}
		}
	}
	return t, err
}

func errOnlyOnTarget(tp kafka.TopicPartition, offset int64) error {
	return fmt.Errorf("%v has unread messages from offset %d on that are only on the target: stop its producers there, and read them first", tp, offset)
}

// findForeign refuses the way back past a message that lies between copies. A
// mirror leaves one there when it learns of it from the answer to its next batch.
func (p *Pair) findForeign(ctx context.Context, all map[kafka.TopicPartition]*standing, from stream.Offsets, t *translation) error {
	for reader := p.target.reader(); len(from) > 0; {
		next := stream.Offsets{}
		if err := reader.read(ctx, from, verifyBytes, func(tp kafka.TopicPartition, page *page) error {
			if page.outside {
				return errShifted
			}
			for i := range page.records {
				if origin, err := page.origin(&page.records[i]); err != nil {
					return err
				} else if origin == foreign {
					t.problems[tp] = errOnlyOnTarget(tp, page.records[i].Offset)
					return nil
				}
			}
			if len(page.records) > 0 && page.next < all[tp].end && !all[tp].continues(page.batches[len(page.batches)-1]) {
				next[tp] = page.next
			}
			return nil
		}); err != nil {
			return err
		}
		from = next
	}
	return nil
}

func (p *Pair) translate(ctx context.Context, all map[kafka.TopicPartition]*standing, offsets stream.Offsets, back bool) (*translation, error) {
	for _, tp := range kafka.Sorted(offsets) {
		if all[tp] == nil {
			return nil, fmt.Errorf("the topic '%s' has no partition %d", tp.Topic, tp.Partition)
		}
	}
	if back {
		return p.toSource(ctx, all, offsets)
	}
	return p.toTarget(ctx, all, offsets)
}

// Place is the next offset to read in one partition.
type Place struct {
	kafka.TopicPartition
	Offset int64
}

// Translate returns the offsets on the target that match places on the source
// or, if back, the reverse. It changes nothing. The error may match ErrNotYet.
func (p *Pair) Translate(ctx context.Context, places []Place, back bool) (offsets []int64, notes []string, err error) {
	// A layer names each partition once.
	var layers []stream.Offsets
	layerOf, depth := make([]int, len(places)), map[kafka.TopicPartition]int{}
	for i, place := range places {
		if layerOf[i] = depth[place.TopicPartition]; layerOf[i] == len(layers) {
			layers = append(layers, stream.Offsets{})
		}
		layers[layerOf[i]][place.TopicPartition] = place.Offset
		depth[place.TopicPartition]++
	}
	all, err := p.surveyTopics(ctx, topicsIn(kafka.Sorted(depth)))
	if err != nil {
		return nil, nil, err
	}
	for i, layer := range layers {
		t, err := p.translate(ctx, all, layer, back)
		if err == nil {
			err = t.err()
		}
		if err != nil {
			return nil, nil, err
		}
		layers[i], notes = t.offsets, append(notes, t.notes()...)
	}
	for i, place := range places {
		offsets = append(offsets, layers[layerOf[i]][place.TopicPartition])
	}
	return offsets, notes, nil
}
