package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/commitlog"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// history is how one group has moved from reading to reading.
type history struct {
	kind    Kind
	tracks  map[kafka.TopicPartition]track
	samples []sample
	// hadMembers is the last reading at which it had any.
	hadMembers time.Time
}

// track is one partition. Its times are Unix milliseconds.
type track struct {
	offset, end int64
	// moved is when the offset got its value, or later.
	moved int64
	// waiting is since when messages have been seen to wait at that offset. It is
	// 0 if none do, and unseen if they already did at the first reading.
	waiting int64
}

const unseen = -1

// sample counts all movement since the first reading.
type sample struct {
	at                      time.Time
	consumed, produced, lag int64
}

// gap is a stretch of a log.
type gap struct {
	kafka.TopicPartition
	from, to int64
}

// judgement is what one reading knows beside the groups themselves.
type judgement struct {
	*Watcher
	src    groupview.Source
	report *Report
	now    time.Time
	bounds map[kafka.TopicPartition]groupview.Bounds
	// overdue has the offset below which messages are older than StalledAfter.
	overdue map[kafka.TopicPartition]broker.Found
	markers map[gap]bool
}

func (j *judgement) fill(ctx context.Context, s *Status) {
	g, h := s.Source, j.histories[s.Group]
	offsets := g.Offsets()
	*s = Status{
		Group: g.ID, Kind: kindOf(g), Source: g, Store: storeOf(g, offsets), Topics: append([]string{}, g.Topics()...), Partitions: len(offsets),
		Members: len(g.ZooKeeper.Members) + len(g.Kafka.Members), Membership: where(len(g.ZooKeeper.Members) > 0, len(g.Kafka.Members) > 0),
		Offsets: make([]Offset, 0, len(offsets)),
	}
	if s.Members > 0 {
		if h.hadMembers = j.now; s.Kind == UnknownKind {
			s.Kind = cmp.Or(h.kind, s.Kind)
		}
	}
	h.kind = s.Kind
	for _, tp := range kafka.Sorted(offsets) {
		s.Offsets = append(s.Offsets, Offset{tp, offsets[tp].Value})
	}
	if text := g.Disagreement(offsets); text != "" {
		s.Notes = append(s.Notes, text)
	}
	written := j.dateCommits(s, offsets)
	e := evidence{members: s.Members, temporary: s.Kind == Console, stored: len(offsets), blind: blindness(g), stopped: stopped(g)}
	if !s.IdleSince.IsZero() {
		e.idle = j.now.Sub(s.IdleSince)
	}
	if j.report.index == nil {
		e.blind = "cannot ask the brokers"
	} else if g.Kafka.Err == nil {
		j.measure(ctx, s, &e, written)
	}
	s.Verdict, s.Reason = e.verdict(j.Thresholds)
	s.Next = nextStep(s, j.report.index)
	if g.Moved() {
		s.Verdict, s.Reason, s.Next = Abandoned, g.ZooKeeper.Err.Error(), "none"
	}
}

func blindness(g *groupview.Group) string {
	switch kind := g.Kafka.ProtocolType; {
	case g.ZooKeeper.Err != nil:
		return g.ZooKeeper.Err.Error()
	case g.Kafka.Err != nil:
		return "cannot ask the brokers: " + g.Kafka.Err.Error()
	case kind != "" && kind != "consumer" && len(g.Kafka.Members) > 0:
		return "its members are not consumers, but speak the protocol " + kind
	}
	return ""
}

func stopped(g *groupview.Group) bool {
	z := &g.ZooKeeper
	return g.Kafka.ProtocolType != "" || z.IDs.Czxid > 0 && z.IDs.Pzxid >= z.LastWrite().Mzxid
}

