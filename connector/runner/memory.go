package runner

import (
	"bytes"
	"slices"

	"github.com/zkconsumer/zkconsumer/stream"
)

// How the schedule keeps to Options.MaxBytes.

// messageOverhead is about the size of a stream.Message.
const messageOverhead = 160

func sizeOf(m *stream.Message) int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

func (s *schedule) costOf(m *stream.Message) int { return max(sizeOf(m)+messageOverhead, s.minCost) }

// detach copies the bytes of a message that may wait for long, because they would
// keep the whole fetch that they came in alive.
func detach(m *stream.Message) {
	m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
	for i, h := range m.Headers {
		m.Headers[i].Value = bytes.Clone(h.Value)
	}
}

func (s *schedule) charge(p *partition, cost int) {
	p.cost += cost
	s.cost += cost
	if p.paused {
		s.adjustPause(p)
	}
}

func (s *schedule) chargeIncoming(p *partition, cost int) {
	if p.incomingCost += cost; p.inTurns {
		s.ready += cost
	}
	s.charge(p, cost)
}

// share is what one partition may hold: a quarter of the room that is left, and
// less with each that is paused. A fixed part would use the room up after a few
// dozen partitions that are held up, and leave none for those that could go on.
func (s *schedule) share() int { return max(s.opts.MaxBytes-s.cost, 0) / (4 + s.paused) }

// readBytes is what one read should cost at most: a small part of a share.
func (s *schedule) readBytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.share() / 4
}

// adjustPause pauses a partition that holds more than its share, until it holds half of that.
func (s *schedule) adjustPause(p *partition) {
	switch share := s.share(); {
	case p.dropped:
	case !p.paused && p.cost > share:
		if s.member.Pause(p.name) == nil { // else it is lost, and will be dropped
			p.paused = true
			s.paused++
		}
	case p.paused && p.cost <= share/2:
		p.paused = false
		s.paused--
		_ = s.member.Resume(p.name) // likewise
	}
}

// wantsMore keeps one read ahead of the workers.
func (s *schedule) wantsMore() bool {
	return s.cost < s.opts.MaxBytes && s.ready < min(2<<20, s.opts.MaxBytes/16+1)
}

// awaitRoom returns when a reader should read, and false at the end. Readers that
// were woken together all read once, or a busy topic could keep another out.
func (s *schedule) awaitRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for round := s.round; !s.closed && round == s.round && !s.wantsMore(); {
		s.starving = true
		s.room.Wait()
	}
	return !s.closed
}

func (s *schedule) wakeReaders() {
	if s.starving && s.wantsMore() {
		s.starving = false
		s.round++
		s.room.Broadcast()
	}
}
