package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// MoveRequest says which groups to move, and where.
type MoveRequest struct {
	// Groups is nil for all that have offsets, except the mirrors' own.
	Groups []string
	// Topics, if any, are the only ones whose offsets move.
	Topics []string
	// Back moves from the target to the source.
	Back bool
	// Storage is where the groups keep their offsets on the source, if that is known.
	Storage znodes.Storage
	// AllowRewind replaces offsets that the group has already gone beyond.
	AllowRewind bool
}

// Move is the plan for one group, and then its outcome.
type Move struct {
	Group      string     `json:"group"`
	Status     MoveStatus `json:"status"`
	Partitions []Moved    `json:"partitions"`
	Notes      []string   `json:"notes"`

	req        MoveRequest
	from, to   *groupState
	given, new stream.Offsets
}

// MoveStatus says what has become of a Move.
type MoveStatus string

// The states of a Move.
const (
	Planned     MoveStatus = "planned"
	Done        MoveStatus = "moved"
	DoneEarlier MoveStatus = "moved earlier"
	Failed      MoveStatus = "failed"
)

// Moved is a group's place in one partition, on both sides. The side that it
// leaves is nil if it had no offset there.
type Moved struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Source    *int64 `json:"source_offset"`
	Target    *int64 `json:"target_offset"`
}

// PlanMoves works out the new offsets, and changes nothing. Beside an error it
// returns as much of the plans as it can. The error matches ErrNotYet if waiting
// may remove all that stands in the way.
func (p *Pair) PlanMoves(ctx context.Context, req MoveRequest) ([]*Move, error) {
	moves, err := p.readMoves(ctx, req)
	if err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	for _, m := range moves {
		partitions = slices.AppendSeq(partitions, maps.Keys(m.given))
	}
	all, err := p.surveyTopics(ctx, topicsIn(partitions))
	if err != nil {
		return nil, fmt.Errorf("%w (--topic chooses the topics that move)", err)
	}
	var lasting, passing []error
	for _, m := range moves {
		if err := p.plan(ctx, m, all); errors.Is(err, ErrNotYet) {
			passing = append(passing, fmt.Errorf("the group '%s': %w", m.Group, err))
		} else if err != nil {
			lasting = append(lasting, fmt.Errorf("the group '%s': %w", m.Group, err))
		}
	}
	if len(lasting) > 0 {
		return moves, errors.Join(lasting...)
	}
	return moves, errors.Join(passing...)
}