// dateCommits sets LastCommit and IdleSince. It returns for each partition a time,
// in Unix milliseconds, since which its offset is known to have had its value.
func (j *judgement) dateCommits(s *Status, offsets map[kafka.TopicPartition]groupview.Offset) map[kafka.TopicPartition]int64 {
	g, z := s.Source, &s.Source.ZooKeeper
	commits, _ := j.log.Commits(g.ID)
	horizon := j.log.Horizon(g.ID)
	lastInZooKeeper := z.LastWrite().Mtime
	last, lastInKafka := int64(0), int64(0)
	for _, c := range commits {
		lastInKafka = max(lastInKafka, c.Last)
	}
	written := make(map[kafka.TopicPartition]int64, len(offsets))
	for tp, o := range offsets {
		at := j.now.UnixMilli()
		switch c, found := commits[tp]; {
		case o.Store == groupview.Storm:
			at, last = stormWritten(z, tp), max(last, lastInZooKeeper)
		case o.Store == groupview.ZooKeeper:
			at, last = z.Offsets[tp].Stat.Mtime, max(last, z.Offsets[tp].Stat.Mtime)
		case found && c.Offset == o.Value && c.Since > 0:
			at, last = c.Since, max(last, c.Last)
		case found: // it has moved since the topic was read
			last = max(last, c.Last)
		case !horizon.IsZero():
			at = horizon.UnixMilli()
		}
		if o.Store == groupview.Kafka && o.Other == o.Value {
			at, last = min(at, z.Offsets[tp].Stat.Mtime), max(last, z.Offsets[tp].Stat.Mtime)
		}
		written[tp] = at
	}
	if last > 0 {
		s.LastCommit = new(time.UnixMilli(last).UTC())
		s.CommitAge = new(max(j.now.Sub(*s.LastCommit), 0).Round(time.Millisecond).Seconds())
	}
	if lastInKafka == 0 && !horizon.IsZero() && g.Kafka.Exists() {
		lastInKafka = horizon.UnixMilli()
	}
	dated := lastInKafka > 0 || len(g.Kafka.Offsets) == 0 && z.Exists
	if s.Members == 0 && dated && z.Err == nil && g.Kafka.Err == nil {
		s.IdleSince = slices.MaxFunc([]time.Time{
			time.UnixMilli(max(lastInKafka, lastInZooKeeper, z.Root.Ctime)), j.report.clock.notBefore(z.IDs.Pzxid), j.histories[g.ID].hadMembers,
		}, time.Time.Compare)
	}
	return written
}

func stormWritten(z *groupview.InZooKeeper, tp kafka.TopicPartition) (at int64) {
	for _, node := range z.Foreign {
		if node.Storm != nil && node.Storm.TopicPartition == tp {
			at = max(at, node.Stat.Mtime)
		}
	}
	return at
}

// stillRead returns the topics that count for the verdict. Offsets outlive a
// subscription, and one of years ago must not make a sound group look stalled.
func (j *judgement) stillRead(ctx context.Context, s *Status, written map[kafka.TopicPartition]int64) map[string]bool {
	g, read := s.Source, map[string]bool{}
	known := len(g.Kafka.Members) == 0 || g.Kafka.State == kafkamember.Stable
	for _, m := range g.ZooKeeper.Members {
		covered, err := j.matcher.Expand(ctx, m.Subscription, s.Topics, false)
		known = known && err == nil && m.Err == nil
		for topic := range covered {
			read[topic] = true
		}
	}
	for _, m := range g.Kafka.Members {
		for _, topic := range m.Topics {
			read[topic] = true
		}
	}
	if s.Members == 0 || !known {
		for tp, at := range written {
			if j.now.Sub(time.UnixMilli(at)) < j.AbandonedAfter {
				read[tp.Topic] = true
			}
		}
	}
	if len(read) == 0 {
		for _, topic := range s.Topics {
			read[topic] = true
		}
	}
	return read
}

// measure adds the lag, and the movement since earlier readings.
func (j *judgement) measure(ctx context.Context, s *Status, e *evidence, written map[kafka.TopicPartition]int64) {
	g, h, meta := s.Source, j.histories[s.Group], j.report.index.Meta
	read, tracks := j.stillRead(ctx, s, written), make(map[kafka.TopicPartition]track, len(s.Offsets))
	now := sample{at: j.now}
	if n := len(h.samples); n > 0 {
		now.consumed, now.produced = h.samples[n-1].consumed, h.samples[n-1].produced
	}
	dropped, timed := map[string]bool{}, true
	var pastEnd []kafka.TopicPartition
	for _, o := range s.Offsets {
		tp := o.TopicPartition
		b, known := j.bounds[tp]
		switch _, exists := slices.BinarySearch(meta.Partitions[tp.Topic], tp.Partition); {
		case !exists && meta.Errors[tp.Topic] == nil, !read[tp.Topic]:
			dropped[tp.Topic] = true
			continue
		case !known:
			e.partly = fmt.Sprintf("the leader of %v does not answer", tp)
			continue
		}
		lag, lost := b.Unread(o.Value)
		if lag < 0 && j.src.Isolation == broker.ReadUncommitted {
			pastEnd = append(pastEnd, tp)
		}
		if lost > 0 && e.lost == 0 {
			e.losing = tp
		}
		e.offsets, e.lag, e.lost = e.offsets+1, e.lag+max(lag, 0), e.lost+lost
		before, seen := h.tracks[tp]
		if seen { // an offset that moves back, or a log that shrinks, is no movement
			now.consumed, now.produced = now.consumed+max(o.Value-before.offset, 0), now.produced+max(b.End-before.end, 0)
		}
		tracks[tp] = before.next(seen, o.Value, b.End, written[tp], j.now.UnixMilli())
		if lag > 0 {
			timed = j.weigh(ctx, e, tp, tracks[tp]) && timed
		}
	}
	for _, topic := range s.Topics {
		for _, p := range meta.Partitions[topic] {
			b := j.bounds[kafka.TopicPartition{Topic: topic, Partition: p}]
			e.unread = e.unread || read[topic] && b.End > b.Start
		}
	}
	for _, tp := range kafka.Sorted(g.ZooKeeper.Offsets) {
		if err := g.ZooKeeper.Offsets[tp].Err; err != nil && s.Store != string(groupview.Kafka) {
			e.partly, e.stored = err.Error(), e.stored+1
		}
	}
	if len(pastEnd) > 0 {
		e.partly = "the offset is past the end of the log in " + kafka.Brief(pastEnd)
	}
	if len(dropped) > 0 && e.offsets > 0 {
		s.Notes = append(s.Notes, "not counted, being gone or no longer read: "+strings.Join(slices.Sorted(maps.Keys(dropped)), ", "))
	}
	if s.Lost, now.lag = e.lost, e.lag; e.offsets > 0 {
		s.Lag = new(e.lag)
	}
	h.tracks = tracks
	h.compare(e, now, j.StalledAfter)
	if !timed && e.produced > 0 && s.CommitAge != nil {
		// Without timestamps, the backlog is measured by the present rate of arrival.
		e.late = e.late || float64(e.lag)*e.window.Seconds()/float64(e.produced) > *s.CommitAge+j.StalledAfter.Seconds()
	}
}

