package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	// maxInHand bounds the bytes that are read and not yet on the target. Each
	// message counts messageOverhead more than it holds.
	maxInHand       = 8 << 20
	messageOverhead = 160
)

// member is a Mirror from joining its group until it leaves.
type member struct {
	*Mirror
	connector *connector.ZookeeperConsumerConnector
	writers   []*writer
	budget    *semaphore.Weighted
	// ended takes the first reason to leave. Nil means that all is copied.
	ended chan error

	mu         sync.Mutex // guards the two below
	partitions map[kafka.TopicPartition]*partition
	opened     int // deals partitions to writers
}

// join makes the target ready for all topics before it takes partitions from its
// peers, so that a mirror which cannot work disturbs none that can.
func (m *Mirror) join(ctx context.Context) (*member, error) {
	mb := &member{Mirror: m, budget: semaphore.NewWeighted(maxInHand), ended: make(chan error, 1), partitions: map[kafka.TopicPartition]*partition{}}
	for i := range m.opts.Writers {
		mb.writers = append(mb.writers, &writer{member: mb, key: strconv.Itoa(i), reader: m.target.reader(), wake: retry.NewSignal()})
	}
	counts, err := m.choose(ctx, m.opts.Filter)
	if err != nil {
		return nil, err
	}
	if len(counts) == 0 && m.opts.UntilDrained {
		return nil, permanent(errNoTopics(m.opts.Filter))
	} else if len(counts) == 0 {
		m.opts.Note(fmt.Sprintf("Waiting for topics: %v.", errNoTopics(m.opts.Filter)))
	}
	if err := m.prepareTopics(ctx, topicsOf(counts)); err != nil {
		return nil, err
	}
	cfg, err := m.config()
	if err != nil {
		return nil, err
	}
	cfg.StartAt, cfg.OnError, cfg.OnRevoked, cfg.OnLost = mb.startAt, mb.onError, mb.forget, mb.forget
	mb.connector, err = connector.Create(ctx, cfg)
	if _, bad := errors.AsType[config.PropertyErrors](err); bad {
		err = permanent(err)
	}
	return mb, m.source.blame(err)
}

func errNoTopics(filter stream.TopicFilter) error {
	if filter.Exclude {
		return fmt.Errorf("the source has no topic that the blacklist %q leaves", filter.Pattern)
	}
	return fmt.Errorf("the source has no topic that matches %q", filter.Pattern)
}

func (m *member) end(reason error) {
	select {
	case m.ended <- reason:
	default:
	}
}

// work copies until ctx ends or there is a reason to leave, and then leaves.
func (m *member) work(ctx context.Context) (err error) {
	m.member.Store(m)
	// The writers outlive ctx, so that the shutdown can finish what is in hand.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer func() {
		if err != nil {
			stop()
			m.connector.Abort()
		} else if err := m.connector.Shutdown(working); err != nil && !errors.Is(err, connector.ErrUnfinished) {
			m.opts.Report(m.source.blame(err))
		}
		stop()
		workers.Wait()
	}()
	start := func(job func(context.Context) error) {
		workers.Go(func() {
			if err := job(working); err != nil {
				m.end(err)
			}
		})
	}
	streams, err := m.connector.CreateMessageStreamsByFilter(ctx, m.opts.Filter, m.opts.Streams)
	if err != nil {
		return m.source.blame(err)
	}
	m.opts.Note(fmt.Sprintf("Mirroring as a member of the group '%s'.", m.group))
	for _, w := range m.writers {
		start(w.work)
	}
	for _, s := range streams {
		start(func(ctx context.Context) error { return m.read(ctx, s) })
	}
	start(m.watchTarget)
	for _, side := range []*cluster{m.source, m.target} {
		workers.Go(func() { side.watchStragglers(working, m.opts.Report) })
	}
	if m.opts.UntilDrained {
		workers.Go(func() { m.end(m.awaitDrained(working)) })
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-m.ended:
		return err
	}
}

