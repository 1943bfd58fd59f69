package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// work is one worker.
func (r *runner) work(worker int) {
	var done *job
	var took time.Duration
	for {
		j, measure := r.schedule.next(worker, done, took)
		if j == nil {
			return
		}
		r.awaitOwnership(j)
		var began time.Time
		if done, took = j, 0; measure {
			began = time.Now()
		}
		switch {
		case len(j.runs) == 0:
		case !r.try(j):
			done = nil
		case measure:
			took = max(time.Since(began), 1)
		}
	}
}

// awaitOwnership holds a job back while another member may have its partitions,
// and takes out the messages of those that are gone.
func (r *runner) awaitOwnership(j *job) {
	inDoubt := func(r run) bool { return !r.messages[0].Owned() }
	if j.failure != nil || slices.ContainsFunc(j.runs, inDoubt) {
		for r.schedule.prune(j); slices.ContainsFunc(j.runs, inDoubt); r.schedule.prune(j) {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// try calls the handler once, and reports whether the whole job is done. If it is
// not, the schedule has it back.
func (r *runner) try(j *job) bool {
	runs := j.runs
	if j.failure != nil && j.part > 0 {
		runs = runs[:min(j.part, len(runs))]
	}
	ctx, cancel := contextOf(runs)
	defer cancel()
	err := r.call(ctx, runs)
	if err == nil {
		r.reporter.handled.Inc(int64(countMessages(runs)))
	} else {
		r.reporter.failures.Inc(1)
		v := r.schedule.judge(j, runs, err)
		switch m := &j.runs[0].messages[0]; {
		case v == giveUp && r.opts.OnFailure == nil:
			r.fail(fmt.Errorf("runner: stopped at offset %d of %v, since there is no Options.OnFailure to decide on it: %w", m.Offset, m.TopicPartition(), err))
			v = abandon
		case v == giveUp:
			err, runs = r.giveUp(ctx, forHandler(m), err), j.runs[:1]
		}
		if err != nil {
			r.reporter.tellOfFailure(r.schedule.retry(j, v, err))
			return false
		}
	}
	for _, run := range runs {
		_ = stream.Ack(run.messages) // after a refusal they are delivered again
	}
	return len(runs) == len(j.runs) || r.schedule.goOn(j, len(runs))
}

// contextOf returns a context that ends with any of the runs' partitions.
func contextOf(runs []run) (context.Context, context.CancelFunc) {
	first := runs[0].partition
	if !slices.ContainsFunc(runs[1:], func(r run) bool { return r.partition != first }) {
		return first.ctx, func() {}
	}
	ctx, cancel := context.WithCancel(first.ctx)
	stops := map[*partition]func() bool{}
	for _, r := range runs {
		if stops[r.partition] == nil {
			stops[r.partition] = context.AfterFunc(r.partition.ctx, cancel)
		}
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

func (r *runner) call(ctx context.Context, runs []run) (err error) {
	defer catchPanic(&err)
	return r.handle(ctx, runs)
}

func catchPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}

// giveUp asks OnFailure, and returns nil if the message is to count as done.
func (r *runner) giveUp(ctx context.Context, m stream.Message, cause error) error {
	err := func() (err error) {
		defer catchPanic(&err)
		return r.opts.OnFailure(context.WithValue(ctx, runnerKey{}, r), m, cause)
	}()
	switch {
	case err == nil:
		r.reporter.givenUp.Inc(1)
		r.reporter.tell(connector.Problem{Kind: connector.ProblemNotice, Partitions: []stream.TopicPartition{m.TopicPartition()},
			Err: fmt.Errorf("OnFailure has given up offset %d of %v: %w", m.Offset, m.TopicPartition(), cause)})
	case !errors.Is(err, cause):
		err = fmt.Errorf("%w; OnFailure: %w", cause, err)
	}
	return err
}
