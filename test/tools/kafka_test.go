package tools

import (
	"fmt"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestOffsetsKeptInKafka(t *testing.T) {
	t.Parallel()
	c, ctx := kafka11.Get(t), t.Context()
	group, topic, zk := realcluster.Name(t), c.NewTopic(t, 1), c.Connect()
	same(t, ours(t, 0, "groups", "--zookeeper", zk, "--coordinator", "--group", group).Stdout, "0 -> "+c.Addrs()[0]+"\n")
	contains(t, ours(t, 0, "groups", "--bootstrap-server", c.Bootstrap(), "--coordinator", "--transactional-id", "tx", "--json").Stdout,
		`{"type":"transaction","id":"tx","broker":0,`)

	c.Fill(t, topic, 0, 10)
	member := jvmMember(c, group, "a", topic)
	member.Properties["offsets.storage"], member.Properties["dual.commit.enabled"] = "kafka", "false"
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: old})
	check(t, host.Start(ctx, member))
	_, err := host.WaitMessages(ctx, 10)
	check(t, err)
	check(t, host.Commit(ctx, "a"))
	check(t, host.Shutdown(ctx, "a"))

	// A reset that wrote ZooKeeper would not move this group.
	contains(t, ours(t, 0, "offsets", "reset", "--zookeeper", zk, "--group", group, "--all-topics", "--shift-by", "-3", "--json").Stdout,
		`"store":"kafka","old":10,"new":7,"status":"written"}]`)
	wantOffsets(t, c, group, topic, nil)
	check(t, host.Start(ctx, member))
	if messages, err := host.WaitMessages(ctx, 13); err != nil || messages[10].Offset != 7 {
		t.Fatalf("after the reset: %v, %v", messages, err)
	}
	check(t, host.Shutdown(ctx, "a"))

	// A leftover in ZooKeeper does not count, and a reset moves both.
	check(t, c.Znodes().Put("/consumers/"+group+"/offsets/"+topic+"/0", "6"))
	contains(t, ours(t, 0, "offsets", "export", "--zookeeper", zk, "--group", group).Stdout, "/0:7\n")
	contains(t, sameOutput(t, "lag", old, checker, "--zookeeper", zk, "--group", group), " 7 ")
	sameOutput(t, "groups", recent, groupsTool, "--bootstrap-server", c.Bootstrap(), "--describe", "--group", group)
	sameOutput(t, "groups", recent, groupsTool, "--bootstrap-server", c.Bootstrap(), "--reset-offsets", "--group", group, "--all-topics", "--shift-by", "-2")
	contains(t, ours(t, 0, "groups", "--bootstrap-server", c.Bootstrap(), "--list").Stdout, group+"\n")
	ours(t, 0, "offsets", "reset", "--zookeeper", zk, "--group", group, "--topic", topic, "--to-offset", "2")
	wantOffsets(t, c, group, topic, map[int32]int64{0: 2})
	config := propertiesFile(t, "bootstrap.servers="+c.Bootstrap())
	contains(t, ours(t, 2, "lag", "--command-config", config, "--group", group, "--json", "--max-lag", "7").Stdout,
		`"offset":2,"store":"kafka","log_end":10,"lag":8`)
}

func TestGroupUnderTheCoordinator(t *testing.T) {
	t.Parallel()
	c, ctx := kafka11.Get(t), t.Context()
	group, topic := realcluster.Name(t), c.NewTopic(t, 1)
	c.Fill(t, topic, 0, 4)
	host := realcluster.NewHost(t, realcluster.HostOptions{Version: realcluster.Kafka39})
	check(t, host.Start(ctx, realcluster.Member{Name: "a", Topics: []string{topic}, Properties: map[string]string{
		"bootstrap.servers": c.Bootstrap(), "group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": "false",
	}}))
	_, err := host.WaitMessages(ctx, 4)
	check(t, err)
	check(t, host.Commit(ctx, "a"))

	contains(t, sameOutput(t, "groups", recent, groupsTool, "--bootstrap-server", c.Bootstrap(), "--describe", "--group", group), "/127.0.0.1")
	sameOutput(t, "groups", recent, groupsTool, "--bootstrap-server", c.Bootstrap(), "--describe", "--group", group, "--members", "--verbose")
	sameOutput(t, "groups", recent, groupsTool, "--bootstrap-server", c.Bootstrap(), "--describe", "--group", group, "--state")
	contains(t, ours(t, 0, "lag", "--zookeeper", c.Connect(), "--group", group, "--json").Stdout, `"state":"Stable"`, `"lag":0,"owner":"`)
	contains(t, ours(t, 1, "offsets", "reset", "--bootstrap-server", c.Bootstrap(), "--group", group, "--all-topics", "--to-earliest").Stderr, "still active")
}

func TestResetToATime(t *testing.T) {
	t.Parallel()
	c := kafka11.Get(t)
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	for format, want := range map[string]int64{"1.1": 2, "0.8.2": 0} {
		group, topic := realcluster.Name(t), realcluster.Name(t)
		check(t, c.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Config: map[string]string{"message.format.version": format}}))
		records := realcluster.Numbered(0, 0, 4)
		for i := range records {
			records[i].Timestamp = noon.Add(time.Duration(i-2) * time.Minute)
		}
		_, err := c.Produce(t.Context(), realcluster.Batch{Topic: topic, Records: records})
		check(t, err)
		at := noon.In(time.FixedZone("", 2*60*60)).Format(time.RFC3339)
		result := ours(t, 0, "offsets", "reset", "--zookeeper", c.Connect(), "--group", group, "--topic", topic, "--to-datetime", at)
		wantOffsets(t, c, group, topic, map[int32]int64{0: want})
		if want == 0 {
			contains(t, result.Stderr, "start of a log segment")
		}
	}
}

func TestLookingCreatesNothingOnAnOldBroker(t *testing.T) {
	t.Parallel()
	c := realcluster.New(t, realcluster.Options{
		Version: old, Ensemble: kafka11.Get(t).ZooKeeper, Chroot: "/" + realcluster.Name(t),
		Properties: map[string]string{"auto.create.topics.enable": "true"},
	})
	topic, zk := c.NewTopic(t, 1), c.Connect()
	c.Fill(t, topic, 0, 3)
	check(t, c.Znodes().Put("/consumers/g/offsets/"+topic+"/0", "1"))
	contains(t, ours(t, 1, "lag", "--zookeeper", zk, "--group", "g", "--topic", topic+",typo", "--json").Stdout, `"lag":2`)
	ours(t, 0, "groups", "--zookeeper", zk, "--describe", "--group", "g")
	result := ours(t, 0, "offsets", "reset", "--zookeeper", zk, "--group", "g", "--all-topics", "--by-duration", "1h", "--dry-run")
	contains(t, result.Stderr, "start of a log segment")
	topics, err := c.Znodes().Children("/brokers/topics")
	check(t, err)
	same(t, fmt.Sprint(topics), "["+topic+"]")

	sameOutput(t, "lag", old, checker, "--zookeeper", zk, "--group", "g", "--topic", topic)
	// The checker has made the broker create its offsets topic.
	contains(t, ours(t, 0, "lag", "--zookeeper", zk, "--group", "g", "--json").Stdout, `"offset":1,"store":"zookeeper"`)
}
