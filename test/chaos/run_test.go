//go:build unix

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// patience bounds every wait. It is sized for an overloaded machine.
const patience = 2 * time.Minute

// scenario is what differs between runs.
type scenario struct {
	cluster *realcluster.Cluster
	backend backend
	// static makes about half of the members static.
	static bool
	// groups holds the properties of each group that runs.
	groups       []map[string]string
	groupFaults  []fault[*group]
	serverFaults []fault[*servers]
}

// fault breaks its target, and mends it before it returns.
type fault[T any] struct {
	name string
	// weight is how many times the fault is in the deck that a long run deals from.
	weight int
	inject func(T, context.Context) error
}

// run is one play of a scenario.
type run struct {
	scenario
	t      *testing.T
	ctx    context.Context // ends at the first failure
	cancel context.CancelFunc
	seeds  *rand.Rand
	binary string // what members run
	dir    string // journals, logs and ledgers; kept after a failure
	// brokersUp is read-locked by faults that need all brokers, and locked by
	// those that take one away.
	brokersUp sync.RWMutex

	mu       sync.Mutex
	injected map[string]int
	members  int // started so far, in all groups
}

func newRun(t *testing.T, s scenario, seed uint64) *run {
	r := &run{scenario: s, t: t, seeds: rand.New(rand.NewPCG(seed, 0)), injected: map[string]int{}}
	r.ctx, r.cancel = context.WithCancel(t.Context())
	var err error
	if r.binary, err = os.Executable(); err != nil {
		t.Fatal(err)
	}
	if r.dir, err = os.MkdirTemp("", "chaos-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d; the members' logs and journals, and the ledgers, are in %s", seed, r.dir)
		} else {
			_ = os.RemoveAll(r.dir)
		}
	})
	return r
}

// newRandom gives each sequence of faults a source of its own, so that its
// choices do not depend on how it interleaves with the others.
func (r *run) newRandom() *rand.Rand { return rand.New(rand.NewPCG(r.seeds.Uint64(), 0)) }

func (r *run) numberMember() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members++
	return r.members
}

// fail ends the run, if err is not nil. Any goroutine may call it.
func (r *run) fail(err error) {
	if err != nil && r.ctx.Err() == nil {
		r.t.Error(err)
		r.cancel()
	}
}

// play injects count faults, or with 0 each kind once, and checks the history.
// The servers and each group have a sequence of their own, and these overlap.
func (r *run) play(count int) {
	began := time.Now()
	var groups []*group
	for _, settings := range r.groups {
		g, err := r.newGroup(r.ctx, settings)
		if err != nil {
			r.t.Fatal(err)
		}
		groups = append(groups, g)
	}
	serverCount, groupCount := count/5, count-count/5
	if count == 0 {
		serverCount, groupCount = len(r.serverFaults), len(r.groupFaults)
	}
	var sequences sync.WaitGroup
	s := &servers{run: r, random: r.newRandom(), groups: groups}
	serverHand := deal(r.serverFaults, serverCount, s.random)
	var mended atomic.Int64
	sequences.Go(func() {
		for _, f := range serverHand {
			inject(r, "servers", s, f)
			mended.Add(1)
			pause(r.ctx, s.random, time.Second)
		}
	})
	hand := deal(r.groupFaults, groupCount, r.newRandom())
	for i, g := range groups {
		sequences.Go(func() {
			for n := i; n < len(hand); n += len(groups) {
				// Servers restart slowly on a busy machine; keep in step with them.
				for int(mended.Load()) < n*len(serverHand)/len(hand) {
					time.Sleep(10 * time.Millisecond)
				}
				inject(r, g.name, g, hand[n])
				if g.random.IntN(4) > 0 { // else the next fault strikes the recovery
					r.fail(g.settle(r.ctx))
				}
				pause(r.ctx, g.random, 200*time.Millisecond)
			}
		})
	}
	sequences.Wait()
	for _, g := range groups {
		r.fail(g.finish(r.ctx))
	}
	r.t.Logf("%s in %v", r.tally(), time.Since(began).Round(time.Second))
	for _, g := range groups {
		r.judge(g)
	}
}

func (r *run) judge(g *group) {
	cutShort := r.ctx.Err() != nil
	for _, m := range g.live {
		m.kill() // or the ledger would have commits that the journals cannot explain
	}
	report, err := g.check(r.t.Context())
	switch {
	case err != nil:
		r.t.Error(err)
	case cutShort:
		r.t.Logf("%s, cut short, so that lag and unhandled messages are to be expected: %v", g.name, report)
		for _, m := range g.live {
			r.t.Logf("the end of the log of %s:\n%s", m.name, m.logTail())
		}
	case !report.OK() || report.Acked <= backlog*firstPartitions:
		r.t.Errorf("%s: %v", g.name, report)
	default:
		r.t.Logf("%s: %v", g.name, report)
	}
}

// deal returns count faults in random order: first one of each kind, then by weight.
func deal[T any](kinds []fault[T], count int, random *rand.Rand) []fault[T] {
	var hand []fault[T]
	for deck := slices.Clone(kinds); len(hand) < count && len(deck) > 0; {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		hand, deck = append(hand, deck...), nil
		for _, f := range kinds {
			deck = append(deck, slices.Repeat([]fault[T]{f}, f.weight)...)
		}
	}
	return hand[:min(count, len(hand))]
}

func inject[T any](r *run, targetName string, target T, f fault[T]) {
	if r.ctx.Err() != nil {
		return
	}
	began := time.Now()
	if err := f.inject(target, r.ctx); err != nil {
		r.fail(fmt.Errorf("%s: %s: %w", targetName, f.name, err))
	}
	r.t.Logf("%s %s: %s (%v)", began.Format("15:04:05.000"), targetName, f.name, time.Since(began).Round(time.Millisecond))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.injected[f.name]++
}

func (r *run) tally() string {
	total, kinds := 0, []string{}
	for _, name := range slices.Sorted(maps.Keys(r.injected)) {
		total += r.injected[name]
		kinds = append(kinds, fmt.Sprint(r.injected[name], " ", name))
	}
	return fmt.Sprintf("%d faults (%s)", total, strings.Join(kinds, ", "))
}

func (r *run) saveLedger(name string, ledger []history.Entry) error {
	var text strings.Builder
	for _, e := range ledger {
		fmt.Fprintln(&text, e.At.Format("15:04:05.000"), "partition", e.Partition, e.Kind, e.Member, e.Offset)
	}
	return os.WriteFile(filepath.Join(r.dir, name+".ledger"), []byte(text.String()), 0o600)
}

// pause lets a random time of up to limit pass.
func pause(ctx context.Context, random *rand.Rand, limit time.Duration) {
	hold(ctx, time.Duration(random.Int64N(int64(limit))))
}

// hold lets a fault last.
func hold(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// await polls check until it returns nil, and otherwise reports its last error.
func await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(patience); ; hold(ctx, 50*time.Millisecond) {
		if err := cmp.Or(ctx.Err(), check()); err == nil || ctx.Err() != nil {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", patience, err)
		}
	}
}
