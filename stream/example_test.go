package stream_test

import (
	"context"
	"fmt"
	"log"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// orders returns a stream of the values, from a cluster in memory.
func orders(ackMode string, values ...string) (s *stream.KafkaStream, stop func()) {
	ctx := context.Background()
	cluster, err := connectortest.Start()
	check(err)
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, values...)
	cfg := cluster.Config("billing")
	check(cfg.Set("ack.mode", ackMode))
	check(cfg.Set("auto.commit.enable", "false"))
	c, err := connector.Create(ctx, cfg)
	check(err)
	streams, err := c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	check(err)
	return streams["orders"][0], func() {
		c.Abort()
		check(cluster.Close())
	}
}

// A sink commits a batch once it has stored it.
func ExampleKafkaStream_NextBatch() {
	ctx := context.Background()
	s, stop := orders("next", "tea", "milk", "sugar")
	defer stop()

	batch, err := s.NextBatch(ctx, 2)
	check(err)
	for _, m := range batch {
		fmt.Println("store", string(m.Value))
	}
	committed, err := s.Commit(ctx)
	check(err)
	fmt.Println(committed)
	// Output:
	// store tea
	// store milk
	// map[orders-0:2]
}

// With ack.mode=manual, the position stops at the first message that has no ack.
func ExampleMessage_Ack() {
	s, stop := orders("manual", "tea", "milk", "sugar")
	defer stop()

	batch, err := s.NextBatch(context.Background(), 3)
	check(err)
	check(batch[0].Ack())
	check(batch[2].Ack())
	fmt.Println(s.Position().Offsets())
	check(batch[1].Ack())
	fmt.Println(s.Position().Offsets())
	// Output:
	// map[orders-0:1]
	// map[orders-0:3]
}

func ExampleDecode() {
	type order struct {
		Item  string
		Count int
	}
	s, stop := orders("next", `{"item": "tea", "count": 2}`)
	defer stop()

	for m, err := range stream.Decode(s.Messages(context.Background()), stream.String, stream.JSON[order]) {
		check(err)
		fmt.Println(m.Value.Count, m.Value.Item)
		break
	}
	// Output: 2 tea
}
