package release

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// The files in testdata are what releases have stored. Add to them; change none.

func TestStoredZnodesAreResumed(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), connectortest.New(t)
	cluster.CreateTopic("orders", 2)
	cluster.Produce("orders", 0, "0", "1", "2", "3")
	zk := must(zksession.Dial(ctx, zksession.Options{Connect: cluster.ZooKeeperAddr(), SessionTimeout: time.Minute}))(t)
	defer zk.Close()
	for line := range strings.Lines(readFile(t, "test/release/testdata/znodes-1.txt")) {
		path, data, _ := strings.Cut(strings.TrimSpace(line), " ")
		if err := zk.EnsurePath(ctx, path); err != nil {
			t.Fatal(err)
		}
		must(zk.Set(ctx, path, []byte(data), zksession.AnyVersion))(t)
	}
	if peers := must(znodes.Members(ctx, zk, "billing"))(t); len(peers) != 1 || !peers[0].Ours || peers[0].Streams["orders"] != 1 {
		t.Errorf("the registration reads as %+v", peers)
	}

	cfg := cluster.Config("billing")
	if err := cfg.Set("consumer.id", "new"); err != nil {
		t.Fatal(err)
	}
	c := must(connector.Create(ctx, cfg))(t)
	defer c.Abort()
	streams := must(c.CreateMessageStreams(ctx, map[string]int{"orders": 1}))(t)
	if m := must(streams["orders"][0].Next(ctx))(t); m.Offset != 3 {
		t.Errorf("resumed at %d, want 3", m.Offset)
	}
	must(c.CommitOffsets(ctx))(t)
	if got, want := cluster.Offsets("billing", "orders"), (map[int32]int64{0: 4, 1: 7}); !maps.Equal(got, want) {
		t.Errorf("the offsets are %v, want %v", got, want)
	}
}

func TestStoredExportIsRead(t *testing.T) {
	t.Parallel()
	sample := readFile(t, "test/release/testdata/export-1.txt")
	entries := must(zkoffsets.ReadExport(strings.NewReader(sample)))(t)
	var again strings.Builder
	if err := zkoffsets.WriteExport(&again, entries); err != nil || again.String() != sample {
		t.Errorf("it is written back as %q, %v", again.String(), err)
	}
}
