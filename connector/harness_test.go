package connector_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"),
		goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// The group and topic of a bench, and the paths of the group's nodes.
const (
	group  = "g"
	topic  = "t"
	ids    = "/consumers/g/ids"
	owners = "/consumers/g/owners/t"
)

// Properties that many tests set.
const (
	noAutoCommit  = "auto.commit.enable=false"
	noTimedCommit = "auto.commit.interval.ms=3600000"
	manual        = "ack.mode=manual"
	largest       = "auto.offset.reset=largest"
	quickAudit    = "rebalance.backoff.ms=10"
)

// bench is a cluster with one topic, for one test.
type bench struct {
	*connectortest.Cluster
	t   *testing.T
	ctx context.Context // bounds every wait of the test
}

// simulate runs a test on an in-memory network, in virtual time.
func simulate(t *testing.T, partitions int, test func(*testing.T, *bench), opts ...connectortest.Option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, startBench(t, partitions, append(opts, connectortest.InMemory())...)) })
}

// newBench is for a test that needs real sockets, or a library's own goroutine.
func newBench(t *testing.T, partitions int) *bench {
	t.Parallel()
	return startBench(t, partitions)
}

func startBench(t *testing.T, partitions int, opts ...connectortest.Option) *bench {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	b := &bench{Cluster: connectortest.New(t, append(opts, connectortest.WaitTimeout(time.Minute))...), t: t, ctx: ctx}
	b.CreateTopic(topic, partitions)
	return b
}

func tp(partition int32) stream.TopicPartition {
	return stream.TopicPartition{Topic: topic, Partition: partition}
}

func (b *bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) wantError(err, want error) {
	b.t.Helper()
	if !errors.Is(err, want) {
		b.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (b *bench) wantText(err error, parts ...string) {
	b.t.Helper()
	if !mentions(err, parts) {
		b.t.Fatalf("got the error %v, want one with %q", err, parts)
	}
}

func mentions(err error, parts []string) bool {
	return err != nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) })
}

func (b *bench) wantOffsets(want map[int32]int64) {
	b.t.Helper()
	if got := b.Offsets(group, topic); !maps.Equal(got, want) {
		b.t.Fatalf("the stored offsets are %v, want %v", got, want)
	}
}

func (b *bench) waitOffsets(want map[int32]int64) {
	b.t.Helper()
	b.WaitFor(fmt.Sprint("the offsets ", want), func() bool { return maps.Equal(b.Offsets(group, topic), want) })
}

// fill appends count messages to each partition, with their offsets as values.
func (b *bench) fill(count int) {
	for partition, end := range b.EndOffsets(topic) {
		for offset := end; offset < end+int64(count); offset++ {
			b.Produce(topic, partition, strconv.FormatInt(offset, 10))
		}
	}
}

// outsider opens a session that is no member's.
func (b *bench) outsider() *zksession.Session {
	s, err := zksession.Dial(b.ctx, zksession.Options{Connect: b.ZooKeeperAddr(), SessionTimeout: time.Minute, Dial: b.Dial})
	b.check(err)
	b.t.Cleanup(s.Close)
	return s
}

// put creates an ephemeral node as a JVM consumer would.
func (b *bench) put(s *zksession.Session, parent, name, data string) {
	b.t.Helper()
	b.check(s.EnsurePath(b.ctx, parent))
	b.check(s.Create(b.ctx, parent+"/"+name, []byte(data), zksession.Ephemeral))
}

// member is a connector, with a record of all that it has told its application.
type member struct {
	*connector.ZookeeperConsumerConnector
	b       *bench
	cfg     *connector.Config
	streams []*stream.KafkaStream

	mu      sync.Mutex
	errs    []error
	calls   []string // such as "revoked [t-1]"
	handled []stream.Message
}

// configure prepares a member whose id is g_NAME, so that names decide who gets what.
func (b *bench) configure(name string, properties ...string) *member {
	b.t.Helper()
	m := &member{b: b, cfg: b.Config(group)}
	for _, property := range append([]string{"consumer.id=" + name, "zookeeper.session.timeout.ms=30000"}, properties...) {
		key, value, _ := strings.Cut(property, "=")
		b.check(m.cfg.Set(key, value))
	}
	m.cfg.OnError = func(err error) { record(m, &m.errs, err) }
	note := func(what string) func(context.Context, []stream.TopicPartition) {
		return func(_ context.Context, partitions []stream.TopicPartition) {
			record(m, &m.calls, fmt.Sprint(what, " ", partitions))
		}
	}
	m.cfg.OnAssigned, m.cfg.OnRevoked, m.cfg.OnLost = note("assigned"), note("revoked"), note("lost")
	return m
}

func record[T any](m *member, list *[]T, item T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*list = append(*list, item)
}

func recorded[T any](m *member, list *[]T) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(*list)
}

