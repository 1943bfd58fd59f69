// Package tools compares the operator's commands with Kafka's own tools, on real servers.
package tools

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// The tools of both 0.8.2.1 and 1.1.1 can talk to a 1.1.1 broker.
var kafka11 = realcluster.Share(realcluster.Options{Version: realcluster.Kafka11, Chroot: "/kafka"})

func TestMain(m *testing.M) {
	// The tests mostly wait. The command line overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(realcluster.Wrap(m), goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ours runs zkconsumer, and requires it to exit with status.
func ours(t testing.TB, status int, args ...string) realcluster.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	got := cli.Run(t.Context(), append(slices.Clone(args), "--timeout", "2m"), cli.Env{Stdout: &stdout, Stderr: &stderr})
	if got != status {
		t.Fatalf("zkconsumer %s: status %d, want %d\n%s%s", strings.Join(args, " "), got, status, &stdout, &stderr)
	}
	return realcluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: got}
}

// theirs runs a JVM tool and returns its standard output.
func theirs(t testing.TB, v realcluster.Version, class string, args ...string) string {
	t.Helper()
	result, err := realcluster.RunTool(t.Context(), v, class, args...)
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("%s: %v\n%+v", class, err, result)
	}
	return result.Stdout
}

func same(t testing.TB, got, want string) {
	t.Helper()
	if got != want || want == "" {
		t.Fatalf("got:\n%q\nwant:\n%q", got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// sorted orders lines, for output that the JVM tools leave in ZooKeeper's order.
func sorted(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func propertiesFile(t testing.TB, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "consumer.properties")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}
