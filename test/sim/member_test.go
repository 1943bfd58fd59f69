package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// member is one process that uses the library, through its public API alone.
type member struct {
	style
	w    *world
	name string
	host *memnet.Host

	running context.Context // ends when it is to shut down
	stop    context.CancelFunc
	stopped atomic.Pointer[time.Time]
	// killed makes the rest of its life invisible: goroutines cannot be killed, so
	// they shut down behind a dead link and write no journal.
	killed              atomic.Bool
	gone                chan struct{} // closed when its process has ended
	handlers, callbacks gate
	failingKey          atomic.Int32 // for a runner's handler; 0 if there is none

	mu     sync.Mutex
	random *rand.Rand
	client client // nil until it has been created
}

// client is what a connector, a Consumer and a runner's Monitor have in common.
type client interface {
	Status() connector.Status
	Healthy() error
}

// steerable is the first two.
type steerable interface {
	client
	Seek(stream.TopicPartition, int64) error
	Pause(...stream.TopicPartition) error
	Resume(...stream.TopicPartition) error
}

func (w *world) newName(prefix string) string {
	w.named++
	// The first letter puts it anywhere in the order of the assignment.
	return fmt.Sprintf("%c%s%d", 'a'+w.random.IntN(26), prefix, w.named)
}

func (w *world) join(s style) *member {
	m := &member{style: s, w: w, name: w.newName(""), host: w.network.Host(), random: branch(w.random), gone: make(chan struct{})}
	m.running, m.stop = context.WithCancel(context.Background())
	m.host.SetLatency(w.latency)
	w.members = append(w.members, m)
	w.noteFault(fmt.Sprintf("%s starts: %v", m.name, s))
	w.background.Go(m.run)
	return m
}

func (w *world) leave(m *member) {
	w.members = slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	m.stopped.Store(new(time.Now()))
	m.stop()
}

// kill ends a process. Its connections are reset, or fall silent if its machine
// has died with it.
func (w *world) kill(m *member, machine bool) {
	m.warn(nil)
	m.killed.Store(true)
	if m.host.Refuse(); machine {
		m.host.BlackHole()
	} else {
		m.host.Reset()
	}
	w.extend(w.troubledUntil, m.name, time.Now().Add(time.Hour))
	w.leave(m)
}

// run tries again if the start fails, as a supervisor would.
func (m *member) run() {
	defer close(m.gone)
	for cfg := m.config(); m.running.Err() == nil; {
		err := m.consume(cfg)
		m.setClient(nil)
		if open := m.host.Open(); open > 0 {
			m.w.failf("%s has %d connections open after it has shut down (%v)", m.name, open, err)
		}
		if err != nil {
			m.w.notef("%s: %v", m.name, err)
			retry.Sleep(m.running, time.Second)
		}
	}
}

