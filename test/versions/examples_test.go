package versions

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

const examplesDir = "../../examples"

// exampleLines gives the line that each example writes for a message.
var exampleLines = map[string]func(partition int32, offset int64, value string) string{
	"batchsink": func(_ int32, _ int64, value string) string { return value },
	"group": func(partition int32, offset int64, value string) string {
		return fmt.Sprintf("%d\t%d\t%s", partition, offset, value)
	},
	"workerpool": func(_ int32, _ int64, value string) string {
		return fmt.Sprintf("%x\t%s", sha256.Sum256([]byte(value)), value)
	},
}

func testExamples(t *testing.T, c *realcluster.Cluster) {
	if runtime.GOOS == "windows" {
		t.Skip("a test cannot interrupt a process on Windows")
	}
	bin := rig.Build(t, examplesDir, "./...")
	runs := tests{}
	for name := range exampleLines {
		runs[name] = func(t *testing.T, c *realcluster.Cluster) { testExample(t, c, filepath.Join(bin, name)) }
	}
	rig.Together(t, c, runs)
}

// The example runs twice, with new messages for each run, and must write each once.
func testExample(t *testing.T, c *realcluster.Cluster, program string) {
	const partitions, perRun = 4, 25
	name, dir := filepath.Base(program), t.TempDir()
	g := rig.NewGroup(t, c, c.NewTopic(t, partitions))
	text, err := os.ReadFile(filepath.Join(examplesDir, "consumer.properties"))
	rig.Check(t, err)
	properties, output := filepath.Join(dir, "consumer.properties"), filepath.Join(dir, "output")
	text = []byte(strings.NewReplacer("127.0.0.1:2181", c.Connect(), "group.id=examples", "group.id="+g.Name).Replace(string(text)))
	if !strings.Contains(string(text), "zookeeper.connect="+c.Connect()+"\n") {
		t.Fatalf("the properties do not name this test's server:\n%s", text)
	}
	rig.Check(t, os.WriteFile(properties, append(text, "zookeeper.session.timeout.ms=60000\n"...), 0o600))
	stdout, err := os.OpenFile(output, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	rig.Check(t, err)
	defer stdout.Close()
	written := func() []string {
		data, err := os.ReadFile(output)
		rig.Check(t, err)
		return slices.Sorted(strings.Lines(string(data)))
	}

	var want []string
	for run := range int64(2) {
		g.Fill(perRun)
		for partition := range int32(partitions) {
			for _, offset := range span(run*perRun, (run+1)*perRun) {
				want = append(want, exampleLines[name](partition, offset, realcluster.Value(partition, offset))+"\n")
			}
		}
		slices.Sort(want)

		var stderr strings.Builder
		cmd := exec.CommandContext(rig.Context(t), program, properties, g.Topic)
		if name == "batchsink" {
			cmd.Args = append(cmd.Args, output)
		}
		cmd.Stdout, cmd.Stderr = stdout, &stderr
		rig.Check(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		rig.Await(t, func() error {
			n := len(written())
			return rig.Unless(n >= len(want), "%d of %d lines are written", n, len(want))
		})
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			t.Fatalf("%v\n%s", err, &stderr)
		}
		if got := written(); !slices.Equal(got, want) {
			t.Fatalf("run %d wrote %q, want %q\n%s", run, got, want, &stderr)
		}
		g.WantOffsets(g.Ends())
	}
}
