package scenario

import (
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// The real twins of the later doubles are in packages coordinator and versions,
// which have those servers running anyway.
func TestScenarios(t *testing.T) {
	play := func(t *testing.T, c Cluster) {
		PlayMembers(t, c)
		PlayBrokers(t, c)
	}
	var together sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"real 0.8.2": func(t *testing.T) {
			play(t, Servers{Cluster: realcluster.New(t, realcluster.Options{Version: realcluster.Kafka08, Brokers: 2})})
		},
		"double 0.8.2":           func(t *testing.T) { play(t, newDouble(t, "0.8.2", false)) },
		"double 3.9":             func(t *testing.T) { play(t, newDouble(t, "3.9", false)) },
		"double 3.9 coordinator": func(t *testing.T) { play(t, newDouble(t, "3.9", true)) },
		"double 1.1 migration":   func(t *testing.T) { PlayMigration(t, newDouble(t, "1.1", false)) },
		"double 3.9 migration":   func(t *testing.T) { PlayMigration(t, newDouble(t, "3.9", false)) },
	} {
		together.Go(func() { t.Run(name, test) })
	}
	together.Wait()
}
