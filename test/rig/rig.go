// Package rig runs connectors against real servers for the tests beside it, and
// records all that they tell their application.
//
// Every wait is for a condition, and fails the test after Patience.
package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// Patience bounds each wait. It allows for an overloaded machine.
const Patience = 60 * time.Second

// Main runs a package's tests, stops its shared servers and checks for leaks.
func Main(m *testing.M) {
	goleak.VerifyTestMain(realcluster.Wrap(m),
		goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"),
		goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// Together runs subtests on one subject all at once, and waits for them. They
// mostly wait, and t.Parallel would run only one per core.
func Together[S any](t *testing.T, subject S, tests map[string]func(*testing.T, S)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, subject) }) })
	}
	all.Wait()
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Context ends after Patience, or with the test.
func Context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Await waits until reached returns nil, and otherwise fails with its last error.
func Await(t *testing.T, reached func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(25 * time.Millisecond) {
		err := reached()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
	}
}

// Unless returns an error with the given text unless ok.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Mentions reports whether err is an error whose text has all the parts.
func Mentions(err error, parts ...string) bool {
	return err != nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) })
}

// Group is a consumer group that reads one topic.
type Group struct {
	Name, Topic string
	t           *testing.T
	cluster     *realcluster.Cluster
}

// NewGroup names a new group.
func NewGroup(t *testing.T, c *realcluster.Cluster, topic string) *Group {
	return &Group{Name: realcluster.Name(t), Topic: topic, t: t, cluster: c}
}

// Ends returns where each of the topic's partitions ends.
func (g *Group) Ends() map[int32]int64 {
	g.t.Helper()
	ends, err := g.cluster.EndOffsets(Context(g.t), g.Topic)
	Check(g.t, err)
	return ends
}

// Fill appends count numbered messages to every partition.
func (g *Group) Fill(count int) {
	g.t.Helper()
	for partition := range g.Ends() {
		g.cluster.Fill(g.t, g.Topic, partition, count)
	}
}

// WantOffsets fails the test unless these are the stored offsets.
func (g *Group) WantOffsets(want map[int32]int64) {
	g.t.Helper()
	Check(g.t, g.stores(want))
}

// AwaitOffsets waits until these are the stored offsets.
func (g *Group) AwaitOffsets(want map[int32]int64) {
	g.t.Helper()
	Await(g.t, func() error { return g.stores(want) })
}

func (g *Group) stores(want map[int32]int64) error {
	got, err := g.cluster.Znodes().Offsets(g.Name, g.Topic)
	if err != nil {
		return err
	}
	return Unless(maps.Equal(got, want), "the stored offsets are %v, want %v", got, want)
}

// WantEachOnce waits until the group has committed the whole topic, and checks
// that the members were handed every numbered message once and in order.
func (g *Group) WantEachOnce(members ...*Member) {
	g.t.Helper()
	ends := g.Ends()
	g.AwaitOffsets(ends)
	var all []Delivery
	for _, m := range members {
		all = append(all, m.Deliveries()...)
	}
	slices.SortStableFunc(all, func(a, b Delivery) int { return a.At.Compare(b.At) })
	next := map[int32]int64{}
	for _, d := range all {
		if d.Offset != next[d.Partition] || string(d.Value) != realcluster.Value(d.Partition, d.Offset) {
			g.t.Fatalf("partition %d gave %q at offset %d, want offset %d", d.Partition, d.Value, d.Offset, next[d.Partition])
		}
		next[d.Partition]++
	}
	for partition, end := range ends {
		if next[partition] != end {
			g.t.Fatalf("partition %d gave %d of its %d messages", partition, next[partition], end)
		}
	}
}
