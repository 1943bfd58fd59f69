package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// inquiry is a lookup of the bounds of some logs. Each fetcher has its own, so that
// a silent broker holds up no others.
type inquiry struct {
	fetcher   *fetcher
	questions []question
}

// question is one partition's part of an inquiry, with its answer.
type question struct {
	p *partition
	kafka.TopicPartition
	// offset is the position, which says what is wanted: one end, or all.
	offset int64
	// epoch, unless it is noEpoch, is one whose end is wanted.
	epoch int32

	// start and end are those of the log, and readable is the end that the
	// isolation level allows.
	start, end, readable int64
	// epochEnd is that of the log's last epoch up to the one that was named. Its
	// offset is -1 if the broker cannot tell.
	epochEnd broker.EpochEnd
	err      error
}

// inquire starts an inquiry for the fetcher's partitions that wait for one.
func (s *scheduler) inquire(f *fetcher) {
	if f.inquiry != nil || f.seeking.len == 0 {
		return
	}
	f.inquiry = &inquiry{fetcher: f}
	for p := range f.seeking.all() {
		q := question{p: p, TopicPartition: p.TopicPartition, offset: p.offset, epoch: noEpoch}
		if p.landmark.HasEpoch {
			q.epoch = p.landmark.LeaderEpoch
		}
		s.enter(p, bounding)
		p.inquiry, f.inquiry.questions = f.inquiry, append(f.inquiry.questions, q)
	}
	s.out.inquiries = append(s.out.inquiries, f.inquiry)
}

// bounded takes the answers to an inquiry.
func (s *scheduler) bounded(in *inquiry) {
	s.touch(in.fetcher).inquiry = nil
	for _, q := range in.questions {
		switch p := q.p; {
		case p.inquiry != in || s.dropped(p):
		case errors.Is(q.err, os.ErrDeadlineExceeded):
			s.timedOut(in.fetcher, q.err, p.since)
		case q.err != nil:
			s.lose(p, q.err, p.since)
		case p.offset < 0:
			s.reset(p, q, p.offset)
		case p.searching:
			s.search(p, q)
		case p.epochInDoubt && q.epochEnd.Offset >= 0 && q.epochEnd.Offset <= p.landmark.Offset:
			s.search(p, q)
		case p.epochInDoubt:
			p.epochInDoubt = false
			s.enter(p, waiting)
		default:
			s.judgeRefusal(p, q)
		}
	}
}

// judgeRefusal decides what it means that an offset was called out of range. One
// refusal proves nothing: the broker may have been deposed, and a new leader's end
// can lag behind its log. So the leader is looked up again, and must refuse again.
func (s *scheduler) judgeRefusal(p *partition, q question) {
	r, leader := &p.refusal, p.route.leader
	err := broker.CodeError(kafka.OffsetOutOfRange)
	sure := leader == p.servedBy || len(s.leaders.brokers) == 1 || r.offset < q.start || s.now.Sub(r.since) >= refusalPatience
	switch {
	case r.ofLandmark && r.offset < q.start:
		s.entryUnknown(p)
	case r.offset >= q.start && r.offset <= q.end:
		r.by = broker.Node{}
		s.lose(p, err, s.now)
	case r.by != leader:
		r.by, r.since = leader, s.now
		s.lose(p, err, s.now)
	case !sure:
		s.lose(p, err, s.now)
	case r.ofLandmark || p.newLife || p.landmark.HasEntry && p.landmark.Offset >= q.end:
		p.replaced = true
		s.search(p, q)
	case p.landmark.HasEntry && r.offset > q.end: // the log was cut somewhere after the landmark
		s.goBack(p, p.landmark.Offset+1, p.landmark)
	case s.opts.Reset == 0:
		s.fail(p, fmt.Errorf("%w, which runs from %d to %d: %w", feed.ErrOutOfRange, q.start, q.end, err))
	default:
		s.reset(p, q, s.opts.Reset)
	}
}

// reset sends the reader to one end of the log.
func (s *scheduler) reset(p *partition, q question, to int64) {
	at := kafka.Position{Offset: q.readable, Landmark: p.epochLandmark(q.readable)}
	if to == kafka.Earliest {
		at = kafka.Position{Offset: q.start, Landmark: kafka.Landmark{TopicID: p.route.topicID}}
	}
	s.forget(p)
	p.sink.Reset(feed.Jump{To: at})
}

