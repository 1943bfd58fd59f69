package mirror_test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

var orders0, orders1 = kafka.TopicPartition{Topic: "orders"}, kafka.TopicPartition{Topic: "orders", Partition: 1}

// world is two clusters in virtual time, driven through the command.
type world struct {
	*testing.T
	network        *memnet.Network
	zk             *fakezk.Server
	zkAddr         string
	source, target *fakekafka.Cluster
}

func inWorld(t *testing.T, source, target fakekafka.Era, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: memnet.New()}
		w.zk, w.source = w.startCluster(source)
		_, w.target = w.startCluster(target)
		link, err := w.zk.NewLink()
		w.must(err)
		w.zkAddr = link.Addr()
		test(w)
	})
}

// fromOld runs a test from Kafka 0.8 to 3.9, on a topic "orders" with two partitions.
func fromOld(t *testing.T, test func(*world)) {
	t.Helper()
	inWorld(t, fakekafka.Kafka08, fakekafka.Kafka39, func(w *world) {
		w.must(w.source.CreateTopic("orders", 2))
		test(w)
	})
}

func (w *world) startCluster(era fakekafka.Era) (*fakezk.Server, *fakekafka.Cluster) {
	zk, err := fakezk.StartOn(w.network.Listen)
	w.must(err)
	w.Cleanup(zk.Close)
	c, err := fakekafka.StartWith(zk, fakekafka.Options{Brokers: 2, Era: era, Listen: w.network.Listen})
	w.must(err)
	w.Cleanup(c.Close)
	return zk, c
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) brokers(c *fakekafka.Cluster) *broker.Cluster {
	brokers := broker.NewCluster(broker.Options{Dial: w.network.Dial}, broker.Seeds(c.Addrs()...))
	w.Cleanup(brokers.Close)
	return brokers
}

// create makes a topic with settings, given as key and value in turn.
func (w *world) create(c *fakekafka.Cluster, topic string, partitions int, settings ...string) {
	w.Helper()
	t := znodes.NewTopic{Name: topic, Partitions: partitions, ReplicationFactor: 2, Config: map[string]string{}}
	for pair := range slices.Chunk(settings, 2) {
		t.Config[pair[0]] = pair[1]
	}
	w.must(topicadmin.Create(w.Context(), w.brokers(c), t))
}

func (w *world) fill(tp kafka.TopicPartition, n int) {
	w.Helper()
	_, err := w.source.Fill(tp, n)
	w.must(err)
}

func (w *world) put(c *fakekafka.Cluster, tp kafka.TopicPartition, recs ...records.Record) {
	w.Helper()
	_, err := c.Append(tp, recs...)
	w.must(err)
}

// keyed makes a message for each letter, which is its key.
func keyed(letters string) (recs []records.Record) {
	for i, key := range letters {
		recs = append(recs, records.Record{Key: []byte{byte(key)}, Value: fmt.Appendf(nil, "%c%d", key, i), Timestamp: 1000})
	}
	return recs
}

func (w *world) messages(c *fakekafka.Cluster, tp kafka.TopicPartition) []fakekafka.Message {
	all, _ := c.Messages(tp) // none if the partition does not exist
	return all
}

// origins lists those of a partition's copies.
func (w *world) origins(tp kafka.TopicPartition) (origins []int64) {
	w.Helper()
	for _, m := range w.messages(w.target, tp) {
		h := m.Headers[len(m.Headers)-1]
		origin, err := strconv.ParseInt(strings.TrimPrefix(string(h.Value), "1:"), 10, 64)
		if h.Key != "zkconsumer.origin" || !bytes.HasPrefix(h.Value, []byte("1:")) || err != nil {
			w.Fatalf("the last header at offset %d of %v is %q", m.Offset, tp, h)
		}
		origins = append(origins, origin)
	}
	return origins
}

func (w *world) wantOrigins(tp kafka.TopicPartition, want ...int64) {
	w.Helper()
	if got := w.origins(tp); !slices.Equal(got, want) {
		w.Fatalf("%v has copies of %v, want %v", tp, got, want)
	}
}

