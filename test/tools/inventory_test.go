package tools

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/test/fleet"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

var allVersions = flag.Bool("all-versions", false, "judge a fleet on every Kafka version that keeps offsets, not only 0.8.2.1 and 1.1.1")

// thresholds are what a test can wait for.
var thresholds = []string{"--stalled-after", "6s", "--abandoned-after", "6s"}

func startFleet(t *testing.T, c *realcluster.Cluster) *fleet.Fleet {
	t.Helper()
	f, err := fleet.Start(t.Context(), c, realcluster.Name(t), fleet.Options{Partitions: 2, Tick: 400 * time.Millisecond})
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

// eventually repeats try until it succeeds, for up to two minutes.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for err := try(); err != nil; err = try() {
		if !retry.Sleep(ctx, 500*time.Millisecond) {
			t.Fatal(err)
		}
	}
}

func awaitInventory(t *testing.T, want map[string]fleet.Row, at ...string) {
	t.Helper()
	eventually(t, func() error {
		var stdout, stderr strings.Builder
		args := append(append([]string{"inventory", "--json", "--sample", "2s"}, thresholds...), at...)
		if cli.Run(t.Context(), args, cli.Env{Stdout: &stdout, Stderr: &stderr}) != 0 {
			return fmt.Errorf("inventory: %s", &stderr)
		}
		return fleet.Compare(stdout.String(), want)
	})
}

func TestEveryVerdictOfEveryKind(t *testing.T) {
	t.Parallel()
	for _, v := range realcluster.Versions() {
		if v != old && v != recent && (!*allVersions || !v.AtLeast(old)) {
			continue
		}
		t.Run(string(v), func(t *testing.T) {
			if !*allVersions {
				t.Parallel()
			}
			c := realcluster.New(t, realcluster.Options{Version: v, Properties: map[string]string{"group.max.session.timeout.ms": "300000"}})
			want, at := startFleet(t, c).Want(), []string{"--zookeeper", c.Connect()}
			if c.ZooKeeper == nil {
				at = []string{"--bootstrap-server", c.Bootstrap()}
			}
			if v == realcluster.Kafka41 {
				want["modern"] = startModernMember(t, c)
			}
			awaitInventory(t, want, at...)

			// The dead groups go, and come back from their backup. No other is touched.
			if !v.AtLeast(recent) {
				return
			}
			backup := t.TempDir() + "/dead"
			at = append(at, "--bootstrap-server", c.Bootstrap())
			ours(t, 0, append([]string{"groups", "--delete", "--match", ".*", "--older-than", "6s", "--backup-file", backup}, at...)...)
			left := "\n" + ours(t, 0, append([]string{"groups", "--list"}, at...)...).Stdout
			for id, row := range want {
				if dead := row.Verdict == "abandoned"; strings.Contains(left, "\n"+id+"\n") == dead {
					t.Errorf("after the deletion, %+v is in the list or missing from it:%s", row, left)
				}
			}
			ours(t, 0, append([]string{"offsets", "import", "--input-file", backup}, at...)...)
			awaitInventory(t, want, at...)
		})
	}
}

// startModernMember starts a Java consumer with the group protocol of Kafka 4.
func startModernMember(t *testing.T, c *realcluster.Cluster) fleet.Row {
	t.Helper()
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: c.Version})
	check(t, host.Start(t.Context(), realcluster.Member{Name: "a", Topics: []string{c.NewTopic(t, 1)}, Properties: map[string]string{
		"bootstrap.servers": c.Bootstrap(), "group.id": "modern", "group.protocol": "consumer",
	}}))
	return fleet.Row{Group: "modern", Kind: "other client", Store: "kafka", Verdict: "keeping up", Members: 1, Partitions: 1}
}