func (m *member) create() *member {
	m.b.t.Helper()
	var err error
	m.ZookeeperConsumerConnector, err = connector.Create(m.b.ctx, m.cfg)
	m.b.check(err)
	m.b.t.Cleanup(func() {
		if m.Abort(); m.b.t.Failed() {
			m.b.t.Logf("%s: calls %q, errors %q", m.Status().MemberID, recorded(m, &m.calls), recorded(m, &m.errs))
		}
	})
	return m
}

func (m *member) start(streams int) *member {
	m.b.t.Helper()
	all, err := m.create().CreateMessageStreams(m.b.ctx, map[string]int{topic: streams})
	m.b.check(err)
	m.streams = all[topic]
	return m
}

// join starts a member with one stream.
func (b *bench) join(name string, properties ...string) *member {
	b.t.Helper()
	return b.configure(name, properties...).start(1)
}

// read handles every stream's messages until shutdown.
func (m *member) read(handlers ...func(stream.Message)) *member {
	var readers sync.WaitGroup
	for _, s := range m.streams {
		readers.Go(func() {
			for message, err := range s.Messages(context.Background()) {
				if err != nil {
					m.b.t.Error(err)
					return
				}
				for _, handle := range handlers {
					handle(message)
				}
				record(m, &m.handled, message)
			}
		})
	}
	m.b.t.Cleanup(func() { m.Abort(); readers.Wait() })
	return m
}

// next takes a message from the first stream, which must have the given offset.
func (m *member) next(offset int64) stream.Message {
	m.b.t.Helper()
	message, err := m.streams[0].Next(m.b.ctx)
	if err != nil || message.Offset != offset {
		m.b.t.Fatalf("got offset %d, %v; want offset %d", message.Offset, err, offset)
	}
	return message
}

func (m *member) shutdown() {
	m.b.t.Helper()
	m.b.check(m.Shutdown(m.b.ctx))
}

func (m *member) waitHandled(n int) {
	m.b.t.Helper()
	m.b.WaitFor(fmt.Sprint(n, " messages"), func() bool { return len(recorded(m, &m.handled)) >= n })
}

func (m *member) waitCall(call string) {
	m.b.t.Helper()
	m.b.WaitFor(call, func() bool { return slices.Contains(recorded(m, &m.calls), call) })
}

func (m *member) wantCalls(want ...string) {
	m.b.t.Helper()
	m.b.WaitFor(fmt.Sprintf("the calls %q", want), func() bool { return len(recorded(m, &m.calls)) >= len(want) })
	if got := recorded(m, &m.calls); !slices.Equal(got, want) {
		m.b.t.Fatalf("the listener got %q, want %q", got, want)
	}
}

func (m *member) waitError(parts ...string) {
	m.b.t.Helper()
	m.b.WaitFor(fmt.Sprintf("an error with %q", parts), func() bool {
		return slices.ContainsFunc(recorded(m, &m.errs), func(err error) bool { return mentions(err, parts) })
	})
}

func (m *member) waitState(state connector.State) {
	m.b.t.Helper()
	m.b.WaitFor("the state "+string(state), func() bool { return m.Status().State == state })
}

func (m *member) waitHolding(partitions int) {
	m.b.t.Helper()
	m.b.WaitFor(fmt.Sprint("a share of ", partitions), func() bool {
		status := m.Status()
		return status.State == connector.StateStable && len(status.Partitions) == partitions
	})
}

// wantEachOnce waits for the group to commit the topic, and checks that every
// message was handled exactly once, in order within each member.
func (b *bench) wantEachOnce(members ...*member) {
	b.t.Helper()
	b.WaitCommitted(group, topic)
	seen := map[[2]int64]int{}
	for _, m := range members {
		next := map[int32]int64{}
		for _, message := range recorded(m, &m.handled) {
			if message.Offset < next[message.Partition] {
				b.t.Errorf("partition %d: offset %d is out of order", message.Partition, message.Offset)
			}
			next[message.Partition] = message.Offset + 1
			seen[[2]int64{int64(message.Partition), message.Offset}]++
		}
	}
	for partition, end := range b.EndOffsets(topic) {
		for offset := range end {
			if n := seen[[2]int64{int64(partition), offset}]; n != 1 {
				b.t.Fatalf("partition %d offset %d was handled %d times", partition, offset, n)
			}
		}
	}
}

// gate holds up a handler until the test opens it.
type gate struct {
	reached, opened chan struct{}
	arrive, open    func()
}

func newGate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.arrive, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	return g
}

// at is a handler that waits at one message, until the gate opens or the partition goes.
func (g *gate) at(partition int32, offset int64) func(stream.Message) {
	return func(m stream.Message) {
		if m.Partition == partition && m.Offset == offset {
			g.arrive()
			select {
			case <-g.opened:
			case <-m.Context().Done():
			}
		}
	}
}

func (b *bench) await(done <-chan struct{}) {
	b.t.Helper()
	select {
	case <-done:
	case <-b.ctx.Done():
		b.t.Fatal("the test ran out of time")
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