func (m *member) config() *connector.Config {
	w := m.w
	cfg := &connector.Config{Dial: m.host.Dial, OnError: m.onError, OnAssigned: m.onAssigned, OnRevoked: m.onRevoked, OnLost: m.onLost}
	if m.fickle {
		cfg.StartAt, cfg.OnRevoking = m.startAt, func(context.Context, []stream.TopicPartition) { m.callbacks.pass() }
	}
	set := func(key string, value any) {
		if d, ok := value.(time.Duration); ok {
			value = d.Milliseconds()
		}
		if err := cfg.Set(key, fmt.Sprint(value)); err != nil {
			w.failf("%v", err)
		}
	}
	set("group.id", groupID)
	set("client.id", m.name)
	set("auto.offset.reset", w.reset)
	if set("partition.assignment.strategy", w.strategy); m.eager {
		set("partition.assignment.strategy", w.strategy+",range")
	}
	set("ack.mode", m.ack)
	set("auto.commit.enable", m.commit == automatic)
	set("auto.commit.interval.ms", m.commitEvery)
	set("fetch.wait.max.ms", 4*time.Second) // an idle fetch costs as much as a full one
	set("fetch.message.max.bytes", m.fetchBytes)
	set("socket.timeout.ms", m.socketTimeout)
	set("max.poll.records", batchSize)
	set("handler.stuck.timeout.ms", m.stuckTimeout)
	if m.rack != "" {
		set("client.rack", m.rack)
	}
	if m.instance != "" {
		set("group.instance.id", m.instance)
	}
	if w.coordinator {
		set("bootstrap.servers", strings.Join(w.kafka.Addrs(), ","))
		set("session.timeout.ms", sessionTimeout)
		set("heartbeat.interval.ms", sessionTimeout/3)
		set("max.poll.interval.ms", m.rebalanceTimeout)
	} else {
		set("zookeeper.connect", w.zooKeeperAddrs())
		set("consumer.id", m.name)
		if w.storage != znodes.ZooKeeperStorage {
			set("offsets.storage", "kafka")
			set("dual.commit.enabled", w.storage == znodes.DualStorage)
		}
	}
	if *traceFlag {
		cfg.Logger = slog.New(slog.NewTextHandler(logWriter{m}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return cfg
}

type logWriter struct{ *member }

func (l logWriter) Write(line []byte) (int, error) {
	if _, text, _ := strings.Cut(string(line), " "); !l.killed.Load() {
		l.w.notef("%s logs %s", l.name, strings.TrimSpace(text))
	}
	return len(line), nil
}

func (m *member) setClient(c client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.client = c
}

func (m *member) current() client {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.client
}

// status is the zero Status while the member has no client.
func (m *member) status() connector.Status {
	if c := m.current(); c != nil {
		return c.Status()
	}
	return connector.Status{}
}

func (m *member) journal(e history.Event) {
	if !m.killed.Load() {
		m.w.journal(m.name, e)
	}
}

func (m *member) journalAll(kind history.EventKind, partitions []stream.TopicPartition) {
	for _, tp := range partitions {
		m.journal(history.Event{Kind: kind, Message: history.Message{Partition: tp.Partition}})
	}
}

// warn notes that the application has cause to expect repeats in the partitions,
// or in all if there are none.
func (m *member) warn(partitions []stream.TopicPartition) {
	if len(partitions) == 0 {
		for p := range int32(maxPartitions) {
			partitions = append(partitions, partition(p))
		}
	}
	m.journalAll(history.Warned, partitions)
}

// commitFailed counts as a warning only if a fault explains it.
func (m *member) commitFailed(err error, partitions []stream.TopicPartition) {
	if err != nil && m.w.troubled(m.name) {
		m.warn(partitions)
	}
}

func (m *member) onError(err error) {
	if m.killed.Load() {
		return
	}
	m.w.notef("%s is told: %v", m.name, err)
	if reset, ok := errors.AsType[*connector.OffsetResetError](err); ok {
		m.journal(history.Event{Kind: history.Reset, From: reset.From, Message: history.Message{Partition: reset.Partition, Offset: reset.To}})
		m.w.checkReset(m, reset)
	}
	if p, ok := errors.AsType[*connector.Problem](err); !ok {
		m.w.failf("%s is told of something that is no Problem: %v", m.name, err)
	} else if p.Kind == connector.ProblemOffsets || p.Kind == connector.ProblemStuck {
		m.commitFailed(err, p.Partitions)
	}
}

// startAt leaves every start to the group, if it does not fail.
func (m *member) startAt(context.Context, []stream.TopicPartition) (stream.Offsets, error) {
	if m.callbacks.pass(); m.oneIn(4) {
		return nil, errors.New("the application's database is down")
	}
	return stream.Offsets{}, nil
}

func (m *member) onAssigned(_ context.Context, partitions []stream.TopicPartition) {
	m.w.ledger.opened()
	m.journalAll(history.Assigned, partitions)
	m.callbacks.pass()
}

func (m *member) onRevoked(ctx context.Context, partitions []stream.TopicPartition) {
	m.journalAll(history.Revoked, partitions)
	if m.running.Err() == nil && !m.eager && !m.w.troubled(m.name) {
		m.w.ledger.checkLeaving(m.name, partitions)
	}
	if m.callbacks.pass(); m.commit == onTimer {
		m.commitAcked(ctx)
	}
}

func (m *member) onLost(_ context.Context, partitions []stream.TopicPartition) {
	m.journalAll(history.Lost, partitions)
	m.callbacks.pass()
}

// gate holds goroutines up while it is shut. The zero gate is open.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while it is open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened = make(chan struct{})
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.opened)
	g.opened = nil
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}
