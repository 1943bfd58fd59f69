package versions

import (
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// Every command that uses ZooKeeper finds the cluster under its chroot. The
// caller checks that nothing appears outside it.
func testCommandsUnderAChroot(t *testing.T, c *realcluster.Cluster) {
	g, connect := rig.NewGroup(t, c, realcluster.Name(t)), severalHosts(t, c)
	expand := strings.NewReplacer("GROUP", g.Name, "TOPIC", g.Topic).Replace
	run := func(line, stdin, want string) {
		t.Helper()
		var stdout, stderr strings.Builder
		args := append(strings.Fields(expand(line)), "--zookeeper", connect)
		status := cli.Run(rig.Context(t), args, cli.Env{Stdin: strings.NewReader(expand(stdin)), Stdout: &stdout, Stderr: &stderr})
		if status != 0 || !strings.Contains(strings.Join(strings.Fields(stdout.String()), " "), expand(want)) {
			t.Fatalf("%s: exit status %d, want 0 and %q in:\n%s%s", line, status, expand(want), &stdout, &stderr)
		}
	}

	run("topics --create --topic TOPIC", "", "TOPIC")
	run("topics --list", "", "TOPIC")
	run("produce --topic TOPIC", "one\ntwo\nthree\n", "")
	run("consume --topic TOPIC --from-beginning --max-messages 3", "", "one two three")
	run("consume --topic TOPIC --from-beginning --max-messages 2 --group GROUP", "", "one two")
	g.WantOffsets(map[int32]int64{0: 2})
	run("lag --group GROUP", "", "GROUP TOPIC 0 2 3 1 none")
	run("groups --list", "", "GROUP")
	run("groups --describe --group GROUP", "", "TOPIC 0 2 3 1")
	run("offsets export --group GROUP", "", "/consumers/GROUP/offsets/TOPIC/0:2")
	run("offsets import --input-file -", "/consumers/GROUP/offsets/TOPIC/0:1\n", "")
	g.WantOffsets(map[int32]int64{0: 1})
	run("offsets reset --group GROUP --topic TOPIC --to-latest", "", "")
	g.WantOffsets(map[int32]int64{0: 3})
	m := g.Join("a", 1)
	m.AwaitShare(1)
	run("verify --group GROUP", "", "successful")
	m.Leave()
	run("groups --delete --group GROUP", "", "")
	if groups, err := c.Znodes().Children("/consumers"); slices.Contains(groups, g.Name) || err != nil {
		t.Errorf("after the deletion the groups are %v, %v", groups, err)
	}
}
