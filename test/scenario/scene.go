package scenario

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for done, and fails the test after a minute.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// Scene is one scenario's topic and group, and a record of all deliveries.
type Scene struct {
	*testing.T
	cluster Cluster
	// Topic is also the name of the group.
	Topic string
	ends  map[int32]int64 // has every partition

	mu   sync.Mutex
	seen map[int32][]int64 // offsets in order of delivery, across members
}

// NewScene has a name, but no topic yet.
func NewScene(t *testing.T, c Cluster) *Scene {
	return &Scene{T: t, cluster: c, Topic: realcluster.Name(t), ends: map[int32]int64{}, seen: map[int32][]int64{}}
}

// CreateTopic makes the scene's topic.
func (s *Scene) CreateTopic(partitions int) {
	s.cluster.createTopic(s.T, s.Topic, partitions)
	s.notePartitions(partitions)
}

func (s *Scene) notePartitions(n int) {
	for p := int32(len(s.ends)); int(p) < n; p++ {
		s.ends[p] = 0
	}
}

// Produce adds count messages to every partition.
func (s *Scene) Produce(count int) {
	for p := range s.ends {
		s.cluster.produce(s.T, s.Topic, p, count)
		s.ends[p] += int64(count)
	}
}

// Member is a connector whose streams are being read.
type Member struct {
	*connector.ZookeeperConsumerConnector
	link    link
	readers sync.WaitGroup
	// Handled counts its messages.
	Handled atomic.Int64
	lost    atomic.Int64 // partitions given to OnLost
}

// Join starts a member with two streams. Properties are key=value.
func (s *Scene) Join(properties ...string) *Member {
	s.Helper()
	cfg, link := s.cluster.config(s.T, s.Topic)
	m := s.JoinWith(cfg, properties...)
	m.link = link
	return m
}

// JoinWith is Join from a configuration of the caller's.
func (s *Scene) JoinWith(cfg *connector.Config, properties ...string) *Member {
	s.Helper()
	for _, property := range append([]string{
		"auto.offset.reset=smallest", "auto.commit.interval.ms=50", "zookeeper.session.timeout.ms=30000",
	}, properties...) {
		key, value, _ := strings.Cut(property, "=")
		must(s.T, cfg.Set(key, value))
	}
	m := &Member{}
	cfg.OnError = func(err error) { s.Log("OnError:", err) }
	cfg.OnLost = func(_ context.Context, lost []stream.TopicPartition) { m.lost.Add(int64(len(lost))) }
	var err error
	m.ZookeeperConsumerConnector, err = connector.Create(s.Context(), cfg)
	must(s.T, err)
	s.Cleanup(m.crash)
	streams, err := m.CreateMessageStreams(s.Context(), map[string]int{s.Topic: 2})
	must(s.T, err)
	for _, each := range streams[s.Topic] {
		m.readers.Go(func() { s.read(m, each) })
	}
	return m
}

func (s *Scene) read(m *Member, from *stream.KafkaStream) {
	for message, err := range from.Messages(context.Background()) {
		if want := realcluster.Value(message.Partition, message.Offset); err != nil || string(message.Value) != want {
			s.Errorf("read %q, %v; want %q", message.Value, err, want)
			return
		}
		s.mu.Lock()
		s.seen[message.Partition] = append(s.seen[message.Partition], message.Offset)
		m.Handled.Add(1)
		s.mu.Unlock()
	}
}

func (m *Member) crash() {
	m.Abort()
	m.readers.Wait()
}

// Leave shuts a member down cleanly.
func (s *Scene) Leave(m *Member) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	must(s.T, m.Shutdown(ctx))
	m.readers.Wait()
}

// Settle waits until these members hold each partition once, and each has some.
func (s *Scene) Settle(members ...*Member) {
	s.Helper()
	Eventually(s.T, fmt.Sprintf("%d members to share the partitions", len(members)), func() bool {
		var held []int32
		for _, m := range members {
			status := m.Status()
			if status.State != connector.StateStable || len(status.Partitions) == 0 {
				return false
			}
			for _, p := range status.Partitions {
				held = append(held, p.Partition)
			}
		}
		slices.Sort(held)
		return slices.Equal(held, slices.Sorted(maps.Keys(s.ends)))
	})
}

// AwaitCommits waits until the stored offsets, read through m, are the logs' ends.
func (s *Scene) AwaitCommits(m *Member) {
	s.Helper()
	want := stream.Offsets{}
	for p, end := range s.ends {
		want[stream.TopicPartition{Topic: s.Topic, Partition: p}] = end
	}
	Eventually(s.T, fmt.Sprintf("the offsets %v", want), func() bool {
		got, err := m.Committed(s.Context(), slices.Collect(maps.Keys(want))...)
		return err == nil && maps.Equal(got, want)
	})
}

// Delivered returns the offsets that members have handed out of a partition.
func (s *Scene) Delivered(partition int32) []int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen[partition])
}

// Expect waits for as many deliveries from a partition as there are offsets in
// want, and compares them.
func (s *Scene) Expect(partition int32, want ...[]int64) {
	s.Helper()
	all := slices.Concat(want...)
	var got []int64
	defer func() {
		s.Helper()
		if !slices.Equal(got, all) {
			s.Fatalf("partition %d delivered\n%v, want\n%v", partition, got, all)
		}
	}()
	Eventually(s.T, "deliveries", func() bool {
		got = s.Delivered(partition)
		return len(got) >= len(all)
	})
}

// ExpectAllOnce expects every message exactly once, and in order.
func (s *Scene) ExpectAllOnce() {
	s.Helper()
	for p, end := range s.ends {
		s.Expect(p, Span(0, end))
	}
}

// Span lists the offsets from first up to end.
func Span(first, end int64) []int64 {
	var offsets []int64
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
