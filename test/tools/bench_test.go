package tools

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

var partitions = flag.Int("partitions", 10000, "size of the benchmark's group; a multiple of 100")

// BenchmarkAgainstJVMTools times whole processes, ours and the JVM's by turns,
// on one group, and requires equal output.
//
//	go test ./test/tools -run '^$' -bench . -benchtime 5x -timeout 30m
func BenchmarkAgainstJVMTools(b *testing.B) {
	fair := realcluster.JVM{Fair: true}
	c := realcluster.New(b, realcluster.Options{
		Version: old, JVM: fair, ZooKeeper: realcluster.ZooKeeperOptions{JVM: fair},
		Properties: map[string]string{"log.index.size.max.bytes": "4096", "zookeeper.session.timeout.ms": "60000"},
	})
	const perTopic = 100
	for n := range *partitions / perTopic {
		topic := fmt.Sprintf("topic-%03d", n)
		check(b, c.CreateTopic(b.Context(), realcluster.Topic{Name: topic, Partitions: perTopic}))
		for p := range perTopic {
			check(b, c.Znodes().Put(fmt.Sprintf("/consumers/g/offsets/%s/%d", topic, p), "0"))
			check(b, c.Znodes().Put(fmt.Sprintf("/consumers/g/owners/%s/%d", topic, p), "g_member-0"))
		}
	}
	dir := b.TempDir()
	binary, file := filepath.Join(dir, "zkconsumer"), filepath.Join(dir, "offsets")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../../cmd/zkconsumer").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}

	for _, job := range []struct {
		command, class string
		args           []string
	}{
		{"lag", checker, []string{"--zookeeper", c.Connect(), "--group", "g"}},
		{"offsets export", exportTool, []string{"--zkconnect", c.Connect(), "--group", "g", "--output-file", file}},
	} {
		b.Run(job.command, func(b *testing.B) {
			run := func(cmd *exec.Cmd) (output string, took time.Duration) {
				began := time.Now()
				stdout, err := cmd.Output()
				took = time.Since(began)
				check(b, err)
				if job.class == exportTool {
					defer func() { check(b, os.Remove(file)) }()
					return sorted(readFile(b, file)), took
				}
				return string(stdout), took
			}
			round := func() (ourTime, theirTime time.Duration) {
				jvm, err := realcluster.Tool{Version: old, Class: job.class, Args: job.args, JVM: fair}.Command(b.Context())
				check(b, err)
				want, theirTime := run(jvm)
				got, ourTime := run(exec.CommandContext(b.Context(), binary, append(strings.Fields(job.command), job.args...)...))
				if got != want || strings.Count(got, "\n") < *partitions {
					b.Fatalf("the outputs differ or are short: ours has %d bytes, the JVM's %d", len(got), len(want))
				}
				return ourTime, theirTime
			}
			round() // warms up the servers
			var ourTotal, theirTotal time.Duration
			for b.Loop() {
				ourTime, theirTime := round()
				ourTotal, theirTotal = ourTotal+ourTime, theirTotal+theirTime
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ourTotal.Seconds()/float64(b.N), "ours-s")
			b.ReportMetric(theirTotal.Seconds()/float64(b.N), "jvm-s")
			b.ReportMetric(ourTotal.Seconds()/theirTotal.Seconds(), "ours/jvm")
		})
	}
}