// startAt resumes each partition after its last copy.
func (m *member) startAt(ctx context.Context, names []kafka.TopicPartition) (offsets stream.Offsets, err error) {
	if offsets, err = m.resume(ctx, names); isPermanent(err) {
		m.end(err)
	}
	return offsets, err
}

func (m *member) resume(ctx context.Context, names []kafka.TopicPartition) (stream.Offsets, error) {
	if err := m.prepareTopics(ctx, topicsIn(names)); err != nil {
		return nil, err
	}
	all, err := m.survey(ctx, names)
	if err == nil {
		err = m.checkFirstCopies(ctx, all)
	}
	if err != nil {
		return nil, err
	}
	offsets := stream.Offsets{}
	var problems []error
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tp := range names {
		s, limit := all[tp], m.matched[tp.Topic]
		p := &partition{name: tp, writer: m.writers[m.opened%len(m.writers)], end: s.end, limit: limit, maxLimit: limit}
		if err := p.adopt(s.tail); err != nil {
			problems = append(problems, err)
		}
		switch p.delivered = p.next.Load(); {
		case s.last != nil:
			offsets[tp] = p.delivered
		case !s.expired(): // otherwise only the group's offset tells how far it was copied
			offsets[tp] = connector.Earliest
		}
		m.partitions[tp] = p
		m.opened++
	}
	return offsets, broker.Summary(problems)
}

func (m *member) forget(_ context.Context, names []kafka.TopicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tp := range names {
		delete(m.partitions, tp)
	}
}

func (m *member) partition(tp kafka.TopicPartition) *partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.partitions[tp]
}

func (m *member) topicsHeld() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return topicsIn(kafka.Sorted(m.partitions))
}

func (m *member) onError(err error) {
	reset, isReset := errors.AsType[*connector.OffsetResetError](err)
	switch {
	case isPermanent(err):
		m.end(err)
	case isReset && reset.To <= reset.From:
		m.end(fmt.Errorf("the source: %w; %w", err, errStartOver))
	case isReset:
		m.opts.Report(fmt.Errorf("offsets %d to %d of %s-%d left the source before they were copied: %w", reset.From, reset.To-1, reset.Topic, reset.Partition, err))
	default:
		m.opts.Report(err)
	}
}

// read deals a stream's messages to the writers.
func (m *member) read(ctx context.Context, s *stream.KafkaStream) error {
	for t := newTray(); ; {
		batch, err := s.AppendBatch(ctx, t[:0], readBatch)
		switch {
		case errors.Is(err, stream.ErrClosed) || ctx.Err() != nil:
			return nil //nolint:nilerr // the member is leaving
		case err != nil && m.opts.UntilDrained: // it would never end
			return permanent(m.source.blame(err))
		case err != nil:
			m.opts.Report(m.source.blame(err))
		}
		runs := split(batch, t)
		if slices.ContainsFunc(runs, func(r run) bool { return r.tray != nil }) {
			t = newTray()
		}
		for _, r := range runs {
			if err := m.deal(ctx, r); err != nil {
				return err
			}
		}
	}
}

func (m *member) deal(ctx context.Context, r run) error {
	first := &r.messages[0]
	// In this order, because a claim is over before the next one's state is listed.
	if r.partition = m.partition(first.TopicPartition()); r.partition == nil || first.Context().Err() != nil {
		return nil //nolint:nilerr // the next owner copies them
	}
	if first.Offset < r.partition.delivered {
		return fmt.Errorf("the source went back from offset %d to %d in %v; %w", r.partition.delivered, first.Offset, r.partition.name, errStartOver)
	}
	r.partition.delivered = r.messages[len(r.messages)-1].Offset + 1
	if m.budget.Acquire(ctx, r.weight) == nil {
		r.partition.writer.post(r)
	}
	return nil
}
