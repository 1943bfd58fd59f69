package coordinator

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

// transactor is a transactional producer for a topic of one partition.
type transactor struct {
	t      *testing.T
	client *kgo.Client
}

func (r rig) newTransactor(t *testing.T, id, topic string) transactor {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.real.Addrs()...), kgo.TransactionalID(id), kgo.DefaultProduceTopic(topic))
	check(t, err)
	t.Cleanup(client.Close)
	return transactor{t, client}
}

func (p transactor) begin(values ...string) transactor {
	check(p.t, p.client.BeginTransaction())
	for _, value := range values {
		check(p.t, p.client.ProduceSync(p.t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	return p
}

func (p transactor) end(how kgo.TransactionEndTry) {
	check(p.t, p.client.EndTransaction(p.t.Context(), how))
}

// reader is the one stream of a group.
type reader struct {
	*connector.ZookeeperConsumerConnector
	values chan string
}

func (r rig) newReader(t *testing.T, topic string, properties ...string) reader {
	c, err := connector.Create(r.ctx, loadConfig(t, append(properties, "auto.offset.reset=earliest", "auto.commit.interval.ms=50")...))
	check(t, err)
	t.Cleanup(c.Abort)
	streams, err := c.CreateMessageStreams(r.ctx, map[string]int{topic: 1})
	check(t, err)
	values := make(chan string, 100)
	go func() {
		for m, err := range streams[topic][0].Messages(r.ctx) {
			if err != nil {
				m.Value = []byte(err.Error())
			}
			values <- string(m.Value)
		}
	}()
	return reader{c, values}
}

// expect waits for the stored offset, and compares what was read since last time.
func (r reader) expect(t *testing.T, topic string, offset int64, want ...string) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprint("the offset ", offset), func() bool {
		stored, err := r.Committed(t.Context())
		return err == nil && maps.Equal(stored, stream.Offsets{{Topic: topic}: offset})
	})
	var got []string
	for len(r.values) > 0 {
		got = append(got, <-r.values)
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Fatalf("up to offset %d: read %q, want %q", offset, got, want)
	}
}

// Each end of a transaction takes an offset, for its control record.
func (r rig) transactions(t *testing.T, membership string) {
	topic, group, id := r.real.NewTopic(t, 1), realcluster.Name(t), realcluster.Name(t)
	one, other := r.newTransactor(t, id, topic), r.newTransactor(t, id+"-other", topic)
	committed := r.newReader(t, topic, membership, "group.id="+group, "isolation.level=read_committed")
	// Markers are written after EndTransaction returns, so each step waits for its own.
	one.begin("a", "b").end(kgo.TryCommit)
	committed.expect(t, topic, 3, "a", "b")
	one.begin("aborted", "aborted").end(kgo.TryAbort)
	committed.expect(t, topic, 6)

	one.begin("open")
	other.begin("c").end(kgo.TryCommit)
	all := r.newReader(t, topic, membership, "group.id="+group+"-all")
	all.expect(t, topic, 9, "a", "b", "aborted", "aborted", "open", "c")
	committed.expect(t, topic, 6)
	one.end(kgo.TryAbort)
	committed.expect(t, topic, 10, "c")

	file := writeFile(t, membership)
	contains(t, zkconsumer(t, 0, "lag", "--command-config", file, "--group", group, "--max-lag", "0", "--json"), `"log_end":10,"lag":0`)
	node, err := r.cluster.Coordinator(r.ctx, broker.Transaction, id)
	check(t, err)
	leaders, err := r.real.Leaders(r.ctx, "__transaction_state")
	check(t, err)
	if leader := leaders[javaHash(id)%len(leaders)]; leader.ID != node.ID {
		t.Errorf("the coordinator is broker %d, not %d", leader.ID, node.ID)
	}
	contains(t, zkconsumer(t, 0, "groups", "--command-config", file, "--coordinator", "--transactional-id", id),
		fmt.Sprintf("%d -> %s\n", node.ID, r.real.Brokers[node.ID].Addr()))

	// From the start of a finished log, all comes in one response.
	r.newReader(t, topic, membership, "group.id="+group+"-late", "isolation.level=read_committed").expect(t, topic, 10, "a", "b", "c")
}

// javaHash is what brokers choose an id's partition by.
func javaHash(id string) int {
	var hash int32
	for _, c := range id {
		hash = 31*hash + c
	}
	return int(max(hash, -hash))
}
