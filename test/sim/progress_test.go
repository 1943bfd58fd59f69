package sim

import (
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// stallBound is how soon a stall must be listed in Status.Problems.
	stallBound = 15 * time.Second
	// resumption is how long the next message may take once the problem has gone.
	resumption = 2 * time.Second
	// recoveryBound is how soon all must be well after the last fault. A connection
	// that fell silent is given up after socket.timeout.ms, 30 s at most here, and a
	// session and a rebalance may follow.
	recoveryBound = 60 * time.Second
)

// await fails the run unless check returns nil within recoveryBound. Nothing is produced meanwhile.
func (w *world) await(what string, check func() error) bool {
	for began, pause := time.Now(), 20*time.Millisecond; !w.failed(); pause = min(2*pause, beat/2) {
		time.Sleep(pause)
		synctest.Wait()
		w.checkStalls()
		err := check()
		if err == nil {
			return true
		}
		if time.Since(began) > recoveryBound {
			w.noteStatus()
			w.failf("it is not true within %v that %s: %v", recoveryBound, what, err)
		}
	}
	return false
}

// settle waits for the faults to end, and then for a new message to come through
// every partition, and for every member to be stable and have no problem.
func (w *world) settle() bool {
	for len(w.mends) > 0 && !w.failed() {
		w.pass(time.Until(w.nextMend(time.Now().Add(beat))))
	}
	return w.await("the members recover", w.recovered) && w.probe() && w.await("the members recover", w.recovered)
}

func (w *world) probe() bool {
	for p := range w.partitions {
		w.produce(p, 1)
	}
	return w.await("every partition flows", func() error {
		for p := range w.partitions {
			if since := w.stalledSince(p); !since.IsZero() {
				return fmt.Errorf("partition %d stands still since %s", p, since.Format(clock))
			}
		}
		return nil
	})
}

func (w *world) recovered() error {
	if phase := w.ledger.presentPhase(); phase != znodes.InZooKeeper && phase != znodes.InKafka {
		return errors.New("the phase is " + string(phase))
	}
	for _, m := range w.members {
		if status := m.status(); status.State != connector.StateStable {
			return fmt.Errorf("%s is %q", m.name, status.State)
		} else if len(status.Problems) > 0 {
			return fmt.Errorf("%s lists %+v", m.name, status.Problems)
		} else if err := m.current().Healthy(); err != nil {
			return fmt.Errorf("%s is not healthy: %w", m.name, err)
		}
	}
	return nil
}

// checkStalls fails the run if a partition has stood still for stallBound under
// the same faults, and the member that holds it lists no problem of it. If none
// holds it, any member may. A JVM peer's share is nobody's to report.
func (w *world) checkStalls() {
	for p := range w.partitions {
		since := w.stalledSince(p)
		if since.IsZero() || len(w.peers) > 0 || !w.free(fmt.Sprint("partition ", p)) {
			continue
		}
		stalled := min(time.Since(since), time.Since(w.changed))
		switch {
		case stalled <= stallBound-resumption:
		case w.listed(p):
			w.count("stalls found listed")
			w.lastListed[p] = time.Now()
		case stalled > stallBound && time.Since(w.lastListed[p]) > w.grace(p):
			w.noteStatus()
			w.failf("partition %d stands still since %s, and Status.Problems does not say so", p, since.Format(clock))
		}
	}
}

// grace is how long p may stand still once its problem has gone. If its holder has
// been handed another message since, what holds p up now is new trouble, such as a
// reader that waits in a commit.
func (w *world) grace(p int32) time.Duration {
	for _, m := range w.members {
		held := m.status().Partitions
		if slices.ContainsFunc(held, func(s connector.PartitionStatus) bool { return s.Partition == p }) &&
			slices.ContainsFunc(held, func(s connector.PartitionStatus) bool {
				return w.flowedAfter(s.Partition, w.lastListed[p].Add(-resumption))
			}) &&
			w.lastListed[p].After(w.stalledSince(p)) {
			return stallBound
		}
	}
	return resumption
}

func (w *world) listed(p int32) bool {
	var byAny, held, byHolder bool
	for _, m := range w.members {
		status := m.status()
		if status.State == "" || status.State == connector.StateIdle {
			return true // it cannot start, and its application has had the error or is waiting for it
		}
		lists := slices.ContainsFunc(status.Problems, func(problem connector.Problem) bool {
			return len(problem.Partitions) == 0 || slices.Contains(problem.Partitions, partition(p))
		})
		lists = lists && m.current().Healthy() != nil
		holds := slices.ContainsFunc(status.Partitions, func(s connector.PartitionStatus) bool { return s.Partition == p })
		byAny, held, byHolder = byAny || lists, held || holds, byHolder || holds && lists
	}
	return byHolder || byAny && !held || len(w.members) == 0
}

func (w *world) noteStatus() {
	for _, m := range w.members {
		w.notef("%s has the status %+v", m.name, m.status())
	}
}
