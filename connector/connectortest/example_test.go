package connectortest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// consume stands for the code under test: it passes each message of the topic
// "orders" to handle, until stop is called.
func consume(cfg *connector.Config, handle func(stream.Message)) (stop func()) {
	ctx := context.Background()
	c, err := connector.Create(ctx, cfg)
	must(err)
	streams, err := c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	must(err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range streams["orders"][0].Messages(ctx) {
			must(err)
			handle(m)
		}
	}()
	return func() {
		must(c.Shutdown(ctx))
		<-done
	}
}

// In a test, New(t) takes the place of Start and Close.
func Example() {
	cluster, err := connectortest.Start()
	must(err)
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, "tea", "milk")

	stop := consume(cluster.Config("billing"), func(m stream.Message) {
		fmt.Println(m.Offset, string(m.Value))
	})
	cluster.WaitCommitted("billing", "orders")
	stop()

	fmt.Println("committed:", cluster.Offsets("billing", "orders"))
	must(cluster.Close())
	// Output:
	// 0 tea
	// 1 milk
	// committed: map[0:2]
}

// A member that is cut off loses its partitions, and gets them back afterwards.
func ExampleCluster_CutLink() {
	cluster, err := connectortest.Start()
	must(err)
	cluster.CreateTopic("orders", 2)
	a, b := cluster.Config("billing"), cluster.Config("billing")
	must(a.Set("consumer.id", "a"))
	must(b.Set("consumer.id", "b"))
	must(b.Set("zookeeper.session.timeout.ms", "2000"))
	stopA, stopB := consume(a, func(stream.Message) {}), consume(b, func(stream.Message) {})
	cluster.WaitOwners("billing", "orders", 2)

	cluster.CutLink(b)
	cluster.WaitOwners("billing", "orders", 1)
	fmt.Println(cluster.Owners("billing", "orders"))

	cluster.RestoreLink(b)
	cluster.WaitOwners("billing", "orders", 2)
	fmt.Println(cluster.Owners("billing", "orders"))

	stopA()
	stopB()
	must(cluster.Close())
	// Output:
	// map[0:billing_a 1:billing_a]
	// map[0:billing_a 1:billing_b]
}

func ExampleCluster_ExpireSession() {
	cluster, err := connectortest.Start()
	must(err)
	cluster.CreateTopic("orders", 2)
	cfg := cluster.Config("billing")
	lost := make(chan []stream.TopicPartition, 1)
	cfg.OnLost = func(_ context.Context, partitions []stream.TopicPartition) { lost <- partitions }
	stop := consume(cfg, func(stream.Message) {})
	cluster.WaitOwners("billing", "orders", 1)

	cluster.ExpireSession(cfg)
	fmt.Println("lost:", <-lost)
	cluster.WaitOwners("billing", "orders", 1)
	fmt.Println("members:", len(cluster.Members("billing")))

	stop()
	must(cluster.Close())
	// Output:
	// lost: [orders-0 orders-1]
	// members: 1
}

// Retention has removed the message at the group's offset.
func ExampleCluster_TruncateBefore() {
	cluster, err := connectortest.Start()
	must(err)
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, "read", "missed", "kept")
	cluster.SetOffset("billing", "orders", 0, 1)
	cluster.TruncateBefore("orders", 0, 2)

	stop := consume(cluster.Config("billing"), func(m stream.Message) {
		fmt.Println(m.Offset, string(m.Value))
	})
	cluster.WaitCommitted("billing", "orders")
	stop()
	must(cluster.Close())
	// Output: 2 kept
}
