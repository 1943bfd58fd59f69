package runner

import (
	"context"
	"slices"

	"github.com/zkconsumer/zkconsumer/stream"
)

// How partitions leave the schedule.

// handOver is OnRevoking. A commit cannot pass a message that is not done, so to
// have nothing repeated it finishes every message that lies before one which a
// handler has been given. The rest goes back to the stream, for the next owner.
func (s *schedule) handOver(ctx context.Context, names []stream.TopicPartition) {
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.settled.Broadcast()
	})()
	s.mu.Lock()
	defer s.mu.Unlock()
	var leaving []*partition
	for _, name := range names {
		s.leaving[name] = true
		if p := s.partitions[name]; p != nil {
			p.leaving, leaving = true, append(leaving, p)
			s.trim(p, p.highest)
		}
	}
	s.hurry(func(p *partition) bool { return p.leaving })
	s.handovers++
	s.work.Broadcast()
	for _, p := range leaving {
		for (p.runs > 0 || p.cost > 0) && ctx.Err() == nil {
			s.settled.Wait()
		}
	}
	s.handovers--
	for _, p := range leaving {
		if s.drop(p); p.runs == 0 && p.putBack != nil {
			_ = p.putBack.PutBack() // it only spares the handover a wait
		}
	}
}

func (s *schedule) assigned(_ context.Context, names []stream.TopicPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		delete(s.leaving, name)
	}
}

// trim drops a partition's incoming messages, and those in lanes above an offset.
func (s *schedule) trim(p *partition, above int64) {
	if p.incoming.len() > 0 {
		p.noteDropped(p.incoming.first().messages[0])
		p.incoming.keep(0)
		s.chargeIncoming(p, -p.incomingCost)
	}
	for _, l := range p.lanes {
		waiting := l.waiting.all()
		if n := slices.IndexFunc(waiting, func(m stream.Message) bool { return m.Offset > above }); n >= 0 {
			p.noteDropped(waiting[n])
			for i := range waiting[n:] {
				s.charge(p, -s.costOf(&waiting[n+i]))
			}
			l.waiting.keep(n)
		}
	}
	s.wakeReaders()
}

func (p *partition) noteDropped(m stream.Message) {
	if p.putBack == nil || m.Offset < p.putBack.Offset {
		p.putBack = &m
	}
}

// drop starts no more work on a partition. Its runs leave their jobs when workers
// take those up.
func (s *schedule) drop(p *partition) {
	if p.dropped {
		return
	}
	if p.dropped = true; p.paused {
		s.paused--
	}
	s.trim(p, -1)
	s.hurry(func(other *partition) bool { return other == p })
	s.settled.Broadcast()
}

// hurry ends the waiting of the jobs that have messages of the chosen partitions.
func (s *schedule) hurry(chosen func(*partition) bool) {
	concerned := func(j *job) bool { return slices.ContainsFunc(j.runs, func(r run) bool { return chosen(r.partition) }) }
	for j := range s.failed {
		if j.timer != nil && concerned(j) && j.stopTimer() {
			s.due.push(j)
		}
	}
	s.filling.overdue = s.filling.overdue || concerned(s.filling)
	s.work.Signal()
}

// lose is called when an ownership has ended, in whatever way.
func (s *schedule) lose(p *partition) {
	p.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drop(p); p.runs == 0 {
		s.becameIdle(p)
	}
}

// becameIdle is called when no job has messages of a leaving or dropped partition.
func (s *schedule) becameIdle(p *partition) {
	s.settled.Broadcast()
	switch latest := s.partitions[p.name]; {
	case latest == nil:
	case latest.ownership.Err() != nil && !latest.busy():
		delete(s.partitions, p.name)
	default:
		s.giveTurn(latest)
	}
}

// prune takes the messages of dropped partitions out of a job that is about to run.
func (s *schedule) prune(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.began = s.now
	s.removeRuns(j, func(_ int, r *run) bool {
		if r.partition.ownership.Err() != nil {
			s.drop(r.partition)
		}
		if r.partition.dropped {
			r.partition.noteDropped(r.messages[0])
		}
		return r.partition.dropped
	})
}
