package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/history"
)

var runnerFaults = []fault{
	{"failing key", 3, nil, func(s strike) bool {
		m := pick(s.random, s.members...)
		if !m.read.byRunner() || !s.free(m.name) {
			return false
		}
		m.failingKey.Store(int32(pick(s.random, keys...)))
		s.troubles(m.name)
		s.until(m.name, func() { m.failingKey.Store(0) })
		return true
	}},
}

var errHandler = errors.New("the handler fails")

// handler is an application on package runner. It fails now and then, though
// at most twice on one message, which a handover must ride out.
type handler struct {
	*member
	mu       sync.Mutex
	failures map[history.Message]int
}

// runHandler is one call of Each or Batches.
func (m *member) runHandler(cfg *connector.Config) (err error) {
	h := &handler{member: m, failures: map[history.Message]int{}}
	opts := runner.Options{
		Topics: []string{topic}, Streams: m.streams, Workers: m.workers, MaxBytes: m.maxBytes,
		MaxBackoff: 2 * time.Second, ShutdownTimeout: shutdownWait, Monitor: new(runner.Monitor),
	}
	if m.filter {
		opts.Topics, opts.Filter = nil, stream.Whitelist(topic+".*")
	}
	if m.givesUp {
		opts.MaxTries, opts.OnFailure = 2, h.giveUp
	}
	m.setClient(opts.Monitor)
	if m.read == byEach {
		err = runner.Each(m.running, cfg, opts, func(ctx context.Context, message stream.Message) error {
			return h.call(ctx, []stream.Message{message})
		})
	} else {
		opts.BatchSize, opts.BatchWait = batchSize, 200*time.Millisecond
		err = runner.Batches(m.running, cfg, opts, h.call)
	}
	m.checkShutdown(err)
	return err
}

func (h *handler) call(ctx context.Context, batch []stream.Message) error {
	began := h.begin(batch...)
	h.work()
	for _, message := range batch {
		if int32(message.Key[0]) == h.failingKey.Load() {
			h.warn(nil) // the rest of the batch fails with it
			return errHandler
		}
	}
	if ctx.Err() != nil && h.oneIn(2) {
		return ctx.Err()
	}
	if h.failsNow(batch) {
		if h.w.count("handler failures"); h.oneIn(4) {
			panic(errHandler)
		}
		return errHandler
	}
	h.finish(began, batch...)
	return nil
}

func (h *handler) failsNow(batch []stream.Message) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	fails := h.oneIn(5)
	for _, message := range batch {
		fails = fails && h.failures[recorded(message)] < 2
	}
	for _, message := range batch {
		if fails {
			h.failures[recorded(message)]++
		}
	}
	return fails
}

// giveUp stands for a dead-letter topic.
func (h *handler) giveUp(_ context.Context, message stream.Message, cause error) error {
	if h.oneIn(4) {
		h.warn(nil)
		return errors.New("the dead-letter topic is out of reach")
	}
	if h.w.count("messages given up"); errors.Is(cause, stream.ErrCorrupt) {
		h.journal(history.Event{Kind: history.Seek, From: message.Offset, Message: history.Message{Partition: message.Partition, Offset: message.Offset + 1}})
	} else {
		h.finish(time.Time{}, message)
	}
	return nil
}

func (h *handler) begin(batch ...stream.Message) time.Time {
	began := h.w.now()
	for _, message := range batch {
		h.journal(history.Event{Kind: history.Called, At: began, Asked: time.Now(), Message: recorded(message)})
	}
	return began
}

func (h *handler) finish(began time.Time, batch ...stream.Message) {
	for _, message := range batch {
		h.journal(history.Event{Kind: history.Handled, Asked: began, Message: recorded(message)})
	}
}
