//go:build unix

package command

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

// running is a zkconsumer run of the group g and the topic t, in a directory of its own.
type running struct {
	*exec.Cmd
	t      *testing.T
	stderr strings.Builder
}

func clusterOf(t *testing.T, values ...string) *connectortest.Cluster {
	t.Parallel()
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip("the workers need python3")
	}
	cluster := connectortest.New(t, connectortest.WaitTimeout(time.Minute))
	cluster.CreateTopic("t", 1)
	cluster.Produce("t", 0, values...)
	return cluster
}

func startRun(t *testing.T, cluster *connectortest.Cluster, args ...string) *running {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	args = append([]string{"run", "--zookeeper", cluster.ZooKeeperAddr(), "--group", "g", "--topic", "t", "--from-beginning",
		"--consumer-property", "auto.commit.interval.ms=20"}, args...)
	r := &running{Cmd: exec.CommandContext(ctx, "zkconsumer", args...), t: t}
	r.Dir, r.Stderr, r.Env = t.TempDir(), &r.stderr, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	must(t, r.Start())
	t.Cleanup(func() {
		cancel()
		_ = r.Wait() // for a test that failed before its own
	})
	return r
}

func (r *running) end(status int, told ...string) {
	r.t.Helper()
	if status == 0 {
		must(r.t, r.Process.Signal(syscall.SIGTERM))
	}
	_ = r.Wait() // the status says it all
	stderr := r.stderr.String()
	missing := slices.ContainsFunc(told, func(text string) bool { return !strings.Contains(stderr, text) })
	if r.ProcessState.ExitCode() != status || missing || len(told) == 0 && stderr != "" {
		r.t.Errorf("%v; want the status %d and %q in:\n%s", r.ProcessState, status, told, stderr)
	}
}

func (r *running) output() string {
	data, _ := os.ReadFile(filepath.Join(r.Dir, "out")) // it may not exist yet
	return string(data)
}

// python returns a worker that runs body for each message m, and has once(), which
// is true the first time in the test.
func python(body string) []string {
	return []string{"--", "python3", "-c", `
import json, os, sys, time
def say(**answer): print(json.dumps(answer), flush=True)
def once():
    first = not os.path.exists("once")
    open("once", "w").close()
    return first
held = []
for line in sys.stdin:
    m = json.loads(line)
    ` + strings.ReplaceAll(body, "\n", "\n    ")}
}

func TestRunsTheExampleWorkerThroughASwitch(t *testing.T) {
	cluster := clusterOf(t, "two\nlines", "\xff\x00", "é\u2028")
	cluster.ProduceMessage(stream.Message{Topic: "t"})
	worker, err := filepath.Abs("../../examples/python/worker.py")
	must(t, err)
	r := startRun(t, cluster, "--order", "partition", "--", "python3", worker, "out")
	cluster.WaitCommitted("g", "t")
	cluster.Switch("g")
	cluster.Produce("t", 0, "later")
	cluster.WaitCommitted("g", "t")
	if r.end(0, ""); r.output() != "two\nlines\n\xff\x00\né\u2028\n\nlater\n" {
		t.Errorf("the worker wrote %q", r.output())
	}
}

func TestRunTakesAnswersInAnyOrder(t *testing.T) {
	cluster := clusterOf(t, "a", "b", "c", "d")
	r := startRun(t, cluster, python(`held.append(m["id"])
if len(held) == 4: [say(id=i) for i in reversed(held)]`)...)
	cluster.WaitCommitted("g", "t")
	r.end(0)
}

func TestRunRestartsACommandThatFailsOnce(t *testing.T) {
	for fault, told := range map[string]string{
		"os._exit(3)":             "exit status 3 without an answer for offset",
		"sys.exit(0)":             "before the end of its input",
		"time.sleep(600)":         "--answer-timeout",
		"continue":                "without an answer for offset 1 of t-0",
		`print("hi", flush=True)`: `wrote "hi"`,
		"say(id=77)":              "no message with this id",
	} {
		t.Run(fault, func(t *testing.T) {
			cluster := clusterOf(t, "a", "b", "c")
			body := fmt.Sprintf("if m[\"value\"] == \"b\" and once(): %s\nopen(\"out\", \"a\").write(m[\"value\"]); say(id=m[\"id\"])", fault)
			r := startRun(t, cluster, append([]string{"--answer-timeout", "3s", "--max-tries", "1"}, python(body)...)...)
			cluster.WaitCommitted("g", "t")
			r.end(0, "the command `python3 -c", told, "started again")
			if out := r.output(); !strings.Contains(out, "a") || !strings.Contains(out, "b") || !strings.Contains(out, "c") {
				t.Errorf("the worker handled %q", out)
			}
		})
	}
}

func TestRunGivesUpACommandThatKeepsFailing(t *testing.T) {
	cluster := clusterOf(t, "a", "b", "c")
	cluster.CreateTopic("dead", 1)
	flags := []string{"--order", "partition", "--max-tries", "1", "--dead-letter-topic", "dead"}
	r := startRun(t, cluster, append(flags, python("if m[\"value\"] == \"b\": os._exit(3)\nsay(id=m[\"id\"])")...)...)
	r.end(1, "5 times in a row", "offset 1 of t-0")
	if offset, letters := cluster.Offsets("g", "t")[0], cluster.Messages("dead"); offset != 1 || len(letters) > 0 {
		t.Errorf("offset %d is stored, and the dead letters are %v", offset, letters)
	}
}

func TestRunRetriesErrorsAndWritesDeadLetters(t *testing.T) {
	cluster := clusterOf(t, "soon", "never", "hopeless")
	cluster.CreateTopic("dead", 1)
	flags := []string{"--order", "partition", "--max-tries", "2", "--dead-letter-topic", "dead"}
	r := startRun(t, cluster, append(flags, python(`open("out", "a").write(m["value"][0])
if m["value"] == "soon" and not once(): say(id=m["id"])
else: say(id=m["id"], error="no luck", permanent=m["value"] == "hopeless")`)...)...)
	cluster.WaitCommitted("g", "t")
	r.end(0, "the command answered: no luck")
	if letters := cluster.Messages("dead"); len(letters) != 2 || string(letters[0].Value) != "never" || r.output() != "ssnnh" {
		t.Errorf("the worker got %q, and the dead letters are %v", r.output(), letters)
	}
}

func TestRunRefusesBeforeItJoins(t *testing.T) {
	cluster := clusterOf(t, "a")
	for told, args := range map[string][]string{
		"give the command":  nil,
		"cannot be started": {"--", "./missing"},
		"--order":           {"--order", "time", "--", "true"},
		"exactly one":       {"--whitelist", "x", "--", "true"},
		"does not exist":    {"--dead-letter-topic", "dead", "--", "true"},
		"among those":       {"--dead-letter-topic", "t", "--", "true"},
	} {
		startRun(t, cluster, args...).end(1, told)
	}
	if offsets := cluster.Offsets("g", "t"); len(offsets) > 0 {
		t.Errorf("the group has the offsets %v", offsets)
	}
}
