package fetch

import (
	"iter"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// state is what a partition waits for. Only scheduler.enter changes it.
type state uint8

const (
	lost        state = iota // for the next lookup of leaders
	locating                 // for the answer to that lookup
	seeking                  // for the next lookup of its log's bounds
	bounding                 // for the answer to that lookup
	waiting                  // for room in its stream
	waitingSlow              // the same, in the line for slow brokers
	parked                   // for a broker that is late or throttles us
	granted                  // for a free catch-up connection
	fetching                 // for the answer on that connection
	caughtUp                 // for the next poll
	polling                  // for the answer to that poll
	resting                  // for a pause to end
	gone                     // for nothing: its sink is closed, reset or failed
)

// partition is the state of one sink.
type partition struct {
	kafka.TopicPartition
	sink   feed.Sink
	stream *stream

	state      state
	since      time.Time // when it entered the state
	list       *list     // the one that holds all partitions in that state, if any
	prev, next *partition

	route    route
	placedAt time.Time
	lostAt   time.Time
	fetcher  *fetcher         // nil while lost or locating
	ask      partitionRequest // while granted: what to ask for
	request  *request         // while fetching or polling: the one whose answer counts
	inquiry  *inquiry         // while bounding

	// credit is the room that is promised to its answer. If ahead is set, it is
	// counted apart from the stream's own room.
	credit  int64
	ahead   bool
	reading bool // the answer's bytes are being read

	position
	end int64 // of the readable log; -1 if unknown
	appetite
	// A partition is hot while its messages follow each other closely.
	dataAt, hotUntil time.Time

	trouble trouble
}

// appetite is what earlier answers say about how much to ask for.
type appetite struct {
	// bytesPerOffset is that of the last chunk; 0 if unknown.
	bytesPerOffset int
	// entrySize is the size of the next entry, or else of the last one.
	entrySize int
	// starved says that a smaller request than the largest brought nothing whole.
	starved bool
	// wantsFirst asks for first place in a request: only there does a broker
	// return an entry that exceeds the size asked for.
	wantsFirst bool
	// recheck says that the last answer looked damaged.
	recheck bool
}

// enter takes p out of its list and its request, and puts it into a state.
// Credit lasts only from the grant to the answer.
func (s *scheduler) enter(p *partition, next state) {
	if p.list != nil {
		p.list.remove(p)
	}
	if next != fetching {
		s.release(p)
	}
	p.state, p.since, p.request, p.inquiry, p.reading = next, s.now, nil, nil, false
	switch next {
	case lost:
		s.lost.push(p)
	case seeking:
		s.touch(p.fetcher).seeking.push(p)
	case waiting:
		s.stir(p.stream).line.push(p)
	case waitingSlow:
		p.stream.slowLine.push(p)
	case parked:
		p.fetcher.parked.push(p)
	case granted:
		s.touch(p.fetcher).granted.push(p)
	case caughtUp:
		s.touch(p.fetcher).caughtUp.push(p)
	case resting:
		s.resting.push(p)
		s.remind(s.now.Add(restTime))
	case locating, bounding, fetching, polling, gone:
	}
}

// goFirst puts p at the head of its stream's line, because its last turn brought
// it no messages.
func (s *scheduler) goFirst(p *partition) {
	s.enter(p, waiting)
	p.list.remove(p)
	p.stream.line.pushFront(p)
}

// list is a queue of partitions, linked through them.
type list struct {
	first, last *partition
	len         int
}

func (l *list) push(p *partition)      { l.insert(p, l.last, nil) }
func (l *list) pushFront(p *partition) { l.insert(p, nil, l.first) }

func (l *list) insert(p, prev, next *partition) {
	p.list, p.prev, p.next = l, prev, next
	*l.after(prev), *l.before(next) = p, p
	l.len++
}

func (l *list) remove(p *partition) {
	*l.after(p.prev), *l.before(p.next) = p.next, p.prev
	p.list, p.prev, p.next = nil, nil, nil
	l.len--
}

func (l *list) after(p *partition) **partition {
	if p == nil {
		return &l.first
	}
	return &p.next
}

func (l *list) before(p *partition) **partition {
	if p == nil {
		return &l.last
	}
	return &p.prev
}

// all lets the loop take the present partition out of the list.
func (l *list) all() iter.Seq[*partition] {
	return func(yield func(*partition) bool) {
		for p := l.first; p != nil; {
			next := p.next
			if !yield(p) {
				return
			}
			p = next
		}
	}
}
