package versions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func testOffsetChecker(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 12))
	g.Fill(10)
	a, b := g.Join("a", 2).Read(), g.Join("b", 2).Read()
	a.AwaitShare(6)
	b.AwaitShare(6)
	g.WantEachOnce(a, b)

	result, err := realcluster.RunTool(t.Context(), c.Version, "kafka.tools.ConsumerOffsetChecker", "--zookeeper", c.Connect(), "--group", g.Name)
	rig.Check(t, err)
	want := []string{"Group Topic Pid Offset logSize Lag Owner"}
	for partition := range 12 {
		thread := []string{"a-0", "a-1", "b-0", "b-1"}[partition/3]
		want = append(want, fmt.Sprintf("%s %s %d 10 10 0 %s_%s", g.Name, g.Topic, partition, g.Name, thread))
	}
	var got []string
	for line := range strings.Lines(result.Stdout) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the checker printed\n%s%s\nwant\n%s", result.Stdout, result.Stderr, strings.Join(want, "\n"))
	}
}

// Each consumer stops inside the one compressed batch, and the other goes on.
func testRelayWithTheJVMConsumer(t *testing.T, c *realcluster.Cluster) {
	g := rig.NewGroup(t, c, c.NewTopic(t, 1))
	produce(t, c, realcluster.Batch{Topic: g.Topic, Codec: realcluster.Gzip, Records: realcluster.Numbered(0, 0, 30)})
	g.Join("a", 1).Take(10).Leave()
	g.WantOffsets(map[int32]int64{0: 10})

	host := realcluster.NewHost(t, realcluster.HostOptions{Version: c.Version})
	rig.Check(t, host.Start(rig.Context(t), realcluster.Member{
		Name: "jvm", Topics: []string{g.Topic}, Limit: 10,
		Properties: map[string]string{
			"zookeeper.connect": c.Connect(), "group.id": g.Name, "auto.offset.reset": "smallest", "zookeeper.session.timeout.ms": "60000",
		},
	}))
	messages, err := host.WaitMessages(rig.Context(t), 10)
	rig.Check(t, err)
	rig.Check(t, host.Shutdown(rig.Context(t), "jvm"))
	var offsets []int64
	for _, m := range messages {
		offsets = append(offsets, m.Offset)
	}
	if !slices.Equal(offsets, span(10, 20)) {
		t.Fatalf("the JVM consumer got the offsets %v, want 10 to 19", offsets)
	}

	m := g.Join("a", 1).Read()
	g.AwaitOffsets(map[int32]int64{0: 30})
	wantDelivered(t, m, 0, span(20, 30))
}