// epochLandmark is for an offset of the leader's log that may be stored, or cut
// off, before any entry near it is seen. The present epoch reaches that offset.
func (p *partition) epochLandmark(offset int64) kafka.Landmark {
	l := kafka.Landmark{TopicID: p.route.topicID}
	if p.route.epoch != noEpoch && offset > 0 {
		l.HasEpoch, l.LeaderEpoch, l.Offset = true, p.route.epoch, offset-1
	}
	return l
}

// search looks for the last place where a replaced log agrees with the one that
// was read. Leader epochs tell it exactly, if the topic is known to be the same and
// has had an election: a new topic counts its epochs from 0 again, and would look
// like the old one cut short. Otherwise the place is after the newest landmark of
// the trail that is still there, or else at the log's start.
func (s *scheduler) search(p *partition, q question) {
	failed := p.landmark.Offset
	p.searching, p.refusal = false, refusal{}
	sameTopic := !p.newLife && p.route.topicID != [16]byte{} && p.route.topicID == p.landmark.TopicID
	if end := q.epochEnd; sameTopic && p.route.epoch > q.epoch && end.Offset >= 0 && end.Offset <= failed {
		offset := min(end.Offset, p.offset)
		if end.Epoch < q.epoch && p.epochFrom >= 0 {
			offset = min(offset, p.epochFrom) // the earlier epoch may have ended sooner in the log that we read
		}
		offset = max(offset, q.start)
		s.goBack(p, offset, p.epochLandmark(offset))
		return
	}
	p.trail = slices.DeleteFunc(p.trail, func(l kafka.Landmark) bool { return l.Offset < q.start || l.Offset >= min(q.end, failed) })
	if p.newLife || len(p.trail) == 0 {
		s.goBack(p, q.start, kafka.Landmark{})
		return
	}
	last := len(p.trail) - 1
	p.landmark, p.trail, p.doubt, p.epochFrom = p.trail[last], p.trail[:last], true, -1
	s.goFirst(p)
}

var errNoOffset = errors.New("the broker named no offset to start from")

// ask fills in the answers. It is the only part of this file that does I/O.
func (in *inquiry) ask(ctx context.Context, cluster *broker.Cluster, isolation broker.Isolation) {
	list := func(at int64, isolation broker.Isolation, field func(*question) *int64) {
		var names []kafka.TopicPartition
		for i := range in.questions {
			if q := &in.questions[i]; q.err == nil && field(q) != nil {
				names = append(names, q.TopicPartition)
			}
		}
		offsets, err := cluster.ListOffsets(ctx, names, at, isolation)
		if err == nil {
			err = errNoOffset
		}
		for i := range in.questions {
			if q := &in.questions[i]; q.err == nil && field(q) != nil {
				var found bool
				if *field(q), found = offsets[q.TopicPartition]; !found {
					q.err = err
				}
			}
		}
	}
	list(kafka.Earliest, broker.ReadUncommitted, func(q *question) *int64 { return when(q.offset != kafka.Latest, &q.start) })
	list(kafka.Latest, isolation, func(q *question) *int64 { return when(q.offset != kafka.Earliest, &q.readable) })
	epochs := map[kafka.TopicPartition]int32{}
	for i := range in.questions {
		q := &in.questions[i]
		if q.end = q.readable; q.err == nil && q.epoch != noEpoch {
			epochs[q.TopicPartition] = q.epoch
		}
	}
	if isolation != broker.ReadUncommitted {
		list(kafka.Latest, broker.ReadUncommitted, func(q *question) *int64 { return when(q.offset >= 0, &q.end) })
	}
	ends := cluster.EpochEnds(ctx, in.fetcher.node.Addr, epochs)
	for i := range in.questions {
		q := &in.questions[i]
		var found bool
		if q.epochEnd, found = ends[q.TopicPartition]; !found {
			q.epochEnd.Offset = -1
		}
	}
}

func when(wanted bool, field *int64) *int64 {
	if wanted {
		return field
	}
	return nil
}
