//go:build unix

package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

var (
	seedFlag   = flag.Uint64("chaos.seed", 1, "the seed of the faults; 0 picks one")
	faultsFlag = flag.Int("chaos.faults", 0, "the number of faults; 0 means each kind once")
	kafkaFlag  = flag.String("chaos.kafka", string(realcluster.Kafka11), "the version of the brokers that use ZooKeeper")
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(appVariable); spec != "" {
		runApp(spec)
		return
	}
	if line := os.Getenv(commandVariable); line != "" {
		runCommand(line)
	}
	// The targets mostly wait, each on servers of its own. The command line overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(realcluster.Wrap(m))
}

// seed returns the seed to use, and logs it.
func seed(t *testing.T) uint64 {
	n := *seedFlag
	if n == 0 {
		n = 1 + rand.Uint64N(1e9)
	}
	t.Logf("seed %d", n)
	return n
}

var withZooKeeper = realcluster.ShareFunc(func(ctx context.Context) (*realcluster.Cluster, error) {
	return realcluster.Start(ctx, realcluster.Options{
		Version: realcluster.Version(*kafkaFlag), Brokers: 2, Proxied: true, ZooKeeper: ensemble,
		Properties: map[string]string{"unclean.leader.election.enable": "false", "replica.fetch.backoff.ms": "100"},
	})
})

// calm is for the targets that leave the servers alone.
var calm = realcluster.ShareFunc(func(ctx context.Context) (*realcluster.Cluster, error) {
	return realcluster.Start(ctx, realcluster.Options{
		Version: realcluster.Version(*kafkaFlag), Properties: map[string]string{"group.initial.rebalance.delay.ms": "0"},
	})
})

func calmScenario(t *testing.T) scenario {
	return scenario{cluster: calm.Get(t), backend: inZooKeeper{}}
}

func zooKeeperScenario(t *testing.T) scenario {
	return scenario{
		cluster: withZooKeeper.Get(t),
		backend: inZooKeeper{},
		groups: []map[string]string{
			{"auto.offset.reset": "smallest", "partition.assignment.strategy": "range"},
			{"auto.offset.reset": "largest", "partition.assignment.strategy": "roundrobin"},
		},
		groupFaults:  append(slices.Clone(memberFaults), eviction),
		serverFaults: slices.Concat(brokerFaults, ensembleFaults),
	}
}

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	newRun(t, zooKeeperScenario(t), seed(t)).play(*faultsFlag)
}
