package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// style is how an application is written.
type style struct {
	read    reading
	ack     string
	commit  committing
	streams int
	filter  bool // it subscribes by a pattern
	// instance is its group.instance.id, if it is a static member.
	instance string
	rack     string
	// eager has it offer range too in a cooperative group, as in a change of strategy.
	eager bool
	// fickle makes it put messages back, and fail in StartAt.
	fickle bool

	commitEvery, socketTimeout, stuckTimeout, rebalanceTimeout time.Duration
	fetchBytes                                                 int

	// The rest is for a runner. One that gives up has MaxTries and OnFailure.
	workers, maxBytes int
	givesUp           bool
}

type reading string

const (
	byLoop    reading = "Messages"
	byNext    reading = "Next"
	byHasNext reading = "HasNext"
	byBatch   reading = "NextBatch"
	byPoll    reading = "Poll"
	byEach    reading = "runner.Each"
	byBatches reading = "runner.Batches"
)

func (r reading) byRunner() bool { return r == byEach || r == byBatches }

type committing string

const (
	automatic committing = "auto-commit"
	// onTimer commits what is acked, from time to time and in OnRevoked.
	onTimer committing = "CommitOffsets"
	// byReader commits the position of each message or batch when it is handled.
	byReader committing = "Commit"
)

const (
	batchSize = 4
	// shutdownWait is what the application gives Shutdown. With the last commit,
	// the goodbye and two hung callbacks, that returns within shutdownBound.
	shutdownWait, shutdownBound = 10 * time.Second, 40 * time.Second
)

func (w *world) anyStyle() style {
	r := w.random
	s := style{
		read: pick(r, byLoop, byLoop, byNext, byHasNext, byBatch, byPoll, byEach, byEach, byBatches), ack: pick(r, "next", "next", "manual", "manual", "delivery"),
		commit: automatic, streams: pick(r, 1, 1, 2), filter: r.IntN(5) == 0,
		commitEvery: pick(r, time.Second, 3*time.Second, 10*time.Second), socketTimeout: pick(r, 8*time.Second, 30*time.Second),
		fetchBytes: pick(r, 300, 4096), stuckTimeout: pick(r, 0, 0, 4*time.Second), fickle: r.IntN(4) == 0,
		rack: pick(r, "", "", "north", "south"), rebalanceTimeout: pick(r, 8*time.Second, 5*time.Minute), eager: w.coordinator && w.strategy == cooperative && r.IntN(5) == 0,
	}
	if w.static && r.IntN(4) > 0 {
		s.instance = w.newName("instance")
	}
	if s.read.byRunner() {
		s.ack, s.workers, s.maxBytes, s.givesUp = "manual", pick(r, 1, 3, 8), pick(r, 0, 3000), r.IntN(3) == 0
		return s
	}
	if s.read == byPoll {
		s.streams = 1
	}
	if explicit := r.IntN(3) == 0; explicit && s.ack == "manual" {
		s.commit = onTimer
	} else if explicit && s.ack == "next" {
		s.commit = byReader
	}
	return s
}

func (s style) String() string {
	how := fmt.Sprintf("ack.mode=%s, %s", s.ack, s.commit)
	if s.read.byRunner() {
		how = fmt.Sprintf("workers=%d, MaxBytes=%d, OnFailure=%t", s.workers, s.maxBytes, s.givesUp)
	}
	return fmt.Sprintf("%s, %s, streams=%d, filter=%t, fickle=%t, stuck=%v %s", s.read, how, s.streams, s.filter, s.fickle, s.stuckTimeout, s.instance)
}

// consume is one life of a connector or Consumer.
func (m *member) consume(cfg *connector.Config) error {
	if m.read.byRunner() {
		return m.runHandler(cfg)
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	start := m.startStreams
	if m.read == byPoll {
		start = m.startPolling
	}
	shutdown, err := start(cfg, &workers)
	if err != nil {
		return err
	}
	for m.commit == onTimer && retry.Sleep(m.running, m.commitEvery) {
		m.commitAcked(m.running)
	}
	<-m.running.Done()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownWait)
	defer cancel()
	err = shutdown(ctx)
	m.checkShutdown(err)
	return err
}

