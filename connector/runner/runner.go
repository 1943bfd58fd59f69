package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Each joins the group and calls handle for each message, until ctx ends. Then it
// lets the calls in hand finish, commits, leaves the group and returns nil. It
// returns an error if it cannot start, if the last commit fails, or as
// Options.OnFailure describes.
//
// The handler's context has the values of ctx, but ends only when the work can no
// longer be committed: the partition is lost, or a rebalance or the shutdown has
// stopped waiting. The handler finishes a message by returning nil, not by Ack.
func Each(ctx context.Context, cfg *connector.Config, opts Options, handle func(context.Context, stream.Message) error) error {
	if handle == nil {
		return errNoHandler
	}
	return start(ctx, cfg, opts, false, func(ctx context.Context, runs []run) error {
		return handle(ctx, forHandler(&runs[0].messages[0]))
	})
}

// Batches is Each for several messages at a time, which may be of several topics
// and partitions. A batch is never empty, and the slice is the handler's. Nil makes
// all its messages done, and an error none. A batch that has used up MaxTries or
// has a Permanent error is split until the messages at fault are alone, and only
// those go to Options.OnFailure.
func Batches(ctx context.Context, cfg *connector.Config, opts Options, handle func(context.Context, []stream.Message) error) error {
	if handle == nil {
		return errNoHandler
	}
	return start(ctx, cfg, opts, true, func(ctx context.Context, runs []run) error {
		batch, n := make([]stream.Message, countMessages(runs)), 0
		for _, r := range runs {
			for i := range r.messages {
				copyForHandler(&batch[n+i], &r.messages[i])
			}
			n += len(r.messages)
		}
		return handle(ctx, batch)
	})
}

var errNoHandler = errors.New("runner: the handler is nil")

// forHandler cuts a message's tie to its stream, so that only the runner can finish it.
func forHandler(m *stream.Message) (cut stream.Message) {
	copyForHandler(&cut, m)
	return cut
}

func copyForHandler(to, m *stream.Message) {
	to.Topic, to.Partition, to.Offset, to.Key, to.Value = m.Topic, m.Partition, m.Offset, m.Key, m.Value
	to.Timestamp, to.LogAppendTime, to.Headers = m.Timestamp, m.LogAppendTime, m.Headers
}

// runner is one call of Each or Batches. Its goroutines are a reader for each
// stream (read.go), the workers (work.go) and one that reports (monitor.go).
type runner struct {
	opts   Options
	cfg    *connector.Config
	handle func(context.Context, []run) error
	member *connector.ZookeeperConsumerConnector

	// running ends when the runner is to stop, and values has the same values.
	running, values context.Context
	stop            context.CancelFunc
	stopOnce        sync.Once
	stoppedBy       error

	schedule    *schedule
	reporter    *reporter
	deadLetters deadLetters
	goroutines  sync.WaitGroup
}

func start(ctx context.Context, given *connector.Config, opts Options, batches bool, handle func(context.Context, []run) error) error {
	opts, err := opts.complete(given, batches)
	if err != nil {
		return err
	}
	cfg, waiting := *given, cmp.Or(maxPending(given), maxWaiting)
	if err := takeOver(&cfg, opts); err != nil {
		return err
	}
	r := &runner{opts: opts, cfg: &cfg, handle: handle, deadLetters: deadLetters{turn: make(chan struct{}, 1)}}
	r.running, r.stop = context.WithCancel(ctx)
	defer r.stop()
	r.values = context.WithValue(context.WithoutCancel(ctx), runnerKey{}, r)
	r.schedule = newSchedule(r.running, r.values, opts, waiting)
	r.reporter = newReporter(&cfg)
	cfg.OnAssigned = inTurn(r.schedule.assigned, cfg.OnAssigned)
	cfg.OnRevoking = inTurn(r.schedule.handOver, cfg.OnRevoking)

	if r.member, err = connector.Create(ctx, &cfg); err == nil {
		r.schedule.member = r.member
		err = r.run()
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil && r.failure() == nil {
		return nil
	}
	return err
}

func inTurn(first, second func(context.Context, []stream.TopicPartition)) func(context.Context, []stream.TopicPartition) {
	return func(ctx context.Context, partitions []stream.TopicPartition) {
		if first(ctx, partitions); second != nil {
			second(ctx, partitions)
		}
	}
}

// returnWait is how long a handler whose context has ended is waited for.
const returnWait = 2 * time.Second

func (r *runner) run() error {
	defer r.deadLetters.close()
	defer r.measure()()
	if r.opts.Monitor != nil {
		r.opts.Monitor.runner.Store(r)
	}
	streams, err := r.createStreams()
	for _, s := range streams {
		r.goroutines.Go(func() { r.read(s) })
	}
	for worker := range r.opts.Workers {
		r.goroutines.Go(func() { r.work(worker) })
	}
	ended := make(chan struct{})
	r.goroutines.Go(func() { r.report(ended) })
	if err == nil {
		<-r.running.Done()
	}

	ctx, cancel := context.WithTimeout(r.values, r.opts.ShutdownTimeout)
	defer cancel()
	// A message that was not finished in time has been reported, and comes again.
	err = errors.Join(err, problem.Without(r.member.Shutdown(ctx), connector.ErrUnfinished))
	r.schedule.close()
	close(ended)
	returned := make(chan struct{})
	go func() { r.goroutines.Wait(); close(returned) }()
	select {
	case <-returned:
	case <-time.After(returnWait):
		err = errors.Join(err, fmt.Errorf("runner: a handler is still running, although its context has ended; its work was %w", connector.ErrUnfinished))
	}
	return errors.Join(r.failure(), err)
}

func (r *runner) createStreams() ([]*stream.KafkaStream, error) {
	if len(r.opts.Topics) == 0 {
		return r.member.CreateMessageStreamsByFilter(r.running, r.opts.Filter, r.opts.Streams)
	}
	counts := map[string]int{}
	for _, topic := range r.opts.Topics {
		counts[topic] = r.opts.Streams
	}
	streams, err := r.member.CreateMessageStreams(r.running, counts)
	return slices.Concat(slices.Collect(maps.Values(streams))...), err
}

// fail stops the runner, which returns the first such error.
func (r *runner) fail(err error) {
	r.stopOnce.Do(func() { r.stoppedBy = err })
	r.stop()
}

// failure returns what fail was given. Later calls of fail have no say.
func (r *runner) failure() error {
	r.stopOnce.Do(func() {})
	return r.stoppedBy
}