// wantCopied checks that the target has exactly what the source has.
func (w *world) wantCopied(partitions ...kafka.TopicPartition) {
	w.Helper()
	for _, tp := range partitions {
		originals, copies, origins := w.messages(w.source, tp), w.messages(w.target, tp), w.origins(tp)
		if len(originals) != len(copies) {
			w.Fatalf("%v has %d messages on the source and %d on the target", tp, len(originals), len(copies))
		}
		for i, original := range originals {
			got, want := copies[i].Record, original.Record
			got.Offset, got.Headers = origins[i], append([]kafka.Header(nil), got.Headers[:len(got.Headers)-1]...)
			if want.Timestamp < 0 && got.Timestamp > 0 {
				got.Timestamp = want.Timestamp
			}
			if !reflect.DeepEqual(got, want) {
				w.Fatalf("message %d of %v was copied as %+v, want %+v", i, tp, got, want)
			}
		}
	}
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (w *world) awaitCopied(partitions ...kafka.TopicPartition) {
	w.Helper()
	for _, tp := range partitions {
		w.await("the copies of "+tp.String(), func() bool { return len(w.messages(w.target, tp)) >= len(w.messages(w.source, tp)) })
	}
	w.wantCopied(partitions...)
}

// process is a command that runs in the background, on a host of its own.
type process struct {
	*world
	host   *memnet.Host
	cancel context.CancelFunc
	done   chan struct{}
	status int

	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// start adds the addresses of both clusters, unless the line has its own.
func (w *world) start(line string) *process {
	args := strings.Fields(line)
	if !strings.Contains(line, " --bootstrap-server") && !strings.Contains(line, "--consumer.config") {
		args = append(args, "--zookeeper", w.zkAddr)
	}
	if strings.HasPrefix(line, "mirror --") { // a value that is used after its ack is then always wrong
		args = append(args, "--consumer-property", "message.buffers=poisoned")
	}
	if !strings.Contains(line, "--target-bootstrap-server") && !strings.Contains(line, "--producer.config") {
		args = append(args, "--target-bootstrap-server", w.target.Addrs()[0])
	}
	return w.spawn(line, func(ctx context.Context, p *process) int {
		return cli.Run(ctx, args, cli.Env{Stdout: p, Stderr: p, Dial: p.host.Dial})
	})
}

// consume prints up to limit values of orders, as a member of the group "app":
// under the coordinator of c or, if that is nil, in the source's ZooKeeper.
func (w *world) consume(c *fakekafka.Cluster, limit int) *process {
	cfg := connector.NewConfig(w.zkAddr, "app")
	if c != nil {
		cfg = connector.NewConfig("", "app")
		w.must(cfg.Set("bootstrap.servers", c.Addrs()[0]))
	}
	w.must(cfg.Set("auto.offset.reset", "earliest"))
	return w.spawn("consume", func(ctx context.Context, p *process) int {
		cfg.Dial, cfg.OnError = p.host.Dial, func(err error) { fmt.Fprintln(p, err) }
		member, err := connector.Create(ctx, cfg)
		if err != nil {
			return 1
		}
		defer member.Shutdown(context.Background()) //nolint:errcheck // the offsets tell
		streams, err := member.CreateMessageStreams(ctx, map[string]int{"orders": 1})
		for ; err == nil && limit > 0; limit-- {
			var m stream.Message
			if m, err = streams["orders"][0].Next(ctx); err == nil {
				fmt.Fprintf(p, "%s\n", m.Value)
				err = m.Ack()
			}
		}
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(p, err)
			return 1
		}
		return 0
	})
}

func (w *world) spawn(line string, run func(context.Context, *process) int) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{world: w, host: w.network.Host(), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.status = run(ctx, p)
	}()
	w.Cleanup(func() {
		cancel()
		if <-p.done; w.Failed() {
			w.Logf("%s:\n%s", line, p.text())
		}
	})
	return p
}

// ends waits for the command's end, and checks its status and parts of its output.
func (p *process) ends(status int, parts ...string) string {
	p.Helper()
	select {
	case <-p.done:
	case <-time.After(5 * time.Minute):
		p.Fatal("the command does not end")
	}
	if p.status != status {
		p.Fatalf("the command ended with status %d, want %d", p.status, status)
	}
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(p.text()), " "), part) {
			p.Fatalf("the command did not say %q", part)
		}
	}
	return p.text()
}

func (p *process) stop() {
	p.Helper()
	p.cancel()
	p.ends(0)
}

func (p *process) awaitText(text string) {
	p.Helper()
	p.await("the words "+text, func() bool { return strings.Contains(p.text(), text) })
}

const (
	mirrorAll = "mirror --whitelist .*"
	drainAll  = mirrorAll + " --until-drained"
	verifyAll = "mirror verify --whitelist .*"
)

func (w *world) succeeds(line string, parts ...string) string {
	w.Helper()
	return w.start(line).ends(0, parts...)
}

func (w *world) fails(line string, parts ...string) {
	w.Helper()
	w.start(line).ends(1, parts...)
}