func (m *member) checkShutdown(err error) {
	m.commitFailed(err, nil)
	if stopped := m.stopped.Load(); stopped != nil && time.Since(*stopped) > shutdownBound {
		m.w.failf("the Shutdown of %s took %v", m.name, time.Since(*stopped))
	} else if err != nil && !m.w.troubled(m.name) {
		m.w.failf("%s ends with an error, and there is no fault: %v", m.name, err)
	}
	if open := m.host.Open(); open > 0 {
		m.w.failf("%s has %d connections open when Shutdown returns", m.name, open)
	}
}

func (m *member) startStreams(cfg *connector.Config, workers *sync.WaitGroup) (shutdown func(context.Context) error, err error) {
	c, err := connector.Create(m.running, cfg)
	if err != nil {
		return nil, err
	}
	m.setClient(c)
	var streams []*stream.KafkaStream
	if m.filter {
		streams, err = c.CreateMessageStreamsByFilter(m.running, stream.Whitelist(topic+".*"), m.streams)
	} else {
		var byTopic map[string][]*stream.KafkaStream
		byTopic, err = c.CreateMessageStreams(m.running, map[string]int{topic: m.streams})
		streams = byTopic[topic]
	}
	if err != nil {
		c.Abort()
		return nil, err
	}
	for _, s := range streams {
		workers.Go(func() { m.readStream(s, workers) })
	}
	return c.Shutdown, nil
}

func (m *member) startPolling(cfg *connector.Config, workers *sync.WaitGroup) (shutdown func(context.Context) error, err error) {
	c, err := connector.NewConsumer(cfg)
	if err != nil {
		return nil, err
	}
	m.setClient(c)
	if m.filter {
		err = c.SubscribeByFilter(m.running, stream.Whitelist(topic+".*"), nil)
	} else {
		err = c.Subscribe(m.running, []string{topic}, nil)
	}
	if err != nil {
		return nil, err
	}
	workers.Go(func() {
		m.readAll(workers, func(ctx context.Context) ([]stream.Message, error) { return c.Poll(ctx, 5*time.Second) })
	})
	return c.Close, nil
}

func (m *member) readStream(s *stream.KafkaStream, workers *sync.WaitGroup) {
	next := func(ctx context.Context) ([]stream.Message, error) {
		message, err := s.Next(ctx)
		return []stream.Message{message}, err
	}
	switch m.read {
	case byLoop:
		asked := m.w.now()
		for message, err := range s.Messages(context.Background()) {
			m.process(workers, asked, []stream.Message{message}, err)
			asked = m.w.now()
		}
	case byHasNext:
		m.readAll(workers, func(ctx context.Context) ([]stream.Message, error) {
			if more, err := s.HasNext(ctx); err != nil {
				return nil, err
			} else if !more {
				return nil, stream.ErrClosed
			}
			if _, err := s.Peek(ctx); err != nil {
				return nil, err
			}
			return next(ctx)
		})
	case byBatch:
		m.readAll(workers, func(ctx context.Context) ([]stream.Message, error) { return s.NextBatch(ctx, batchSize) })
	default:
		m.readAll(workers, next)
	}
}

func (m *member) readAll(workers *sync.WaitGroup, read func(context.Context) ([]stream.Message, error)) {
	for {
		asked := m.w.now()
		batch, err := read(context.Background())
		if errors.Is(err, stream.ErrClosed) {
			return
		}
		m.process(workers, asked, batch, err)
	}
}

