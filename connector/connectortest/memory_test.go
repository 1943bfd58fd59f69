package connectortest_test

import (
	"testing"
	"testing/synctest"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestEveryVersionRunsInMemory(t *testing.T) {
	for _, tc := range [][2]string{{"0.8.2", "z"}, {"1.1", "z"}, {"3.9", "z"}, {"1.1", "k"}, {"3.9", "k"}} {
		t.Run(tc[0]+tc[1], func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := connectortest.New(t, connectortest.InMemory(), connectortest.KafkaVersion(tc[0]))
				cluster.CreateTopic("orders", 2)
				cluster.Produce("orders", 1, "a", "b")
				cfg := cluster.Config("g")
				if tc[1] == "k" {
					cfg = connector.NewConfig("", "g")
					cfg.Dial = cluster.Dial
					must(cfg.Set("bootstrap.servers", cluster.BrokerAddrs()[0]))
					must(cfg.Set("auto.offset.reset", "earliest"))
				}
				got := make(chan string, 2)
				defer consume(cfg, func(m stream.Message) { got <- string(m.Value) })()
				cluster.WaitFor("both messages", func() bool { return len(got) == 2 })
			})
		})
	}
}
