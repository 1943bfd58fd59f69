package migrate

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestAfterLeaving(t *testing.T) {
	slow, stranger := remaining{who: []string{"a"}}, remaining{who: []string{"a"}, obstacle: "a cannot follow"}
	for _, c := range []struct {
		from znodes.Phase
		left remaining
		to   znodes.Phase
	}{
		{znodes.LeavingZooKeeper, slow, znodes.LeavingZooKeeper},
		{znodes.LeavingZooKeeper, stranger, znodes.InZooKeeper},
		{znodes.LeavingZooKeeper, remaining{}, znodes.CopyingToKafka},
		{znodes.LeavingKafka, slow, znodes.LeavingKafka},
		{znodes.LeavingKafka, stranger, znodes.InKafka},
		{znodes.LeavingKafka, remaining{}, znodes.CopyingToZooKeeper},
	} {
		if next, ready := afterLeaving(znodes.Marker{Phase: c.from}, c.left); next.Phase != c.to || ready != (c.to != c.from) {
			t.Errorf("%+v: got %+v, %t", c, next, ready)
		}
	}
}

// model is a group with one partition. Its members and commands act by the rules
// of phase.go and plan.go, and its servers refuse what the real ones refuse.
type model struct {
	marker  znodes.Marker
	version int
	stores  stores
	members [3]modelMember
	// finished is the offset up to which members have handled and committed.
	finished int64
}

type modelMember struct {
	memberState
	// phase and version are of the marker as the member last read it.
	phase   znodes.Phase
	version int
	next    int64
}

func (g *model) setPhase(phase znodes.Phase) { g.marker.Phase, g.version = phase, g.version+1 }

func (g *model) on(s side) (left remaining) {
	for i, m := range g.members {
		if m.on == s {
			left.who = append(left.who, fmt.Sprint(i))
		}
	}
	return left
}

func (g *model) store(s side) positions {
	if s == zooKeeperSide {
		return g.stores.zooKeeper
	}
	return g.stores.kafka
}

func (g *model) act(m *modelMember) error {
	want := sideOf(m.phase)
	switch m.memberState.next(want) {
	case enter:
		m.on = want
	case leave:
		m.on = neither
	case drain:
		g.store(m.on)[onePartition], g.finished, m.claims = kafka.Position{Offset: m.next}, m.next, 0
	case serve:
		return g.serve(m)
	}
	return nil
}

func (g *model) serve(m *modelMember) error {
	if m.claims > 0 {
		m.next++
		return nil
	}
	if m.on == zooKeeperSide && m.version != g.version || m.on == kafkaSide && g.stores.sealed[onePartition] {
		return nil
	}
	for _, other := range g.members {
		if other.claims > 0 && other.on == m.on {
			return nil
		} else if other.claims > 0 {
			return fmt.Errorf("members read on both sides")
		}
	}
	if m.claims, m.next = 1, g.store(m.on).get(onePartition).Offset; m.next != g.finished {
		return fmt.Errorf("a member resumes at %d, but the group had finished at %d", m.next, g.finished)
	}
	return nil
}

// help takes one step of a move. A copy is cut short after the given number of writes.
func (g *model) help(writes int, obstacle string) {
	switch phase := g.marker.Phase; phase {
	case znodes.LeavingZooKeeper, znodes.LeavingKafka:
		left := g.on(kafkaSide)
		if phase.Switching() {
			left = g.on(zooKeeperSide)
		}
		left.obstacle = obstacle
		if next, ready := afterLeaving(g.marker, left); ready {
			g.setPhase(next.Phase)
		}
	case znodes.CopyingToKafka, znodes.CopyingToZooKeeper:
		if len(g.on(kafkaSide).who) == 0 && g.stores.copyOnce(g.marker, writes) {
			g.setPhase(after(phase, offsetsCopied))
		}
	}
}

func (g *model) command(to znodes.Phase) {
	switch nextForCommand(g.marker.Phase, to) {
	case begin, callOff:
		g.setPhase(after(g.marker.Phase, asking(to)))
	case help:
		g.help(2, "")
	}
}

// Members are slow to read the marker, die and restart; copiers die; commands of
// both kinds come at any time. Never do two sides read, nor does anybody resume
// at another offset than the last one committed. Left in peace, the group arrives.
func TestMovesAreSafeInAnyOrderAndComeToAnEnd(t *testing.T) {
	goals := []znodes.Phase{znodes.InKafka, znodes.InZooKeeper}
	taken := map[[2]znodes.Phase]bool{}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := &model{marker: znodes.Marker{Phase: znodes.InZooKeeper, Storage: zooKeeperStorage}, stores: storesWith(kafka.Position{}, kafka.Position{Offset: 1000})}
		readMarker := func(m *modelMember) { m.phase, m.version = g.marker.Phase, g.version }
		act := func(m *modelMember) {
			// The model has no time. A member that has not yet heard of the last rollback would
			// find the seal, unless a switch is removing it; by then it has long heard.
			if g.marker.Phase.Switching() && m.phase == znodes.InKafka {
				readMarker(m)
			}
			if err := g.act(m); err != nil {
				t.Fatalf("seed %d: %v: %+v", seed, err, g)
			}
		}
		for range 400 {
			m, before := &g.members[random.IntN(len(g.members))], g.marker.Phase
			switch n := random.IntN(100); {
			case n < 50:
				act(m)
			case n < 72:
				readMarker(m)
			case n < 92:
				g.help(random.IntN(3), "")
			case n < 93:
				g.help(0, "a stranger has come")
			case n < 95:
				*m = modelMember{}
			default:
				g.command(goals[random.IntN(2)])
			}
			taken[[2]znodes.Phase{before, g.marker.Phase}] = true
		}
		goal := goals[seed%2]
		for range 20 {
			g.command(goal)
			for i := range g.members {
				readMarker(&g.members[i])
				act(&g.members[i])
			}
		}
		if claims := g.members[0].claims + g.members[1].claims + g.members[2].claims; g.marker.Phase != goal || len(g.on(sideOf(goal)).who) != 3 || claims != 1 {
			t.Fatalf("seed %d: the group has not come to read in %s: %+v", seed, goal, g)
		}
	}
	for step, to := range transitions {
		if !taken[[2]znodes.Phase{step.from, to}] {
			t.Errorf("no run went from %s to %s", step.from, to)
		}
	}
}
