package queue

import (
	"slices"
	"time"
)

// A partition is held back while it is paused or has too many messages behind an
// unacked one. The reader then sets its chunks aside and reads on, and they come
// back when it goes on, so that a short pause costs no second fetch. They still
// count against the stream's room. When other partitions need that room, the
// chunks are dropped and the partition is not fetched until it goes on.

const (
	// keepAside is how long chunks that are set aside may keep others waiting.
	keepAside = 100 * time.Millisecond
	// maxOpenAside bounds what the half-read chunks among them hold beyond their own
	// bytes. The room does not count that, and a small chunk can hold megabytes.
	maxOpenAside = 8 << 20
	// windowBytes is about the size of a cursor's records.
	windowBytes = window * 128
)

func (p *Partition) heldBack() bool {
	return p.paused || p.segment.unfinished() >= p.queue.maxUnacked
}

// setAside takes an item that has left the queue.
func (s *sink) setAside(it item) {
	if len(s.aside) == 0 {
		s.queue.aside[s] = time.Now()
	}
	s.aside = append(s.aside, it)
	s.queue.budget.Add(-it.cost())
	if it.cursor != nil {
		s.openAside = windowBytes + it.cursor.inflated
		s.queue.openAside += s.openAside
	}
}

// setCursorAside leaves the chunk that is being read, to go on in it later.
func (q *Queue) setCursorAside() {
	q.count()
	saved := q.cursor
	q.cursor = cursor{}
	if q.openAside+windowBytes+saved.inflated > maxOpenAside {
		for s := range q.aside {
			if s.openAside > 0 {
				s.segment.partition.closeSink()
			}
		}
	}
	saved.sink.setAside(item{sink: saved.sink, chunk: saved.chunk, cursor: &saved})
}

// bringBack puts the items first in the queue, before any later ones of the sink.
func (s *sink) bringBack() {
	q := s.queue
	if len(s.aside) > 0 {
		q.items = slices.Insert(q.items, q.first, s.aside...)
		s.clearAside()
	}
	if q.busy {
		q.signal()
	}
}

func (s *sink) dropAside() {
	for _, it := range s.aside {
		s.queue.budget.Add(it.cost())
	}
	s.clearAside()
}

func (s *sink) clearAside() {
	s.queue.openAside -= s.openAside
	s.aside, s.openAside = nil, 0
	delete(s.queue.aside, s)
}

// makeRoom is for a reader that has nothing to hand out. If what is set aside
// crowds other partitions out, it drops what is old enough, and returns when to
// look again for the rest.
func (q *Queue) makeRoom() (again <-chan time.Time) {
	if len(q.aside) == 0 || q.budget.Room() > q.opts.Bytes/2 || !q.anyWantsRoom() {
		return nil
	}
	for s, since := range q.aside {
		if time.Since(since) >= keepAside {
			s.segment.partition.closeSink()
		}
	}
	if len(q.aside) == 0 {
		return nil
	}
	return time.After(keepAside)
}

func (q *Queue) anyWantsRoom() bool {
	for p := range q.partitions {
		if p.sink != nil && !p.heldBack() {
			return true
		}
	}
	return false
}