// process does the application's work on what one read has returned.
func (m *member) process(workers *sync.WaitGroup, asked time.Time, batch []stream.Message, err error) {
	if err != nil {
		if !errors.Is(err, stream.ErrCorrupt) || !m.w.troubled(m.name) {
			m.w.failf("%s cannot read: %v", m.name, err)
		}
		time.Sleep(10 * time.Millisecond)
		return
	}
	for _, message := range batch {
		m.journal(history.Event{Kind: history.Took, Asked: asked, Message: recorded(message)})
		if m.ack == "delivery" { // the application has chosen to call it done already
			m.journal(history.Event{Kind: history.Handled, Message: recorded(message)})
		}
	}
	if len(batch) == 1 && m.putsBack(batch[0]) {
		return
	}
	for _, message := range batch {
		if m.ack != "manual" {
			m.handle(message)
			continue
		}
		workers.Go(func() {
			m.handle(message)
			if err := message.Ack(); err != nil && !errors.Is(err, stream.ErrNotOwner) {
				m.w.failf("%s cannot ack: %v", m.name, err)
			}
		})
	}
	if m.commit == byReader && len(batch) > 0 {
		m.commitBatch(batch)
	}
}

// putsBack returns a message now and then, which is a seek to it.
func (m *member) putsBack(message stream.Message) bool {
	if !m.fickle || m.ack == "delivery" || !m.oneIn(8) {
		return false
	}
	e := history.Event{Kind: history.Seek, At: m.w.now(), From: message.Offset, Message: recorded(message)}
	if err := message.PutBack(); err == nil {
		m.journal(e)
	} else if !errors.Is(err, stream.ErrNotOwner) {
		m.w.failf("%s cannot put a message back: %v", m.name, err)
	}
	return true
}

func (m *member) oneIn(n int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.random.IntN(n) == 0
}

// work takes long enough that faults and commits find messages in hand.
func (m *member) work() {
	m.mu.Lock()
	work := upTo(m.random, pick(m.random, time.Millisecond, 20*time.Millisecond, 20*time.Millisecond, 300*time.Millisecond))
	m.mu.Unlock()
	time.Sleep(work)
	m.handlers.pass()
}

func (m *member) handle(message stream.Message) {
	if m.work(); m.ack != "delivery" {
		m.journal(history.Event{Kind: history.Handled, Message: recorded(message)})
	}
}

func recorded(m stream.Message) history.Message {
	return history.Message{Partition: m.Partition, Offset: m.Offset, Key: string(m.Key), Value: string(m.Value)}
}

type committer interface {
	Commit(context.Context, ...stream.Position) (stream.Offsets, error)
}

func (m *member) commitBatch(batch []stream.Message) {
	var positions []stream.Position
	for _, message := range batch {
		positions = append(positions, message.Position())
	}
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		_, err := m.current().(committer).Commit(ctx, positions...)
		cancel()
		if m.noteCommit(err); err == nil || !slices.ContainsFunc(batch, stillOwned) || !retry.Sleep(m.running, time.Second) {
			return
		}
		if errors.Is(err, stream.ErrNotOwner) && len(batch) > 1 { // the others may have failed for another cause
			for i, message := range batch {
				// An earlier message's position would set its partition back.
				if !slices.ContainsFunc(batch[i+1:], func(later stream.Message) bool { return later.Partition == message.Partition }) {
					m.commitBatch(batch[i : i+1])
				}
			}
		}
		if errors.Is(err, stream.ErrNotOwner) {
			return
		}
	}
}

func stillOwned(m stream.Message) bool { return m.Context().Err() == nil }

func (m *member) commitAcked(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var err error
	switch c := m.current().(type) {
	case *connector.ZookeeperConsumerConnector:
		_, err = c.CommitOffsets(ctx)
	case committer:
		_, err = c.Commit(ctx)
	}
	m.noteCommit(err)
}

func (m *member) noteCommit(err error) {
	if err != nil && !m.killed.Load() {
		m.w.notef("%s fails to commit: %v", m.name, err)
		m.commitFailed(err, nil)
	}
}
