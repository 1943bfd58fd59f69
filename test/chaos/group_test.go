//go:build unix

package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/load"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// backend is how members reach their group, and how the test sees the group
// without asking them. Members go by their names.
type backend interface {
	// properties says how m joins g. It takes the addresses from m.route.
	properties(g *group, m *member) (map[string]string, error)
	// members lists those that the servers count in the group.
	members(ctx context.Context, g *group) ([]string, error)
	offsets(ctx context.Context, g *group) (map[int32]int64, error)
	// ledger returns every claim, end of a claim and commit so far.
	ledger(ctx context.Context, g *group) ([]history.Entry, error)
}

const (
	firstPartitions = 8
	// backlog is what each partition holds before the group starts.
	backlog = 5
)

// group is a consumer group with a topic of the same name, and a load on that.
// One goroutine at a time uses it.
type group struct {
	*run
	name     string
	settings map[string]string
	random   *rand.Rand

	partitions int
	load       *load.Load
	live, all  []*member
	record     history.History // the parts that only the test knows
}

// newGroup starts three members. settings must hold auto.offset.reset.
func (r *run) newGroup(ctx context.Context, settings map[string]string) (*group, error) {
	reset := settings["auto.offset.reset"]
	g := &group{run: r, name: realcluster.Name(r.t) + "-" + reset, settings: settings, random: r.newRandom(), partitions: firstPartitions}
	g.record.First = map[int32]int64{}
	err := r.cluster.CreateTopic(ctx, realcluster.Topic{Name: g.name, Partitions: g.partitions, Replication: len(r.cluster.Brokers)})
	if err != nil {
		return nil, err
	}
	for p := range int32(g.partitions) {
		offsets, err := r.cluster.Produce(ctx, realcluster.Batch{Topic: g.name, Partition: p, Records: realcluster.Numbered(p, 0, backlog)})
		if err != nil {
			return nil, err
		}
		for _, offset := range offsets {
			g.record.Acked = append(g.record.Acked, history.Message{Partition: p, Offset: offset, Value: realcluster.Value(p, offset)})
		}
		if reset == "largest" {
			g.record.First[p] = backlog
		}
	}
	for range 3 {
		if err := g.join(); err != nil {
			return nil, err
		}
	}
	// Under largest, the group owes what comes after its starting offsets.
	if err := g.awaitOffsets(ctx, func(int32) int64 { return backlog }); err != nil {
		return nil, err
	}
	g.load = load.Start(r.t, r.cluster, load.Options{Topic: g.name, Partitions: g.partitions, Burst: 16, Period: 100 * time.Millisecond})
	return g, g.settle(ctx)
}

func (g *group) join() error {
	if g.static && g.random.IntN(2) == 0 {
		return g.joinAs(fmt.Sprint("instance", len(g.all)))
	}
	return g.joinAs("")
}

// joinAs starts a member, so that those with manual acks and the others are about equally many.
func (g *group) joinAs(instance string) error {
	manual := 0
	for _, m := range g.live {
		if m.manual {
			manual++
		}
	}
	m := &member{name: fmt.Sprintf("%c%d", 'a'+g.random.IntN(26), g.numberMember()), instance: instance, started: time.Now(), manual: 2*manual < len(g.live)}
	properties, err := g.backend.properties(g, m)
	if err != nil {
		return err
	}
	maps.Copy(properties, g.settings)
	if err := m.start(g.binary, g.dir, appSpec{Properties: properties, Topic: g.name}, g.fail); err != nil {
		return err
	}
	g.t.Cleanup(m.kill)
	g.live, g.all = append(g.live, m), append(g.all, m)
	return nil
}

// nameAt names the member that stood behind a static instance at some time. The
// coordinator cannot say: it keeps the client id of the instance's first process.
func (g *group) nameAt(instance string, at time.Time) (name string) {
	for _, m := range g.all {
		if m.instance == instance && !m.started.After(at) {
			name = m.name
		}
	}
	return name
}

func (g *group) pick() *member { return g.live[g.random.IntN(len(g.live))] }

// drop takes m off the list of live members.
func (g *group) drop(m *member) *member {
	g.live = slices.DeleteFunc(g.live, func(other *member) bool { return other == m })
	return m
}

// awaitListed waits until the servers count m in the group, or no longer do.
func (g *group) awaitListed(ctx context.Context, m *member, want bool) error {
	return await(ctx, func() error {
		names, err := g.backend.members(ctx, g)
		if err == nil && slices.Contains(names, m.name) != want {
			err = fmt.Errorf("the members are %v; want %s among them: %t", names, m.name, want)
		}
		return err
	})
}

// settle waits until the group is just the live members, and has stored
// offsets for all that was acknowledged by then.
func (g *group) settle(ctx context.Context) error {
	var want []string
	for _, m := range g.live {
		want = append(want, m.name)
	}
	slices.Sort(want)
	err := await(ctx, func() error {
		names, err := g.backend.members(ctx, g)
		if slices.Sort(names); err == nil && !slices.Equal(names, want) {
			err = fmt.Errorf("the members are %v, not %v", names, want)
		}
		return err
	})
	if err != nil {
		return err
	}
	return g.awaitOffsets(ctx, g.load.End)
}

// awaitOffsets waits until each stored offset has reached what goal says now.
func (g *group) awaitOffsets(ctx context.Context, goal func(partition int32) int64) error {
	goals := make([]int64, g.partitions)
	for p := range goals {
		goals[p] = goal(int32(p))
	}
	// On a busy machine a backlog takes its time, and a stream finishes one partition's
	// fetch before it turns to the next. So patience bounds only a standstill.
	for before := int64(-1); ; {
		var covered int64
		err := await(ctx, func() error {
			stored, err := g.backend.offsets(ctx, g)
			if err != nil {
				return err
			}
			covered = 0
			for p, goal := range goals {
				offset, ok := stored[int32(p)]
				if covered += min(offset, goal); !ok || offset < goal {
					err = fmt.Errorf("the stored offsets are %v, and partition %d has not reached %d", stored, p, goal)
				}
			}
			return err
		})
		if err == nil || ctx.Err() != nil || covered <= before {
			return err
		}
		before = covered
	}
}

// finish ends the load, lets the members catch up, and shuts them down.
func (g *group) finish(ctx context.Context) (err error) {
	g.load.Stop()
	if err := g.settle(ctx); err != nil {
		return err
	}
	if g.record.End, err = g.cluster.EndOffsets(ctx, g.name); err != nil {
		return err
	}
	if err := g.awaitOffsets(ctx, func(p int32) int64 { return g.record.End[p] }); err != nil {
		return err
	}
	for len(g.live) > 0 && err == nil {
		err = g.drop(g.live[0]).leave(ctx)
	}
	return err
}

// check gathers the history and checks it. Before finish, the rules about lag
// and unhandled messages do not yet hold.
func (g *group) check(ctx context.Context) (report history.Report, err error) {
	h := g.record
	h.Acked, h.Journals = slices.Clone(h.Acked), map[string][]history.Event{}
	for _, ack := range g.load.Acks() {
		h.Acked = append(h.Acked, history.Message{Partition: ack.Partition, Offset: ack.Offset, Value: ack.Value})
	}
	for _, m := range g.all {
		if h.Journals[m.name], err = history.ReadJournal(m.journal); err != nil {
			return report, err
		}
	}
	// Read last, the ledger has the claim behind every event.
	if h.Ledger, err = g.backend.ledger(ctx, g); err != nil {
		return report, err
	}
	if err := g.saveLedger(g.name, h.Ledger); err != nil {
		return report, err
	}
	return history.Check(h), nil
}
