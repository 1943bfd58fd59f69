package realcluster

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Require skips the test under -short, or if real servers cannot run here.
// With CI=true the latter is a failure.
func Require(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short leaves out real servers")
	}
	if err := Available(); err != nil {
		if Mandatory() {
			tb.Fatalf("CI=true, but %v", err)
		}
		tb.Skip(err)
	}
}

// New starts a cluster that ends with the test.
func New(tb testing.TB, opts Options) *Cluster {
	tb.Helper()
	return own(tb, func() (*Cluster, error) { return Start(tb.Context(), opts) })
}

// NewZooKeeper starts an ensemble that ends with the test.
func NewZooKeeper(tb testing.TB, opts ZooKeeperOptions) *ZooKeeper {
	tb.Helper()
	return own(tb, func() (*ZooKeeper, error) { return StartZooKeeper(tb.Context(), opts) })
}

// Service is something of this package that runs JVMs.
type Service interface {
	LogTails() string
	Close()
}

func own[S Service](tb testing.TB, start func() (S, error)) S {
	tb.Helper()
	Require(tb)
	s, err := start()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	logOnFailure(tb, s)
	return s
}

func logOnFailure(tb testing.TB, s Service) {
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(s.LogTails())
		}
	})
}

// Shared is a service for all tests of a package. It starts on first use and
// ends in Run or CloseShared.
type Shared[S Service] struct{ start func() (S, error) }

var shared struct {
	sync.Mutex
	started []Service
}

// Share declares a shared cluster.
func Share(opts Options) *Shared[*Cluster] {
	return ShareFunc(func(ctx context.Context) (*Cluster, error) { return Start(ctx, opts) })
}

// ShareZooKeeper declares a shared ensemble.
func ShareZooKeeper(opts ZooKeeperOptions) *Shared[*ZooKeeper] {
	return ShareFunc(func(ctx context.Context) (*ZooKeeper, error) { return StartZooKeeper(ctx, opts) })
}

// ShareFunc declares a shared service that needs work of its own to start, such
// as writing certificates.
func ShareFunc[S Service](start func(context.Context) (S, error)) *Shared[S] {
	return &Shared[S]{start: sync.OnceValues(func() (S, error) {
		s, err := start(context.Background())
		if err == nil {
			shared.Lock()
			defer shared.Unlock()
			shared.started = append(shared.started, s)
		}
		return s, err
	})}
}

// Get returns the running service, after Require.
func (s *Shared[S]) Get(tb testing.TB) S {
	tb.Helper()
	Require(tb)
	service, err := s.start()
	if err != nil {
		tb.Fatal(err)
	}
	logOnFailure(tb, service)
	return service
}

// CloseShared closes the shared services that were started.
func CloseShared() {
	shared.Lock()
	defer shared.Unlock()
	for _, s := range slices.Backward(shared.started) {
		s.Close()
	}
	shared.started = nil
}

// Runner is what *testing.M, goleak and testscript have in common.
type Runner interface{ Run() int }

// Run runs a package's tests, then CloseShared, and returns the exit code.
func Run(m Runner) int {
	defer CloseShared()
	return m.Run()
}

// Wrap defers Run, for goleak.VerifyTestMain(realcluster.Wrap(m)) and testscript.Main.
func Wrap(m Runner) Runner { return wrapped{m} }

type wrapped struct{ m Runner }

func (w wrapped) Run() int { return Run(w.m) }

var (
	names    atomic.Int64
	notPlain = regexp.MustCompile(`[^a-zA-Z0-9]+`)
)

// Name returns a name for a topic, group or chroot that is new in this process.
func Name(tb testing.TB) string {
	return fmt.Sprintf("%.60s-%d", notPlain.ReplaceAllString(tb.Name(), "-"), names.Add(1))
}

// NewTopic creates an unreplicated topic with a new name, and returns the name.
func (c *Cluster) NewTopic(tb testing.TB, partitions int) string {
	tb.Helper()
	name := Name(tb)
	if err := c.CreateTopic(tb.Context(), Topic{Name: name, Partitions: partitions}); err != nil {
		tb.Fatal(err)
	}
	return name
}

// Fill appends count messages to a partition that nobody else is writing to,
// and returns their offsets. The value at each offset is Value(partition, offset).
func (c *Cluster) Fill(tb testing.TB, topic string, partition int32, count int) []int64 {
	tb.Helper()
	ends, err := c.EndOffsets(tb.Context(), topic)
	if err != nil {
		tb.Fatal(err)
	}
	var all []int64
	for records := range slices.Chunk(Numbered(partition, ends[partition], count), 5000) {
		offsets, err := c.Produce(tb.Context(), Batch{Topic: topic, Partition: partition, Records: records})
		if err != nil {
			tb.Fatal(err)
		}
		all = append(all, offsets...)
	}
	return all
}
