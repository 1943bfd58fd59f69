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

// adjustPause pauses a partition that holds more than a quarter of the room that
// is left, until it holds half of that. So however many partitions are held up,
// each leaves room for the next.
func (s *schedule) adjustPause(p *partition) {
	share := max(s.opts.MaxBytes-s.cost, 0) / 4
	switch {
	case p.dropped:
	case !p.paused && p.cost > share:
		p.paused = s.member.Pause(p.name) == nil // else it is lost, and will be dropped
	case p.paused && p.cost <= share/2:
		p.paused = false
		_ = s.member.Resume(p.name) // likewise
	}
}

// wantsMore keeps one read ahead of the workers.
func (s *schedule) wantsMore() bool {
	return s.cost < s.opts.MaxBytes && s.ready < min(512<<10, s.opts.MaxBytes/16+1)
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
