package prommetrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/prommetrics"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewCollector() {
	ctx := context.Background()
	cluster, err := connectortest.Start()
	check(err)
	cluster.CreateTopic("orders", 3)

	cfg := cluster.Config("billing")
	cfg.Metrics = metrics.NewRegistry()
	registry := prometheus.NewRegistry() // a server passes this to promhttp.HandlerFor
	check(registry.Register(prommetrics.NewCollector(cfg.Metrics)))

	c, err := connector.Create(ctx, cfg)
	check(err)
	_, err = c.CreateMessageStreams(ctx, map[string]int{"orders": 1})
	check(err)

	families, err := registry.Gather()
	check(err)
	for _, f := range families {
		if f.GetName() == "zkconsumer_owned_partitions" {
			fmt.Println(f.GetName(), f.GetMetric()[0].GetGauge().GetValue())
		}
	}
	check(c.Shutdown(ctx))
	check(cluster.Close())
	// Output: zkconsumer_owned_partitions 3
}
