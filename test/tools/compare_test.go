package tools

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const (
	checker     = "kafka.tools.ConsumerOffsetChecker"
	groupsTool  = "kafka.admin.ConsumerGroupCommand"
	verifyTool  = "kafka.tools.VerifyConsumerRebalance"
	exportTool  = "kafka.tools.ExportZkOffsets"
	importTool  = "kafka.tools.ImportZkOffsets"
	updateTool  = "kafka.tools.UpdateOffsetsInZK"
	perfTool    = "kafka.tools.ConsumerPerformance"
	old, recent = realcluster.Kafka08, realcluster.Kafka11
)

// sameOutput gives the same flags to a command of ours and to a JVM tool.
func sameOutput(t *testing.T, command string, v realcluster.Version, class string, args ...string) string {
	t.Helper()
	got := ours(t, 0, append([]string{command}, args...)...).Stdout
	same(t, got, theirs(t, v, class, args...))
	return got
}

func wantOffsets(t *testing.T, c *realcluster.Cluster, group, topic string, want map[int32]int64) {
	t.Helper()
	if got, err := c.Znodes().Offsets(group, topic); err != nil || !maps.Equal(got, want) {
		t.Fatalf("ZooKeeper has %v, %v; want %v", got, err, want)
	}
}

func jvmMember(c *realcluster.Cluster, group, name, topic string) realcluster.Member {
	return realcluster.Member{Name: name, Topics: []string{topic}, Properties: map[string]string{
		"zookeeper.connect": c.Connect(), "group.id": group, "consumer.id": name,
		"auto.offset.reset": "smallest", "auto.commit.enable": "false", "zookeeper.session.timeout.ms": "60000",
		"rebalance.backoff.ms": "100", "rebalance.max.retries": "300",
	}}
}

func TestGroupOfJVMMembers(t *testing.T) {
	t.Parallel()
	c, ctx := kafka11.Get(t), t.Context()
	group, topic, zk := realcluster.Name(t), c.NewTopic(t, 2), c.Connect()
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: old})
	check(t, host.Start(ctx, jvmMember(c, group, "a", topic), jvmMember(c, group, "b", topic), jvmMember(c, group, "spare", topic)))
	ours(t, 0, "verify", "--zookeeper", zk, "--group", group, "--wait", "1m", "--strategy", "range")
	check(t, c.Znodes().Put("/consumers/"+group+"/offsets/"+topic+"/0", "3"))
	c.Fill(t, topic, 0, 10)

	contains(t, sameOutput(t, "lag", old, checker, "--zookeeper", zk, "--group", group, "--broker-info"), " 7 ", "_a-0", "unknown")
	check(t, c.Znodes().Put("/consumers/"+group+"/offsets/"+topic+"/1", "0"))
	contains(t, sameOutput(t, "groups", recent, groupsTool, "--zookeeper", zk, "--describe", "--group", group), "_spare")
	// The tool of 0.8.2.1 fails every group that owns a partition, through a bug.
	sameOutput(t, "verify", recent, verifyTool, "--zookeeper.connect", zk, "--group", group)

	contains(t, ours(t, 1, "groups", "--zookeeper", zk, "--delete", "--group", group).Stderr, "still active")
	contains(t, ours(t, 1, "offsets", "reset", "--zookeeper", zk, "--group", group, "--all-topics", "--to-latest").Stderr, "still active")

	check(t, c.Znodes().Delete("/consumers/"+group+"/owners/"+topic+"/1"))
	failed := ours(t, 1, "verify", "--zookeeper.connect", zk, "--group", group)
	same(t, failed.Stdout, theirs(t, old, verifyTool, "--zookeeper.connect", zk, "--group", group))
	contains(t, failed.Stderr, "unowned: "+topic+"-1", "idle: "+group+"_b")
}

func TestPerfPrintsTheSameCounts(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	topic := c.NewTopic(t, 1)
	c.Fill(t, topic, 0, 100)
	args := []string{"--zookeeper", c.Connect(), "--topic", topic, "--threads", "1", "--messages", "100", "--date-format", "'T'"}
	rates := regexp.MustCompile(`(?m)-?\d+\.\d{4}(, \d+, )-?\d+\.\d{4}$`)
	got := rates.ReplaceAllString(ours(t, 0, append([]string{"perf"}, args...)...).Stdout, "rate${1}rate")
	same(t, got, rates.ReplaceAllString(theirs(t, old, perfTool, args...), "rate${1}rate"))
	contains(t, got, "rate, 100, rate")
}

func TestListAndDelete(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	const root = "/delete"
	nodes, zk := c.Znodes().Chroot(root), c.Connect()+root
	for _, flags := range [][]string{{"--group", "a", "--group", "b"}, {"--group", "a", "--topic", "t"}, {"--topic", "t"}} {
		args := append([]string{"--zookeeper", zk, "--delete"}, flags...)
		var results []string
		for _, run := range []func() string{
			func() string { return ours(t, 0, append([]string{"groups"}, args...)...).Stdout },
			func() string { return theirs(t, recent, groupsTool, args...) },
		} {
			for _, path := range []string{"a/ids", "a/owners/t", "a/offsets/t/0", "a/owners/u", "a/offsets/u/0", "b/ids", "b/owners/t", "b/offsets/t/0"} {
				check(t, nodes.Put("/consumers/"+path, "1"))
			}
			result := run()
			for _, path := range []string{"", "/a/offsets", "/a/owners"} {
				left, err := nodes.Children("/consumers" + path)
				check(t, err)
				result += fmt.Sprintln(left)
			}
			results = append(results, result)
		}
		same(t, results[0], results[1])
	}
	check(t, nodes.Put("/consumers/z", ""))
	same(t, ours(t, 0, "groups", "--zookeeper", zk, "--list").Stdout, sorted(theirs(t, recent, groupsTool, "--zookeeper", zk, "--list")))
}

