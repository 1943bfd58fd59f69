package runner_test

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

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

var errDown = errors.New("the database is down")

// rig is a cluster with the topic t, in virtual time, and a record of what the
// handlers of the group g have finished.
type rig struct {
	*connectortest.Cluster
	t *testing.T

	mu       sync.Mutex
	handled  []stream.Message
	batches  []int
	problems []error
}

func simulate(t *testing.T, partitions int, test func(*testing.T, *rig), opts ...connectortest.Option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Cluster: connectortest.New(t, append(opts, connectortest.InMemory(), connectortest.WaitTimeout(5*time.Minute))...), t: t}
		r.CreateTopic("t", partitions)
		test(t, r)
	})
}

// fill appends n messages to each partition. Their keys are 0 to keys-1 in turn, or null.
func (r *rig) fill(n, keys int) {
	for partition := range r.EndOffsets("t") {
		for i := range n {
			m := stream.Message{Topic: "t", Partition: partition, Value: []byte("v")}
			if keys > 0 {
				m.Key = []byte(strconv.Itoa(i % keys))
			}
			r.ProduceMessage(m)
		}
	}
}

func (r *rig) config(properties ...string) *connector.Config {
	return r.complete(r.Config("g"), properties...)
}

func (r *rig) complete(cfg *connector.Config, properties ...string) *connector.Config {
	for _, property := range properties {
		key, value, _ := strings.Cut(property, "=")
		if err := cfg.Set(key, value); err != nil {
			r.t.Fatal(err)
		}
	}
	cfg.OnError = func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.problems = append(r.problems, err)
	}
	return cfg
}

// process is a runner in the background.
type process struct {
	runner.Monitor
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func (p *process) wait() error { <-p.ended; return p.err }
func (p *process) stop() error { p.cancel(); return p.wait() }

func (r *rig) launch(opts runner.Options, run func(context.Context, runner.Options) error) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cancel: cancel, ended: make(chan struct{})}
	if opts.Monitor = &p.Monitor; opts.Filter.Pattern == "" {
		opts.Topics = []string{"t"}
	}
	go func() {
		defer close(p.ended)
		p.err = run(ctx, opts)
	}()
	r.t.Cleanup(func() { _ = p.stop() })
	return p
}

func (r *rig) each(cfg *connector.Config, opts runner.Options, handle func(context.Context, stream.Message) error) *process {
	return r.launch(opts, func(ctx context.Context, opts runner.Options) error {
		return runner.Each(ctx, cfg, opts, func(ctx context.Context, m stream.Message) error {
			return r.note(handle(ctx, m), m)
		})
	})
}

func (r *rig) inBatches(cfg *connector.Config, opts runner.Options, handle func(context.Context, []stream.Message) error) *process {
	return r.launch(opts, func(ctx context.Context, opts runner.Options) error {
		return runner.Batches(ctx, cfg, opts, func(ctx context.Context, batch []stream.Message) error {
			defer clear(batch) // it is the handler's
			return r.note(handle(ctx, batch), batch...)
		})
	})
}

func succeed[T stream.Message | []stream.Message](context.Context, T) error { return nil }

func (r *rig) note(err error, messages ...stream.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.handled, r.batches = append(r.handled, messages...), append(r.batches, len(messages))
	}
	return err
}

func (r *rig) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.handled)
}

func (r *rig) waitHandled(n int) {
	r.t.Helper()
	r.WaitFor(fmt.Sprint(n, " messages"), func() bool { return r.count() >= n })
}

// wantHandled gives the runner time to do more than it should.
func (r *rig) wantHandled(n int) {
	r.t.Helper()
	r.waitHandled(n)
	if time.Sleep(3 * time.Second); r.count() != n {
		r.t.Fatalf("%d messages are handled, want %d", r.count(), n)
	}
}

func (r *rig) told(text string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, err := range r.problems {
		if _, ok := errors.AsType[*connector.Problem](err); ok && strings.Contains(err.Error(), text) {
			n++
		}
	}
	return n
}

func (r *rig) stop(processes ...*process) {
	r.t.Helper()
	for _, p := range processes {
		if err := p.stop(); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *rig) wantOffsets(want map[int32]int64) {
	r.t.Helper()
	if got := r.Offsets("g", "t"); !maps.Equal(got, want) {
		r.t.Fatalf("the stored offsets are %v, want %v", got, want)
	}
}

func (r *rig) wantBatches(want ...int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.batches, want) {
		r.t.Fatalf("the batches have %v messages, want %v", r.batches, want)
	}
}

// wantEachOnce checks that the whole topic was handled once, in the given order.
func (r *rig) wantEachOnce(order runner.Order) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, last := map[[2]int64]int{}, map[string]int64{}
	for _, m := range r.handled {
		seen[[2]int64{int64(m.Partition), m.Offset}]++
		line := fmt.Sprint(m.Partition)
		if order == runner.ByKey {
			line += " " + string(m.Key)
		}
		if before, ok := last[line]; ok && before > m.Offset && order != runner.Unordered {
			r.t.Fatalf("offset %d of partition %d, key %q, came after %d", m.Offset, m.Partition, m.Key, before)
		}
		last[line] = m.Offset
	}
	for partition, end := range r.EndOffsets("t") {
		for offset := range end {
			if n := seen[[2]int64{int64(partition), offset}]; n != 1 {
				r.t.Fatalf("offset %d of partition %d was handled %d times; told: %v", offset, partition, n, r.problems)
			}
		}
	}
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
