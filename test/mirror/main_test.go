package mirror

import (
	"bytes"
	"context"
	"flag"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

var (
	kafka08 = realcluster.Share(realcluster.Options{Version: realcluster.Kafka08})
	kafka11 = realcluster.Share(realcluster.Options{Version: realcluster.Kafka11})
	kafka41 = realcluster.ShareFunc(startSecured)
)

func TestMain(m *testing.M) {
	// The tests mostly wait. The command line overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// pair is a source and a target.
type pair struct {
	*testing.T
	source, target *realcluster.Cluster
}

func newPair(t *testing.T) pair {
	t.Parallel()
	return pair{t, kafka08.Get(t), kafka41.Get(t)}
}

// args adds the address of each side for which the line names no file.
func (p pair) args(line string) []string {
	args := strings.Fields(line)
	if !strings.Contains(line, "--consumer.config") {
		args = append(args, "--zookeeper", p.source.Connect())
	}
	if !strings.Contains(line, "--producer.config") {
		args = append(args, "--target-bootstrap-server", p.target.Bootstrap())
	}
	return args
}

// run runs a command on both clusters, and checks its status and parts of its output.
func (p pair) run(status int, line string, parts ...string) {
	p.Helper()
	var out output
	got := cli.Run(rig.Context(p.T), p.args(line), cli.Env{Stdout: &out, Stderr: &out})
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, part := range append(parts, "") {
		if got != status || !strings.Contains(text, part) {
			p.Errorf("%s: status %d, want %d and %q:\n%s", line, got, status, part, out.String())
			return
		}
	}
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// client is another project's, so that our reader does not judge our writer.
func (p pair) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(p.target.Addrs()...))...)
	rig.Check(p.T, err)
	p.Cleanup(client.Close)
	return client
}

// readTarget returns all that a topic holds on the target, by partition.
func (p pair) readTarget(topic string) map[int32][]*kgo.Record {
	ends, err := p.target.EndOffsets(p.Context(), topic)
	rig.Check(p.T, err)
	client := p.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	ctx, cancel := context.WithTimeout(p.Context(), rig.Patience)
	defer cancel()
	all := map[int32][]*kgo.Record{}
	for partition, end := range ends {
		for end > 0 && (len(all[partition]) == 0 || all[partition][len(all[partition])-1].Offset < end-1) {
			fetches := client.PollFetches(ctx)
			rig.Check(p.T, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { all[r.Partition] = append(all[r.Partition], r) })
		}
	}
	return all
}
