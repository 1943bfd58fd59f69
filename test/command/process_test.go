//go:build unix

package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
)

// backlog is far more than a pipe holds.
const backlog = 4000

// consumer is a running zkconsumer consume, with pipes that only the test reads.
type consumer struct {
	*exec.Cmd
	stdout io.ReadCloser
	stderr *bufio.Reader
}

func startConsumer(t *testing.T, cluster *connectortest.Cluster, args ...string) consumer {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	args = append([]string{"consume", "--zookeeper", cluster.ZooKeeperAddr(), "--topic", "t"}, args...)
	cmd := exec.CommandContext(ctx, "zkconsumer", args...) // testscript.Main has put it first in PATH
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // for a test that failed before its own
	})
	return consumer{cmd, stdout, bufio.NewReader(stderr)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readAll(t *testing.T, r io.Reader) string {
	data, err := io.ReadAll(r)
	must(t, err)
	return string(data)
}

func filledCluster(t *testing.T) *connectortest.Cluster {
	cluster := connectortest.New(t)
	cluster.CreateTopic("t", 1)
	for i := range backlog {
		cluster.Produce("t", 0, fmt.Sprintf("%099d", i))
	}
	return cluster
}

func TestSignalWhileOutputIsBlockedCommitsWhatWasWritten(t *testing.T) {
	t.Parallel()
	cluster := filledCluster(t)
	c := startConsumer(t, cluster, "--group", "g", "--from-beginning", "--consumer-property", "auto.commit.interval.ms=20")
	last, unchanged := int64(0), 0
	cluster.WaitFor("the pipe to fill", func() bool {
		if offset := cluster.Offsets("g", "t")[0]; offset != last {
			last, unchanged = offset, 0
		}
		unchanged++
		return last > 0 && unchanged > 20
	})
	must(t, c.Process.Signal(syscall.SIGTERM))
	stderr := readAll(t, c.stderr) // ends when the process does
	printed := strings.Count(readAll(t, c.stdout), "\n")
	must(t, c.Wait())
	if want := fmt.Sprintf("Processed a total of %d messages\n", printed); stderr != want {
		t.Errorf("stderr is %q, want %q", stderr, want)
	}
	if got := cluster.Offsets("g", "t")[0]; got != int64(printed) || printed == backlog {
		t.Errorf("committed %d, printed %d of %d", got, printed, backlog)
	}
}

func TestClosedPipeCommitsWhatWasWritten(t *testing.T) {
	t.Parallel()
	cluster := filledCluster(t)
	c := startConsumer(t, cluster, "--group", "g", "--from-beginning")
	_, err := c.stdout.Read(make([]byte, 1))
	must(t, err)
	must(t, c.stdout.Close())
	stderr := readAll(t, c.stderr)
	if err := c.Wait(); c.ProcessState.ExitCode() != 1 {
		t.Errorf("ended with %v", err)
	}
	committed := cluster.Offsets("g", "t")[0]
	if !strings.HasPrefix(stderr, "Unable to write to standard out, closing consumer.\n") ||
		!strings.HasSuffix(stderr, fmt.Sprintf("Processed a total of %d messages\n", committed)) || committed == 0 || committed == backlog {
		t.Errorf("committed %d of %d, and stderr is %q", committed, backlog, stderr)
	}
}

func TestIdleConsumerPrintsAtOnceServesMetricsAndEndsOnInterrupt(t *testing.T) {
	t.Parallel()
	cluster := connectortest.New(t)
	cluster.CreateTopic("t", 1)
	c := startConsumer(t, cluster, "--group", "g", "--from-beginning", "--metrics-addr", "127.0.0.1:0")
	line, err := c.stderr.ReadString('\n')
	must(t, err)
	_, url, _ := strings.Cut(strings.TrimSpace(line), " at ")
	get := func(path string) (int, string) {
		reply, err := http.Get(url + path)
		must(t, err)
		defer reply.Body.Close()
		return reply.StatusCode, readAll(t, reply.Body)
	}
	healthIs := func(want int) func() bool {
		return func() bool { status, _ := get("/healthz"); return status == want }
	}
	cluster.WaitFor("health", healthIs(http.StatusOK))

	cluster.Produce("t", 0, "hello")
	if line, err := bufio.NewReader(c.stdout).ReadString('\n'); line != "hello\n" {
		t.Fatalf("read %q, %v", line, err)
	}
	if _, body := get("/metrics"); !strings.Contains(body, `topic="t"`) {
		t.Errorf("the metrics do not name the topic:\n%s", body)
	}

	must(t, c.Process.Signal(os.Interrupt))
	stderr := readAll(t, c.stderr)
	must(t, c.Wait())
	if stderr != "Processed a total of 1 messages\n" || cluster.Offsets("g", "t")[0] != 1 || len(cluster.Members("g")) != 0 {
		t.Errorf("offsets %v, members %v, stderr %q", cluster.Offsets("g", "t"), cluster.Members("g"), stderr)
	}
}

func TestIdleConsumerEndsOnceItsReaderHasGone(t *testing.T) {
	t.Parallel()
	cluster := connectortest.New(t)
	cluster.CreateTopic("t", 1)
	cluster.Produce("t", 0, "a", "b")
	c := startConsumer(t, cluster, "--group", "g", "--from-beginning")
	_, err := io.ReadFull(c.stdout, make([]byte, len("a\nb\n")))
	must(t, err)
	must(t, c.stdout.Close())
	stderr := readAll(t, c.stderr)
	if err := c.Wait(); c.ProcessState.ExitCode() != 1 || !strings.Contains(stderr, "its reader has gone") {
		t.Errorf("ended with %v, and stderr is %q", err, stderr)
	}
}
