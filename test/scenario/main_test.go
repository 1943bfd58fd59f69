package scenario

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func TestOldestRealServers(t *testing.T) {
	c := Servers{Cluster: realcluster.New(t, realcluster.Options{Version: realcluster.Kafka08, Brokers: 2})}
	PlayMembers(t, c)
	PlayBrokers(t, c)
}

// Each scenario has a cluster of its own, in virtual time. Packages coordinator and
// versions play them on the later real servers, which they have running anyway.
func TestDouble(t *testing.T) {
	for _, c := range []struct {
		version         string
		kafkaMembership bool
	}{{"0.8.2", false}, {"1.1", false}, {"1.1", true}, {"3.9", false}, {"3.9", true}} {
		scenarios := maps.Clone(memberScenarios)
		maps.Copy(scenarios, brokerScenarios)
		if c.version != "0.8.2" && !c.kafkaMembership {
			maps.Copy(scenarios, migrationScenarios)
		}
		delete(scenarios, "demo") // it cannot reach a network in memory, and has a test of its own
		for name, play := range scenarios {
			t.Run(fmt.Sprint(c, "/", name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { play(NewScene(t, newDouble(t, c.version, c.kafkaMembership))) })
			})
		}
	}
}
