package rig

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Delivery is a message and when it was handed out.
type Delivery struct {
	stream.Message
	At time.Time
}

// Call is one call of the rebalance listener.
type Call struct {
	Kind       string // assigned, revoked or lost
	Partitions []stream.TopicPartition
	At         time.Time
}

// Member is a connector with a record of what it has told its application.
type Member struct {
	*connector.ZookeeperConsumerConnector
	Streams []*stream.KafkaStream

	g          *Group
	readers    sync.WaitGroup
	deliveries record[Delivery]
	calls      record[Call]
	errs       record[error]
	log        logRecord
}

// Config returns the properties of the member whose id is GROUP_name, so that
// names decide who gets what. Each of properties is key=value.
func (g *Group) Config(name string, properties ...string) *connector.Config {
	g.t.Helper()
	cfg := connector.NewConfig(g.cluster.Connect(), g.Name)
	for _, property := range append([]string{
		"consumer.id=" + name, "auto.offset.reset=smallest", "auto.commit.interval.ms=100", "zookeeper.session.timeout.ms=60000",
	}, properties...) {
		key, value, _ := strings.Cut(property, "=")
		Check(g.t, cfg.Set(key, value))
	}
	return cfg
}

// Create connects a member, which ends with the test.
func (g *Group) Create(cfg *connector.Config) (m *Member, err error) {
	m = &Member{g: g}
	note := func(kind string) func(context.Context, []stream.TopicPartition) {
		return func(_ context.Context, partitions []stream.TopicPartition) {
			m.calls.add(Call{kind, partitions, time.Now()})
		}
	}
	cfg.OnAssigned, cfg.OnRevoked, cfg.OnLost = note("assigned"), note("revoked"), note("lost")
	cfg.OnError = m.errs.add
	cfg.Logger = slog.New(slog.NewTextHandler(&m.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	m.ZookeeperConsumerConnector, err = connector.Create(Context(g.t), cfg)
	g.t.Cleanup(func() {
		if err == nil {
			m.Abort()
			m.readers.Wait()
		}
		if lines := m.log.all(); g.t.Failed() {
			g.t.Logf("the end of a member's log:\n%s", strings.Join(lines[max(len(lines)-12, 0):], ""))
		}
	})
	return m, err
}

// Join starts a member with the given number of streams, which nobody reads yet.
func (g *Group) Join(name string, streams int, properties ...string) *Member {
	g.t.Helper()
	m, err := g.Create(g.Config(name, properties...))
	Check(g.t, err)
	Check(g.t, m.Subscribe(streams))
	return m
}

// Subscribe creates the member's streams.
func (m *Member) Subscribe(streams int) error {
	all, err := m.CreateMessageStreams(Context(m.g.t), map[string]int{m.g.Topic: streams})
	m.Streams = all[m.g.Topic]
	return err
}

// Read handles every stream until shutdown. A stream's errors are recorded with
// those from OnError.
func (m *Member) Read() *Member { return m.ReadSlowly(0) }

// ReadSlowly is Read with a handler that takes the given time.
func (m *Member) ReadSlowly(handling time.Duration) *Member {
	for _, s := range m.Streams {
		m.readers.Go(func() {
			for message, err := range s.Messages(context.Background()) {
				if err != nil {
					m.errs.add(err)
					continue
				}
				m.deliveries.add(Delivery{message, time.Now()})
				time.Sleep(handling)
			}
		})
	}
	return m
}

// Take reads and acks count messages from each stream.
func (m *Member) Take(count int) *Member {
	m.g.t.Helper()
	ctx := Context(m.g.t)
	for _, s := range m.Streams {
		for range count {
			message, err := s.Next(ctx)
			Check(m.g.t, err)
			m.deliveries.add(Delivery{message, time.Now()})
			Check(m.g.t, message.Ack())
		}
	}
	return m
}

// Leave shuts the member down cleanly, and waits for its readers.
func (m *Member) Leave() *Member {
	m.g.t.Helper()
	Check(m.g.t, m.Shutdown(Context(m.g.t)))
	m.readers.Wait()
	return m
}

// Deliveries returns what was handed out so far.
func (m *Member) Deliveries() []Delivery { return m.deliveries.all() }

// Offsets returns the offsets that were handed out from one partition.
func (m *Member) Offsets(partition int32) (offsets []int64) {
	for _, d := range m.Deliveries() {
		if d.Partition == partition {
			offsets = append(offsets, d.Offset)
		}
	}
	return offsets
}

// Calls returns the listener's calls of the given kinds.
func (m *Member) Calls(kinds ...string) []Call {
	return slices.DeleteFunc(m.calls.all(), func(c Call) bool { return !slices.Contains(kinds, c.Kind) })
}

// Errors returns the errors from OnError and from the streams.
func (m *Member) Errors() []error { return m.errs.all() }

// Log returns all that the member has logged, at every level.
func (m *Member) Log() string { return strings.Join(m.log.all(), "") }

// AwaitDeliveries waits until at least n messages were handed out.
func (m *Member) AwaitDeliveries(n int) {
	m.g.t.Helper()
	Await(m.g.t, func() error {
		got := len(m.Deliveries())
		return Unless(got >= n, "%d messages were handed out, want %d", got, n)
	})
}

// AwaitShare waits until the member has settled with n partitions.
func (m *Member) AwaitShare(n int) {
	m.g.t.Helper()
	Await(m.g.t, func() error {
		s := m.Status()
		return Unless(s.State == connector.StateStable && len(s.Partitions) == n, "want a share of %d, but the status is %+v", n, s)
	})
}

// AwaitError returns the first error whose text has all the parts.
func (m *Member) AwaitError(parts ...string) (found error) {
	m.g.t.Helper()
	Await(m.g.t, func() error {
		errs := m.Errors()
		i := slices.IndexFunc(errs, func(err error) bool { return Mentions(err, parts...) })
		if i >= 0 {
			found = errs[i]
		}
		return Unless(i >= 0, "no error has %q: %q", parts, errs)
	})
	return found
}

type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

type logRecord struct{ record[string] }

func (l *logRecord) Write(line []byte) (int, error) {
	l.add(string(line))
	return len(line), nil
}
