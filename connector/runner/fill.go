package runner

import (
	"hash/maphash"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

// Which messages join a job, and which wait behind their key.

func (s *schedule) full(j *job) bool {
	return j.count >= s.opts.BatchSize || j.bytes >= s.opts.BatchBytes
}

// fits reports whether j may take a message. One that is too large for any batch goes alone.
func (s *schedule) fits(j *job, m *stream.Message) bool {
	if j.count > 0 && j.bytes+sizeOf(m) > s.opts.BatchBytes {
		j.bytes = s.opts.BatchBytes
	}
	return !s.full(j)
}

// fill adds messages to j: first from lanes, whose messages are the oldest.
func (s *schedule) fill(j *job) {
	for s.freed.len() > 0 && !s.full(j) {
		s.fillFromLane(j, s.freed.pop())
	}
	for s.turns.len() > 0 && !s.full(j) && s.running.Err() == nil {
		p := s.turns.pop()
		s.ready -= p.incomingCost
		p.inTurns = false
		if p.incoming.len() > 0 && s.fillFromIncoming(j, p) {
			s.giveTurn(p)
		}
	}
}

func (s *schedule) fillFromLane(j *job, l *lane) {
	var messages []stream.Message
	for l.waiting.len() > 0 && s.fits(j, l.waiting.first()) {
		messages = append(messages, l.waiting.pop())
		s.charge(l.partition, -s.admit(j, &messages[len(messages)-1]))
	}
	if len(messages) == 0 {
		s.free(l)
		return
	}
	l.job, j.lanes = j, append(j.lanes, l)
	j.addRun(l.partition, messages, nil)
}

// fillFromIncoming reports false if the partition must wait for a job to end.
func (s *schedule) fillFromIncoming(j *job, p *partition) (mayGoOn bool) {
	messages, reading := p.incoming.first().messages, p.incoming.first().reading
	// A single worker has no other job to keep behind, unless one has failed.
	checked := s.opts.Workers > 1 || len(p.lanes) > 0
	from, n, cost := 0, 0, 0
	for mayGoOn = true; n < len(messages) && s.fits(j, &messages[n]); n++ {
		m := &messages[n]
		var behind *lane
		if checked {
			behind = s.hold(j, p, m)
		}
		if behind == nil {
			cost += s.admit(j, m)
			continue
		}
		if mayGoOn = s.mayWait(behind); !mayGoOn {
			break
		}
		j.addRun(p, messages[from:n], reading)
		from = n + 1
		p.incomingCost -= s.costOf(m)
		behind.add(*m)
		reading.inUse--
	}
	j.addRun(p, messages[from:n], reading)
	if p.incoming.first().messages = messages[n:]; n == len(messages) {
		p.incoming.pop()
	}
	s.chargeIncoming(p, -cost)
	return mayGoOn
}

// admit counts a message into j, and returns its cost.
func (s *schedule) admit(j *job, m *stream.Message) int {
	j.count++
	j.bytes += sizeOf(m)
	return s.costOf(m)
}

func (j *job) addRun(p *partition, messages []stream.Message, from *reading) {
	if len(messages) > 0 {
		j.runs = append(j.runs, run{partition: p, messages: messages, reading: from})
		p.runs++
		p.highest = max(p.highest, messages[len(messages)-1].Offset)
	}
}

// hold gives j the message's key, or returns the lane in which the message must wait.
func (s *schedule) hold(j *job, p *partition, m *stream.Message) *lane {
	var key uint64
	switch {
	case s.opts.Order == Unordered, s.opts.Order == ByKey && m.Key == nil && s.opts.Workers > 1:
		return nil
	case s.opts.Order == ByKey && m.Key != nil:
		key = maphash.Bytes(s.seed, m.Key)
	}
	l := p.lanes[key]
	if l == nil {
		l = &lane{partition: p, key: key, job: j}
		p.lanes[key], j.lanes = l, append(j.lanes, l)
	}
	if l.job == j {
		return nil
	}
	return l
}

// laneTime is how much work may pile up behind a key that is merely slow. Other
// keys pass it, so a handover must finish that work or have theirs repeated.
const laneTime = 2 * time.Second

func (s *schedule) mayWait(l *lane) bool {
	calls := l.waiting.len() / s.opts.BatchSize
	switch {
	case s.opts.Order == ByPartition:
		return false // nothing could pass it
	case l.job != nil && l.job.failure != nil:
		return true
	case s.usual == 0:
		return calls < 256
	}
	return calls <= int(laneTime/s.usual)
}

func (l *lane) add(m stream.Message) {
	if l.job != nil && l.job.failure != nil {
		detach(&m)
	}
	l.waiting.push(m)
}
