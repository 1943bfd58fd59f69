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
	"github.com/zkconsumer/zkconsumer/internal/realcluster"
	"github.com/zkconsumer/zkconsumer/stream"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// scene is one scenario's topic and group, and a record of all deliveries.
type scene struct {
	*testing.T
	cluster cluster
	name    string          // of the topic and of the group
	ends    map[int32]int64 // has every partition

	mu   sync.Mutex
	seen map[int32][]int64 // offsets in order of delivery, across members
}

func newScene(t *testing.T, c cluster) *scene {
	return &scene{T: t, cluster: c, name: realcluster.Name(t), ends: map[int32]int64{}, seen: map[int32][]int64{}}
}

func (s *scene) createTopic(partitions int) {
	s.cluster.createTopic(s.T, s.name, partitions)
	s.notePartitions(partitions)
}

func (s *scene) notePartitions(n int) {
	for p := int32(len(s.ends)); int(p) < n; p++ {
		s.ends[p] = 0
	}
}

// produce adds count messages to every partition.
func (s *scene) produce(count int) {
	for p := range s.ends {
		s.cluster.produce(s.T, s.name, p, count)
		s.ends[p] += int64(count)
	}
}

type member struct {
	*connector.ZookeeperConsumerConnector
	link    link
	readers sync.WaitGroup
	handled atomic.Int64
	lost    atomic.Int64 // partitions given to OnLost
}

// join starts a member with two streams. Properties are key=value.
func (s *scene) join(properties ...string) *member {
	s.Helper()
	cfg, link := s.cluster.config(s.T, s.name)
	for _, property := range append([]string{
		"auto.offset.reset=smallest", "auto.commit.interval.ms=50", "zookeeper.session.timeout.ms=30000",
	}, properties...) {
		key, value, _ := strings.Cut(property, "=")
		must(s.T, cfg.Set(key, value))
	}
	m := &member{link: link}
	cfg.OnError = func(err error) { s.Log("OnError:", err) }
	cfg.OnLost = func(_ context.Context, lost []stream.TopicPartition) { m.lost.Add(int64(len(lost))) }
	var err error
	m.ZookeeperConsumerConnector, err = connector.Create(s.Context(), cfg)
	must(s.T, err)
	s.Cleanup(m.crash)
	streams, err := m.CreateMessageStreams(s.Context(), map[string]int{s.name: 2})
	must(s.T, err)
	for _, each := range streams[s.name] {
		m.readers.Go(func() { s.read(m, each) })
	}
	return m
}

// joinBreakable is join for a scenario that breaks the member's link.
func (s *scene) joinBreakable(properties ...string) *member {
	m := s.join(properties...)
	if m.link == nil {
		s.Skip("this cluster cannot break one member's link")
	}
	return m
}

func (s *scene) read(m *member, from *stream.KafkaStream) {
	for message, err := range from.Messages(context.Background()) {
		if want := realcluster.Value(message.Partition, message.Offset); err != nil || string(message.Value) != want {
			s.Errorf("read %q, %v; want %q", message.Value, err, want)
			return
		}
		s.mu.Lock()
		s.seen[message.Partition] = append(s.seen[message.Partition], message.Offset)
		m.handled.Add(1)
		s.mu.Unlock()
	}
}

func (m *member) crash() {
	m.Abort()
	m.readers.Wait()
}

func (s *scene) leave(m *member) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	must(s.T, m.Shutdown(ctx))
	m.readers.Wait()
}

// settle waits until these members hold each partition once, and each has some.
func (s *scene) settle(members ...*member) {
	s.Helper()
	eventually(s.T, fmt.Sprintf("%d members to share the partitions", len(members)), func() bool {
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

// awaitCommits waits until the stored offsets, read through m, are the logs' ends.
func (s *scene) awaitCommits(m *member) {
	s.Helper()
	want := stream.Offsets{}
	for p, end := range s.ends {
		want[stream.TopicPartition{Topic: s.name, Partition: p}] = end
	}
	eventually(s.T, fmt.Sprintf("the offsets %v", want), func() bool {
		got, err := m.Committed(s.Context(), slices.Collect(maps.Keys(want))...)
		return err == nil && maps.Equal(got, want)
	})
}

// expect waits for as many deliveries from a partition as there are offsets in
// want, and compares them.
func (s *scene) expect(partition int32, want ...[]int64) {
	s.Helper()
	all := slices.Concat(want...)
	var got []int64
	defer func() {
		s.Helper()
		if !slices.Equal(got, all) {
			s.Fatalf("partition %d delivered\n%v, want\n%v", partition, got, all)
		}
	}()
	eventually(s.T, "deliveries", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = slices.Clone(s.seen[partition])
		return len(got) >= len(all)
	})
}

// expectAllOnce expects every message exactly once, and in order.
func (s *scene) expectAllOnce() {
	s.Helper()
	for p, end := range s.ends {
		s.expect(p, span(0, end))
	}
}

func span(first, end int64) []int64 {
	var offsets []int64
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