// readMoves reads each group on both sides.
func (p *Pair) readMoves(ctx context.Context, req MoveRequest) (moves []*Move, err error) {
	from, to, groups := p.source, p.target, req.Groups
	if req.Back {
		from, to = to, from
	}
	if groups == nil {
		if groups, err = from.groups(ctx); err != nil {
			return nil, err
		}
	}
	existing, err := from.partitionCounts(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, topic := range req.Topics {
		if existing[topic] == 0 {
			return nil, fmt.Errorf("the %s has no topic '%s'", from.name, topic)
		}
	}
	for _, group := range groups {
		if req.Groups == nil && (strings.HasPrefix(group, departurePrefix) || p.isMirrorGroup(ctx, group)) {
			continue
		}
		m := &Move{Group: group, Status: Planned, Partitions: []Moved{}, Notes: []string{}, req: req}
		if m.from, err = from.readGroup(ctx, group); err != nil {
			return nil, err
		}
		if len(m.from.topics()) == 0 { // its first commit may be yet to come
			if err := m.from.requireStopped(ctx); err != nil {
				return nil, fmt.Errorf("the group '%s': %w", group, err)
			}
		}
		if m.chooseOffsets(existing); len(m.given) == 0 && req.Groups == nil {
			continue
		} else if len(m.given) == 0 {
			return nil, fmt.Errorf("the group '%s' has no offsets to move on the %s", group, from.name)
		}
		if len(m.from.inKafka) > 0 {
			if offsets := from.readOn(ctx, group); len(offsets) > 0 {
				m.notef("%v", from.errReadOn(offsets))
			}
		}
		if m.to, err = to.readGroup(ctx, group); err != nil {
			return nil, err
		}
		moves = append(moves, m)
	}
	if len(moves) == 0 {
		return nil, fmt.Errorf("no group has offsets to move on the %s", from.name)
	}
	return moves, nil
}

func (p *Pair) isMirrorGroup(ctx context.Context, group string) bool {
	members, _ := p.source.members(ctx, group) // planning meets the same error
	return strings.HasPrefix(group, groupPrefix) || slices.ContainsFunc(members, func(id string) bool { return strings.Contains(id, p.tag()) })
}

func (m *Move) notef(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// chooseOffsets sets the offsets that are to be translated.
func (m *Move) chooseOffsets(existing map[string]int) {
	var guessed, gone, left []kafka.TopicPartition
	m.given, guessed = m.from.offsets(m.req.Storage)
	for _, tp := range kafka.Sorted(m.given) {
		switch {
		case int(tp.Partition) >= existing[tp.Topic]:
			gone = append(gone, tp)
		case len(m.req.Topics) > 0 && !slices.Contains(m.req.Topics, tp.Topic):
			left = append(left, tp)
		default:
			continue
		}
		delete(m.given, tp)
	}
	if len(guessed) > 0 {
		m.notef("ZooKeeper and Kafka have different offsets for %s, and the larger ones move; --offsets-storage chooses a store", kafka.Brief(guessed))
	}
	if len(gone) > 0 {
		m.notef("left out %s, which the %s does not have", kafka.Brief(gone), m.from.name)
	}
	if len(left) > 0 {
		m.notef("the offsets of %s stay behind, but the whole group is kept from reading on the %s", strings.Join(topicsIn(left), ", "), m.from.name)
	}
}

func (p *Pair) plan(ctx context.Context, m *Move, all map[kafka.TopicPartition]*standing) error {
	t, err := p.translate(ctx, all, m.given, m.req.Back)
	if err != nil {
		return err
	}
	m.new, m.Notes = t.offsets, append(m.Notes, t.notes()...)
	maps.DeleteFunc(m.new, func(tp kafka.TopicPartition, _ int64) bool { return t.problems[tp] != nil })
	present, _ := m.to.offsets(m.req.Storage)
	m.fillIn(all, present)
	m.listPartitions()
	untranslated := t.err()
	if untranslated != nil && !errors.Is(untranslated, ErrNotYet) {
		return untranslated
	}
	if err := m.from.requireStopped(ctx); err != nil || untranslated != nil {
		return errors.Join(err, untranslated)
	}
	if m.to.fenced() && !m.from.fenced() { // its offsets there are out of date, and our members there only wait
		return nil
	}
	var ahead []kafka.TopicPartition
	arrived := m.from.fenced()
	for _, tp := range kafka.Sorted(m.new) {
		offset, ok := present[tp]
		if arrived = arrived && ok && offset >= m.new[tp]; ok && offset > m.new[tp] {
			ahead = append(ahead, tp)
		}
	}
	switch {
	case m.to.fenced() && len(ahead) > 0 && !m.req.AllowRewind:
		return fmt.Errorf("it has read further on the %s, in %s, and a move from there was cut short: finish that one or, if those offsets are out of date, add --allow-rewind",
			m.to.name, kafka.Brief(ahead))
	case m.to.fenced():
		return nil
	case len(ahead) > 0 && m.req.AllowRewind:
	case arrived:
		m.Status = DoneEarlier
		return nil
	case len(ahead) > 0:
		return fmt.Errorf("it has read further on the %s, in %s; if those offsets are out of date, add --allow-rewind", m.to.name, kafka.Brief(ahead))
	}
	return m.to.requireStopped(ctx)
}

// fillIn starts the partitions in which the group has no offset at their beginning.
// Most clients would start at the end, and skip what came meanwhile. An offset on
// the other side counts only after an earlier move, for it may be a rehearsal's.
func (m *Move) fillIn(all map[kafka.TopicPartition]*standing, present stream.Offsets) {
	var filled []kafka.TopicPartition
	topics := topicsIn(kafka.Sorted(m.given))
	own := m.to.fenced() || m.from.fenced() && !m.req.AllowRewind
	for _, tp := range kafka.Sorted(all) {
		log := all[tp].bounds
		if m.req.Back {
			log = all[tp].source
		}
		_, given := m.given[tp]
		if offset, there := present[tp]; given || there && (own || offset <= log.start) || !slices.Contains(topics, tp.Topic) {
			continue
		}
		if m.new[tp] = log.start; log.start < log.end {
			filled = append(filled, tp)
		}
	}
	if len(filled) > 0 {
		m.notef("it has no offset for %s, and will read there from the beginning", kafka.Brief(filled))
	}
}

func (m *Move) listPartitions() {
	both := maps.Clone(m.given)
	maps.Copy(both, m.new)
	for _, tp := range kafka.Sorted(both) {
		row := Moved{Topic: tp.Topic, Partition: tp.Partition}
		if offset, ok := m.given[tp]; ok {
			row.Source = &offset
		}
		if offset, ok := m.new[tp]; ok {
			row.Target = &offset
		}
		if m.req.Back {
			row.Source, row.Target = row.Target, row.Source
		}
		m.Partitions = append(m.Partitions, row)
	}
}

func (g *groupState) requireStopped(ctx context.Context) error {
	const most = 3
	ids, err := g.members(ctx, string(g.id))
	if err != nil || len(ids) == 0 || g.moved != nil && !g.marker.Phase.Switched() { // stragglers that the fence holds back
		return err
	}
	names := strings.Join(ids[:min(len(ids), most)], ", ")
	if len(ids) > most {
		names += fmt.Sprintf(" and %d more", len(ids)-most)
	}
	return notYetError{fmt.Errorf("its consumers are still active on the %s: stop %s", g.name, names)}
}

// Apply carries a plan out. It closes the old side before it opens the new one,
// so a move that is cut short leaves a group that can read nowhere, never one
// that reads in both places. Planning and applying again then finishes it.
func (m *Move) Apply(ctx context.Context) error {
	if m.Status == DoneEarlier {
		return nil
	}
	m.Status = Failed
	if err := m.leave(ctx); err != nil {
		return fmt.Errorf("the group '%s': %w", m.Group, err)
	}
	if err := m.arrive(ctx); err != nil {
		return fmt.Errorf("the group '%s' has left the %s, so run the command again to finish its move: %w", m.Group, m.from.name, err)
	}
	m.Status = Done
	return nil
}

func (m *Move) leave(ctx context.Context) error {
	if err := m.from.fence(ctx, strings.Join(m.to.settings.BootstrapServers, ",")); err != nil {
		return err
	}
	// A member may have committed and left since the plan was made.
	now, err := m.from.readGroup(ctx, m.Group)
	if err != nil {
		return err
	}
	planned, _ := m.from.offsets(m.req.Storage)
	if present, _ := now.offsets(m.req.Storage); !maps.Equal(planned, present) {
		err = notYetError{errors.New("its offsets have just changed")}
	} else {
		err = now.seal(ctx)
	}
	if err != nil && m.from.moved == nil {
		err = errors.Join(err, now.lift(ctx))
	}
	if err == nil && now.exposed(ctx) {
		outcome := "a running mirror reports one that commits"
		if err := now.noteDeparture(ctx); err != nil {
			outcome = fmt.Sprintf("it would go unnoticed (%v)", err)
		}
		m.notef("on the %s, only members that use this library are kept from reading; Kafka's coordinator would let another client join, and %s", m.from.name, outcome)
	}
	return err
}

func (m *Move) arrive(ctx context.Context) error {
	entries := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for tp, offset := range m.new {
		// The text beside an offset is the application's. A landmark describes one log.
		entry := kafkaoffsets.Entry{Offset: offset}
		if text := m.from.inKafka[tp].Metadata; text != kafkaoffsets.Seal {
			entry.Metadata = text
		}
		entries[tp] = entry
	}
	if len(m.to.inKafka) > 0 {
		if err := m.to.eraseDeparture(ctx); err != nil {
			m.notef("a mirror will take its members on the %s for stragglers: %v", m.to.name, err)
		}
	}
	if err := m.to.write(ctx, entries, m.req.Storage); err != nil {
		return err
	}
	return m.to.lift(ctx)
}

// RequireStopped fails, with ErrNotYet, while a group has members on the side that
// it is to leave.
func RequireStopped(ctx context.Context, moves []*Move) error {
	for _, m := range moves {
		if err := m.from.requireStopped(ctx); err != nil {
			return fmt.Errorf("the group '%s': %w", m.Group, err)
		}
	}
	return nil
}
