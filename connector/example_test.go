package connector_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// exampleCluster starts a cluster in memory whose topic "orders" has one partition.
func exampleCluster(orders ...string) *connectortest.Cluster {
	cluster, err := connectortest.Start()
	check(err)
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, orders...)
	return cluster
}

func Example() {
	ctx := context.Background()
	cluster := exampleCluster("tea", "milk")

	cfg := connector.NewConfig(cluster.ZooKeeperAddr(), "billing")
	check(cfg.Set("auto.offset.reset", "smallest"))
	check(cfg.Set("auto.commit.interval.ms", "100"))
	c, err := connector.Create(ctx, cfg)
	check(err)
	streams, err := c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	check(err)

	var readers sync.WaitGroup
	for _, s := range streams["orders"] {
		readers.Go(func() {
			for m, err := range s.Messages(ctx) { // ends at Shutdown
				check(err)
				fmt.Println(m.Offset, string(m.Value))
			}
		})
	}
	cluster.WaitCommitted("billing", "orders") // a program waits for a signal here
	check(c.Shutdown(ctx))
	readers.Wait()

	fmt.Println("committed:", cluster.Offsets("billing", "orders"))
	check(cluster.Close())
	// Output:
	// 0 tea
	// 1 milk
	// committed: map[0:2]
}

// An application's own file may hold the consumer's properties under a prefix.
func ExampleWithPrefix() {
	file := strings.NewReader(`
port = 8080
kafka.zookeeper.connect = zk1:2181,zk2:2181/kafka
kafka.group.id = billing
`)
	cfg, err := connector.ReadConfig(file, connector.WithPrefix("kafka."))
	check(err)
	fmt.Println(cfg.Get("group.id"))
	_, ok := cfg.Get("port")
	fmt.Println(ok)
	// Output:
	// billing true
	// false
}

func ExampleZookeeperConsumerConnector_CreateMessageStreamsByFilter() {
	ctx := context.Background()
	cluster := exampleCluster("tea")
	cluster.CreateTopic("clicks", 1)
	cluster.Produce("clicks", 0, "home")

	c, err := connector.Create(ctx, cluster.Config("billing"))
	check(err)
	streams, err := c.CreateMessageStreamsByFilter(ctx, stream.Whitelist("ord.*"), 1)
	check(err)
	m, err := streams[0].Next(ctx)
	check(err)
	fmt.Println(m.Topic, string(m.Value))

	check(m.Ack())
	check(c.Shutdown(ctx))
	check(cluster.Close())
	// Output: orders tea
}

// An application that keeps offsets beside its data seeks to them in OnAssigned.
func ExampleZookeeperConsumerConnector_Seek() {
	ctx := context.Background()
	cluster := exampleCluster("tea", "milk", "sugar")
	kept := stream.Offsets{{Topic: "orders", Partition: 0}: 2}

	var c *connector.ZookeeperConsumerConnector
	cfg := cluster.Config("billing")
	cfg.OnAssigned = func(_ context.Context, partitions []stream.TopicPartition) {
		for _, p := range partitions {
			check(c.Seek(p, kept[p]))
		}
	}
	c, err := connector.Create(ctx, cfg)
	check(err)
	streams, err := c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	check(err)
	m, err := streams["orders"][0].Next(ctx)
	check(err)
	fmt.Println(m.Offset, string(m.Value))

	check(m.Ack())
	check(c.Shutdown(ctx))
	check(cluster.Close())
	// Output: 2 sugar
}

func ExampleConsumer() {
	ctx := context.Background()
	cluster := exampleCluster("tea", "milk")

	consumer, err := connector.NewConsumer(cluster.Config("billing"))
	check(err)
	check(consumer.Subscribe(ctx, []string{"orders"}, nil))
	for seen := 0; seen < 2; {
		batch, err := consumer.Poll(ctx, time.Second)
		check(err)
		for _, m := range batch {
			fmt.Println(string(m.Value))
		}
		seen += len(batch)
	}
	_, err = consumer.Commit(ctx)
	check(err)
	check(consumer.Close(ctx))

	fmt.Println("committed:", cluster.Offsets("billing", "orders"))
	check(cluster.Close())
	// Output:
	// tea
	// milk
	// committed: map[0:2]
}