func TestExportFilesPassBothWays(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	group, zk, dir := realcluster.Name(t), c.Connect(), t.TempDir()
	offsets := map[int32]int64{0: 0, 2: -1, 10: 1<<62 + 1}
	for p, offset := range offsets {
		check(t, c.Znodes().Put(fmt.Sprintf("/consumers/%s/offsets/orders/%d", group, p), fmt.Sprint(offset)))
	}
	ourFile, theirFile := filepath.Join(dir, "ours"), filepath.Join(dir, "theirs")
	printed := ours(t, 0, "offsets", "export", "--zkconnect", zk, "--group", group, "--output-file", ourFile).Stdout
	theirPrinted := theirs(t, old, exportTool, "--zkconnect", zk, "--group", group, "--output-file", theirFile)
	same(t, sorted(readFile(t, ourFile)), sorted(readFile(t, theirFile)))

	check(t, c.Znodes().Delete("/consumers/"+group))
	theirPrinted += theirs(t, old, importTool, "--zkconnect", zk, "--input-file", ourFile)
	wantOffsets(t, c, group, "orders", offsets)
	check(t, c.Znodes().Delete("/consumers/"+group))
	printed += ours(t, 0, "offsets", "import", "--zkconnect", zk, "--input-file", theirFile).Stdout
	wantOffsets(t, c, group, "orders", offsets)
	if printed != theirPrinted {
		t.Errorf("we printed %q, they %q", printed, theirPrinted)
	}
}

func TestResetWithThreeArguments(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	group, topic := realcluster.Name(t), c.NewTopic(t, 2)
	c.Fill(t, topic, 1, 5)
	args := []string{"latest", propertiesFile(t, "zookeeper.connect="+c.Connect(), "group.id="+group), topic}
	got := ours(t, 0, append([]string{"offsets", "reset"}, args...)...).Stdout
	wantOffsets(t, c, group, topic, map[int32]int64{0: 0, 1: 5})
	same(t, got, theirs(t, old, updateTool, args...))
}

func TestThousandsOfOffsetsAreOneTransaction(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	const root, n = "/large", 2000
	check(t, c.Znodes().Put(root, ""))
	var text strings.Builder
	for p := range n {
		fmt.Fprintf(&text, "/consumers/billing/offsets/orders/%d:%d\n", p, 1000000+p)
	}
	zk, file := c.Connect()+root, filepath.Join(t.TempDir(), "offsets")
	check(t, os.WriteFile(file, []byte(text.String()), 0o600))
	ours(t, 0, "offsets", "import", "--zookeeper", zk, "--input-file", file) // creates the nodes
	ours(t, 0, "offsets", "import", "--zookeeper", zk, "--input-file", file)
	transaction := func(p int) int64 {
		_, stat, err := c.Znodes().Conn.Get(c.Znodes().Path(fmt.Sprint(root, "/consumers/billing/offsets/orders/", p)))
		check(t, err)
		return stat.Mzxid
	}
	if transaction(0) != transaction(n-1) {
		t.Error("the import was split")
	}
	if ours(t, 0, "offsets", "export", "--zookeeper", zk).Stdout != text.String() {
		t.Error("the export differs from what was imported")
	}
	ours(t, 0, "groups", "--zookeeper", zk, "--delete", "--group", "billing")
	same(t, ours(t, 0, "groups", "--zookeeper", zk, "--list", "--json").Stdout, `{"groups":[]}`+"\n")
}

func TestTopicsAreDescribedAlike(t *testing.T) {
	t.Parallel()
	c, topic := kafka11.Get(t), realcluster.Name(t)
	check(t, c.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: 2, Config: map[string]string{"max.message.bytes": "65536"}}))
	want := sameOutput(t, "topics", recent, "kafka.admin.TopicCommand", "--zookeeper", c.Connect(), "--describe", "--topic", topic)
	same(t, ours(t, 0, "topics", "--bootstrap-server", c.Bootstrap(), "--describe", "--topic", topic).Stdout, want)

	// Far more than one batch of that topic may hold.
	var stderr strings.Builder
	lines := strings.NewReader(strings.Repeat("a short line\n", 20000))
	if status := cli.Run(t.Context(), []string{"produce", "--zookeeper", c.Connect(), "--topic", topic}, cli.Env{Stdin: lines, Stderr: &stderr}); status != 0 {
		t.Fatal(stderr.String())
	}
	if ends, err := c.EndOffsets(t.Context(), topic); err != nil || ends[0]+ends[1] != 20000 {
		t.Errorf("the log ends at %v, %v", ends, err)
	}
}
