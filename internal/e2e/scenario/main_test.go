package scenario

import (
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/realcluster"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// cluster is all that a scenario knows of the servers.
type cluster interface {
	// createTopic makes a topic that survives the loss of one broker.
	createTopic(t *testing.T, topic string, partitions int)
	growTopic(t *testing.T, topic string, partitions int)
	// produce appends messages whose values are realcluster.Value of their place.
	produce(t *testing.T, topic string, partition int32, count int)
	// config is for one member. The link is nil if it cannot be broken.
	config(t *testing.T, group string) (*connector.Config, link)

	// stopLeader stops the broker that leads partition 1, until restart.
	stopLeader(t *testing.T, topic string) (restart func())
	// createLog makes a topic of two partitions that truncate can be used on.
	createLog(t *testing.T, topic string)
	// truncate leaves partition 1 with the offsets from first up to end. Both
	// are places where a call of produce began or ended.
	truncate(t *testing.T, topic string, first, end int64)
}

// link is one member's way to whatever keeps its group.
type link interface {
	cut()
	restore()
	// expire returns once the server has dropped the member.
	expire(t *testing.T, memberID string)
}

var targets = map[string]func(*testing.T) cluster{
	"double":      newDouble,
	"kafka-0.8.2": servers{version: realcluster.Kafka08}.start,
}

func TestScenarios(t *testing.T) {
	for name, start := range targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			run := func(name string, play func(*scene)) {
				t.Run(name, func(t *testing.T) { play(newScene(t, c)) })
			}
			// These mostly wait, and t.Parallel would run only one per core.
			var together sync.WaitGroup
			for name, play := range memberScenarios {
				together.Go(func() { run(name, play) })
			}
			together.Wait()
			for name, play := range brokerScenarios {
				run(name, play)
			}
		})
	}
}