// next follows a partition to a new reading.
func (before track) next(seen bool, offset, end, written, now int64) track {
	t := track{offset: offset, end: end, moved: written, waiting: unseen}
	if seen && offset == before.offset {
		t.moved, t.waiting = min(written, before.moved), cmp.Or(before.waiting, now)
	} else if seen {
		t.moved, t.waiting = now, now
	}
	if offset >= end {
		t.waiting = 0
	}
	return t
}

// weigh looks at a partition that has messages waiting. It reports whether the
// broker could tell their age.
//
// An old offset alone is no stall: on a quiet topic it rests for days, and the next
// commit may be due in a moment. So a message must have waited too, by its timestamp
// or as seen from here. With neither to go by, the old offset has to do.
func (j *judgement) weigh(ctx context.Context, e *evidence, tp kafka.TopicPartition, t track) (timed bool) {
	found, asked := j.overdue[tp]
	timed = asked && !found.Coarse
	late := asked && found.Offset > t.offset || t.waiting > 0 && j.now.Sub(time.UnixMilli(t.waiting)) >= j.StalledAfter
	still := j.now.Sub(time.UnixMilli(t.moved))
	if timed && (late || e.stopped) && j.onlyMarkers(ctx, gap{tp, t.offset, t.end}) {
		e.lag -= t.end - t.offset
		return true
	}
	if e.late = e.late || late; (late || !timed && t.waiting == unseen) && still > e.stuckFor {
		e.stuck, e.stuckFor = tp, still
	}
	return timed
}

// onlyMarkers reports whether a short stretch holds no message. Many clients never
// commit past the marker that ends a transaction, so their lag stays at 1.
func (j *judgement) onlyMarkers(ctx context.Context, stretch gap) bool {
	const longest = 2
	if stretch.to-stretch.from > longest {
		return false
	}
	empty, known := j.markers[stretch]
	if !known {
		empty, known = j.Watcher.markers[stretch]
	}
	if !known {
		messages, leader := 0, j.report.index.Meta.Leaders[stretch.TopicPartition].Addr
		fetched, err := commitlog.Scan(ctx, j.src.Brokers, leader, stretch.TopicPartition, stretch.from, stretch.to, func(*records.Record) { messages++ })
		if err != nil {
			return false // and the next reading asks again
		}
		empty = fetched > 0 && messages == 0
	}
	if j.markers == nil {
		j.markers = map[gap]bool{}
	}
	j.markers[stretch] = empty
	return empty
}

// compare adds a sample, and gives e the movement over about the last window.
func (h *history) compare(e *evidence, now sample, window time.Duration) {
	h.samples = append(h.samples, now)
	for len(h.samples) > 2 && now.at.Sub(h.samples[1].at) >= window {
		h.samples = h.samples[1:]
	}
	first := h.samples[0]
	e.window, e.lagBefore = now.at.Sub(first.at), first.lag
	e.consumed, e.produced = now.consumed-first.consumed, now.produced-first.produced
}