func TestInventoryKnowsRealClients(t *testing.T) {
	t.Parallel()
	c, ctx := kafka11.Get(t), t.Context()
	topic, name := c.NewTopic(t, 2), realcluster.Name(t)
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: old})
	check(t, host.Start(ctx, jvmMember(c, name+"-jvm", "a", topic), jvmMember(c, name+"-mixed", "b", topic)))
	coordinated := new(connector.Config)
	check(t, coordinated.Set("bootstrap.servers", c.Bootstrap()))
	check(t, coordinated.Set("group.id", name+"/coordinated"))
	for _, cfg := range []*connector.Config{connector.NewConfig(c.Connect(), name+"-mixed"), connector.NewConfig(c.Connect(), name+"-ours"), coordinated} {
		member, err := connector.Create(ctx, cfg)
		check(t, err)
		t.Cleanup(member.Abort)
		_, err = member.CreateMessageStreams(ctx, map[string]int{topic: 1})
		check(t, err)
	}
	eventually(t, func() error {
		got := ours(t, 0, "inventory", "--zookeeper", c.Connect(), "--match", name+".*", "--sample", "0").Stdout
		rows := map[string]string{}
		for line := range strings.Lines(got) {
			if cells := cellBreak.Split(strings.TrimSpace(line), -1); cells[0] != "GROUP" {
				rows[strings.TrimPrefix(cells[0], name)] = strings.Join([]string{cells[1], cells[2], cells[6], cells[7]}, "; ")
			}
		}
		if want := map[string]string{
			"-jvm":         "jvm; 1; keeping up; swap 1 of 1 members for zkconsumer",
			"-mixed":       "mixed; 2; keeping up; swap 1 of 2 members for zkconsumer",
			"-ours":        "zkconsumer; 1; keeping up; migrate switch",
			"/coordinated": "zkconsumer; 1; keeping up; none",
		}; !maps.Equal(rows, want) {
			return fmt.Errorf("want %v in\n%s", want, got)
		}
		return nil
	})
}

var cellBreak = regexp.MustCompile(`  +`)

func TestReadingCommandsOnZooKeeper33(t *testing.T) {
	t.Parallel()
	c := realcluster.New(t, realcluster.Options{Version: realcluster.Kafka081, ZooKeeper: realcluster.ZooKeeperOptions{Version: realcluster.ZooKeeper33}})
	topic := c.NewTopic(t, 1)
	c.Fill(t, topic, 0, 5)
	check(t, c.Znodes().Put("/consumers/g/offsets/"+topic+"/0", "3"))
	for line, want := range map[string]string{
		"lag --group g --json":                                      `"lag":2`,
		"groups --list --state":                                     "Empty",
		"groups --describe --group g":                               " 2 ",
		"groups --delete --group g --dry-run":                       "/0:3",
		"inventory --sample 0":                                      "upgrade the brokers",
		"offsets export":                                            "/0:3",
		"topics --describe":                                         "Leader: 0",
		"verify --group g":                                          "successful",
		"consume --last 1 --topic " + topic:                         "0-4",
		"groups --reset-offsets --group g --all-topics --to-latest": " 5 ",
	} {
		contains(t, ours(t, 0, append(strings.Fields(line), "--zookeeper", c.Connect())...).Stdout, want)
	}
	for _, line := range []string{"groups --delete --group g", "offsets reset --group g --all-topics --to-latest"} {
		contains(t, ours(t, 1, append(strings.Fields(line), "--zookeeper", c.Connect())...).Stderr, "needs ZooKeeper 3.4")
	}
}

func TestTwoClustersAreRefused(t *testing.T) {
	t.Parallel()
	first := kafka11.Get(t)
	second := realcluster.New(t, realcluster.Options{Version: old, Ensemble: first.ZooKeeper, Chroot: "/" + realcluster.Name(t)})
	topic := second.NewTopic(t, 1)
	check(t, first.CreateTopic(t.Context(), realcluster.Topic{Name: topic}))
	for _, pair := range [][2]*realcluster.Cluster{{first, second}, {second, first}} {
		reset := []string{"offsets", "reset", "--group", "g", "--topic", topic, "--to-latest", "--dry-run", "--zookeeper", pair[0].Connect()}
		contains(t, ours(t, 1, append(reset, "--bootstrap-server", pair[1].Bootstrap())...).Stderr, "two different clusters")
		contains(t, ours(t, 1, append(reset, "--command-config", propertiesFile(t, "bootstrap.servers="+pair[1].Bootstrap()))...).Stderr, "two different clusters")
		ours(t, 0, append(reset, "--bootstrap-server", pair[0].Bootstrap())...)
	}
}
