package zkoffsets_test

import (
	"context"
	"fmt"
	"log"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A job asks where its last run stopped, does its work, and stores how far it came.
func ExampleOpen() {
	cluster, err := connectortest.Start()
	must(err)
	defer func() { must(cluster.Close()) }()
	cfg := cluster.Config("nightly-report") // or connector.LoadConfig("consumer.properties")

	ctx := context.Background()
	group, err := zkoffsets.Open(ctx, cfg)
	must(err)
	defer group.Close()

	orders := stream.TopicPartition{Topic: "orders", Partition: 0}
	for range 2 {
		offsets, err := group.Read(ctx, "orders")
		must(err)
		from := offsets[orders] // 0 on the first run
		fmt.Println("handling offsets", from, "to", from+99)
		must(group.Write(ctx, stream.Offsets{orders: from + 100}))
	}
	// Output:
	// handling offsets 0 to 99
	// handling offsets 100 to 199
}
