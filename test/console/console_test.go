// Package console_test runs topics, produce, consume and perf on real servers.
package console_test

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

var allVersions = flag.Bool("all-versions", false, "run on every Kafka version, not only 0.8.2.1")

func TestMain(m *testing.M) { os.Exit(realcluster.Run(m)) }

// run runs a command line that has no spaces within its arguments.
func run(t *testing.T, stdin, line string) realcluster.Result {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	status := cli.Run(ctx, strings.Fields(line), cli.Env{Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	return realcluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: status}
}

func succeed(t *testing.T, stdin, line string) string {
	t.Helper()
	result := run(t, stdin, line)
	if result.ExitCode != 0 {
		t.Fatalf("%s: %s", line, result.Stderr)
	}
	return result.Stdout
}

func TestCommandsOnAnEmptyCluster(t *testing.T) {
	for _, version := range realcluster.Versions() {
		if version != realcluster.Kafka08 && !*allVersions {
			continue
		}
		t.Run(string(version), func(t *testing.T) {
			c := realcluster.New(t, realcluster.Options{Version: version, Properties: map[string]string{"auto.create.topics.enable": "true"}})
			brokers := " --bootstrap-server " + c.Bootstrap()
			at := " --zookeeper " + c.Connect()
			if c.ZooKeeper == nil {
				at = brokers
			}
			long := strings.Repeat("x", 900_000) + "\n"
			succeed(t, long, "produce --topic implied"+at)
			if r := run(t, "ok\n"+strings.Repeat("x", 2<<20), "produce --topic implied"+brokers); r.ExitCode != 1 || !strings.Contains(r.Stderr, "line 2") {
				t.Errorf("an oversized line: %+v", r)
			}

			succeed(t, "", "topics --create --topic made --partitions 3"+at)
			modern := run(t, "", "topics --create --topic modern --config retention.ms=3600000"+brokers)
			if (modern.ExitCode == 0) == (version == realcluster.Kafka08) {
				t.Errorf("creation through the brokers: %+v", modern)
			}
			if got := succeed(t, "", "topics --list --topic implied,made"+at); got != "implied\nmade\n" {
				t.Errorf("listed %q", got)
			}

			const lines = "k1\tone\nhello\n\tthree\nk4\t\nk5\tfive\n"
			succeed(t, lines, "produce --topic made --partition 1 --compression-codec --property parse.key=true --property ignore.error=true"+at)
			if got := succeed(t, "", "consume --topic implied --from-beginning --max-messages 2"+at); got != long+"ok\n" {
				t.Errorf("consumed %d bytes", len(got))
			}
			if got := succeed(t, "", "perf --topic made --threads 1 --messages 5 --json"+at); !strings.Contains(got, `"messages":5,"bytes":17,`) {
				t.Errorf("perf printed %s", got)
			}
			if !version.AtLeast(realcluster.Kafka39) {
				compareWithJVM(t, version, "--topic made --from-beginning --max-messages 5"+at)
			}
		})
	}
}

func compareWithJVM(t *testing.T, version realcluster.Version, common string) {
	for _, format := range []string{
		" --property print.key=true --property key.separator=|",
		" --formatter kafka.tools.ChecksumMessageFormatter --property topic=made",
	} {
		jvm, err := realcluster.RunTool(t.Context(), version, "kafka.tools.ConsoleConsumer", strings.Fields(common+format)...)
		if err != nil {
			t.Fatal(err)
		}
		// 0.8.2 logs to standard output.
		want := slices.DeleteFunc(slices.Collect(strings.Lines(jvm.Stdout)), func(line string) bool { return strings.HasPrefix(line, "[") })
		if got := succeed(t, "", "consume "+common+format); got != strings.Join(want, "") || len(want) != 5 {
			t.Errorf("%s:\n got %q\n JVM %q", format, got, jvm.Stdout)
		}
	}
}
