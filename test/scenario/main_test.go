package scenario

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

var targets = map[string]func(*testing.T) Cluster{
	"double": newDouble,
	"kafka-0.8.2": func(t *testing.T) Cluster {
		return Servers{Cluster: realcluster.New(t, realcluster.Options{Version: realcluster.Kafka08, Brokers: 2})}
	},
}

func TestScenarios(t *testing.T) {
	for name, start := range targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			PlayMembers(t, c)
			PlayBrokers(t, c)
		})
	}
}
