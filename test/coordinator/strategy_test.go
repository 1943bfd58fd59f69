package coordinator

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

const (
	cooperative = "cooperative-sticky"
	heartbeat   = 200 * time.Millisecond
)

// watched is one of our members, with a count of what has happened to it.
type watched struct {
	*scenario.Member
	assignments, generation atomic.Int32
}

// Write takes the member's log.
func (w *watched) Write(line []byte) (int, error) {
	var record struct{ Generation int32 }
	if json.Unmarshal(line, &record) == nil && record.Generation > 0 {
		w.generation.Store(record.Generation)
	}
	return len(line), nil
}

func (w *watched) assigned() (ids []int32) {
	if status := w.Status(); status.State == connector.StateStable {
		for _, p := range status.Partitions {
			ids = append(ids, p.Partition)
		}
	}
	return ids
}

// shared is a group on six partitions, in which only handovers commit.
type shared struct {
	*scenario.Scene
	rig      rig
	strategy string
	other    foreign
	end      int64
}

// creating spares the controller many requests at once.
var creating sync.Mutex

func (r rig) newShared(t *testing.T, strategy string, client func(*scenario.Scene) foreign) *shared {
	s := scenario.NewScene(t, r.inKafka())
	creating.Lock()
	defer creating.Unlock()
	s.CreateTopic(6)
	return &shared{Scene: s, rig: r, strategy: strategy, other: client(s)}
}

func (g *shared) join(properties ...string) *watched {
	w, cfg := &watched{}, connector.NewConfig("", g.Topic)
	cfg.Logger = slog.New(slog.NewJSONHandler(w, nil))
	cfg.OnAssigned = func(_ context.Context, partitions []stream.TopicPartition) { w.assignments.Add(int32(len(partitions))) }
	w.Member = g.JoinWith(cfg, append(properties, "bootstrap.servers="+g.rig.real.Bootstrap(), scenario.NoTimedCommit,
		"partition.assignment.strategy="+g.strategy, fmt.Sprint("heartbeat.interval.ms=", heartbeat.Milliseconds()))...)
	return w
}

// settle waits until the members have equal parts, returns them, and checks that
// new messages, like all before, come once.
func (g *shared) settle(members ...func() []int32) (parts [][]int32) {
	g.Helper()
	scenario.Eventually(g.T, fmt.Sprintf("%d equal parts", len(members)), func() bool {
		parts = nil
		for _, assigned := range members {
			parts = append(parts, slices.Sorted(slices.Values(assigned())))
		}
		return slices.Equal(slices.Sorted(slices.Values(slices.Concat(parts...))), []int32{0, 1, 2, 3, 4, 5}) &&
			!slices.ContainsFunc(parts, func(part []int32) bool { return len(part) != 6/len(members) })
	})
	g.Produce(5)
	g.end += 5
	for p := range int32(6) {
		var got []int64
		scenario.Eventually(g.T, "deliveries", func() bool {
			got = slices.Sorted(slices.Values(slices.Concat(g.Delivered(p), g.other.delivered(p))))
			return slices.Contains(got, g.end-1)
		})
		if !slices.Equal(got, scenario.Span(0, g.end)) {
			g.Fatalf("partition %d delivered %v, want 0 to %d once each", p, got, g.end-1)
		}
	}
	return parts
}

// pair starts one member of each kind. The first to join leads the group.
func (g *shared) pair(weLead bool, instanceID string, properties ...string) (ours *watched) {
	if weLead {
		ours = g.join(properties...)
		g.settle(ours.assigned)
		g.other.start(g.strategy, instanceID)
		return ours
	}
	g.other.start(g.strategy, instanceID)
	g.settle(g.other.assigned)
	return g.join(properties...)
}

// stick has a third member come and go.
func (g *shared) stick(weLead bool) {
	ours := g.pair(weLead, "")
	before := g.settle(ours.assigned, g.other.assigned)
	assignments := ours.assignments.Load()
	third := g.join()
	during := g.settle(ours.assigned, g.other.assigned, third.assigned)
	g.Leave(third.Member)
	after := g.settle(ours.assigned, g.other.assigned)
	if g.other.forgets && g.strategy != cooperative {
		before = before[:1]
	}
	for i := range before {
		if slices.ContainsFunc(during[i], func(p int32) bool { return !slices.Contains(before[i], p) || !slices.Contains(after[i], p) }) {
			g.Errorf("the parts were %v, then %v, then %v", before, during, after)
		}
	}
	if n := ours.assignments.Load() - assignments; g.strategy == cooperative && n != 1 {
		g.Errorf("our member has started on %d partitions, want only the one that it got back", n)
	}
	g.other.stop()
	g.settle(ours.assigned)
	g.Leave(ours.Member)
}

// restart has each static member go and come back.
func (g *shared) restart(weLead bool) {
	const static = "group.instance.id=ours"
	ours := g.pair(weLead, "theirs", static)
	before := g.settle(ours.assigned, g.other.assigned)
	generation := ours.generation.Load()
	g.Leave(ours.Member)
	ours = g.join(static)
	g.settle(ours.assigned, g.other.assigned)
	if now := ours.generation.Load(); now != generation || now == 0 {
		g.Errorf("our restart has taken the group from generation %d to %d", generation, now)
	}
	g.other.stop()
	g.other.start(g.strategy, "theirs")
	after := g.settle(ours.assigned, g.other.assigned)
	if n := ours.assignments.Load(); n != 3 || !slices.EqualFunc(before, after, slices.Equal) {
		g.Errorf("the parts were %v and are %v, and our second process has started on %d partitions", before, after, n)
	}
	g.other.stop()
	g.Leave(ours.Member)
}

// shareStrategies shares sticky, cooperative and static groups with other clients.
func (r rig) shareStrategies(t *testing.T) {
	sticky, static := []string{cooperative}, []string{cooperative}
	if allVersions {
		sticky, static = append(sticky, "sticky"), append(static, "range")
	}
	for name, client := range map[string]func(*scenario.Scene) foreign{"Java": r.java, "franz-go": r.franz} {
		all := tests{}
		for role, weLead := range map[string]bool{"follows": true, "leads": false} {
			for _, strategy := range sticky {
				all[fmt.Sprint(name, " ", role, " ", strategy)] = func(t *testing.T) { r.newShared(t, strategy, client).stick(weLead) }
			}
			for _, strategy := range static {
				all[fmt.Sprint(name, " ", role, " static ", strategy)] = func(t *testing.T) { r.newShared(t, strategy, client).restart(weLead) }
			}
		}
		together(t, all)
	}
}
