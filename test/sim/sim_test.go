package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	faultsFlag  = flag.Int("sim.faults", 1000, "the number of faults")
	seedFlag    = flag.Uint64("sim.seed", 1, "the seed of the first run, from which the others count; 0 picks one")
	runFlag     = flag.Uint64("sim.run", 0, "replay only the run with this seed")
	onlyFlag    = flag.String("sim.only", "", "skip the runs whose plans lack one of these words")
	traceFlag   = flag.Bool("sim.trace", false, "print the whole history of a failed run, with the members' logs")
	withoutFlag = flag.String("sim.without", "", "leave out these faults and themes, separated by commas")
	limitFlag   = flag.Int("sim.failures", 3, "stop after so many failed runs")
)

const faultsPerRun = 50

func TestSimulation(t *testing.T) {
	// The live heap is tiny, so the collector would run all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var total tally
	if *runFlag != 0 {
		simulate(t, newPlan(*runFlag), &total, (*world).playAtRandom)
		return
	}
	first, faults := *seedFlag, *faultsFlag
	if first == 0 {
		first = 1 + rand.Uint64N(1e12)
	}
	if testing.Short() {
		faults /= 5
	}
	var taken, runs, failures atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for failures.Load() < int64(*limitFlag) {
				p := newPlan(first + uint64(taken.Add(1)-1))
				if !p.has(strings.Fields(*onlyFlag)) || leftOut(string(p.theme)) {
					continue
				}
				if (runs.Add(1)-1)*faultsPerRun >= int64(faults) {
					return
				}
				if !t.Run(fmt.Sprint(p.seed), func(t *testing.T) { simulate(t, p, &total, (*world).playAtRandom) }) {
					failures.Add(1)
					t.Logf("to replay it: go test -C test ./sim -run Simulation -sim.run %d -sim.trace -count 20", p.seed)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("from seed %d: %v", first, &total)
}

func leftOut(name string) bool {
	return slices.Contains(strings.Split(*withoutFlag, ","), name)
}

// simulate plays one run in a bubble, and judges it.
func simulate(t *testing.T, p plan, total *tally, play func(*world)) {
	// Virtual time stands still while a goroutine spins or waits for a mutex.
	watchdog := time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("time stands still in the run with seed %d: look for a goroutine that spins, or waits with a mutex held", p.seed))
	})
	defer watchdog.Stop()
	defer func() {
		if cause := recover(); cause != nil {
			t.Errorf("seed %d: goroutines outlive Shutdown: %v\n%s", p.seed, cause, lastingGoroutines())
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, p)
		if w.begin() {
			play(w)
		}
		w.end()
		w.judge(total)
	})
}

// lastingGoroutines returns the stacks in this process's bubbles.
func lastingGoroutines() string {
	buffer := make([]byte, 4<<20)
	stacks := strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(stack string) bool { return !strings.Contains(stack, "synctest bubble") }), "\n\n")
}

// tally adds up what the runs did.
type tally struct {
	mu             sync.Mutex
	runs           int
	virtual        time.Duration
	faults, counts map[string]int
}

func (t *tally) add(virtual time.Duration, faults, counts map[string]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.runs++; t.runs == 1 {
		t.faults, t.counts = map[string]int{}, map[string]int{}
	}
	t.virtual += virtual
	for name, n := range faults {
		t.faults[name] += n
	}
	for name, n := range counts {
		t.counts[name] += n
	}
}

func (t *tally) String() string {
	list := func(counts map[string]int) (total int, text string) {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			total += counts[name]
			parts = append(parts, fmt.Sprint(counts[name], " ", name))
		}
		return total, strings.Join(parts, ", ")
	}
	total, faults := list(t.faults)
	_, counts := list(t.counts)
	return fmt.Sprintf("%d faults in %d runs and %v of virtual time\n%s\n%s", total, t.runs, t.virtual.Round(time.Minute), faults, counts)
}
