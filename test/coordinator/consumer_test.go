package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func (r rig) subscribeAndPoll(t *testing.T) {
	first, second, group := r.real.NewTopic(t, 1), r.real.NewTopic(t, 1), realcluster.Name(t)
	r.real.Fill(t, first, 0, 10)
	r.real.Fill(t, second, 0, 4)
	c, err := connector.NewConsumer(loadConfig(t, "bootstrap.servers="+r.real.Bootstrap(), "group.id="+group,
		"auto.offset.reset=earliest", "enable.auto.commit=false", "max.poll.records=2", "session.timeout.ms=60000"))
	check(t, err)
	defer c.Close(r.ctx)
	poll := func(topic string, from int64) {
		t.Helper()
		batch, err := c.Poll(r.ctx, time.Minute)
		if err != nil || len(batch) != 2 || batch[0].Topic != topic || batch[0].Offset != from || batch[1].Offset != from+1 {
			t.Fatalf("polled %v, %v; want two messages of %s from %d", batch, err, topic, from)
		}
	}
	calls := make(chan string, 10)
	listener := &connector.Listener{
		OnAssigned: func(_ context.Context, partitions []stream.TopicPartition) { calls <- "+" + partitions[0].Topic },
		OnRevoked: func(ctx context.Context, partitions []stream.TopicPartition) {
			written, err := c.CommitPolled(ctx)
			calls <- fmt.Sprintf("-%s at %d, %v", partitions[0].Topic, written[partitions[0]], err)
		},
	}

	check(t, c.Subscribe(r.ctx, []string{first}, listener))
	poll(first, 0)
	if written, err := c.CommitPolled(r.ctx); err != nil || written[stream.TopicPartition{Topic: first}] != 2 {
		t.Fatalf("committed %v, %v", written, err)
	}
	poll(first, 2)
	check(t, c.SubscribeByFilter(r.ctx, stream.Whitelist(second), listener))
	poll(second, 0)
	poll(second, 2)
	if batch, err := c.Poll(r.ctx, 100*time.Millisecond); len(batch) > 0 || err != nil {
		t.Fatalf("polled %v, %v from a topic that was left", batch, err)
	}

	check(t, c.Subscribe(r.ctx, nil, nil))
	if _, err := c.Poll(r.ctx, 0); !errors.Is(err, connector.ErrNotSubscribed) {
		t.Errorf("Poll without a subscription gave %v", err)
	}
	if d, err := kafkamember.Describe(r.ctx, r.cluster, group); err != nil || d.State != kafkamember.Empty {
		t.Errorf("after unsubscribing, the group is %+v, %v", d, err)
	}
	check(t, c.Subscribe(r.ctx, []string{first}, nil))
	poll(first, 4)
	check(t, c.Close(r.ctx))

	var got []string
	for len(calls) > 0 {
		got = append(got, <-calls)
	}
	if want := []string{"+" + first, "-" + first + " at 4, <nil>", "+" + second, "-" + second + " at 4, <nil>"}; !slices.Equal(got, want) {
		t.Errorf("the listener got %q, want %q", got, want)
	}
}

func (r rig) commands(t *testing.T) {
	topic, group, brokers := r.real.NewTopic(t, 1), realcluster.Name(t), "--bootstrap-server="+r.real.Bootstrap()
	r.real.Fill(t, topic, 0, 5)
	consume := []string{"consume", brokers, "--topic", topic, "--group", group, "--from-beginning", "--max-messages"}
	contains(t, "\n"+zkconsumer(t, 0, append(consume, "2")...), "\n0-0\n0-1\n")
	contains(t, zkconsumer(t, 2, "lag", brokers, "--group", group, "--max-lag", "2", "--json"), `"offset":2,"store":"kafka","log_end":5,"lag":3`)
	contains(t, zkconsumer(t, 0, append(consume, "3")...), "0-2\n0-3\n0-4\n")
	contains(t, zkconsumer(t, 0, "lag", brokers, "--group", group, "--max-lag", "0", "--json"), `"offset":5`)

	r.newReader(t, topic, "bootstrap.servers="+r.real.Bootstrap(), "group.id="+group, "client.id=billing")
	contains(t, zkconsumer(t, 0, "groups", brokers, "--list"), group+"\n")
	contains(t, zkconsumer(t, 0, "groups", brokers, "--describe", "--group", group), topic, "billing-", "/127.0.0.1")
	contains(t, zkconsumer(t, 0, "groups", brokers, "--coordinator", "--group", group), "1 -> "+r.real.Brokers[1].Addr()+"\n")
}
