package runner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// ProblemHandler is the kind of problem that a failing handler is.
const ProblemHandler connector.ProblemKind = "handler"

// patience is how long a call may run, or a message fail, before the runner is
// unhealthy, and how often trouble that lasts is told again.
const patience = 10 * time.Second

// Monitor shows how a runner is doing: give it to one in its Options. The zero
// value is ready, and its methods may be called at any time, from any goroutine.
type Monitor struct{ runner atomic.Pointer[runner] }

// Status is the connector's, with the handler's problems among the others.
func (m *Monitor) Status() connector.Status {
	r := m.runner.Load()
	if r == nil {
		return connector.Status{State: connector.StateIdle}
	}
	status := r.member.Status()
	if status.State != connector.StateClosed {
		status.Problems = append(r.schedule.problems(), status.Problems...)
		slices.SortStableFunc(status.Problems, func(a, b connector.Problem) int { return a.Since.Compare(b.Since) })
	}
	return status
}

// Healthy is the connector's, and also fails while a message has been failing, or
// a call of the handler running, for 10 s.
func (m *Monitor) Healthy() error {
	r := m.runner.Load()
	if r == nil {
		return errors.New("the runner has not started")
	}
	for _, p := range r.schedule.problems() {
		if time.Since(p.Since) >= patience {
			return &p
		}
	}
	return r.member.Healthy()
}

// Alive returns an error only for what a restart may mend: the runner has ended,
// or a handler or callback does not return. A handler that fails is alive.
func (m *Monitor) Alive() error {
	r := m.runner.Load()
	if r == nil {
		return nil
	}
	failing := false
	for _, p := range r.schedule.problems() {
		if p.Kind == connector.ProblemStuck {
			return &p
		}
		failing = true
	}
	// Failing messages can fill the memory, which the connector takes for a stuck reader.
	if err := r.member.Alive(); !failing || errors.Is(err, stream.ErrClosed) {
		return err
	}
	return nil
}

// problems returns the oldest failure of each partition, and the call that has
// run longest if that is too long.
func (s *schedule) problems() (found []connector.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := map[stream.TopicPartition]connector.Problem{}
	for j := range s.failed {
		if p := j.problem; p.Err != nil {
			if other, ok := oldest[p.Partitions[0]]; !ok || p.Since.Before(other.Since) {
				oldest[p.Partitions[0]] = p
			}
		}
	}
	for _, p := range oldest {
		found = append(found, p)
	}
	if p, ok := s.stuck(); ok {
		found = append(found, p)
	}
	slices.SortFunc(found, func(a, b connector.Problem) int {
		return cmp.Or(a.Since.Compare(b.Since), comparePartitions(a.Partitions[0], b.Partitions[0]))
	})
	return found
}

// stuck names the oldest call that is overdue, with the partitions of all that are.
// If no other worker is left, every partition waits for them.
func (s *schedule) stuck() (connector.Problem, bool) {
	var overdue []*job
	var held []run
	for _, j := range s.current {
		if j != nil && s.now.Sub(j.began) > patience && len(j.runs) > 0 {
			overdue, held = append(overdue, j), append(held, j.runs...)
		}
	}
	if len(overdue) == 0 {
		return connector.Problem{}, false
	}
	for _, p := range s.partitions {
		if len(overdue) == len(s.current) && !p.dropped {
			held = append(held, run{partition: p})
		}
	}
	longest := slices.MinFunc(overdue, func(a, b *job) int { return a.began.Compare(b.began) })
	m := &longest.runs[0].messages[0]
	return connector.Problem{Kind: connector.ProblemStuck, Partitions: partitionsOf(held), Since: longest.began,
		Err: fmt.Errorf("the handler has not returned for %v from offset %d of %v", patience, m.Offset, m.TopicPartition())}, true
}

func partitionsOf(runs []run) (names []stream.TopicPartition) {
	for _, r := range runs {
		names = append(names, r.partition.name)
	}
	slices.SortFunc(names, comparePartitions)
	return slices.Clone(slices.Compact(names))
}

func comparePartitions(a, b stream.TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// tick does what needs no more than a rough clock.
func (s *schedule) tick(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = now
	for _, p := range s.partitions {
		s.adjustPause(p)
	}
}

// reporter passes the runner's problems to the Config's Logger and OnError, on a
// goroutine that holds no worker up.
type reporter struct {
	log                        *slog.Logger
	onError                    func(error)
	queue                      chan connector.Problem
	handled, failures, givenUp metrics.Counter

	mu   sync.Mutex
	told map[stream.TopicPartition]time.Time // when a failure was last told
}

// newReporter has the connector's calls of OnError take turns with its own.
func newReporter(cfg *connector.Config) *reporter {
	r := &reporter{
		log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), onError: func(error) {}, queue: make(chan connector.Problem, 1024),
		handled: metrics.NewCounter(), failures: metrics.NewCounter(), givenUp: metrics.NewCounter(), told: map[stream.TopicPartition]time.Time{},
	}
	if onError := cfg.OnError; onError != nil {
		turn := make(chan struct{}, 1)
		r.onError = func(err error) {
			turn <- struct{}{}
			defer func() { <-turn }()
			onError(err)
		}
		cfg.OnError = r.onError
	}
	return r
}

func (r *reporter) tell(p connector.Problem) {
	if p.Since.IsZero() {
		p.Since = time.Now()
	}
	select {
	case r.queue <- p:
	default: // OnError is far behind; the counters still have it
	}
}

// tellOfFailure tells of one failure of a partition in 10 s.
func (r *reporter) tellOfFailure(p connector.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.told[p.Partitions[0]]) >= patience {
		r.told[p.Partitions[0]] = time.Now()
		r.tell(p)
	}
}

func (r *reporter) deliver(p connector.Problem) {
	r.log.Warn(p.Error(), "kind", string(p.Kind), "topic", p.Partitions[0].Topic, "partition", p.Partitions[0].Partition)
	r.onError(&p)
}

// report runs until ended is closed.
func (r *runner) report(ended <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case p := <-r.reporter.queue:
			r.reporter.deliver(p)
		case now := <-ticker.C:
			r.schedule.tick(now)
			for _, p := range r.schedule.problems() {
				r.reporter.tellOfFailure(p)
			}
		case <-ended:
			for len(r.reporter.queue) > 0 {
				r.reporter.deliver(<-r.reporter.queue)
			}
			return
		}
	}
}
