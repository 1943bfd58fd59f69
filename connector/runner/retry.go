package runner

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// What becomes of a job after a call has failed.

// A handover cannot wait for the usual pauses. It gives a failing job a few quick
// tries, which do not count towards MaxTries, and then leaves it to the next owner.
const (
	hurriedTries = 5
	hurriedPause = 100 * time.Millisecond
)

// failure is the state of a job that has failed. Each of its runs is one message.
type failure struct {
	tries, hurried int
	pause          time.Duration
	// part, if positive, is how many messages the next call gets: the batch is
	// being split, to find those at fault.
	part    int
	problem connector.Problem
}

type verdict int

const (
	tryAgain verdict = iota
	split
	giveUp  // ask OnFailure about the job's first message
	abandon // start no more work on its partitions
)

// judge takes note of a failed call for tried, the first runs of j.
func (s *schedule) judge(j *job, tried []run, err error) verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := countMessages(tried)
	lost := slices.ContainsFunc(tried, func(r run) bool { return r.partition.ownership.Err() != nil })
	hurried := s.running.Err() != nil || j.leaving()
	if j.failure == nil {
		s.keepForLater(j)
	}
	_, permanent := errors.AsType[permanentError](err)
	if !lost && !hurried {
		j.tries++
	}
	exhausted := permanent || !hurried && s.opts.MaxTries > 0 && j.tries >= s.opts.MaxTries
	switch {
	case lost:
		return tryAgain // that may be all that is wrong
	case count > 1 && (exhausted || j.part > 0 && !hurried):
		j.part, j.tries, j.pause = count/2, 0, 0
		return split
	case exhausted:
		return giveUp
	}
	return tryAgain
}

func (j *job) leaving() bool {
	return slices.ContainsFunc(j.runs, func(r run) bool { return r.partition.leaving })
}

// keepForLater makes a job fit to wait: it holds its keys, counts against
// MaxBytes, and shares no memory with the messages that go on.
func (s *schedule) keepForLater(j *job) {
	j.failure, s.failed[j] = &failure{problem: connector.Problem{Kind: ProblemHandler, Since: time.Now()}}, true
	singles := make([]run, 0, j.count)
	for _, r := range j.runs {
		r.partition.runs += len(r.messages) - 1
		for _, m := range r.messages {
			detach(&m)
			s.hold(j, r.partition, &m)
			singles = append(singles, run{partition: r.partition, messages: []stream.Message{m}, cost: s.costOf(&m)})
			s.charge(r.partition, s.costOf(&m))
		}
	}
	j.runs = singles
	for _, l := range j.lanes {
		for i := range l.waiting.all() {
			detach(&l.waiting.all()[i])
		}
		s.giveTurn(l.partition) // the lane may grow now
	}
}

// retry has the job run again, and returns what is wrong.
func (s *schedule) retry(j *job, v verdict, err error) connector.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.describe(err)
	j.pause = min(max(2*j.pause, s.opts.Backoff), s.opts.MaxBackoff)
	pause := j.pause
	if j.leaving() && v != split {
		j.hurried++
		pause = min(pause, hurriedPause)
	}
	for _, r := range j.runs {
		if v == abandon || r.partition.leaving && j.hurried >= hurriedTries {
			s.drop(r.partition)
		}
		if v == split || r.partition.dropped {
			pause = 0
		}
	}
	j.timer = time.AfterFunc(pause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.due.push(j)
		s.work.Signal()
	})
	return j.problem
}

func (j *job) describe(err error) {
	m := &j.runs[0].messages[0]
	what := fmt.Sprintf("offset %d of %v", m.Offset, m.TopicPartition())
	if len(j.runs) > 1 {
		what = "the batch that begins with " + what
	}
	j.problem.Partitions, j.problem.Err = partitionsOf(j.runs), fmt.Errorf("the handler has failed on %s, which is not done: %w", what, err)
}

// goOn takes the first n messages, which are done, out of a batch that is being
// split, and has the rest run. It returns false, as the job is not done.
func (s *schedule) goOn(j *job, n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeRuns(j, func(i int, _ *run) bool { return i < n })
	j.part, j.tries, j.pause = 2*n, 0, 0
	s.due.push(j)
	return false
}
