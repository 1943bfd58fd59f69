package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

// testFirstCoordinators runs on brokers whose settings for groups are the defaults.
func testFirstCoordinators(t *testing.T, version realcluster.Version) {
	r := oldRig(t, version)
	r.client(t)
	together(t, tests{"cooperative": r.cooperativeAmongOurselves, "cancelled join": r.cancelledJoinLeaves})
}

func (r rig) cooperativeAmongOurselves(t *testing.T) {
	g := r.newShared(t, cooperative, func(*scenario.Scene) foreign {
		return foreign{delivered: func(int32) []int64 { return nil }}
	})
	a := g.join()
	g.settle(a.assigned)
	b := g.join()
	g.settle(a.assigned, b.assigned)
	g.Leave(b.Member)
	g.settle(a.assigned)
	if n := a.assignments.Load(); n != 9 {
		t.Errorf("the member has started on %d partitions, want 6 and then 3", n)
	}
	g.Leave(a.Member)
}

func (r rig) create(t *testing.T, groupID string, lines ...string) *connector.ZookeeperConsumerConnector {
	c, err := connector.Create(r.ctx, loadConfig(t, append(lines, "bootstrap.servers="+r.real.Bootstrap(), "group.id="+groupID)...))
	check(t, err)
	t.Cleanup(c.Abort)
	return c
}

// cancelledJoinLeaves gives up on a join while the coordinator holds it.
func (r rig) cancelledJoinLeaves(t *testing.T) {
	topic := r.real.NewTopic(t, 2)
	cfg := loadConfig(t, "bootstrap.servers="+r.real.Bootstrap(), "group.id="+topic, "heartbeat.interval.ms=200")
	held, release := context.WithCancel(r.ctx)
	defer release()
	cfg.OnRevoked = func(context.Context, []stream.TopicPartition) { <-held.Done() }
	slow, err := connector.Create(r.ctx, cfg)
	check(t, err)
	t.Cleanup(slow.Abort)
	_, err = slow.CreateMessageStreams(r.ctx, map[string]int{topic: 1})
	check(t, err)
	hasMembers := func(n int) func() bool {
		return func() bool {
			d, err := kafkamember.Describe(r.ctx, r.cluster, topic)
			return err == nil && len(d.Members) == n
		}
	}

	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	newcomer, result := r.create(t, topic), make(chan error, 1)
	go func() {
		_, err := newcomer.CreateMessageStreams(ctx, map[string]int{topic: 1})
		result <- err
	}()
	scenario.Eventually(t, "the newcomer to wait", hasMembers(2))
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	check(t, newcomer.Shutdown(r.ctx))
	if !hasMembers(1)() {
		t.Error("the newcomer is still in the group")
	}
	release()
	scenario.Eventually(t, "the first member to hold all again", func() bool { return slow.Healthy() == nil && len(slow.Status().Partitions) == 2 })
}

// longNames fills the one message in which the coordinator stores a group. With
// these topics, nine members fit of any client that names each topic once.
func (r rig) longNames(t *testing.T) {
	const topics, most = 400, 9
	request := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000}
	for i := range topics {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{
			Topic: fmt.Sprintf("long%0245d", i), NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{0}}},
		})
	}
	check(t, r.cluster.Call(r.ctx, r.real.Addrs()[0], func(conn *broker.Conn) error {
		_, err := broker.Send[*kmsg.CreateTopicsResponse](conn, request, 4) // the members will miss a topic that failed
		return err
	}))
	var joining sync.WaitGroup
	var members []*connector.ZookeeperConsumerConnector
	join := func(c *connector.ZookeeperConsumerConnector) error {
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		_, err := c.CreateMessageStreamsByFilter(ctx, stream.Whitelist("long.*"), 1)
		return err
	}
	create := func() *connector.ZookeeperConsumerConnector {
		return r.create(t, "long", "heartbeat.interval.ms=200", "enable.auto.commit=false", "partition.assignment.strategy=roundrobin")
	}
	allRead := func() bool {
		total := 0
		for _, c := range members {
			status := c.Status()
			if total += len(status.Partitions); status.State != connector.StateStable || len(status.Partitions) == 0 {
				return false
			}
		}
		return total == topics
	}
	for range most {
		c := create()
		members = append(members, c)
		joining.Go(func() {
			if err := join(c); err != nil {
				t.Error(err)
			}
		})
	}
	joining.Wait()
	scenario.Eventually(t, "nine members to read all topics", allRead)
	if err := join(create()); err == nil || !strings.Contains(err.Error(), "max.message.bytes") {
		t.Errorf("the tenth member got %v", err)
	}
	scenario.Eventually(t, "the nine to read on", allRead)
}
